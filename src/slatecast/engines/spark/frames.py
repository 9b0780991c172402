"""A Spark DataFrame as a source of rows, on the driver and on executors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NoReturn

import polars as pl
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from slatecast.data.chunks import coalesce
from slatecast.data.grouping.stream import CHUNK_ROWS
from slatecast.data.readers.source import TRACE, Source, reading, scanned, unrepeated
from slatecast.engines.spark.session import explained
from slatecast.errors import InputError

#: An origin's low bits hash the row's values, by which it can be found again in a frame whose
#: order changes. The high bits are from its place, and tell identical rows apart.
_HASH_BITS = 43
_HASH, _PLACE = (1 << _HASH_BITS) - 1, (1 << 63 - _HASH_BITS) - 1
_ODD = 0x9E377
_NUMBERS = count()


@dataclass(eq=False)
class Rejected(InputError):
    """An error about a row, which only the driver can look up and show."""

    frame: int
    origin: int
    wanted: list[str]
    problem: str
    remedy: str


class Frame:
    """Only the driver has `data`. An executor sets `feed` to the rows of its task."""

    def __init__(self, name: str, data: DataFrame) -> None:
        self.name, self.number, self.given = name, next(_NUMBERS), data
        with reading(name), self._reading():
            # By place, since a name may hold dots or backticks, or come twice.
            self.data = data.toDF(*(f"c{place}" for place in range(len(data.columns))))
            self.empty = pl.DataFrame(self.data.limit(0).toArrow())
        self.empty.columns = unrepeated(data.columns)
        self.feed: Callable[[list[int]], Iterable[pa.RecordBatch]] | None = None
        self._traces: list[Column] = []
        self._pinned = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"given": None, "data": None, "_traces": []}

    def source(self) -> "FrameSource":
        plain = scanned(self.name, self.empty.lazy())
        nested = [place for place, dtype in enumerate(self.empty.dtypes) if dtype.is_nested()]

        def stream(places: Sequence[int]) -> Iterator[pl.DataFrame]:
            own = [place for place in places if place < self.empty.width]
            inner = len(own) < len(places)
            for rows in self._chunks(sorted({*own, *(nested if inner else ())})):
                trace = rows.drop_in_place(TRACE)
                if inner:
                    whole = pl.concat([self.empty, rows], how="diagonal_relaxed")
                    rows = scanned(self.name, whole.lazy()).select(places).collect()
                yield pl.DataFrame([*(rows[plain.names[place]] for place in places), trace])

        fed = replace(plain, stream=stream, count=self._count, traced=True)
        return FrameSource(**vars(fed), frame=self)

    def pin(self) -> None:
        """Keep a copy on the executors, in which each row has an id of its own."""
        with self._reading():
            numbered = self.data.withColumn("origin", sql.monotonically_increasing_id())
            self.data, self._pinned = numbered.localCheckpoint(), True

    def needed(self, read: Iterable[object]) -> DataFrame:
        """The columns that `read` asks of this frame, which is found by giving it no rows."""
        asked: list[int] = []

        def note(places: list[int]) -> list[pa.RecordBatch]:
            asked.extend(places)
            return []

        self.feed = note
        list(read)
        self.feed = None
        return self._traced(asked)

    def reject(self, origin: int, wanted: Sequence[str], problem: str, remedy: str) -> NoReturn:
        if self.data is None:
            raise Rejected(self.number, origin, list(wanted), problem, remedy)
        place, columns = sql.monotonically_increasing_id(), self.data.columns[: self.empty.width]
        traces = sql.array(*self._traces)
        traced = self.data.select(*columns, traces.alias("traces"), place.alias("place"))
        found = traced.where(sql.exists("traces", lambda t: t.bitwiseAND(_HASH) == origin & _HASH))
        with self._reading():
            best = found.orderBy(~sql.array_contains("traces", origin), "place").limit(1)
            row = pl.DataFrame(best.toArrow())
            if row.is_empty():  # its values are drawn anew each time that it is read
                raise InputError(f"{self.name}{problem}.\n{remedy}")
            before = traced.where(sql.col("place") < row["place"][0]).count()
        row = row.select(columns).rename(dict(zip(columns, self.empty.columns, strict=True)))
        alone = scanned(self.name, row.lazy())
        replace(alone, locate=lambda _: alone.locate(before)).reject(0, wanted, problem, remedy)

    def _traced(self, places: Sequence[int]) -> DataFrame:
        fields = [self.data.schema[place] for place in places]
        trace = sql.col("origin")
        if not self._pinned:
            # Spark hashes neither maps nor variants.
            types = {field.name: field.dataType.simpleString() for field in fields}
            hashed = [
                name for name, of in types.items() if "map<" not in of and "variant" not in of
            ]
            number = sql.monotonically_increasing_id()
            # Its partition is above bit 33. Without that, two copies of a file would number alike.
            number += sql.shiftright(number, 33) * _ODD
            place = sql.shiftleft(number.bitwiseAND(_PLACE), _HASH_BITS)
            trace = place + sql.xxhash64(sql.lit(0), *hashed).bitwiseAND(_HASH)
        self._traces.append(trace)
        return self.data.select(*(field.name for field in fields), trace)

    def _chunks(self, places: list[int]) -> Iterator[pl.DataFrame]:
        names = [*(self.empty.columns[place] for place in places), TRACE]
        batches = self.feed(places) if self.feed else fetched(self._traced(places))
        with self._reading():
            frames = (pl.DataFrame(batch.rename_columns(names)) for batch in batches)
            yield from coalesce(frames, CHUNK_ROWS)

    def _count(self) -> int:
        with self._reading():
            return self.data.count()

    def _reading(self) -> Any:
        return explained(f"{self.name} cannot be read")


@dataclass(frozen=True, kw_only=True)
class FrameSource(Source):
    frame: Frame

    def reject(self, row: int, wanted: Sequence[str], problem: str, remedy: str) -> NoReturn:
        self.frame.reject(row, wanted, problem, remedy)


def fetched(data: DataFrame) -> Iterator[pa.RecordBatch]:
    """A frame's rows on the driver, which holds one partition at a time."""

    def encode(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as writer:
                writer.write(batch)
            yield pa.record_batch({"rows": [sink.getvalue().to_pybytes()]})

    for (rows,) in data.mapInArrow(encode, "rows binary").toLocalIterator():
        yield from pa.ipc.open_stream(rows)
