"""Telling a 50 Hz grid from a 60 Hz one by its waveforms."""

import numpy as np
from numpy.typing import NDArray

GRID_FREQUENCIES_HZ = (50.0, 60.0)
WINDOW_S = 0.1  # five cycles of one and six of the other, so the two are orthogonal
WINDOWS = 12


def measure_frequency_hz(signals: NDArray[np.float64], sample_rate_hz: float) -> float | None:
    """50 or 60, whichever fits the (sample, 6) signals; None where neither clearly does."""
    length = min(len(signals), round(WINDOW_S * sample_rate_hz))
    if sample_rate_hz < 150 or length < max(6, sample_rate_hz / 100):
        return None
    starts = np.unique(np.linspace(0, len(signals) - length, WINDOWS).astype(int))
    angle_per_hz = 2 * np.pi * np.arange(length) / sample_rate_hz
    for trio in (signals[:, :3], signals[:, 3:]):
        windows = np.nan_to_num(np.hstack([trio[start : start + length] for start in starts]))
        if not (peak := np.abs(windows).max()):
            continue
        windows = (windows - windows.mean(axis=0)) / peak
        left = [_unexplained(windows, hz * angle_per_hz) for hz in GRID_FREQUENCIES_HZ]
        if min(left) < 0.5 * max(left) and min(left) < 0.5 * np.sum(windows**2):
            return GRID_FREQUENCIES_HZ[int(np.argmin(left))]
    return None


def _unexplained(windows: NDArray[np.float64], angle: NDArray[np.float64]) -> float:
    basis, _ = np.linalg.qr(np.column_stack([np.cos(angle), np.sin(angle), np.ones(len(angle))]))
    return float(np.sum((windows - basis @ (basis.T @ windows)) ** 2))


def nominal_hz(stated_hz: float) -> float | None:
    """Some recorders state the frequency that they measured, and some state 0."""
    for hz in GRID_FREQUENCIES_HZ:
        if abs(stated_hz - hz) < 4:
            return hz
    return stated_hz if 10 < stated_hz < 1000 else None
