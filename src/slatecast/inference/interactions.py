"""Checks of what an estimator assumes of a slate's items, by estimates that assume less."""

import math
from itertools import takewhile
from typing import NamedTuple

from slatecast.estimators.forms import Estimator
from slatecast.estimators.plan import Question
from slatecast.estimators.rewards import logged
from slatecast.estimators.weights import SLATE
from slatecast.inference.health import COLLAPSED, Health, believed
from slatecast.inference.intervals import Uncertain
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.scale import Scale
from slatecast.inference.selection import ENOUGH_SHARE, suffices

#: The chance of refuting a true assumption, shared among all of a log's policies and weights.
_FALSE_ALARMS = 0.05
#: A gap of this many errors starts to widen an interval, and one of twice as many counts in full.
#: Slate weights are far noisier, so to follow them wrongly costs more.
_HINT, _SLATE_HINT = 0.5, 0.75
#: Where items do interact, what weights short of the slate's miss may be this share of their gap.
_FURTHER = 0.5


class AssumptionCheck(NamedTuple):
    #: One whose interval must be covered.
    other: Estimator | None = None
    refuted: bool = False
    #: How far past that one's interval, or else its own, it must extend.
    shift: float = 0.0


class _Gap(NamedTuple):
    other: Estimator
    health: Health
    size: float
    noise: float


def check(
    question: Question, estimator: Estimator, jackknife: Jackknife, scale: Scale
) -> AssumptionCheck:
    """Weights too heavy to replace an assumption may still be enough to refute it."""
    gaps = []
    for other in _less_biased(question, estimator, jackknife):
        health = Health.of(other, question.policy, jackknife)
        if other is estimator.slate_reference and suffices(health, question, jackknife):
            return AssumptionCheck(other)
        if health and health.ess >= COLLAPSED:
            gaps.append(_gap(question, estimator, other, health, jackknife, scale))
    if not gaps:
        return AssumptionCheck()
    quantile = jackknife.quantile(1 - _FALSE_ALARMS / (len(gaps) * jackknife.policies))
    refuting = [gap for gap in gaps if abs(gap.size) > quantile * gap.noise]
    if refuting and refuting[0].other.weight is SLATE:
        return AssumptionCheck(refuting[0].other, refuted=True)
    lighter = next((gap for gap in gaps if gap.other.weight is not SLATE), None)
    if lighter is None:  # a model's interval has an allowance of its own
        return AssumptionCheck() if estimator.modelled else _hinted(gaps[0], _SLATE_HINT)
    if refuting:
        return AssumptionCheck(lighter.other, refuted=True, shift=_FURTHER * lighter.size)
    if suffices(lighter.health, question, jackknife):
        return AssumptionCheck(lighter.other)
    if lighter.health.ess >= ENOUGH_SHARE * jackknife.requests:  # only rewards are scarce
        return AssumptionCheck()
    return _hinted(lighter, _HINT)


def _hinted(gap: _Gap, errors: float) -> AssumptionCheck:
    return AssumptionCheck(
        shift=math.copysign(believed(abs(gap.size), errors * gap.noise), gap.size)
    )


def _less_biased(question: Question, estimator: Estimator, jackknife: Jackknife) -> list[Estimator]:
    """Those that assume less than it does, from the fewest assumptions on."""
    profile, weight = jackknife.tally.profile, (estimator.unbiased_reference or estimator).weight
    if profile.longest == 1:
        return []
    if estimator.slate_reference:
        return [estimator.slate_reference]
    if question.choice.compose is None or weight is SLATE:
        return []
    ladder = (option for option in question.allowed(profile) if not option.modelled)
    if estimator.modelled:
        return [option for option in ladder if option.weight is SLATE]
    return list(takewhile(lambda option: option.weight is not weight, ladder))


def _gap(
    question: Question,
    estimator: Estimator,
    other: Estimator,
    health: Health,
    jackknife: Jackknife,
    scale: Scale,
) -> _Gap:
    """Its noise is as it would be with no gap, which is more than heavy weights show."""
    ours, theirs = (
        jackknife.value(each, question.policy) / scale.divisor
        for each in (estimator.unbiased_reference or estimator, other)
    )
    gap = Uncertain.of(theirs - ours, jackknife)
    # As in Wilson's interval: large weights that met no reward look precise.
    step = max((gap.down if gap.value > 0 else gap.up).step, scale.step / health.ess)
    # The weight that never turned up is on the slates that are least like the logger's.
    rewards = jackknife.mean(logged(question.setting.metric).slate) / scale.divisor
    unseen = max(1 - health.mean_weight, 0.0) * jackknife.error(rewards) * jackknife.requests**0.5
    noise = math.hypot(gap.error, math.sqrt(step * abs(gap.value)), unseen)
    return _Gap(other, health, gap.value, noise)
