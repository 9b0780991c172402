"""One table from one or more sources, read as checked chunks."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import accumulate
from typing import NoReturn

import numpy as np
import polars as pl

from slatecast.data.expressions import evaluate_sql, parse_sql
from slatecast.data.fields import Field, Kind, faults, parse_labels, parse_numbers
from slatecast.data.sources import Source, reading
from slatecast.errors import InputError, listed, nearest, printable

#: The column that traces a row to its source (the high bits) and its place there.
ORIGIN = "origin"
_ROW_BITS = 40
_SMALLEST_PART = 65_536
_TYPE_ROWS = 2_000
_COPY = re.compile(r"_duplicated_\d+$")  # how Polars marks a repeated CSV header


def fold(name: str) -> str:
    """A column's name, without regard to letter case or spacing."""
    return "_".join(name.casefold().split())


class Table:
    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        self.name = sources[0].name
        #: Folded names, and how the table spells them.
        self.columns = {fold(name): name.strip() for name in sources[0].columns}
        self._types: dict[str, pl.DataType] = {}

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
        dtype = self._type(fold(column), rows=None)
        numeric = dtype.is_numeric() or dtype == pl.Boolean
        return self.field(column, Kind.MEASURE if numeric else Kind.LABEL, flag)

    def is_flat(self, column: str) -> bool:
        return not any(dtype.is_nested() or dtype.is_object() for dtype in self._dtypes(column))

    def missing(self, problem: str) -> NoReturn:
        titled = sum(bool(name) and not _COPY.search(name) for name in self.columns) < 2
        hint = " The header must be the first line: remove any title above it." if titled else ""
        raise InputError(
            f"{self.name}: {problem}\nIts columns are {listed(self.columns.values())}.{hint}"
        )

    def reject(self, origin: int, field: Field | None, problem: str, remedy: str) -> NoReturn:
        """Raise an error about the row that came from `origin`."""
        number, row = divmod(int(origin), 1 << _ROW_BITS)
        source = self.sources[number]
        wanted = [self._place(source, column) for column in field.columns] if field else []
        places = sorted({*range(min(8, len(source.columns))), *wanted})
        cells = []
        for place in places:
            try:
                with reading(source.name):
                    value = source.select([place]).slice(row, 1).collect().item()
            except InputError:
                value = "?"  # a column that the job does not use may be unreadable
            shown = "(blank)" if value is None else str(value)[:40]
            cells.append(f"{source.columns[place].strip()}={shown}")
        column = f", column {field.text!r}" if field else ""
        sample = printable(", ".join(cells))
        raise InputError(f"{source.place(row)}{column}: {problem}.\nThe row: {sample}\n{remedy}")

    def chunks(self, fields: Iterable[Field]) -> Iterator[pl.DataFrame]:
        """All rows, in order: a column for each field's key, and ORIGIN."""
        unique = list({field.key: field for field in fields}.values())
        columns = list(dict.fromkeys(column for field in unique for column in field.columns))
        empty = True
        for number, source in enumerate(self.sources):
            for origins, raw in self._raw_chunks(number, columns):
                empty = False
                checked = {f.key: self._check(f, raw, origins, source) for f in unique}
                yield pl.DataFrame({**checked, ORIGIN: origins})
        if empty:
            raise InputError(f"{self.name} is empty: it has a header but no rows.")

    def _raw_chunks(
        self, number: int, columns: list[str]
    ) -> Iterator[tuple[pl.Series, dict[str, pl.Series]]]:
        source = self.sources[number]
        places = [self._place(source, column) for column in columns]
        # Polars notices a row with too many cells only when it reads every column.
        read = list(range(len(source.columns))) if source.separator else places or [0]
        start = number << _ROW_BITS
        with reading(source.name):
            parts = (part for chunk in source.chunks(read) for part in _contiguous(chunk))
            for chunk in parts:
                origins = pl.int_range(start, start + chunk.height, eager=True)
                start += chunk.height
                if source.separator and (filled := _filled_rows(chunk)) is not None:
                    chunk, origins = chunk.filter(filled), origins.filter(filled)
                if chunk.height:
                    series = [chunk.to_series(read.index(place)) for place in places]
                    yield origins, dict(zip(columns, series, strict=True))

    def _check(
        self, field: Field, raw: dict[str, pl.Series], origins: pl.Series, source: Source
    ) -> pl.Series:
        def numbers(values: pl.Series) -> pl.Series:
            parsed, unparsed = parse_numbers(values, decimal_comma=source.separator == ";")
            if unparsed.any():
                remedy = "Write numbers plainly, like 1234.5, and remove rows of totals or units."
                origin = origins.filter(unparsed)[0]
                self.reject(origin, field, "the value is not a number", remedy)
            return parsed

        def typed(column: str) -> pl.Series:
            if not source.text or raw[column].dtype != pl.String:
                return raw[column]
            dtype = self._type(column, _TYPE_ROWS)
            text = dtype == pl.String
            return parse_labels(raw[column]) if text else numbers(raw[column]).cast(dtype)

        if field.is_expression:
            expression = parse_sql(field.text)
            assert expression is not None
            inputs = {name: typed(fold(name)) for name in expression.meta.root_names()}
            values = evaluate_sql(field.text, inputs, origins.len())
        else:
            values = raw[field.columns[0]]
        if values.dtype.is_nested() or values.dtype.is_object():
            remedy = "The table needs one row for each item: explode or unnest this column."
            self.reject(origins[0], field, f"it holds a {values.dtype.base_type()}", remedy)
        if field.is_numeric:
            values = numbers(values)
        elif field.whole:
            values = values.cast(pl.Int64)
        else:
            values = parse_labels(values, padded=source.separator is not None)
        for fault in faults(field, values):
            self.reject(origins[int(np.argmax(fault.rows))], field, fault.problem, fault.remedy)
        return values

    def _place(self, source: Source, column: str) -> int:
        names = [fold(_COPY.sub("", name)) for name in source.columns]
        if column not in names:
            Table([source]).missing(f"no column {self.columns[column]!r}, which {self.name} has.")
        if names.count(column) > 1:
            raise InputError(f"{source.name} has two columns named {column!r}. Rename one.")
        return names.index(column)

    def _scans(self, column: str) -> Iterator[tuple[Source, pl.LazyFrame]]:
        for source in self.sources:
            with reading(source.name):
                scan = source.select([self._place(source, column)])
            yield source, scan

    def _dtypes(self, column: str) -> Iterator[pl.DataType]:
        return (scan.collect_schema().dtypes()[0] for _, scan in self._scans(column))

    def _type(self, column: str, rows: int | None) -> pl.DataType:
        """What a column holds, judged by its first `rows` where the file does not say."""
        if column not in self._types:
            kinds = set()
            for source, scan in self._scans(column):
                with reading(source.name):
                    kinds |= _kinds(source, scan if rows is None else scan.head(rows))
            single = kinds.pop() if len(kinds) == 1 else pl.Float64()
            self._types[column] = pl.String() if pl.String() in kinds else single
        return self._types[column]


