"""Parquet and Arrow."""

import io
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from slatecast.data.readers.files import File, is_zipped, opened
from slatecast.data.readers.held import ZIPPED, Held
from slatecast.data.readers.parts import in_parts
from slatecast.data.readers.source import Source, scanned
from slatecast.data.readers.stores import Remote
from slatecast.errors import InputError

_PART_BYTES = 8 << 20


def read_remote(name: str, file: Remote, keys: Mapping[str, str | None], parquet: bool) -> Source:
    scanner = pl.scan_parquet if parquet else pl.scan_ipc
    try:
        with file.reaching():
            source = scanned(name, file.scan(scanner), keys)
            height = source.select([0]).select(pl.len()).collect().item()
    except pl.exceptions.ComputeError:
        if parquet:
            raise
        raise InputError(
            f"{name} is damaged, or is an Arrow stream, which is read only from disk.\n"
            "Copy it to a file."
        ) from None

    def stream(places: Sequence[int]) -> Iterator[pl.DataFrame]:
        with file.reaching():
            yield from source.select(places).collect_batches()

    def explain() -> None:
        with file.reaching():
            file.scan(scanner).collect_schema()

    return replace(source, stream=stream, count=lambda: height, explain=explain)


def read_parquet(name: str, path: Path, keys: Mapping[str, str | None], held: Held) -> Source:
    content = held.read(name, ZIPPED, path) if is_zipped(path) else path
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


def read_arrow(name: str, path: Path, keys: Mapping[str, str | None], held: Held) -> Source:
    with opened(path) as file:
        is_stream = file.read(6) != b"ARROW1"
    if is_stream:
        return _arrow_stream(name, path, keys)
    content = held.read(name, ZIPPED, path) if is_zipped(path) else path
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


def _arrow_stream(name: str, file: File, keys: Mapping[str, str | None]) -> Source:
    def parts() -> Iterator[pl.LazyFrame]:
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
        return in_parts(name, next(parts()).collect_schema(), keys, parts)
    except NotImplementedError as error:
        raise InputError(f"{name}: {error}.\nWrite it as an Arrow file, or as Parquet.") from None
