"""Users' SQL expressions, as Polars expressions on one row at a time."""

import re
from collections.abc import Mapping
from functools import cache

import polars as pl

from slatecast.errors import InputError, printable

_LONGEST = 2_000
_DECIMAL = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.])(\d+\.\d*|\.\d+)(?![\w.])""")


@cache
def parse_sql(text: str) -> pl.Expr | None:
    """None if the text is not SQL."""
    if len(text) > _LONGEST:
        raise InputError(f"An expression may have at most {_LONGEST:,} characters.")
    # Polars reads 1.0 as a decimal, and rounds 1.0 / 34 to 7 places. 1.0e0 is a float.
    floats = _DECIMAL.sub(lambda m: f"{m[1]}e0" if m[1] else m[0], text)
    try:
        expression = pl.sql_expr(floats)
    except pl.exceptions.PolarsError:
        return None
    # SQL reads a misspelt two-word name, `click rate`, as `click AS rate`.
    bare = expression.meta.undo_aliases()
    return None if bare.meta.is_column() and not expression.meta.is_column() else expression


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
