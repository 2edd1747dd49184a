"""The conditions before any event."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faultlab_simulator.network.devices import Load

PerLoad = float | tuple[float, ...]


class Harmonic(NamedTuple):
    """In the sources' EMF. As in any balanced set, the 5th turns backward and the 7th forward."""

    order: int
    share: float
    angle_deg: float = 0.0


@dataclass(frozen=True)
class OperatingPoint:
    """The defaults leave the network as it is, and the PV farm at standard test conditions."""

    frequency_offset_hz: float = 0.0
    source_pu: float | None = None
    """The voltage at each source's terminal."""
    source_strength: float = 1.0
    load_scale: PerLoad = 1.0
    load_unbalance: PerLoad = 0.0
    """Phase k takes 1 + unbalance · cos(angle − k · 120°) times its share of the load."""
    load_unbalance_deg: PerLoad = 0.0
    generation_scale: float = 1.0
    """Of the static generators other than the PV farm."""
    irradiance_w_m2: float = 1000.0
    cell_temperature_c: float = 25.0
    harmonics: tuple[Harmonic, ...] = ()

    def load_powers_va(self, loads: list[Load]) -> NDArray[np.complex128]:
        """(load, phase), at nominal voltage."""
        scale, unbalance, angle_deg = (
            np.broadcast_to(value, len(loads))[:, None]
            for value in (self.load_scale, self.load_unbalance, self.load_unbalance_deg)
        )
        shares = 1 + unbalance * np.cos(np.radians(angle_deg - np.array([0, 120, 240])))
        return np.array([load.power_va for load in loads]).reshape(-1, 3) * scale * shares
