"""What each way of exploring would cost, and how many requests it would need."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import brentq

from slatecast import __version__, engines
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
from slatecast.workflows.document import Document, json_kind
from slatecast.workflows.input_files import files_read
from slatecast.workflows.log_inputs import open_inputs
from slatecast.workflows.pipeline import Evaluation
from slatecast.workflows.result import SCHEMA, Caveat, Result

if TYPE_CHECKING:
    from slatecast.report.blocks import Page

AS_TODAY, AB_TEST = "as today", "A/B test"
POWER = 0.8
MOST_CANDIDATES = 100
#: The forecast is not trusted for a smaller log, nor of use past so many A/B tests.
_FEWEST_REQUESTS, _MOST_TESTS = 1_000, 10
#: Forecasts within this factor of each other are a tie.
_TIE = 1.5
#: About how many items the sample has, over all its requests.
_SAMPLED_ITEMS = 40_000
_NORMAL = NormalDist()


@dataclass(frozen=True)
class Approach:
    #: "as today", "A/B test", or the logger without its rate.
    name: str
    #: The spec for `sc.serve` and `--logger`. None for those two.
    logger: str | None
    #: The share of the reward that it gives up while it runs, and its interval.
    cost: float
    cost_low: float
    cost_high: float
    #: How many new requests it needs. None if it would take over ten times the A/B test's.
    requests: int | None


@dataclass(frozen=True)
class ExplorationPlan(Document):
    KIND = json_kind("a Slatecast plan", "recommended")

    summary: str
    recommended: Approach
    #: The call that serves the recommended logger, if it explores.
    serve: str | None
    #: Ways of exploring, after going on as today.
    approaches: list[Approach]
    ab_test: Approach
    #: What today's log says of each candidate.
    verdicts: dict[str, str]
    requests: int
    lift: float
    budget: float
    #: Requests a day, if given.
    traffic: float | None
    level: float
    warnings: list[Caveat]
    inputs: list[str]
    version: str = __version__

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **asdict(self)}

    def _page(self) -> "Page":
        from slatecast.report import exploration

        return exploration.page(self.to_dict())

    def _files_read(self) -> list[str]:
        return self.inputs


@keywords(PlanOptions)
def plan(options: PlanOptions) -> ExplorationPlan:
    """Compare ways of exploring with an A/B test of the same candidates, and recommend one.

    Each gets the reward that it gives up, and the requests that give a candidate which is `lift`
    better than today's ranker an 80% chance of a verdict. The log and the `policies` are as for
    `evaluate`. `score` is the column by which production sorts; `budget` is the most reward to
    give up. Both shares may be numbers or texts such as "2%".
    """
    inputs = open_inputs(options)
    check_outputs(ExplorationPlan.outputs(options.json, options.report), files_read(inputs))
    evaluation = _evaluation(inputs, options)
    score = options.score or evaluation.plan.logger.score
    production = _production(inputs, score)
    tally = evaluation.tally().tally
    today, profile = evaluation.conclude(tally), tally.profile
    if profile.longest < 2 or not (today.logged.value or 0) > 0:
        raise InputError(
            "plan needs rankings of two slots or more, and a mean reward above 0.\n"
            "Name the columns with --request, --slot and --reward."
        )
    column = "score" if score is None else score
    ways = [(Spec(name, (column,), given), rates) for name, given, rates in _ways(profile)]
    forecast, rehearsal = _forecast(evaluation, profile, production, [way for way, _ in ways])
    goal, names = _Goal.of(today, options), [*evaluation.plan.policies]
    costs = rehearsal.costs / len(rehearsal.lifts) / goal.logged

    has_score = evaluation.plan.logger.score is not None
    as_today = goal.more_of_the_same(today, names, forecast.as_logged())
    approaches = [goal.approach(AS_TODAY, None, costs[0] * has_score, as_today)]
    for number, (way, rates) in enumerate(ways):
        for rate in rates:
            logger = str(replace(way, options={**way.options, "rate": rate}))
            requests = goal.requests(forecast.exploring(number, rate))
            approaches.append(goal.approach(str(way), logger, rate * costs[2 + number], requests))
    tested = costs[2 + len(ways) :].sum(axis=0) / (len(names) + math.sqrt(len(names)))
    ab_test = goal.approach(AB_TEST, None, tested, goal.for_ab_test)
    chosen = _recommended(approaches, ab_test, float(options.budget))
    found = ExplorationPlan(
        summary=_summary(chosen, ab_test, options),
        recommended=chosen,
        serve=chosen.logger and f"sc.serve(scores, {profile.longest}, rule={chosen.logger!r})",
        approaches=approaches,
        ab_test=ab_test,
        verdicts=dict(today.decision.verdicts),
        requests=today.requests,
        lift=float(options.lift),
        budget=float(options.budget),
        traffic=options.traffic,
        level=options.level,
        warnings=[each for each in today.warnings if each.policy is None],
        inputs=[*map(redacted, files_read(inputs))],
    )
    found.publish(options.json, options.report)
    return found


def _evaluation(inputs: Inputs, options: PlanOptions) -> Evaluation:
    """Of today's log. It fits the click model, whether or not `auto` goes by that."""
    offered = inputs.candidates
    if inputs.roles.metrics[0].level is not Level.SUM or not (offered and offered.ranking):
        raise InputError(
            "plan needs a reward for each shown item, and --candidates without a slot column.\n"
            "Give a table with a row for each request or query and item, with the candidates' scores."
        )
    has_propensities = inputs.roles.propensity or find(offered.table, "propensity")
    logger = options.logger or (None if has_propensities or options.propensity else UNKNOWN_LOGGER)
    changes = {"logger": logger, "estimators": ["auto", "click-dr"], "json": None, "report": None}
    evaluation = Evaluation.planned(inputs, EvaluateOptions.of(options, **changes))
    if (count := len(evaluation.plan.policies)) > MOST_CANDIDATES:
        raise InputError(f"plan takes up to {MOST_CANDIDATES} candidates, not {count:,}.")
    return evaluation


