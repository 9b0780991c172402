"""What `plan` returns, and how it chooses."""

from dataclasses import dataclass

from slatecast.version import __version__
from slatecast.workflows.document import Document, json_kind
from slatecast.workflows.result import Caveat

AS_TODAY, AB_TEST = "as today", "A/B test"
#: Forecasts within this factor of each other are a tie.
_TIE = 1.5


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
    """What each way of exploring would cost and need, and which to take."""

    KIND = json_kind("a Slatecast plan", "recommended")
    _LAYOUT = "plan_page"

    summary: str
    recommended: Approach
    #: The call that serves the recommended logger, if it explores.
    serve: str | None
    #: Going on as today, and then the ways of exploring.
    approaches: list[Approach]
    ab_test: Approach
    #: What today's log says of each candidate, and its number of requests.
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


def recommended(approaches: list[Approach], ab_test: Approach, budget: float) -> Approach:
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


def summary(chosen: Approach, ab_test: Approach, lift: float, budget: float) -> str:
    goal = f"a lift of {100 * lift:g}%"
    needs = f"about {chosen.requests:,} new requests to detect {goal}"
    if chosen is ab_test:
        within = f"within the budget of {100 * budget:g}%"
        return f"Run an A/B test, which takes {needs}. No way of exploring {within} is faster."
    if not chosen.requests:
        return f"Today's log is enough: it has a verdict on every candidate, or can detect {goal}."
    needs += f", where an A/B test takes {ab_test.requests:,}"
    if chosen.logger is None:
        return f"Keep logging as today. That takes {needs}."
    cost = f"{100 * max(chosen.cost, 0):.2g}%"
    return f"Serve {chosen.logger}. It gives up about {cost} of the reward, and takes {needs}."
