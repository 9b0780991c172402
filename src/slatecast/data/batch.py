"""A batch: whole requests whose slates have one length, as [request, slot] arrays."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.data.columns.table import ORIGIN, Table
from slatecast.data.fields import Field
from slatecast.data.grid import Grid
from slatecast.data.grouping.runs import Runs, taken
from slatecast.data.grouping.stream import MOST_SLOTS, ROW_KEY
from slatecast.data.keys import stable_hash, uniforms
from slatecast.data.lists import Candidates
from slatecast.data.roles import Level, Metric, Roles
from slatecast.data.slates import Slates

T = TypeVar("T")


@dataclass(frozen=True)
class Batch:
    table: Table
    roles: Roles
    rows: pl.DataFrame
    #: The row behind each [request, slot]. Slot-major in memory, which makes the sums and
    #: products over a slate's slots several times faster.
    index: Ints
    candidates: Candidates | None = None
    #: The log's number for the top slot. It is known beside candidates, or if the job asked.
    first_slot: int | None = None
    #: For pages of shelves × cards.
    grid: Grid | None = None
    #: Those of each table of lists that the job reads.
    slates: tuple[Slates, ...] = ()
    _kept: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @property
    def size(self) -> int:
        return int(self.index.shape[0])

    @property
    def length(self) -> int:
        return int(self.index.shape[1])

    def take(self, requests: Mask) -> "Batch":
        """Some of the requests."""

        def some(cells: Ints) -> Ints:
            return cells.T.compress(requests, axis=1).T

        offered = self.candidates and replace(
            self.candidates,
            source=some(self.candidates.source),
            shown=some(self.candidates.shown),
            places=some(self.candidates.places),
        )
        slates = tuple(each.take(requests) for each in self.slates)
        return replace(self, index=some(self.index), candidates=offered, slates=slates)

    def relisted(self, change: Callable[[Candidates], Candidates]) -> "Batch":
        """With the same candidates in other lists."""
        if self.candidates is None:
            return self
        offered = change(self.candidates)
        moves = offered.shown - self.candidates.shown
        slates = (replace(s, candidates=s.candidates + s.spread(moves)) for s in self.slates)
        return replace(self, candidates=offered, slates=tuple(slates))

    def sample(self, share: float | Floats, seed: int) -> list["Batch"]:
        """About this share of the requests, by their keys: one batch, or none."""
        chosen = uniforms(self.keys, seed, 1)[:, 0] < share
        return [self.take(chosen)] if chosen.any() else []

    def numbers(self, of: Field, keep: bool = True) -> Floats:
        """A field's values by [request, slot]."""

        def read() -> Floats:
            return self.arranged(self.rows.get_column(of.key).to_numpy())

        return self.once(of.key, read, keep)

    def once(self, key: Hashable, compute: Callable[[], T], keep: bool = True) -> T:
        """Without `keep`, only what another caller kept is reused."""
        found: T = self._kept[key] if key in self._kept else compute()
        if keep:
            self._kept[key] = found
        return found

    def arranged(self, column: NDArray[Any]) -> NDArray[Any]:
        """A value for each row, by [request, slot]."""
        if self._span is None:
            return column.take(self.index.T, mode="clip").T
        return np.asfortranarray(column[self._span].reshape(self.index.shape))

    @cached_property
    def _span(self) -> slice | None:
        """The rows, if they are adjacent and in order, which spares looking each one up."""
        first = int(self.index[0, 0])
        expected = first + np.arange(self.size) * self.length + np.arange(self.length)[:, None]
        return (
            slice(first, first + self.index.size)
            if np.array_equal(self.index.T, expected)
            else None
        )

    def cells(self, of: Field) -> pl.Series:
        """A field's values, request after request."""
        column = self.rows.get_column(of.key)
        return column[self._span] if self._span else taken(column, self.index.ravel())

    def per_request(self, of: Field) -> pl.Series:
        return taken(self.rows.get_column(of.key), self.index[:, 0])

    @cached_property
    def slots(self) -> Ints:
        """Slots as the log numbers them."""
        if self.roles.slot is None:
            return np.ones_like(self.index)
        return self.numbers(self.roles.slot).astype(np.int64)

    @cached_property
    def places(self) -> Ints:
        """Slots, from 0. A card keeps its place however short the shelves above it are."""
        if self.grid:
            return self.grid.places(self.slots)
        assert self.first_slot is not None
        return self.slots - self.first_slot

    @cached_property
    def turns(self) -> Ints:
        """Which of a ranking's items each slot gets, from 0. A short shelf passes none over."""
        return self.grid.turns(self.slots) if self.grid and self.roles.request else self.places

    @cached_property
    def keys(self) -> Keys:
        """A hash of each request."""
        if self.roles.request is None:
            return self.rows.get_column(ROW_KEY).to_numpy()[self.index[:, 0]]
        return stable_hash(self.per_request(self.roles.request))

    @cached_property
    def clusters(self) -> Keys:
        """A hash of each request's user. A request without one is a cluster of its own."""
        if self.roles.user is None:
            return self.keys
        users = self.per_request(self.roles.user)
        if users.null_count():
            return np.where(users.is_null().to_numpy(), self.keys, stable_hash(users))
        return stable_hash(users)

    @cached_property
    def queries(self) -> Keys:
        """A hash of each request's query. It is the request's own in a log without queries."""
        query = self.roles.query
        return stable_hash(self.per_request(query)) if query else self.keys

    def reward(self, metric: Metric) -> Floats:
        """Each request's reward."""
        values = self.numbers(metric.field)
        if metric.level is Level.SLATE:
            return np.asarray(np.fmax.reduce(values, axis=1))
        if metric.level is Level.ANY:
            return np.asarray((values > 0).any(axis=1), dtype=np.float64)
        return np.asarray(values.sum(axis=1))

    def by_row(self, values: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
        """Each row's origin, and its value: one by [request, slot], or its request's."""
        cells = np.broadcast_to(values.reshape(self.size, -1), self.index.shape)
        return self.rows[ORIGIN].to_numpy()[self.index.ravel()], cells.ravel()

    def origin(self, where: Mask) -> int:
        """The origin of the first marked [request], or [request, slot] among the last slots."""
        cells = self.index if where.ndim == 1 else self.index[:, -where.shape[1] :]
        row = cells.min(where=where.reshape(self.size, -1), initial=self.rows.height)
        return int(self.rows.get_column(ORIGIN)[int(row)])

    def reject(self, where: Mask, of: Field | None, problem: str, remedy: str) -> None:
        """Raise an error about a marked [request] or [request, slot], if there is one."""
        if where.any():
            self.table.reject(self.origin(where), of, problem, remedy)


def cut(
    table: Table,
    roles: Roles,
    runs: Runs,
    most_rows: int,
    first_slot: int | None,
    grid: Grid | None,
) -> Iterator[tuple[Batch, Ints]]:
    """Requests as batches of one length each, with the numbers of their runs."""
    sizes = runs.sizes
    for length in np.flatnonzero(np.bincount(sizes)).tolist():
        chosen = np.flatnonzero(sizes == length)
        pieces = min(len(chosen), -(-len(chosen) * length // most_rows))
        for some in np.array_split(chosen, pieces):
            index = runs.at(runs.offsets[some] + np.arange(length)[:, None]).T
            yield (
                _in_slot_order(Batch(table, roles, runs.rows, index, None, first_slot, grid)),
                some,
            )


def _in_slot_order(batch: Batch) -> Batch:
    roles, everywhere = batch.roles, np.ones(batch.size, dtype=bool)
    if batch.length > MOST_SLOTS:
        problem = f"this request has more than {MOST_SLOTS:,} rows, the most that a slate may have"
        batch.reject(everywhere, roles.request, problem, "Name the right column with --request.")
    if batch.length == 1:
        return batch
    if roles.slot is None:
        batch.reject(
            everywhere,
            roles.request,
            "this request has several rows, but no slot column gives their order",
            "Name it with --slot COLUMN, or let each row stand alone with --request none.",
        )
    if (batch.slots[:, 1:] > batch.slots[:, :-1]).all():
        return batch
    packed = np.ascontiguousarray(batch.slots << 32 | batch.index)
    packed.sort(axis=1)
    batch = replace(batch, index=np.asfortranarray(packed & 0xFFFFFFFF))
    batch.reject(
        batch.slots[:, 1:] == batch.slots[:, :-1],
        roles.slot,
        "its request has this slot twice",
        "Remove repeated rows, or give --request a column that is unique to each slate.",
    )
    return batch
