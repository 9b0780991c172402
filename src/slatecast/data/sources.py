"""Files and frames as lazy scans."""

import csv
import glob
import gzip
import io
import math
import os
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from slatecast.errors import InputError, listed, printable
from slatecast.specs import one_of

#: A path, folder or glob, a list of those, or a Polars, pandas or Arrow frame.
Data: TypeAlias = Any

_FORMATS = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}
_SLICE_CELLS = 5_000_000
_PEEK_BYTES = 65_536
_JSON_KEY_ROWS = 2_000


@dataclass(frozen=True)
class Source:
    name: str
    columns: list[str]
    #: The columns at these places, in this order.
    select: Callable[[Sequence[int]], pl.LazyFrame]
    #: Values are text that has yet to be parsed.
    text: bool = False
    separator: str | None = None
    #: The size of each of a Parquet file's row groups.
    row_groups: Callable[[], list[int]] | None = None

    def chunks(self, places: Sequence[int]) -> Iterator[pl.DataFrame]:
        scan = self.select(places)
        if self.row_groups is None:
            yield from scan.collect_batches()
            return
        # Left to stream, Polars reads several whole row groups ahead, however large they are.
        most = _SLICE_CELLS // len(places) + 1
        start = 0
        for rows in _slices(self.row_groups(), most) if self.height > most else [self.height]:
            yield scan.slice(start, rows).collect()
            start += rows

    @cached_property
    def height(self) -> int:
        with reading(self.name):
            return int(self.select([0]).select(pl.len()).collect().item())

    def place(self, row: int) -> str:
        """Where a user finds the row of this index."""
        unit = f"line {row + 2}" if self.separator else f"row {row + 1}"
        return f"{self.name}, {unit}"


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a reader's failure into an error about the file."""
    try:
        yield
    except InputError:
        raise
    except pl.exceptions.NoDataError:
        raise InputError(f"{name} is empty.\nExport it again, with a header and rows.") from None
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
        EOFError,
        zlib.error,
        ValueError,
        TypeError,
        csv.Error,
    ) as error:
        cause = printable(str(error).strip().partition("\n")[0][:200])
        raise InputError(
            f"{name} cannot be read: {cause}.\n"
            "If it is truncated or damaged, export it again. A text file must be UTF-8, with "
            "its header on the first line and no row longer than the header."
        ) from None


def open_sources(data: Data, label: str, file_format: str | None = None) -> list[Source]:
    """`label` names a frame in messages, as its path names a file."""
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
    return [_file(path, file_format) for path in files.values()]


def _expand(pattern: str) -> list[Path]:
    path = Path(pattern).expanduser()
    exists = os.path.exists(path)  # noqa: PTH110 (Path.exists raises on an overlong name)
    matches = [path] if exists else map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
    files: dict[Path, None] = {}
    for match in matches:
        inside = sorted(match.rglob("*")) if match.is_dir() else [match]
        for file in inside:
            # Spark and Hadoop leave markers such as _SUCCESS and .crc beside the data.
            parts = file.relative_to(match if exists else match.parent).parts
            if file.is_file() and not any(part.startswith((".", "_")) for part in parts):
                files[file] = None
    if not files:
        raise InputError(f"No file found at {pattern!r}.\nGive a file, a folder or a glob.")
    return list(files)


def _file(path: Path, file_format: str | None) -> Source:
    name = printable(str(path))
    zipped = path.suffix.lower() == ".gz"
    file_format = file_format or _FORMATS.get(Path(path.stem if zipped else path).suffix.lower())
    if file_format is None:
        raise InputError(
            f"{name}: its ending is none of {listed(_FORMATS)}, with or without '.gz'.\n"
            "Name its format with --format, or leave it out by giving a glob."
        )
    readers: dict[str, Callable[[str, Path, bool], Source]] = {
        "csv": partial(_delimited, separator=","),
        "tsv": partial(_delimited, separator="\t"),
        "parquet": _parquet,
        "jsonl": _json_lines,
    }
    with reading(name):
        if path.stat().st_size == 0:
            raise pl.exceptions.NoDataError
        return one_of(file_format, "--format", readers)(name, path, zipped)


def _delimited(name: str, path: Path, zipped: bool, separator: str) -> Source:
    with (gzip.open if zipped else open)(path, "rt", encoding="utf-8-sig") as file:
        header = file.read(_PEEK_BYTES).lstrip().partition("\n")[0]
    if separator not in header and any(mark in header for mark in ",;\t|"):
        separator = csv.Sniffer().sniff(header, ",;\t|").delimiter
    scan = pl.scan_csv(path, separator=separator, infer_schema=False, glob=False)
    columns = scan.collect_schema().names()
    if not zipped and _ends_mid_row(path, separator, len(columns)):
        raise InputError(f"{name} is truncated: its last row stops short.\nExport it again.")
    return Source(name, columns, _selector(scan), text=True, separator=separator)


def _ends_mid_row(path: Path, separator: str, width: int) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _PEEK_BYTES))
        _, newline, last = file.read().rpartition(b"\n")
    may_span_lines = last.count(b'"') % 2
    short = last.strip() and last.count(separator.encode()) < width - 1
    return bool(newline and short and not may_span_lines)


def _parquet(name: str, path: Path, zipped: bool) -> Source:
    content = gzip.decompress(path.read_bytes()) if zipped else path

    def row_groups() -> list[int]:
        from pyarrow.parquet import read_metadata

        metadata = read_metadata(io.BytesIO(content) if isinstance(content, bytes) else content)
        return [metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)]

    return replace(_scanned(name, pl.scan_parquet(content, glob=False)), row_groups=row_groups)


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


def _json_lines(name: str, path: Path, zipped: bool) -> Source:
    # scan_ndjson always expands globs, so brackets in a file's name are escaped.
    pattern = glob.escape(str(path))
    found = pl.scan_ndjson(pattern, infer_schema_length=_JSON_KEY_ROWS).collect_schema()
    # A key that starts with whole numbers may go on to fractions or text.
    schema = {key: kind if kind.is_float() else pl.String() for key, kind in found.items()}
    return Source(name, list(schema), _selector(pl.scan_ndjson(pattern, schema=schema)), text=True)


def _frame(data: Data, label: str) -> Source:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return _scanned(label, data.lazy())
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        if any(name is not None and name not in data.columns for name in data.index.names):
            data = data.reset_index(allow_duplicates=True)
        # Only the columns in use are converted: others may hold objects that Arrow cannot.
        return Source(
            label,
            [str(column) for column in data.columns],
            lambda places: pl.from_pandas(data.iloc[:, list(places)]).lazy(),
        )
    if hasattr(data, "__arrow_c_stream__") or isinstance(data, dict):
        return _scanned(label, pl.DataFrame(data).lazy())
    raise InputError(
        f"{label} is a {type(data).__name__}. Give a path, or a Polars, pandas or Arrow frame."
    )


def _scanned(name: str, scan: pl.LazyFrame) -> Source:
    return Source(name, scan.collect_schema().names(), _selector(scan))


def _selector(scan: pl.LazyFrame) -> Callable[[Sequence[int]], pl.LazyFrame]:
    return lambda places: scan.select(pl.nth(*places))
