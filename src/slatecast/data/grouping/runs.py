"""Runs of rows that share a key.

Most logs keep a request's rows next to each other, and can be read in one pass. `in_order`
assumes so, and raises `Scattered` once it learns otherwise. `Dealt` takes rows in any order.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import polars as pl

from slatecast.arrays import Ints, Keys, Mask
from slatecast.data.grouping.spill import MOST_PARTS, Spill
from slatecast.data.keys import mix, sorted_with_order

#: The runs at the ends of so many chunks may wait to be joined.
MOST_EDGES = 8
#: So many rows show whether those of one key are mostly adjacent.
_GLIMPSE = 1_000
_HELD_KEYS = 2_000_000


class Scattered(Exception):
    """Rows of one key are not all next to each other."""


@dataclass(frozen=True)
class Runs:
    """Rows, grouped into a run for each key."""

    rows: pl.DataFrame
    #: Run i is entries offsets[i] to offsets[i + 1].
    offsets: Ints
    #: The row behind each entry, unless the rows are in that order already.
    order: Ints | None = None

    @classmethod
    def of(cls, rows: pl.DataFrame, key: str) -> "Runs":
        """From rows in which those of each key are adjacent."""
        return cls(rows, np.flatnonzero(np.r_[True, differs(rows.get_column(key)), True]))

    @classmethod
    def gathered(cls, rows: pl.DataFrame, key: str) -> "Runs":
        """From rows in any order."""
        ids = rows.get_column(key)
        # Rows that are adjacent already need no sorting, now or when they are read.
        if 2 * (~differs(ids[:_GLIMPSE])).sum() >= min(len(ids), _GLIMPSE) > 0:
            runs = cls.of(rows, key)
            if runs.ids(key).n_unique() == len(runs):
                return runs
        if ids.dtype == pl.Int64 and ids.len() and not ids.null_count():
            order, rising = sorted_with_order(ids.to_numpy())  # three times as fast as hashing
            return cls(rows, np.flatnonzero(np.r_[True, rising[1:] != rising[:-1], True]), order)
        indexed = rows.select(key).with_row_index("row")
        groups = indexed.lazy().group_by(key, maintain_order=True).agg("row")
        members = groups.collect(engine="in-memory").get_column("row")
        order = members.explode().cast(pl.Int64).to_numpy()
        return cls(rows, offsets_of(members.list.len().to_numpy()), order)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def at(self, entries: Ints) -> Ints:
        """The rows behind these entries."""
        return entries if self.order is None else self.order[entries]

    def between(self, first: int, last: int) -> "Runs":
        """Some runs of rows that are in order."""
        start, stop = self.offsets[[first, last]].tolist()
        return Runs(self.rows[start:stop], self.offsets[first : last + 1] - start)

    @property
    def sizes(self) -> Ints:
        return np.diff(self.offsets)

    def ids(self, key: str) -> pl.Series:
        return taken(self.rows.get_column(key), self.at(self.offsets[:-1]))

    def changes(self, column: str) -> Ints:
        """The rows whose value is not that of the one before in their run."""
        values = self.rows.get_column(column)
        changed = np.r_[False, differs(values if self.order is None else values.gather(self.order))]
        changed[self.offsets[:-1]] = False
        return self.at(np.flatnonzero(changed))

    def members(self, runs: Ints) -> tuple[Ints, Ints]:
        """The rows of the chosen runs, in that order, and where each run starts among them."""
        sizes = self.offsets[runs + 1] - self.offsets[runs]
        return self.at(spans(self.offsets[runs], sizes)), offsets_of(sizes)


def differs(values: pl.Series) -> Mask:
    """Whether each value but the first differs from the one before."""
    if values.dtype.is_integer() and not values.null_count():
        numbers = values.to_numpy()  # a call to Polars would queue behind its busy threads
        return np.asarray(numbers[1:] != numbers[:-1])
    return values[1:].ne_missing(values[:-1]).to_numpy()


def taken(values: pl.Series, rows: Ints) -> pl.Series:
    """As `gather`. For numbers, it does not queue behind Polars' busy threads."""
    if (values.dtype.is_integer() or values.dtype.is_float()) and not values.null_count():
        return pl.Series(values.name, values.to_numpy().take(rows))
    return values.gather(rows)


