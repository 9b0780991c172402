"""A chunk's cells, as the values of fields."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import NoReturn

import numpy as np
import polars as pl

from slatecast.data.columns.expressions import evaluate_sql
from slatecast.data.columns.parsing import parse_ids, parse_labels, parse_numbers, rounded_ids
from slatecast.data.columns.types import TEXT, TIME, parse_times
from slatecast.data.fields import Field, Kind, faults
from slatecast.data.names import fold
from slatecast.data.readers.source import Source

_NOT_A_NUMBER = "Write numbers plainly, like 1234.5, and remove rows of totals or units."
_IN_DOUBT = (
    "A point or a comma in it may mark decimals or thousands. Write numbers without thousands "
    "separators, and with one decimal mark throughout the file."
)


@dataclass(frozen=True)
class Cells:
    #: Columns as the source holds them, by their folded names.
    raw: Mapping[str, pl.Series]
    origins: pl.Series
    source: Source
    #: For an expression, the type of each column in it.
    types: Callable[[str], Mapping[str, pl.DataType]]
    reject: Callable[[int, Field, str, str], NoReturn]

    def filter(self, kept: pl.Series) -> "Cells":
        raw = {name: column.filter(kept) for name, column in self.raw.items()}
        return replace(self, raw=raw, origins=self.origins.filter(kept))

    def checked(self, field: Field) -> pl.Series:
        """Its values, if they keep the rules of their kind."""
        values = self.values(field)
        for fault in faults(field, values):
            self.reject(
                self.origins[int(np.argmax(fault.rows))], field, fault.problem, fault.remedy
            )
        return values

    def values(self, field: Field) -> pl.Series:
        if field.is_expression:
            types = self.types(field.text).items()
            inputs = {
                name: self._typed(field, self.raw[fold(name)], dtype) for name, dtype in types
            }
            return self._numbers(field, evaluate_sql(field.text, inputs, self.origins.len()))
        columns = [self.raw[column] for column in field.columns]
        if field.is_numeric:
            return self._numbers(field, columns[0])
        if field.whole:
            return columns[0].cast(pl.Int64)
        if field.kind is Kind.LABEL and len(columns) == 1 and not columns[0].dtype.is_decimal():
            return self._typed(field, columns[0], TEXT)
        return reduce(lambda a, b: a + "\x1f" + b, (self._ids(field, each) for each in columns))

    def _numbers(self, field: Field, values: pl.Series) -> pl.Series:
        parsed, unparsed = parse_numbers(self._flat(field, values), self.source.decimal_comma)
        if unparsed.any():
            marked = re.fullmatch(r"[-+\d\s]*[.,][\d.,\s%]*", str(values.filter(unparsed)[0]))
            remedy = _IN_DOUBT if marked else _NOT_A_NUMBER
            self._refuse(field, unparsed, "the value is not a number", remedy)
        return parsed

    def _ids(self, field: Field, values: pl.Series) -> pl.Series:
        remedy = "It has been through a float, as in a spreadsheet. Export ids as text."
        rounded = rounded_ids(self._flat(field, values))
        self._refuse(field, rounded, "the id has lost its last digits", remedy)
        return parse_ids(values, padded=self.source.text)

    def _typed(self, field: Field, values: pl.Series, dtype: pl.DataType) -> pl.Series:
        if dtype == TEXT:
            return parse_labels(self._flat(field, values), padded=self.source.text)
        if dtype == TIME:
            times, unparsed = parse_times(self._flat(field, values))
            remedy = "Write dates as 2024-01-31 09:30:00."
            self._refuse(field, unparsed, "the value is not a date", remedy)
            return times
        if dtype.is_nested():
            return values
        if dtype.is_integer():  # never through a float, which would round a long id
            whole = parse_labels(values) if values.dtype == pl.String else values
            whole = whole.cast(dtype, strict=False)
            if whole.null_count() > values.null_count():
                whole = whole.fill_null(self._numbers(field, values).fill_nan(None).cast(dtype))
            return whole
        if values.dtype == pl.Float32 and re.search("[<=>]", field.text):
            values = values.cast(pl.String)  # so that its 0.7 is the 0.7 in the expression
        return self._numbers(field, values).fill_nan(None).cast(dtype)

    def _flat(self, field: Field, values: pl.Series) -> pl.Series:
        if values.dtype.is_nested() or values.dtype.is_object():
            remedy = "Name a column of numbers or text. A struct's fields are COLUMN.FIELD."
            self.reject(self.origins[0], field, f"it holds a {values.dtype.base_type()}", remedy)
        return values

    def _refuse(self, field: Field, rows: pl.Series, problem: str, remedy: str) -> None:
        if rows.any():
            self.reject(self.origins.filter(rows)[0], field, problem, remedy)
