"""Keeping the ids of users and requests out of a tally."""

from collections.abc import Collection, Iterable

from slatecast.data.columns.expressions import parse_sql
from slatecast.data.fields import Field
from slatecast.data.names import fold
from slatecast.errors import InputError


def without_ids(condition: str | None, ids: Collection[str]) -> str | None:
    """`--where`, less the values with which it compares the columns `ids`."""
    parsed = parse_sql(condition) if condition else None
    if not condition or not parsed or set(ids).isdisjoint(map(fold, parsed.columns)):
        return condition
    from slatecast.data.columns.sql import without_values

    return without_values(condition, ids)


def refuse_ids(kept: Iterable[Field], computed: Iterable[Field], ids: Collection[str]) -> None:
    """A tally has the values of the `kept` fields, and the text of those that are `computed`."""
    for field in kept:
        if not set(ids).isdisjoint(field.columns):
            raise InputError(
                f"The column {field.text!r} holds the ids of users or requests, and a saved tally "
                "never does.\nLeave it out of --context, --features and by=…"
            )
    for field in computed:
        if field.is_expression and not set(ids).isdisjoint(field.columns):
            from slatecast.data.columns.sql import names_values

            if names_values(field.text, ids):
                raise InputError(
                    f"{field.text!r} names users or requests, and a saved tally never does.\n"
                    "Leave them out with --where, or add the expression to the table as a column."
                )
