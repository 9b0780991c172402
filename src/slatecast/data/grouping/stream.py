"""The checked rows that one pass reads of a table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from slatecast.arrays import Ints
from slatecast.data.chunks import coalesce
from slatecast.data.columns.table import ORIGIN, Table
from slatecast.data.fields import Field
from slatecast.data.grouping.runs import Runs
from slatecast.data.keys import content_hash

#: The column that stands in for a request's id where each row stands alone.
ROW_KEY = "row key"
#: The most rows that one request may have in the log, and among the candidates.
MOST_SLOTS, MOST_CANDIDATES = 1_000, 5_000_000
CHUNK_ROWS = 65_536
#: Chunks of ragged slates grow to so many cells. So many of their rows show how ragged they are.
_RAGGED_CELLS, _GLIMPSE = 4_000_000, 4_000


@dataclass(frozen=True)
class Stream:
    table: Table
    fields: Sequence[Field]
    #: What groups its rows. Without one, each row stands alone.
    request: Field | None
    #: For one that is read beside the log: what to do if it lacks a request.
    remedy: str = ""
    #: Its chunks are so many times the usual size.
    scale: int = 1

    @property
    def key(self) -> str:
        return self.request.key if self.request else ROW_KEY

    @property
    def width(self) -> int:
        return len(self.fields) + 1

    @property
    def cells(self) -> int:
        return self.table.height * self.width

    def chunks(self) -> Iterator[pl.DataFrame]:
        return self.keyed(self.table.chunks(self.fields))

    def for_batches(self, lengths: Ints | None = None) -> Iterator[pl.DataFrame]:
        """A batch has slates of one length, so a chunk grows with the number of `lengths`.

        They are the log's, and by default this table's own.
        """
        for rows in (chunks := self.chunks()):
            sizes = Runs.of(rows[:_GLIMPSE], self.key).sizes if lengths is None else lengths
            wanted = CHUNK_ROWS * len(np.unique(sizes[1:-1]))  # the ends may be cut
            yield next(coalesce(chain([rows], chunks), wanted, _RAGGED_CELLS))

    def keyed(self, chunks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for rows in coalesce(chunks, CHUNK_ROWS * self.scale):
            if self.request is None:
                rows = rows.with_columns(pl.Series(ROW_KEY, content_hash(rows.drop(ORIGIN))))
            yield rows
