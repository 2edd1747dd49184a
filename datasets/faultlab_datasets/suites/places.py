"""Distances from the substation, and the points on lines that lie at them."""

import numpy as np
from numpy.typing import NDArray

from faultlab_datasets.errors import FaultlabError
from faultlab_simulator.network.topology import Topology

TOLERANCE_KM = 1e-9


class Feeder:
    """Some lines of a network. Distance runs along the lines from the nearest source."""

    def __init__(self, topology: Topology, lines: list[int]) -> None:
        elements = [topology.network.tables["line"][index] for index in lines]
        self.lines = np.array(lines)
        self._ends = [topology.ends(line) for line in elements]
        self._length_km = np.array([line.number("length_km") for line in elements])
        self._end_km = np.array(
            [[topology.distance_km[end] for end in pair] for pair in self._ends]
        )
        # In a mesh a line is fed from both ends, and its farthest point lies inside it.
        self._peak_km = (self._end_km.sum(axis=1) + self._length_km) / 2
        self.nearest_km, self.farthest_km = self._end_km.min(), self._peak_km.max()

    def distance_km(self, line: NDArray, position: NDArray) -> NDArray:
        order = np.argsort(self.lines)
        k = order[np.searchsorted(self.lines, line, sorter=order)]
        along_km = np.stack([position, 1 - position], axis=1) * self._length_km[k, None]
        return (self._end_km[k] + along_km).min(axis=1)

    def places(self, distance_km: float) -> list[tuple[int, float]]:
        """Every (line, position) at a distance. A bus counts once, on the line that arrives."""
        along_km = distance_km - self._end_km
        rising = self._peak_km[:, None] - self._end_km > TOLERANCE_KM
        within = (along_km > -TOLERANCE_KM) & (distance_km < self._peak_km[:, None] + TOLERANCE_KM)
        found: dict[object, tuple[int, float]] = {}
        for k, end in sorted(np.argwhere(rising & within).tolist(), key=lambda at: -along_km[*at]):
            share = float(np.clip(along_km[k, end] / self._length_km[k], 0, 1))
            position = 1 - share if end else share
            rounded = round(position, 9)
            key = self._ends[k][int(rounded)] if rounded in (0, 1) else (k, rounded)
            found.setdefault(key, (int(self.lines[k]), position))
        if not found:
            raise FaultlabError(
                f"none of the lines {self.lines.tolist()} passes km {distance_km:g}."
            )
        return sorted(found.values())
