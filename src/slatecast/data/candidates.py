"""The candidates table, and its join to the log by key."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from slatecast.arrays import Ints
from slatecast.data.batch import Batch
from slatecast.data.columns.table import Table
from slatecast.data.fields import LAST_SLOT, Field
from slatecast.data.grouping.join import Index, distinct
from slatecast.data.grouping.runs import Runs, offsets_of, taken
from slatecast.data.grouping.stream import MOST_CANDIDATES, Stream
from slatecast.data.keys import sorted_with_order, stable_hash
from slatecast.data.lists import Candidates, Lists
from slatecast.data.roles import Roles, find_beside, require
from slatecast.errors import InputError

MISSING = "The candidates table needs every item that each logged request could have shown."
_MOST_HELD = 20_000_000
_SLOTS = LAST_SLOT + 1


@dataclass(frozen=True)
class CandidateTable:
    table: Table
    request: Field | None
    slot: Field | None
    item: Field
    #: Its key in place of the request, if requests of one query share their candidates.
    query: Field | None = None

    @classmethod
    def beside(
        cls, table: Table, log: Table, roles: Roles, by_query: bool = True
    ) -> tuple["CandidateTable", Roles]:
        """Find the keys, by the log's names or else the default ones, and match their types."""
        request = find_beside(table, "request", roles.request)
        slot = find_beside(table, "slot", roles.slot)
        item = require(table, "item", find_beside(table, "item", roles.item))
        query = find_beside(table, "query", roles.query) if by_query and not request else None
        if query and roles.query is None:
            log.missing(
                f"no query column, but {table.name} is keyed by {query.text!r}. Name it with "
                "--query, or give every request all the candidates with --query none."
            )
        for role, theirs, ours in (("request", request, roles.request), ("slot", slot, roles.slot)):
            if theirs and not ours:
                numbered = Path(table.name).parent / "log.parquet"
                is_learned = role == "request" and numbered.with_name("model.npz").is_file()
                hint = f"\n`learn` wrote the log with these ids: evaluate {numbered} instead."
                raise InputError(
                    f"{table.name} is keyed by {theirs.text!r}, but {log.name} is read without "
                    f"a {role}.\nName its column with --{role}, or give candidates that are the "
                    f"same for every {role}.{hint * (is_learned and numbered.is_file())}"
                )
        if roles.slot and roles.slot.is_grid and not slot and roles.slot.columns[0] in table:
            shelf, card = (log.columns[name] for name in roles.slot.columns)
            page = roles.request.text if roles.request else "request"
            raise InputError(
                f"{table.name} has the column {shelf!r} but not {card!r}, and a ranking fills a "
                f"whole page.\nIf each shelf ranks its own items, pass --request {page},{shelf} "
                f"--slot {card!r} --by {shelf}. Otherwise drop or rename that column."
            )
        item, shown = _same_type(item, require(log, "item", roles.item))
        roles = replace(roles, item=shown)
        if request and roles.request:
            request, logged = _same_type(request, roles.request)
            roles = replace(roles, request=logged)
        return cls(table, request, slot, item, query), roles

    @property
    def ranking(self) -> bool:
        return self.slot is None

    @property
    def keys(self) -> list[Field]:
        return [field for field in (self.request, self.query, self.slot, self.item) if field]

    @property
    def is_shared(self) -> bool:
        """Whether every request has the same candidates."""
        return not (self.request or self.query)


def _same_type(a: Field, b: Field) -> tuple[Field, Field]:
    whole = a.whole and b.whole
    return replace(a, whole=whole), replace(b, whole=whole)


