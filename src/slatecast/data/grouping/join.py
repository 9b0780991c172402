"""The join of two tables by key: of the log with its candidates, its rewards or its contexts.

One side is indexed and the other goes by in chunks. If the first is too large to hold, both are
first dealt into parts.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np
import polars as pl

from slatecast.arrays import Ints
from slatecast.data.grouping.spill import Dealt

#: Cells (rows × columns) in a side that is held whole.
HELD_CELLS = 16_000_000


class Index:
    """Distinct keys, to be searched. A hash join would build its table anew for every chunk."""

    def __init__(self, keys: pl.Series) -> None:
        self._order = keys.arg_sort().cast(pl.Int64).to_numpy()
        self._keys = keys.gather(self._order)

    def find(self, keys: pl.Series) -> Ints:
        """The place of each among those that were indexed, or -1."""
        if self._keys.is_empty():
            return np.full(len(keys), -1)
        places = self._keys.search_sorted(keys).to_numpy().clip(max=len(self._keys) - 1)
        return np.where(
            self._keys.gather(places).eq_missing(keys).to_numpy(), self._order[places], -1
        )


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
