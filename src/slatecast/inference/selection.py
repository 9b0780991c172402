"""Choosing among the estimators that were tallied for one question."""

from collections.abc import Sequence

import numpy as np

from slatecast.estimators.forms import Estimator, Rule, count
from slatecast.estimators.plan import Plan, Question
from slatecast.estimators.rewards import logged
from slatecast.inference.health import Health
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.scale import Scale
from slatecast.inference.slope import slope

#: Weights hold up when they leave this many effective requests, or this share of a small log.
_ENOUGH, _ENOUGH_SHARE = 1_000, 0.1
#: Where rewards are rare, those requests must also hold this many.
_ENOUGH_REWARDS = 50


def select(plan: Plan, question: Question, jackknife: Jackknife) -> Estimator:
    profile, rule, policy = jackknife.tally.profile, question.choice.rule, question.policy
    options = question.allowed(profile)
    if not isinstance(rule, Rule):
        return options[rule(plan.fitted, policy)]
    if rule is Rule.SLOPE:
        return slope(options, policy, jackknife)
    if rule is Rule.CAP:
        return _best_cap(options, policy, jackknife)
    if rule is Rule.FIRST or profile.longest == 1:
        return options[0]
    metric = question.setting.metric
    spread = profile.rewards[plan.inputs.roles.metrics.index(metric)]
    scale = Scale.of(metric, spread, jackknife, per_item=False)
    mean = float(jackknife.whole(logged(metric).slate))
    rarer = min(mean - scale.low, scale.high - mean)
    enough = min(_ENOUGH, _ENOUGH_SHARE * profile.requests)
    enough = max(enough, _ENOUGH_REWARDS * scale.step / rarer if rarer > 0 else 0.0)

    def soundness(option: Estimator) -> tuple[bool, float]:
        health = Health.of(option, policy, jackknife)
        assert health is not None
        return health.excess == 0, min(health.ess, enough)

    return max(options, key=soundness)


def _best_cap(options: Sequence[Estimator], policy: str, jackknife: Jackknife) -> Estimator:
    """The cap with the least estimated variance plus squared bias.

    Weights have mean 1, so the share that a cap cuts off is known. The bias is taken to be in
    proportion to it, at the rate by which the estimate moves from one cap to the next.
    """
    values = np.array([jackknife.value(option, policy) for option in options])
    kept = np.array(
        [jackknife.whole(w, policy) / jackknife.whole(count(w)) for o in options if (w := o.kept)]
    )
    variances = np.array([jackknife.error(value) for value in values]) ** 2
    moves, gains = np.diff(values, axis=0), np.diff(kept)
    noise = np.array([jackknife.error(move) for move in moves]) ** 2
    used = (gains > 0) & (noise > 0) & np.isfinite(noise)
    if not used.any():
        return options[int(np.argmax(kept >= kept[-1]))]
    precision = gains[used] ** 2 / noise[used]
    rate = np.average(moves[used, 0] / gains[used], weights=precision)
    errors = variances + (1 - kept) ** 2 * (rate**2 + 1 / precision.sum())
    return options[int(np.argmin(errors))]
