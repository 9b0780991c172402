"""A table of a policy's slates, and its join to the log and the candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from slatecast.arrays import Ints, Mask
from slatecast.data.batch import Batch
from slatecast.data.candidates import canonical, rows_of
from slatecast.data.columns.table import ORIGIN, Table
from slatecast.data.fields import Field, Kind
from slatecast.data.grouping.join import Index
from slatecast.data.grouping.runs import Runs, offsets_of, spans
from slatecast.data.keys import stable_hash
from slatecast.data.lists import Candidates, Lists
from slatecast.data.names import DEFAULTS
from slatecast.data.roles import Roles, find_beside
from slatecast.data.slates import Slates
from slatecast.errors import listed

EVERY_REQUEST = "Give it a list for every request of the log, or leave some out with --where."
REPEATED = (
    "A ranking shows an item once. If each slot picks from a list of its own, give --candidates "
    "with a slot column."
)


@dataclass(frozen=True)
class ListTable:
    """Without a request or a query, its slates hold for every request."""

    table: Table
    slot: Field
    item: Field
    request: Field | None
    query: Field | None
    draw: Field | None
    #: Whether the logged slate is one more of its draws, as it is of the logger's.
    is_pooled: bool

    @classmethod
    def beside(cls, table: Table, log: Table, roles: Roles, is_logger: bool) -> "ListTable":
        """Find its columns, by the log's names or else the default ones."""

        def required(role: str, logged: Field | None) -> Field:
            if (found := find_beside(table, role, logged)) is None:
                names = dict.fromkeys([*([logged.text] if logged else []), *DEFAULTS[role]])
                table.missing(f"lists need a column for the {role}: {listed(names)}.")
            return found

        slot, item = required("slot", roles.slot), required("item", roles.item)
        request = find_beside(table, "request", roles.request)
        query = None if request else find_beside(table, "query", roles.query)
        for role, theirs in (("request", request), ("query", query), ("item", item)):
            if theirs and not getattr(roles, role):
                log.missing(f"no {role} column, which {table.name} has. Name it with --{role}.")
        draw = table.field("draw", Kind.ID, "lists") if "draw" in table else None
        return cls(table, slot, item, request, query, draw, is_logger and draw is not None)

    @property
    def fields(self) -> list[Field]:
        return [*filter(None, (self.request, self.query, self.draw, self.slot, self.item))]


class ListRows:
    """The rows of a `ListTable` that fill the slots of a batch's requests."""

    def __init__(self, spec: ListTable, batch: Batch, runs: Runs, chosen: Ints) -> None:
        """`chosen` has each request's run."""
        self.spec, self._frame = spec, runs.rows
        distinct, owners = np.unique(chosen, return_inverse=True)
        self._rows, offsets = rows_of(spec.table, runs, distinct)
        self.items = runs.rows.get_column(spec.item.key).gather(self._rows)
        slates, counts = self._numbered(np.diff(offsets))
        places, wanted = self._places(batch, slates)
        table = self._by_place(slates, places, int(wanted.max()) + 1)
        self.counts = counts[owners]
        own = spans(offsets_of(counts)[owners], self.counts)
        #: Places among `items`, by [slate, slot].
        self.cells = table[own[:, None], wanted.repeat(self.counts, axis=0)]
        batch.reject(
            np.logical_or.reduceat(self.cells < 0, offsets_of(self.counts)[:-1]),
            batch.roles.slot,
            f"its list in {spec.table.name} has no item for this slot",
            "A list must fill every slot that the log does. Add what would be served there.",
        )

    def reject(self, where: Mask, problem: str, remedy: str) -> None:
        """Raise an error about a marked [slate, slot], if there is one."""
        self._reject(self.cells[where], self.spec.item, problem, remedy)

    def _reject(self, entries: Ints, of: Field, problem: str, remedy: str) -> None:
        if len(entries):
            origin = self._frame.get_column(ORIGIN).to_numpy()[self._rows[entries]].min()
            self.spec.table.reject(origin, of, problem, remedy)

    def _numbered(self, sizes: Ints) -> tuple[Ints, Ints]:
        """Each row's slate, in an order that owes nothing to the table's, and each run's count."""
        runs = np.arange(len(sizes)).repeat(sizes)
        if self.spec.draw is None:
            return runs, np.ones_like(sizes)
        draws = stable_hash(self._frame.get_column(self.spec.draw.key).gather(self._rows))
        # A draw's rows are usually adjacent, so only the first of each stretch is sorted.
        heads = np.flatnonzero(_changes(runs) | _changes(draws))
        order = np.lexsort((draws[heads], runs[heads]))
        is_new = _changes(runs[heads[order]]) | _changes(draws[heads[order]])
        numbers = np.empty_like(order)
        numbers[order] = is_new.cumsum() - 1
        counts = np.bincount(runs[heads[order[is_new]]])
        return numbers.repeat(np.diff(heads, append=len(runs))), counts

    def _places(self, batch: Batch, slates: Ints) -> tuple[Ints, Ints]:
        """Of its own rows, and of the log's. Each list may count its slots from 0 or from 1."""
        slots = self._frame.get_column(self.spec.slot.key).to_numpy()[self._rows].astype(np.int64)
        if batch.grid and self.spec.slot.is_grid:
            return batch.grid.places(slots), batch.places
        from_zero = np.bincount(slates, slots == 0) > 0
        return slots - 1 + from_zero[slates], batch.turns

    def _by_place(self, slates: Ints, places: Ints, depth: int) -> Ints:
        """By [slate, place], with -1 where a list has nothing."""
        used = np.flatnonzero((places >= 0) & (places < depth))
        table = np.full((slates.max() + 1, depth), -1)
        table[slates[used], places[used]] = used
        self._reject(
            used[table[slates[used], places[used]] != used],
            self.spec.slot,
            "its list has this slot twice",
            "If each query or request has its own list, name that column with --query or "
            "--request, and call it the same in both tables. For a sampler, add a draw column.",
        )
        return table


