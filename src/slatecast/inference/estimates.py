"""One question's answer, with its uncertainty and diagnostics."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from slatecast.arrays import Floats
from slatecast.data.roles import Metric
from slatecast.estimators.forms import Estimator
from slatecast.estimators.plan import Question
from slatecast.estimators.rewards import logged
from slatecast.estimators.weights import BEYOND
from slatecast.inference.health import Health
from slatecast.inference.intervals import Uncertain, widened
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.scale import Scale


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
        intervals = (self.accounts[i].less(other.accounts[i], quantile) for i in (0, -1))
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

    @property
    def policy(self) -> str:
        return self.question.policy


def production(metric: Metric, jackknife: Jackknife, scale: Scale) -> Figure:
    """What the logger earned."""
    mean, n = Uncertain.of(_logged(metric, jackknife, scale), jackknife), jackknife.requests
    value, _ = widened(mean, mean, scale, requests=n, ess=n, missing=0.0, normalised=True)
    return Figure((value,), scale.bounds)


def answer(question: Question, estimator: Estimator, jackknife: Jackknife, scale: Scale) -> Answer:
    policy, baseline = question.policy, _logged(question.setting.metric, jackknife, scale)
    beyond = float(jackknife.whole(BEYOND, policy)) if jackknife.has(BEYOND, policy) else None

    def plain(of: Estimator) -> tuple[Uncertain, Uncertain]:
        replicates = jackknife.value(of, policy) / scale.divisor
        return Uncertain.of(replicates, jackknife), Uncertain.of(replicates - baseline, jackknife)

    witness, health = estimator.witness or estimator, Health.of(estimator, policy, jackknife)
    same = witness.weight is estimator.weight
    checked = health if same else Health.of(witness, policy, jackknife) or health
    accounts = [] if witness is estimator else [plain(estimator)]
    accounts.append(
        widened(
            *plain(witness),
            scale,
            requests=jackknife.requests,
            ess=checked.ess if checked else 0.0,
            # Without any weights, nothing in the log checks a model.
            missing=max(checked.missing, beyond or 0.0) if checked else 1.0,
            normalised=witness.normalised,
        )
    )
    values, lifts = zip(*accounts, strict=True)
    low, high = scale.bounds
    value, lift = Figure(values, (low, high)), Figure(lifts, (low - high, high - low))
    return Answer(question, estimator, scale, value, lift, health, beyond)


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
