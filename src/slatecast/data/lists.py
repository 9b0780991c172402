"""The lists of items that a batch's slots could have shown."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Mask
from slatecast.data.columns.table import ORIGIN, Table
from slatecast.data.fields import Field
from slatecast.data.grouping.runs import numbered, offsets_of, spans

T = TypeVar("T")


@dataclass(frozen=True)
class Ragged:
    """Lists of different lengths, end to end."""

    #: List i is entries offsets[i] to offsets[i + 1].
    offsets: Ints
    #: Whether these lists are those of every batch, and so outlive one.
    shared: bool
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def owner(self) -> Ints:
        """The list of each entry."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def sums(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.offsets[:-1])

    def maxima(self, values: Floats) -> Floats:
        return np.maximum.reduceat(values, self.offsets[:-1])

    def spread(self, per_list: Floats) -> Floats:
        """Each list's value, at each of its entries."""
        return np.repeat(per_list, self.sizes)

    def log_sum_exp(self, values: Floats) -> Floats:
        peaks = self.maxima(values)
        return peaks + np.log(self.sums(np.exp(values - self.spread(peaks))))

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Work on shared lists is done for the first batch, and kept for the others."""
        if not self.shared:
            return compute()
        if key not in self._memo:
            self._memo[key] = compute()
        kept: T = self._memo[key]
        return kept


@dataclass(frozen=True)
class Lists(Ragged):
    """Lists of candidates. The order within a list does not depend on the table's."""

    table: Table
    rows: pl.DataFrame
    #: The row behind each candidate.
    order: Ints
    item: Field

    def numbers(self, of: Field) -> Floats:
        return np.asarray(self.rows.get_column(of.key).to_numpy().take(self.order, mode="clip"))

    def column(self, of: Field) -> pl.Series:
        return self.rows.get_column(of.key).gather(self.order)

    def reject(self, where: Mask, of: Field | None, problem: str, remedy: str) -> None:
        """Raise an error about a marked candidate, if there is one."""
        if where.any():
            origin = self.rows.get_column(ORIGIN)[int(self.order[where].min())]
            self.table.reject(origin, of, problem, remedy)


@dataclass(frozen=True)
class Candidates:
    """How a batch's [request, slot] cells relate to lists."""

    lists: Lists
    #: The list that each cell picks from. A ranking has one for all of a request's slots.
    source: Ints
    #: The candidate that each cell showed.
    shown: Ints
    #: Each cell's place in its slate, from 0.
    places: Ints
    #: Whether a slate is a ranking without repeats, rather than a choice in each slot.
    ranking: bool

    def unshared(self) -> "Candidates":
        """The same, with a copy of the lists for each request."""
        used = self.source[:, :1] if self.ranking else self.source
        return self._with(used.ravel(), np.arange(used.size).reshape(used.shape))

    def pruned(self) -> "Candidates":
        """The same, without the lists that no request uses."""
        if self.lists.shared:
            return self
        used, numbers = numbered(self.source.ravel("F"))
        return self._with(used, numbers.reshape(self.source.shape, order="F"))

    def _with(self, used: Ints, source: Ints) -> "Candidates":
        lists, sizes = self.lists, self.lists.sizes[used]
        order = lists.order[spans(lists.offsets[used], sizes)]
        copies = replace(lists, offsets=offsets_of(sizes), shared=False, order=order)
        source = np.asfortranarray(np.broadcast_to(source, self.source.shape))
        shown = self.shown - lists.offsets[self.source] + copies.offsets[source]
        return replace(self, lists=copies, source=source, shown=shown)