def _contiguous(chunk: pl.DataFrame) -> Iterable[pl.DataFrame]:
    """Parts whose columns NumPy can view without a copy."""
    sizes = chunk.to_series().chunk_lengths()
    if min(sizes) < _SMALLEST_PART:
        return [chunk.rechunk()]
    return (
        chunk.slice(end - size, size) for size, end in zip(sizes, accumulate(sizes), strict=True)
    )


def _kinds(source: Source, scan: pl.LazyFrame) -> set[pl.DataType]:
    """The types of the values in a scan of one column."""
    dtype = scan.collect_schema().dtypes()[0]
    if not source.text or dtype != pl.String:
        return {dtype if dtype.is_numeric() or dtype == pl.Boolean else pl.String()}
    kinds: set[pl.DataType] = set()
    for chunk in scan.collect_batches():
        values = parse_labels(chunk.to_series()).drop_nulls()
        if parse_numbers(values, source.separator == ";")[1].any():
            return {pl.String()}
        if values.len():
            truths = values.str.to_lowercase().is_in(["true", "false"]).all()
            kinds.add(pl.Boolean() if truths else pl.Float64())
    return kinds


def _filled_rows(chunk: pl.DataFrame) -> pl.Series | None:
    """Which rows have anything in any cell. None when all surely do."""
    last = chunk.to_series(-1)
    if not last.null_count() and last.str.len_bytes().min() and chunk.width > 1:
        return None
    filled = pl.all().str.strip_chars().str.len_bytes().fill_null(0) > 0
    return chunk.select(pl.any_horizontal(filled)).to_series()
