"""Slates as matrices: a feature of the items, read at some place in the slate."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from slatecast.arrays import Floats, Ints
from slatecast.models.encoding import Encoded, Matrix, Sparse, indicators

#: The commonest codes of a context column, which can act together with any feature.
COMMON_CODES = 26
#: How many of the items above can affect an item's reward.
_REACH = 8


class FactorKind(Enum):
    ONE = auto()
    CONTEXT = auto()
    #: A categorical column of the context in full, such as the query.
    GROUP = auto()
    SLOT = auto()
    #: A categorical column of the items. The first is the id.
    CODE = auto()
    NUMBERS = auto()
    #: For each numeric column: whether an item leads its list, and how nearly.
    LEADS = auto()


class Factor(NamedTuple):
    """Columns that are read from some part of a slate."""

    kind: FactorKind
    #: What an item in each slot counts for.
    gains: tuple[float, ...] = ()
    #: Which of the kind's columns, if not all.
    column: int | None = None
    #: Whether it is read from the items above a row's own.
    above: bool = False


@dataclass(frozen=True)
class EncodedItems:
    codes: Ints
    sizes: list[int]
    numbers: Floats
    #: By [numeric column, item]: its distance below the highest of its list, in deviations.
    gaps: Floats

    @cached_property
    def leads(self) -> Floats:
        """By [item, numeric column, 2]. A blank never leads."""
        leads = np.empty((*self.gaps.T.shape, 2))
        leads[..., 0], leads[..., 1] = (self.gaps == 0).T, np.fmax(np.exp(self.gaps), 0).T
        return leads

    def matrix(self, kind: FactorKind, column: int | None) -> Floats:
        if kind is FactorKind.NUMBERS:
            return self.numbers
        return self.leads.reshape(len(self.leads), -1) if column is None else self.leads[:, column]


@dataclass(frozen=True)
class EncodedSlates:
    """Cells are the slates' items, one after another. A row is a whole slate, or else a cell."""

    #: Of each request.
    context: Encoded
    items: EncodedItems
    #: Each slate's request, and where its cells start. The last start is the end.
    requests: Ints
    starts: Ints
    #: Each cell's item, or None if the items are the cells'. And its slot among `slots`.
    shown: Ints | None
    places: Ints
    slots: int
    whole: bool
    _matrices: dict[Factor, Matrix] = field(default_factory=dict, init=False)
    _readers: dict[Factor, "_CellsRead"] = field(default_factory=dict, init=False)

    @cached_property
    def owners(self) -> Ints:
        """Each row's request."""
        return self.requests.repeat(self._rows)

    @property
    def _rows(self) -> Ints | int:
        return 1 if self.whole else np.diff(self.starts)

    def matrix(self, part: Factor) -> Matrix:
        """By [row, column]."""
        if part not in self._matrices:
            self._matrices[part] = self._matrix(part)
        return self._matrices[part]

    def _matrix(self, part: Factor) -> Matrix:
        if part.kind is FactorKind.ONE:
            return np.ones((len(self.owners), 1))
        if part.kind is FactorKind.CONTEXT:
            return self.context[self.requests].dense(COMMON_CODES).repeat(self._rows, axis=0)
        if part.kind is FactorKind.GROUP:
            column = part.column or 0
            return indicators(self.context.codes[self.owners, column], self.context.sizes[column])
        place = Factor(FactorKind.ONE, part.gains, above=part.above)
        if place not in self._readers:
            self._readers[place] = self._reader(place)
        reader = self._readers[place]
        if part.kind is FactorKind.SLOT:
            return reader.sums(self.places[reader.cells], self.slots)
        items = reader.cells if self.shown is None else self.shown[reader.cells]
        if part.kind is FactorKind.CODE:
            column = part.column or 0
            return reader.sums(self.items.codes[:, column][items], self.items.sizes[column])
        values = self.items.matrix(part.kind, part.column)
        if self.shown is None and not (self.whole or part.above) and min(part.gains) == 1:
            return values
        return np.asarray(reader.sums(items, len(values)) @ values)

    def _reader(self, place: Factor) -> "_CellsRead":
        if place.above:
            cells = np.arange(len(self.places))
            counts = np.minimum(cells - self.starts[:-1].repeat(np.diff(self.starts)), _REACH)
            offsets = np.append(0, counts.cumsum())
            cells = np.arange(offsets[-1]) + (cells - offsets[1:]).repeat(counts)
            return _CellsRead(cells, np.ones(len(cells)), offsets)
        gains = np.array(place.gains)
        read = (gains != 0).take(self.places)
        cells = np.flatnonzero(read)
        offsets = np.searchsorted(cells, self.starts) if self.whole else np.append(0, read.cumsum())
        return _CellsRead(cells, gains.take(self.places[cells]), offsets)


class _CellsRead(NamedTuple):
    """The cells that the rows read, what each counts for, and where each row's start."""

    cells: Ints
    gains: Floats
    offsets: Ints

    def sums(self, columns: Ints, width: int) -> Sparse:
        """Adds up each row's cells in the columns that they name. A row may name one twice."""
        shape = len(self.offsets) - 1, width
        return sparse.csr_array((self.gains, columns, self.offsets), shape, copy=True)


def crossed(left: Matrix, right: Floats, weights: Floats) -> Floats:
    """The sum over the rows of each column of `left` times each of `right`, with these weights."""
    if left.size >= right.size:
        right = right * weights[:, None]
    elif isinstance(left, np.ndarray):
        left = left * weights[:, None]
    else:
        values = left.data * weights.repeat(np.diff(left.indptr))
        left = sparse.csr_array((values, left.indices, left.indptr), left.shape)
    return np.asarray(left.T @ right).ravel()
