"""Intervals that allow for what the sample has not seen."""

import math
from dataclasses import dataclass

from slatecast.inference.scale import Scale


@dataclass(frozen=True)
class Uncertain:
    """A number, and what is not known about it. Pairs are (downward, upward)."""

    value: float
    error: float
    #: How far one more rare reward, at a typical weight, would move it.
    step: tuple[float, float]
    #: How far it would move if the policy's unseen slates had the worst or the best reward.
    unseen: tuple[float, float] = (0.0, 0.0)

    def interval(self, quantile: float) -> tuple[float, float]:
        """As in Wilson's interval, the variance grows with the distance from the value."""
        down, up = (
            (half := quantile**2 * step / 2) + math.hypot(quantile * self.error, half) + unseen
            for step, unseen in zip(self.step, self.unseen, strict=True)
        )
        return self.value - down, self.value + up


def value_and_lift(
    value: tuple[float, float],
    lift: tuple[float, float],
    scale: Scale,
    ess: float,
    requests: int,
    missing: float,
) -> tuple[Uncertain, Uncertain]:
    """`value` and `lift` come with their standard errors. `missing` is a share of the policy."""
    mean, ess = value[0], max(ess, 1.0)
    room = (max(mean - scale.low, 0.0), max(scale.high - mean, 0.0))
    unseen = (missing * max(room[0], -scale.low), missing * max(room[1], scale.high))
    step = (min(room[0], scale.step) / ess, min(room[1], scale.step) / ess)
    # A reward moves the lift by its weight less 1, so not at all if the policy is the logger.
    variance = max(requests / ess - 1, 0.0)
    moved = scale.step * math.sqrt(variance * (1 + variance)) / requests
    return Uncertain(*value, step, unseen), Uncertain(*lift, (moved, moved), unseen)
