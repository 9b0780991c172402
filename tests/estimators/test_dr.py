"""Each log holds every slate in proportion to its chance, so an estimate is its own expectation."""

import itertools
from fractions import Fraction
from math import lcm, prod

import polars as pl
import pytest

import slatecast as sc

LOGGER, TARGET, WRONG = (1, 1, 2), (5, 1, 2), (0.9, -0.4, 0.3)
VALUE = (0.1, 0.7, 0.4)
#: The mean reward of each slot's item, by what it depends on.
REWARDS = {
    "own slot": lambda a, b: (VALUE[a], VALUE[b] / 2),
    "slots above": lambda a, b: (VALUE[a], VALUE[b] * (a == 0) * 12),
    "slots below": lambda a, b: (VALUE[a] * (b == 1) * 9, VALUE[b]),
}


def chances(odds, ranking):
    slates = itertools.permutations(range(3), 2) if ranking else itertools.product(*[range(3)] * 2)
    return {
        (a, b): prod(
            [Fraction(odds[a], sum(odds)), Fraction(odds[b], sum(odds) - odds[a] * ranking)]
        )
        for a, b in slates
    }


def expectation_and_truth(estimator, rewards, ranking, predictions=WRONG):
    logged = chances(LOGGER, ranking)
    size = lcm(*(chance.denominator for chance in logged.values()))
    slates = [slate for slate, chance in logged.items() for _ in range(int(chance * size))]
    rows = [
        (request, slot, slate[slot], float(rewards(*slate)[slot]))
        for request, slate in enumerate(slates)
        for slot in (0, 1)
    ]
    log = pl.DataFrame(rows, ["request", "slot", "item", "reward"], orient="row")
    candidates = pl.DataFrame(
        {"item": range(3), "mu": LOGGER, "pi": TARGET, "guess": predictions}
    ).with_columns(pl.col("mu", "pi") / pl.col("mu", "pi").sum())
    if not ranking:
        candidates = candidates.join(pl.DataFrame({"slot": [0, 1]}), how="cross")
    spec = f"{estimator}(predictions=guess)"
    result = sc.evaluate(log, ["pi"], candidates=candidates, logger="mu", estimators=spec)
    truth = sum(float(p) * sum(rewards(*slate)) for slate, p in chances(TARGET, ranking).items())
    return result.table["value"].item(), truth


@pytest.mark.parametrize("ranking", [False, True])
@pytest.mark.parametrize(
    ("estimator", "depends", "unbiased"),
    [
        *(("dr", depends, True) for depends in REWARDS),
        ("cascade-dr", "own slot", True),
        ("cascade-dr", "slots above", True),
        ("cascade-dr", "slots below", False),
        ("pi-dr", "own slot", True),
        ("pi-dr", "slots above", False),
        ("dm", "own slot", False),
    ],
)
def test_a_wrong_model_is_corrected_exactly_where_the_assumption_holds(
    estimator, depends, unbiased, ranking
):
    value, truth = expectation_and_truth(estimator, REWARDS[depends], ranking)
    if unbiased:
        assert value == pytest.approx(truth, abs=1e-6)
    else:
        assert abs(value - truth) > 0.01


@pytest.mark.parametrize("ranking", [False, True])
def test_dm_is_unbiased_with_the_right_model(ranking):
    value, truth = expectation_and_truth("dm", lambda a, b: (VALUE[a], VALUE[b]), ranking, VALUE)
    assert value == pytest.approx(truth, abs=1e-6)


@pytest.mark.parametrize(("spec", "samples"), [("dr(predictions=guess)", False), ("dr", True)])
def test_the_log_is_sampled_only_for_a_model_that_has_to_be_fitted(spec, samples):
    log, stages = pl.DataFrame({"item": [0, 1, 2] * 20, "reward": range(60)}), set()
    sc.evaluate(
        log,
        "top(guess)",
        candidates=pl.DataFrame({"item": range(3), "guess": VALUE}),
        logger="uniform",
        estimators=spec,
        progress=lambda stage, done, total: stages.add(stage),
    )
    assert "Evaluating" in stages
    assert ("Sampling" in stages) == ("Fitting" in stages) == samples
