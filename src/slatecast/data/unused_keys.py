"""Columns that may divide a candidates table into lists, though nobody named them."""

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


def refuse_unused_keys(
    log: Table, roles: Roles, spec: CandidateTable, used: Sequence[Field]
) -> None:
    """A column of both tables may be a key if it splits the candidates, but never a slate."""
    taken = [*used, *spec.keys, *(field for field in roles.fields if field is not roles.user)]
    free = (log.columns.keys() & spec.table.columns.keys()) - {""}
    free -= columns_of(taken)
    names = [name for name in sorted(free) if log.is_flat(name) and spec.table.is_flat(name)]
    splitting = [log.field(name, Kind.LABEL, "--query") for name in names if _splits(spec, name)]

    def varying(runs: Runs) -> dict[str, int]:
        return {field.key: len(runs.changes(field.key)) for field in splitting}

    varies = count(log, splitting, varying, roles.request) if splitting else {}
    if keys := [field.text for field in splitting if not varies[field.key]]:
        known = [roles.query.text] if roles.query and spec.query else []
        raise InputError(
            f"{log.name} and {spec.table.name} both have a column {keys[0]!r}, which may say "
            "what each request chose among.\n"
            f"If it does, pass --query {shlex.quote(','.join([*known, keys[0]]))}. If it only "
            f"describes the item, pass --query {shlex.quote((known or ['none'])[0])}."
        )


def _splits(spec: CandidateTable, name: str) -> bool:
    """Whether it would leave more lists, with a choice in them. A fraction is no key."""
    field, lists = spec.table.field(name, Kind.LABEL, "--query"), spec.keys[:-1]
    rows = pl.concat(spec.table.chunks([*lists, field]))
    numbers = rows[field.key].cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    keys = [each.key for each in lists]
    before = rows.n_unique(keys) if keys else 1
    return before < rows.n_unique([*keys, field.key]) < rows.height and not np.any(numbers % 1 > 0)
