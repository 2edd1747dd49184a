"""Which elements are energised, how they join, and how far they lie from a source."""

import math
from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from faultlab_simulator.errors import FaultlabError
from faultlab_simulator.network.tables import MODELLED, Element, Network

Junction = tuple[str, int, int]
"""Buses joined by closed switches, ("bus", index, 0), or an open end, (table, index, bus)."""
Link = tuple[Junction, Junction, float]

MAX_BUSES = 20_000


class Topology:
    def __init__(self, network: Network) -> None:
        self.network = network
        self._check_references()
        self._open_ends: set[Junction] = set()
        self._merged = {bus: ("bus", bus, 0) for bus in network.tables["bus"]}
        self.couplers: list[tuple[Element, Junction, Junction]] = []
        """Closed bus-to-bus switches that have an impedance."""
        self._read_switches()

        sources = [self.ends(source)[0] for source in self._in_service("ext_grid")]
        if not sources:
            raise FaultlabError("The network has no ext_grid in service, so nothing feeds it.")
        galvanic = [self._link(line, line.size("length_km")) for line in self._in_service("line")]
        galvanic += [(a, b, 0.0) for _, a, b in self.couplers]
        self._galvanic = galvanic
        magnetic = [self._link(trafo, 0.0) for trafo in self._in_service("trafo")]
        self.distance_km = _distances(sources, galvanic + magnetic)
        """Of every energised junction, along the lines from the nearest source."""
        self.level = _components(self.distance_km, galvanic)
        """For each junction, the first one of its voltage level: all that metal connects."""

    def live(self, table: str) -> list[Element]:
        """The elements of a table that are in service and reached by a source."""
        return [e for e in self._in_service(table) if self.ends(e)[0] in self.distance_km]

    def ends(self, element: Element) -> list[Junction]:
        buses = [element.index] if element.table == "bus" else element.buses
        if not buses:
            raise FaultlabError(f"{element} names no bus.")
        loose = [(element.table, element.index, bus) for bus in buses]
        return [
            end if end in self._open_ends or not self._bus(bus).in_service else self._merged[bus]
            for end, bus in zip(loose, buses, strict=True)
        ]

    def junction(self, bus: int) -> Junction:
        if self._merged.get(bus) not in self.distance_km:
            raise FaultlabError(f"The network has no energised bus {bus}.")
        return self._merged[bus]

    def beyond(self, line: Element, junction: Junction) -> list[Element]:
        """A line that leaves a junction, and all that it leads to without passing there again."""
        links = [link for link in self._galvanic if junction not in link[:2]]
        part = _components(self.distance_km, links)
        far = {part[end] for end in self.ends(line) if end != junction}
        return [e for e in self.live("line") if far & {part[end] for end in self.ends(e)}]

    def nominal_v(self, bus: int) -> float:
        """Between phases, rms."""
        return 1e3 * self._bus(bus).size("vn_kv", zero=False)

    def _bus(self, index: int) -> Element:
        return self.network.tables["bus"][index]

    def _in_service(self, table: str) -> list[Element]:
        # As in pandapower, a line to a dead bus hangs open, and anything else at one is dead.
        needed = any if table == "line" else all
        return [
            element
            for element in self.network.tables[table].values()
            if element.in_service and needed(self._bus(bus).in_service for bus in element.buses)
        ]

    def _link(self, element: Element, length_km: float) -> Link:
        ends = self.ends(element)
        if len(ends) != 2:
            raise FaultlabError(f"{element} must name two buses.")
        return ends[0], ends[1], length_km

    def _check_references(self) -> None:
        buses = self.network.tables["bus"]
        if len(buses) > MAX_BUSES:
            raise FaultlabError(f"The network has {len(buses)} buses; the limit is {MAX_BUSES}.")
        for table in MODELLED:
            for element in self.network.tables[table].values():
                named = element.buses
                if element.fields.get("et") == "b":
                    named.append(int(element.number("element")))
                for bus in set(named) - set(buses):
                    raise FaultlabError(f"{element} is at bus {bus}, which does not exist.")

    def _read_switches(self) -> None:
        joined, resistive = [], []
        for switch in self.network.tables["switch"].values():
            bus, other = int(switch.number("bus")), int(switch.number("element"))
            kind, closed = switch.fields.get("et"), switch.fields.get("closed", True)
            if kind in ("l", "t") and not closed:
                self._open_ends.add(("line" if kind == "l" else "trafo", other, bus))
            elif kind == "b" and closed and all(self._bus(b).in_service for b in (bus, other)):
                if switch.size("z_ohm", 0.0) > 0:
                    resistive.append((switch, bus, other))
                else:
                    joined.append((self._merged[bus], self._merged[other], 0.0))
        first = _components(self._merged.values(), joined)
        self._merged = {bus: first[own] for bus, own in self._merged.items()}
        self.couplers = [(s, self._merged[a], self._merged[b]) for s, a, b in resistive]


def _graph(junctions: list[Junction], links: list[Link]) -> csr_array:
    number = {junction: k for k, junction in enumerate(junctions)}
    shortest_km: dict[tuple[int, int], float] = {}
    for a, b, length_km in links:
        if a in number and b in number:
            pair = number[a], number[b]
            shortest_km[pair] = min(length_km, shortest_km.get(pair, math.inf))
    rows, columns = np.array(list(shortest_km), dtype=np.int32).reshape(-1, 2).T
    return csr_array((list(shortest_km.values()), (rows, columns)), shape=(len(number),) * 2)


def _distances(sources: list[Junction], links: list[Link]) -> dict[Junction, float]:
    junctions = sorted({*sources, *(end for link in links for end in link[:2])})
    starts = [junctions.index(source) for source in sources]
    found_km = dijkstra(_graph(junctions, links), directed=False, indices=starts, min_only=True)
    return {j: float(km) for j, km in zip(junctions, found_km, strict=True) if km < math.inf}


def _components(members: Iterable[Junction], links: list[Link]) -> dict[Junction, Junction]:
    """For each junction, the first of those that the links join it to."""
    junctions = sorted(members)
    _, labels = connected_components(_graph(junctions, links), directed=False)
    first: dict[int, Junction] = {}
    return {j: first.setdefault(label, j) for j, label in zip(junctions, labels, strict=True)}
