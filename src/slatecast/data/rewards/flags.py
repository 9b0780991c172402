"""Columns that may say that a row of a table of events is no event."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from slatecast.data.columns.parsing import is_placeholder, parse_labels, parse_numbers
from slatecast.data.columns.table import Table
from slatecast.data.fields import Kind
from slatecast.errors import InputError

_SAMPLED, _MOST_KINDS = 10_000, 20
#: Names of columns that describe the visitor, and of those that may hold a kind of event as a code.
_OF_VISITOR = re.compile(
    r"user|session|query|device|platform|browser|^os$|country|region|city|market|lang|locale"
)
_OF_KIND = re.compile(r"(type|kind|status|event|label)(_?(id|code|name))?$|^event_?(code|name)$")


def refuse_flags(table: Table, columns: Sequence[str]) -> None:
    """Each row is about to count as an event, so none of these columns may cast doubt on that."""
    names = [name for name in columns if table.is_flat(name) and not _OF_VISITOR.search(name)]
    counts = {name: Counter[str | None]() for name in names}
    rows = 0
    fields = [table.field(name, Kind.LABEL, "--reward") for name in names]
    for cells in table.cells(fields) if names else ():
        rows += (size := min(len(cells.origins), _SAMPLED))
        for name in names:
            labels = parse_labels(cells.raw[name].sample(size, seed=0)).alias("label")
            labels = labels.set(is_placeholder(labels), None)
            counts[name].update(dict(labels.value_counts(sort=True).head(_MOST_KINDS + 1).rows()))
    for name in names:
        if reward := _reward(table.columns[name], counts[name], rows):
            quoted = f'"{reward}"' if "'" in reward and '"' not in reward else shlex.quote(reward)
            raise InputError(
                f"{table.name} has no reward column, so each row would count as an event, whatever "
                f"{table.columns[name]!r} says.\nSay what a row earns, as in --reward {quoted}, "
                "or count every row with --reward 1. If the column is a key by another name, "
                "pass --rewards-column item=COLUMN."
            )


def _reward(name: str, counts: Counter[str | None], rows: int) -> str | None:
    """The reward that the column would give, if it may be a flag. `counts` has its commonest."""
    blanks = counts.pop(None, 0)
    labels, column = sorted(map(str, counts)), name if name.isidentifier() else f'"{name}"'
    if not labels:
        return None
    parsed, unparsed = parse_numbers(pl.Series(labels))
    if not unparsed.any():
        numbers, times = parsed.to_numpy(), np.array([counts[label] for label in labels])
        is_flag = np.isin(numbers, [-1, 0, 1]).all() and (numbers < 1).any()
        if blanks or is_flag or 2 * times[numbers == 0].sum() > rows:
            return f"coalesce({column}, 0)" if blanks else name
    are_words = not any(re.search(r"\d", label) for label in labels)
    are_codes = _OF_KIND.search(name.casefold()) or (len(labels) == 2 and len("".join(labels)) == 2)
    if 1 < len(labels) <= _MOST_KINDS and (are_words or are_codes):
        rarest = min(labels, key=counts.__getitem__).replace("'", "''")
        return f"coalesce({column}, '') = '{rarest}'" if blanks else f"{column} = '{rarest}'"
    return f"nullif({column}, '') IS NOT NULL" if blanks else None
