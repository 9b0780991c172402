import numpy as np
import polars as pl
import pytest
from inference.worlds import RATE, draw, softmax
from scipy import stats

import slatecast as sc
from slatecast.inference.intervals import IntervalSide
from slatecast.inference.jackknife import _student


@pytest.mark.parametrize(
    ("logger", "target", "users", "rate", "widest"),
    [(-1, 0.5, 100, RATE, 0.11), (-7, 3, 100, RATE, 0.62), (-1, 0.5, None, RATE / 45, 0.01)],
    ids=["returning users", "heavy weights too", "rare clicks"],
)
def test_intervals_cover_without_being_wide(logger, target, users, rate, widest):
    logs = (draw(seed, logger, users=users, rate=rate, new=target) for seed in range(150))
    table = pl.concat(sc.evaluate(log, ["new"]).table for log in logs)
    truth = float(softmax(target) @ rate)
    lift = truth - float(softmax(logger) @ rate)
    assert ((table["low"] <= truth) & (truth <= table["high"])).mean() >= 0.9
    assert ((table["lift_low"] <= lift) & (lift <= table["lift_high"])).mean() >= 0.9
    assert (table["high"] - table["low"]).mean() < widest


@pytest.mark.parametrize(("clicks", "requests"), [(0, 20), (2, 1_000), (10, 2_000), (300, 1_000)])
def test_a_click_rate_is_close_to_clopper_pearson(clicks, requests):
    log = pl.DataFrame({"request": range(requests), "reward": np.arange(requests) < clicks})
    logged = sc.evaluate(log.with_columns(propensity=0.5, new=0.5), ["new"]).logged
    exact = stats.binomtest(clicks, requests).proportion_ci()
    assert (logged.low, logged.high) == pytest.approx([*exact], abs=0.15 * (exact.high - exact.low))


def test_a_side_solves_its_equation():
    distance = IntervalSide(step=0.03, room=0.4).chance(0.05, 2.0)
    assert distance**2 == pytest.approx(4 * (0.05**2 + 0.03 * distance) * (1 - distance / 0.6))


@pytest.mark.parametrize("freedom", [3, 30, 500])
def test_quantiles_are_students(freedom):
    assert _student(freedom, 0.99995) == pytest.approx(stats.t.ppf(0.99995, freedom), rel=1e-4)


def test_production_as_a_candidate_has_no_lift():
    result = sc.evaluate(draw(0, same=-1), ["same"])
    (same,) = result.estimates
    assert (same.lift_low, same.lift_high) == pytest.approx((0, 0), abs=1e-9)
    assert result.decision.verdicts == {"same": "unclear"}
    assert result.decision.more_requests == {"same": None}


def test_what_the_logger_never_shows_may_earn_anything():
    log = draw(0, requests=20_000, new=0).with_columns(pl.col("new") * 0.7)
    (new,) = sc.evaluate(log, ["new"]).estimates
    assert new.missing_weight == pytest.approx(0.3, abs=0.01)
    assert new.low < 0.7 * RATE.mean() + 0.005
    assert new.high > 0.7 * RATE.mean() + 0.3 - 0.005


def test_a_capped_interval_covers_the_uncapped_one():
    capped, plain = sc.evaluate(draw(0, new=3), ["new"], estimators=["cis(cap=1)", "ips"]).estimates
    assert capped.low < capped.value < plain.low
    assert capped.high == plain.high


def test_a_dominant_user_is_reported_and_widens_the_interval():
    log = draw(0, new=0.5)
    robot = log.with_columns(user=pl.when(pl.col("request") < 900).then(10**6).otherwise("user"))
    even, skewed = (sc.evaluate(each, ["new"]) for each in (log, robot))
    assert [w.code for w in even.warnings] == []
    assert [w.code for w in skewed.warnings] == ["few-users"]
    assert skewed.logged.high - skewed.logged.low > even.logged.high - even.logged.low
