"""A design made of blocks of columns, dense or sparse, each with a prior of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.models.encoding import Matrix, Sparse
from slatecast.models.ridge import Design
from slatecast.policies.rankings.compiler import entry

#: So many rows of the dense columns stay in a core's cache.
CACHED_ROWS = 1_024
#: The core's cost grows as its width cubed. A sparse block stays out of it if it is wider than the
#: first of these, or would take it past the second.
_WIDEST_BLOCK, MOST_CORE = 512, 1_600


def squared(block: Matrix) -> Matrix:
    if isinstance(block, np.ndarray):
        return block * block
    block.sum_duplicates()
    return sparse.csr_array((block.data**2, block.indices, block.indptr), block.shape)


class FeatureMatrix(Design):
    """Block i is group i. The last block must have a column. Its maps take matrices too."""

    def __init__(self, blocks: Sequence[Matrix]) -> None:
        self.blocks = blocks
        self.groups = np.arange(len(blocks)).repeat([block.shape[1] for block in blocks])
        dense = [i for i, block in enumerate(blocks) if isinstance(block, np.ndarray)]
        narrow, room = [], MOST_CORE - sum(blocks[i].shape[1] for i in dense)
        for i, block in enumerate(blocks):
            if i not in dense and block.shape[1] <= min(room, _WIDEST_BLOCK):
                narrow.append(i)
                room -= block.shape[1]
        self.core = np.concatenate(
            [np.flatnonzero(self.groups == i) for i in dense + narrow] or [self.core]
        )
        # The dense blocks are left apart, as joining them would take as long as a fit.
        self._dense = [np.asarray(blocks[i]) for i in dense]
        nothing = sparse.csr_array((blocks[0].shape[0], 0))
        self._narrow: Sparse = sparse.hstack(
            [nothing, *(sparse.csr_array(blocks[i]) for i in narrow)], format="csr"
        )

    def places(self) -> Ints:
        """Each column's place in the core, or -1."""
        places = np.full(len(self.groups), -1)
        places[self.core] = np.arange(len(self.core))
        return places

    def split(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """A value for each column, by block."""
        return np.split(values, np.cumsum([block.shape[1] for block in self.blocks])[:-1])

    def forward(self, coefficients: Floats) -> Floats:
        parts = zip(self.blocks, self.split(coefficients), strict=True)
        return np.asarray(sum(block @ own for block, own in parts))

    def backward(self, values: Floats) -> Floats:
        return np.concatenate([block.T @ values for block in self.blocks])

    def diagonal(self, weights: Floats) -> Floats:
        return np.concatenate([weights @ squared(block) for block in self.blocks])

    def core_sums(self, weights: "sparse.csr_array[np.float64]") -> Floats:
        """The totals of each core column, for weights by [any, row]."""
        return np.hstack([*(weights @ b for b in self._dense), (weights @ self._narrow).toarray()])

    def gram(self, weights: Floats, known: Mask | None = None) -> Floats:
        """Rows of weight 0 cost nothing. Products of two `known` core columns may be left out."""
        rest, size = self._narrow, len(self.core)
        split = size - rest.shape[1]
        parts = np.split(np.zeros(size, dtype=bool) if known is None else known, [split])
        skip = int(parts[0].cumprod().sum()), int(parts[1].cumprod().sum())
        gram, used, roots = np.zeros((size, size)), np.flatnonzero(weights), np.sqrt(weights)
        entries = rest.indptr.astype(np.uint64), rest.indices.astype(np.uint32), rest.data
        for rows in np.array_split(used, len(used) // CACHED_ROWS + 1):
            taken = (block.take(rows, axis=0) for block in self._dense)
            dense = np.hstack([np.empty((len(rows), 0)), *taken])
            dense *= roots[rows, None]
            gram[skip[0] : split, :split] += dense[:, skip[0] :].T @ dense
            _add_products(rows, roots, dense, *entries, skip, gram[split:])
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
