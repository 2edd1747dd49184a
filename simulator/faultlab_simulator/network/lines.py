"""Transposed lines as chains of coupled π sections."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from faultlab_simulator.errors import FaultlabError
from faultlab_simulator.network.circuit import Circuit, Terminal
from faultlab_simulator.network.settings import Assumed
from faultlab_simulator.network.tables import Element


@dataclass(frozen=True)
class LineConstants:
    """Of the whole line, for α, β and 0."""

    length_km: float
    z_ohm: NDArray[np.complex128]
    capacitance_f: NDArray[np.float64]
    conductance_s: NDArray[np.float64]


@dataclass(frozen=True)
class Line:
    points: list[int]
    """The ends of the sections, from `from_bus` to `to_bus`."""
    series_branches: list[list[int]]
    """(section, axis)"""
    section_ohm: NDArray[np.complex128]
    terminals: tuple[Terminal, Terminal]
    nominal_v: float


def line_constants(line: Element, assumed: Assumed) -> LineConstants:
    def zero_sequence(field: str, positive: float, assume: str) -> float:
        ratio = getattr(assumed, assume)
        default = 0.0 if positive == 0 else None if ratio is None else ratio * positive
        return line.size(field, default, assume=assume)

    r, x = line.size("r_ohm_per_km"), line.size("x_ohm_per_km")
    c = line.size("c_nf_per_km", assumed.line_c_nf_per_km, assume="line_c_nf_per_km")
    g = line.size("g_us_per_km", 0.0)
    r0 = zero_sequence("r0_ohm_per_km", r, "line_r0_over_r1")
    x0 = zero_sequence("x0_ohm_per_km", x, "line_x0_over_x1")
    c0 = zero_sequence("c0_nf_per_km", c, "line_c0_over_c1")
    g0 = line.size("g0_us_per_km", 0.0)
    if r + x == 0 or r0 + x0 == 0:
        fields = (
            "r_ohm_per_km and x_ohm_per_km" if r + x == 0 else "r0_ohm_per_km and x0_ohm_per_km"
        )
        raise FaultlabError(f"{line}: {fields} are both 0. Give it an impedance, or use a switch.")
    length_km, parallel = line.size("length_km", zero=False), line.size("parallel", 1, zero=False)
    return LineConstants(
        length_km,
        np.array([r + 1j * x, r + 1j * x, r0 + 1j * x0]) * length_km / parallel,
        np.array([c, c, c0]) * 1e-9 * length_km * parallel,
        np.array([g, g, g0]) * 1e-6 * length_km * parallel,
    )


def count_sections(constants: LineConstants, section_km: float) -> int:
    return max(1, math.ceil(constants.length_km / section_km - 1e-9))


def add_line(
    circuit: Circuit, constants: LineConstants, ends: list[int], sections: int, nominal_v: float
) -> Line:
    points = [ends[0], *(circuit.add_point() for _ in range(sections - 1)), ends[1]]
    section_ohm = constants.z_ohm / sections
    half_f = constants.capacitance_f / (2 * sections)
    half_s = constants.conductance_s / (2 * sections)
    series: list[list[int]] = []
    shunts: dict[int, list[int]] = {}
    for left, right in pairwise(points):
        axes = ({left + axis: 1.0, right + axis: -1.0} for axis in range(3))
        series.append(list(map(circuit.add_impedance, axes, section_ohm)))
        for point in (left, right):
            shunts[point] = []
            for axis in range(3):
                circuit.capacitance_f[point + axis] += half_f[axis]
                shunts[point] += circuit.add_admittance({point + axis: 1.0}, half_s[axis])
    first, last = (
        Terminal(points[k], series[k] + shunts[points[k]], tuple(half_f)) for k in (0, -1)
    )
    return Line(points, series, section_ohm, (first, last), nominal_v)
