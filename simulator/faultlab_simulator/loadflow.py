"""The balanced load flow, which turns loads into impedances and terminal voltages into EMFs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from faultlab_simulator.errors import FaultlabError
from faultlab_simulator.network.circuit import FORWARD
from faultlab_simulator.network.grid import Grid

MAX_ITERATIONS = 500
TOLERANCE = 1e-11


class LoadFlow(NamedTuple):
    """Positive-sequence phasors, at the first node of each point."""

    voltage_v: NDArray[np.complex128]
    """Between phases, rms."""
    supplied_a: NDArray[np.complex128]
    """By the sources, so that voltage times its conjugate is three-phase power."""
    load_factors: NDArray[np.complex128]
    """For each load, `Load.factors` at its voltage."""


def load_flow(
    grid: Grid, terminal_v: dict[int, complex], load_va: NDArray, generated_va: NDArray
) -> LoadFlow:
    """Fixed-point iteration on the nodal equations, with the sources' terminals held."""
    nodes = grid.circuit.nodes
    points = np.array(
        sorted({*grid.points.values(), *(p for line in grid.lines.values() for p in line.points)})
    )
    y_s = _positive_sequence(grid, points)
    number = np.zeros(nodes, dtype=int)
    number[points] = range(len(points))
    loads = number[[load.point for load in grid.loads]]
    generators = number[[generator.point for generator in grid.generators]]
    load_v = np.array([load.nominal_v for load in grid.loads])
    held = np.isin(points, list(terminal_v))

    # With the loads' nominal admittances in the matrix, only the remainder is iterated on.
    nominal_s = np.zeros(len(points), dtype=complex)
    np.add.at(nominal_s, loads, load_va.conj() / load_v**2)
    loaded_s = y_s + sparse.diags_array(nominal_s)
    system = splu(
        sparse.csc_array(
            sparse.diags_array(1.0 * ~held) @ loaded_s + sparse.diags_array(1.0 * held)
        )
    )
    fixed_v = np.array([terminal_v.get(point, 0j) for point in points])
    voltage_v = system.solve(fixed_v)
    for _ in range(MAX_ITERATIONS):
        voltage_pu = abs(voltage_v[loads]) / load_v
        factors = np.array(
            [load.factors(v) for load, v in zip(grid.loads, voltage_pu, strict=True)]
        )
        net_va = np.zeros(len(points), dtype=complex)
        np.add.at(net_va, loads, -scale_power(load_va, factors))
        np.add.at(net_va, generators, generated_va)
        injected_a = (net_va / voltage_v).conj()
        previous_v = voltage_v
        voltage_v = system.solve(np.where(held, fixed_v, injected_a + nominal_s * voltage_v))
        if (abs(voltage_v - previous_v) <= TOLERANCE * abs(voltage_v)).all():
            by_node = np.zeros((2, nodes), dtype=complex)
            by_node[:, points] = voltage_v, y_s @ voltage_v - injected_a
            return LoadFlow(by_node[0], by_node[1], factors)
    raise FaultlabError(
        "The load flow does not converge: the network cannot carry its loads and generators."
    )


def scale_power(power_va: NDArray, factors: NDArray) -> NDArray:
    return power_va.real * factors.real + 1j * power_va.imag * factors.imag


def _positive_sequence(grid: Grid, points: NDArray) -> sparse.csr_array:
    """The nodal admittance among the points."""
    y_s = grid.circuit.matrices().nodal_admittance_s(1j * grid.circuit.omega_rad_s).tocsr()
    alpha = y_s[points]
    reduced = alpha[:, points] + FORWARD[1] * alpha[:, points + 1]
    # A capacitive shunt ends on a plate of its own, which is eliminated.
    plates = np.setdiff1d(alpha.indices, [points, points + 1])
    to_plates = alpha[:, plates]
    return reduced - to_plates @ sparse.diags_array(1 / y_s.diagonal()[plates]) @ to_plates.T
