"""Intervals beside a slow, plain version of docs/methods.md that shares no code with them."""

import numpy as np
import polars as pl
import pytest
from inference.worlds import RATE, draw
from scipy import optimize, stats

import slatecast as sc

#: So few that each has a bucket of its own.
USERS = 16


def jackknife(statistic, user):
    """The value, its standard error, and its skew in the same unit."""
    without = np.array([statistic(user != each) for each in range(USERS)])
    influences = (without.mean() - without) * np.sqrt(1 - 1 / USERS)
    error = np.sqrt(np.sum(influences**2))
    return statistic(user >= 0), error, np.sum(influences**3) / error**2


def half_width(error, step, room, t):
    def excess(d):
        return d**2 - t**2 * (error**2 + step * d) * (1 - 2 / 3 * d / room)

    return optimize.brentq(excess, 1e-12, 1e3, xtol=1e-14) if room else 0.0


def plain_snips(log):
    """The ends of the value's interval, and of the lift's."""
    user, r = log["user"].to_numpy(), log["reward"].to_numpy()
    w, n = (log["new"] / log["propensity"]).to_numpy(), len(log)
    t, ess = stats.t.ppf(0.975, USERS - 1), w.sum() ** 2 / (w**2).sum()
    value = jackknife(lambda kept: np.average(r[kept], weights=w[kept]), user)
    lift = jackknife(lambda kept: np.average(r[kept], weights=w[kept]) - r[kept].mean(), user)

    mean, error, skew = jackknife(lambda kept: w[kept].mean(), user)
    noise, shortfall = half_width(error, max(0.75 * skew, 0), np.inf, 2), max(1 - mean, 0)
    missing = shortfall * np.clip(shortfall / noise - 1, 0, 1)
    doubted = np.clip((n / ess - 1.5) / 1.5, 0, 1) * np.clip(1 - mean + error, 0, 1)

    is_binary, variance = set(r) <= {0, 1}, n / ess - 1
    moves = {-1: value[0] - r.min(), 1: r.max() - value[0]}
    fewest = t**2 * max(moves.values()) * min(np.sqrt(variance), 1) / n
    ends = []
    for (centre, error, skew), influence, least in (
        (value, 1 / ess, 0),
        (lift, np.sqrt(variance * (1 + variance)) / n, fewest),
    ):
        for side, move in moves.items():
            step = max(move * influence, 0.75 * side * skew)
            chance = max(half_width(error, step, move if is_binary else np.inf, t), least)
            doubt = max(doubted - missing, 0) * move
            ends.append(centre + side * (np.hypot(chance, doubt) + missing * move))
    return ends


def world(**settings):
    return draw(**{"seed": 0, "requests": 1_600, "users": USERS, "new": 0.5} | settings)


WORLDS = {
    "mild weights": world(),
    "a few clicks": world(rate=RATE / 100),
    "heavy weights": world(logger=-4, new=2, seed=3),
    "missing weight": world().with_columns(pl.col("new") * 0.9),
    "one eager user": world().with_columns(pl.col("reward") * (2 + 50 * (pl.col("user") == 3))),
}


@pytest.mark.parametrize("name", WORLDS)
def test_intervals_are_those_that_the_manual_describes(name):
    (found,) = sc.evaluate(WORLDS[name], ["new"], estimators="snips").estimates
    ends = plain_snips(WORLDS[name])
    if name != "one eager user":  # a click rate cannot be below 0
        ends[0] = max(ends[0], 0)
    assert [found.low, found.high, found.lift_low, found.lift_high] == pytest.approx(ends, rel=1e-6)


def test_a_log_without_clicks_does_not_rule_out_a_loss():
    log = world(rate=0 * RATE)
    (found,) = sc.evaluate(log, ["new"], estimators="snips").estimates
    one_click = np.sqrt(len(log) / found.ess - 1) / len(log)
    assert found.lift_low == pytest.approx(-(stats.t.ppf(0.975, USERS - 1) ** 2) * one_click)