def _production(inputs: Inputs, score: object) -> Policy:
    """Its plain sort. Without a score, that is the logged order, and the other items tie."""
    if score is not None:
        return resolve_policies(inputs, {"sort": Spec("top", (score,))}, None, "--score")["sort"]
    return scored.scored("top", scored.as_shown, rules.top(), ranking=True)


def _ways(profile: Profile) -> Iterator[tuple[str, dict[str, int], tuple[float, ...]]]:
    """Each rule, its options, and the rates to try."""
    slots, widest = profile.longest, max(profile.widest, profile.longest)
    yield "swap", {}, (0.05, 0.2, 0.5)
    if slots > 4:
        yield "shuffle", {"top": 3}, (0.2, 1)
    for top in sorted({slots, min(2 * slots, widest)}):
        yield "shuffle", {"top": top}, (0.02, 0.05, 0.1, 0.2)
    if widest > slots:
        yield "explore", {"slots": slots}, (0.2, 1)


@dataclass
class _Rehearsed:
    parts: list[Rehearsal] = field(default_factory=list)

    def merge(self, other: "_Rehearsed") -> "_Rehearsed":
        self.parts += other.parts
        return self


def _forecast(
    evaluation: Evaluation, profile: Profile, production: Policy, ways: list[Spec]
) -> tuple[Forecast, Rehearsal]:
    job, options = evaluation.plan, evaluation.options
    learner = next(
        each
        for each in job.learners
        if isinstance(each, ClickLearner) and each.metric == job.inputs.roles.metrics[0]
    )
    model = job.fitted[learner]
    full = [rules.RULES[way.name](**way.options, rate=1).perturbation for way in ways]
    sampled = max(_SAMPLED_ITEMS / min(profile.widest, 6 * profile.longest), 100)

    def sample(batch: Batch) -> _Rehearsed:
        some = batch.sample(sampled / profile.requests, options.seed)
        return _Rehearsed(
            [rehearse(learner, model, each, [*job.policies], production, full) for each in some]
        )

    with closing(job.inputs.open(options.progress)) as log:
        parts = engines.run(log, sample, "Planning", learner.batch_rows(model)).parts
    rehearsal = Rehearsal.joined(parts)
    return Forecast(model, rehearsal, learner.known is not None), rehearsal


