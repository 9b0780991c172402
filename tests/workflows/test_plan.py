import json
import math

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from typer.testing import CliRunner

import slatecast as sc
from slatecast.cli import app
from slatecast.models.clicks.forecast import _GroupEffect, _Information
from slatecast.simulate import search
from slatecast.workflows.plan.exploration_plan import Approach, recommended
from slatecast.workflows.plan.sample_size import SampleSize

WORLD = {"users": "position", "logger": "fixed", "world_seed": 5}


@pytest.fixture(scope="module")
def today():
    return search(4_000, **WORLD)


@pytest.fixture(scope="module")
def plan(today):
    return sc.plan(
        today.log, today.policies, candidates=today.candidates, score="release_1", lift="5%"
    )


def test_the_recommendation_costs_and_settles_about_what_was_forecast(today, plan):
    chosen = plan.recommended
    assert plan.approaches[0].requests is None  # one order for each query never tells
    assert chosen.cost <= 0.02
    assert chosen.requests < plan.ab_test.requests / 4
    world = search(chosen.requests, exploring=chosen.logger, seed=1, **WORLD)
    plain = today.truth["production"]
    assert chosen.cost_low < 1 - world.truth["production"] / plain < chosen.cost_high
    result = sc.evaluate(
        world.log, world.policies, candidates=world.candidates, logger=chosen.logger
    )
    error = np.mean([each.high - each.low for each in result.baseline]) / 2 / 1.96
    assert error == pytest.approx(0.05 * plain / (2.734 + 0.842), rel=0.35)


def test_the_recommended_rule_can_be_served(plan):
    assert plan.serve == f"sc.serve(scores, 8, rule={plan.recommended.logger!r})"
    assert len(sc.serve(np.arange(14), 8, rule=plan.recommended.logger).items) == 8


def test_more_exploring_costs_more_and_needs_less(plan):
    rates = [each for each in plan.approaches if each.name == "shuffle(release_1, top=14)"]
    assert len(rates) > 2
    assert np.all(np.diff([each.cost for each in rates]) > 0)
    assert np.all(np.diff([each.requests for each in rates]) < 0)


def test_the_ab_test_has_the_textbook_size(today, plan):
    rewards = today.log.group_by("request").agg(pl.sum("reward"))["reward"]
    ratio = (2.734 + 0.842) * rewards.std() / (0.05 * rewards.mean())
    assert plan.ab_test.requests == pytest.approx(ratio**2 * (1 + 8**0.5) ** 2, rel=0.15)


def test_requests_follow_from_the_errors():
    size = SampleSize(lift=0.01, deviation=1, candidates=1, quantile=1.96, strict=1.96)
    assert size.of_ab_test == pytest.approx(4 * 78_490, rel=1e-3)
    assert size.needed(lambda n: np.array([n**-0.5])) == pytest.approx(78_490, rel=0.02)
    assert size.needed(lambda n: np.array([0.004 + n**-0.5])) == math.inf


def test_nested_effects_give_the_variance_of_the_whole_regression():
    rng, growth = np.random.default_rng(0), 3.0
    x, weights, slopes = rng.normal(size=(6, 2)), rng.random(6), rng.normal(size=(6, 1))
    pairs, items = np.eye(4)[[0, 0, 1, 2, 3, 3]], np.eye(2)[[0, 0, 1, 1]]
    effects = [
        _GroupEffect(sparse.csr_array(members.T), np.full(members.shape[1], 1e9), variance)
        for members, variance in ((pairs, 0.5), (items, 2.0))
    ]
    units = np.column_stack([weights, weights[:, None] * x, slopes])
    found = _Information(x.T * weights @ x, x.T @ slopes, units, effects, np.eye(0)).variances(
        growth
    )
    design = np.hstack([x, pairs * 0.5**0.5, pairs @ items * 2**0.5])
    precision, moves = np.eye(8) + growth * design.T * weights @ design, design.T @ slopes[:, 0]
    assert found == pytest.approx([moves @ np.linalg.solve(precision, moves)])


def test_the_cheapest_of_the_fastest_within_the_budget_is_recommended():
    def approach(cost, requests):
        return Approach("swap", "swap", cost, cost, cost, requests)

    test, cheap = approach(0, 1_000), approach(0.002, 140)
    others = [approach(0.02, 10), approach(0.008, 100), approach(0.001, 200), approach(0, None)]
    assert recommended([*others, cheap], test, 0.01) is cheap
    assert recommended([approach(0.02, 10), approach(0, 2_000)], test, 0.01) is test


def test_a_log_that_settles_the_question_needs_no_exploring():
    world = search(1_500, logger="softmax", revenue=True, devices=True)
    options = {"candidates": world.candidates, "logger": world.logger, "context": "device"}
    found = sc.plan(
        world.log, {"worst": "top(-release_1)", "a": "top(ranker_1)"}, lift=0.9, **options
    )
    assert (found.recommended.name, found.recommended.requests, found.serve) == (
        "as today",
        0,
        None,
    )
    assert found.verdicts["worst"] in ("worse", "unsupported")


def test_the_command_explores_around_the_logged_order_without_a_score(today, tmp_path):
    today.log.write_parquet(log := tmp_path / "log.parquet")
    today.candidates.drop("release_1").write_parquet(candidates := tmp_path / "candidates.parquet")
    saved, page = tmp_path / "plan.json", tmp_path / "plan.html"
    arguments = [log, "--candidates", candidates, "--policy", "a=top(ranker_1)", "--traffic", 500]
    arguments += ["--json", saved, "--report", page]
    ran = CliRunner().invoke(app, ["plan", *map(str, arguments)], catch_exceptions=False)
    logger = json.loads(saved.read_text())["recommended"]["logger"]
    assert f"--logger '{logger}'" in ran.output
    assert "Days" in ran.output
    assert logger in page.read_text()
    assert "<svg" in page.read_text()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"lift": 2}, "such as 2%"),
        ({"budget": "0%"}, "budget="),
        ({"traffic": -1}, "traffic="),
        ({"candidates": None}, "candidates="),
        ({"score": "missing"}, "missing"),
        ({"reward": "0 * reward"}, "above 0"),
        ({"slate_reward": "query"}, "each shown item"),
    ],
)
def test_bad_input_is_refused(today, changes, words):
    with pytest.raises(sc.InputError, match=words):
        sc.plan(
            today.log.head(800), "a=top(ranker_1)", **{"candidates": today.candidates} | changes
        )
