"""The ratio of two rewards, such as revenue per click, from the answer for each.

Each bucket's influence on the two is known from the jackknife, so their errors are paired. The
interval is Fieller's (1954), with what the log may lack of either reward on top.
"""

import math
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from slatecast.arrays import Floats
from slatecast.inference.estimates import Answer, Figure
from slatecast.inference.intervals import IntervalSide, Uncertain


def logged_ratio(top: Figure, bottom: Figure) -> Figure:
    """Of what production earned."""
    return Figure((_ratio(top.accounts[0], bottom.accounts[0]),), _bounds(top, bottom))


def answer_ratio(top: Answer, bottom: Answer, logged: Figure) -> Answer:
    """`logged` is production's own ratio."""
    usual, values, lifts = logged.accounts[0], [], []
    ours, theirs = (
        [*zip(each.value.accounts, each.lift.accounts, strict=True)] for each in (top, bottom)
    )
    for above, below in zip_longest(ours, theirs):
        (n, n_lift), (d, d_lift) = above or ours[-1], below or theirs[-1]
        values.append(value := _ratio(n, d))
        paired = _deviations(value) - _deviations(usual)
        lifts.append(_quotient(value.value - usual.value, paired, n_lift, d_lift, value.value, d))
    unbounded = -math.inf, math.inf
    return replace(
        top,
        # The range of one reward says nothing of a ratio's.
        scale=replace(top.scale, low=unbounded[0], high=unbounded[1]),
        value=Figure(tuple(values), _bounds(top.value, bottom.value)),
        lift=Figure(tuple(lifts), unbounded),
        assumes=top.assumes or bottom.assumes,
        refuted=top.refuted or bottom.refuted,
        denominator=bottom,
    )


def _ratio(top: Uncertain, bottom: Uncertain) -> Uncertain:
    divisor = bottom.value if bottom.value > 0 else math.nan
    ratio = top.value / divisor
    deviations = (_deviations(top) - ratio * _deviations(bottom)) / divisor
    return _quotient(ratio, deviations, top, bottom, ratio, bottom)


def _quotient(
    value: float,
    deviations: Floats,
    top: Uncertain,
    bottom: Uncertain,
    ratio: float,
    divisor: Uncertain,
) -> Uncertain:
    """A number that moves as (top − ratio × bottom) / divisor does."""
    error = math.sqrt(deviations @ deviations)
    if not math.isfinite(error):
        return Uncertain(value, math.inf, 0 * top.influences, IntervalSide(), IntervalSide())
    unit, leaning = 1 / divisor.value, float(deviations @ _deviations(divisor)) / divisor.value

    def side(ours: IntervalSide, theirs: IntervalSide, step: float) -> IntervalSide:
        return IntervalSide(
            step=step + unit * max(ours.step, abs(ratio) * theirs.step),
            least=unit * max(ours.least, abs(ratio) * theirs.least),
            unseen=unit * (ours.unseen + abs(ratio) * theirs.unseen),
            doubt=unit * math.hypot(ours.doubt, ratio * theirs.doubt),
            divisor_error=unit * divisor.error,
        )

    lowering, raising = (bottom.up, bottom.down) if ratio > 0 else (bottom.down, bottom.up)
    sides = side(top.down, lowering, 2 * leaning), side(top.up, raising, -2 * leaning)
    return Uncertain(value, error, deviations / (error or 1.0), *sides)


def _deviations(of: Uncertain) -> Floats:
    """What each bucket adds, in the number's own unit. NaN if its error is infinite."""
    return np.asarray(of.influences * of.error)


def _bounds(top: Figure, bottom: Figure) -> tuple[float, float]:
    return 0.0 if min(top.bounds[0], bottom.bounds[0]) >= 0 else -math.inf, math.inf
