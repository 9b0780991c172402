"""Parquet and Arrow."""

import io
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from slatecast.data.readers.files import File, Partition, is_compressed, opened
from slatecast.data.readers.limits import PACKED, MemoryBudget
from slatecast.data.readers.source import Source, scanned, streamed
from slatecast.data.readers.stores import Remote
from slatecast.errors import InputError

_PART_BYTES = 8 << 20


def read_parquet(name: str, file: File, keys: Partition, budget: MemoryBudget) -> Source:
    content = budget.read(name, PACKED, file) if is_compressed(file) else file
    if isinstance(content, Remote):
        return _remote(name, content, keys, pl.scan_parquet)
    source = scanned(name, pl.scan_parquet(content, glob=False), keys)

    def row_groups() -> list[int]:
        from pyarrow.parquet import read_metadata

        metadata = read_metadata(io.BytesIO(content) if isinstance(content, bytes) else content)
        return [metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)]

    def stream(places: Sequence[int]) -> Iterator[pl.DataFrame]:
        # Left to stream, Polars reads several whole row groups ahead, however large they are.
        scan, most, start = source.select(places), source.slice_rows(places), 0
        for rows in _slices(row_groups(), most) if source.height > most else [source.height]:
            yield scan.slice(start, rows).collect()
            start += rows

    return replace(source, stream=stream, seekable=isinstance(content, Path))


def _slices(row_groups: list[int], most: int) -> Iterator[int]:
    """Sizes of at most `most` rows: whole row groups, or equal parts of a large one."""
    held = 0
    for rows in row_groups:
        if held and held + rows > most:
            yield held
            held = 0
        held += rows
        while held > most:
            yield (part := held // math.ceil(held / most))
            held -= part
    yield held


def read_arrow(name: str, file: File, keys: Partition, budget: MemoryBudget) -> Source:
    with opened(file) as start:
        is_stream = start.read(6) != b"ARROW1"
    if is_stream:
        return _arrow_stream(name, file, keys)
    content = budget.read(name, PACKED, file) if is_compressed(file) else file
    if isinstance(content, Remote):
        return _remote(name, content, keys, pl.scan_ipc)
    source = scanned(name, pl.scan_ipc(content, glob=False), keys)

    def stream(places: Sequence[int]) -> Iterator[pl.DataFrame]:
        # One scan would keep all that it has read mapped. A slice decodes each batch it touches.
        step = source.slice_rows(places)
        if source.height > step:
            step = max(step, math.ceil(source.height / _batches(content)))
        scan = source.select(places)
        return (scan.slice(start, step).collect() for start in range(0, source.height or 1, step))

    return replace(source, stream=stream)


def _batches(content: Path | bytes) -> int:
    import pyarrow as pa

    try:
        with pa.ipc.open_file(content) as reader:
            return int(reader.num_record_batches)
    except pa.ArrowNotImplementedError:  # Polars' 128-bit integers, in batches that are small
        return sys.maxsize


def _arrow_stream(name: str, file: File, keys: Partition) -> Source:
    def parts(_: object = None) -> Iterator[pl.LazyFrame]:
        import pyarrow as pa

        with opened(file) as stream, pa.ipc.open_stream(stream) as reader:
            yield pl.LazyFrame(reader.schema.empty_table())
            batches, size = [], 0
            for batch in reader:
                batches.append(batch)
                if (size := size + batch.get_total_buffer_size()) >= _PART_BYTES:
                    yield pl.LazyFrame(pa.Table.from_batches(batches))
                    batches, size = [], 0
            yield pl.LazyFrame(pa.Table.from_batches(batches, reader.schema))

    try:
        return streamed(name, next(parts()).collect_schema(), keys, parts)
    except NotImplementedError as error:
        raise InputError(f"{name}: {error}.\nWrite it as an Arrow file, or as Parquet.") from None


def _remote(name: str, file: Remote, keys: Partition, scanner: Any) -> Source:
    """Polars fetches only the columns in use."""
    with file.reaching():
        scan = scanner(file.url, glob=False, storage_options=file.options or None)
        source = scanned(name, scan, keys)
        height = scan.select(pl.len()).collect().item()

    def stream(places: Sequence[int]) -> Iterator[pl.DataFrame]:
        with file.reaching():
            yield from source.select(places).collect_batches()

    return replace(source, stream=stream, count=lambda: height)
