"""Rows set aside on disk, in private files that have no name and so vanish with the process.

Arrow does the storing. Polars' own out-of-core sort and partitioned sink take more time and memory
(benchmarks/spilling.py), and the sort is set by environment variables of the whole process.
"""

import os
import tempfile
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, groupby, pairwise
from operator import itemgetter
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slatecast.arrays import Keys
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

#: A piece in the file: its Arrow schema, its first byte and its length.
_Stored = tuple[Any, int, int]


class Spill:
    """Rows in numbered parts. Each part keeps the order in which its rows were written."""

    def __init__(self) -> None:
        self.heights = Counter[int]()
        self.width = 1
        self._held: dict[int, list[pl.DataFrame]] = defaultdict(list)
        self._stored: dict[int, list[_Stored]] = defaultdict(list)
        self._file: IO[bytes] | None = None

    def write(self, rows: pl.DataFrame, parts: NDArray[Any]) -> None:
        if not rows.height:
            return
        self.width, self._types = rows.width, rows.schema
        is_held = (self.heights.total() + rows.height) * self.width <= 2 * PART_CELLS
        rows = rows if is_held else pl.DataFrame([*map(_narrowed, rows)])
        parts = parts.astype(np.min_scalar_type(parts.max()))  # short numbers sort fastest
        if (parts[1:] < parts[:-1]).any():
            order = np.argsort(parts, kind="stable")
            rows, parts = rows[order], parts[order]
        edges = [0, *(np.flatnonzero(parts[1:] != parts[:-1]) + 1).tolist(), rows.height]
        pieces = {int(parts[start]): slice(start, stop) for start, stop in pairwise(edges)}
        self.heights.update({part: each.stop - each.start for part, each in pieces.items()})
        if is_held:
            for part, each in pieces.items():
                self._held[part].append(rows[each])
        else:
            self._store(rows, pieces)

    def _store(self, rows: pl.DataFrame, pieces: dict[int, slice]) -> None:
        # In Arrow's older layout of text, a slice is written without the text of other rows.
        (block,) = rows.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()).to_batches()
        with room():
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=1 << 20)  # noqa: SIM115
                weakref.finalize(self, discard, self._file)
            schema, end = block.schema, self._file.seek(0, os.SEEK_END)
            for part, each in pieces.items():
                length = self._file.write(block[each].serialize())
                self._stored[part].append((schema, end, length))
                end += length
            self._file.flush()

    def read(self, *parts: int) -> Iterator[pl.DataFrame]:
        """These parts, in chunks. There is one, unless they are oversized."""
        return coalesce(self._pieces(parts), _OVERSIZED * PART_CELLS // self.width + 1)

    def _pieces(self, parts: Sequence[int]) -> Iterator[pl.DataFrame]:
        yield from (rows for part in parts for rows in self._held.get(part, ()))
        if self._file is None:
            return
        import pyarrow as pa

        raw = self._file.raw  # type: ignore[attr-defined]  # a buffer would read ahead in vain
        stored = sorted(
            (each for p in parts for each in self._stored.get(p, ())), key=itemgetter(1)
        )
        for schema, pieces in groupby(stored, itemgetter(0)):
            batches, height = [], 0
            for _, start, length in pieces:
                with room():
                    raw.seek(start)
                    content = pa.py_buffer(raw.read(length))
                batches.append(pa.ipc.read_record_batch(content, schema))
                if (height := height + batches[-1].num_rows) * self.width > _OVERSIZED * PART_CELLS:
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
        self._held.clear()
        if self._file:
            discard(self._file)

    def __getstate__(self) -> dict[str, object]:
        """Another process gets the rows themselves."""
        held = {part: [*self._pieces([part])] for part in self.heights}
        return vars(self) | {"_held": held, "_stored": {}, "_file": None}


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
        self._spills = [Spill() for _ in keys]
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
        cells = Counter[int]()
        for spill in self._spills:
            cells.update({part: height * spill.width for part, height in spill.heights.items()})
        if self._apart:
            del cells[0]
            yield [spill.read(0) for spill in self._spills]
        # These go first, as a key that is too large to hold is likely to be refused.
        for part in sorted(part for part in cells if cells[part] > _OVERSIZED * PART_CELLS):
            with closing(self._again(part, cells.pop(part))) as dealt:
                yield from dealt
        together: list[list[int]] = []
        for part in sorted(cells):
            if not together or sum(cells[each] for each in [*together[-1], part]) > PART_CELLS:
                together.append([])
            together[-1].append(part)
        for parts in together:
            yield [spill.read(*parts) for spill in self._spills]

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
