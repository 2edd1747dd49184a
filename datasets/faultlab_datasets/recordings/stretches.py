"""Cutting a file's rows into unbroken stretches, each with an even time axis."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faultlab_datasets.errors import FaultlabError
from faultlab_datasets.recordings.frequency import measure_frequency_hz

SLOWEST_WAVEFORM_HZ = 200.0


class Stretch(NamedTuple):
    """Rows `first` up to `stop`, with no gap and no change of rate."""

    first: int
    stop: int
    start_s: float
    sample_rate_hz: float
    row_times_s: NDArray[np.float64] | None = None
    """Only where the rows are uneven, as when the rate tracks the grid's frequency."""

    @property
    def samples(self) -> int:
        return self.stop - self.first

    @property
    def end_s(self) -> float:
        """One step after the last sample."""
        return self.start_s + self.samples / self.sample_rate_hz

    def sample_at(self, time_s: float) -> int:
        """The nearest sample, counted from the stretch's first."""
        return round((time_s - self.start_s) * self.sample_rate_hz)

    def part(self, first: int, stop: int) -> "Stretch":
        if self.row_times_s is not None and stop - first > 1:
            return uneven(first, self.row_times_s[first - self.first : stop - self.first])
        start_s = self.start_s + (first - self.first) / self.sample_rate_hz
        return Stretch(first, stop, start_s, self.sample_rate_hz)

    def take(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        """This stretch of a (row, channel) array: a view, or resampled if its rows are uneven."""
        values = rows[self.first : self.stop]
        if self.row_times_s is not None:
            from scipy.interpolate import CubicSpline

            values = values.copy()
            whole = np.isfinite(values).all(axis=0)
            even_s = self.start_s + np.arange(self.samples) / self.sample_rate_hz
            if whole.any():
                values[:, whole] = CubicSpline(self.row_times_s, values[:, whole])(even_s)
        return values


def uneven(first: int, times_s: NDArray[np.float64]) -> Stretch:
    """As many even samples as there are rows, over the same span."""
    rate_hz = (len(times_s) - 1) / float(times_s[-1] - times_s[0])
    return Stretch(first, first + len(times_s), float(times_s[0]), rate_hz, times_s)


def jitter(steps: NDArray[np.float64]) -> float:
    """How much one time step ordinarily differs from the next, as stamps are rounded."""
    changes = np.sort(np.abs(np.diff(steps)))
    usual = changes[: len(changes) - max(2, len(changes) // 50)]  # a gap makes two changes
    return float(usual[-1]) if len(usual) else 0.0


def step_tolerance(step: float | NDArray[np.float64], rounding: float) -> NDArray[np.float64]:
    """A step that differs from its neighbour by more than this is a gap or a new rate."""
    return np.maximum(1.5 * rounding, 0.25 * np.abs(step))


def from_times(times_s: NDArray[np.float64]) -> list[Stretch]:
    """Stretches from time stamps alone, which must not fall."""
    if len(times_s) < 2 or times_s[-1] <= times_s[0]:
        raise FaultlabError("its time stamps do not give a sample rate. Give it with --rate.")
    steps = np.diff(times_s)
    rounding = jitter(steps)
    tolerance = step_tolerance(np.minimum(steps[1:], steps[:-1]), rounding)
    changes = np.flatnonzero(np.abs(np.diff(steps)) > tolerance) + 1
    # Steps a up to b are alike, and join rows a to b. A lone step is a gap. A row between two
    # runs goes to the slower one, since it may be a magnitude.
    runs = [[a, b + 1] for a, b in pairwise([0, *changes.tolist(), len(steps)]) if b - a > 1]
    for before, after in pairwise(runs):
        if before[1] > after[0]:
            before[1] = after[0] = after[0] + int(steps[after[0] - 1] > steps[after[0]])
    found = [
        _fit(first, times_s[first:stop], rounding)
        for first, stop in runs or [[0, len(times_s)]]
        if times_s[stop - 1] > times_s[first]
    ]
    if not found:
        raise FaultlabError("its time stamps are too coarse to give a rate. Give it with --rate.")
    return found


def _fit(first: int, times_s: NDArray[np.float64], rounding: float) -> Stretch:
    """The roundest rate that explains every stamp; failing that, the stamps as they are."""
    rows = np.arange(len(times_s))
    elapsed_s, centred = times_s - times_s[0], rows - rows.mean()
    rate_hz = float(centred @ centred / (centred @ elapsed_s))
    misfit_s = np.ptp(elapsed_s - rows / rate_hz)
    if misfit_s <= max(1.5 * rounding, 0.01 / rate_hz):
        allowed_s = max(1.2 * misfit_s, 1.1 * rounding, 1e-6 / rate_hz)
        rounded_hz = (float(f"{rate_hz:.{digits}g}") for digits in range(1, 18))
        round_hz = next(hz for hz in rounded_hz if np.ptp(elapsed_s - rows / hz) <= allowed_s)
        return Stretch(first, first + len(rows), float(times_s[0]), round_hz)
    if (np.diff(times_s) <= 0).any():  # too coarse to resample by
        return Stretch(first, first + len(rows), float(times_s[0]), rate_hz)
    return uneven(first, times_s)


def tick_s(
    ticks: NDArray[np.float64], signals: NDArray[np.float64], candidates_s: Sequence[float]
) -> float:
    """The unit of time stamps: the one that shows a grid's frequency, or the first plausible."""
    fastest = max(from_times(ticks), key=lambda stretch: stretch.sample_rate_hz)
    rows = signals[fastest.first : fastest.stop]
    for unit_s in candidates_s:
        if measure_frequency_hz(rows, fastest.sample_rate_hz / unit_s):
            return unit_s
    plausible = (s for s in candidates_s if fastest.sample_rate_hz / s >= SLOWEST_WAVEFORM_HZ)
    return next(plausible, candidates_s[0])


def without(stretches: Sequence[Stretch], missing: NDArray[np.bool_]) -> Iterator[Stretch]:
    """The parts of the stretches between missing rows."""
    for stretch in stretches:
        present = ~missing[stretch.first : stretch.stop]
        edges = stretch.first + np.flatnonzero(np.diff(present, prepend=False, append=False))
        for first, stop in edges.reshape(-1, 2).tolist():
            yield stretch.part(first, stop)


def holds_magnitudes(signals: NDArray[np.float64], stretch: Stretch) -> bool:
    """Whether a stretch of (row, 6) signals keeps its sign, as rms values do and waves do not.

    The voltages decide, unless they are dead: an offset keeps its sign too.
    """
    for trio in np.hsplit(signals, 2):
        rows = np.nan_to_num(trio[stretch.first : stretch.stop])
        level = np.abs(rows).mean(axis=0).sum()
        if level > 0.05 * np.abs(np.nan_to_num(trio[:: len(trio) // 997 + 1])).max():
            break
    return bool(np.abs(rows.mean(axis=0)).sum() >= 0.9 * level)
