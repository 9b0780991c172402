"""Rows set aside on disk, in private files that have no name and so vanish with the process.

Arrow does the storing. Polars' own spilling is not used, for reasons that docs/scale.md gives.
"""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, groupby, pairwise
from operator import itemgetter
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slatecast.arrays import Ints, Keys
from slatecast.data.chunks import coalesce
from slatecast.scratch import discard, room

#: Cells (rows × columns) in a part. A spill keeps twice as many in memory before it needs a file.
PART_CELLS = 3_000_000
#: Every block of rows is cut into a piece for each part, so more parts would make pieces tiny.
MOST_PARTS = 256
#: How many parts' worth is too much to hold, and gets dealt again.
_OVERSIZED = 3
_SIEVE_BITS = 24
_NARROWER: dict[Any, list[type]] = {
    pl.Float64(): [np.uint8, np.float32],
    pl.Int64(): [np.uint8, np.int16, np.int32],
}
#: The rows from one mark of `RowValues` to the next.
WINDOW_ROWS = 1_000_000


class Spill:
    """Rows in numbered parts. Each part keeps the order in which its rows were written."""

    def __init__(self, parts: int = 1) -> None:
        self.heights: Ints = np.zeros(parts, np.int64)
        self.width = 1
        #: Blocks in order of part, each with the rows at which its parts start.
        self._held: list[tuple[pl.DataFrame, Ints]] = []
        #: For those in the file, their Arrow schema and the bytes at which their parts start.
        self._stored: list[tuple[Any, Ints]] = []
        self._file: IO[bytes] | None = None

    def write(self, rows: pl.DataFrame, parts: Ints | Keys | None = None) -> None:
        if not rows.height:
            return
        numbers = np.zeros(rows.height, np.uint16) if parts is None else parts.astype(np.uint16)
        sizes = np.bincount(numbers, minlength=len(self.heights))
        self.heights += sizes
        self.width, self._types = rows.width, rows.schema
        is_held = self.heights.sum() * self.width <= 2 * PART_CELLS
        rows = rows if is_held else pl.DataFrame([*map(_narrowed, rows)])
        if (numbers[1:] < numbers[:-1]).any():
            rows = rows[np.argsort(numbers, kind="stable")]
        offsets = np.concatenate([[0], sizes.cumsum()])
        if is_held:
            self._held.append((rows, offsets))
        else:
            self._store(rows, offsets)

    def _store(self, rows: pl.DataFrame, offsets: Ints) -> None:
        # In Arrow's older layout of text, a slice is written without the text of other rows.
        (block,) = rows.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()).to_batches()
        with room():
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=1 << 20)  # noqa: SIM115
                weakref.finalize(self, discard, self._file)
            lengths = [self._file.seek(0, os.SEEK_END)] + [
                self._file.write(block[start:stop].serialize()) if start < stop else 0
                for start, stop in pairwise(offsets.tolist())
            ]
            self._file.flush()
        self._stored.append((block.schema, np.cumsum(lengths)))

    def read(self, first: int = 0, stop: int | None = None) -> Iterator[pl.DataFrame]:
        """One part, or those up to `stop`, in chunks. There is one, unless they are oversized."""
        stop = first + 1 if stop is None else stop
        return coalesce(self._pieces(first, stop), _OVERSIZED * PART_CELLS // self.width + 1)

    def _pieces(self, first: int, stop: int) -> Iterator[pl.DataFrame]:
        for rows, offsets in self._held:
            if offsets[first] < offsets[stop]:
                yield rows[int(offsets[first]) : int(offsets[stop])]
        if self._file is None:
            return
        import pyarrow as pa

        raw = self._file.raw  # type: ignore[attr-defined]  # a buffer would read ahead in vain
        for schema, blocks in groupby(self._stored, itemgetter(0)):
            batches, height = [], 0
            for _, places in blocks:
                for start, end in pairwise(places[first : stop + 1].tolist()):
                    if start < end:
                        with room():
                            raw.seek(start)
                            content = pa.py_buffer(raw.read(end - start))
                        batches.append(pa.ipc.read_record_batch(content, schema))
                        height += batches[-1].num_rows
                if height * self.width > _OVERSIZED * PART_CELLS:
                    yield self._restored(batches)
                    height = 0
            if batches:
                yield self._restored(batches)

    def _restored(self, batches: list[Any]) -> pl.DataFrame:
        """It empties `batches`, which frees their memory."""
        import pyarrow as pa

        rows = pl.DataFrame(pa.concat_batches(batches))
        batches.clear()
        return pl.DataFrame([column.cast(self._types[column.name]) for column in rows])

    def close(self) -> None:
        self._held = []
        if self._file:
            discard(self._file)

    def __getstate__(self) -> dict[str, object]:
        """Another process gets the rows themselves."""
        parts = range(len(self.heights))
        rows = [piece for part in parts for piece in self._pieces(part, part + 1)]
        held = [(pl.concat(rows), np.concatenate([[0], self.heights.cumsum()]))] if rows else []
        return vars(self) | {"_held": held, "_stored": [], "_file": None}


def _narrowed(column: pl.Series) -> pl.Series:
    """In fewer bytes where that loses nothing: slots, clicks, and scores that were float32."""
    if column.dtype in _NARROWER and not column.null_count():
        values = column.to_numpy()
        with np.errstate(all="ignore"):
            for dtype in _NARROWER[column.dtype]:
                if (values[:64].astype(dtype) == values[:64]).all():
                    narrow: NDArray[Any] = values.astype(dtype)
                    if (narrow == values).all():
                        return pl.Series(column.name, narrow)
    return column


class Dealt:
    """Tables dealt into parts by a key, so that equal keys meet in a part that fits in memory.

    Each table is read once, in turn. `cells` is about how many they have in all. With `sieve`,
    rows of later tables may be left out where the first lacks their key.
    """

    def __init__(
        self,
        tables: Sequence[Iterable[pl.DataFrame]],
        keys: Sequence[str],
        cells: int | None = None,
        sieve: bool = False,
        alone: pl.Series | None = None,
        depth: int = 0,
    ) -> None:
        """The key in `alone` gets part 0 to itself."""
        parts = MOST_PARTS if cells is None else min(cells // PART_CELLS + 1, MOST_PARTS)
        apart = int(alone is not None)
        self._keys, self._apart, self._depth = keys, apart, depth
        self._spills = [Spill(parts + apart) for _ in keys]
        present = np.zeros(1 << _SIEVE_BITS, bool) if sieve and parts > 1 else None

        def hashes(rows: pl.DataFrame, key: str) -> Keys:
            return rows.get_column(key).hash(depth).to_numpy()

        def sieved(rows: pl.DataFrame, side: int) -> pl.DataFrame:
            if present is None:
                return rows
            holes = (hashes(rows, keys[side]) >> np.uint64(64 - _SIEVE_BITS)).view(np.int64)
            if side == 0:
                present[holes] = True
            return rows if side == 0 or (kept := present[holes]).all() else rows.filter(kept)

        def deal(rows: pl.DataFrame, side: int) -> None:
            numbers = hashes(rows, keys[side]).astype(np.uint32) % np.uint32(parts) + apart
            if alone is not None:
                numbers[(rows.get_column(keys[side]) == alone).to_numpy()] = 0
            self._spills[side].write(rows, numbers)

        try:
            with ThreadPoolExecutor(1) as writer:  # one block is written while the next is read
                writing = writer.submit(lambda: None)
                for side, table in enumerate(tables):
                    for rows in _blocks(sieved(rows, side) for rows in table):
                        writing.result()
                        writing = writer.submit(deal, rows, side)
                writing.result()
        except BaseException:
            self.close()  # or a traceback that is kept would keep the disk full
            raise

    def __iter__(self) -> Iterator[list[Iterator[pl.DataFrame]]]:
        """For each part, the chunks of each table. Only a part of one key has several."""
        cells: Ints = np.sum([spill.heights * spill.width for spill in self._spills], axis=0)
        if self._apart:
            yield [spill.read(0) for spill in self._spills]
        oversized = cells > _OVERSIZED * PART_CELLS
        # These go first, as a key that is too large to hold is likely to be refused.
        for part in (np.flatnonzero(oversized[self._apart :]) + self._apart).tolist():
            with closing(self._again(part, int(cells[part]))) as dealt:
                yield from dealt
        first, held = self._apart, 0
        for part in range(self._apart, len(cells) + 1):
            ends = part == len(cells) or oversized[part]
            if ends or held + cells[part] > PART_CELLS:
                if held:
                    yield [spill.read(first, part) for spill in self._spills]
                first, held = part + int(ends), 0
            held += 0 if ends else int(cells[part])

    def _again(self, part: int, cells: int) -> "Dealt":
        """Its commonest key is set apart, since dealing could never split that."""
        side = int(np.argmax([spill.heights[part] * spill.width for spill in self._spills]))
        ids = next(self._spills[side].read(part)).get_column(self._keys[side])
        tables = [spill.read(part) for spill in self._spills]
        return Dealt(tables, self._keys, cells, alone=ids.mode().sort()[:1], depth=self._depth + 1)

    def close(self) -> None:
        for spill in self._spills:
            spill.close()


def _blocks(chunks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Chunks of a part's worth or more."""
    chunks = iter(chunks)
    if (first := next(chunks, None)) is None:
        return iter(())
    return coalesce(chain(iter([first]), chunks), PART_CELLS // first.width)


class RowValues:
    """Columns for some of a table's rows: written in any order, then read in the table's."""

    def __init__(
        self, chunks: Iterable[pl.DataFrame], schema: pl.Schema, key: str, marks: Sequence[int]
    ) -> None:
        """`key` numbers the rows. `marks` are its values at steps of a window, from the lowest."""
        self._marks, self._key = np.array(marks[:: len(marks) // (4 * MOST_PARTS) + 1]), key
        self._spill, self.schema = Spill(len(self._marks)), schema
        self._open: tuple[int, pl.DataFrame] | None = None
        for rows in _blocks(chunks):
            self._spill.write(rows, self._parts(rows.get_column(key).to_numpy()))

    def __len__(self) -> int:
        return int(self._spill.heights.sum())

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(self._part, range(len(self._marks)))

    def between(self, low: int, high: int) -> pl.DataFrame:
        """The rows from `low` to `high`, both included, in order."""
        first, last = self._parts(np.array([low, max(low, high)])).tolist()
        found = []
        for rows in map(self._part, range(first, last + 1)):
            start, stop = np.searchsorted(rows.get_column(self._key).to_numpy(), [low, high + 1])
            found.append(rows[int(start) : int(stop)])
        return pl.concat(found, rechunk=True)

    def _parts(self, numbers: Ints) -> Ints:
        return np.searchsorted(self._marks[1:], numbers, side="right")

    def _part(self, part: int) -> pl.DataFrame:
        if self._open is None or self._open[0] != part:
            self._open = (
                part,
                pl.concat([self.schema.to_frame(), *self._spill.read(part)]).sort(self._key),
            )
        return self._open[1]
