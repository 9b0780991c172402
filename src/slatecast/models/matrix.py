"""A design made of blocks of columns, dense or sparse, each with a prior of its own."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from slatecast.arrays import Floats, Ints
from slatecast.models.encoding import Matrix, Sparse
from slatecast.models.ridge import Design

#: So many rows of the dense columns stay in a core's cache.
CACHED_ROWS = 1_024
#: So many make up for the cost of a call to SciPy.
_ROWS = 8_192
#: The core's cost grows as its width cubed. A sparse block stays out of it if it is wider than the
#: first of these, or would take it past the second.
_WIDEST_BLOCK, MOST_CORE = 512, 1_600
#: With fewer pairs of sparse entries, loading the compiler takes longer than it saves.
_COMPILED = 3_000_000
#: With more entries outside the core in a row, their products are too many to hold.
_FEW = 16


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
        self._narrow = self._joined(narrow)
        self._wide = [i for i in range(len(blocks)) if i not in dense + narrow]

    def _joined(self, chosen: list[int]) -> Sparse:
        nothing = sparse.csr_array((self.blocks[0].shape[0], 0))
        blocks = (sparse.csr_array(self.blocks[i]) for i in chosen)
        return sparse.csr_array(sparse.hstack([nothing, *blocks], format="csr"))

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

    def outer_diagonal(self, weights: Floats) -> Floats:
        return np.concatenate([weights @ squared(self.blocks[i]) for i in self._wide])

    def normal(self, weights: Floats, gram: Floats, is_many: bool) -> Callable[[Floats], Floats]:
        """For a matrix, it pays to form the products of the columns, and so be rid of the rows."""
        if not is_many or sum(self.blocks[i].size for i in self._wide) > _FEW * len(weights):
            return super().normal(weights, gram, is_many)
        wide, core, outer = self._joined(self._wide), self.core, self.places() < 0
        weighted = sparse.csr_array(wide.T * weights)
        dense = np.hstack([np.empty((outer.sum(), 0)), *(weighted @ b for b in self._dense)])
        narrow, among, split = weighted @ self._narrow, weighted @ wide, dense.shape[1]

        def times(values: Floats) -> Floats:
            found, inner, others = np.empty_like(values), values[core], values[outer]
            found[core] = gram @ inner + np.concatenate([dense.T @ others, narrow.T @ others])
            found[outer] = dense @ inner[:split] + narrow @ inner[split:] + among @ others
            return found

        return times

    def core_sums(self, weights: "sparse.csr_array[np.float64]") -> Floats:
        """The totals of each core column, for weights by [any, row]."""
        return np.hstack([*(weights @ b for b in self._dense), (weights @ self._narrow).toarray()])

    def gram(self, weights: Floats) -> Floats:
        """Rows of weight 0 cost nothing."""
        rest, size = self._narrow, len(self.core)
        split, is_compiled = size - rest.shape[1], rest.nnz**2 >= _COMPILED * len(weights)
        half, used, roots = np.zeros((size, size)), np.flatnonzero(weights), np.sqrt(weights)
        places = rest.indices.astype(np.int32, copy=False).view(np.uint32)
        entries = rest.indptr.astype(np.uint64), places, rest.data
        for rows in np.array_split(used, len(used) // (CACHED_ROWS if is_compiled else _ROWS) + 1):
            taken = (block[rows] for block in self._dense)  # `take` would copy a view whole
            dense = np.hstack([np.empty((len(rows), 0)), *taken])
            dense *= roots[rows, None]
            half[:split, :split] += dense.T @ dense / 2
            if is_compiled:
                from slatecast.models.sparse_products import add_products

                add_products(rows, roots, dense, *entries, half[split:])
            elif rest.nnz:
                some = rest[rows] * roots[rows, None]
                half[split:] += np.hstack([some.T @ dense, (some.T @ some).toarray() / 2])
        return np.asarray(half + half.T)
