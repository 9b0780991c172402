"""A declared logger, held to what the log shows."""

from dataclasses import replace

import numpy as np

from slatecast.arrays import Floats, Mask
from slatecast.data.batch import Batch
from slatecast.data.fields import Field
from slatecast.policies.distribution import NEVER
from slatecast.policies.policy import Chances, Policy
from slatecast.policies.stated import Meaning, as_stated

_TOLERANCE = 0.01
_REMEDY = (
    "Correct --logger or the candidates table, or leave --logger out to use the logged values."
)


def verified(logger: Policy, propensity: Field | None, meaning: Meaning | None) -> Policy:
    """Without a `meaning`, the logged propensities must agree under one of them."""

    def on(batch: Batch) -> Chances:
        chances = logger.on(batch)
        gapped = (batch.slots[:, -1] - batch.slots[:, 0] >= batch.length) | (batch.slots[:, 0] > 1)
        if chances.distribution:
            gapped = chances.distribution.places[:, -1] >= batch.length
        steps = np.diff(chances.log_prefix(), axis=1, prepend=0)
        impossible = ~(steps > -NEVER)
        if gapped.any():
            impossible[gapped] = chances.marginal()[gapped] == 0
        problem = f"the logger, {logger.spec}, could never have shown this item here"
        batch.reject(impossible, batch.roles.item, problem, _REMEDY)
        if propensity:
            _compare(batch, chances, propensity, gapped)
        return chances

    def _compare(batch: Batch, chances: Chances, field: Field, gapped: Mask) -> None:
        logged = batch.numbers(field)
        trials = []
        for trial in [meaning] if meaning else list(Meaning)[1:]:
            declared = as_stated(chances, trial, batch.length)
            wrong = _differ(logged, declared)
            if trial not in (Meaning.INDEPENDENT, Meaning.MARGINAL):
                wrong[gapped] = False  # what stood in the missing slots is not known
            if not wrong.any():
                return
            trials.append((wrong, declared))
        wrong, declared = min(trials, key=lambda trial: int(trial[0].sum()))
        first = batch.index == batch.index[wrong].min()
        problem = f"the logger, {logger.spec}, gives {declared[first][0]:.6g}, not the logged value"
        batch.reject(first, field, problem, _REMEDY)

    return replace(logger, on=on)


def _differ(logged: Floats, declared: Floats) -> Mask:
    """Where the difference is more than an export's rounding would make."""
    wrong = ~(np.abs(logged - declared) <= _TOLERANCE * declared)
    for decimals in range(2, 13):
        wrong[wrong] = (
            np.abs(logged[wrong] - declared[wrong].round(decimals)) > 1e-6 * logged[wrong]
        )
    return wrong
