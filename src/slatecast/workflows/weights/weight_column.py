"""Where the uncapped weights wait until the cap is chosen, and how they then join the log."""

import os
from collections.abc import Callable, Sequence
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
        self.inputs, self._columns = inputs, [Column(name, inputs.table)]

    def add(self, name: str) -> None:
        """A column before the weights."""
        self._columns.insert(0, Column(name, self.inputs.table))

    @property
    def while_reading(self) -> Sequence[Column]:
        """They take each batch's values as it is read, unless that happens on a cluster."""
        return () if self.inputs.table.cluster else self._columns

    def complete(self, *computes: _Compute) -> None:
        """Get each column's values, if reading did not leave them here."""
        if not self.while_reading:
            from slatecast.engines.spark.columns import Values

            for column, compute in zip(self._columns, computes, strict=True):
                for origins, values in Values(self.inputs.open(), compute):
                    column.put(origins, values)

    def sums(self, cap: float) -> Floats:
        return self._columns[-1].sums(cap)

    def added(self, cap: float, mean: float) -> pl.DataFrame:
        return added(self._columns, id_columns(self.inputs), partial(_scaled, cap, mean)).collect()

    def write(self, draft: Path, cap: float, mean: float) -> None:
        write(self._columns, draft, id_columns(self.inputs), partial(_scaled, cap, mean))

    def close(self) -> None:
        for column in self._columns:
            column.close()


class OnSpark:
    """For a log that Spark reads. Its weights never leave the cluster."""

    while_reading: Sequence[Column] = ()

    def __init__(self, name: str, inputs: Inputs, pinned: "Frame") -> None:
        self._names, self.inputs, self._pinned = [name], inputs, pinned

    def add(self, name: str) -> None:
        self._names.insert(0, name)

    def complete(self, *computes: _Compute) -> None:
        from slatecast.engines.spark.columns import Values

        self._values = [Values(self.inputs.open(), compute) for compute in computes]

    def sums(self, cap: float) -> Floats:
        return self._values[-1].sums(cap)

    def added(self, cap: float, mean: float) -> "DataFrame":
        from slatecast.engines.spark.columns import beside

        return beside(self._pinned, dict(zip(self._names, self._values, strict=True)), cap, mean)

    def write(self, folder: str | os.PathLike[str], cap: float, mean: float) -> None:
        from slatecast.engines.spark.columns import write_parquet

        write_parquet(self.added(cap, mean), folder)

    def close(self) -> None:
        """The frame that `added` returned still needs the cluster's copy."""


WeightColumns = OnDisk | OnSpark


def new_column(name: str, inputs: Inputs) -> WeightColumns:
    if inputs.table.cluster:
        from slatecast.engines.spark.columns import pinned

        check_new(name, inputs.table)  # before the log is copied
        if frame := pinned(inputs.table):
            return OnSpark(name, inputs, frame)
    return OnDisk(name, inputs)


def _scaled(cap: float, mean: float, uncapped: pl.Series) -> pl.Series:
    return uncapped.clip(upper_bound=cap) / mean
