"""Slot marginals of one list, as an integral over time.

Let item i arrive at an exponential time of rate λ_i = exp(score), and rank by arrival. With
x_i = λ_i·t and slots counted from 0,

    P(i in slot k) = ∫ x_i·exp(−x_i) · P(k others have arrived by t) d(log t).

`counts[k, node]` holds that last chance. Inner loops run over a block of nodes, to compile to SIMD.
"""

import math

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.policies.rankings.compiling import simd

# Events rarer than about exp(−GAP) are left out.
GAP = 64.0
# Beyond this, the light items' counts leave the range of a float.
MAX_SLOTS = 1000

_NODES = 32
# An item is light below 1 / (_LIGHT·slots) of the least rate that can be left for the last slot.
# Series in its rate then shrink about _LIGHT-fold a term, and taking it out of `counts` is stable.
_LIGHT = 4.0
_TERMS = 16
# An item's clock, by node: its chances of each state, its density in log t, and scratch space.
_WAITING, _ARRIVED, _DENSITY, _CARRY = range(4)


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
    rates = np.empty(size)
    least = total = 0.0
    for i in range(size):
        total += math.exp(scores[i] - scores[0]) if i < slots - 1 else 0.0
        rates[i] = math.exp(min(scores[i], GAP))
        least += rates[i] if i >= slots - 1 else 0.0
    log_total = scores[0] + math.log(total + least * math.exp(-scores[0]))

    # From here on the unit of rate is `least`, and `rates` is zero for the heavy items.
    unit = math.log(least)
    heavy, light = np.empty(size, np.int64), np.empty(size, np.int64)
    heavies = lights = 0
    for i in range(size):
        rates[i] /= least
        if rates[i] * _LIGHT * slots > 1.0:
            rates[i] = 0.0
            heavy[heavies] = i
            heavies += 1
        elif rows[i] >= 0:
            light[lights] = i
            lights += 1
    sums = _power_sums(rates)

    # The trapezoid rule in v, with log t = origin + v − exp(−v) to cut the left tail short. The
    # integrand is a mixture of bumps no sharper or later than a Gamma(slots) density: the step and
    # the end hold that one's error near 1e-8.
    origin, start = unit - log_total - 1.0, -2.6
    span = math.log(slots + 5.5 * math.sqrt(slots) + 12.0) - origin - start
    blocks = math.ceil(span * (math.sqrt(34.0 * slots + 130.0) + 1.5) / (2 * math.pi * _NODES))
    step = span / (blocks * _NODES - 1)

    levels = math.ceil(math.log2(heavies + 1))
    stack = np.empty((levels + 1, slots, _NODES))
    clocks = np.empty((heavies, 4, _NODES))
    wanted = np.empty(heavies, np.int64)
    times, weights = np.empty(_NODES), np.empty(_NODES)
    for block in range(blocks):
        # Times are relative to exp(base), as a long ramp of scores spans more than a float can.
        base = origin + start + block * _NODES * step
        for node in range(_NODES):
            squeeze = math.exp(-start - (block * _NODES + node) * step)
            times[node] = math.exp(node * step - squeeze)
            weights[node] = step * (1.0 + squeeze)
        earliest, latest = base + math.log(times[0]), base + math.log(times[-1])

        # Items sure to have arrived only shift the slots; those sure not to have are left out.
        arrived = active = 0
        for h in range(heavies):
            score = scores[heavy[h]] - unit
            if score + earliest > math.log(GAP):
                arrived += 1
            elif score + latest > -GAP:
                _set_clock(math.exp(score + base), times, clocks[active])
                wanted[active] = heavy[h]
                active += 1
        scale = math.exp(base) if latest > -GAP else 0.0
        width = min(slots - arrived, size if scale > 0.0 else active)
        if width <= 0:
            continue

        counts = stack[levels][:width]
        for node in range(_NODES):
            times[node] *= scale
        _count_light(sums, times, weights, counts)
        kept = 0
        for h in range(active):
            if rows[wanted[h]] < 0:
                _include(clocks[h], counts)
            else:
                wanted[kept] = rows[wanted[h]]
                _copy(clocks[h], clocks[kept])
                kept += 1
        _leave_out_heavy(clocks, wanted[:kept], stack, levels, width, out, first + arrived)
        if scale > 0.0 and lights:
            for h in range(kept):
                _include(clocks[h], counts)
            _leave_out_light(light[:lights], rates, rows, times, counts, out, first + arrived)


@simd
def _odds(x: float) -> float:
    """exp(x) − 1 for x up to GAP, by a series and doubling: the library's does not vectorise."""
    z = x / 256
    odds = z * (1 + z * (1 / 2 + z * (1 / 6 + z * (1 / 24 + z * (1 / 120 + z / 720)))))
    for _ in range(8):
        odds *= odds + 2.0
    return odds


