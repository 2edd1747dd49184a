"""Cases in, waveforms out."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from faultlab_simulator.assembly import switchings
from faultlab_simulator.assembly.equations import Discretised
from faultlab_simulator.assembly.probes import Probes, analogue_stages
from faultlab_simulator.assembly.start import Phasors, starting_state
from faultlab_simulator.case import Case, Recording, Waveforms
from faultlab_simulator.errors import DivergenceError, FaultlabError
from faultlab_simulator.events import Load, Switching
from faultlab_simulator.kernel import lanes, loop
from faultlab_simulator.kernel.lanes import LANES
from faultlab_simulator.model import Model
from faultlab_simulator.network.grid import Grid
from faultlab_simulator.operating_point import OperatingPoint
from faultlab_simulator.ports import Ports
from faultlab_simulator.steady import SteadyState

SETTLING_S = 0.1
"""Run before the first sample, for what phasors miss: how controllers answer harmonics."""
DIVERGED_PU = 50.0


class Simulator:
    """Runs any number of cases on one grid at one operating point."""

    def __init__(
        self, grid: Grid, recording: Recording, point: OperatingPoint | None = None
    ) -> None:
        self.recording = recording
        self.model = model = Model(grid, point or OperatingPoint())
        steps_per_sample = math.ceil(1 / (recording.sample_rate_hz * recording.max_step_s) - 1e-9)
        self._clock = loop.Clock(
            1 / (recording.sample_rate_hz * steps_per_sample), steps_per_sample
        )
        self._first_step = -math.ceil(SETTLING_S / self._clock.step_s)
        self._last_step = (recording.samples - 1) * steps_per_sample
        metered = {b for meter in recording.meters for b in grid.terminal(meter)[0].branches}
        self._system = Discretised(model, self._clock.step_s, metered)
        self._probes = Probes(self._system, recording)
        self._steady = SteadyState(model)
        self._bare_phasors = self._phasors(self._ports(Case()))
        self._quiet_start = lru_cache(maxsize=2)(self._run_quiet)

    def run(self, cases: Sequence[Case]) -> Waveforms:
        shape = len(cases), self.recording.samples, self._probes.channels
        result = Waveforms(np.empty(shape, dtype=np.float32), [])
        for first in range(0, len(cases), LANES):
            out = result.signals[first : first + LANES]
            result.clear_samples.extend(self._run_batch(cases[first : first + LANES], out))
            self._check(out, first)
        return result

    def _run_batch(self, cases: Sequence[Case], out: NDArray) -> list[list[int | None]]:
        ports = [self._ports(case) for case in cases]
        spare = LANES - len(cases)
        cases, ports = [*cases, *[cases[-1]] * spare], ports + ports[-1:] * spare
        inputs = self._inputs(cases, ports)

        # Cases that differ only in their events share all that comes before the first of them.
        starts_s = [event.start_s for case in cases for event in case.events]
        quiet = {replace(case, events=()) for case in cases}
        if len(quiet) == 1 and None not in starts_s:
            steps = (
                round(start_s / self._clock.step_s) for start_s in starts_s if start_s is not None
            )
            start = max(min([self._last_step, *steps]), self._first_step)
            shared, head = self._quiet_start(quiet.pop(), start)
            out[:, : head.shape[1]] = head
            rows = np.pad(shared.network, ((0, len(inputs.events.poles)), (0, 0)))
            state = loop.State(*map(lanes.copy, shared._replace(network=rows)))
        else:
            start, state = self._first_step, self._starting_state(cases, ports, inputs)
        self._step(state, inputs, out, start, self._last_step)
        table, steps_per_sample = inputs.events.poles, self._clock.steps_per_sample
        return [
            switchings.clear_samples(table, lane, ports[lane], steps_per_sample)
            for lane in range(len(out))
        ]

    def _run_quiet(self, case: Case, stop: int) -> tuple[loop.State, NDArray]:
        cases, ports = [case] * LANES, [self._ports(case)] * LANES
        inputs = self._inputs(cases, ports)
        state = self._starting_state(cases, ports, inputs)
        samples = max(stop // self._clock.steps_per_sample + 1, 0)
        head = np.empty((1, samples, self._probes.channels), dtype=np.float32)
        self._step(state, inputs, head, self._first_step, stop)
        return state, head

    def _step(
        self, state: loop.State, inputs: loop.Inputs, out: NDArray, start: int, stop: int
    ) -> None:
        system = self._system
        loop.run(system.equations, system.layout, self._clock, state, inputs, out, start, stop)

    def _ports(self, case: Case) -> Ports:
        events = [event for event in case.events if isinstance(event, Switching)]
        if any(event.start_s is None and not isinstance(event, Load) for event in events):
            raise FaultlabError("Only a load can be connected from before the record starts.")
        return Ports(self.model.grid, self.model.circuit.nodes, events)

    def _inputs(self, cases: Sequence[Case], ports: Sequence[Ports]) -> loop.Inputs:
        return loop.Inputs(
            switchings.pole_tables(self._system, ports),
            switchings.sky_table(self._system, cases),
            self._probes.probe(ports),
        )

    def _phasors(self, ports: Ports) -> Phasors:
        tones = self._steady.tones(ports)
        first_pole = self._system.layout.poles
        rows = np.zeros((len(tones), first_pole + len(ports.standing)), dtype=complex)
        for row, tone in zip(rows, tones, strict=True):
            s = 1j * tone.order * self.model.omega_rad_s
            row[:first_pole] = self._system.rows(tone.voltage_v, tone.current_a, s)
            row[first_pole:][ports.standing] = tone.pole_a
        return Phasors(tones, rows)

    def _starting_state(
        self, cases: Sequence[Case], ports: Sequence[Ports], inputs: loop.Inputs
    ) -> loop.State:
        phasors = [self._phasors(p) if p.standing.any() else self._bare_phasors for p in ports]
        first_s = self._first_step * self._clock.step_s
        phase_rad = [
            math.radians(case.angle_deg - 90)
            - cmath.phase(self._probes.first_voltage(each.rows[0]))
            - self.model.omega_rad_s * (case.angle_at_s - first_s)
            for case, each in zip(cases, phasors, strict=True)
        ]
        stages = analogue_stages(self._system, cases, len(self.recording.meters))
        return starting_state(self._system, cases, phasors, np.array(phase_rad), inputs, stages)

    def _check(self, signals: NDArray, first: int) -> None:
        nominal_v = self.model.grid.topology.nominal_v(self.recording.meters[0].bus)
        for case, samples in enumerate(signals, first):
            if not (
                np.isfinite(samples).all() and abs(samples[:, 0]).max() < DIVERGED_PU * nominal_v
            ):
                raise DivergenceError("The simulation diverged.", case)
