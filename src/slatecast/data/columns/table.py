"""One table from one or more sources, read as checked chunks."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import accumulate
from typing import Any, NoReturn, Protocol, TypeVar

import polars as pl

from slatecast.data.columns.cells import Cells
from slatecast.data.columns.column_types import ColumnType, types_in
from slatecast.data.columns.expressions import parse_sql
from slatecast.data.columns.parsing import is_value
from slatecast.data.fields import Field, Kind
from slatecast.data.names import DEFAULTS, fold
from slatecast.data.readers.source import TRACE, Source
from slatecast.errors import InputError, listed, nearest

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


class Joined(Protocol):
    """Fields that another table supplies."""

    table: "Table"
    #: Those of this table by which it does.
    keys: list[Field]
    #: The other table's own, by the key that each has here.
    fields: dict[str, Field]

    def join(self, cells: Cells) -> Mapping[str, pl.Series]: ...

    def check(self) -> None: ...

    def notes(self) -> dict[str, str]: ...


@dataclass(frozen=True, eq=False)
class Table:
    sources: Sequence[Source]
    #: Whether its rows come from lists, so that its other columns describe a request.
    lists_spread: bool = False
    #: The item, and the id that marks a row as no row.
    padding: tuple[Field, str] | None = None
    joined: Joined | None = None
    #: Only rows that meet it are read, and so many do not.
    condition: Field | None = None
    left_out: int = 0
    #: Its rows, where a pass has counted them.
    counted: int | None = None
    #: The `passes.Cluster` on which passes over it run, if not in this process.
    cluster: Any = None
    #: Its name and its columns' names, where only these are left and it has no sources.
    header: tuple[str, Sequence[str]] | None = None
    _types: dict[str, ColumnType] = dataclasses.field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.header[0] if self.header else self.sources[0].name

    @property
    def files(self) -> list[str]:
        """Its own, and then those of any table that is joined to it."""
        return [each.name for each in self.sources] + (
            self.joined.table.files if self.joined else []
        )

    @cached_property
    def columns(self) -> dict[str, str]:
        """Folded names, and how the table spells them. A column need not be in every source."""
        found: dict[str, str] = {}
        names = (name for source in self.sources for name in source.names)
        for name in self.header[1] if self.header else names:
            found.setdefault(fold(name), name.strip())
        return found

    @cached_property
    def lists(self) -> frozenset[str]:
        return frozenset[str]().union(*(source.lists for source in self.sources))

    @cached_property
    def height(self) -> int:
        """It may include padding."""
        return sum(each.height for each in self.sources) if self.counted is None else self.counted

    def __contains__(self, name: str) -> bool:
        return fold(name) in self.columns

    def matching(self, pattern: str) -> list[str]:
        """The columns that a name or a glob stands for."""
        if pattern in self:
            return [self.columns[fold(pattern)]]
        return [name for key, name in self.columns.items() if fnmatchcase(key, fold(pattern))]

    def reads(self, text: str) -> tuple[str, ...]:
        """The folded names that a column or an expression refers to, present or not."""
        expression = None if text in self or text.endswith("*") else parse_sql(text)
        names = [text] if expression is None else expression.columns
        return tuple(dict.fromkeys(map(fold, names)))

    def field(self, text: str, kind: Kind, flag: str) -> Field:
        """Resolve what the user gave to `flag`."""
        is_compound = "," in text and text not in self and "(" not in text
        if is_compound and kind in (Kind.ID, Kind.LABEL, Kind.SLOT):
            parts = [self.field(part, kind, flag) for part in text.split(",")]
            if kind is Kind.SLOT and (len(parts) > 2 or any(p.is_expression for p in parts)):
                raise InputError(f"{flag} takes one column, or two as in shelf,card: not {text!r}.")
            return Field(text.strip(), kind, tuple(part.columns[0] for part in parts))
        field = Field(text.strip(), kind, self.reads(text))
        for column in field.columns:
            if column not in self:
                typed = text if fold(text) == column else column
                self.missing(f"no column {typed!r} for {flag}.{nearest(column, self.columns)}")
        expression = None if text in self else parse_sql(text)
        if expression is not None and not expression.is_column:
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
        dtype = self._type(fold(column)).dtype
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
        if self.header:
            raise InputError(f"{self.name}: {problem}.\n{remedy}")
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
        for each in [*fields, *filter(None, [self.condition])]:
            if each.is_expression and not (self.joined and each.key in self.joined.fields):
                for column in each.columns:
                    self._type(column)

    def chunks(
        self, fields: Iterable[Field], shares: Sequence[Share] | None = None
    ) -> Iterator[pl.DataFrame]:
        """All rows or these shares, in order: a column for each field's key, and ORIGIN."""
        unique = {each.key: each for each in sorted(fields, key=lambda each: each.optional)}
        joined = self.joined if self.joined and unique.keys() & self.joined.fields else None
        own = [each for key, each in unique.items() if not joined or key not in joined.fields]
        read = [*own, *(joined.keys if joined else ()), *filter(None, [self.condition])]
        for cells in self.cells(read, shares):
            # Before the condition: an event of a request that is left out has its match.
            found = {**joined.join(cells)} if joined else {}
            if self.condition:
                kept = cells.values(self.condition).eq_missing(1)
                cells, found = cells.filter(kept), {k: v.filter(kept) for k, v in found.items()}
            if cells.origins.len():
                found |= {each.key: cells.checked(each) for each in own}
                yield pl.DataFrame({**{key: found[key] for key in unique}, ORIGIN: cells.origins})

    def cells(
        self, fields: Sequence[Field], shares: Sequence[Share] | None = None
    ) -> Iterator[Cells]:
        """What these fields read, unchecked, whether or not it meets the condition."""
        fields = [*fields, *(self.padding or ())[:1]]
        columns = list(dict.fromkeys(column for each in fields for column in each.columns))
        texts = {c for f in fields if f.is_expression or not f.is_numeric for c in f.columns}
        empty = True
        for share in shares or map(Share, range(len(self.sources))):
            for origins, raw in self._raw_chunks(share, columns, texts):
                cells = Cells(raw, origins, self.sources[share.number], self._type, self.reject)
                if self.padding:
                    item, filler = self.padding
                    cells = cells.filter(~is_value(raw[item.columns[0]], filler))
                if cells.origins.len():
                    empty = False
                    yield cells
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

    def _place(self, source: Source, column: str) -> int:
        names = [fold(COPY_MARK.sub("", name)) for name in source.names]
        if column not in names:
            other = next(each.name for each in self.sources if column in map(fold, each.names))
            optional = "".join(
                f" To do without it, pass --{role} none."
                for role in ("user", "query")
                if column in DEFAULTS[role]
            )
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

    def _type(self, column: str) -> ColumnType:
        """What a column holds, in all of its sources."""
        if column not in self._types:
            parts = self._each(column, types_in)
            self._types[column] = ColumnType.common(each for part in parts for each in part)
        return self._types[column]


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
