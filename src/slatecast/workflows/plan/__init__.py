"""What each way of exploring would cost, and how many requests it would need."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from slatecast import engines
from slatecast.arrays import Floats
from slatecast.data.batch import Batch
from slatecast.data.inputs import Inputs
from slatecast.data.profile import Profile
from slatecast.data.roles import Level, find
from slatecast.errors import InputError
from slatecast.models.clicks.forecast import Forecast
from slatecast.models.clicks.learner import ClickLearner
from slatecast.models.clicks.rehearsal import Rehearsal, rehearse
from slatecast.options import EvaluateOptions, PlanOptions, keywords
from slatecast.output import check_outputs
from slatecast.policies import rules, scored
from slatecast.policies.policy import UNKNOWN_LOGGER, Policy
from slatecast.policies.resolve import resolve_policies
from slatecast.specs import Spec
from slatecast.urls import redacted
from slatecast.workflows.log_inputs import open_inputs
from slatecast.workflows.pipeline import Evaluation
from slatecast.workflows.plan.exploration_plan import (
    AB_TEST,
    AS_TODAY,
    Approach,
    recommended,
    summary,
)
from slatecast.workflows.plan.exploration_plan import ExplorationPlan as ExplorationPlan
from slatecast.workflows.plan.sample_size import SampleSize
from slatecast.workflows.result import Result

_MOST_CANDIDATES = 100
_RATES = 0.005, 0.01, 0.015, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 1
#: About how many items the sample has, over all its requests, and its fewest requests.
_SAMPLED_ITEMS, _FEWEST_SAMPLED = 40_000, 100


@keywords(PlanOptions)
def plan(options: PlanOptions) -> ExplorationPlan:
    """Compare ways of exploring with an A/B test of the same candidates, and recommend one.

    Each gets the reward that it gives up, and the requests that give a candidate which is `lift`
    better than today's ranker an 80% chance of a verdict. The log and the `policies` are as for
    `evaluate`. `score` is the column by which production sorts, and `budget` the most reward to
    give up. Both shares may be numbers, or texts such as "2%".
    """
    inputs, lift, budget = open_inputs(options), float(options.lift), float(options.budget)
    check_outputs(ExplorationPlan.outputs(options.json, options.report), inputs.files)
    evaluation = _evaluation(inputs, options)
    score = options.score or evaluation.plan.logger.score
    production, tally = _production(inputs, score), evaluation.tally().tally
    today, profile = evaluation.conclude(tally), tally.profile
    size = SampleSize.of(today, lift, options.level)
    ways = [*_ways(profile, score or "score")]
    *approaches, ab_test = _approaches(evaluation, profile, today, size, production, ways, budget)
    chosen = recommended(approaches, ab_test, budget)
    found = ExplorationPlan(
        summary=summary(chosen, ab_test, lift, budget),
        recommended=chosen,
        serve=chosen.logger and f"sc.serve(scores, {profile.longest}, rule={chosen.logger!r})",
        approaches=approaches,
        ab_test=ab_test,
        verdicts=dict(today.decision.verdicts),
        requests=today.requests,
        lift=lift,
        budget=budget,
        traffic=options.traffic,
        level=options.level,
        warnings=[each for each in today.warnings if each.policy is None],
        inputs=[*map(redacted, inputs.files)],
    )
    found.publish(options.json, options.report)
    return found


def _evaluation(inputs: Inputs, options: PlanOptions) -> Evaluation:
    """Of today's log. It fits the click model, whether or not `auto` goes by that."""
    offered = inputs.candidates
    if inputs.roles.metrics[0].level is not Level.SUM or not (offered and offered.ranking):
        raise InputError(
            "plan needs a reward for each shown item, and --candidates without a slot column.\n"
            "Give a table with the new scores, and a row for each request or query and item."
        )
    has_propensities = inputs.roles.propensity or find(offered.table, "propensity")
    logger = options.logger or (None if has_propensities or options.propensity else UNKNOWN_LOGGER)
    changes = {"logger": logger, "estimators": ["auto", "click-dr"], "json": None, "report": None}
    evaluation = Evaluation.planned(inputs, EvaluateOptions.of(options, **changes))
    if (count := len(evaluation.plan.policies)) > _MOST_CANDIDATES:
        raise InputError(f"plan takes up to {_MOST_CANDIDATES} candidates, not {count:,}.")
    return evaluation


def _production(inputs: Inputs, score: object) -> Policy:
    """Its plain sort. Without a score, that is the logged order, and the other items tie."""
    if score is None:
        return scored.scored("top", scored.as_shown, rules.top(), ranking=True)
    return resolve_policies(inputs, {"sort": Spec("top", (score,))}, None, "--score")["sort"]


