"""Rows set aside on disk, in private files that have no name and so vanish with the process.

Polars' own out-of-core sort and partitioned sink take more time and memory
(benchmarks/spilling.py), and the sort is set by environment variables of the whole process.
"""

import io
import os
import tempfile
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slatecast.arrays import Keys
from slatecast.data.chunks import coalesce, in_parallel
from slatecast.data.keys import sorted_with_order
from slatecast.scratch import discard, room

#: Cells (rows × columns) in a part. A spill keeps twice as many in memory before it needs a file.
PART_CELLS = 3_000_000
#: Every block of rows is cut into a piece for each part, so more parts would make pieces tiny.
MOST_PARTS = 256
#: How many parts' worth is too much to hold, and gets dealt again.
_OVERSIZED = 3
_SIEVE_BITS = 24
#: The types in which a column of numbers may be stored. The last is its own.
_WIDTHS: dict[Any, list[type]] = {
    pl.Float64(): [np.uint8, np.float32, np.float64],
    pl.Int64(): [np.uint8, np.int16, np.int32, np.int64],
    pl.UInt64(): [np.uint64],
}


class _Piece(NamedTuple):
    """Some rows of one part: a record of each row's numbers, and then an Arrow batch of the rest.

    Records move a row at once, in half the time that its columns take one by one.
    """

    start: int
    height: int
    arrow_bytes: int
    #: The records' type, and the batch's schema if there is a batch.
    layout: tuple[np.dtype[Any], Any]


class Spill:
    """Rows in numbered parts. A part's rows, or those of one `key`, keep their order."""

    def __init__(self, key: str | None = None) -> None:
        self._key = key
        self.heights = Counter[int]()
        self.width = 1
        self._pieces: dict[int, list[_Piece]] = defaultdict(list)
        self._file: Any = tempfile.SpooledTemporaryFile(2 * 8 * PART_CELLS + 1)  # noqa: SIM115
        weakref.finalize(self, discard, self._file)

    def write(self, rows: pl.DataFrame, parts: NDArray[Any]) -> None:
        if not rows.height:
            return
        self.width, self._types = rows.width, rows.schema
        numbers = {c.name: _narrowed(c) for c in rows if c.dtype in _WIDTHS and not c.null_count()}
        records = np.empty(rows.height, [(name, each.dtype) for name, each in numbers.items()])
        for name, values in numbers.items():
            records[name] = values
        rest = pl.DataFrame([column for column in rows if column.name not in numbers])
        parts = parts.astype(np.min_scalar_type(parts.max()))  # short numbers sort fastest
        if (parts[1:] < parts[:-1]).any():
            order = np.argsort(parts, kind="stable")
            records, parts = records.take(order), parts.take(order)
            rest = rest[order] if rest.width else rest
        batch = None
        if rest.width:  # in Arrow's older layout, a slice is written without other rows' text
            (batch,) = rest.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()).to_batches()
        layout = records.dtype, None if batch is None else batch.schema
        edges = [0, *(np.flatnonzero(parts[1:] != parts[:-1]) + 1).tolist(), rows.height]
        with room():
            start = self._file.seek(0, os.SEEK_END)
            for first, last in pairwise(edges):
                size = self._file.write(records[first:last].view(np.uint8))
                more = 0 if batch is None else self._file.write(batch[first:last].serialize())
                self._pieces[int(parts[first])].append(_Piece(start, last - first, more, layout))
                self.heights[int(parts[first])] += last - first
                start += size + more
            self._file.flush()

    def read(self, *parts: int) -> Iterator[pl.DataFrame]:
        """These parts, in chunks. There is one, unless they are oversized."""
        most = _OVERSIZED * PART_CELLS // self.width + 1
        pieces = sorted(each for part in parts for each in self._pieces.get(part, ()))
        ends = accumulate(each.height for each in pieces)
        alike = groupby(pieces, lambda each: (each.layout, next(ends) // most))
        return coalesce((self._restored([*some]) for _, some in alike), most)

    def _restored(self, pieces: Sequence[_Piece]) -> pl.DataFrame:
        record, schema = pieces[0].layout
        records, batches, done = np.empty(sum(each.height for each in pieces), record), [], 0
        with room():
            for each in pieces:
                self._file.seek(each.start)
                self._file.readinto(records[done : (done := done + each.height)].view(np.uint8))
                batches.append(self._file.read(each.arrow_bytes))
        order = None
        if self._key and self._key in (record.names or ()) and self._types[self._key] == pl.Int64:
            order, _ = sorted_with_order(records[self._key].astype(np.int64))
            records = records.take(order)  # now, while a row is in one place
        found = {
            name: pl.Series(records[name].astype(_WIDTHS[self._types[name]][-1]))
            for name in record.names or ()
        }
        if schema is not None:
            import pyarrow as pa

            read = [pa.ipc.read_record_batch(pa.py_buffer(each), schema) for each in batches]
            rest = pl.DataFrame(pa.concat_batches(read))
            found |= (rest if order is None else rest[order]).to_dict()
        return pl.DataFrame({name: found[name] for name in self._types})

    def close(self) -> None:
        discard(self._file)

    def __getstate__(self) -> dict[str, object]:
        """Another process gets the rows themselves."""
        self._file.seek(0)
        return vars(self) | {"_file": io.BytesIO(self._file.read())}


@np.errstate(all="ignore")
def _narrowed(column: pl.Series) -> NDArray[Any]:
    """In fewer bytes where that loses nothing: slots, clicks, and scores that were float32."""
    values = column.to_numpy()
    for dtype in _WIDTHS[column.dtype][:-1]:
        if (values[:64].astype(dtype) == values[:64]).all():
            narrow: NDArray[Any] = values.astype(dtype)
            if (narrow == values).all():
                return narrow
    return values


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
        self._spills = [*map(Spill, keys)]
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
            for side, table in enumerate(tables):
                blocks = coalesce((sieved(rows, side) for rows in table), cells=PART_CELLS // 2)
                # One block is written while the next is read.
                list(in_parallel(partial(deal, side=side), blocks, 1))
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
