"""Answers as the rows of a result, with null where there is no number."""

import math
from statistics import NormalDist

import numpy as np

from slatecast.data.roles import Metric
from slatecast.estimators.plan import Plan
from slatecast.estimators.sizes import EDGES
from slatecast.inference.estimates import Answer, Figure
from slatecast.inference.evidence import CandidateEvidence
from slatecast.inference.health import Sizes
from slatecast.inference.jackknife import Jackknife
from slatecast.workflows.result import (
    ABTest,
    BaselineComparison,
    Difference,
    Estimate,
    ExhibitTable,
    Interval,
    MetricSummary,
    WeightHistogram,
)
from slatecast.workflows.summary.measures import Measures

_POWER = 0.8


def interval(figure: Figure, quantile: float) -> Interval:
    return Interval(*map(_finite, (figure.value, *figure.interval(quantile))))


def ab_test(
    winner: Estimate, logged: Interval, jackknife: Jackknife, level: float
) -> ABTest | None:
    """n = 2σ²(z + z')² / lift². σ is from production's interval, which allows for clusters."""
    if logged.low is None or logged.high is None or not (winner.lift and winner.lift_low):
        return None
    error = (logged.high - logged.low) / 2 / jackknife.quantile(level)
    z = NormalDist().inv_cdf((1 + level) / 2) + NormalDist().inv_cdf(_POWER)

    def requests(lift: float) -> int:
        return max(math.ceil(float(f"{2 * jackknife.requests * (z * error / lift) ** 2:.2g}")), 1)

    return ABTest(winner.policy, _POWER, requests(winner.lift), requests(winner.lift_low))


def metric_summary(metric: Metric, measures: Measures, quantile: float) -> MetricSummary:
    scale, logged = measures.scales[metric], interval(measures.logged[metric], quantile)
    return MetricSummary(metric.name, logged, [*scale.reward], scale.source, measures.unit(metric))


def estimate(each: Answer, quantile: float, sizes: Sizes | None = None) -> Estimate:
    question, health = each.question, each.health
    value, lift = interval(each.value, quantile), interval(each.lift, quantile)
    return Estimate(
        policy=question.policy,
        metric=question.setting.metric.name,
        estimator=question.spec,
        method=each.estimator.method,
        value=value.value,
        low=value.low,
        high=value.high,
        lift=lift.value,
        lift_low=lift.low,
        lift_high=lift.high,
        ess=_finite(health.ess) if health else None,
        mean_weight=_finite(health.mean_weight) if health else None,
        tail_weight=_finite(sizes.tail) if sizes else None,
        missing_weight=health.missing if health else None,
        no_overlap=each.beyond,
        never_shown=each.never_shown,
    )


def difference(first: Answer, second: Answer, quantile: float) -> Difference:
    value, ends = first.value.value - second.value.value, first.lift.less(second.lift, quantile)
    return Difference(first.policy, second.policy, *map(_finite, (value, *ends)))


def baseline_comparison(
    each: CandidateEvidence, quantile: float, for_verdicts: float
) -> BaselineComparison:
    assert each.baseline is not None
    baseline = each.baseline.answer
    lead = difference(each.answer, baseline, quantile)
    return BaselineComparison(
        policy=each.policy,
        baseline=baseline.policy,
        value=lead.value,
        low=lead.low,
        high=lead.high,
        verdict=each.against_baseline(for_verdicts),
        baseline_value=_finite(baseline.value.value),
        from_exploring_less=_finite(baseline.lift.value) if each.is_greedy_baseline else None,
    )


def weight_histogram(each: Answer, sizes: Sizes) -> WeightHistogram:
    """Four of the tally's bins make one doubling."""
    starts = np.arange(0, len(EDGES), 4)
    requests, weight = (np.add.reduceat(x, starts) for x in (sizes.requests, sizes.weight))
    used = np.flatnonzero(requests)
    span = slice(used[0], used[-1] + 1) if used.size else slice(0)
    columns = (np.append(0, EDGES[starts[1:]]), requests, weight)
    return WeightHistogram(each.policy, each.question.spec, *(c[span].tolist() for c in columns))


def exhibit_table(plan: Plan, chosen: Answer, jackknife: Jackknife) -> ExhibitTable | None:
    question, exhibit = chosen.question, chosen.estimator.exhibit
    if exhibit is None:
        return None
    rows = exhibit.rows(plan.fitted, *(jackknife.whole(t, question.policy) for t in exhibit.terms))
    metric = question.setting.metric.name
    return ExhibitTable(question.policy, metric, question.spec, exhibit.kind, rows)


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
