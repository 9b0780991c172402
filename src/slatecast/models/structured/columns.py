"""A regression's design matrix: some columns are dense, and the others sparse."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.models.structured.slates import Matrix, Sparse
from slatecast.policies.rankings.compiling import entry

#: So many rows of the dense columns stay in a core's cache.
ROWS = 1_024


@dataclass(frozen=True)
class Columns:
    """Dense columns and then sparse ones."""

    #: Left in blocks, as joining them would take as long as a fit.
    dense: Sequence[Floats]
    rest: Sparse

    @classmethod
    def of(cls, blocks: Sequence[Matrix]) -> "Columns":
        """The dense blocks must come first."""
        dense = [block for block in blocks if isinstance(block, np.ndarray)]
        rest = [block for block in blocks if not isinstance(block, np.ndarray)]
        return cls(dense, sparse.hstack(rest, format="csr"))

    def __matmul__(self, coefficients: Floats) -> Floats:
        *own, rest = np.split(coefficients, np.cumsum([block.shape[1] for block in self.dense]))
        return np.asarray(sum(map(np.matmul, self.dense, own), self.rest @ rest))

    def sums(self, values: Matrix) -> Floats:
        """The totals of each column, with weights that are by row, or by [any, row]."""
        rest = values @ self.rest
        rest = rest if isinstance(rest, np.ndarray) else rest.toarray()
        return np.concatenate([*(values @ block for block in self.dense), rest], axis=-1)

    def gram(self, weights: Floats, known: Mask | None = None) -> Floats:
        """XᵀWX. Rows of weight 0 cost nothing.

        So do products of two `known` columns, which are left out. Those columns must come first
        among the dense ones, and among the sparse ones.
        """
        split, width = sum(block.shape[1] for block in self.dense), self.rest.shape[1]
        skip = (0, 0) if known is None else (int(known[:split].sum()), int(known[split:].sum()))
        gram = np.zeros((split + width, split + width))
        used, roots = np.flatnonzero(weights), np.sqrt(weights)
        entries = self.rest.indptr.astype(np.uint64), self.rest.indices.astype(np.uint32)
        for rows in np.array_split(used, len(used) // ROWS + 1):
            dense = np.hstack([block.take(rows, axis=0) for block in self.dense])
            dense *= roots[rows, None]
            gram[skip[0] : split, :split] += dense[:, skip[0] :].T @ dense
            _add_products(rows, roots, dense, *entries, self.rest.data, skip, gram[split:])
        gram[:split, :split] = np.tril(gram[:split, :split])
        gram[:split, :split] -= np.diag(np.diag(gram)[:split] / 2)
        return np.asarray(gram + gram.T)


@entry
def _add_products(
    rows: Ints,
    roots: Floats,
    dense: Floats,
    starts: Keys,
    places: NDArray[np.uint32],
    values: Floats,
    skip: tuple[int, int],
    out: Floats,
) -> None:
    """Add each sparse entry times its row's dense ones, and each pair of sparse entries once.

    SciPy's product is several times slower, as it takes every pair twice and makes a sparse result.
    """
    split = np.uint64(dense.shape[1])  # unsigned indexes need no check for wrapping round
    for at, row in enumerate(rows):
        for i in range(starts[row], starts[row + 1]):
            place, value = places[i], values[i] * roots[row]
            is_new = place >= skip[1]
            for column in range(np.uint64(0 if is_new else skip[0]), split):
                out[place, column] += value * dense[at, column]
            if is_new:
                value *= roots[row]
                out[place, split + place] += value * values[i] / 2
                for j in range(starts[row], i):
                    out[place, split + places[j]] += value * values[j]