def numbered(values: Ints) -> tuple[Ints, Ints]:
    """As `np.unique` with its inverse, for small numbers and without a sort."""
    used = np.bincount(values) > 0
    return np.flatnonzero(used), (used.cumsum() - 1)[values]


def offsets_of(sizes: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def spans(starts: Ints, sizes: Ints) -> Ints:
    """The ranges start to start + size, end to end."""
    offsets = offsets_of(sizes)
    return np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])


class Seen:
    """Notices a key that comes a second time, by a hash of 8 bytes. Millions go to disk."""

    def __init__(self) -> None:
        self._hashes: list[Keys] = [np.empty(0, np.uint64)]
        self._checked = self._count = 0
        self._earlier = Spill()

    def add(self, ids: pl.Series) -> None:
        self._hashes.append(ids.hash().to_numpy())
        self._count += ids.len()
        # Checking as the count grows fourfold finds disorder early, for one sort in all.
        if self._count > _HELD_KEYS:
            self._set_aside()
        elif self._count > 4 * self._checked:
            self._check_held()

    def check(self) -> None:
        if not self._earlier.heights:
            self._check_held()
            return
        self._set_aside()
        for part in self._earlier.heights:
            _distinct([rows.to_series().to_numpy() for rows in self._earlier.read(part)])

    def _check_held(self) -> None:
        self._hashes, self._checked = [_distinct(self._hashes)], self._count

    def _set_aside(self) -> None:
        hashes = _distinct(self._hashes)
        self._hashes, self._count = [np.empty(0, np.uint64)], 0
        self._earlier.write(pl.DataFrame({"hash": hashes}), hashes // (2**64 // MOST_PARTS))


def _distinct(parts: list[Keys]) -> Keys:
    hashes = np.concatenate(parts)
    hashes.sort()
    if (hashes[1:] == hashes[:-1]).any():
        raise Scattered
    return hashes


class Copies:
    """Tells apart the rows that share a key, by counting them.

    It counts the first `most` keys or so, among which the common ones surely are. A later key
    that comes back in another chunk raises `Scattered`.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._keys, self._counts = np.zeros(1, np.uint64), np.zeros(1, np.int64)
        self.uncounted = Seen()

    def distinct(self, keys: Keys) -> Keys:
        """A key of its own for each row."""
        return mix(keys + self._numbers(keys))

    def _numbers(self, keys: Keys) -> Keys:
        order = np.argsort(keys)
        runs = Runs.of(pl.DataFrame({"key": keys[order]}), "key")
        distinct, sizes = runs.ids("key").to_numpy(), runs.sizes
        after = np.searchsorted(self._keys, distinct, side="right")
        known = self._keys[after - 1] == distinct
        numbers = np.empty_like(keys)
        numbers[order] = spans(np.where(known, self._counts[after - 1], 0), sizes)
        self._counts[after[known] - 1] += sizes[known]
        if len(self._keys) < self._most:
            self._keys = np.insert(self._keys, after[~known], distinct[~known])
            self._counts = np.insert(self._counts, after[~known], sizes[~known])
        else:
            self.uncounted.add(pl.Series(distinct[~known]))
        return numbers


def in_order(chunks: Iterable[pl.DataFrame], key: str, longest: int) -> Iterator[Runs]:
    """Recut chunks so that none splits a run. A run past `longest` is cut there."""
    seen = Seen()
    for runs in _whole_runs(chunks, key, longest):
        if runs.rows.height:
            seen.add(runs.ids(key))
            yield runs
    seen.check()


def _whole_runs(chunks: Iterable[pl.DataFrame], key: str, longest: int) -> Iterator[Runs]:
    """The runs at a chunk's edges are set aside and joined up, which spares copying the rest."""
    edges: list[pl.DataFrame] = []
    for rows, following in pairwise(chain(chunks, [None])):
        assert rows is not None
        runs = Runs.of(rows, key)
        first = 1 if edges else 0
        last = max(len(runs) - (following is not None), first)
        yield runs.between(first, last)
        outside = np.r_[: runs.offsets[first], runs.offsets[last] : rows.height]
        edges.append(rows[outside])
        # An edge keeps its chunk's text in memory, so edges cannot wait for the end.
        if following is None or len(edges) >= MOST_EDGES:
            joined = Runs.of(pl.concat(edges, rechunk=True), key)
            done = len(joined) - int(following is not None and joined.sizes[-1] <= longest)
            yield joined.between(0, done)
            edges = [joined.between(done, len(joined)).rows]
