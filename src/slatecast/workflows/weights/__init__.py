"""A weight for each row of a log, to train any model without the logger's bias."""

import os
import warnings
from contextlib import closing
from dataclasses import replace
from typing import Any

from slatecast.data.readers.formats import Data
from slatecast.data.readers.source import reading
from slatecast.data.stream import Progress
from slatecast.errors import InputError
from slatecast.estimators.needs import Setting
from slatecast.output import writing
from slatecast.paths import paths_among
from slatecast.policies.implied import implied_uniform
from slatecast.policies.resolve import resolve_policies
from slatecast.specs import Spec, optional_cap
from slatecast.workflows.files import files_read
from slatecast.workflows.loggers import training_logger
from slatecast.workflows.opening import LogOptions
from slatecast.workflows.rewriting import format_of
from slatecast.workflows.weights.stores import OnSpark, store_for
from slatecast.workflows.weights.weighing import TARGET, Weighing, weigh


def weights(log: Data, policy: str | Spec = "uniform", **options: Any) -> Any:
    """The log with a `weight` column: capped, of mean 1, and toward `policy`.

    The keywords are the flags of `slatecast weights`: `cap`, `column`, `engine`, and those of
    `evaluate` that describe a log. Returns a Spark frame where Spark reads the log, and otherwise a
    Polars one: for a log that may not fit in memory, use `write_weights`.
    """
    with closing(_Job(log, policy, **options)) as job, reading(job.inputs.table.name):
        weighing = job.weigh()
        frame = job.store.added(weighing.cap, weighing.mean)
    for message in weighing.warnings:
        warnings.warn(message, stacklevel=2)
    return frame


def write_weights(
    log: Data, output: str | os.PathLike[str], policy: str | Spec = "uniform", **options: Any
) -> Weighing:
    """As `weights`, streamed to a CSV, TSV, Parquet or JSON Lines file.

    Where Spark reads the log it writes the output too, as a new folder of Parquet files.
    """
    with closing(_Job(log, policy, **options)) as job:
        given = paths_among(log, options.get("candidates"), options.get("rewards"))
        if isinstance(job.store, OnSpark):
            from slatecast.engines.spark.columns import check_folder

            check_folder(output, given)
            weighing = job.weigh()
            job.store.write(output, weighing.cap, weighing.mean)
            return weighing
        format_of(output)
        with writing(output, [*files_read(job.inputs), *given]) as draft:
            weighing = job.weigh()
            job.store.write(draft, weighing.cap, weighing.mean)
    return weighing


class _Job:
    def __init__(
        self,
        log: Data,
        policy: str | Spec,
        *,
        candidates: Data | None = None,
        rewards: Data | None = None,
        logger: str | Spec | None = None,
        propensities: str | None = None,
        cap: float | None = None,
        column: str = "weight",
        engine: str | None = None,
        progress: Progress | None = None,
        **roles: Any,
    ) -> None:
        self.options, self.policy, self.progress = LogOptions(**roles), policy, progress
        self.cap = optional_cap(cap)
        if self.options.where is not None:
            raise InputError(
                "weights keeps every row, so it takes no where=.\nFilter the log first."
            )
        self.inputs = self.options.open(log, candidates, rewards, engine, needs_reward=False)
        self.logger, self.meaning = training_logger(self.inputs, self.options, logger, propensities)
        self.store = store_for(column, self.inputs)

    def close(self) -> None:
        self.store.close()

    def weigh(self) -> Weighing:
        inputs, policy = self.inputs, self.policy
        implied = str(policy) == "uniform" and not (inputs.candidates or "uniform" in inputs.table)
        if implied:
            target = implied_uniform(inputs, self.meaning)
        else:
            named = {TARGET: policy} if isinstance(policy, Spec) else [policy]
            target, *others = resolve_policies(inputs, named, self.meaning).values()
            if others:
                raise InputError(f"--policy {policy!r} matches several columns. Name one.")
        setting = Setting(inputs, self.logger, target, inputs.roles.metrics[0])
        weighing = weigh(setting, self.options, self.cap, self.store, self.progress)
        return replace(weighing, implied=implied)
