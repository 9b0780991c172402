"""A weight for each row of a log, to train any model without the logger's bias."""

import warnings
from contextlib import closing
from dataclasses import replace
from typing import Any

from slatecast.data.inputs import Inputs
from slatecast.data.readers.source import reading
from slatecast.errors import InputError, worded
from slatecast.estimators.needs import Pairing
from slatecast.options import WeightsOptions, WriteWeightsOptions, keywords
from slatecast.output import writing
from slatecast.paths import paths_among
from slatecast.policies.implied_uniform import implied_uniform
from slatecast.policies.resolve import resolve_policies
from slatecast.specs import Spec
from slatecast.workflows.click_log import click_learner
from slatecast.workflows.extended_table import format_of, table_with
from slatecast.workflows.log_inputs import open_inputs
from slatecast.workflows.logging_policy import training_logger
from slatecast.workflows.weights.click_weights import weigh_clicks
from slatecast.workflows.weights.row_weights import TARGET, WeightSummary, weigh
from slatecast.workflows.weights.weight_column import OnSpark, WeightColumns, new_column


@keywords(WeightsOptions)
def weights(options: WeightsOptions) -> Any:
    """The log with a `weight` column of mean 1, and for rankings a `debiased_reward` too.

    The keywords are the flags of `slatecast weights`, most of which describe the log as they do for
    `evaluate`. Returns a Spark frame where Spark reads the log, and otherwise a Polars one: for a
    log that may not fit in memory, use `write_weights`.
    """
    inputs = _opened(options)
    with closing(new_column(options.column, inputs)) as column, reading(inputs.table.name):
        summary = _weighed(inputs, options, column)
        frame = column.added(summary.cap, summary.mean)
    for message in summary.warnings:
        warnings.warn(worded(message), stacklevel=3)
    return frame


@keywords(WriteWeightsOptions)
def write_weights(options: WriteWeightsOptions) -> WeightSummary:
    """As `weights`, streamed to a CSV, TSV, Parquet or JSON Lines file.

    Where Spark reads the log it writes the output too, as a new folder of Parquet files.
    """
    inputs, output = _opened(options), options.output
    given = paths_among(options.log, options.candidates, options.rewards)
    with closing(new_column(options.column, inputs)) as column:
        if isinstance(column, OnSpark):
            from slatecast.engines.spark.columns import check_folder

            check_folder(output, given)
            summary = _weighed(inputs, options, column)
            column.write(output, summary.cap, summary.mean)
        else:
            format_of(output)
            with writing(output, [*inputs.files, *given], table_with(options.column)) as draft:
                summary = _weighed(inputs, options, column)
                column.write(draft, summary.cap, summary.mean)
    return replace(summary, warnings=[*map(worded, summary.warnings)])


def _opened(options: WeightsOptions) -> Inputs:
    if options.where is not None:
        raise InputError("weights keeps every row, so it takes no where=.\nFilter the log first.")
    return open_inputs(options, needs_reward=False)


def _weighed(inputs: Inputs, options: WeightsOptions, column: WeightColumns) -> WeightSummary:
    (logger, meaning), policy = training_logger(inputs, options), options.policy or "uniform"
    if options.policy is None:
        clicks = click_learner(inputs, options, logger)
        if summary := clicks and weigh_clicks(inputs, clicks, options, column):
            return summary
    elif not logger.gives or options.position_bias is not None:
        raise InputError(
            "Weights toward a --policy rest on the logger's propensities alone.\n"
            "With --logger unknown or --position-bias, leave out --policy."
        )
    if str(policy) == "uniform" and not (inputs.candidates or "uniform" in inputs.table):
        target = implied_uniform(inputs, meaning)
    else:
        named = {TARGET: policy} if isinstance(policy, Spec) else [policy]
        target, *others = resolve_policies(inputs, named, meaning).values()
        if others:
            raise InputError(f"--policy {policy!r} matches several columns. Name one.")
    return weigh(Pairing(inputs, logger, target), options, column)
