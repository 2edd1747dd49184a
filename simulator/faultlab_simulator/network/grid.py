"""The part of a network that no operating point changes."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from faultlab_simulator.errors import FaultlabError
from faultlab_simulator.network import devices
from faultlab_simulator.network.circuit import ZERO, Circuit, Terminal
from faultlab_simulator.network.earthing import Neutrals
from faultlab_simulator.network.lines import Line, add_line, count_sections, line_constants
from faultlab_simulator.network.settings import GridSettings, Meter
from faultlab_simulator.network.tables import Element, Network
from faultlab_simulator.network.topology import Junction, Topology
from faultlab_simulator.network.transformers import add_transformer

MAX_SECTIONS = 100_000
INSULATION_LOSS_W = 1.0
"""At each bus. It gives a voltage to earth to levels that nothing else ties down."""
SWITCH_R_OVER_X = 2.0
"""As in pandapower."""


@dataclass(frozen=True)
class Place:
    """A point on a line: `position` runs from 0 at its from_bus to 1 at its to_bus."""

    line: int
    position: float


@dataclass(frozen=True)
class Site:
    """A place as the circuit sees it: `share` of the way through one section."""

    line: Line
    section: int
    share: float

    @property
    def weights(self) -> dict[int, float]:
        """How a current drawn here divides between the points at the section's ends."""
        left, right = self.line.points[self.section : self.section + 2]
        return {left: 1 - self.share, right: self.share}

    def inner_ohm(self, other: "Site") -> NDArray[np.complex128]:
        """The αβ0 voltage that a current at `other` drops here, with the ends held still."""
        if other.line is not self.line or other.section != self.section:
            return np.zeros(3, dtype=complex)
        near, far = sorted((self.share, other.share))
        return near * (1 - far) * self.line.section_ohm


class Grid:
    """A network's lines, transformers and shunts as a circuit, and what is to hang on it."""

    def __init__(self, network: Network, settings: GridSettings) -> None:
        self.settings = settings
        self.frequency_hz = network.frequency_hz
        self.topology = topology = Topology(network)
        self.circuit = Circuit(2 * math.pi * self.frequency_hz)
        self.points = {junction: self.circuit.add_point() for junction in topology.distance_km}
        self.lines: dict[int, Line] = {}
        assumed = settings.assumed

        neutrals = Neutrals(topology, settings, self._add_lines())
        self.transformers = {
            t.index: add_transformer(self.circuit, t, self._ends(t), neutrals.of(t), assumed)
            for t in topology.live("trafo")
        }
        for bus, z0_ohm in neutrals.earthing_transformers():
            self.circuit.add_impedance({self.point(bus) + ZERO: 1.0}, z0_ohm)
        for level, leakage_s in neutrals.leakages_s().items():
            self.circuit.add_admittance({self.points[level] + ZERO: 1.0}, leakage_s)
        self._add_couplers()
        self._add_shunts()

        self.sources = [
            devices.read_source(source, *self._at(source), neutrals.of(source)[0], assumed)
            for source in topology.live("ext_grid")
        ]
        self.loads = [
            devices.read_load(load, *self._at(load), settings)
            for load in topology.live("load") + topology.live("asymmetric_load")
        ]
        sgens = topology.live("sgen") if settings.inverters else []
        generators = (devices.read_generator(sgen, *self._at(sgen), assumed) for sgen in sgens)
        self.generators = [generator for generator in generators if generator.rating_va > 0]

    def point(self, bus: int) -> int:
        return self.points[self.topology.junction(bus)]

    def site(self, place: Place) -> Site:
        if place.line not in self.lines:
            raise FaultlabError(f"The network has no energised line {place.line}.")
        if not 0 <= place.position <= 1:
            raise FaultlabError(f"A position on a line runs from 0 to 1, not to {place.position}.")
        line = self.lines[place.line]
        sections = len(line.points) - 1
        section = min(int(place.position * sections), sections - 1)
        return Site(line, section, place.position * sections - section)

    def terminal(self, meter: Meter) -> tuple[Terminal, int]:
        """What a meter's current flows into, and which end of it that is."""
        table, index = ("line", meter.line) if meter.trafo is None else ("trafo", meter.trafo)
        branches = self.lines if meter.trafo is None else self.transformers
        if index is None or index not in branches:
            raise FaultlabError(f"A meter is on {table} {index}, which is not an energised one.")
        element = self.topology.network.tables[table][index]
        if meter.bus not in element.buses:
            raise FaultlabError(
                f"A meter is at bus {meter.bus} of {element}, whose buses are {element.buses}."
            )
        end = element.buses.index(meter.bus)
        return branches[index].terminals[end], end

    def _ends(self, element: Element) -> list[int]:
        points = [self.points[end] for end in self.topology.ends(element)]
        if len(set(points)) < len(points):
            raise FaultlabError(f"{element} has both ends on one bus. Take it out of service.")
        return points

    def _at(self, element: Element) -> tuple[int, float]:
        return self._ends(element)[0], self.topology.nominal_v(element.buses[0])

    def _add_lines(self) -> dict[Junction, float]:
        """Returns the susceptance to earth of each level."""
        topology, settings = self.topology, self.settings
        susceptance_s: dict[Junction, float] = defaultdict(float)
        total = 0
        for line in topology.live("line"):
            constants = line_constants(line, settings.assumed)
            sections = count_sections(constants, settings.section_km)
            if (total := total + sections) > MAX_SECTIONS:
                raise FaultlabError(
                    f"With {line}, the lines pass the limit of {MAX_SECTIONS} sections. "
                    "Raise network.section_km."
                )
            nominal_v = topology.nominal_v(line.buses[0])
            self.lines[line.index] = add_line(
                self.circuit, constants, self._ends(line), sections, nominal_v
            )
            level = topology.level[topology.ends(line)[0]]
            susceptance_s[level] += self.circuit.omega_rad_s * constants.capacitance_f[ZERO]
        return susceptance_s

    def _add_couplers(self) -> None:
        direction = complex(SWITCH_R_OVER_X, 1) / abs(complex(SWITCH_R_OVER_X, 1))
        for switch, a, b in self.topology.couplers:
            if a in self.points and a != b:
                for axis in range(3):
                    terminals = {self.points[a] + axis: 1.0, self.points[b] + axis: -1.0}
                    self.circuit.add_impedance(terminals, switch.size("z_ohm") * direction)

    def _add_shunts(self) -> None:
        topology = self.topology
        for shunt in topology.live("shunt"):
            point, nominal_v = self._at(shunt)
            y_s = devices.shunt_admittance_s(shunt, nominal_v)
            for axis in range(3 if self.settings.earths_loads_at(nominal_v) else 2):
                self.circuit.add_admittance({point + axis: 1.0}, y_s)
        for (table, index, bus), point in self.points.items():
            nominal_v = topology.nominal_v(index if table == "bus" else bus)
            self.circuit.add_impedance({point + ZERO: 1.0}, nominal_v**2 / INSULATION_LOSS_W)