class Lookup:
    """The candidates of some requests, sorted by (request, slot, item) for searching."""

    def __init__(
        self, spec: CandidateTable, runs: Runs, chosen: Ints, shared: bool = False
    ) -> None:
        self._spec, self._runs = spec, Index(pl.Series(chosen))
        rows, offsets = rows_of(spec.table, runs, chosen)
        sizes = np.diff(offsets)
        items = taken(runs.rows.get_column(spec.item.key), rows)
        names = canonical(items)
        self._items, self._count = Index(names), len(names)
        owners = np.arange(len(chosen)).repeat(sizes)
        if spec.slot:
            slots = runs.rows.get_column(spec.slot.key).to_numpy()[rows].astype(np.int64)
            pairs = pl.Series(owners * _SLOTS + slots)
            self._pairs = Index(distinct(pairs))
            owners = self._pairs.find(pairs)
            offsets = offsets_of(np.bincount(owners))
        keys = owners * self._count + self._items.find(items)
        order, self._keys = sorted_with_order(keys, len(sizes) if np.ptp(sizes) == 0 else 1)
        self.lists = Lists(offsets, shared, spec.table, runs.rows, rows[order], spec.item)
        self.lists.reject(
            np.r_[False, self._keys[1:] == self._keys[:-1]],
            spec.item,
            f"another row has the same {' and '.join(field.text for field in spec.keys)}",
            "Keep one row for each candidate.",
        )

    def attach(self, batch: Batch, asked: Ints) -> Batch:
        """The batch with its candidates. `asked` has each request's run, of those `chosen`."""
        spec, item = self._spec, batch.roles.item
        assert item is not None
        # By [slot, request], so that the candidates are slot-major as the batch is.
        codes = self._items.find(batch.cells(item)).reshape(batch.index.shape).T.copy()
        source = np.tile(self._runs.find(pl.Series(asked)), (batch.length, 1))
        if spec.slot:
            pairs = pl.Series((source * _SLOTS + batch.slots.T).ravel())
            source = self._pairs.find(pairs).reshape(source.shape)
        keys = source * self._count + codes
        # A binary search from the start of each list takes a third of `searchsorted`'s time.
        shown = self.lists.offsets.take(source)
        for power in reversed(range(int(self.lists.sizes.max() - 1).bit_length())):
            shown += (self._keys[1 << power :].take(shown, mode="clip") <= keys) << power
        shown.clip(max=len(self._keys) - 1, out=shown)
        where = " and ".join(field.text for field in spec.keys[:-1])
        batch.reject(
            ((codes < 0) | (self._keys.take(shown) != keys)).T,
            item,
            f"this item is missing from {spec.table.name}" + (f" for its {where}" if where else ""),
            MISSING,
        )
        offered = Candidates(self.lists, source.T, shown.T, batch.turns, spec.ranking)
        return replace(batch, candidates=offered)


class Held:
    """A table that is not keyed by request. Without a `query`, all its rows go with every one."""

    def __init__(self, stream: Stream, query: Field | None, logged: Field | None) -> None:
        """`logged` is the log's query."""
        table, self._remedy = stream.table, stream.remedy
        if not query and table.height > MOST_CANDIDATES:
            raise _too_many(table)
        if table.height > _MOST_HELD:
            raise InputError(
                f"{table.name} is not keyed by request, so it is held in memory, and may have at "
                f"most {_MOST_HELD:,} rows.\nKeep only the logged queries, or key it by request."
            )
        rows = pl.concat(table.chunks(stream.fields), rechunk=True)
        self._name, self._index = table.name, None
        self._whole = bool(query and query.whole and logged and logged.whole)
        self.runs = Runs(rows, np.array([0, rows.height]))
        if query:
            self.runs = Runs.gathered(
                rows.with_columns(as_query(rows[query.key], self._whole)), query.key
            )
            self._index = Index(self.runs.ids(query.key))
        self.widest = int(self.runs.sizes.max())

    def find(self, batch: Batch) -> Ints:
        """Each request's run."""
        if self._index is None:
            return np.zeros(batch.size, dtype=np.int64)
        query = batch.roles.query
        assert query is not None
        runs = self.runs_of(batch.per_request(query))
        batch.reject(runs < 0, query, f"this query is missing from {self._name}", self._remedy)
        return runs

    def runs_of(self, queries: pl.Series) -> Ints:
        """-1 for a query that it lacks."""
        assert self._index is not None
        return self._index.find(as_query(queries, self._whole))


def rows_of(table: Table, runs: Runs, chosen: Ints) -> tuple[Ints, Ints]:
    """As `Runs.members`, for the candidates or lists of some requests."""
    rows, offsets = runs.members(chosen)
    if np.diff(offsets).max() > MOST_CANDIDATES:
        raise _too_many(table)
    return rows, offsets


def _too_many(table: Table) -> InputError:
    return InputError(
        f"{table.name} has more than {MOST_CANDIDATES:,} candidates for one request, the most "
        "allowed.\nIf it covers many requests, give it a request or a query column."
    )


def as_query(queries: pl.Series, whole: bool = False) -> pl.Series:
    """A blank query is one like any other: a page that is browsed has it."""
    return queries.fill_null(-(2**63)) if whole else queries.cast(pl.String).fill_null("")


def canonical(items: pl.Series) -> pl.Series:
    """The distinct items, in an order that is the same whether their ids are numbers or text."""
    items = distinct(items)
    return taken(items, np.argsort(stable_hash(items), kind="stable"))
