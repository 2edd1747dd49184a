"""A linear circuit in αβ0 coordinates.

A *point* of the three-phase network is three consecutive nodes: α, β and 0. Balanced elements
do not couple them, which keeps the matrices sparse; unbalanced ones simply do. The transform is
orthonormal, so that the matrices are symmetric, power is v·i, and the length of (vα, vβ) is the
rms voltage between phases.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

ALPHA, BETA, ZERO = range(3)
TO_PHASES = np.array(
    [
        [np.sqrt(2 / 3), 0.0, np.sqrt(1 / 3)],
        [-np.sqrt(1 / 6), np.sqrt(1 / 2), np.sqrt(1 / 3)],
        [-np.sqrt(1 / 6), -np.sqrt(1 / 2), np.sqrt(1 / 3)],
    ]
)
"""abc = TO_PHASES @ αβ0, and its transpose goes back."""
FORWARD = np.array([1, -1j, 0])
"""The αβ0 phasors of a positive-sequence set. Its conjugate is the negative sequence."""

Terminals = dict[int, float]


class Branch(NamedTuple):
    """R i + L di/dt = Σ weight · v[node], and weight · i leaves each node."""

    terminals: Terminals
    r_ohm: float
    l_h: float


@dataclass(frozen=True)
class Terminal:
    """Where a line or a transformer meets a point, and what of it draws current there."""

    point: int
    branches: list[int]
    capacitance_f: tuple[float, ...] = (0.0, 0.0, 0.0)


@dataclass
class Circuit:
    """Branches between nodes, and a capacitance from each node to ground."""

    omega_rad_s: float
    """The nominal frequency, at which impedances are given."""
    capacitance_f: list[float] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)

    @property
    def nodes(self) -> int:
        return len(self.capacitance_f)

    def copy(self) -> "Circuit":
        return Circuit(self.omega_rad_s, list(self.capacitance_f), list(self.branches))

    def add_node(self, capacitance_f: float = 0.0) -> int:
        self.capacitance_f.append(capacitance_f)
        return self.nodes - 1

    def add_point(self) -> int:
        self.capacitance_f += [0.0, 0.0, 0.0]
        return self.nodes - 3

    def add_impedance(self, terminals: Terminals, z_ohm: complex) -> int:
        """A resistance in series with an inductance. Returns the branch's number."""
        # A right angle leaves a cosine of 1e-17, which would fill the matrix for nothing.
        terminals = {node: w for node, w in terminals.items() if abs(w) > 1e-12}
        self.branches.append(Branch(terminals, z_ohm.real, z_ohm.imag / self.omega_rad_s))
        return len(self.branches) - 1

    def add_damped_capacitor(self, terminals: Terminals, z_ohm: complex) -> None:
        """A resistance in series with a capacitance."""
        plate = self.add_node(-1 / (self.omega_rad_s * z_ohm.imag))
        self.add_impedance({**terminals, plate: -1.0}, z_ohm.real)

    def add_admittance(self, terminals: Terminals, y_s: complex) -> list[int]:
        """A resistance beside an inductance or a capacitance. Returns the new branches."""
        first = len(self.branches)
        if y_s.real > 0:
            self.add_impedance(terminals, 1 / y_s.real)
        if y_s.imag < 0:
            self.add_impedance(terminals, -1j / y_s.imag)
        elif y_s.imag > 0:
            self.add_damped_capacitor(terminals, (1e-6 - 1j) / y_s.imag)
        return list(range(first, len(self.branches)))

    def matrices(self) -> "Matrices":
        entries = [
            (row, node, weight)
            for row, branch in enumerate(self.branches)
            for node, weight in branch.terminals.items()
        ]
        rows, nodes, weights = np.array(entries).reshape(-1, 3).T
        shape = len(self.branches), self.nodes
        return Matrices(
            sparse.csr_array((weights, (rows.astype(np.int32), nodes.astype(np.int32))), shape),
            np.array([branch.r_ohm for branch in self.branches]),
            np.array([branch.l_h for branch in self.branches]),
            np.array(self.capacitance_f),
        )


class Matrices(NamedTuple):
    """C dv/dt + Aᵀ i = injected current, and R i + L di/dt = A v + EMF."""

    incidence: sparse.csr_array
    r_ohm: NDArray[np.float64]
    l_h: NDArray[np.float64]
    capacitance_f: NDArray[np.float64]

    def branch_admittance_s(self, s: complex) -> NDArray:
        return 1 / (self.r_ohm + s * self.l_h)

    def nodal_admittance_s(self, s: complex, branch_s: NDArray | None = None) -> sparse.csc_array:
        """Y(s) = s C + Aᵀ (R + s L)⁻¹ A. `branch_s` replaces the middle factor."""
        branch_s = self.branch_admittance_s(s) if branch_s is None else branch_s
        series = self.incidence.T @ sparse.diags_array(branch_s) @ self.incidence
        return sparse.csc_array(series + sparse.diags_array(s * self.capacitance_f))