@dataclass(frozen=True)
class _Goal:
    """That a candidate with this lift gets a verdict, with the verdicts holding together."""

    lift: float
    logged: float
    #: The standard deviation of a request's reward, allowing for returning users.
    deviation: float
    candidates: int
    #: Of an interval, and of a verdict.
    quantile: float
    strict: float

    @classmethod
    def of(cls, today: Result, options: PlanOptions) -> "_Goal":
        logged, count = today.logged.value or 0.0, len(today.decision.verdicts)
        quantile, strict = (_NORMAL.inv_cdf(1 - (1 - options.level) / 2 / n) for n in (1, count))
        error = _width(today.logged.low, today.logged.high) / 2 / quantile
        if not 0 < error < math.inf:
            raise InputError("The log is too small to tell how rewards vary.\nGive more requests.")
        deviation = error * math.sqrt(today.requests)
        return cls(float(options.lift) * logged, logged, deviation, count, quantile, strict)

    @property
    def for_ab_test(self) -> float:
        """With the best split, in which production gets √candidates times the traffic of each."""
        reach = (self.strict + _NORMAL.inv_cdf(POWER)) * self.deviation / self.lift
        return (reach * (1 + math.sqrt(self.candidates))) ** 2

    def requests(self, errors: Callable[[float], Floats], least: float = _FEWEST_REQUESTS) -> float:
        """With which the power, averaged over the candidates, is enough."""

        def excess(log_requests: float) -> float:
            sizes = self.lift / errors(math.exp(log_requests)).clip(min=1e-300)
            return float(np.mean([_NORMAL.cdf(size - self.strict) for size in sizes])) - POWER

        low, high = math.log(least), math.log(least + _MOST_TESTS * self.for_ab_test)
        if excess(high) < 0:
            return math.inf
        return least if excess(low) >= 0 else math.exp(brentq(excess, low, high, xtol=0.01))

    def more_of_the_same(
        self, today: Result, names: list[str], errors: Callable[[float], Floats]
    ) -> float:
        """Today's intervals narrow as the forecast says. A candidate without support gains none."""
        verdicts = dict(today.decision.verdicts)
        widths = {e.policy: _width(e.lift_low, e.lift_high) for e in reversed(today.estimates)}
        verdicts |= {each.policy: each.verdict for each in today.baseline}
        widths |= {each.policy: _width(each.low, each.high) for each in today.baseline}
        if set(verdicts.values()) <= {"better", "worse"}:
            return 0
        now = [math.inf if verdicts[n] == "unsupported" else widths[n] for n in names]
        scale = np.array(now) / 2 / self.quantile / errors(today.requests).clip(min=1e-300)
        return (
            self.requests(lambda n: scale * errors(n).clip(min=1e-300), today.requests)
            - today.requests
        )

    def approach(self, name: str, logger: str | None, costs: Floats, requests: float) -> Approach:
        """`costs` is the estimate, and then draws of its error."""
        cost, reach = float(costs[0]), self.quantile * math.sqrt(np.mean(costs[1:] ** 2))
        needed = None if math.isinf(requests) else math.ceil(float(f"{requests:.2g}"))
        return Approach(name, logger, cost, cost - reach, cost + reach, needed)


def _width(low: float | None, high: float | None) -> float:
    return math.inf if low is None or high is None else high - low


def _recommended(approaches: list[Approach], ab_test: Approach, budget: float) -> Approach:
    """The cheapest of those that tie for the fewest requests within the budget."""
    assert ab_test.requests is not None
    useful = {
        each: each.requests
        for each in approaches
        if each.requests is not None and each.requests < ab_test.requests
        if each.cost <= budget or each.name == AS_TODAY
    }
    fastest = [each for each, needs in useful.items() if needs <= _TIE * min(useful.values())]
    return min(fastest, key=lambda each: each.cost, default=ab_test)


def _summary(chosen: Approach, ab_test: Approach, options: PlanOptions) -> str:
    lift, tested = f"a lift of {100 * float(options.lift):g}%", f"{ab_test.requests:,}"
    if chosen is ab_test:
        return (
            f"Run an A/B test, which needs about {tested} requests to settle {lift}. No way of "
            f"exploring that costs at most {100 * float(options.budget):g}% of the reward is faster."
        )
    if not chosen.requests:
        return f"Today's log is enough: it settles every candidate, or {lift}. Evaluate it."
    needs = (
        f"about {chosen.requests:,} new requests to settle {lift}, where an A/B test needs {tested}"
    )
    if chosen.logger is None:
        return f"Keep logging as today. That takes {needs}."
    return f"Serve {chosen.logger}. It gives up about {chosen.cost:.1%} of the reward, and takes {needs}."