def with_slates(batch: Batch, found: Sequence[ListRows]) -> Batch:
    """A batch without candidates gets as its candidates what it and the lists name."""
    if batch.candidates is None:
        batch = replace(batch, candidates=_named(batch, found))
    assert batch.candidates is not None
    result = []
    for rows in found:
        slates = located(batch.candidates, rows.counts, rows.items, rows.cells)
        rows.reject(
            slates.candidates < 0,
            f"this item is missing from {batch.candidates.lists.table.name} for its request",
            "Add it to the candidates, or correct its id.",
        )
        if batch.candidates.ranking:
            rows.reject(slates.repeats(), "its list has this item twice", REPEATED)
        result.append(slates.including(batch.candidates.shown) if rows.spec.is_pooled else slates)
    return replace(batch, slates=tuple(result))


def located(offered: Candidates, counts: Ints, items: pl.Series, cells: Ints) -> Slates:
    """`cells` are places among `items`, by [slate, slot]. An unknown item becomes -1."""
    lists = offered.lists
    theirs, items = _alike([lists.column(lists.item), items])
    names = theirs.unique()
    keys = lists.owner * len(names) + Index(names).find(theirs)
    codes = Index(names).find(items)[cells]
    wanted = offered.source.repeat(counts, axis=0) * len(names) + codes
    found = Index(pl.Series(keys)).find(pl.Series(wanted.ravel())).reshape(wanted.shape)
    return Slates(counts, np.where(codes >= 0, found, -1))


def _named(batch: Batch, found: Sequence[ListRows]) -> Candidates:
    item, requests = batch.roles.item, np.arange(batch.size)[:, None]
    assert item is not None
    logged, *others = _alike([batch.cells(item), *(rows.items for rows in found)])
    names = canonical(pl.concat([logged, *others]))
    shown = requests * len(names) + Index(names).find(logged).reshape(batch.index.shape)
    parts = [
        requests.repeat(rows.counts, axis=0) * len(names) + Index(names).find(items)[rows.cells]
        for rows, items in zip(found, others, strict=True)
    ]
    keys = np.sort(np.concatenate([shown, *parts]), axis=None)
    keys = keys[_changes(keys)]
    owners, order = np.divmod(keys, len(names))
    offsets = offsets_of(np.bincount(owners))
    lists = Lists(offsets, False, batch.table, names.to_frame(item.key), order, item)
    source = requests.repeat(batch.length, axis=1)
    return Candidates(lists, source, np.searchsorted(keys, shown), batch.turns, ranking=True)


def _alike(ids: Sequence[pl.Series]) -> list[pl.Series]:
    """As text, unless they all are whole numbers."""
    dtype = pl.Int64 if all(each.dtype.is_integer() for each in ids) else pl.String
    return [each.cast(dtype) for each in ids]


def _changes(values: np.ndarray) -> Mask:
    return np.append(True, values[1:] != values[:-1])
