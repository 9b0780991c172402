"""Keeping the requests that meet a condition."""

from dataclasses import replace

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
        for column in columns:
            if len(cut := runs.changes(column.key)):
                problem = "what it reads differs within this request"
                table.reject(runs.rows[ORIGIN][int(cut.min())], condition, problem, _REMEDY)
        return {"kept": int(runs.rows[condition.key].eq(1).sum()), "all": runs.rows.height}

    counts = count(table, [condition, *columns], rows_of, request if columns else None)
    if not counts["kept"]:
        raise InputError(
            f"--where {condition.text!r} is true for none of the {counts['all']:,} rows of "
            f"{table.name}.\nText goes in single quotes, and its letter case matters."
        )
    left_out = counts["all"] - counts["kept"]
    return replace(table, condition=condition, counted=counts["kept"], left_out=left_out)
