"""A declared logger, held to what the log shows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slatecast.arrays import Floats, Mask
from slatecast.data.batch import Batch
from slatecast.data.fields import Field
from slatecast.policies.distribution import Ranking
from slatecast.policies.policy import Chances, Gives, Policy
from slatecast.policies.rankings.overlap import NEVER
from slatecast.policies.stated import Meaning, as_stated

#: How far a logged propensity may be off: at all, and if an export's rounding explains it.
_TOLERANCE, _ROUNDED_TOLERANCE = 0.01, 0.1
_RANKED = [meaning for meaning in Meaning if meaning is not Meaning.INDEPENDENT]


def verified(logger: Policy, propensity: Field | None, meaning: Meaning | None) -> Policy:
    """Without a `meaning`, a ranking's logged propensities must agree under one of them."""
    if Gives.DRAWN in logger.gives:
        return logger  # draws rule out no slate, and give its propensity only roughly
    meanings = [Meaning.INDEPENDENT] if Gives.INDEPENDENT in logger.gives else _RANKED

    def on(batch: Batch) -> Chances:
        chances = logger.on(batch)
        gapped = np.zeros(batch.size, dtype=bool)
        if chances.distribution:
            gapped = chances.distribution.places[:, -1] >= batch.length
            if not (isinstance(chances.distribution, Ranking) and chances.distribution.shows_all):
                _check_possible(logger, batch, chances, gapped)
        if propensity:
            _compare(logger, batch, chances, propensity, [meaning] if meaning else meanings, gapped)
        return chances

    return replace(logger, on=on)


def _check_possible(logger: Policy, batch: Batch, chances: Chances, gapped: Mask) -> None:
    with np.errstate(invalid="ignore"):
        impossible = ~(np.diff(chances.log_prefix(), axis=1, prepend=0) > -NEVER)
    if gapped.any():
        impossible[gapped] = chances.marginal()[gapped] == 0
    batch.reject(
        impossible,
        batch.roles.item,
        f"the logger, {logger.spec}, could never have shown this item here",
        "Correct --logger or the candidates table, or use the logged propensities alone. If rules "
        "changed the slate after it was drawn, give --logger lists('FILE') with replayed draws.",
    )


def _compare(
    logger: Policy,
    batch: Batch,
    chances: Chances,
    field: Field,
    meanings: Sequence[Meaning],
    gapped: Mask,
) -> None:
    trials = []
    for meaning in meanings:
        declared = as_stated(chances, meaning, batch.length)
        wrong = _differ(batch.numbers(field), declared)
        if meaning not in (Meaning.INDEPENDENT, Meaning.MARGINAL):
            wrong[gapped] = False  # what stood in the missing slots is not known
        if not wrong.any():
            return
        trials.append((wrong, declared))
    wrong, declared = min(trials, key=lambda trial: int(trial[0].sum()))
    first = batch.index == batch.index[wrong].min()
    batch.reject(
        first,
        field,
        f"the logger, {logger.spec}, gives {declared[first][0]:.6g}, not the logged value",
        "Correct --logger or the candidates table, or say what the logged values mean with "
        "--propensities. If they were only rounded coarsely, pass --propensity none.",
    )


def _differ(logged: Floats, declared: Floats) -> Mask:
    error = np.abs(logged - declared)
    wrong = ~(error <= _TOLERANCE * declared)
    near = wrong & (error <= _ROUNDED_TOLERANCE * declared)
    roundings = [declared[near].round(decimals) for decimals in range(2, 13)]
    wrong[near] = ~np.isclose(roundings, logged[near], rtol=1e-6, atol=0).any(axis=0)
    return wrong
