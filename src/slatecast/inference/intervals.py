"""Intervals that allow for what the sample has not seen. docs/methods.md gives the reasons."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from slatecast.arrays import Floats
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.scale import Scale

#: Wilson's interval, at 1, is too short on the side of a near bound. At 2/3 it is close to
#: Clopper and Pearson's there.
_SHRINK = 2 / 3
#: With this share of the skew as its step, a 95% interval moves as far as the Cornish–Fisher
#: expansion of a t statistic says: (2z² + 1) / 6 against z² / 2.
_SKEW = 3 / 4


class IntervalSide(NamedTuple):
    """What may lie on one side of an estimate."""

    #: How far one more extreme reward, at a typical weight, would move it.
    step: float = 0.0
    #: The distance to a known bound.
    room: float = math.inf
    #: A step that counts only while too few rewards have been seen for a variance.
    least: float = 0.0
    #: How far it would move if all that the log lacks of the policy had the extreme reward.
    unseen: float = 0.0
    #: The same for what it may lack, for all that the mean weight can tell. It adds as errors do.
    doubt: float = 0.0
    #: For a ratio, the standard error of its denominator, as a share of that.
    divisor_error: float = 0.0

    def chance(self, error: float, z: float) -> float:
        """The distance d that is z errors away, with the error as it would be there.

        That is the root of d² = z²·(error² + step·d)·(1 − _SHRINK·d / room) + (z·divisor_error·d)².
        """
        if math.isinf(error) or z * self.divisor_error >= 1:
            return math.inf
        distance = 0.0
        if self.room > 0:
            shrink = _SHRINK / self.room
            a = 1 / (z * z) + self.step * shrink - self.divisor_error**2
            half = (self.step - shrink * error * error) / 2
            root = math.hypot(half, math.sqrt(a) * error)
            distance = (half + root) / a if half >= 0 else error * error / (root - half)
        return math.hypot(max(distance, z * z * self.least), self.doubt)


@dataclass(frozen=True)
class Uncertain:
    """A number, and what is not known about it."""

    value: float
    error: float
    #: What each bucket adds to it, in standard errors. Their dot products are correlations.
    influences: Floats
    down: IntervalSide
    up: IntervalSide

    @classmethod
    def of(cls, replicates: Floats, jackknife: Jackknife) -> "Uncertain":
        """With what the sample itself shows: its variance, and a long tail on either side."""
        error, influences = jackknife.error(replicates), jackknife.influences(replicates)
        if 0 < error < math.inf:
            influences /= error
        else:
            influences[:] = 0
        skew = error * float(influences**2 @ influences) if error < math.inf else 0.0
        sides = IntervalSide(_SKEW * max(-skew, 0.0)), IntervalSide(_SKEW * max(skew, 0.0))
        return cls(float(replicates[0]), error, influences, *sides)

    def plus(self, draws: Floats, bias: float) -> "Uncertain":
        """With draws of an error that no request shows, and the variance of a bias.

        Two numbers' biases are taken to be correlated as their other errors are.
        """
        if math.isinf(self.error):
            return self
        deviations = self.error * self.influences
        deviations += draws[np.arange(len(deviations)) % len(draws)] / math.sqrt(len(deviations))
        error = math.sqrt(self.error**2 + np.mean(draws**2) + bias)
        influences = deviations / (math.sqrt(deviations @ deviations) or 1.0)
        return replace(self, error=error, influences=influences)

    def interval(self, quantile: float) -> tuple[float, float]:
        down, up = (
            side.chance(self.error, quantile) + side.unseen for side in (self.down, self.up)
        )
        return self.value - down, self.value + up

    def less(self, other: "Uncertain", quantile: float) -> tuple[float, float]:
        """The interval of a paired difference, from the two intervals (Zou and Donner, 2008)."""
        correlation = min(float(self.influences @ other.influences), 1.0)

        def half_width(ours: IntervalSide, theirs: IntervalSide) -> float:
            a, b = ours.chance(self.error, quantile), theirs.chance(other.error, quantile)
            if math.isinf(a + b):
                return math.inf
            apart = math.sqrt(2 * (1 - correlation) * a * b)
            return math.hypot(a - b, apart) + ours.unseen + theirs.unseen

        difference = self.value - other.value
        return difference - half_width(self.down, other.up), difference + half_width(
            self.up, other.down
        )


def widened(
    value: Uncertain,
    lift: Uncertain,
    scale: Scale,
    *,
    requests: int,
    ess: float,
    normalised: bool,
    missing: float = 0.0,
    doubted: float = 0.0,
    credited: tuple[float, float] | None = None,
) -> tuple[Uncertain, Uncertain]:
    """Add what the sample does not show.

    `missing` is the share of the policy that it lacks, and `doubted` the share that it may lack.
    `credited` bounds what a model or a fitted baseline has assumed of the former.
    """
    ess = max(ess, 1.0)

    def moves_to(low: float, high: float) -> tuple[float, float]:
        down, up = max(value.value - low, 0.0), max(high - value.value, 0.0)
        return (down, up) if normalised else (max(down, -low), max(up, high))

    (low, high), moves = scale.unseen, moves_to(*scale.unseen)
    rooms = (max(value.value - scale.low, 0.0), max(scale.high - value.value, 0.0))
    steps = [min(move, scale.step) for move in moves_to(scale.low, scale.high)]
    # A reward moves the lift by its weight less 1, so not at all if the policy is the logger.
    variance = max(requests / ess - 1, 0.0)
    influence = math.sqrt(variance * (1 + variance)) / requests
    least = max(steps) * min(math.sqrt(variance), 1.0) / requests
    errs = (credited[1] - low, high - credited[0]) if credited else moves
    values, lifts = [], []
    for own, lifted, room, move, step, err in zip(
        (value.down, value.up), (lift.down, lift.up), rooms, moves, steps, errs, strict=True
    ):
        room = room if scale.bounded else math.inf
        unseen = missing * max(move, err)
        doubt = max(doubted - missing, 0.0) * move
        values.append(IntervalSide(max(own.step, step / ess), room, 0.0, unseen, doubt))
        lifts.append(IntervalSide(max(lifted.step, step * influence), room, least, unseen, doubt))
    return replace(value, down=values[0], up=values[1]), replace(lift, down=lifts[0], up=lifts[1])
