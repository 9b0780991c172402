"""Slot marginals of one list, as an integral over time.

Let item i arrive at an exponential time of rate λ_i = exp(score), and rank by arrival. With
x_i = λ_i·t and slots counted from 0,

    P(i in slot k) = ∫ x_i·exp(−x_i) · P(k others have arrived by t) d(log t).

`counts[k, node]` holds that last chance. Each step works on a block of nodes, as `Lanes`.
"""

import math

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.policies.rankings.compiler import simd
from slatecast.policies.rankings.lanes import COUNT, Lanes, least, read, total, write

# Events rarer than about exp(−GAP) are left out.
GAP = 64.0
# Beyond this, the light items' counts leave the range of a float.
MAX_SLOTS = 1000

_NODES = np.arange(float(COUNT))[None]
# An item is light below 1 / (_LIGHT·slots) of the least rate that can be left for the last slot.
# Series in its rate then shrink about _LIGHT-fold a term, and taking it out of `counts` is stable.
_LIGHT = 4.0
_TERMS = 16
# An item's clock, by node: its chances of each state, and its density in log t.
_WAITING, _ARRIVED, _DENSITY = range(3)


def _odds_series() -> Floats:
    """Row m holds the Taylor coefficients of −(1 − exp(x))^m."""
    factor = [0.0] + [-1 / math.factorial(n) for n in range(1, _TERMS + 1)]
    series = -np.eye(_TERMS + 1)
    for m in range(1, _TERMS + 1):
        series[m] = np.convolve(series[m - 1], factor)[: _TERMS + 1]
    return series


_SERIES = _odds_series()


