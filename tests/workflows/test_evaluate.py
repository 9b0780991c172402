import json

import numpy as np
import polars as pl
import pytest
from logs import evaluate, random_log, values

import slatecast as sc
from slatecast.simulate import shop

LOG = random_log()


def test_sql_expressions_match_the_columns_that_they_compute(tmp_path):
    log = LOG.with_columns(
        Seconds=(pl.col("reward") * 45).cast(int), logp=pl.col("propensity").log()
    )
    log.drop("reward", "propensity").write_csv(tmp_path / "log.csv")
    found = evaluate(tmp_path / "log.csv", "ips", reward="seconds >= 30", propensity="exp(logp)")
    assert values(found) == pytest.approx(values(evaluate(LOG, "ips")))


def test_decimal_literals_are_not_rounded():
    log = pl.DataFrame({"reward": [1], "items": [3_000_000], "new": [1.0]})
    assert evaluate(log, "ips", propensity="1.0 / items").estimates[0].value == pytest.approx(3e6)


@pytest.mark.parametrize("rows", [pl.lit(True), pl.col("slot") == 1])
def test_a_slate_reward_is_repeated_or_given_once_and_never_summed(rows):
    total = pl.col("reward").sum().over("request")
    log = LOG.with_columns(slate_reward=pl.when(rows).then(total)).drop("reward")
    assert values(evaluate(log, ["ips", "pi"])) == pytest.approx(
        values(evaluate(LOG, ["ips", "pi"]))
    )


def test_any_and_per_item():
    clicked = LOG.group_by("request").agg(pl.col("reward").max())["reward"].mean()
    assert evaluate(LOG, combine="any").logged.value == pytest.approx(clicked)
    assert evaluate(LOG, per="item").logged.value == pytest.approx(LOG["reward"].mean())


def test_a_glob_takes_policies_but_not_roles():
    log = LOG.rename({"new": "p_new", "old": "P_old"})
    assert set(evaluate(log, policies="p*").decision.ranking) == {"p_new", "P_old"}


def test_a_column_may_have_another_meaning_than_the_propensities():
    log = LOG.with_columns(whole=pl.col("new").product().over("request"))
    joint = evaluate(log, "ips", {"new": sc.probability("whole", kind="joint")})
    assert values(joint) == pytest.approx(values(evaluate(LOG, "ips")))


@pytest.mark.parametrize(("meaning", "weight"), [("independent", 1 / 16), ("conditional", 1 / 12)])
def test_uniform_is_a_ranking_unless_slots_are_independent(meaning, weight):
    log = pl.DataFrame({"request": 1, "slot": [1, 2], "reward": [1, 0], "propensity": 1.0})
    result = evaluate(log, "ips", "all=uniform(4)", propensities=meaning)
    assert result.estimates[0].value == pytest.approx(weight)


def test_effective_sample_size_and_mean_weight_are_before_capping():
    log = pl.DataFrame({"reward": [1, 0, 1], "propensity": [0.1, 0.5, 0.5], "new": [0.4, 0.5, 0.5]})
    estimate = evaluate(log, "ncis(cap=1)").estimates[0]
    assert (estimate.ess, estimate.mean_weight) == pytest.approx((36 / 18, 2))


def test_repeating_each_users_requests_does_not_narrow_the_interval():
    log = random_log(3_000, longest=1).with_columns(user="request")
    repeated = pl.concat(log.with_columns(pl.col("request") + n * 10_000) for n in range(9))

    def width(result):
        return result.estimates[0].high - result.estimates[0].low

    assert width(evaluate(repeated)) == pytest.approx(width(evaluate(log)), rel=0.1)
    assert width(evaluate(repeated, user="none")) == pytest.approx(
        width(evaluate(log)) / 3, rel=0.15
    )


def test_requests_without_a_user_are_clusters_of_their_own():
    anonymous = evaluate(LOG.with_columns(user=None)).estimates[0]
    assert anonymous.high == pytest.approx(evaluate(LOG, user="none").estimates[0].high)


def test_the_lift_is_paired():
    result = evaluate(random_log(3_000), policies="old")
    estimate = result.estimates[0]
    assert estimate.lift == pytest.approx(estimate.value - result.logged.value)
    assert estimate.lift_high - estimate.lift_low < (estimate.high - estimate.low) / 2


def test_the_shop_is_ranked_as_the_truth_has_it():
    world = shop(seed=5)
    from_columns = evaluate(world.log, "ips", {name: f"p_{name}" for name in world.policies})
    options = {"candidates": world.candidates, "logger": world.logger, "estimators": "ips"}
    from_scores = sc.evaluate(world.log, world.policies, **options)
    np.testing.assert_allclose(from_columns.table["value"], from_scores.table["value"])
    assert from_scores.decision.ranking == sorted(world.policies, key=world.truth.get, reverse=True)
    assert from_scores.decision.winner == "personalised"


@pytest.mark.parametrize(
    "log",
    [
        LOG.head(1),
        LOG.with_columns(new=0.0),
        LOG.with_columns(propensity=1e-200),
        LOG.with_columns(user=1),
        LOG.with_columns(reward=0),
    ],
)
def test_the_result_is_strict_json_and_names_no_winner_when_the_log_cannot_answer(log):
    result = evaluate(log, ["auto", "ips", "beta-ips", "pi-cv", "ncis"])
    assert json.loads(result.to_json(), parse_constant=pytest.fail)["schema"] == 1
    assert result.decision.winner is None


def test_progress_reaches_every_row():
    calls = []
    evaluate(LOG, progress=lambda *call: calls.append(call))
    assert calls[-1] == ("Evaluating", LOG.height, LOG.height)