@simd
def _set_clock(rate: float, times: Floats, clock: Floats) -> None:
    for node in range(_NODES):
        x = min(rate * times[node], GAP)
        odds = _odds(x)
        waiting = 1.0 / (1.0 + odds)
        clock[_WAITING, node] = waiting
        clock[_ARRIVED, node] = waiting * odds
        clock[_DENSITY, node] = waiting * x


@simd
def _copy(source: Floats, target: Floats) -> None:
    for k in range(len(target)):
        for node in range(_NODES):
            target[k, node] = source[k, node]


@simd
def _include(clock: Floats, counts: Floats) -> None:
    # Reading counts[k − 1] directly would look like an overlap, and rule out SIMD.
    clock[_CARRY] = 0.0
    for k in range(len(counts)):
        for node in range(_NODES):
            count = counts[k, node]
            counts[k, node] = (
                count * clock[_WAITING, node] + clock[_CARRY, node] * clock[_ARRIVED, node]
            )
            clock[_CARRY, node] = count


@simd
def _power_sums(rates: Floats) -> Floats:
    sums, powers = np.empty(_TERMS + 1), np.empty(len(rates))
    powers[:] = 1.0
    for n in range(1, len(sums)):
        total = 0.0
        for i in range(len(rates)):
            # The floor keeps clear of subnormal numbers, which are slow.
            powers[i] = powers[i] * rates[i] + 1e-250
            total += powers[i]
        sums[n] = total
    return sums


@simd
def _count_light(sums: Floats, times: Floats, weights: Floats, counts: Floats) -> None:
    """Start `counts` with all the light items at once, times the weights of the rule.

    The chance that k have arrived is exp(−Σx) times the k-th elementary symmetric polynomial of
    their odds. Newton's identities give that from the power sums of the odds, and a Taylor series
    gives those from the power sums of the rates.
    """
    degree = min(len(counts) - 1, _TERMS)
    odds_sums = np.zeros((degree + 1, _NODES))
    powers, half = np.empty(_NODES), np.empty(_NODES)
    for node in range(_NODES):
        # exp(−Σx) comes in two halves, since whole it would underflow for long slates.
        half[node] = counts[0, node] = math.exp(-0.5 * sums[1] * times[node])
        powers[node] = 1.0
    for n in range(1, len(sums)):
        for node in range(_NODES):
            powers[node] *= times[node]
        for m in range(1, min(n, degree) + 1):
            coefficient = _SERIES[m, n] * sums[n]
            for node in range(_NODES):
                odds_sums[m, node] += coefficient * powers[node]
    for k in range(1, len(counts)):
        powers[:] = 0.0
        for m in range(1, min(k, degree) + 1):
            for node in range(_NODES):
                powers[node] += odds_sums[m, node] * counts[k - m, node]
        for node in range(_NODES):
            counts[k, node] = powers[node] / k
    for k in range(len(counts)):
        for node in range(_NODES):
            counts[k, node] *= half[node] * weights[node]


@simd
def _leave_out_heavy(
    clocks: Floats, rows: Ints, stack: Floats, levels: int, width: int, out: Floats, first: int
) -> None:
    """Count the others for each heavy item by halving, which never subtracts.

    `stack[level]` counts every item outside the current run of 2^level.
    """
    for h in range(len(rows)):
        for level in range(levels - 1, -1, -1):
            run = 1 << level
            if h & (run - 1) == 0:
                counts = stack[level][:width]
                _copy(stack[level + 1], counts)
                for other in range(h ^ run, min((h ^ run) + run, len(rows))):
                    _include(clocks[other], counts)
        for k in range(width):
            chance = 0.0
            for node in range(_NODES):
                chance += clocks[h, _DENSITY, node] * stack[0, k, node]
            out[rows[h], first + k] += max(chance, 0.0)


@simd
def _leave_out_light(
    items: Ints, rates: Floats, rows: Ints, times: Floats, counts: Floats, out: Floats, first: int
) -> None:
    """Divide each light item back out of the counts of all."""
    odds, others = np.empty(_NODES), np.empty(_NODES)
    for i in items:
        rate = rates[i]
        for node in range(_NODES):
            odds[node] = _odds(rate * times[node])
            others[node] = 0.0
        for k in range(len(counts)):
            chance = 0.0
            for node in range(_NODES):
                others[node] = counts[k, node] - odds[node] * others[node]
                chance += times[node] * others[node]
            out[rows[i], first + k] += max(rate * chance, 0.0)
