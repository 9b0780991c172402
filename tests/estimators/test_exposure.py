"""pbm and interpol, against values worked by hand and by enumeration."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest

import slatecast as sc

CURVE, APPEAL = np.array([1, 0.5, 0.2]), np.array([0.1, 0.4, 0.7, 0.9])
CANDIDATES = pl.DataFrame({"item": range(4), "score": [0.0, 1.0, 0.5, 2.0]})
LOG = pl.DataFrame(
    {
        "request": [1, 1, 2, 2, 3, 3, 4, 4],
        "query": ["q"] * 6 + ["r"] * 2,
        "slot": [1, 2] * 4,
        "item": [0, 1, 1, 0, 3, 0, 1, 3],
        "reward": [0, 1, 1, 0, 1, 1, 0, 1],
        "looked": [1.0, 0.5] * 4,
    }
)


def value(log, estimator, policy="top(score)", candidates=CANDIDATES, **options):
    options = {"logger": "unknown", "position_bias": [1, 0.5], "combine": "sum"} | options
    found = sc.evaluate(
        log, {"new": policy}, candidates=candidates, estimators=estimator, **options
    )
    return found.estimates[0].value


def every_ranking():
    """Each ranking once, with its mean rewards under the position model."""
    rows = [
        (request, slot + 1, item, CURVE[slot] * APPEAL[item])
        for request, ranking in enumerate(permutations(range(4), 3))
        for slot, item in enumerate(ranking)
    ]
    log = pl.DataFrame(rows, ["request", "slot", "item", "reward"], orient="row")
    return log.with_columns(query=pl.lit("q"))


@pytest.mark.parametrize("logger", ["uniform", "unknown"])
@pytest.mark.parametrize("estimator", ["pbm", *(f"interpol(window={w})" for w in range(3))])
@pytest.mark.parametrize("policy", ["top(score)", "softmax(score)"])
def test_each_is_unbiased_under_the_position_model(logger, estimator, policy):
    truth = value(every_ranking(), "ips", policy, logger="uniform", position_bias=None)
    found = value(every_ranking(), estimator, policy, logger=logger, position_bias=CURVE)
    assert found == pytest.approx(truth)


def test_interpol_runs_from_slot_weights_to_pbm():
    log = every_ranking().with_columns(reward=pl.Series(np.random.default_rng(0).random(72)))
    options = {"policy": "softmax(score)", "logger": "softmax(-score)", "position_bias": CURVE}
    values = [value(log, f"interpol(window={w})", **options) for w in range(3)]
    assert values[0] == pytest.approx(value(log, "slot-ips", **options))
    assert values[2] == pytest.approx(value(log, "pbm", **options))
    assert len({round(each, 6) for each in values}) == 3


@pytest.mark.parametrize("curve", ["1,0.5", "looked", "2, 1", [1, 0.5, 0.1]])
def test_an_unknown_logger_s_exposure_is_the_mean_over_its_query(curve):
    # The policy shows 3 and then 1. In query q, item 1 has (0.5 + 1 + 0) / 3 and item 3 has 1 / 3.
    weights = 0.5 / 0.5 + 0.5 / 0.5 + 1 / (1 / 3) + 1 / 0.5
    assert value(LOG, "pbm", position_bias=curve) == pytest.approx(weights / 4)


def test_without_a_query_it_is_that_of_the_item_s_own_slot():
    assert value(LOG.drop("query"), "pbm") == pytest.approx((0.5 / 0.5 + 0.5 + 1 + 1 / 0.5) / 4)


@pytest.mark.parametrize(
    ("log", "options", "words"),
    [
        (LOG, {"position_bias": "1"}, "too short"),
        (LOG, {"position_bias": "1,0"}, "above 0"),
        (LOG, {"position_bias": "1,-0.5"}, "above 0"),
        (LOG, {"position_bias": "1,nan"}, "above 0"),
        (LOG.with_columns(looked=0.0), {"position_bias": "looked"}, "above 0"),
        (LOG, {"position_bias": "seen"}, "seen"),
        (LOG.drop("item"), {}, "item"),
        (LOG.with_columns(query=pl.int_range(8)), {}, "query"),
        (LOG.with_columns(pl.col("item") + 1), {}, "missing from"),
        (LOG, {"candidates": None, "policy": "looked"}, "candidates="),
        (LOG.with_columns(won=1), {"slate_reward": "won"}, "a reward for each item"),
    ],
)
@pytest.mark.parametrize("estimator", ["pbm", "auto"])
def test_bad_input_is_named(log, options, words, estimator):
    with pytest.raises(sc.InputError, match=words):
        value(log, estimator, **options)


@pytest.mark.parametrize("log", [LOG, LOG.filter(slot=1)], ids=["slates", "one slot"])
def test_weights_of_slates_are_refused_without_propensities(log):
    with pytest.raises(sc.InputError, match=r"(?s)unknown.*auto, pbm, click-dr"):
        value(log, "ips")
