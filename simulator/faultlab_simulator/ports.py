"""Where a case's switchings meet the circuit, as matrices over their poles."""

from collections.abc import Sequence

import numpy as np

from faultlab_simulator.events import Switching
from faultlab_simulator.network.circuit import TO_PHASES
from faultlab_simulator.network.grid import Grid


class Ports:
    """Three poles for each switching, whether it uses them or not.

    A current drawn part of the way through a π section is the same, to the rest of the network,
    as shares of it drawn at the two ends. The point itself sits behind p (1 − p) of the section's
    impedance. So no section is ever split, and all cases share one matrix.
    """

    def __init__(self, grid: Grid, nodes: int, switchings: Sequence[Switching]) -> None:
        omega_rad_s, count = grid.circuit.omega_rad_s, 3 * len(switchings)
        self.switchings = switchings
        self.sites = [grid.site(switching.place) for switching in switchings]
        self.poles = [
            switching.poles(site.line.nominal_v, omega_rad_s)
            for switching, site in zip(switchings, self.sites, strict=True)
        ]
        self.used = np.array([phase in p.phases for p in self.poles for phase in "ABC"], dtype=bool)
        always = np.array([switching.start_s is None for switching in switchings], dtype=bool)
        self.standing = self.used & always.repeat(3)
        """The poles that conduct from before the record starts."""
        self.incidence = np.zeros((nodes, count))
        """(node, pole): the current that leaves a node for one ampere in a pole."""
        shared_ohm = np.zeros((count, count), dtype=complex)
        for k, site in enumerate(self.sites):
            own = slice(3 * k, 3 * k + 3)
            for point, weight in site.weights.items():
                self.incidence[point : point + 3, own] = weight * TO_PHASES.T
            for j, other in enumerate(self.sites):
                shared_ohm[own, 3 * j : 3 * j + 3] = TO_PHASES * site.inner_ohm(other) @ TO_PHASES.T
            shared_ohm[own, own] += self.poles[k].ground_ohm
        self.shared_r_ohm = shared_ohm.real
        self.own_r_ohm = np.repeat([poles.r_ohm for poles in self.poles], 3)
        own_h = np.repeat([poles.l_h for poles in self.poles], 3)
        self.l_h = shared_ohm.imag / omega_rad_s + np.diag(own_h)
