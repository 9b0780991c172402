"""The type in which each operand of an expression is used.

A comparison means what its author meant, or is refused: nothing that may be a date or a number is
ordered as text.
"""

import calendar
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import polars as pl

from slatecast.data.columns.column_types import NUMBER, TEXT, TIME, TRUTH, WHOLE, ColumnType
from slatecast.data.columns.parsing import parse_numbers, parse_times
from slatecast.data.columns.steps import Operand, Use
from slatecast.errors import InputError

_FIXED = {Use.TRUTH: TRUTH, Use.TEXT: TEXT, Use.TIME: TIME}
_CALENDAR = calendar.month_name, calendar.month_abbr, calendar.day_name, calendar.day_abbr
_WHOLE = re.compile(r"\s*-?\d{1,38}\s*")
#: Months, weeks, quarters and times of day sort as text, where all are written alike.
_SORTABLE = re.compile(r"\d{4}(-\d\d|-?W\d\d|-?Q\d)|\d\d:\d\d(:\d\d)?")
_COMPACT_DATE = re.compile(r"20\d\d(0[1-9]|1[0-2])[0-3]\d")
_YEAR_LAST = re.compile(r"0?(\d\d?)[-/.]0?(\d\d?)[-/.](\d{4})")

_Typed = tuple[tuple[Operand, ColumnType], ...]


@lru_cache(maxsize=4_096)  # every chunk asks the same
def casts(use: Use, operands: _Typed) -> list[pl.DataType]:
    """`operands` come with the types that they hold."""
    held = [found.dtype for _, found in operands]
    if use in _FIXED:
        return [_FIXED[use]] * len(held)
    if use is Use.ANY or any(dtype.is_nested() for dtype in held):
        return held
    shared: pl.DataType
    if use is Use.NUMBER:
        shared = NUMBER
    elif TIME in held or any(_is_time(each.constant) for each, _ in operands):
        shared = TIME
    elif use is Use.SUM:
        shared = NUMBER
    else:
        shared = _alike(operands) if use is Use.ALIKE else _ordered(operands)
    if shared != NUMBER:
        return [shared] * len(held)
    return [
        found.dtype if found.dtype.is_integer() else WHOLE[1] if _is_whole(each) else NUMBER
        for each, found in operands
    ]


@lru_cache(maxsize=4_096)
def constant(operand: Operand, dtype: pl.DataType, others: tuple[Operand, ...]) -> pl.Expr:
    is_int = type(operand.constant) is int
    value = pl.Series([operand.constant], dtype=WHOLE[1] if is_int else None)
    if dtype == TIME:
        wrong = (value := parse_times(value)[0]).is_null()
    elif dtype == TEXT or value.dtype != TEXT or _is_whole(operand):
        wrong = pl.Series([False])
    else:
        value, wrong = parse_numbers(value)
    if wrong.any():
        what = (
            "date: write one as '2024-01-31'" if dtype == TIME else "number, and not TRUE or FALSE"
        )
        name = _named(others, "The expression")
        raise InputError(f"{name} is used with {operand.text}, which is no {what}.")
    return pl.lit(value.cast(dtype).item(), dtype)


def written_otherwise(
    use: Use, operands: Sequence[Operand], dtype: pl.DataType
) -> Iterator[tuple[str, pl.Expr]]:
    """For each constant of a comparison in `dtype`, the cells for which that would mislead."""
    texts = [str(each.constant) for each in operands if each.constant is not None]
    cell, is_ordered = pl.first(), use is Use.ORDERED
    if use not in (Use.ALIKE, Use.ORDERED) or any(each.cast_to_text for each in operands):
        return
    for text in texts:
        if dtype != TEXT:
            if is_ordered and dtype.is_numeric() and _COMPACT_DATE.fullmatch(text):
                yield text, cell >= 10**9  # seconds since 1970, or a date with its hour
        elif is_ordered and _SORTABLE.fullmatch(text):
            yield text, cell.str.replace_all(r"\d", "0") != re.sub(r"\d", "0", text)
        elif text.lower() in ("true", "false"):
            yield text, ~cell.is_in(texts) & (cell.str.to_lowercase() == text.lower())
        elif day := _YEAR_LAST.fullmatch(text):
            first, second, year = day.groups()
            spelling = rf"^(0?{first}\D0?{second}\D({year[:2]})?{year[2:]}\b|\d{{4}}[-/]\d)"
            yield text, ~cell.is_in(texts) & cell.str.contains(spelling)


def _alike(operands: _Typed) -> pl.DataType:
    texts = [each.constant for each, _ in operands if isinstance(each.constant, str)]
    varying = [found for each, found in operands if each.constant is None]
    held = {found.dtype for _, found in operands}
    if held == {TRUTH}:
        return TRUTH
    numbers = len(varying) + len(texts) < len(operands)
    if (numbers and not texts) or (TRUTH in held and all(texts)):
        return NUMBER
    # As ids, 007 and 7 differ.
    if any(found.dtype == TEXT or found.padded for found in varying):
        return TEXT
    are_numbers = not parse_numbers(pl.Series(texts, dtype=TEXT))[0].has_nulls()
    is_padded = any(re.match(r"0\d", text) for text in texts)
    return NUMBER if are_numbers and not is_padded and (varying or numbers) else TEXT


def _ordered(operands: _Typed) -> pl.DataType:
    if any(each.cast_to_text for each, _ in operands):
        return TEXT
    texts = [each for each, _ in operands if isinstance(each.constant, str)]
    all_text = all(found.dtype == TEXT for _, found in operands)
    if all_text and not texts:
        return TIME
    if all(map(_is_whole, texts)):
        return NUMBER
    if all_text and all(_sorts(str(each.constant)) for each in texts):
        return TEXT
    name = _named([each for each, _ in operands], "VALUE")
    form = "%d.%m.%Y" if "." in texts[0].text else "%m/%d/%Y"
    raise InputError(
        f"{name} and {texts[0].text} would be ordered as text, in which 10 comes before 9.\n"
        "Write a number without quotes, and a date as '2024-01-31'. Say how any other dates are "
        f"written, as in strptime({name}, '{form}'). To order text, use CAST({name} AS TEXT)."
    )


def _is_time(constant: object) -> bool:
    return isinstance(constant, str) and not parse_times(pl.Series([constant]))[0].has_nulls()


def _is_whole(operand: Operand) -> bool:
    return isinstance(operand.constant, str) and bool(_WHOLE.fullmatch(operand.constant))


def _sorts(text: str) -> bool:
    if re.search(r"\d", text):
        return bool(_SORTABLE.fullmatch(text))
    return not (text and any(text.title() in names[:] for names in _CALENDAR))


def _named(operands: Sequence[Operand], otherwise: str) -> str:
    names = (each.text for each in operands if each.column)
    return next((name if name.isidentifier() else f'"{name}"' for name in names), otherwise)
