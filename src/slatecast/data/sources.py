"""From what users give, paths or frames, to sources."""

import glob
import gzip
import io
import math
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import polars as pl

from slatecast.data.names import KNOWN, fold
from slatecast.data.source import Source as Source
from slatecast.data.source import reading as reading
from slatecast.data.source import scanned
from slatecast.errors import InputError, listed, printable
from slatecast.specs import one_of

#: A path, folder or glob, a list of those, or a Polars, pandas or Arrow frame.
Data: TypeAlias = Any

#: The formats that can be written as well as read, by ending.
WRITABLE = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}
_ENDINGS = {
    **WRITABLE,
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "arrow"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    ".dsjson": "dsjson",
}
_NAMES = {name: name for name in _ENDINGS.values()}
_SLICE_CELLS = 5_000_000
#: How many values a list is taken to hold, in sizing a slice.
_LIST_CELLS = 16


def is_url(path: object) -> bool:
    """Whether it is text that starts with a scheme, such as `s3://`. A `Path` never is."""
    return isinstance(path, str) and bool(re.match(r"[A-Za-z][A-Za-z\d+.-]+://", path))


def open_sources(
    data: Data, label: str, file_format: str | None = None, names: Collection[str] = ()
) -> list[Source]:
    """`label` names a frame in messages. `names` are columns, which tell a header from a title."""
    if isinstance(data, str | os.PathLike):
        data = [data]
    if not isinstance(data, list | tuple):
        with reading(label):
            return [_frame(data, label)]
    if not data or not all(isinstance(path, str | os.PathLike) for path in data):
        raise InputError(f"{label} must be a path, a list of paths, or one frame.")
    files: dict[Path, Path] = {}
    for path in (file for pattern in data for file in _expand(os.fspath(pattern))):
        if path.resolve() in files:
            raise InputError(f"{str(path)!r} is given twice, so its rows would count twice.")
        files[path.resolve()] = path
    # A cluster writes a file of no bytes for a part that has no rows.
    filled = [path for path in files.values() if path.stat().st_size] or [*files.values()]
    sources = [_file(path, file_format, KNOWN.union(map(fold, names))) for path in filled]
    if empty := set(files.values()).difference(filled):
        note = f"These files have no bytes, and so no rows: {listed(sorted(map(str, empty)), 3)}."
        sources[0] = replace(sources[0], notes={**sources[0].notes, "empty-files": note})
    return sources


def _expand(pattern: str) -> list[Path]:
    path = Path(pattern).expanduser()
    exists = os.path.exists(path)  # noqa: PTH110 (Path.exists raises on an overlong name)
    matches = [path] if exists else map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
    typed = len([*takewhile(lambda part: exists or part == glob.escape(part), path.parts)])
    files: dict[Path, None] = {}
    for match in matches:
        for file in sorted(match.rglob("*")) if match.is_dir() else [match]:
            # Spark leaves _SUCCESS, _temporary and .crc beside the data, and Excel ~$ files.
            found = [part for part in file.parts[typed:] if part not in path.parts]
            hidden = (p.startswith((".", "~$")) or (p[0] == "_" and "=" not in p) for p in found)
            if file.is_file() and not any(hidden):
                files[file] = None
    if not files:
        raise InputError(f"No file found at {pattern!r}.\nGive a file, a folder or a glob.")
    return list(files)


def _file(path: Path, file_format: str | None, names: Collection[str]) -> Source:
    name = printable(str(path))
    zipped = path.suffix.lower() == ".gz"
    file_format = file_format or _ENDINGS.get(Path(path.stem if zipped else path).suffix.lower())
    if file_format is None:
        raise InputError(
            f"{name}: its ending is none of {listed(_ENDINGS)}, with or without '.gz'.\n"
            "Name its format with --format, or leave it out by giving a glob."
        )
    folders = (part.partition("=") for part in path.parent.parts)
    keys = {
        key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, equals, value in folders
        if key and equals
    }
    with reading(name):
        if path.stat().st_size == 0:
            raise pl.exceptions.NoDataError
        match one_of(file_format, "--format", _NAMES):
            case "parquet":
                return _parquet(name, _content(path), keys)
            case "arrow":
                return _arrow(name, _content(path), keys)
            case "jsonl":
                from slatecast.data.readers import events

                return events.read(name, path, keys)
            case "dsjson":
                from slatecast.data.readers import dsjson

                return dsjson.read(name, path, keys)
            case "excel":
                from slatecast.data.readers import excel

                return excel.read(name, _content(path), keys, names)
            case text:
                from slatecast.data.readers import delimited

                return delimited.read(name, path, keys, names, "\t" if text == "tsv" else ",")


def _content(path: Path) -> Path | bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path


def _arrow(name: str, content: Path | bytes, keys: Mapping[str, str | None]) -> Source:
    with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
        is_stream = file.read(6) != b"ARROW1"
    scan = pl.read_ipc_stream(content).lazy() if is_stream else pl.scan_ipc(content, glob=False)
    return scanned(name, scan, keys)


def _parquet(name: str, content: Path | bytes, keys: Mapping[str, str | None]) -> Source:
    source = scanned(name, pl.scan_parquet(content, glob=False), keys)

    def row_groups() -> list[int]:
        from pyarrow.parquet import read_metadata

        metadata = read_metadata(io.BytesIO(content) if isinstance(content, bytes) else content)
        return [metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)]

    def stream(places: Sequence[int]) -> Iterator[pl.DataFrame]:
        # Left to stream, Polars reads several whole row groups ahead, however large they are.
        cells = sum(_LIST_CELLS if fold(source.names[p]) in source.lists else 1 for p in places)
        scan, most, start = source.select(places), _SLICE_CELLS // cells + 1, 0
        for rows in _slices(row_groups(), most) if source.height > most else [source.height]:
            yield scan.slice(start, rows).collect()
            start += rows

    return replace(source, stream=stream)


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


def _frame(data: Data, label: str) -> Source:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return scanned(label, data.lazy())
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        from slatecast.data.readers import pandas_frames

        return pandas_frames.read(label, data)
    if hasattr(data, "__arrow_c_stream__") or isinstance(data, dict):
        return scanned(label, pl.DataFrame(data).lazy())
    raise InputError(
        f"{label} is a {type(data).__name__}. Give a path, or a Polars, pandas or Arrow frame."
    )
