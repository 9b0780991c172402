"""A value for each row of a log, computed on Spark and joined back to its frame."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.data.columns.table import Table
from slatecast.data.grouping.ordering import Group
from slatecast.data.log import Log
from slatecast.data.readers.files import named_format
from slatecast.engines.local import BATCH_ROWS
from slatecast.engines.spark.cluster import Spark, frame_of
from slatecast.engines.spark.frames import Frame, fetched
from slatecast.engines.spark.session import explained
from slatecast.errors import InputError
from slatecast.output import joins_input
from slatecast.urls import is_url, redacted


class Values:
    """They stay on the cluster, each beside the origin of its row."""

    def __init__(self, log: Log, compute: Callable[[Batch], Floats]) -> None:
        def work(group: Group) -> pa.RecordBatch:
            with np.errstate(all="ignore"):
                found = [each.by_row(compute(each)) for each in log.batches(group, BATCH_ROWS)]
            return pa.record_batch(
                [*map(np.concatenate, zip(*found, strict=True))], ["origin", "v"]
            )

        assert isinstance(log.table.cluster, Spark)
        log.settle()
        self._rows = log.table.cluster.rows(log.streams, work, "origin long, v double")

    def __iter__(self) -> Iterator[tuple[Ints, Floats]]:
        with explained():
            for batch in fetched(self._rows):
                yield batch["origin"].to_numpy(), batch["v"].to_numpy()

    def sums(self, cap: float) -> Floats:
        """Of the capped values, and of their squares."""
        kept = sql.least("v", sql.lit(cap))
        with explained():
            return np.array(self._rows.agg(sql.sum(kept), sql.sum(kept * kept)).collect()[0], float)

    def named(self, name: str) -> DataFrame:
        return self._rows.withColumnRenamed("v", name)


def beside(pinned: Frame, columns: Mapping[str, Values], cap: float, unit: float) -> DataFrame:
    """The frame as it was given, and then the columns. The last is capped, and in this unit."""
    joined, name = pinned.data, ""
    for number, values in enumerate(columns.values()):
        joined = joined.join(values.named(name := f"v{number}"), "origin")
    joined = joined.withColumn(name, sql.least(name, sql.lit(cap)) / unit)
    return joined.drop("origin").toDF(*pinned.given.columns, *columns)


def pinned(table: Table) -> Frame | None:
    """The table's Spark frame, if it has one, with rows that can be found again."""
    frame = frame_of(table)
    if frame and table.lists_spread:
        raise InputError(
            f"{table.name} has lists, and on Spark weights needs a row for each shown item.\n"
            "Spread them first, with arrays_zip and posexplode."
        )
    if frame:
        frame.pin()
    return frame


def check_folder(output: str | os.PathLike[str], inputs: Iterable[str]) -> None:
    """Refuse, before the work, a name for one file, or a folder that an input would take in."""
    name = os.fspath(output)
    if named_format(Path(name)) not in (None, "parquet"):
        raise InputError(f"{name!r}: Spark writes a folder of Parquet files.\nName a new folder.")

    def whole(path: str) -> str:
        path = re.sub("^file:(//)?", "", path)
        return path.rstrip("/") if is_url(path) else str(Path(path).expanduser().resolve())

    above = [*accumulate(whole(name).split("/"), "{}/{}".format)]
    for given in inputs:
        if any(fnmatchcase(each, whole(given)) for each in above):
            raise joins_input(repr(name), given)


def write_parquet(rows: DataFrame, output: str | os.PathLike[str]) -> None:
    """A new folder of parts. Spark commits all of them or none, and replaces nothing."""
    target = os.fspath(output) if is_url(output) else f"file:{Path(output).absolute()}"
    with explained(f"{redacted(os.fspath(output))!r} cannot be written", "Name a new folder."):
        rows.write.mode("errorifexists").parquet(target)
