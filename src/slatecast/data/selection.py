"""Keeping the requests that meet a condition."""

from dataclasses import replace

import numpy as np

from slatecast.data.columns.table import ORIGIN, Table
from slatecast.data.fields import Field, Kind
from slatecast.data.grouping.passes import count
from slatecast.data.grouping.runs import Runs
from slatecast.errors import InputError

_REMEDY = (
    "--where keeps or leaves whole requests, by what was known before the slate was chosen: "
    "use another column."
)


def selected(table: Table, condition: Field, request: Field | None) -> Table:
    """The rows that meet the condition, which must not cut a slate."""
    read = [table.field(name, Kind.LABEL, "--where") for name in condition.columns]
    columns = read if request else []

    def rows_of(runs: Runs) -> dict[str, int]:
        rows = runs.at(np.arange(runs.offsets[-1]))
        if columns:
            values = runs.rows.select(c.key for c in columns).hash_rows().to_numpy()[rows]
            if (cut := values != values[runs.offsets[:-1]].repeat(runs.sizes)).any():
                origin = runs.rows.get_column(ORIGIN)[int(rows[cut].min())]
                problem = "what it reads differs within this request"
                table.reject(origin, condition, problem, _REMEDY)
        met = runs.rows.get_column(condition.key).to_numpy()[rows] == 1
        return {"kept": int(met.sum()), "all": len(rows)}

    counts = count(table, [condition, *columns], rows_of, request if columns else None)
    if not counts["kept"]:
        raise InputError(
            f"--where {condition.text!r} is true for none of the {counts['all']:,} rows of "
            f"{table.name}.\nText goes in single quotes, and its letter case matters."
        )
    left_out = counts["all"] - counts["kept"]
    return replace(table, condition=condition, counted=counts["kept"], left_out=left_out)
