"""The candidates table, and its join to the log by key."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from slatecast.arrays import Ints
from slatecast.data.batch import Batch
from slatecast.data.columns.table import Table
from slatecast.data.fields import Field
from slatecast.data.grouping.join import Index
from slatecast.data.grouping.runs import Runs, numbered, sorted_with_order
from slatecast.data.grouping.stream import MOST_CANDIDATES
from slatecast.data.keys import factorised, stable_hash
from slatecast.data.lists import Candidates, Lists
from slatecast.data.roles import Roles, find_beside, require
from slatecast.errors import InputError

MISSING = "The candidates table needs every item that each logged request could have shown."
_MOST_HELD = 20_000_000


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

    def __init__(self, spec: CandidateTable, runs: Runs, chosen: Ints) -> None:
        self._spec = spec
        rows, offsets = runs.members(chosen)
        if np.diff(offsets).max() > MOST_CANDIDATES:
            raise InputError(
                f"{spec.table.name} has more than {MOST_CANDIDATES:,} candidates for one "
                "request, the most allowed.\nIf it covers many requests, give it a request column."
            )
        items = runs.rows.get_column(spec.item.key).gather(rows)
        self._items = canonical(items.unique())
        pairs = np.repeat(np.arange(len(chosen)), np.diff(offsets))
        self._slots = np.zeros(1, dtype=np.int64)
        if spec.slot:
            slots = runs.rows.get_column(spec.slot.key).to_numpy()[rows].astype(np.int64)
            self._slots = np.flatnonzero(np.bincount(slots))
            pairs = pairs * len(self._slots) + np.searchsorted(self._slots, slots)
        order, self._keys = sorted_with_order(pairs * len(self._items) + _find(items, self._items))
        starts = (
            np.flatnonzero(np.diff(pairs[order], prepend=-1, append=-1)) if spec.slot else offsets
        )
        self.lists = Lists(starts, spec.is_shared, spec.table, runs.rows, rows[order], spec.item)
        self.widest = int(self.lists.sizes.max())
        self.lists.reject(
            np.diff(self._keys, prepend=-1) == 0,
            spec.item,
            f"another row has the same {' and '.join(field.text for field in spec.keys)}",
            "Keep one row for each candidate.",
        )

    def attach(self, batch: Batch, owners: Ints | None = None) -> Batch:
        """The batch with its candidates. `owners` has each request's place in `chosen`."""
        item, shape = batch.roles.item, batch.index.shape
        assert item is not None
        pairs = np.zeros(shape, dtype=np.int64)
        if owners is not None:
            pairs += owners[:, None]
        codes = _find(batch.cells(item), self._items).reshape(shape)
        known = codes >= 0
        if self._spec.slot:
            known &= np.isin(batch.slots, self._slots)
            pairs = pairs * len(self._slots) + np.searchsorted(self._slots, batch.slots)
        keys = pairs * len(self._items) + codes
        if keys.size > len(self._keys):
            shown = _find(pl.Series(keys.ravel()), pl.Series(self._keys)).reshape(shape)
        else:
            shown = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        where = " and ".join(field.text for field in self._spec.keys[:-1])
        batch.reject(
            ~known | (self._keys[shown] != keys),
            item,
            f"this item is missing from {self._spec.table.name}"
            + (f" for its {where}" if where else ""),
            MISSING,
        )
        source = self.lists.owner[shown] if self._spec.slot else pairs
        candidates = Candidates(self.lists, source, shown, batch.turns, self._spec.ranking)
        return replace(batch, candidates=candidates)


def _find(wanted: pl.Series, among: pl.Series) -> Ints:
    """The place of each among distinct values, or -1."""
    places = np.arange(len(among))
    if wanted.dtype.is_integer():
        known, ids = among.to_numpy(), wanted.to_numpy()
        low, high = int(min(known.min(), ids.min())), int(max(known.max(), ids.max()))
        if high - low < 8 * len(ids):  # a table is several times faster than hashing
            table = np.full(high - low + 1, -1, np.int32)
            table[known - low] = places
            return np.asarray(table[ids - low], np.int64)
    return wanted.replace_strict(among, places, default=-1).to_numpy().astype(np.int64)


class HeldByQuery:
    """A table that is held whole. Without a `query`, all its rows go with every request."""

    def __init__(self, table: Table, query: Field | None, fields: Sequence[Field]) -> None:
        if table.height > _MOST_HELD:
            raise InputError(
                f"{table.name} is not keyed by request, so it is held in memory, and may have at "
                f"most {_MOST_HELD:,} rows.\nKeep only the logged queries, or key it by request."
            )
        rows = pl.concat(table.chunks(fields), rechunk=True)
        self._name, self._index = table.name, None
        self.runs = Runs(rows, np.array([0, rows.height]))
        if query:
            self.runs = Runs.gathered(rows.with_columns(as_query(rows[query.key])), query.key)
            self._index = Index(self.runs.ids(query.key))
        self.widest = int(self.runs.sizes.max())

    def find(self, batch: Batch, remedy: str) -> Ints:
        """Each request's run."""
        if self._index is None:
            return np.zeros(batch.size, dtype=np.int64)
        query = batch.roles.query
        assert query is not None
        firsts, numbers = factorised((asked := batch.per_request(query)).hash().to_numpy())
        runs = self._index.find(as_query(asked.gather(firsts)))[numbers]
        batch.reject(runs < 0, query, f"this query is missing from {self._name}", remedy)
        return runs


class Catalogues(HeldByQuery):
    """Candidates that are keyed by query."""

    def __init__(self, spec: CandidateTable, fields: Sequence[Field]) -> None:
        super().__init__(spec.table, spec.query, fields)
        self._spec = spec

    def attach(self, batch: Batch) -> Batch:
        """The batch with a list, or one for each slot, for each of its queries."""
        distinct, owners = numbered(self.find(batch, MISSING))
        return Lookup(self._spec, self.runs, distinct).attach(batch, owners)


def as_query(queries: pl.Series) -> pl.Series:
    """A blank query is one like any other: a page that is browsed has it."""
    return queries.cast(pl.String).fill_null("")


def canonical(items: pl.Series) -> pl.Series:
    """An order of items that is the same whether their ids are numbers or text."""
    items = items.sort()
    return items.gather(np.argsort(stable_hash(items), kind="stable"))
