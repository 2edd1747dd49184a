"""The circuit's equations for one step length, factored once for all cases."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from faultlab_simulator.kernel import farm, network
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
        self.system = splu(
            matrices.nodal_admittance_s(1 / self.stage_s),
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0.0,
            options={"SymmetricMode": True},
        )
        node_table = network.Node.table(nodes)
        node_table["capacitor_s"] = matrices.capacitance_f / self.stage_s
        node_table["pivot_ohm"] = 1 / self.system.U.diagonal()[self.system.perm_c]

        firsts = [supply.branch for supply in model.supplies] + [c.choke for c in model.converters]
        driven = [first + axis for first in firsts for axis in range(2)]
        known = nodes + 1 + len(driven)  # the nodes, ground, and one row for each EMF
        branch_table, plain = self._branches(driven, watched)
        self.equations = network.Equations(node_table, _factors(self.system), branch_table, plain)
        sizes = [nodes, nodes, known, known, len(branch_table), len(farm.SHOWN)]
        self.layout = network.Layout(0, *map(int, np.cumsum(sizes)))

    def _branches(self, driven: list[int], watched: set[int]) -> tuple[Table, int]:
        circuit = self.model.circuit
        ground = circuit.nodes
        emf_rows = {branch: ground + 1 + k for k, branch in enumerate(driven)}
        ends: dict[int, list[tuple[int, float]]] = {}
        for k, branch in enumerate(circuit.branches):
            if branch.l_h > 0 or k in watched:
                terminals = [*branch.terminals.items(), (ground, -1.0), (ground, 0.0)]
                ends[k] = ([(emf_rows[k], 1.0)] if k in emf_rows else []) + terminals

        def is_plain(k: int) -> bool:
            (_, a), (_, b), (third, _) = ends[k][:3]
            return (a, b, third) == (1.0, -1.0, ground)

        # The sort is stable, so α and β stay neighbours, unless a phase shift makes both special.
        self.kept = np.array(sorted(ends, key=lambda k: not is_plain(k)))
        self.slot = {int(k): slot for slot, k in enumerate(self.kept)}
        nodes, weights = np.array([ends[k][:3] for k in self.kept]).transpose(2, 1, 0)
        self.scale = weights[0]
        conductance_s = self.model.matrices.branch_admittance_s(1 / self.stage_s)[self.kept]
        table = network.Branch.table(len(self.kept))
        table["a"], table["b"], table["c"] = nodes
        table["weight_b"], table["weight_c"] = -weights[1:] / self.scale
        table["conductance_s"] = conductance_s * self.scale**2
        table["memory"] = conductance_s * self.model.matrices.l_h[self.kept] / self.stage_s
        return table, sum(map(is_plain, ends))

    def rows(self, voltage_v: NDArray, current_a: NDArray, s: complex) -> NDArray:
        """The state, up to the poles, for phasors of the nodes and branches at frequency `s`."""
        layout, matrices, nodes = self.layout, self.model.matrices, len(voltage_v)
        history_a = matrices.branch_admittance_s(1 / self.stage_s) * matrices.l_h * current_a
        injected_as = matrices.capacitance_f * voltage_v - matrices.incidence.T @ history_a
        rows = np.zeros(layout.poles, dtype=complex)
        rows[layout.voltage : layout.voltage + nodes] = voltage_v
        rows[layout.start : layout.start + nodes] = voltage_v * (1 - s * self.stage_s)
        rows[layout.injected : layout.injected + nodes] = injected_as / self.stage_s
        rows[layout.current : layout.farm] = current_a[self.kept] * self.scale
        return rows


def _factors(system: SuperLU) -> Table:
    """The entries of L, those that do not wait for one another side by side."""
    lower = sparse.coo_array(sparse.tril(system.L, k=-1))
    lower.eliminate_zeros()
    by_column = np.argsort(lower.col, kind="stable")
    depth = [0] * system.shape[0]
    for row, column in zip(lower.row[by_column], lower.col[by_column], strict=True):
        depth[row] = max(depth[row], depth[column] + 1)
    order = np.lexsort((lower.row, lower.col, np.array(depth)[lower.col]))
    node = np.argsort(system.perm_c)
    table = network.Factor.table(len(order))
    table["value"] = lower.data[order]
    table["row"], table["column"] = node[lower.row[order]], node[lower.col[order]]
    return table