def _ways(profile: Profile, score: object) -> Iterator[Spec]:
    """Loggers without their rates."""
    slots, widest = profile.longest, max(profile.widest, profile.longest)
    if slots < 2:
        raise InputError(
            "plan needs rankings, and every request of this log has one row.\n"
            "Name the columns that make a slate with --request and --slot."
        )
    yield Spec("swap", (score,))
    for top in sorted({min(3, slots), slots, min(2 * slots, widest), widest}):
        yield Spec("shuffle", (score,), {"top": top})
    if widest > slots:
        yield Spec("explore", (score,), {"slots": slots})


def _approaches(
    evaluation: Evaluation,
    profile: Profile,
    today: Result,
    size: SampleSize,
    production: Policy,
    ways: list[Spec],
    budget: float,
) -> Iterator[Approach]:
    """Going on as today comes first, and the A/B test last."""
    forecast = _forecast(evaluation, profile, production, ways)
    level = evaluation.options.level
    logged, _, *costs = forecast.costs / (today.logged.value or 1.0)

    def approach(name: str, logger: str | None, cost: Floats, requests: float) -> Approach:
        value, low, high = _cost(cost, level, explores=bool(logger))
        needed = None if math.isinf(requests) else math.ceil(float(f"{requests:.2g}"))
        return Approach(name, logger, value, low, high, needed)

    more = size.beyond(today, [*evaluation.plan.policies], forecast.as_logged())
    explores = evaluation.plan.logger.score is not None
    yield approach(AS_TODAY, None, logged if explores else np.zeros(2), more)
    for number, way in enumerate(ways):
        full_cost, most = _cost(costs[number], level, True)[0], 0.5 if way.name == "swap" else 1
        for rate in _rates(full_cost, most, budget):
            logger = str(replace(way, options={**way.options, "rate": rate}))
            requests = size.needed(forecast.exploring(number, rate))
            yield approach(str(way), logger, rate * costs[number], requests)
    arms = size.candidates + math.sqrt(size.candidates)
    yield approach(AB_TEST, None, np.sum(costs[len(ways) :], axis=0) / arms, size.of_ab_test)


def _cost(cost: Floats, level: float, explores: bool) -> tuple[float, float, float]:
    """With its interval, from an estimate and draws of its error.

    Exploring is taken not to gain. Where the log cannot tell a steep curve of attention from a
    good ranker, the estimate may, and the lower quartile of what is plausible then stands in.
    """
    value, error = float(cost[0]), math.sqrt(np.mean(cost[1:] ** 2))
    possible = log_ndtr(value / error) if explores and error else 0.0
    above = np.log([0.75, (1 + level) / 2, (1 - level) / 2])
    quartile, low, high = (value - error * ndtri_exp(above + possible)).tolist()
    return max(value, quartile), low, high


def _rates(full_cost: float, most: float, budget: float) -> list[float]:
    """The highest round rate within the budget, some below it, and one above."""
    rates = [rate for rate in _RATES if rate <= most]
    best = max(sum(rate * full_cost <= budget for rate in rates) - 1, 0)
    return [rates[n] for n in range(best - 4, best + 3, 2) if 0 <= n < len(rates)]


@dataclass
class _Rehearsed:
    parts: list[Rehearsal]

    def merge(self, other: "_Rehearsed") -> "_Rehearsed":
        self.parts += other.parts
        return self


def _forecast(
    evaluation: Evaluation, profile: Profile, production: Policy, ways: list[Spec]
) -> Forecast:
    job, options = evaluation.plan, evaluation.options
    learner = next(
        each
        for each in job.learners
        if isinstance(each, ClickLearner) and each.metric == job.inputs.roles.metrics[0]
    )
    model, names = job.fitted[learner], [*job.policies]
    full = [rules.RULES[way.name](**way.options, rate=1).perturbation for way in ways]
    # Slates by several policies hold a few pages of different items between them.
    sampled = max(_SAMPLED_ITEMS / min(profile.widest, 6 * profile.longest), _FEWEST_SAMPLED)

    def sample(batch: Batch) -> _Rehearsed:
        some = batch.sample(sampled / profile.requests, options.seed)
        return _Rehearsed(
            [rehearse(learner, model, b, names, production, full, options.seed) for b in some]
        )

    with closing(job.inputs.open(options.progress)) as log:
        parts = engines.run(log, sample, "Planning").parts
    return Forecast(model, Rehearsal.joined(parts))
