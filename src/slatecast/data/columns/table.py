"""One table from one or more sources, read as checked chunks."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, NoReturn, TypeVar

import polars as pl

from slatecast.data.columns.cells import Cells
from slatecast.data.columns.expressions import dated, equated, fitting, has_time, parse_sql
from slatecast.data.columns.types import NUMBER, TEXT, TIME, common, is_padded, kinds
from slatecast.data.fields import Field, Kind
from slatecast.data.names import DEFAULTS, fold
from slatecast.data.readers.source import TRACE, Source
from slatecast.errors import InputError, listed, nearest

if TYPE_CHECKING:
    from slatecast.data.events import Events
    from slatecast.data.grouping.passes import Cluster

T = TypeVar("T")

#: The column that traces a row to its source (the high bits) and its place there.
ORIGIN = "origin"
ROW_BITS = 40
_SMALLEST_PART = 65_536
COPY_MARK = re.compile(r"_duplicated_\d+$")  # how Polars marks a repeated CSV header


@dataclass(frozen=True)
class Share:
    """One of a table's sources, or these rows of it."""

    number: int
    rows: range | None = None


class Table:
    def __init__(self, sources: Sequence[Source], lists_spread: bool = False) -> None:
        self.sources = sources
        self.name = sources[0].name
        #: Folded names, and how the table spells them. A column need not be in every source.
        self.columns: dict[str, str] = {}
        for name in (name for source in sources for name in source.names):
            self.columns.setdefault(fold(name), name.strip())
        self.lists = frozenset[str]().union(*(source.lists for source in sources))
        #: Whether its rows come from lists, so that its other columns describe a request.
        self.lists_spread = lists_spread
        #: Only rows that meet it are read, and so many do not.
        self.condition: Field | None = None
        self.left_out = 0
        #: Rewards that come from another table.
        self.joined: Events | None = None
        #: Where passes over it run, if not in this process.
        self.cluster: Cluster | None = None
        self._types: dict[str, pl.DataType] = {}
        self._readings: dict[str, dict[str, pl.DataType]] = {}

    def __contains__(self, name: str) -> bool:
        return fold(name) in self.columns

    @cached_property
    def height(self) -> int:
        return sum(source.height for source in self.sources)

    def matching(self, pattern: str) -> list[str]:
        """The columns that a name or a glob stands for."""
        if pattern in self:
            return [self.columns[fold(pattern)]]
        return [name for key, name in self.columns.items() if fnmatchcase(key, fold(pattern))]

    def reads(self, text: str) -> tuple[str, ...]:
        """The folded names that a column or an expression refers to, present or not."""
        expression = None if text in self or text.endswith("*") else parse_sql(text)
        names = [text] if expression is None else expression.meta.root_names()
        return tuple(dict.fromkeys(map(fold, names)))

    def field(self, text: str, kind: Kind, flag: str) -> Field:
        """Resolve what the user gave to `flag`."""
        if kind in (Kind.ID, Kind.LABEL) and "," in text and text not in self and "(" not in text:
            parts = [self.field(part, kind, flag) for part in text.split(",")]
            return Field(text.strip(), kind, tuple(part.columns[0] for part in parts))
        field = Field(text.strip(), kind, self.reads(text))
        for column in field.columns:
            if column not in self:
                typed = text if fold(text) == column else column
                self.missing(f"no column {typed!r} for {flag}.{nearest(column, self.columns)}")
        expression = None if text in self else parse_sql(text)
        if expression is not None and not expression.meta.is_column():
            if not field.is_numeric:
                raise InputError(f"{flag} takes a column, not the expression {text!r}.")
            return replace(field, is_expression=True)
        whole = not field.is_numeric and all(
            dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128)
            for dtype in self._dtypes(field.columns[0])
        )
        return replace(field, text=self.columns[field.columns[0]], whole=whole)

    def feature(self, column: str, flag: str) -> Field:
        """A numeric field if all of the column is numbers, else a categorical one."""
        dtype = self._type(fold(column))
        numeric = dtype.is_numeric() or dtype == pl.Boolean
        return self.field(column, Kind.MEASURE if numeric else Kind.LABEL, flag)

    def is_flat(self, column: str) -> bool:
        return not any(dtype.is_nested() or dtype.is_object() for dtype in self._dtypes(column))

    def missing(self, problem: str) -> NoReturn:
        titled = sum(bool(name) and not COPY_MARK.search(name) for name in self.columns) < 2
        hint = " If that is a title and not the header, remove it." if titled else ""
        raise InputError(
            f"{self.name}: {problem}\nIts columns are {listed(self.columns.values())}.{hint}"
        )

    def reject(self, origin: int, field: Field | None, problem: str, remedy: str) -> NoReturn:
        """Raise an error about the row that came from `origin`."""
        # The origins of a single source may be its own, and use all the bits.
        number, row = divmod(int(origin), 1 << (ROW_BITS if len(self.sources) > 1 else 63))
        source = self.sources[number]
        read = [column for column in field.columns if column in self] if field else []
        wanted = [source.names[self._place(source, column)] for column in read]
        source.reject(
            row, wanted, f"{f', column {field.text!r}' if field else ''}: {problem}", remedy
        )

    def settle(self, fields: Iterable[Field]) -> None:
        """Find now how these fields are typed, which takes all rows of a text file."""
        for field in [*fields, *filter(None, [self.condition])]:
            if field.is_expression and not (self.joined and field.key in self.joined.fields):
                self._reading(field.text)

    def chunks(
        self, fields: Iterable[Field], shares: Sequence[Share] | None = None
    ) -> Iterator[pl.DataFrame]:
        """All rows or these shares, in order: a column for each field's key, and ORIGIN."""
        unique = {field.key: field for field in fields}
        events = self.joined if self.joined and unique.keys() & self.joined.fields else None
        own = [field for key, field in unique.items() if not events or key not in events.fields]
        read = [*own, *(events.keys if events else ()), *filter(None, [self.condition])]
        columns = list(dict.fromkeys(column for field in read for column in field.columns))
        texts = {c for f in read if f.is_expression or not f.is_numeric for c in f.columns}
        empty = True
        for share in shares or map(Share, range(len(self.sources))):
            source = self.sources[share.number]
            for origins, raw in self._raw_chunks(share, columns, texts):
                empty, found = False, {}
                cells = Cells(raw, origins, source, self._reading, self.reject)
                if events:  # before the condition: an event of a request that is left out matches
                    keys = pl.DataFrame({field.key: cells.values(field) for field in events.keys})
                    found = events.join(keys, origins)
                if self.condition:
                    kept = cells.values(self.condition).eq_missing(1)
                    cells, found = cells.filter(kept), {k: v.filter(kept) for k, v in found.items()}
                if cells.origins.len():
                    found |= {field.key: cells.checked(field) for field in own}
                    yield pl.DataFrame(
                        {**{key: found[key] for key in unique}, ORIGIN: cells.origins}
                    )
        if empty and not shares:
            raise InputError(f"{self.name} is empty: it has a header but no rows.")

    def notes(self) -> list[tuple[str, str]]:
        """What the result should say of how the table was read, by code. Call this last."""
        said = [note for source in self.sources for note in source.notes.items()]
        if self.joined:
            said += [*self.joined.table.notes(), *self.joined.notes().items()]
        return said

    def _raw_chunks(
        self, share: Share, columns: list[str], texts: set[str]
    ) -> Iterator[tuple[pl.Series, dict[str, pl.Series]]]:
        source = self.sources[share.number]
        places = [self._place(source, column) for column in columns]
        if source.with_numbers:
            source = source.with_numbers(
                [place for place, name in zip(places, columns, strict=True) if name not in texts]
            )
        # Polars notices a row with too many cells only when it reads every column.
        width = len(source.columns)
        read = sorted({*range(width), *places}) if source.separator else places or [0]
        start = (share.number << ROW_BITS) + (share.rows.start if share.rows else 0)
        with source.reading():
            parts = (
                part for chunk in source.chunks(read, share.rows) for part in _contiguous(chunk)
            )
            for chunk in parts:
                origins = pl.int_range(start, start + chunk.height, eager=True)
                origins = chunk.get_column(TRACE, default=origins)
                start += chunk.height
                if source.separator and (filled := _filled_rows(chunk[:, :width])) is not None:
                    chunk, origins = chunk.filter(filled), origins.filter(filled)
                if chunk.height:
                    series = [chunk.to_series(read.index(place)) for place in places]
                    yield origins, dict(zip(columns, series, strict=True))

    def _reading(self, text: str) -> dict[str, pl.DataType]:
        """The type of each column in an expression, by the name that it has there."""

        def readings(name: str) -> list[pl.DataType]:
            if dated(text, name):
                return [TIME]
            dtype, same = self._type(fold(name)), equated(text, name)
            if dtype == TEXT:
                return [TEXT, TIME, NUMBER] if has_time(text) else [TEXT, NUMBER]
            if dtype == TIME or dtype.is_nested() or not same:
                return [dtype]
            # As ids, 007 and 7 differ.
            return [TEXT, dtype] if self._is_padded(fold(name)) else [dtype, TEXT]

        if text not in self._readings:
            expression = parse_sql(text)
            assert expression is not None
            names = expression.meta.root_names()
            self._readings[text] = fitting(text, {name: readings(name) for name in names})
        return self._readings[text]

    def _place(self, source: Source, column: str) -> int:
        names = [fold(COPY_MARK.sub("", name)) for name in source.names]
        if column not in names:
            other = next(each.name for each in self.sources if column in map(fold, each.names))
            optional = " To do without it, pass --user none." * (column in DEFAULTS["user"])
            problem = f"no column {self.columns[column]!r}, which {other} has.{optional}"
            Table([source]).missing(problem)
        if names.count(column) > 1:
            raise InputError(f"{source.name} has two columns named {column!r}. Rename one.")
        return names.index(column)

    def _each(self, column: str, ask: Callable[[Source, int], T]) -> Iterator[T]:
        for source in self.sources:
            with source.reading():
                answer = ask(source, self._place(source, column))
            yield answer

    def _dtypes(self, column: str) -> Iterator[pl.DataType]:
        return self._each(column, Source.dtype)

    def _type(self, column: str) -> pl.DataType:
        """What a column holds, in all of its sources."""
        if column not in self._types:
            self._types[column] = common(set[pl.DataType]().union(*self._each(column, kinds)))
        return self._types[column]

    def _is_padded(self, column: str) -> bool:
        return any(self._each(column, is_padded))


def _contiguous(chunk: pl.DataFrame) -> Iterable[pl.DataFrame]:
    """Parts whose columns NumPy can view without a copy."""
    sizes = chunk.to_series().chunk_lengths()
    if min(sizes) < _SMALLEST_PART:
        return [chunk.rechunk()]
    return (
        chunk.slice(end - size, size) for size, end in zip(sizes, accumulate(sizes), strict=True)
    )


def _filled_rows(chunk: pl.DataFrame) -> pl.Series | None:
    """Which rows have anything in any cell. None when all surely do."""
    last = chunk.to_series(-1)
    if any(column.dtype.is_float() and not column.null_count() for column in chunk) or (
        not last.null_count() and last.str.len_bytes().min() and chunk.width > 1
    ):
        return None
    filled = pl.all().cast(pl.String).str.strip_chars().str.len_bytes().fill_null(0) > 0
    return chunk.select(pl.any_horizontal(filled)).to_series()
