"""Keeping the ids of users and requests out of a tally."""

from collections.abc import Collection, Iterable, Iterator

import sqlglot
from sqlglot import exp

from slatecast.data.fields import Field
from slatecast.data.names import fold
from slatecast.errors import InputError

_HIDDEN = "…"


def without_ids(condition: str | None, ids: Collection[str]) -> str | None:
    """`--where`, less the values with which it compares the columns `ids`."""
    if not condition or not any(name in fold(condition) for name in ids):
        return condition
    if (tree := _parsed(condition)) is None:
        return _HIDDEN
    comparisons = [*_comparisons(tree, ids)]
    for comparison in comparisons:
        for listing in comparison.find_all(exp.In):  # so that a list of users may grow
            listing.set("expressions", listing.expressions[:1])
        for value in [*comparison.find_all(exp.Literal)]:
            value.replace(exp.Literal.string(_HIDDEN))
    return tree.sql(comments=False) if comparisons else condition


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
            tree = _parsed(field.text)
            # A remainder, as in `user % 2 = 0`, picks a group and names nobody.
            if tree is None or any(
                each.find(exp.Literal) and not each.find(exp.Mod)
                for each in _comparisons(tree, ids)
            ):
                raise InputError(
                    f"{field.text!r} names users or requests, and a saved tally never does.\n"
                    "Leave them out with --where, or add the expression to the table as a column."
                )


def _parsed(text: str) -> exp.Expression | None:
    try:
        return sqlglot.condition(text)
    except sqlglot.errors.SqlglotError:
        return None


def _comparisons(tree: exp.Expression, ids: Collection[str]) -> Iterator[exp.Expression]:
    """Around each id column, the largest part that has no AND, OR or THEN above the column."""
    for column in [*tree.find_all(exp.Column)]:
        if any(fold(part.name) in ids for part in column.parts):
            part: exp.Expression = column
            while part.parent and not isinstance(part.parent, exp.Connector | exp.If):
                part = part.parent
            yield part
