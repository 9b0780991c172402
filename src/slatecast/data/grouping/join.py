"""The join of two tables by key: of the log with its candidates, its rewards or its contexts.

One side is indexed and the other goes by in chunks. If the first is too large to hold, both are
first dealt into parts.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cached_property

import numpy as np
import polars as pl

from slatecast.arrays import Ints
from slatecast.data.grouping.spill import Dealt

#: Cells (rows × columns) in a side that is held whole.
HELD_CELLS = 16_000_000


class Index:
    """Distinct keys, among which others are to be found."""

    def __init__(self, keys: pl.Series) -> None:
        self._keys = keys

    def find(self, keys: pl.Series) -> Ints:
        """The place of each among those that were indexed, or -1."""
        known = self._keys
        if known.is_empty() or keys.is_empty():
            return np.full(len(keys), -1)
        if span := _dense_span(known, keys):
            table = np.full(len(span), -1)
            table[known.to_numpy() - span.start] = np.arange(len(known))
            return np.asarray(table.take(keys.to_numpy() - span.start))
        if len(keys) > len(known):  # a hash join builds its table anew, so it pays only then
            return keys.replace_strict(known, np.arange(len(known)), default=-1).to_numpy()
        order, rising = self._sorted
        places = order.take(rising.search_sorted(_sortable(keys)).to_numpy(), mode="clip")
        return np.where(known.gather(places).eq_missing(keys).to_numpy(), places, -1)

    @cached_property
    def _sorted(self) -> tuple[Ints, pl.Series]:
        keys = _sortable(self._keys)
        return (order := keys.arg_sort().cast(pl.Int64).to_numpy()), keys.gather(order)


def _sortable(keys: pl.Series) -> pl.Series:
    return keys.hash() if keys.dtype == pl.String else keys


def distinct(keys: pl.Series) -> pl.Series:
    """In rising order."""
    if span := _dense_span(keys):
        return pl.Series(np.flatnonzero(np.bincount(keys.to_numpy() - span.start)) + span.start)
    return keys.unique().sort()


def _dense_span(*keys: pl.Series) -> range | None:
    """Of whole numbers that lie close together. A table of them is several times faster."""
    if any(each.dtype != pl.Int64 or each.null_count() for each in keys):
        return None
    ends = [int(end(each.to_numpy())) for each in keys for end in (np.min, np.max)]
    return range(min(ends), max(ends) + 1) if max(ends) - min(ends) < 4 * len(keys[-1]) else None


def in_parts(
    indexed: Iterable[pl.DataFrame], passing: Iterable[pl.DataFrame], key: str, cells: int | None
) -> Iterator[list[Iterator[pl.DataFrame]]]:
    """The chunks of both sides, for some keys at a time. `cells` is the first side's size."""
    if cells is not None and cells <= HELD_CELLS:
        yield [iter(indexed), iter(passing)]
        return
    with closing(Dealt([indexed, passing], [key, key], sieve=cells is None)) as dealt:
        yield from dealt


def gathered(rows: pl.DataFrame, places: Ints) -> pl.DataFrame:
    """These rows, with a blank one for each -1."""
    if (absent := places < 0).any():
        rows, places = rows.vstack(rows.clear(1)), np.where(absent, rows.height, places)
    return rows[pl.Series(places.astype(np.uint32))]
