"""Choosing among the estimators that were tallied for one question."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slatecast.estimators.assumptions import Assumption
from slatecast.estimators.forms import Estimator, Rule, count
from slatecast.estimators.plan import Plan, Question
from slatecast.estimators.rewards import logged
from slatecast.inference.combination import combine
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.scale import Scale, scales_of
from slatecast.inference.slope import slope

#: The usual cap is a multiple of √n, with which bias and variance vanish together (Ionides,
#: 2008). Normalising makes up for most of what a cap cuts off, so it can cut more.
_USUAL_NORMALISED, _USUAL_PLAIN = 0.5, 3.0
#: Below this rate of rewards, noise outweighs bias sooner, so n counts for less.
_RARE = 1 / 8
#: A cap k doublings from the usual one must cut the estimated error by a factor of e^(_PULL·k²).
_PULL = 0.25


def select(plan: Plan, question: Question, jackknife: Jackknife) -> Estimator:
    profile, choice, policy = jackknife.tally.profile, question.choice, question.policy
    options: Sequence[Estimator] = question.allowed(profile)
    if not isinstance(choice.rule, Rule):
        return options[choice.rule(plan.fitted, policy)]
    if choice.rule is Rule.FIRST:
        return options[0]
    if choice.rule is Rule.SLOPE:
        return slope(options, policy, jackknife)
    scale = scales_of(plan, jackknife, per_item=False)[question.setting.metric]
    if choice.rule is Rule.CAP:
        return _best_cap(options, policy, jackknife, _reward_rate(question, jackknife, scale))
    if choice.usable:
        options = choice.usable(options, plan.fitted, profile.longest)
        options = [*options, *_latent(plan, question, jackknife)]
    return combine(options, question, jackknife, scale)


def _latent(plan: Plan, question: Question, jackknife: Jackknife) -> list[Estimator]:
    """LIPS costs more than all the rest, so it takes part only in a job that asks for it."""
    for other in plan.questions:
        alike = (other.policy, other.setting.metric) == (question.policy, question.setting.metric)
        if alike and Assumption.CLASSES in other.choice.options[0].assumptions:
            chosen = select(plan, other, jackknife)
            return [replace(chosen, method="lips", references=(), knob=None, exhibit=None)]
    return []


def _reward_rate(question: Question, jackknife: Jackknife, scale: Scale) -> float:
    """Clicks per request, or misses if those are rarer. Other rewards count by their range."""
    mean = float(jackknife.whole(logged(question.setting.metric).slate))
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
