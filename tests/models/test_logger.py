"""A logger that is estimated from the log."""

import numpy as np
import polars as pl
import pytest
from logs import values
from scipy.special import softmax

import slatecast as sc


def single_slots(n=4_000):
    """The logger favours item 0 where it earns most, so the logged mean misleads."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    first = 1 / (1 + np.exp(-1 - x))
    item = (rng.random(n) > first) * 1
    chance = np.where(item, 1 - first, first)
    return pl.DataFrame({"x": x, "item": item, "reward": (item == 0) * (x > 0) * 1, "true": chance})


def test_it_is_never_the_default_and_the_error_offers_it():
    with pytest.raises(sc.InputError, match=r"logger.{1,2}estimated"):
        sc.evaluate(single_slots(10), "uniform(2)")


def test_it_recovers_a_logger_from_the_context_and_says_so():
    log = single_slots()
    options = {"logger": "estimated", "context": "x", "estimators": "ips"}
    result = sc.evaluate(log, "uniform(2)", **options)
    assert result.logged.value > 0.4
    assert values(result)["ips"] == pytest.approx(0.25, abs=0.015)
    quality = result.inputs["estimated_logger"]
    assert quality["log_loss"] == pytest.approx(-np.log(log["true"]).mean(), abs=0.005)
    assert quality["calibration_error"] < 0.03
    assert result.warnings[0].code == "estimated-logger"
    assert values(sc.evaluate(log.reverse(), "uniform(2)", **options)) == pytest.approx(
        values(result)
    )


def test_noise_is_not_learned():
    rng = np.random.default_rng(0)
    noise = {f"x_{n}": rng.normal(size=300) for n in range(60)}
    log = pl.DataFrame({"item": rng.integers(5, size=300), "reward": rng.random(300), **noise})
    result = sc.evaluate(log, "uniform(5)", logger="estimated", context="x_*", estimators="ips")
    assert result.inputs["estimated_logger"]["log_loss"] == pytest.approx(np.log(5), abs=0.02)


def test_it_recovers_a_ranking_from_the_candidates():
    rng, n = np.random.default_rng(0), 2_000
    scores = rng.normal(size=(n, 5))
    shown = np.argsort(-scores - rng.gumbel(size=(n, 5)))[:, :2]
    offered = {"request": np.arange(n).repeat(5), "item": np.tile(range(5), n), "s": scores.ravel()}
    log = {"request": np.arange(n).repeat(2), "slot": [1, 2] * n, "item": shown.ravel()}
    log["reward"] = np.take_along_axis(scores, shown, 1).ravel() > 0

    def run(logger):
        policy = "softmax(s, temperature=2)"
        return values(
            sc.evaluate(log, policy, candidates=offered, logger=logger, estimators="rips")
        )

    assert run("estimated") == pytest.approx(run("softmax(s)"), rel=0.02)


@pytest.mark.parametrize("given", [False, True])
def test_long_lists_are_cut_so_that_every_row_is_fitted(monkeypatch, given):
    monkeypatch.setattr("slatecast.models.estimated_logger._MOST_OPTIONS", 40_000)
    rng, n = np.random.default_rng(0), 4_000
    scores = rng.normal(0, 0.7, 40)
    item = rng.choice(40, n, p=softmax(scores))
    log = {"request": range(n), "item": item, "reward": scores[item]}
    options = {"candidates": {"item": range(40), "s": scores}} if given else {}
    result = sc.evaluate(log, "uniform(40)", logger="estimated", estimators="snips", **options)
    assert result.inputs["estimated_logger"]["slots"] == n
    assert result.inputs["estimated_logger"]["uniform_log_loss"] == pytest.approx(np.log(10))
    assert result.estimates[0].mean_weight == pytest.approx(1, abs=0.03)
    assert result.logged.value > scores.mean() + 0.25
    assert result.estimates[0].value == pytest.approx(scores.mean(), abs=0.05)


@pytest.mark.parametrize(("odds", "verdict"), [(0.5, "worse"), (2.0, "better")])
def test_the_signal_that_overturns_a_verdict_is_no_stronger_than_the_one_that_made_it(
    odds, verdict
):
    """Both items earn 0.4. But item 0 earns `odds` times as much where production picks it."""
    rng, n = np.random.default_rng(0), 4_000
    item = rng.integers(2, size=n)
    mean = np.where(item, 0.4, 0.8 * odds / (1 + odds))
    log = {"request": range(n), "item": item, "reward": rng.random(n) < mean, "p": 1 - item}
    result = sc.evaluate(log, "p", logger="estimated", estimators="snips")
    (found,), (estimate,) = result.sensitivity, result.estimates
    end = result.logged.value + (estimate.lift_low if odds > 1 else estimate.lift_high)
    assert found.verdict == verdict
    assert found.factor ** np.sign(odds - 1) == pytest.approx(end / result.logged.value)
    assert 1 < found.factor < 2
    assert f"{found.factor - 1:.1%} more" in result.warnings[1].message


@pytest.mark.parametrize(
    ("items", "words"), [(range(10_001), "more than 10,000"), ([1, 2], "100 users")]
)
def test_a_log_that_cannot_tell(items, words):
    with pytest.raises(sc.InputError, match=words):
        sc.evaluate({"item": list(items), "reward": 1}, "uniform(2)", logger="estimated")


def test_the_interval_of_a_lift_includes_the_fits_error(monkeypatch):
    """The policy is the true logger, so the lift is 0, and all of its error is the fit's."""
    log = single_slots(2_000)
    options = {"logger": "estimated", "context": "x", "estimators": "snips"}

    def half_widths():
        result = sc.evaluate(log, "true", **options)
        (each,), share = result.estimates, result.inputs["estimated_logger"]["slots"] / len(log)
        assert each.lift_low < 0 < each.lift_high
        return (each.lift_high - each.lift_low) / (result.logged.high - result.logged.low), share

    assert half_widths() == pytest.approx((1, 1), rel=0.15)
    monkeypatch.setattr("slatecast.models.estimated_logger.EstimatedLogger.rows", 500)
    width, share = half_widths()
    assert width == pytest.approx(share**-0.5, rel=0.15)
