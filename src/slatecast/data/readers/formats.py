"""From what users give, paths or frames, to a source for each file, by its format's reader."""

import os
import sys
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from slatecast.data.names import KNOWN, fold
from slatecast.data.readers import columnar, delimited, lake
from slatecast.data.readers.files import (
    COMPRESSED,
    ENDINGS,
    WRITABLE,
    File,
    Partition,
    find,
    named_format,
    partitions,
    path_of,
)
from slatecast.data.readers.limits import MemoryBudget
from slatecast.data.readers.source import Source, reading, scanned
from slatecast.data.readers.stores import Remote
from slatecast.errors import InputError, listed, printable
from slatecast.options import Data
from slatecast.specs import one_of

__all__ = ["WRITABLE", "open_sources"]

_FORMATS = {name: name for name in ENDINGS.values()}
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
    file_format = file_format and one_of(file_format, "--format", _FORMATS)
    with reading(label):
        found = lake.current([find(os.fspath(pattern)) for pattern in data], file_format)
    # A cluster writes a file of no bytes for a part that has no rows.
    empty = {file for file in found if isinstance(file, Path) and not file.stat().st_size}
    filled = [file for file in found if not (isinstance(file, Path) and file in empty)]
    if not filled:
        raise InputError(f"{printable(str(found[0]))} is empty.\nExport it again, with rows.")
    paths = [f.folder / "rows" if isinstance(f, lake.Snapshot) else f for f in filled]
    read = partial(_file, file_format, KNOWN.union(map(fold, names)), MemoryBudget())
    with ThreadPoolExecutor(_REQUESTS) as pool:
        each = pool.map if isinstance(filled[0], Remote) else map
        sources = [*each(read, filled, partitions([*map(path_of, paths)], names))]
    if empty:
        note = f"These files have no bytes, and so no rows: {listed(sorted(map(str, empty)), 3)}."
        sources[0] = replace(sources[0], notes={**sources[0].notes, "empty-files": note})
    return sources


def _file(
    file_format: str | None,
    names: Collection[str],
    budget: MemoryBudget,
    file: File | lake.Snapshot,
    keys: Partition,
) -> Source:
    if isinstance(file, lake.Snapshot):
        return file.source(keys)
    name = printable(str(file))
    # An executor has another working folder.
    file = file.absolute() if isinstance(file, Path) else file
    with reading(name):
        match file_format or named_format(file):
            case "parquet":
                return columnar.read_parquet(name, file, keys, budget)
            case "arrow":
                return columnar.read_arrow(name, file, keys, budget)
            case "csv" | "tsv" as text:
                return delimited.read(name, file, keys, names, "\t" if text == "tsv" else ",")
            case "jsonl":
                from slatecast.data.readers import json_lines

                return json_lines.read(name, file, keys, budget)
            case "dsjson":
                from slatecast.data.readers import dsjson

                return dsjson.read(name, file, keys, budget)
            case "excel":
                from slatecast.data.readers import excel

                return excel.read(name, file, keys, names, budget)
    absent = "it is no folder with files, and " * (isinstance(file, Remote) and not file.is_web)
    raise InputError(
        f"{name}: {absent}its ending is none of {listed(ENDINGS)}, which {listed(COMPRESSED)} may "
        "follow.\nName its format with --format, or leave it out by giving a glob."
    )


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
