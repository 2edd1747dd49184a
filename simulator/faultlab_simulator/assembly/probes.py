"""The recorded channels, as weighted sums of the kernel's state, and their analogue stages."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultlab_simulator.assembly.equations import Discretised
from faultlab_simulator.case import Case, Recording
from faultlab_simulator.errors import FaultlabError
from faultlab_simulator.events import Arc, Fault
from faultlab_simulator.kernel import channels, farm, lanes
from faultlab_simulator.kernel.lanes import LANES, Table
from faultlab_simulator.network.circuit import TO_PHASES, Terminal
from faultlab_simulator.network.settings import Meter
from faultlab_simulator.ports import Ports

Terms = dict[int, float]
"""A weight for each row of the state."""


class Probes:
    def __init__(self, system: Discretised, recording: Recording) -> None:
        self._system, self._meters = system, recording.meters
        self._terms: list[Terms] = []
        self._fault_channel: int | None = None
        for meter in recording.meters:
            terminal, _ = system.model.grid.terminal(meter)
            point = system.model.grid.point(meter.bus)
            self._terms += _phases(
                [{system.layout.voltage + point + axis: 1.0} for axis in range(3)]
            )
            self._terms += _phases(self._current(terminal), -1.0 if meter.reverse else 1.0)
        for name in recording.extras:
            self._add_extra(name)
        self.channels = len(self._terms)

    def first_voltage(self, rows: NDArray) -> complex:
        return sum(weight * rows[row] for row, weight in self._terms[0].items())

    def probe(self, batch: Sequence[Ports]) -> channels.Probe:
        """The channels with what each lane's poles add to them."""
        from_poles: list[dict[int, NDArray]] = [
            defaultdict(lambda: np.zeros(LANES)) for _ in self._terms
        ]
        for lane, ports in enumerate(batch):
            for first_channel, k, weight in self._pole_shares(ports):
                for phase in range(3):
                    row = self._system.layout.poles + 3 * k + phase
                    from_poles[first_channel + phase][row][lane] = weight
        terms: list[list[tuple[int, Any]]] = [
            [*fixed.items(), *sorted(own.items())]
            for fixed, own in zip(self._terms, from_poles, strict=True)
        ]
        flat = [term for channel in terms for term in channel]
        weights = lanes.zeros((len(flat), LANES))
        for k, term in enumerate(flat):
            weights[k] = term[1]
        bounds = np.cumsum([0, *map(len, terms)])
        return channels.Probe(bounds, np.array([row for row, _ in flat]), weights)

    def _pole_shares(self, ports: Ports) -> Iterator[tuple[int, int, float]]:
        """(first of three channels, switching, weight)"""
        for k, (switching, site) in enumerate(zip(ports.switchings, ports.sites, strict=True)):
            if self._fault_channel is not None and isinstance(switching, Fault | Arc):
                yield self._fault_channel, k, 1.0
            for m, meter in enumerate(self._meters):
                if meter.line == switching.place.line:
                    share = site.weights.get(self._terminal(meter).point, 0.0)
                    yield 6 * m + 3, k, -share if meter.reverse else share

    def _terminal(self, meter: Meter) -> Terminal:
        return self._system.model.grid.terminal(meter)[0]

    def _current(self, terminal: Terminal) -> list[Terms]:
        system, layout, axes = self._system, self._system.layout, []
        for node, capacitance_f in enumerate(terminal.capacitance_f, terminal.point):
            capacitor_s = capacitance_f / system.stage_s
            terms = {layout.voltage + node: capacitor_s, layout.start + node: -capacitor_s}
            for branch in terminal.branches:
                slot = system.slot[branch]
                weight = system.model.circuit.branches[branch].terminals.get(node, 0.0)
                terms[layout.current + slot] = weight / system.scale[slot]
            axes.append(terms)
        return axes

    def _add_extra(self, name: str) -> None:
        system = self._system
        if name == "fault_current_a":
            self._fault_channel = len(self._terms)
            self._terms += [{}, {}, {}]
        elif system.model.array is None:
            raise FaultlabError(f"{name} belongs to a PV farm, and the network has none running.")
        elif name == "inverter_current_a":
            row = system.layout.current + system.slot[system.model.converters[0].choke]
            self._terms += _phases([{row: 1.0}, {row + 1: 1.0}, {}])
        else:
            self._terms.append({system.layout.farm + farm.SHOWN.index(name): 1.0})


def _phases(axes: list[Terms], sign: float = 1.0) -> list[Terms]:
    """The terms of a, b and c from those of α, β and 0."""
    phases = []
    for mix in TO_PHASES:
        terms: Terms = defaultdict(float)
        for factor, axis in zip(mix, axes, strict=True):
            for row, weight in axis.items():
                terms[row] += sign * factor * weight
        phases.append({row: weight for row, weight in terms.items() if weight})
    return phases


def analogue_stages(system: Discretised, cases: Sequence[Case], meters: int) -> tuple[Table, Table]:
    """The current transformers and the filters; none if every case's recorder is ideal."""
    ideal = not any(case.cutoff_hz or any(case.ct_knee_a) for case in cases)
    count = 0 if ideal else 6 * meters
    stages, filters = channels.Channel.table(count), channels.Biquad.table(2 * count)
    filters["b0"] = 1.0
    for lane, case in enumerate(cases):
        for meter, knee_a in enumerate(case.ct_knee_a):
            if knee_a:
                currents = slice(6 * meter + 3, 6 * meter + 6)
                stages["has_ct"][currents, lane] = 1.0
                omega_rad_s = system.model.circuit.omega_rad_s
                stages["knee_as"][currents, lane] = math.sqrt(2) * knee_a / omega_rad_s
        if case.cutoff_hz:
            sections = np.tile(_butterworth(case.cutoff_hz, system.step_s), (count, 1))
            for name, column in {"b0": 0, "b1": 1, "b2": 2, "a1": 4, "a2": 5}.items():
                filters[name][:, lane] = sections[:, column]
    return stages, filters


@lru_cache(maxsize=64)
def _butterworth(cutoff_hz: float, step_s: float) -> NDArray:
    from scipy.signal import butter

    if cutoff_hz >= 0.5 / step_s:
        raise FaultlabError(
            f"A filter at {cutoff_hz:g} Hz needs a step under {0.5e6 / cutoff_hz:g} µs."
        )
    return butter(4, cutoff_hz, fs=1 / step_s, output="sos")
