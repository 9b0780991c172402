"""A design made of blocks of columns, dense or sparse, each with a prior of its own."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from slatecast.arrays import Floats, Ints, Mask
from slatecast.models.encoding import Matrix, Sparse
from slatecast.models.ridge import Design

#: So many rows of the dense columns stay in a core's cache.
CACHED_ROWS = 1_024
#: The core's cost grows as its width cubed. A sparse block stays out of it if it is wider than the
#: first of these, or would take it past the second.
_WIDEST_BLOCK, MOST_CORE = 512, 1_600
#: With fewer sparse entries, loading the compiler takes longer than it saves.
_COMPILED = 20_000
#: With more sparse entries in a row, their pairs are too many to hold.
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

    def normal(self, weights: Floats, is_many: bool) -> Callable[[Floats], Floats]:
        """For a matrix, it pays to form the products of the columns, and so be rid of the rows."""
        others = [block for block in self.blocks if not isinstance(block, np.ndarray)]
        if not (is_many and self._dense and 0 < sum(b.nnz for b in others) < _FEW * len(weights)):
            return super().normal(weights, is_many)
        rest = sparse.hstack(others, format="csr")
        weighted, dense = (
            sparse.csr_array(rest.T * weights),
            self.core[: sum(b.shape[1] for b in self._dense)],
        )
        crossed, apart = (
            np.hstack([weighted @ b for b in self._dense]),
            np.delete(np.arange(len(self.groups)), dense),
        )
        corner, among = FeatureMatrix(self._dense).gram(weights), weighted @ rest

        def times(values: Floats) -> Floats:
            found, first, second = np.empty_like(values), values[dense], values[apart]
            found[dense] = corner @ first + crossed.T @ second
            found[apart] = crossed @ first + among @ second
            return found

        return times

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
            taken = (block[rows] for block in self._dense)  # `take` would copy a view whole
            dense = np.hstack([np.empty((len(rows), 0)), *taken])
            dense *= roots[rows, None]
            gram[skip[0] : split, :split] += dense[:, skip[0] :].T @ dense
            if rest.nnz >= _COMPILED:
                from slatecast.models.sparse_products import add_products

                add_products(rows, roots, dense, *entries, skip, gram[split:])
            elif rest.nnz:
                some = rest[rows] * roots[rows, None]
                gram[split:] += np.hstack([some.T @ dense, (some.T @ some).toarray() / 2])
        gram[:split, :split] = np.tril(gram[:split, :split])
        gram[:split, :split] -= np.diag(np.diag(gram)[:split] / 2)
        return np.asarray(gram + gram.T)
