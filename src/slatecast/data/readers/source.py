"""One file or frame, whatever its format."""

import lzma
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn

import polars as pl

from slatecast.data.chunks import ahead
from slatecast.data.names import fold
from slatecast.errors import InputError, printable
from slatecast.urls import redacted

#: A last column, beyond those asked for, in the chunks of a source that numbers its own rows.
TRACE = "\x1forigin"
_SLICE_CELLS = 5_000_000
#: How many values a list is taken to hold, in sizing a slice.
_LIST_CELLS = 16
#: How many of a row's first cells an error shows.
_SHOWN = 8
#: How deep a value may be nested.
DEEPEST = 64
_FAILURES = (
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException, zlib.error, lzma.LZMAError),
    *(OSError, EOFError, ValueError, TypeError),
)
_UNFINISHED = re.compile("PAR1|footer|truncated|expected to (be able to )?read", re.IGNORECASE)

# Otherwise Polars cannot open a file that has a time at +05:30, even in a column that is not used.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


@dataclass(frozen=True)
class Source:
    name: str
    columns: list[str]
    #: The columns at these places among `names`. Beside a `stream`, it may have only their types.
    select: Callable[[Sequence[int]], pl.LazyFrame]
    #: Of a file whose values are all text that has yet to be parsed.
    separator: str | None = None
    decimal_comma: bool = False
    #: More that can be selected: the fields of structs, and the keys of partition folders.
    inner: Sequence[str] = ()
    #: Columns that the file does not have, which an error never shows.
    made_up: Sequence[str] = ()
    #: The columns that hold lists, or did before they were spread over rows, by folded name.
    lists: frozenset[str] = frozenset()
    #: Reads the places in chunks, in place of `select`.
    stream: Callable[[Sequence[int]], Iterator[pl.DataFrame]] | None = None
    #: Whether a slice of `select` costs only its own rows.
    seekable: bool = False
    #: Whether its chunks end with a TRACE.
    traced: bool = False
    #: The same rows of a text file, where the columns at these places may come as numbers.
    with_numbers: Callable[[Sequence[int]], "Source"] | None = None
    #: Counts the rows, in place of `select`.
    count: Callable[[], int] | None = None
    #: Where in the file a row is.
    locate: Callable[[int], str] = field(default=lambda row: f"row {row + 1}")
    #: After a failure, looks for the line at fault and raises an error about it.
    explain: Callable[[], None] | None = None
    #: What the result should say of this source, by warning code.
    notes: Mapping[str, str] = field(default_factory=dict)
    #: What the format itself says its propensities mean.
    meaning: str | None = None
    #: A column of how many requests each one stands for, and some of its distinct values.
    weight: str | None = None
    weights: frozenset[float] = frozenset()
    #: What the format's own columns hold that came of the slate, by folded name.
    outcomes: Mapping[str, str] = field(default_factory=dict)
    #: The same rows, where a list that does not run beside the items is repeated whole.
    lenient: Callable[[], "Source"] | None = None

    @property
    def names(self) -> list[str]:
        return [*self.columns, *self.inner]

    @property
    def text(self) -> bool:
        return self.separator is not None

    def chunks(self, places: Sequence[int], rows: range | None = None) -> Iterator[pl.DataFrame]:
        """All rows, or these of a seekable source."""
        if rows is None:
            yield from self.stream(places) if self.stream else self.select(places).collect_batches()
            return
        step = self.slice_rows(places)
        for start in rows[::step]:
            yield self.select(places).slice(start, min(step, rows.stop - start)).collect()

    def slice_rows(self, places: Sequence[int]) -> int:
        """The most rows of these columns to read at once."""
        names = self.names
        cells = sum(_LIST_CELLS if fold(names[place]) in self.lists else 1 for place in places)
        return _SLICE_CELLS // cells + 1

    @cached_property
    def height(self) -> int:
        with self.reading():
            if self.count:
                return self.count()
            return int(self.select([0]).select(pl.len()).collect().item())

    def dtype(self, place: int) -> pl.DataType:
        return self.select([place]).collect_schema().dtypes()[0]

    def place(self, row: int) -> str:
        """Where a user finds the row of this index."""
        return f"{self.name}, {self.locate(row)}"

    def reject(self, row: int, wanted: Sequence[str], problem: str, remedy: str) -> NoReturn:
        """Raise an error that shows the row's first cells, and those `wanted`."""
        names, first = self.names, min(_SHOWN, len(self.columns))
        places = [place for place, name in enumerate(names) if place < first or name in wanted]
        places = [place for place in places if names[place] not in self.made_up]
        cells = (
            f"{names[place].strip()}={'(blank)' if value is None else str(value)[:40]}"
            for place, value in zip(places, self._cells(places, row), strict=True)
        )
        sample = printable(", ".join(cells))
        raise InputError(f"{self.place(row)}{problem}.\nThe row: {sample}\n{remedy}")

    def reading(self) -> AbstractContextManager[None]:
        return reading(self.name, self.explain)

    def _cells(self, places: Sequence[int], row: int) -> Sequence[object]:
        """A column that the job does not use may be unreadable, and gives "?"."""
        try:
            with reading(self.name):
                return self._row(places, row)
        except InputError:
            if len(places) == 1:
                return ["?"]
            return [self._cells([place], row)[0] for place in places]

    def _row(self, places: Sequence[int], row: int) -> Sequence[object]:
        if self.count is None:
            return self.select(places).slice(row, 1).collect().row(0)
        for chunk in self.chunks(places):
            if row < chunk.height:
                return chunk.row(row)[: len(places)]  # without any TRACE
            row -= chunk.height
        return [None] * len(places)


