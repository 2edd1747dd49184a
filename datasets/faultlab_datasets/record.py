"""What one meter saw."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

CHANNELS = ("va", "vb", "vc", "ia", "ib", "ic")
UNITS = ("V", "V", "V", "A", "A", "A")
FEWEST_SAMPLES_PER_CYCLE = 8
"""With fewer, a record shows too little of its waves to look for faults in."""


class Record(NamedTuple):
    """Three voltages and three currents on an even time axis. It carries no label.

    It is a named tuple so that a PyTorch `DataLoader` can batch it.
    """

    v: NDArray[np.float64]
    """Volts to ground, primary values, shape (sample, 3)."""
    i: NDArray[np.float64]
    """Amperes, primary values, shape (sample, 3)."""
    sample_rate_hz: float
    frequency_hz: float
    """The nominal frequency of the grid, not a measured one."""
    start_s: float = 0.0
    """The time of the first sample."""

    @classmethod
    def from_signals(
        cls, signals: NDArray, sample_rate_hz: float, frequency_hz: float, start_s: float = 0.0
    ) -> "Record":
        """Copy a (sample, 6) array whose columns are `CHANNELS`."""
        v, i = signals[:, :3].astype(np.float64), signals[:, 3:].astype(np.float64)
        return cls(v, i, sample_rate_hz, frequency_hz, start_s)

    @property
    def samples(self) -> int:
        return len(self.v)

    @property
    def samples_per_cycle(self) -> float:
        return self.sample_rate_hz / self.frequency_hz

    @property
    def signals(self) -> NDArray[np.float64]:
        """A new (sample, 6) array whose columns are `CHANNELS`."""
        return np.hstack([self.v, self.i])

    @property
    def time_s(self) -> NDArray[np.float64]:
        return self.start_s + np.arange(self.samples) / self.sample_rate_hz

    def cut(self, start: int = 0, stop: int | None = None) -> "Record":
        """The samples from `start` up to `stop`, as views."""
        start, stop, _ = slice(start, stop).indices(self.samples)
        start_s = self.start_s + start / self.sample_rate_hz
        return self._replace(v=self.v[start:stop], i=self.i[start:stop], start_s=start_s)
