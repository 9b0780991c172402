"""One question's answer, with its uncertainty and diagnostics."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest

import numpy as np

from slatecast.arrays import Floats
from slatecast.data.roles import Metric
from slatecast.estimators.forms import Estimator
from slatecast.estimators.plan import Question
from slatecast.estimators.rewards import logged
from slatecast.estimators.weights import BEYOND
from slatecast.inference.combination import combine
from slatecast.inference.health import Health
from slatecast.inference.intervals import Uncertain, widened
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.scale import Scale
from slatecast.models.clicks.placements import HARDLY_EVER

#: With so many effective requests, or this share of them, weights say what a model has not seen.
_AMPLE, _AMPLE_SHARE = 1_000, 0.1
#: A policy cannot lose more than production earns, which is within so many errors of its estimate.
_BEYOND_DOUBT = 4.0


@dataclass(frozen=True)
class Figure:
    """A number, with the accounts of it that its interval must cover."""

    #: The first is its own, and the last has the least bias.
    accounts: tuple[Uncertain, ...]
    #: What it cannot exceed, as far as is known.
    bounds: tuple[float, float]
    #: The most by which two such numbers can differ.
    span: float = math.inf

    @property
    def value(self) -> float:
        return self.accounts[0].value

    def interval(self, quantile: float) -> tuple[float, float]:
        intervals = (account.interval(quantile) for account in self.accounts)
        return _hull(intervals, self.value, self.bounds)

    def less(self, other: "Figure", quantile: float) -> tuple[float, float]:
        """The interval of the paired difference."""
        pairs = zip_longest(self.accounts, other.accounts)
        intervals = (
            (ours or self.accounts[-1]).less(theirs or other.accounts[-1], quantile)
            for ours, theirs in pairs
        )
        return _hull(intervals, self.value - other.value, (-self.span, self.span))


@dataclass(frozen=True)
class Answer:
    question: Question
    estimator: Estimator
    scale: Scale
    value: Figure
    lift: Figure
    health: Health | None
    #: The share of the policy that the logger can never show, where that is known.
    beyond: float | None
    #: Whether its interval rests on an assumption that slate weights were too heavy to check.
    assumes: bool
    #: Whether less biased estimates show that items affect each other.
    refuted: bool
    #: The share of its exposure that goes to items which production never shows, if that is known.
    never_shown: float | None = None
    #: Whether it needs a curve of attention, and production hardly ever moves an item.
    one_order: bool = False
    #: The requests for each of a sampler's draws, where they share them.
    reuse: float = 0.0
    #: For a ratio, the answer for the reward that it is divided by.
    denominator: "Answer | None" = None

    @property
    def policy(self) -> str:
        return self.question.policy

    @property
    def is_unchecked(self) -> bool:
        """Whether its interval allows for competing items, which no more requests would show."""
        return bool(self.estimator.allowance and self.estimator.allowance.unchecked)


def production(metric: Metric, jackknife: Jackknife, scale: Scale) -> Figure:
    """What the logger earned."""
    mean, n = Uncertain.of(_logged(metric, jackknife, scale), jackknife), jackknife.requests
    value, _ = widened(mean, mean, scale, requests=n, ess=n, normalised=True)
    return Figure((value,), scale.bounds)


def answer(question: Question, estimator: Estimator, jackknife: Jackknife, scale: Scale) -> Answer:
    policy, reach, references = question.policy, estimator.reach, estimator.references
    # By exposure, a slate that is never shown may still be valued.
    is_known = not reach and jackknife.has(BEYOND, policy)
    beyond = float(jackknife.whole(BEYOND, policy)) if is_known else None
    health = Health.of(estimator, policy, jackknife)
    combined = combine(references, question, jackknife, scale) if references else estimator
    reference = next(iter(combined.references), combined)
    same = reference.weight is estimator.weight
    weights = health if same else Health.of(reference, policy, jackknife)
    accounts = [_sampled(question, estimator, jackknife, scale)] * bool(references)
    accounts.append(_allowing(question, reference, jackknife, scale, weights, beyond or 0.0))
    values, lifts = zip(*accounts, strict=True)
    low, high = scale.bounds
    least, most = production(question.setting.metric, jackknife, scale).interval(_BEYOND_DOUBT)
    value, lift = Figure(values, (low, high)), Figure(lifts, (low - most, high - least), high - low)
    assumes = len(references) > 1 and jackknife.tally.profile.longest > 1 and not reach
    assumes = assumes and bool(reference.assumptions)
    refuted = any(each.allowance and each.allowance.interact for each in (estimator, combined))
    found = Answer(question, estimator, scale, value, lift, health, beyond, assumes, refuted)
    found = replace(found, reuse=jackknife.reuse(policy))
    if reach is None:
        return found
    never = float(jackknife.whole(reach.never_shown, policy)) if reach.never_shown else None
    one_order = reach.moved is not None and float(jackknife.whole(reach.moved)) < HARDLY_EVER
    return replace(found, never_shown=never, one_order=one_order)


def _sampled(
    question: Question, of: Estimator, jackknife: Jackknife, scale: Scale
) -> tuple[Uncertain, Uncertain]:
    """The value and the lift, with the jackknife's errors and a combination's allowance."""
    replicates = jackknife.value(of, question.policy) / scale.divisor
    lifts = replicates - _logged(question.setting.metric, jackknife, scale)
    value, lift = Uncertain.of(replicates, jackknife), Uncertain.of(lifts, jackknife)
    if fitted := jackknife.tally.logger_rows:
        # The fit's error is the part of the value's own that the logger's choices explain, on
        # fewer rows. On the rows that it saw, it offsets the value's error, but not the lift's.
        times, variance = jackknife.tally.profile.items / fitted, value.error**2
        value = value.plus(np.zeros(1), max(times - 1, 0) * variance)
        lift = lift.plus(np.zeros(1), times * variance)
    if of.allowance is None:
        return value, lift
    unit = 1 / float(scale.divisor[0])
    added = of.allowance.draws * unit, of.allowance.bias * unit**2
    return value.plus(*added), lift.plus(*added)


def _allowing(
    question: Question,
    of: Estimator,
    jackknife: Jackknife,
    scale: Scale,
    weights: Health | None,
    beyond: float,
) -> tuple[Uncertain, Uncertain]:
    """The same, with the share of the policy that the log lacks, or may lack."""
    (value, lift), n = _sampled(question, of, jackknife, scale), jackknife.requests
    widen = partial(widened, value, lift, scale, requests=n, normalised=of.normalised)
    if weights is None:  # nothing in the log checks a model
        return widen(ess=0.0, missing=1.0, credited=scale.unseen)
    if of.errors and of.reach:  # the click model's errors allow for what the log lacks
        return widen(ess=n)
    if of.errors and weights.ess < min(_AMPLE, _AMPLE_SHARE * n):  # and so do these, for slates
        return widen(ess=n, missing=max(weights.absent, beyond), credited=scale.unseen)
    missing, credits = max(weights.missing, beyond), [*scale.unseen]
    if of.unfitted and missing:  # a baseline can lie outside the reward's range
        unfitted = float(jackknife.whole(of.unfitted, question.policy) / scale.divisor[0])
        credits.append((value.value - unfitted) / max(missing, 1 - weights.mean_weight))
    credited = (min(credits), max(credits)) if of.extrapolates or of.modelled else None
    return widen(ess=weights.ess, missing=missing, doubted=weights.doubted, credited=credited)


def _logged(metric: Metric, jackknife: Jackknife, scale: Scale) -> Floats:
    return jackknife.mean(logged(metric).slate) / scale.divisor


def _hull(
    intervals: Iterable[tuple[float, float]], value: float, bounds: tuple[float, float]
) -> tuple[float, float]:
    ends = [end for interval in intervals for end in interval]
    if any(map(math.isnan, ends)):
        ends = [-math.inf, math.inf]
    # A value outside the bounds is flagged, not clipped.
    return max(min(ends), min(bounds[0], value)), min(max(ends), max(bounds[1], value))
