"""A source that is read a part at a time, so that its memory does not grow with the file."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import polars as pl
from polars.io.plugins import register_io_source

from slatecast.data.readers.files import Partition
from slatecast.data.readers.source import Source, scanned


def in_parts(
    name: str,
    schema: pl.Schema,
    keys: Partition,
    parts: Callable[[list[str]], Iterator[pl.LazyFrame]],
) -> Source:
    """`parts` is told which columns are wanted, and may leave the others blank."""
    empty = scanned(name, pl.LazyFrame(schema=schema), keys)

    def stream(places: Sequence[int]) -> Iterator[pl.DataFrame]:
        wanted = [empty.names[place] for place in places]
        return (scanned(name, part, keys).select(places).collect() for part in parts(wanted))

    def select(places: Sequence[int]) -> pl.LazyFrame:
        def chunks(
            columns: list[str] | None, condition: pl.Expr | None, most: int | None, _: object
        ) -> Iterator[pl.DataFrame]:
            for chunk in stream(places):
                rows = chunk if most is None else chunk.head(most)
                rows = rows if condition is None else rows.filter(condition)
                yield rows if columns is None else rows[columns]
                if most is not None and (most := most - chunk.height) <= 0:
                    return

        return register_io_source(chunks, schema=empty.select(places).collect_schema())

    def count() -> int:
        return sum(part.select(pl.len()).collect().item() for part in parts([]))

    return replace(empty, select=select, stream=lambda places: _ahead(stream(places)), count=count)


def _ahead(chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Reads the next chunk while the last is in use."""
    reader = ThreadPoolExecutor(1)
    try:
        coming = reader.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = reader.submit(next, chunks, None)
            if chunk.height:
                yield chunk
    finally:
        reader.shutdown(wait=False)
