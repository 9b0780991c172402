"""A weight for each row of a log, to train any model without the logger's bias."""

import warnings
from contextlib import closing
from dataclasses import replace
from typing import Any

from slatecast.data.readers.formats import Data as Data
from slatecast.data.readers.source import reading
from slatecast.data.stream import Progress as Progress
from slatecast.errors import InputError
from slatecast.estimators.needs import Setting
from slatecast.options import WeightsOptions, WriteWeightsOptions, keywords
from slatecast.output import writing
from slatecast.paths import paths_among
from slatecast.policies.implied import implied_uniform
from slatecast.policies.resolve import resolve_policies
from slatecast.specs import Spec
from slatecast.workflows.files import files_read
from slatecast.workflows.loggers import training_logger
from slatecast.workflows.opening import open_inputs
from slatecast.workflows.rewriting import format_of, table_with
from slatecast.workflows.weights.stores import OnSpark, store_for
from slatecast.workflows.weights.weighing import TARGET, Weighing, weigh


@keywords(WeightsOptions)
def weights(options: WeightsOptions) -> Any:
    """The log with a `weight` column: capped, of mean 1, and toward `policy`.

    The keywords are the flags of `slatecast weights`: `cap`, `column`, `engine`, and those of
    `evaluate` that describe a log. Returns a Spark frame where Spark reads the log, and otherwise a
    Polars one: for a log that may not fit in memory, use `write_weights`.
    """
    with closing(_Job(options)) as job, reading(job.inputs.table.name):
        weighing = job.weigh()
        frame = job.store.added(weighing.cap, weighing.mean)
    for message in weighing.warnings:
        warnings.warn(message, stacklevel=3)
    return frame


@keywords(WriteWeightsOptions)
def write_weights(options: WriteWeightsOptions) -> Weighing:
    """As `weights`, streamed to a CSV, TSV, Parquet or JSON Lines file.

    Where Spark reads the log it writes the output too, as a new folder of Parquet files.
    """
    with closing(_Job(options)) as job:
        output = options.output
        given = paths_among(options.log, options.candidates, options.rewards)
        if isinstance(job.store, OnSpark):
            from slatecast.engines.spark.columns import check_folder

            check_folder(output, given)
            weighing = job.weigh()
            job.store.write(output, weighing.cap, weighing.mean)
            return weighing
        format_of(output)
        with writing(
            output, [*files_read(job.inputs), *given], table_with(options.column)
        ) as draft:
            weighing = job.weigh()
            job.store.write(draft, weighing.cap, weighing.mean)
    return weighing


class _Job:
    def __init__(self, options: WeightsOptions) -> None:
        self.options = options
        if self.options.where is not None:
            raise InputError(
                "weights keeps every row, so it takes no where=.\nFilter the log first."
            )
        self.inputs = open_inputs(options, needs_reward=False)
        self.logger, self.meaning = training_logger(self.inputs, options)
        self.store = store_for(options.column, self.inputs)

    def close(self) -> None:
        self.store.close()

    def weigh(self) -> Weighing:
        inputs, policy = self.inputs, self.options.policy
        implied = str(policy) == "uniform" and not (inputs.candidates or "uniform" in inputs.table)
        if implied:
            target = implied_uniform(inputs, self.meaning)
        else:
            named = {TARGET: policy} if isinstance(policy, Spec) else [policy]
            target, *others = resolve_policies(inputs, named, self.meaning).values()
            if others:
                raise InputError(f"--policy {policy!r} matches several columns. Name one.")
        setting = Setting(inputs, self.logger, target, inputs.roles.metrics[0])
        weighing = weigh(setting, self.options, self.options.cap, self.store, self.options.progress)
        return replace(weighing, implied=implied)
