"""A new column for a table, kept on disk.

`RowValues` sorts frames from one thread. This takes an array from each, and needs no sort.
"""

import os
import tempfile
import threading
from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.data.columns.table import Table
from slatecast.errors import InputError
from slatecast.scratch import discard, room

_WINDOW_BITS = 18


def check_new(name: str, table: Table) -> None:
    if not name.strip() or any(name in Table([source]) for source in table.sources):
        raise InputError(
            f"{table.name} has a column {name!r} already, or that is no name.\n"
            "Name the new one with --column NAME."
        )


class Column:
    """A value for each row of a table, put in any order and kept in a file that has no name."""

    def __init__(self, name: str, table: Table, dtype: type[np.generic] = np.float64) -> None:
        check_new(name, table)
        self.name, self.table, self.dtype = name, table, dtype
        with room():
            self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        self._pieces: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._held: tuple[int, pl.Series] | None = None

    def close(self) -> None:
        discard(self._file)

    def put(self, origins: Ints, values: NDArray[Any]) -> None:
        """A later value replaces an earlier one. Any thread may call this."""
        if (origins[1:] < origins[:-1]).any():
            order = origins.argsort()
            origins, values = origins[order], values[order]
        windows = origins >> _WINDOW_BITS
        edges = [0, *np.flatnonzero(np.diff(windows)) + 1, len(origins)]
        places = (origins & (1 << _WINDOW_BITS) - 1).astype(np.int32)
        with self._lock, room():
            for start, stop in pairwise(edges):
                end = self._file.seek(0, os.SEEK_END)
                self._pieces[int(windows[start])].append((end, stop - start))
                self._file.write(places[start:stop].data)
                self._file.write(np.ascontiguousarray(values[start:stop], self.dtype).data)
            self._file.flush()

    def put_batch(self, batch: Batch, values: NDArray[Any]) -> None:
        """Values by [request, slot], or by [request] for all of its rows."""
        self.put(*batch.by_row(values))

    def sums(self, cap: float) -> Floats:
        """Of the capped values, and of their squares."""
        sums = np.zeros(2)
        for window in sorted(self._pieces):
            kept = np.minimum(self._window(window).drop_nulls().to_numpy(), cap)
            sums += kept.sum(), kept @ kept
        return sums

    def between(self, start: int, stop: int) -> pl.Series:
        """By origin, with null for a row that was given no value."""
        parts = []
        for window in range(start >> _WINDOW_BITS, (max(stop - 1, start) >> _WINDOW_BITS) + 1):
            if self._held is None or self._held[0] != window:
                self._held = window, self._window(window)
            first = window << _WINDOW_BITS
            parts.append(self._held[1][max(start - first, 0) : stop - first])
        return pl.concat(parts)

    def _window(self, window: int) -> pl.Series:
        values, blank = np.zeros(1 << _WINDOW_BITS, self.dtype), np.ones(1 << _WINDOW_BITS, bool)
        for start, count in self._pieces[window]:
            self._file.seek(start)
            places = np.frombuffer(self._file.read(4 * count), np.int32)
            values[places] = np.frombuffer(self._file.read(values.itemsize * count), self.dtype)
            blank[places] = False
        return pl.Series(values).set(pl.Series(blank), None) if blank.any() else pl.Series(values)
