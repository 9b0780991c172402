"""A chunk's cells, as the values of fields."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NoReturn

import numpy as np
import polars as pl

from slatecast.data.columns.casts import casts, constant, written_otherwise
from slatecast.data.columns.column_types import TEXT, TIME, ColumnType
from slatecast.data.columns.expressions import parse_sql
from slatecast.data.columns.parsing import (
    are_plain_ids,
    is_placeholder,
    parse_ids,
    parse_labels,
    parse_numbers,
    parse_times,
    rounded_ids,
)
from slatecast.data.columns.steps import Operand, Step, Use
from slatecast.data.fields import CARDS, LARGEST, Field, Kind, faults
from slatecast.data.names import fold
from slatecast.data.readers.source import Source
from slatecast.errors import InputError, printable

_NIL_UUID = "00000000-0000-0000-0000-000000000000"
_NOBODY = ("-1", "-1.0", "unknown", "anon", "anonymous", "guest", "(not set)", _NIL_UUID)
_NOT_A_NUMBER = "Write numbers plainly, like 1234.5, and remove rows of totals or units."
_IN_DOUBT = (
    "A point or a comma in it may mark decimals or thousands. Write numbers without thousands "
    "separators, and with one decimal mark throughout the file."
)
_ONE_FORM = (
    "Write it in the expression as the table does. To compare text, use CAST(COLUMN AS TEXT)."
)
_NOT_A_DATE = (
    "Write dates as 2024-01-31 09:30:00, or say how they are written, as in "
    "strptime(COLUMN, '%d/%m/%Y'). For other values, use CAST(COLUMN AS DOUBLE) or AS TEXT."
)


@dataclass(frozen=True)
class Cells:
    #: Columns as the source holds them, by their folded names.
    raw: Mapping[str, pl.Series]
    origins: pl.Series
    source: Source
    #: What a column holds in the whole table.
    type_of: Callable[[str], ColumnType]
    reject: Callable[[int, Field, str, str], NoReturn]

    def filter(self, kept: pl.Series) -> "Cells":
        raw = {name: column.filter(kept) for name, column in self.raw.items()}
        return replace(self, raw=raw, origins=self.origins.filter(kept))

    def checked(self, field: Field) -> pl.Series:
        """Its values, if they keep the rules of their kind."""
        values = self.values(field)
        if field.kind is Kind.SCORE:
            values = _masked(values.fill_null(-np.inf) if values.null_count() else values, -np.inf)
        elif field.optional and field.kind is not Kind.ID:
            values = _masked(values, np.nan) if field.is_numeric else _without_nobody(values)
        for rows, problem, remedy in faults(field, values):
            self.reject(self.origins[int(rows.argmax())], field, problem, remedy)
        return values

    def values(self, field: Field) -> pl.Series:
        if field.is_expression:
            return self._numbers(field, self._evaluated(field))
        columns = [self.raw[column] for column in field.columns]
        if field.is_grid:
            shelves, cards = (self._coordinates(field, each) for each in columns)
            return shelves * CARDS + cards
        if field.is_numeric:
            return self._numbers(field, columns[0])
        if field.whole:
            return columns[0].cast(pl.Int64)
        if field.kind is Kind.LABEL and len(columns) == 1 and not columns[0].dtype.is_decimal():
            return self._cast(field, columns[0], TEXT)
        return reduce(lambda a, b: a + "\x1f" + b, (self._ids(field, each) for each in columns))

    def _evaluated(self, field: Field) -> pl.Series:
        expression, height = parse_sql(field.text), self.origins.len()
        assert expression is not None
        results: dict[int, pl.Series] = {}
        parsed: dict[tuple[str, pl.DataType], pl.Series] = {}

        def held(operand: Operand) -> ColumnType:
            if operand.column:
                return self.type_of(fold(operand.text))
            is_result = operand.step is not None
            values = results[operand.step or 0] if is_result else pl.Series([operand.constant])
            return ColumnType.of(values.dtype)

        def cast(
            operand: Operand, dtype: pl.DataType, group: Sequence[Operand]
        ) -> pl.Series | pl.Expr:
            if operand.step is not None:
                result = results.pop(operand.step)
                return result if result.dtype == dtype else self._cast(field, result, dtype)
            if not operand.column:
                return constant(operand, dtype, tuple(group))
            if (key := (fold(operand.text), dtype)) not in parsed:
                parsed[key] = self._cast(field, self.raw[key[0]], dtype)
            return parsed[key]

        def operands(use: Use, group: Sequence[Operand]) -> list[pl.Series | pl.Expr]:
            dtypes = casts(use, tuple((each, held(each)) for each in group))
            pairs = zip(group, dtypes, strict=True)
            found = [cast(each, dtype, group).alias(each.name) for each, dtype in pairs]
            for cells in found:
                if isinstance(cells, pl.Series):
                    self._check_form(field, cells, use, group)
            return found

        for number, step in enumerate(expression.steps):
            columns = [each for use, group in step.operands for each in operands(use, group)]
            results[number] = _run(
                step, pl.DataFrame(height=height).with_columns(columns), field.text
            )
        return results[len(expression.steps) - 1]

    def _check_form(
        self, field: Field, cells: pl.Series, use: Use, group: Sequence[Operand]
    ) -> None:
        for text, wrong in written_otherwise(use, group, cells.dtype):
            problem = f"the value is written in another form than {text!r}"
            self._refuse(field, cells.to_frame().select(wrong).to_series(), problem, _ONE_FORM)

    def _numbers(self, field: Field, values: pl.Series) -> pl.Series:
        parsed, unparsed = parse_numbers(self._flat(field, values), self.source.decimal_comma)
        if unparsed.any():
            marked = re.fullmatch(r"[-+\d\s]*[.,][\d.,\s%]*", str(values.filter(unparsed)[0]))
            remedy = _IN_DOUBT if marked else _NOT_A_NUMBER
            self._refuse(field, unparsed, "the value is not a number", remedy)
        return parsed

    def _coordinates(self, field: Field, values: pl.Series) -> pl.Series:
        numbers = self._numbers(field, values).fill_nan(None)
        wrong = ((numbers < 0) | (numbers >= CARDS) | (numbers != numbers.floor())).fill_null(False)
        problem = f"a shelf or a card is not a whole number from 0 to {CARDS - 1}"
        self._refuse(field, wrong, problem, "Number each from 0 or 1, in the order of reading.")
        return numbers

    def _ids(self, field: Field, values: pl.Series) -> pl.Series:
        if are_plain_ids(values, self.source.text):
            return parse_labels(values, padded=False)
        remedy = "It has been through a float, as in a spreadsheet. Export ids as text."
        rounded = rounded_ids(self._flat(field, values))
        self._refuse(field, rounded, "the id has lost its last digits", remedy)
        return parse_ids(values, padded=self.source.text)

    def _cast(self, field: Field, values: pl.Series, dtype: pl.DataType) -> pl.Series:
        if dtype == TEXT:
            return parse_labels(self._flat(field, values), padded=self.source.text)
        if dtype == TIME:
            times, unparsed = parse_times(self._flat(field, values))
            self._refuse(field, unparsed, "the value is not a date", _NOT_A_DATE)
            return times
        if dtype.is_nested():
            return values
        if dtype.is_integer():  # never through a float, which would round a long id
            whole = parse_labels(values) if values.dtype == pl.String else values
            whole = whole.cast(dtype, strict=False)
            if whole.null_count() > values.null_count():
                whole = whole.fill_null(self._numbers(field, values).fill_nan(None).cast(dtype))
            return whole
        if values.dtype == pl.Float32 and re.search(r"(?i)[<=>]|\b(between|in)\b", field.text):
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


def _masked(values: pl.Series, mask: float) -> pl.Series:
    """The lowest float masks a score as -inf does."""
    numbers = values.to_numpy()
    return pl.Series(np.where(low, mask, numbers)) if (low := numbers < -LARGEST).any() else values


def _without_nobody(users: pl.Series) -> pl.Series:
    if users.dtype.is_integer():
        return users.replace(-1, None) if (users.to_numpy() == -1).any() else users
    found = is_placeholder(users.rle().struct.field("value"), *_NOBODY).any()  # once a request
    return users.set(is_placeholder(users, *_NOBODY), None) if found else users


def _run(step: Step, operands: pl.DataFrame, text: str) -> pl.Series:
    """NaN becomes a blank, so that it passes no comparison and `coalesce` replaces it."""
    try:
        if not step.operation.meta.is_row_separable(schema=operands.schema):
            raise InputError(
                f"The expression {text!r} looks across rows.\n"
                "An expression sees one row at a time: add its result to the table as a column."
            )
        result = operands.with_columns(result=step.operation).get_column("result")
    except pl.exceptions.PolarsError as error:
        cause = printable(str(error).partition("\n")[0])
        for operand in (each for _, group in step.operands for each in group):
            cause = re.sub(rf"\b{operand.name}\b", operand.text.replace("\\", ""), cause)
        raise InputError(f"The expression {text!r} fails: {cause}.") from None
    return result.fill_nan(None) if result.dtype.is_float() and result.is_nan().any() else result
