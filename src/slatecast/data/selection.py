"""Keeping the requests that meet a condition."""

import numpy as np
import polars as pl

from slatecast.data.fields import Field, Kind
from slatecast.data.table import ORIGIN, Table
from slatecast.errors import InputError

_REMEDY = (
    "--where keeps or leaves whole requests, by what was known before the slate was chosen: "
    "use another column."
)


def select(table: Table, condition: Field, request: Field | None) -> None:
    """Limit the table to the rows that meet the condition, which must not cut a slate."""
    columns = [table.field(name, Kind.LABEL, "--where") for name in condition.columns]
    grouped = [request, *columns] if request and columns else []
    kept, total, pairs = 0, 0, []
    for rows in table.chunks([condition, *grouped]):
        kept += int(rows.get_column(condition.key).eq(1).sum())
        total += rows.height
        if grouped:
            ids = rows.get_column(grouped[0].key).hash().to_numpy()
            values = rows.select({c.key: None for c in columns}.keys()).hash_rows().to_numpy()
            new = np.r_[True, (ids[1:] != ids[:-1]) | (values[1:] != values[:-1])]
            hashes = {"id": ids, "values": values, ORIGIN: rows.get_column(ORIGIN)}
            pairs.append(pl.DataFrame(hashes).filter(new))
    if pairs:
        ordered = pl.concat(pairs).sort("id", maintain_order=True)
        ours, before = pl.col("id", "values"), pl.col("id", "values").shift()
        same = ordered.select(ours == before)
        if (cut := same.get_column("id") & ~same.get_column("values")).any():
            origin = ordered.get_column(ORIGIN).filter(cut).sort()[0]
            table.reject(origin, condition, "what it reads differs within this request", _REMEDY)
    if not kept:
        raise InputError(
            f"--where {condition.text!r} is true for none of the {total:,} rows of {table.name}.\n"
            "Text goes in single quotes, and its letter case matters."
        )
    table.condition, table.height = condition, kept
    table.left_out = total - kept
