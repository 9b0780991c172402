"""One question's answer, with its uncertainty and diagnostics."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import zip_longest

from slatecast.arrays import Floats
from slatecast.data.roles import Metric
from slatecast.estimators.forms import Estimator
from slatecast.estimators.plan import Question
from slatecast.estimators.rewards import logged
from slatecast.estimators.terms import ONE
from slatecast.estimators.weights import BEYOND, SLATE, SLOT
from slatecast.inference.health import Health
from slatecast.inference.interactions import AssumptionCheck, check
from slatecast.inference.intervals import Uncertain, widened
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.scale import Scale
from slatecast.inference.selection import ENOUGH
from slatecast.models.clicks.placements import HARDLY_EVER


@dataclass(frozen=True)
class Figure:
    """A number, with the accounts of it that its interval must cover."""

    #: The first is its own, and the last has the least bias.
    accounts: tuple[Uncertain, ...]
    #: What it cannot exceed, as far as is known.
    bounds: tuple[float, float]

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
        return _hull(intervals, self.value - other.value, self.bounds)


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
    #: Whether a less biased estimate contradicts it, so that its interval covers that one's.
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


def production(metric: Metric, jackknife: Jackknife, scale: Scale) -> Figure:
    """What the logger earned."""
    mean, n = Uncertain.of(_logged(metric, jackknife, scale), jackknife), jackknife.requests
    value, _ = widened(mean, mean, scale, requests=n, ess=n, normalised=True)
    return Figure((value,), scale.bounds)


def answer(question: Question, estimator: Estimator, jackknife: Jackknife, scale: Scale) -> Answer:
    policy, baseline = question.policy, _logged(question.setting.metric, jackknife, scale)
    reach = estimator.reach  # by exposure, a slate that is never shown may still be valued
    beyond = (
        None
        if reach or not jackknife.has(BEYOND, policy)
        else float(jackknife.whole(BEYOND, policy))
    )

    def plain(of: Estimator) -> tuple[Uncertain, Uncertain]:
        replicates = jackknife.value(of, policy) / scale.divisor
        return Uncertain.of(replicates, jackknife), Uncertain.of(replicates - baseline, jackknife)

    def allowing(of: Estimator, weights: Health | None) -> tuple[Uncertain, Uncertain]:
        if of.reach and of.modelled:  # its errors allow for what the log lacks
            ess = weights.ess if weights else 0.0
            return widened(*plain(of), scale, requests=jackknife.requests, ess=ess, normalised=True)
        # Without any weights, nothing in the log checks a model.
        missing = max(weights.missing, beyond or 0.0) if weights else 1.0
        (value, lift), credits = plain(of), [scale.low, scale.high]
        if of.unfitted and weights and missing:  # a baseline can lie outside the reward's range
            added = value.value - float(jackknife.whole(of.unfitted, policy) / scale.divisor[0])
            credits.append(added / max(missing, 1 - weights.mean_weight))
        credited = (min(credits), max(credits)) if of.extrapolates or of.modelled else None
        if of.weight is ONE and health and health.absent > missing:
            missing, credited = health.absent, None
        # A model may stand in for scant weights, but ample ones still say what may be unseen.
        unseen_by = health if of.weight is ONE and health and health.ess >= ENOUGH else weights
        return widened(
            value,
            lift,
            scale,
            requests=jackknife.requests,
            ess=weights.ess if weights else 0.0,
            normalised=of.normalised,
            missing=missing,
            doubted=unseen_by.doubted(_heaviness(question, of, unseen_by, jackknife))
            if unseen_by
            else 0,
            credited=credited,
        )

    reference, health = (
        estimator.unbiased_reference or estimator,
        Health.of(estimator, policy, jackknife),
    )
    same = reference.weight is estimator.weight
    account = allowing(
        reference, health if same else Health.of(reference, policy, jackknife) or health
    )
    accounts = [account] if reference is estimator else [plain(estimator), account]
    less_biased, refuted, shift = (
        AssumptionCheck() if reach else check(question, estimator, jackknife, scale)
    )
    if less_biased:
        account = allowing(less_biased, Health.of(less_biased, policy, jackknife))
    if less_biased and less_biased.weight is SLATE:
        accounts = [plain(estimator), account]
    elif less_biased or shift:  # other weights may overshoot, so they do not replace the reference
        accounts = [accounts[0], accounts[-1], (account[0].moved(shift), account[1].moved(shift))]
    assumes = bool(
        estimator.slate_reference and not less_biased and jackknife.tally.profile.longest > 1
    )
    values, lifts = zip(*accounts, strict=True)
    low, high = scale.bounds
    value, lift = Figure(values, (low, high)), Figure(lifts, (low - high, high - low))
    found = Answer(question, estimator, scale, value, lift, health, beyond, assumes, refuted)
    found = replace(found, reuse=jackknife.reuse(policy))
    if reach is None:
        return found
    never = float(jackknife.whole(reach.never_shown, policy)) if reach.never_shown else None
    one_order = reach.moved is not None and float(jackknife.whole(reach.moved)) < HARDLY_EVER
    return replace(found, never_shown=never, one_order=one_order)


def _heaviness(question: Question, of: Estimator, health: Health, jackknife: Jackknife) -> float:
    """A slate's weight can hide one heavy slot. A question that tallied slot weights shows it."""
    if of.weight is SLATE and jackknife.tally.profile.longest > 1:
        slots = next((o for o in question.choice.options if o.weight is SLOT), None)
        if slots and jackknife.has(SLOT, question.policy):
            return (Health.of(slots, question.policy, jackknife) or health).heaviness
    return health.heaviness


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
