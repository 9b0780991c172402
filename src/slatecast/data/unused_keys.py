"""Columns that may divide a candidates table into lists, though nobody named them."""

import re
import shlex
from collections.abc import Sequence

import numpy as np
import polars as pl

from slatecast.data.candidates import CandidateTable
from slatecast.data.columns.table import Table
from slatecast.data.fields import Field, Kind, columns_of
from slatecast.data.grouping.passes import count
from slatecast.data.grouping.runs import Runs
from slatecast.data.roles import Roles
from slatecast.errors import InputError

_OF_ITEM = re.compile(r"^item_|price$")


def refuse_unused_keys(
    log: Table, roles: Roles, spec: CandidateTable, used: Sequence[Field]
) -> None:
    """A column of both tables may be a key if it splits the candidates, but never a slate."""
    taken = [*used, *spec.keys, *(field for field in roles.fields if field is not roles.user)]
    free = (log.columns.keys() & spec.table.columns.keys()) - {""}
    free -= columns_of(taken)
    names = [name for name in sorted(free) if log.is_flat(name) and spec.table.is_flat(name)]
    names = [name for name in names if not _OF_ITEM.search(name)]
    labels = {log.field(name, Kind.LABEL, "--query"): _labels(spec, name) for name in names}
    labels = {field: found for field, found in labels.items() if len(found)}

    def signs(runs: Runs) -> dict[tuple[str, str], float]:
        found: dict[tuple[str, str], float] = {}
        for field, offered in labels.items():
            is_offered = runs.rows[field.key].cast(pl.String).is_in(offered.implode())
            found[field.key, "varies"] = len(runs.changes(field.key))
            found[field.key, "matches"] = 2 * int(is_offered.sum()) - len(is_offered)
        return found

    seen = count(log, [*labels], signs, roles.request) if labels else {}
    if keys := [f.text for f in labels if not seen[f.key, "varies"] and seen[f.key, "matches"] > 0]:
        known = [roles.query.text] if roles.query and spec.query else []
        raise InputError(
            f"{log.name} and {spec.table.name} both have a column {keys[0]!r}, which may say "
            "what each request chose among.\n"
            f"If it does, pass --query {shlex.quote(','.join([*known, keys[0]]))}. If it only "
            f"describes the item, pass --query {shlex.quote((known or ['none'])[0])}."
        )


def _labels(spec: CandidateTable, name: str) -> pl.Series:
    """Its values, if it would leave more lists, with a choice in them. A fraction is no key."""
    field, lists = spec.table.field(name, Kind.LABEL, "--query"), spec.keys[:-1]
    rows = pl.concat(spec.table.chunks([*lists, field]))
    labels, keys = rows[field.key].unique().cast(pl.String), [each.key for each in lists]
    numbers = labels.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    splits = (rows.n_unique(keys) if keys else 1) < rows.n_unique([*keys, field.key]) < rows.height
    return labels if splits and not np.any(numbers % 1 > 0) else labels.clear()
