"""The unit and the range of a metric's values."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from slatecast.arrays import Floats
from slatecast.data.profile import Spread
from slatecast.data.roles import Level, Metric
from slatecast.estimators.plan import Plan
from slatecast.estimators.rewards import logged
from slatecast.estimators.terms import ITEMS
from slatecast.inference.jackknife import Jackknife

#: Without a known range, a part of a policy is taken to average within so many standard deviations
#: of the logged mean. The largest order ever seen is no likely mean, least of all in every slot.
_FARTHEST = 5


@dataclass(frozen=True)
class Scale:
    #: The range of one reward, and where that comes from.
    reward: tuple[float, float]
    source: Literal["declared", "binary", "observed"]
    #: The range of a value, as it is reported.
    low: float
    high: float
    #: The most that one reward can change a request's value.
    step: float
    #: Replicates of what a mean per request is divided by.
    divisor: Floats
    #: The range of the mean of whatever the log has not seen.
    unseen: tuple[float, float]

    @classmethod
    def of(cls, metric: Metric, spread: Spread, jackknife: Jackknife, per_item: bool) -> "Scale":
        source: Literal["declared", "binary", "observed"] = "observed"
        low, high = spread.low, spread.high
        if metric.level is Level.ANY:
            source, low, high = "binary", 0.0, 1.0
        elif metric.bounds:
            source, (low, high) = "declared", metric.bounds
        elif spread.binary:
            source, low, high = "binary", 0.0, 1.0
        items = jackknife.mean(ITEMS)
        divisor = items if per_item else np.ones_like(items)
        unit = 1 / float(divisor[0])
        rewards = unit * (float(items[0]) if metric.level is Level.SUM else 1.0)
        ends = unseen = low * rewards, high * rewards
        if source == "observed":
            mean = jackknife.mean(logged(metric).slate) * unit
            far = _FARTHEST * jackknife.error(mean) * math.sqrt(jackknife.requests)
            unseen = max(ends[0], float(mean[0]) - far), min(ends[1], float(mean[0]) + far)
        return cls((low, high), source, *ends, (high - low) * unit, divisor, unseen)

    @property
    def bounded(self) -> bool:
        """Whether the range is known to hold. A later reward may pass an observed one."""
        return self.source != "observed"

    @property
    def bounds(self) -> tuple[float, float]:
        """A reward that was never negative is taken to have no negative mean."""
        if self.bounded:
            return self.low, self.high
        return 0.0 if self.low >= 0 else -math.inf, math.inf

    def holds(self, value: float) -> bool:
        slack = 1e-9 * max(abs(self.low), abs(self.high))
        return self.low - slack <= value <= self.high + slack


def scales_of(plan: Plan, jackknife: Jackknife, per_item: bool) -> dict[Metric, Scale]:
    spreads = zip(plan.inputs.roles.metrics, jackknife.tally.profile.rewards, strict=True)
    return {metric: Scale.of(metric, spread, jackknife, per_item) for metric, spread in spreads}
