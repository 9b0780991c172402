"""Users' SQL expressions."""

import re
from functools import cache

import polars as pl

from slatecast.data.columns.steps import Expression, Step
from slatecast.errors import InputError

_LONGEST = 2_000


@cache
def parse_sql(text: str) -> Expression | None:
    """None if the text is not SQL, or is a plain name."""
    if len(text) > _LONGEST:
        raise InputError(f"An expression may have at most {_LONGEST:,} characters.")
    # These spare most jobs the 0.1 s of loading the parser.
    if text.strip().isidentifier() and text.strip().lower() not in ("true", "false", "null"):
        return None
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return Expression([Step(pl.lit(float(text)))])
    from slatecast.data.columns.sql import steps_of

    return steps_of(text)
