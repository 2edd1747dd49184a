"""A grid at one operating point: the whole linear circuit, and the EMFs that drive it."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from faultlab_simulator.errors import FaultlabError
from faultlab_simulator.loadflow import load_flow, scale_power
from faultlab_simulator.network.circuit import ALPHA, BETA, TO_PHASES, ZERO
from faultlab_simulator.network.devices import Generator, Load
from faultlab_simulator.network.grid import Grid
from faultlab_simulator.operating_point import OperatingPoint
from faultlab_simulator.photovoltaics import Array, array_at

CHOKE_PU = 0.0028 + 0.139j
FILTER_PU = 1 / (0.001 + 0.1j)
"""The impedance that takes 400 W and gives 40 kvar at 400 kVA."""
FARM_LIMIT_PU, GENERATOR_LIMIT_PU = 1.5, 1.2
GENERATOR_CEILING_PU = 1.4
"""The highest bridge voltage of a static generator, whose DC side is ideal."""

_LOAD_AXES = {
    "grounded": TO_PHASES,
    "ungrounded": TO_PHASES * [1, 1, 0],  # each phase against the mean of the three
    "delta": (TO_PHASES - np.roll(TO_PHASES, -1, axis=0)) / math.sqrt(3),
}


@dataclass(frozen=True)
class Supply:
    """A source's EMF, in series with `branch` on the α axis and the next branch on β."""

    branch: int
    emf_v: complex


@dataclass(frozen=True)
class Converter:
    """An inverter's place in the circuit. Its EMF is in series with `choke` and the next branch."""

    generator: Generator
    choke: int
    power_va: complex
    """For a PV farm, what its link receives."""
    limit_pu: float
    # Where the controller measures.
    point: int
    branch: int
    sign: float = 1.0
    """Makes the branch's current flow toward the grid."""
    ratio: complex = 1.0
    """The measured voltage over that at the generator's bus."""
    path_pu: complex = CHOKE_PU
    """From the bridge to there."""
    array: Array | None = None

    @property
    def base_v(self) -> float:
        return self.generator.nominal_v * abs(self.ratio)


class Model:
    def __init__(self, grid: Grid, point: OperatingPoint) -> None:
        self.grid, self.point = grid, point
        self.omega_rad_s = 2 * math.pi * (grid.frequency_hz + point.frequency_offset_hz)
        self.circuit = grid.circuit.copy()
        converters = [self._add_converter(generator) for generator in grid.generators]
        self.converters = sorted(converters, key=lambda converter: converter.array is None)
        """The PV farm is first."""
        wanted = grid.settings.pv_farm
        if wanted and grid.settings.inverters and self.array is None:
            raise FaultlabError(f"pv_farm.sgen is {wanted.sgen}, which is not an energised sgen.")

        terminal_v = {s.point: s.nominal_v * self._source_pu(s.terminal_pu) for s in grid.sources}
        load_va = point.load_powers_va(grid.loads)
        generated_va = np.array([self._bus_power_va(converter) for converter in converters])
        flow = load_flow(grid, terminal_v, load_va.sum(axis=1), generated_va)
        for load, power_va, factors in zip(grid.loads, load_va, flow.load_factors, strict=True):
            self._add_load(load, scale_power(power_va, factors), abs(flow.voltage_v[load.point]))
        self.supplies = self._add_sources(flow.voltage_v, flow.supplied_a)
        self.matrices = self.circuit.matrices()

    @property
    def array(self) -> Array | None:
        return self.converters[0].array if self.converters else None

    def _source_pu(self, own_pu: complex) -> complex:
        wanted_pu = self.point.source_pu
        return own_pu if wanted_pu is None else wanted_pu * own_pu / abs(own_pu)

    def _add_emf_branches(self, point: int, z_ohm: complex) -> int:
        alpha = self.circuit.add_impedance({point + ALPHA: -1.0}, z_ohm)
        self.circuit.add_impedance({point + BETA: -1.0}, z_ohm)
        return alpha

    def _add_sources(self, voltage_v: NDArray, supplied_a: NDArray) -> list[Supply]:
        strength = self.point.source_strength
        parallel_s: dict[int, complex] = defaultdict(complex)
        for source in self.grid.sources:
            parallel_s[source.point] += strength / source.z_ohm
        supplies = []
        for source in self.grid.sources:
            point = source.point
            emf_v = voltage_v[point] + supplied_a[point] / parallel_s[point]
            supplies.append(Supply(self._add_emf_branches(point, source.z_ohm / strength), emf_v))
            if source.z0_ohm is not None:
                self.circuit.add_impedance({point + ZERO: 1.0}, source.z0_ohm / strength)
        return supplies

    def _add_load(self, load: Load, power_va: NDArray, voltage_v: float) -> None:
        y_s, axes = 3 * power_va.conj() / voltage_v**2, _LOAD_AXES[load.connection]
        if (y_s == y_s[0]).all():
            axes = np.eye(3)[: 3 if load.connection == "grounded" else 2]
        for weights, y in zip(axes, y_s, strict=False):
            self.circuit.add_admittance(dict(enumerate(weights, load.point)), y)

    def _add_converter(self, generator: Generator) -> Converter:
        base_ohm = generator.nominal_v**2 / generator.rating_va
        choke = self._add_emf_branches(generator.point, CHOKE_PU * base_ohm)
        farm = self.grid.settings.pv_farm
        if farm is None or farm.sgen != generator.index:
            power_va = generator.power_va * self.point.generation_scale
            return Converter(generator, choke, power_va, GENERATOR_LIMIT_PU, generator.point, choke)

        trafo = self.grid.transformers.get(farm.trafo)
        if trafo is None or trafo.terminals[1].point != generator.point:
            raise FaultlabError(
                f"pv_farm.trafo is {farm.trafo}, but sgen {farm.sgen} is not on the low-voltage "
                "side of such a transformer."
            )
        for axis in (ALPHA, BETA):
            self.circuit.add_damped_capacitor({generator.point + axis: 1.0}, FILTER_PU * base_ohm)
        array = array_at(farm, self.point.irradiance_w_m2, self.point.cell_temperature_c)
        return Converter(
            generator,
            choke,
            farm.arrays * array.link_w,
            FARM_LIMIT_PU,
            point=trafo.terminals[0].point,
            branch=trafo.series_branch,
            sign=-1.0,
            ratio=trafo.ratio,
            path_pu=CHOKE_PU + trafo.z_ohm / (abs(trafo.ratio) ** 2 * base_ohm),
            array=array,
        )

    @staticmethod
    def _bus_power_va(converter: Converter) -> complex:
        """A farm also supplies the reactive power that its transformer takes."""
        power_va, rating_va = converter.power_va, converter.generator.rating_va
        return power_va + 1j * (converter.path_pu - CHOKE_PU).imag * abs(power_va) ** 2 / rating_va
