"""How many requests give a candidate with a stated lift its verdict."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from slatecast.arrays import Floats
from slatecast.errors import InputError
from slatecast.workflows.result import Result

#: From a number of requests to each candidate's standard error.
Errors = Callable[[float], Floats]

_POWER = 0.8
#: A forecast is not trusted for a smaller log, nor of use past so many A/B tests.
_FEWEST_REQUESTS, _MOST_TESTS = 1_000, 10
_TINY = 1e-100


@dataclass(frozen=True)
class SampleSize:
    #: In reward a request.
    lift: float
    #: The standard deviation of a request's reward, allowing for returning users.
    deviation: float
    candidates: int
    #: The normal quantile of an interval, and that at which all the verdicts hold together.
    quantile: float
    strict: float

    @classmethod
    def of(cls, today: Result, lift: float, level: float) -> "SampleSize":
        logged, count = today.logged, len(today.decision.verdicts)
        quantile, strict = (NormalDist().inv_cdf(1 - (1 - level) / 2 / n) for n in (1, count))
        deviation = _width(logged.low, logged.high) / 2 / quantile * math.sqrt(today.requests)
        if not (0 < deviation < math.inf and logged.value and logged.value > 0):
            raise InputError(
                "plan needs a mean reward above 0, and enough requests to tell how it varies.\n"
                "Name the column of clicks with --reward, or give a longer log."
            )
        return cls(lift * logged.value, deviation, count, quantile, strict)

    @property
    def of_ab_test(self) -> float:
        """With the best split, in which production gets √candidates times the traffic of each."""
        reach = (self.strict + NormalDist().inv_cdf(_POWER)) * self.deviation / self.lift
        return (reach * (1 + math.sqrt(self.candidates))) ** 2

    def needed(self, errors: Errors, least: float = _FEWEST_REQUESTS) -> float:
        """For enough power on average over the candidates. It may be infinite."""

        def excess(log_requests: float) -> float:
            sizes = self.lift / (errors(math.exp(log_requests)) + _TINY)
            return float(ndtr(sizes - self.strict).mean()) - _POWER

        low, high = math.log(least), math.log(least + _MOST_TESTS * self.of_ab_test)
        if excess(high) < 0:
            return math.inf
        return least if excess(low) >= 0 else math.exp(brentq(excess, low, high, xtol=0.01))

    def beyond(self, today: Result, names: Sequence[str], errors: Errors) -> float:
        """How many more like today's. Its intervals narrow as `errors` do, if they have support."""
        verdicts = today.decision.verdicts | {each.policy: each.verdict for each in today.baseline}
        if set(verdicts.values()) <= {"better", "worse"}:
            return 0
        widths = {e.policy: _width(e.lift_low, e.lift_high) for e in reversed(today.estimates)}
        widths |= {each.policy: _width(each.low, each.high) for each in today.baseline}
        now = np.array([math.inf if verdicts[n] == "unsupported" else widths[n] for n in names])
        scale = now / 2 / self.quantile / (errors(today.requests) + _TINY)
        return self.needed(lambda n: scale * (errors(n) + _TINY), today.requests) - today.requests


def _width(low: float | None, high: float | None) -> float:
    return math.inf if low is None or high is None else high - low