@contextmanager
def reading(name: str, explain: Callable[[], None] | None = None) -> Iterator[None]:
    """Turn a reader's failure into an error about the file."""
    try:
        yield
    except InputError:
        raise
    except pl.exceptions.NoDataError:
        raise InputError(f"{name} is empty.\nExport it again, with a header and rows.") from None
    except UnicodeError:
        raise InputError(
            f"{name} is not UTF-8 text.\nSave it as UTF-8: in a spreadsheet, as 'CSV UTF-8'."
        ) from None
    except RecursionError:
        raise InputError(
            f"{name} has a value nested more than {DEEPEST} deep, the most allowed.\n"
            "Export only the keys that the job needs."
        ) from None
    except _FAILURES as error:
        if explain:
            with reading(name):
                explain()
        cause = first_line(error)
        if isinstance(error, PermissionError):
            remedy = "Check your access to it."
        elif isinstance(error, EOFError) or _UNFINISHED.search(cause):
            remedy = "It is truncated, or in another format. Export it again, or pass --format."
        else:
            remedy = "Check its format, or export only the columns that the job needs, as Parquet."
        raise InputError(f"{name} cannot be read: {cause}.\n{remedy}") from None


def first_line(error: BaseException) -> str:
    return printable(redacted(str(error)).strip().partition("\n")[0][:200].rstrip("."))


def unrepeated(names: Sequence[str]) -> list[str]:
    """Repeats are marked as Polars marks them in a CSV header."""
    seen = Counter[str]()
    marked = []
    for name in names:
        marked.append(f"{name}_duplicated_{seen[name] - 1}" if seen[name] else name)
        seen[name] += 1
    return marked


def in_utc(scan: pl.LazyFrame) -> pl.LazyFrame:
    """Times at an offset such as +05:30 as the same moments in UTC, which Polars can work with."""
    zones = (getattr(dtype, "time_zone", None) or "" for dtype in scan.collect_schema().dtypes())
    offset = [place for place, zone in enumerate(zones) if zone.startswith(("+", "-"))]
    return scan.with_columns(pl.nth(offset).dt.convert_time_zone("UTC")) if offset else scan


def scanned(name: str, scan: pl.LazyFrame, keys: Mapping[str, str | None] = {}) -> Source:
    """`keys` hold for every row, unless the scan has a column of that name."""
    schema = scan.collect_schema()
    found = {key: pl.lit(value, pl.String) for key, value in keys.items()}
    taken = set(map(fold, schema))
    for place, (column, dtype) in enumerate(schema.items()):
        for key, value in _fields(column, pl.nth(place), dtype).items():
            # The fields of a list of structs go by their own names, where those are free.
            bare = key.removeprefix(f"{column}.")
            found[bare if dtype == pl.List and fold(bare) not in {*taken, *found} else key] = value
    inner = {key: value for key, value in found.items() if fold(key) not in taken}
    wide = in_utc(scan.with_columns(**inner) if inner else scan)
    lists = (c for c, dtype in wide.collect_schema().items() if dtype in (pl.List, pl.Array))
    source = Source(name, schema.names(), lambda places: wide.select(pl.nth(*places)))
    return replace(source, inner=list(inner), lists=frozenset(map(fold, lists)))


def streamed(
    name: str,
    schema: pl.Schema,
    keys: Mapping[str, str | None],
    parts: Callable[[list[str]], Iterator[pl.LazyFrame]],
) -> Source:
    """A source whose memory does not grow with the file. `parts` is told the wanted columns."""
    empty = scanned(name, pl.LazyFrame(schema=schema), keys)

    def stream(places: Sequence[int]) -> Iterator[pl.DataFrame]:
        wanted = parts([empty.names[place] for place in places])
        return ahead(scanned(name, part, keys).select(places).collect() for part in wanted)

    def count() -> int:
        return sum(part.select(pl.len()).collect().item() for part in parts([]))

    return replace(empty, stream=stream, count=count)


def _fields(name: str, column: pl.Expr, dtype: Any) -> dict[str, pl.Expr]:
    """A struct's fields as `name.field`. A list of structs gives a list for each."""
    found = {}
    if dtype == pl.Struct:
        for place, each in enumerate(dtype.fields):
            found[path := f"{name}.{each.name}"] = column.struct[place]
            found |= _fields(path, found[path], each.dtype)
    elif dtype == pl.List and dtype.inner == pl.Struct:
        for key, part in _fields("", pl.element(), dtype.inner).items():
            found[name + key] = column.list.eval(part)
    return found
