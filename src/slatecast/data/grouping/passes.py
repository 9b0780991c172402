"""Small questions about a whole table, answered wherever its rows are."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, Self, TypeVar

import polars as pl

from slatecast.data.columns.table import Table
from slatecast.data.fields import Field
from slatecast.data.grouping.ordering import Group, Ordering, each_row
from slatecast.data.grouping.runs import Runs
from slatecast.data.grouping.stream import Stream


class Mergeable(Protocol):
    """On a cluster it must also be a dataclass that `codec` can pack."""

    def merge(self, other: Any, /) -> Self:
        """Add `other` to this one, in place."""


M = TypeVar("M", bound=Mergeable)


class Cluster(Protocol):
    """Runs work in other processes, so the work may change nothing."""

    def over_rows(self, stream: Stream, work: Callable[[Group], M]) -> M: ...

    def over_requests(self, streams: Sequence[Stream], work: Callable[[Group], M]) -> M: ...


@dataclass
class _Counts:
    sums: dict[Any, Any]

    def merge(self, other: "_Counts") -> "_Counts":
        self.sums |= {key: self.sums.get(key, 0) + each for key, each in other.sums.items()}
        return self


@dataclass
class _Filtered:
    parts: list[pl.DataFrame]

    def merge(self, other: "_Filtered") -> "_Filtered":
        self.parts += other.parts
        return self


def total(parts: Iterable[M]) -> M:
    return reduce(lambda whole, part: whole.merge(part), parts)


def count(
    table: Table,
    fields: Sequence[Field],
    of: Callable[[Runs], dict[Any, Any]],
    request: Field | None = None,
) -> dict[Any, Any]:
    """The sums, by key, of what `of` finds. A run is a whole request, or else one row."""
    stream = Stream(table, [*fields, request] if request else fields, request)

    def work(group: Group) -> _Counts:
        return _Counts(of(group.runs))

    cluster: Cluster | None = table.cluster
    if cluster:
        return (
            cluster.over_requests([stream], work) if request else cluster.over_rows(stream, work)
        ).sums
    if request is None:
        return total(work(each_row(rows)) for rows in table.chunks(fields)).sums
    with closing(Ordering([stream])) as ordering:
        return ordering.read(lambda groups: total(map(work, groups))).sums


def filtered(
    table: Table, fields: Sequence[Field], keep: Callable[[pl.DataFrame], pl.Series] | None
) -> Iterator[pl.DataFrame]:
    """The rows that `keep` marks, in this process. From a cluster they all come at once."""

    def kept(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(keep(rows)) if keep else rows

    cluster: Cluster | None = table.cluster
    if cluster is None:
        return map(kept, table.chunks(fields))
    found = cluster.over_rows(Stream(table, fields, None), lambda g: _Filtered([kept(g.runs.rows)]))
    return iter(found.parts)
