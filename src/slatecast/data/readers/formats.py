"""From what users give, paths or frames, to sources."""

import os
import re
import sys
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import polars as pl

from slatecast.data.names import KNOWN, fold
from slatecast.data.readers import columnar
from slatecast.data.readers.files import File, in_store, is_zipped, on_disk, path_of
from slatecast.data.readers.held import Held
from slatecast.data.readers.source import Source, reading, scanned
from slatecast.data.readers.stores import Remote
from slatecast.errors import InputError, listed, printable
from slatecast.specs import one_of
from slatecast.urls import as_url, is_url, redacted

#: A path or URL of a file, folder or glob, a list of those, or a Polars, pandas or Arrow frame.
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
#: How many remote files are opened at once, as each waits on the network.
_REQUESTS = 16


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
    files: dict[object, File] = {}
    for file in (file for pattern in data for file in _expand(os.fspath(pattern))):
        if (key := file.resolve() if isinstance(file, Path) else str(file)) in files:
            raise given_twice(str(file))
        files[key] = file
    # A cluster writes a file of no bytes for a part that has no rows.
    filled = [file for file in files.values() if not _is_empty(file)] or [*files.values()]
    read = partial(_file, file_format, KNOWN.union(map(fold, names)), Held())
    with ThreadPoolExecutor(_REQUESTS) as pool:
        sources = [*(pool.map if isinstance(filled[0], Remote) else map)(read, filled)]
    if empty := set(files.values()).difference(filled):
        note = f"These files have no bytes, and so no rows: {listed(sorted(map(str, empty)), 3)}."
        sources[0] = replace(sources[0], notes={**sources[0].notes, "empty-files": note})
    return sources


def given_twice(name: str) -> InputError:
    return InputError(f"{name!r} is given twice, so its rows would count twice.")


def partition_value(text: str) -> str | None:
    """What follows the `=` in the name of a folder, as Hive writes it."""
    return None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)


def _expand(pattern: str) -> Sequence[File]:
    files: Sequence[File]
    if not is_url(pattern):
        files = on_disk(pattern)
    elif local := re.fullmatch(r"file://(?:localhost)?(.*)", pattern, re.IGNORECASE):
        files = on_disk(local[1]) or on_disk(unquote(local[1]))
    else:
        with reading(redacted(pattern)):
            remote = Remote.parse(pattern)
            files = in_store(remote, named_format(remote) is not None)
    if not files:
        was_path = as_url(pattern) is not None and not is_url(pattern)
        hint = " Give a URL as text, not as a Path." * was_path
        raise InputError(f"No file found at {pattern!r}.\nGive a file, a folder or a glob.{hint}")
    return files


def _is_empty(file: File) -> bool:
    return isinstance(file, Path) and file.stat().st_size == 0


def named_format(file: File) -> str | None:
    path = path_of(file)
    return _ENDINGS.get((Path(path.stem) if is_zipped(file) else path).suffix.lower())


def _file(file_format: str | None, names: Collection[str], held: Held, file: File) -> Source:
    name = printable(str(file))
    if not (file_format := file_format or named_format(file)):
        absent = "it is no folder with files, and " * (isinstance(file, Remote) and not file.is_web)
        raise InputError(
            f"{name}: {absent}its ending is none of {listed(_ENDINGS)}, with or without '.gz'.\n"
            "Name its format with --format, or leave it out by giving a glob."
        )
    folders = (part.partition("=") for part in path_of(file).parent.parts)
    keys = {key: partition_value(value) for key, equals, value in folders if key and equals}
    # An executor has another working folder.
    file = file.absolute() if isinstance(file, Path) else file
    with reading(name):
        if _is_empty(file):
            raise pl.exceptions.NoDataError
        match one_of(file_format, "--format", _NAMES):
            case "jsonl":
                from slatecast.data.readers import events

                return events.read(name, file, keys, held)
            case "dsjson":
                from slatecast.data.readers import dsjson

                return dsjson.read(name, file, keys, held)
            case "csv" | "tsv" as text:
                from slatecast.data.readers import delimited

                return delimited.read(name, file, keys, names, "\t" if text == "tsv" else ",")
            case binary if isinstance(file, Remote):
                if binary == "excel" or is_zipped(file):
                    raise InputError(
                        f"{name}: a workbook, or gzipped Parquet or Arrow, is read only from disk."
                        "\nCopy it to a file."
                    )
                return columnar.read_remote(name, file, keys, binary == "parquet")
        assert isinstance(file, Path)
        if binary == "excel":
            from slatecast.data.readers import excel

            return excel.read(name, file, keys, names, held)
        read = columnar.read_parquet if binary == "parquet" else columnar.read_arrow
        return read(name, file, keys, held)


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
