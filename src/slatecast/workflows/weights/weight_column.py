"""Where the uncapped weights wait until the cap is chosen, and how they then join the log."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from slatecast.arrays import Floats
from slatecast.data.batch import Batch
from slatecast.data.inputs import Inputs
from slatecast.workflows.extended_table import Column, added, check_new, id_columns, write

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from slatecast.engines.spark.frames import Frame

_Compute = Callable[[Batch], Floats]


class OnDisk:
    """For a log that this process reads, though a cluster may compute its weights."""

    def __init__(self, name: str, inputs: Inputs) -> None:
        self._inputs, self._column = inputs, Column(name, inputs.table)
        #: Takes each batch's weights as it is read, unless that happens on a cluster.
        self.while_reading = None if inputs.table.cluster else self._column

    def complete(self, compute: _Compute) -> None:
        """Get the weights, if reading did not leave them here."""
        if self.while_reading is None:
            from slatecast.engines.spark.columns import Values

            for origins, values in Values(self._inputs.open(), compute):
                self._column.put(origins, values)

    def sums(self, cap: float) -> Floats:
        return self._column.sums(cap)

    def added(self, cap: float, mean: float) -> pl.DataFrame:
        return added(self._column, id_columns(self._inputs), partial(_scaled, cap, mean)).collect()

    def write(self, draft: Path, cap: float, mean: float) -> None:
        write(self._column, draft, id_columns(self._inputs), partial(_scaled, cap, mean))

    def close(self) -> None:
        self._column.close()


class OnSpark:
    """For a log that Spark reads. Its weights never leave the cluster."""

    while_reading = None

    def __init__(self, name: str, inputs: Inputs, pinned: "Frame") -> None:
        self._name, self._inputs, self._pinned = name, inputs, pinned

    def complete(self, compute: _Compute) -> None:
        from slatecast.engines.spark.columns import Values

        self._values = Values(self._inputs.open(), compute)

    def sums(self, cap: float) -> Floats:
        return self._values.sums(cap)

    def added(self, cap: float, mean: float) -> "DataFrame":
        return self._values.beside(self._pinned, self._name, cap, mean)

    def write(self, folder: str | os.PathLike[str], cap: float, mean: float) -> None:
        from slatecast.engines.spark.columns import write_parquet

        write_parquet(self.added(cap, mean), folder)

    def close(self) -> None:
        """The frame that `added` returned still needs the cluster's copy."""


WeightColumn = OnDisk | OnSpark


def new_column(name: str, inputs: Inputs) -> WeightColumn:
    if inputs.table.cluster:
        from slatecast.engines.spark.columns import pinned

        check_new(name, inputs.table)  # before the log is copied
        if frame := pinned(inputs.table):
            return OnSpark(name, inputs, frame)
    return OnDisk(name, inputs)


def _scaled(cap: float, mean: float, uncapped: pl.Series) -> pl.Series:
    return uncapped.clip(upper_bound=cap) / mean
