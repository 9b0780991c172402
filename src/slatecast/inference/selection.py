"""Choosing among the estimators that were tallied for one question."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from slatecast.data.roles import Level
from slatecast.estimators.forms import Estimator, Reading, Rule, count
from slatecast.estimators.plan import Plan, Question
from slatecast.estimators.rewards import logged
from slatecast.estimators.weights import SLATE
from slatecast.inference.health import Health
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.scale import Scale
from slatecast.inference.slope import slope

#: Weights suffice when they leave this many effective requests, or this share of a small log.
ENOUGH, ENOUGH_SHARE = 1_000, 0.1
#: Where rewards are rare, those requests must also hold this many.
_ENOUGH_REWARDS = 50

#: The usual cap is a multiple of √n, with which bias and variance vanish together (Ionides,
#: 2008). Normalising makes up for most of what a cap cuts off, so it can cut more.
_USUAL_NORMALISED, _USUAL_PLAIN = 0.5, 3.0
#: Below this rate of rewards, noise outweighs bias sooner, so n counts for less.
_RARE = 1 / 8
#: A cap k doublings from the usual one must cut the estimated error by a factor of e^(_PULL·k²).
_PULL = 0.25


def select(plan: Plan, question: Question, jackknife: Jackknife) -> Estimator:
    profile, policy = jackknife.tally.profile, question.policy
    options, pick = question.allowed(profile), partial(_pick, plan, question, jackknife)
    if (compose := question.choice.compose) is None:
        return pick(options)
    mean, value = partial(jackknife.mean, policy=policy), partial(jackknife.value, policy=policy)
    sizes = jackknife.requests, profile.longest
    reading = Reading(policy, plan.fitted, *sizes, mean, value, jackknife.error, pick)
    composed = compose(options, reading)
    # A model of a slate's reward is held to the slate's weights, however small their share.
    whole = profile.longest > 1 and question.setting.metric.level is not Level.SUM
    if (
        whole
        and composed.modelled
        and (composed.unbiased_reference or composed).weight is not SLATE
    ):
        for option in (o for o in options if not o.modelled and o.weight is SLATE):
            if suffices(Health.of(option, policy, jackknife), question, jackknife):
                return replace(composed, unbiased_reference=option)
    return composed


def _pick(
    plan: Plan, question: Question, jackknife: Jackknife, options: Sequence[Estimator]
) -> Estimator:
    profile, rule, policy = jackknife.tally.profile, question.choice.rule, question.policy
    if not isinstance(rule, Rule):
        return options[rule(plan.fitted, policy)]
    if rule is Rule.SLOPE:
        return slope(options, policy, jackknife)
    if rule is Rule.CAP:
        return _best_cap(options, policy, jackknife, _reward_rate(question, jackknife))
    if rule is Rule.FIRST or profile.longest == 1:
        return options[0]
    enough = _enough(question, jackknife)

    def merit(option: Estimator) -> tuple[bool, float]:
        health = Health.of(option, policy, jackknife)
        assert health is not None
        return health.excess == 0, min(health.pooled_ess, enough)

    return max(options, key=merit)


def suffices(health: Health | None, question: Question, jackknife: Jackknife) -> bool:
    return health is not None and health.excess == 0 and health.ess >= _enough(question, jackknife)


def _enough(question: Question, jackknife: Jackknife) -> float:
    rate = _reward_rate(question, jackknife)
    return max(min(ENOUGH, ENOUGH_SHARE * jackknife.requests), _ENOUGH_REWARDS / rate)


def _reward_rate(question: Question, jackknife: Jackknife) -> float:
    """Clicks per request, or misses if those are rarer. Other rewards count by their range."""
    metric, metrics = question.setting.metric, question.setting.inputs.roles.metrics
    spread = jackknife.tally.profile.rewards[metrics.index(metric)]
    scale = Scale.of(metric, spread, jackknife, per_item=False)
    mean = float(jackknife.whole(logged(metric).slate))
    rarer = min(mean - scale.low, scale.high - mean)
    return max(rarer / scale.step if scale.step else 1.0, 1 / jackknife.requests)


def usual_cap(requests: int, normalised: bool = True, reward_rate: float = 1.0) -> float:
    multiple = _USUAL_NORMALISED if normalised else _USUAL_PLAIN
    return multiple * math.sqrt(requests * min(reward_rate / _RARE, 1.0))


def _best_cap(
    options: Sequence[Estimator], policy: str, jackknife: Jackknife, reward_rate: float
) -> Estimator:
    """The cap with the least estimated variance plus squared bias, pulled toward the usual one.

    Weights have mean 1, so the share that a cap cuts off is known. The bias is taken to be in
    proportion to it, at the rate by which the estimate moves from one cap to the next. Without
    the pull, the choice would follow the luck of the few largest weights.
    """
    values = np.array([jackknife.value(option, policy) for option in options])
    kept = np.array(
        [jackknife.whole(w, policy) / jackknife.whole(count(w)) for o in options if (w := o.kept)]
    )
    moves, gains = np.diff(values, axis=0), np.diff(kept)
    variances, noise = (np.array([jackknife.error(x) for x in xs]) ** 2 for xs in (values, moves))
    used, errors = (gains > 0) & (noise > 0) & np.isfinite(noise), np.ones(len(options))
    if used.any():
        precision = gains[used] ** 2 / noise[used]
        rate = np.average(moves[used, 0] / gains[used], weights=precision)
        errors = variances + (1 - kept) ** 2 * (rate**2 + 1 / precision.sum())
    usual = usual_cap(jackknife.requests, options[0].normalised, reward_rate)
    doublings = np.log2([option.knob[1] / usual for option in options if option.knob])
    best = np.argmin(np.log(errors) + _PULL * doublings**2)
    # Of caps that cut the same, the lowest is the one that the path reaches.
    return options[int(np.argmax(kept == kept[best]))]
