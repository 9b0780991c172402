"""Checks that compare the rows of a request."""

from collections.abc import Sequence

import numpy as np

from slatecast.arrays import Mask
from slatecast.data.batch import Batch
from slatecast.data.fields import Field
from slatecast.data.grouping.runs import differs
from slatecast.data.roles import Level, Metric


def check(batch: Batch, constants: Sequence[Field]) -> None:
    """`constants` describe a request before its slate was chosen."""
    for metric in batch.roles.metrics:
        _check_reward(batch, metric)
    if batch.length == 1:
        return
    if user := batch.roles.user:
        remedy = "If ids repeat between users, give --request a column unique to each slate."
        batch.reject(_differs(batch, user), user, "the user differs within its request", remedy)
    if batch.roles.query and batch.roles.query.key in batch.rows:
        remedy = "A slate answers one query. Name the right column with --query, or --query none."
        problem = "the query differs within its request"
        batch.reject(_differs(batch, batch.roles.query), batch.roles.query, problem, remedy)
    for field in constants:
        remedy = "Groups and context must be known before the slate was chosen: use another column."
        batch.reject(_differs(batch, field), field, "the value differs within its request", remedy)


def _check_reward(batch: Batch, metric: Metric) -> None:
    field, values = metric.field, batch.numbers(metric.field)
    if metric.level is Level.SLATE:
        reward = batch.reward(metric)
        batch.reject(
            np.isnan(reward),
            field,
            "the slate reward is blank on every row of its request",
            "Give it on one row of each request, or on all of them.",
        )
        batch.reject(
            values < reward[:, None],
            field,
            "the slate reward differs within its request",
            "Repeat it on every row, or leave all rows but one blank. "
            "If it is each item's own reward, use --reward.",
        )
    if metric.bounds:
        low, high = metric.bounds
        batch.reject(
            (values < low) | (values > high),
            field,
            f"the reward is outside the declared range, {low:g} to {high:g}",
            "Widen --reward-range, or correct the reward.",
        )


def _differs(batch: Batch, field: Field) -> Mask:
    """The cells that differ from the one above them."""
    marks = np.r_[False, differs(batch.cells(field))].reshape(batch.index.shape)
    marks[:, 0] = False
    return np.asarray(marks)
