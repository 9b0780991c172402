"""One-hot columns, and a fitted network of one hidden layer on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from slatecast.arrays import Floats, Ints
from slatecast.models.features import Encoded

_MOST_INDICATORS = 4_096
#: For an object that takes no sparse input: the indicators in its training matrix, in all.
_DENSE_CELLS = 2**25
#: Up to this many indicators, dense arithmetic is the quicker.
_NARROW = 256


@dataclass(frozen=True)
class OneHot:
    """Makes matrices of indicators for the most frequent codes, and then the numbers."""

    #: Each categorical column's last code stands for all later ones.
    sizes: Ints
    #: The indicator of each column's each code, or -1.
    columns: Ints
    width: int
    is_sparse: bool

    @classmethod
    def of(cls, train: Encoded, takes_sparse: bool) -> "OneHot":
        sizes = train.codes.max(axis=0) + 2
        counts = np.bincount((train.codes + sizes.cumsum() - sizes).ravel(), minlength=sizes.sum())
        room = min(np.inf if takes_sparse else _DENSE_CELLS // len(train), _MOST_INDICATORS)
        width = int(min(room, np.count_nonzero(counts)))
        columns = np.full(len(counts), -1)
        columns[np.sort(np.argsort(-counts, kind="stable")[:width])] = np.arange(width)
        return cls(sizes, columns, width, takes_sparse and width > _NARROW)

    def __call__(self, x: Encoded) -> Any:
        sizes = self.sizes
        found = self.columns[np.minimum(x.codes, sizes - 1) + sizes.cumsum() - sizes]
        rows, columns = np.nonzero(found >= 0)[0], found[found >= 0]
        cells = rows.astype(np.int32), columns.astype(np.int32)  # as scikit-learn wants them
        indicators = sparse.csr_array((np.ones(len(rows)), cells), (len(x), self.width))
        if self.is_sparse:
            return sparse.hstack([indicators, sparse.csr_array(x.numbers)], format="csr")
        return np.hstack([indicators.toarray(), x.numbers])


@dataclass(frozen=True)
class Perceptron:
    matrix: OneHot
    #: Both for the hidden layer, and then for the output.
    weights: list[Floats]
    biases: list[Floats]

    def __call__(self, x: Encoded) -> Floats:
        hidden = self.matrix(x) @ self.weights[0] + self.biases[0]
        return np.asarray(hidden.clip(min=0) @ self.weights[1] + self.biases[1]).ravel()
