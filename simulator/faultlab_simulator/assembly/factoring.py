"""Y = L D Lᵀ, in the form that the kernel substitutes with."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from faultlab_simulator.kernel import network
from faultlab_simulator.kernel.lanes import Table

ROUNDING = 1e-15


class Factored:
    """Rows and columns keep the circuit's numbers, so `lower` is triangular only when reordered."""

    def __init__(self, y_s: sparse.csc_array, first: NDArray) -> None:
        """The nodes `first` are eliminated first, in that order; the rest by minimum degree."""
        by_degree = np.argsort(_symmetric_lu(y_s, "MMD_AT_PLUS_A").perm_c)
        wanted = np.concatenate([first, by_degree[~np.isin(by_degree, first)]])
        system = _symmetric_lu(y_s[wanted][:, wanted], "NATURAL")
        self._order = wanted[np.argsort(system.perm_c)]
        self._rank = np.argsort(self._order)
        pivot_s = system.U.diagonal()
        self.pivot_ohm = 1 / pivot_s[self._rank]

        # Past a transformer, α and β are coupled in form, but only by rounding errors.
        entries = sparse.coo_array(system.L)
        weights = abs(entries.data) * np.sqrt(pivot_s[entries.col] / pivot_s[entries.row])
        entries.data[weights < ROUNDING] = 0
        entries.eliminate_zeros()
        self._forward = _symmetric_lu(entries.tocsc(), "NATURAL")
        self.lower = entries.tocsr()[self._rank][:, self._rank]

    def forward(self, injected_a: NDArray) -> NDArray:
        """L⁻¹ times (node, column)."""
        return self._forward.solve(injected_a[self._order])[self._rank]

    def table(self, columns: NDArray) -> Table:
        """The entries of L in some columns, those that do not wait for one another side by side."""
        entries = self.lower.tocoo()
        kept = np.flatnonzero(np.isin(entries.col, columns) & (entries.row != entries.col))
        kept = kept[np.argsort(self._rank[entries.col[kept]], kind="stable")]
        depth = np.zeros(len(self._rank), dtype=int)
        for row, column in zip(entries.row[kept], entries.col[kept], strict=True):
            depth[row] = max(depth[row], depth[column] + 1)
        kept = kept[np.argsort(depth[entries.col[kept]], kind="stable")]
        table = network.Factor.table(len(kept))
        table["value"] = entries.data[kept]
        table["row"], table["column"] = entries.row[kept], entries.col[kept]
        return table


def _symmetric_lu(matrix: sparse.csc_array, ordering: str) -> SuperLU:
    return splu(matrix, ordering, diag_pivot_thresh=0.0, options={"SymmetricMode": True})
