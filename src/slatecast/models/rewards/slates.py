"""Slates as matrices: a feature of the items, read at some place in the slate."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from slatecast.arrays import Floats, Ints
from slatecast.models.encoding import BLANK, Encoded, Matrix, Sparse, indicators

#: How many of the items above can affect an item's reward, and how far apart a repeat is noticed.
REACH, _REPEATS_REACH = 8, 31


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
    #: How many pairs of items share a category. For an item: how many above it, and below, do.
    REPEATS = auto()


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
    #: By [item, numeric column, 2].
    leads: Floats
    #: Each item's request, unless requests share them.
    requests: Ints | None = None
    #: Work that serves all the slates that are made of them.
    kept: dict[Any, Any] = field(default_factory=dict, init=False)

    def take(self, chosen: Ints, requests: Ints) -> "EncodedItems":
        numbers, leads = self.numbers.take(chosen, 0), self.leads.take(chosen, 0)
        return EncodedItems(self.codes[chosen], self.sizes, numbers, leads, requests)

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
        return self.requests.repeat(1 if self.whole else np.diff(self.starts))

    @cached_property
    def cells(self) -> Ints:
        """The items by [slate, place in it], for slates of one length."""
        items = np.arange(len(self.places)) if self.shown is None else self.shown
        return items.reshape(len(self.requests), -1)

    def take(self, chosen: Ints) -> "EncodedSlates":
        """Some slates of one length, with a copy of their items alone."""
        requests, length = self.requests[chosen], self.cells.shape[1]
        return replace(
            self,
            items=self.items.take(self.cells[chosen].ravel(), requests.repeat(length)),
            requests=requests,
            starts=self.starts[: len(chosen) + 1],
            shown=None,
            places=self.places.reshape(-1, length)[chosen].ravel(),
        )

    @cached_property
    def by_slate(self) -> "EncodedSlates":
        return replace(self, whole=True)

    @property
    def by_item(self) -> "EncodedSlates":
        """Each of the items alone in one slot, whether it is shown or not."""
        items, kept = self.items, self.items.kept
        if "alone" not in kept:
            places, starts = np.zeros(len(items.codes), np.int64), np.arange(len(items.codes) + 1)
            requests = places if items.requests is None else items.requests
            copy = replace(items)  # a circle of references would outlive the batch
            kept["alone"] = EncodedSlates(
                self.context, copy, requests, starts, None, places, 1, False
            )
        alone: EncodedSlates = kept["alone"]
        return alone

    def matrix(self, part: Factor) -> Matrix:
        """By [row, column]."""
        if part not in self._matrices:
            self._matrices[part] = self._matrix(part)
        return self._matrices[part]

    def _matrix(self, part: Factor) -> Matrix:
        if part.kind is FactorKind.ONE:
            return np.ones((len(self.owners), 1))
        if part.kind is FactorKind.CONTEXT:
            return self.context.common.take(self.owners, axis=0)
        if part.kind is FactorKind.GROUP:
            column = part.column or 0
            return indicators(self.context.codes[self.owners, column], self.context.sizes[column])
        if part.kind is FactorKind.REPEATS:
            return self._repeats(part.column or 0)
        is_plain = self.shown is None and not (self.whole or part.above) and min(part.gains) == 1
        if is_plain and part.kind is FactorKind.CODE:
            return indicators(self.items.codes[:, part.column], self.items.sizes[part.column or 0])
        if is_plain and part.kind is not FactorKind.SLOT:
            return self.items.matrix(part.kind, part.column)
        place = Factor(FactorKind.ONE, part.gains, above=part.above)
        if place not in self._readers:
            if not self.whole:  # each place's matrices are then as large as the items'
                self._matrices.clear()
                self._readers.clear()
            self._readers[place] = self._reader(place)
        reader = self._readers[place]
        if part.kind is FactorKind.SLOT:
            return reader.sums(self.places[reader.cells], self.slots)
        items = reader.cells if self.shown is None else self.shown[reader.cells]
        if part.kind is FactorKind.CODE:
            column = part.column or 0
            return reader.sums(self.items.codes[:, column][items], self.items.sizes[column])
        values = self.items.matrix(part.kind, part.column)
        return np.asarray(reader.sums(items, len(values)) @ values)

    def _repeats(self, column: int) -> Floats:
        codes, lengths = self.items.codes[:, column], np.diff(self.starts)
        codes = codes if self.shown is None else codes[self.shown]
        keys = codes + (np.arange(len(lengths)) * self.items.sizes[column]).repeat(lengths)
        keys = np.where(codes > BLANK, keys, -1 - np.arange(len(keys)))
        above, below = counts = np.zeros((2, len(keys)), np.int8)
        for gap in range(1, min(lengths.max(), _REPEATS_REACH + 1)):
            same = keys[gap:] == keys[:-gap]
            above[gap:] += same
            below[:-gap] += same
        if self.whole:
            return np.add.reduceat(above, self.starts[:-1], dtype=np.float64)[:, None]
        return counts.T.astype(np.float64, order="C")

    def _reader(self, place: Factor) -> "_CellsRead":
        if place.above:
            cells = np.arange(len(self.places))
            counts = np.minimum(cells - self.starts[:-1].repeat(np.diff(self.starts)), REACH)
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
        places = columns.astype(np.int32), self.offsets.astype(np.int32)
        return sparse.csr_array((self.gains.copy(), *places), shape)


def crossed(left: Matrix, right: Floats, weights: Floats) -> Floats:
    """The sum over the rows of each column of `left` times each of `right`, with these weights."""
    if left.size >= right.size:
        right = right * weights[:, None]
    elif isinstance(left, np.ndarray):
        left = left * weights[:, None]
    else:
        values = left.data * weights.repeat(np.diff(left.indptr))
        left = sparse.csr_array((values, left.indices, left.indptr), left.shape)
    return np.asarray(left.T @ right)
