"""The circuit's equations for one step length, factored once for all cases."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from faultlab_simulator.assembly.factoring import Factored
from faultlab_simulator.kernel import farm, lines, network
from faultlab_simulator.kernel.lanes import Table
from faultlab_simulator.model import Model


class Discretised:
    """A model as the kernel sees it.

    The kernel keeps a current only for the branches that remember one or that `watched` names,
    in its own order, and scaled so that each one's first weight is 1.
    """

    def __init__(self, model: Model, step_s: float, watched: set[int]) -> None:
        self.model, self.step_s, self.stage_s = model, step_s, network.GAMMA * step_s
        matrices, nodes = model.matrices, model.circuit.nodes
        self._capacitor_s = matrices.capacitance_f / self.stage_s
        self._conductance_s = matrices.branch_admittance_s(1 / self.stage_s)
        self._memory = self._conductance_s * matrices.l_h / self.stage_s

        ladders = [
            (np.array(line.points) + axis, np.array(line.series_branches)[:, axis])
            for line in model.grid.lines.values()
            for axis in range(3)
        ]
        inner = np.array([node for along, _ in ladders for node in along[1:-1]], dtype=int)
        sections = [int(branch) for _, branches in ladders for branch in branches]
        firsts = [supply.branch for supply in model.supplies] + [c.choke for c in model.converters]
        driven = [first + axis for first in firsts for axis in range(2)]
        y_s = matrices.nodal_admittance_s(1 / self.stage_s)
        self.factored = Factored(y_s, inner)

        # What no source, inverter or event can reach stays at zero, as behind a delta winding.
        _, part = connected_components(y_s, directed=False)
        live = np.isin(part, part[matrices.incidence[driven + sections].indices])
        outer = np.setdiff1d(np.flatnonzero(live), inner)
        remembering = np.flatnonzero(matrices.l_h * (abs(matrices.incidence) @ live))
        node_table = network.Node.table(len(outer))
        node_table["row"], node_table["capacitor_s"] = outer, self._capacitor_s[outer]
        node_table["pivot_ohm"] = self.factored.pivot_ohm[outer]

        others = sorted({*remembering.tolist(), *watched} - set(sections))
        self.kept = np.array(others + sections)
        self.slot = {branch: slot for slot, branch in enumerate(others + sections)}
        self.scale = np.ones(len(self.kept))
        self.equations = network.Equations(
            node_table,
            self.factored.table(outer),
            self._branches(others, driven),
            *self._ladders(ladders, len(inner)),
        )
        known = nodes + 1 + len(driven)  # the nodes, ground, and one row for each EMF
        sizes = [nodes, nodes, known, known, len(self.kept), len(farm.SHOWN)]
        self.layout = network.Layout(0, *map(int, np.cumsum(sizes)))

    def _branches(self, kept: list[int], driven: list[int]) -> Table:
        circuit = self.model.circuit
        ground = circuit.nodes
        emfs = {branch: [(ground + 1 + k, 1.0)] for k, branch in enumerate(driven)}
        unused = [(ground, 0.0)] * 2
        ends = [[*emfs.get(k, []), *circuit.branches[k].terminals.items(), *unused] for k in kept]
        nodes, weights = np.array([terminals[:3] for terminals in ends]).transpose(2, 1, 0)
        self.scale[: len(kept)] = weights[0]
        table = network.Branch.table(len(kept))
        table["a"], table["b"], table["c"] = nodes
        table["weight_b"], table["weight_c"] = -weights[1:] / weights[0]
        table["conductance_s"] = self._conductance_s[kept] * weights[0] ** 2
        table["memory"] = self._memory[kept]
        return table

    def _ladders(self, ladders: list[tuple[NDArray, NDArray]], inner: int) -> tuple[Table, Table]:
        table, rungs, first = lines.Ladder.table(len(ladders)), lines.Rung.table(inner), 0
        lower = self.factored.lower.todok()
        for ladder, (along, branches) in zip(table, ladders, strict=True):
            ladder["left"], ladder["first_node"], ladder["right"] = along[[0, 1, -1]]
            ladder["conductance_s"] = self._conductance_s[branches[0]]
            ladder["memory"] = self._memory[branches[0]]
            ladder["capacitor_s"] = self._capacitor_s[along[1]]
            ladder["first_branch"], ladder["first_rung"] = self.slot[branches[0]], first
            ladder["rungs"] = len(along) - 2
            for node, following in pairwise(along[1:]):
                to_next, to_left = (lower.get((row, node), 0.0) for row in (following, along[0]))
                rungs[first] = self.factored.pivot_ohm[node], to_next, to_left
                first += 1
        return table, rungs

    def rows(self, voltage_v: NDArray, current_a: NDArray, s: complex) -> NDArray:
        """The state, up to the poles, for phasors of the nodes and branches at frequency `s`."""
        layout, nodes = self.layout, len(voltage_v)
        rows = np.zeros(layout.poles, dtype=complex)
        rows[layout.voltage : layout.voltage + nodes] = voltage_v
        rows[layout.start : layout.start + nodes] = voltage_v * (1 - s * self.stage_s)
        rows[layout.current : layout.farm] = current_a[self.kept] * self.scale
        return rows