@simd
def integrate(scores: Floats, rows: Ints, first: int, slots: int, out: Floats) -> None:
    """Add the marginals of item i to `out[rows[i], first:first + slots]`, unless rows[i] < 0.

    Scores are measured from the slots-th best, and the best `slots` come first, in order.
    """
    size = len(scores)
    rates = np.zeros(-(-size // COUNT) * COUNT)
    padded = rates.reshape(-1, COUNT)
    for i in range(size):
        rates[i] = scores[i]
    for row in range(len(padded)):
        write(padded, row, _exp(least(read(padded, row), GAP)))
    rates[size:] = 0.0
    top = rest = 0.0
    for i in range(slots - 1):
        top += math.exp(scores[i] - scores[0])
    for rate in rates[slots - 1 :]:
        rest += rate
    log_total = scores[0] + math.log(top + rest * math.exp(-scores[0]))

    # From here on the unit of rate is `rest`, and `rates` is zero for the heavy items.
    unit = math.log(rest)
    lists = np.empty((3, size), np.int64)
    heavy, light, wanted = lists[0], lists[1], lists[2]
    heavies = lights = 0
    threshold, share = rest / (_LIGHT * slots), 1 / rest
    for i in range(size):
        is_heavy = rates[i] > threshold
        rates[i] = 0.0 if is_heavy else rates[i] * share
        # Both lists take every item, and one keeps it: a branch here would be hard to predict.
        heavy[heavies] = light[lights] = i
        heavies += is_heavy
        lights += (rows[i] >= 0) & (not is_heavy)
    sums, odds_sums = np.empty(_TERMS + 1), np.empty((_TERMS + 1, COUNT))
    _power_sums(padded, odds_sums, sums)

    # The trapezoid rule in v, with log t = origin + v − exp(−v) to cut the left tail short. The
    # integrand is a mixture of bumps no sharper or later than a Gamma(slots) density: the step and
    # the end hold that one's error near 1e-8.
    origin, start = unit - log_total - 1.0, -2.6
    span = math.log(slots + 5.5 * math.sqrt(slots) + 12.0) - origin - start
    blocks = math.ceil(span * (math.sqrt(34.0 * slots + 130.0) + 1.5) / (2 * math.pi * COUNT))
    step = span / (blocks * COUNT - 1)

    levels = math.ceil(math.log2(heavies + 1))
    stack, clocks = np.empty((levels + 1, slots, COUNT)), np.empty((heavies, 3, COUNT))
    counts = stack[levels]
    for block in range(blocks):
        # Times are relative to exp(base), as a long ramp of scores spans more than a float can.
        v, steps = start + block * COUNT * step, read(_NODES, 0) * step
        base, squeeze = origin + v, _exp(0.0 - least(v + steps, GAP))
        times, weights = _exp(steps - squeeze), step * (1.0 + squeeze)
        earliest, latest = base - math.exp(-v), base + (COUNT - 1) * step

        # Items sure to have arrived only shift the slots; those sure not to have are left out.
        arrived = active = 0
        for h in range(heavies):
            score = scores[heavy[h]] - unit
            if score + earliest > math.log(GAP):
                arrived += 1
            elif score + latest > -GAP:
                wanted[active] = heavy[h]
                active += 1
        scale = math.exp(base) if latest > -GAP else 0.0
        width = min(slots - arrived, size if scale > 0.0 else active)
        if width <= 0:
            continue

        _count_light(sums, times * scale, weights, odds_sums, counts, width)
        kept = 0
        for h in range(active):
            item = wanted[h]
            _set_clock(math.exp(scores[item] - unit + base) * times, clocks, kept)
            if rows[item] < 0:
                _include(clocks, kept, counts, counts, width)
            else:
                wanted[kept] = rows[item]
                kept += 1
        _leave_out_heavy(clocks, wanted[:kept], stack, width, out, first + arrived)
        if scale > 0.0 and lights:
            for h in range(kept):
                _include(clocks, h, counts, counts, width)
            some = light[:lights]
            _leave_out_light(some, rates, rows, times * scale, counts, width, out, first + arrived)


@simd
def _exp(x: Lanes) -> Lanes:
    """To 1e-11 for x within ±700, by a series and squaring: the library's does not vectorise."""
    z = x / 1024
    power = 1.0 + z / 14
    for n in range(13, 0, -1):
        power = 1.0 + power * (z * (1.0 / n))
    for _ in range(10):
        power *= power
    return power


@simd
def _odds(x: Lanes) -> Lanes:
    """exp(x) − 1 for x up to GAP, however small it is."""
    z = x / 256
    odds = z * (1 + z * (1 / 2 + z * (1 / 6 + z * (1 / 24 + z * (1 / 120 + z / 720)))))
    for _ in range(8):
        odds *= odds + 2.0
    return odds


@simd
def _set_clock(x: Lanes, clocks: Floats, item: int) -> None:
    x = least(x, GAP)
    odds = _odds(x)
    waiting = 1.0 / (1.0 + odds)
    write(clocks, (item, _WAITING), waiting)
    write(clocks, (item, _ARRIVED), waiting * odds)
    write(clocks, (item, _DENSITY), waiting * x)


@simd
def _include(clocks: Floats, item: int, before: Floats, after: Floats, width: int) -> None:
    """Count one more item. `after` may be `before`."""
    waiting, arrived = read(clocks, (item, _WAITING)), read(clocks, (item, _ARRIVED))
    fewer = read(before, 0)
    write(after, 0, fewer * waiting)
    for k in range(1, width):
        count = read(before, k)
        write(after, k, count * waiting + fewer * arrived)
        fewer = count


@simd
def _power_sums(rates: Floats, scratch: Floats, sums: Floats) -> None:
    for n in range(1, _TERMS + 1):
        write(scratch, n, 0.0)
    for row in range(len(rates)):
        power = rate = read(rates, row)
        for n in range(1, _TERMS + 1):
            write(scratch, n, read(scratch, n) + power)
            power = power * rate + 1e-250  # clear of subnormal numbers, which are slow
    for n in range(1, _TERMS + 1):
        sums[n] = total(read(scratch, n))


@simd
def _count_light(
    sums: Floats, times: Lanes, weights: Lanes, odds_sums: Floats, counts: Floats, width: int
) -> None:
    """Start `counts` with all the light items at once, times the weights of the rule.

    The chance that k have arrived is exp(−Σx) times the k-th elementary symmetric polynomial of
    their odds. Newton's identities give that from the power sums of the odds, and a Taylor series
    gives those from the power sums of the rates.
    """
    degree, power = min(width - 1, _TERMS), times
    for m in range(1, degree + 1):
        series = 0.0 * times
        for n in range(_TERMS, m - 1, -1):
            series = series * times + _SERIES[m, n] * sums[n]
        write(odds_sums, m, series * power)
        power *= times
    # exp(−Σx) comes in two halves, since whole it would underflow for long slates.
    half = _exp(-0.5 * sums[1] * times)
    write(counts, 0, half)
    for k in range(1, width):
        count = 0.0 * times
        for m in range(min(k, degree), 0, -1):
            count += read(odds_sums, m) * read(counts, k - m)
        write(counts, k, count * (1.0 / k))
    for k in range(width):
        write(counts, k, read(counts, k) * (half * weights))


@simd
def _leave_out_heavy(
    clocks: Floats, rows: Ints, stack: Floats, width: int, out: Floats, first: int
) -> None:
    """Count the others for each heavy item by halving, which never subtracts.

    `stack[level]` counts every item outside the current run of 2^level.
    """
    levels = 0
    while 1 << levels < len(rows):
        levels += 1
    for h in range(len(rows)):
        counts = stack[-1]
        for level in range(levels - 1, -1, -1):
            run = 1 << level
            start = ((h >> level) ^ 1) << level
            if h & (run - 1) == 0:
                for other in range(start, min(start + run, len(rows))):
                    _include(clocks, other, counts, stack[level], width)
                    counts = stack[level]
            elif start < len(rows):  # or else the counts of the level above still hold
                counts = stack[level]
        density = read(clocks, (h, _DENSITY))
        for k in range(width):
            out[rows[h], first + k] += max(total(density * read(counts, k)), 0.0)


@simd
def _leave_out_light(
    items: Ints,
    rates: Floats,
    rows: Ints,
    times: Lanes,
    counts: Floats,
    width: int,
    out: Floats,
    first: int,
) -> None:
    """Divide each light item back out of the counts of all."""
    for i in items:
        x = rates[i] * times
        odds, others = _odds(x), 0.0 * times
        for k in range(width):
            others = read(counts, k) - odds * others
            out[rows[i], first + k] += max(total(x * others), 0.0)
