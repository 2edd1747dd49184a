"""What is asked of the simulator, and what it returns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faultlab_simulator.events import Event
from faultlab_simulator.network.settings import Meter

EXTRAS = {
    "fault_current_a": 3,
    "inverter_current_a": 3,
    "dc_link_v": 1,
    "pll_frequency_hz": 1,
    "array_voltage_v": 1,
    "array_power_w": 1,
}
"""What can be recorded beside the meters, and the number of channels of each."""


@dataclass(frozen=True)
class Recording:
    """What all the cases of one run have in common."""

    meters: tuple[Meter, ...]
    sample_rate_hz: float
    samples: int
    extras: tuple[str, ...] = ()
    max_step_s: float = 25e-6
    """The step is the longest one up to this that divides the time between samples."""


@dataclass(frozen=True)
class Case:
    events: tuple[Event, ...] = ()
    angle_deg: float = 0.0
    """Of the fundamental of phase A at the first meter, as a sine, at the time `angle_at_s`."""
    angle_at_s: float = 0.0
    ride_through: str = "constant"
    """What the inverters do in a sag: constant, cessation or support."""
    cutoff_hz: float | None = None
    """Of the fourth-order Butterworth filter before the sampler."""
    ct_knee_a: tuple[float | None, ...] = ()
    """For each meter, the symmetrical rms current at which its current transformers saturate."""


class Waveforms(NamedTuple):
    signals: NDArray[np.float32]
    """(case, sample, channel): va, vb, vc, ia, ib and ic of each meter, then the extras."""
    clear_samples: list[list[int | None]]
    """For each case and switching, the first sample with every pole open again, if there is one."""
