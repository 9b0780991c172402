"""Users' SQL expressions, as Polars expressions on one row at a time."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import islice, product

import polars as pl

from slatecast.errors import InputError, printable

_LONGEST = 2_000
_DECIMAL = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.])(\d+\.\d*|\.\d+)(?![\w.])""")
_USER = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.])(user)(?![\w.])""", re.IGNORECASE)
_TIME = re.compile(
    r"(?:\b(?:date|timestamp)\s*)?'(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:\d\d(?:\.\d+)?)?Z?)?'",
    re.IGNORECASE,
)
_MOST_TRIALS = 256


@cache
def parse_sql(text: str) -> pl.Expr | None:
    """None if the text is not SQL."""
    if len(text) > _LONGEST:
        raise InputError(f"An expression may have at most {_LONGEST:,} characters.")
    # Polars reads 1.0 as a decimal, and rounds 1.0 / 34 to 7 places. 1.0e0 is a float.
    floats = _DECIMAL.sub(lambda m: f"{m[1]}e0" if m[1] else m[0], text)
    # SQL reserves the name that one of the roles has by default.
    floats = _USER.sub(lambda m: f'"{m[1]}"' if m[1] else m[0], floats)
    # Polars compares no date with text, so every date is made a timestamp.
    floats = _TIME.sub(lambda m: f"TIMESTAMP '{m[1]} {m[2] or '00:00'}{m[3] or ':00'}'", floats)
    try:
        expression = pl.sql_expr(floats)
    except pl.exceptions.PolarsError:
        return None
    # SQL reads a misspelt two-word name, `click rate`, as `click AS rate`.
    bare = expression.meta.undo_aliases()
    return None if bare.meta.is_column() and not expression.meta.is_column() else expression


def has_time(text: str) -> bool:
    return _TIME.search(text) is not None


def dated(text: str, column: str) -> bool:
    """Whether the column is compared with a date. Polars would let a number be, to no sense."""
    name, time, sign = _name(column), _TIME.pattern, r"\s*([<>=!]+|(not\s+)?(between|in\s*\())\s*"
    return re.search(f"{name}{sign}{time}|{time}{sign}{name}", text, re.IGNORECASE) is not None


def _name(column: str) -> str:
    return rf'"?(?<!\w){re.escape(column)}(?!\w)"?'


def equated(text: str, column: str) -> bool:
    """Whether the expression asks only if the column is the same as something, as of an id."""
    name = _name(column)
    tests = rf"{name}\s*(=|!=|<>|(not\s+)?(in|i?like)\b)|((?<![<>])=|<>|,)\s*{name}\s*(?![-+*/ ])"
    return re.search(tests, text, re.IGNORECASE) is not None


def fitting(text: str, readings: Mapping[str, Sequence[pl.DataType]]) -> dict[str, pl.DataType]:
    """A type for each column with which the expression works. Each lists its likeliest first."""
    ranks = islice(product(*(range(len(types)) for types in readings.values())), _MOST_TRIALS)
    trials = [
        {name: types[n] for (name, types), n in zip(readings.items(), rank, strict=True)}
        for rank in sorted(ranks, key=sum)
    ]
    for types in trials:
        try:
            evaluate_sql(text, {c: pl.Series([None], dtype=t) for c, t in types.items()}, 1)
        except InputError:
            continue
        return types
    return trials[0]


def evaluate_sql(text: str, columns: Mapping[str, pl.Series], height: int) -> pl.Series:
    """`columns` are by the names that the expression uses."""
    expression = parse_sql(text)
    assert expression is not None
    frame = pl.DataFrame({**columns, "": pl.repeat(None, height, eager=True)})
    try:
        if not expression.meta.is_row_separable(schema=frame.schema):
            raise InputError(
                f"The expression {text!r} looks across rows.\n"
                "An expression sees one row at a time: add its result to the table as a column."
            )
        return frame.with_columns(expression.alias("")).get_column("")
    except pl.exceptions.PolarsError as error:
        cause = printable(str(error).partition("\n")[0])
        raise InputError(f"The expression {text!r} fails: {cause}.") from None
