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

_SAMPLED, _MOST_KINDS, _NEARLY_ALL = 10_000, 20, 0.9
#: Names of columns that say what kind of event a row is, and of those that measure an outcome.
_OF_KIND = re.compile(
    r"((^|[._])(event|action|interaction|activity|feedback|response|outcome|result|label)"
    r"(_?(type|kind|name|code|status))?|^(type|kind|status))$"
)
_OF_OUTCOME = re.compile(r"click|conver[ts]|purchas|buy|bought|watch|dwell|like|engag|reward")
#: Labels that say that nothing happened. A view does only beside other kinds of event.
_NOTHING = re.compile(
    r"(?i)(^|[^a-z])(imp|impression|shown|served|skip|skipped|ignored|not)(s|[^a-z]|$)"
    r"|^(nein|non|nee|nej|nie|não|нет|off|miss)$"
)
_VIEW = re.compile(r"(?i)(^|[^a-z])(view|viewed|seen)([^a-z]|$)")


def refuse_flags(table: Table, columns: Sequence[str], log: Table) -> None:
    """Each row is about to count as an event, so none of these columns may cast doubt on that.

    One does if its name or its values say that it is a flag. If there is a row for nearly every
    row of the log, so does any that has blanks or a few labels.
    """
    names = [name for name in columns if table.is_flat(name)]
    counts = {name: Counter[str | None]() for name in names}
    fields = [table.field(name, Kind.LABEL, "--reward") for name in names]
    rows = 0
    for cells in table.cells(fields) if names else ():
        rows += (size := min(len(cells.origins), _SAMPLED))
        for name in names:
            labels = parse_labels(cells.raw[name].sample(size, seed=0)).alias("label")
            labels = labels.set(is_placeholder(labels), None)
            counts[name].update(dict(labels.value_counts(sort=True).head(_MOST_KINDS + 1).rows()))
    doubts = []
    for name in names:
        reward, is_plain = _reward(table.columns[name], counts[name], rows)
        is_named = bool(_OF_KIND.search(name) or _OF_OUTCOME.search(name))
        doubts += [(is_plain + is_named, name, reward)] if reward else []
    signs, name, reward = max(doubts, default=(0, "", ""))
    if signs or (reward and table.height >= _NEARLY_ALL * log.height):
        quoted = f'"{reward}"' if "'" in reward and '"' not in reward else shlex.quote(reward)
        raise InputError(
            f"{table.name} has no reward column, so each row would count as an event, whatever "
            f"{table.columns[name]!r} says.\nSay what a row earns, as in --reward {quoted}, "
            "or count every row with --reward 1. If the column is a key by another name, "
            "pass --rewards-column item=COLUMN."
        )


def _reward(name: str, counts: Counter[str | None], rows: int) -> tuple[str | None, bool]:
    """The reward that a column would give if it is a flag, and whether its values show that it is.

    `counts` has its commonest values.
    """
    blanks = counts.pop(None, 0)
    labels, column = sorted(map(str, counts)), name if name.isidentifier() else f'"{name}"'
    if not labels:
        return None, False
    parsed, unparsed = parse_numbers(pl.Series(labels))
    if not unparsed.any():
        numbers, times = parsed.to_numpy(), np.array([counts[label] for label in labels])
        are_truths, zeros = np.isin(numbers, [-1, 0, 1]).all(), times[numbers == 0].sum()
        if blanks or zeros or (are_truths and (numbers < 1).any()):
            return f"coalesce({column}, 0)" if blanks else name, bool(
                are_truths or 2 * zeros > rows
            )
    idle = {each for each in labels if _NOTHING.search(each) or (labels[1:] and _VIEW.search(each))}
    are_words = not any(re.search(r"\d", label) for label in labels)
    are_kinds = are_words or _OF_KIND.search(name.casefold()) or len("".join(labels)) == 2
    if idle or (are_kinds and 1 < len(labels) <= _MOST_KINDS):
        earning = min({*labels} - idle or {"click"}, key=lambda each: (counts[each], each))
        earning = earning.replace("'", "''")
        column = f"coalesce({column}, '')" if blanks else column
        return f"{column} = '{earning}'", bool(idle)
    is_mark = len(labels) == len(labels[0]) == 1
    return f"nullif({column}, '') IS NOT NULL" if blanks else None, is_mark
