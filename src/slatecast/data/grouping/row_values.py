"""Values for a table's rows, put in any order and read back in the table's."""

import threading
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slatecast.arrays import Ints
from slatecast.data.columns.table import ORIGIN
from slatecast.data.grouping.join import gathered
from slatecast.data.grouping.spill import Spill

#: How many rows are read back at once.
WINDOW_ROWS = 1 << 19
_PUTTING = threading.Lock()


class RowValues:
    """Each row of values says by its ORIGIN which row of the table it is for."""

    def __init__(self, schema: pl.Schema, chunks: Iterable[pl.DataFrame] = ()) -> None:
        self.schema, self._spill = schema, Spill()
        self._open: tuple[int, pl.DataFrame, NDArray[Any]] | None = None
        for rows in chunks:
            self.put(rows)

    def put(self, rows: pl.DataFrame) -> None:
        """Later values replace earlier ones. Any thread may call this, until the first is read."""
        with _PUTTING:
            self._spill.write(rows, rows[ORIGIN].to_numpy() // WINDOW_ROWS)

    def __len__(self) -> int:
        return self._spill.heights.total()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for rows, places in map(self._window, sorted(self._spill.heights)):
            yield rows[places[places >= 0]]

    def at(self, origins: Ints) -> pl.DataFrame:
        """The values of these rising origins. They are blank where nothing was put."""
        found = [self.schema.to_frame().drop(ORIGIN)]
        while len(origins):
            rows, places = self._window(window := int(origins[0]) // WINDOW_ROWS)
            some, origins = np.split(origins, [origins.searchsorted((window + 1) * WINDOW_ROWS)])
            places = places.take(some - window * WINDOW_ROWS, mode="clip")
            found.append(gathered(rows.drop(ORIGIN), places))
        return pl.concat(found, rechunk=True)

    def close(self) -> None:
        self._spill.close()

    def _window(self, window: int) -> tuple[pl.DataFrame, NDArray[Any]]:
        """Its rows, and the place among them of each of its origins."""
        if self._open is None or self._open[0] != window:
            rows = pl.concat([self.schema.to_frame(), *self._spill.read(window)], rechunk=True)
            offsets = rows[ORIGIN].to_numpy() - window * WINDOW_ROWS
            places = np.full(offsets.max(initial=0) + 2, -1, np.int32)
            places[offsets] = np.arange(rows.height, dtype=np.int32)
            self._open = window, rows, places
        return self._open[1:]
