"""Tables whose folders hold superseded files. The current rows of each are `rows`."""

import polars as pl


def delta(location, rows):
    from deltalake import DeltaTable, write_deltalake

    write_deltalake(location, rows.with_columns(reward=1.0).to_arrow(), partition_by="market")
    write_deltalake(location, rows[:100].to_arrow(), mode="overwrite")
    write_deltalake(location, rows[100:].to_arrow(), mode="append")
    DeltaTable(location).optimize.compact()


def iceberg(location, rows, **properties):
    from pyiceberg.catalog.memory import InMemoryCatalog

    catalog = InMemoryCatalog("test", warehouse=location, **properties)
    catalog.create_namespace("logs")
    table = catalog.create_table("logs.shown", rows.to_arrow().schema, location)
    with table.update_spec() as spec:
        spec.add_identity("market")
    table.append(rows.with_columns(reward=pl.lit(1.0)).to_arrow())
    table.overwrite(rows.to_arrow())
    return table
