"""The contract that every world keeps."""

import re
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from slatecast.errors import InputError
from slatecast.simulate import WORLDS

SMALL = {"playlists": {"cards": 12, "slots": 4}}


@pytest.fixture(params=WORLDS)
def world(request):
    return partial(WORLDS[request.param], **SMALL.get(request.param, {}))


def test_the_same_seeds_give_the_same_simulation(world):
    first, second = world(requests=50, seed=3), world(requests=50, seed=3)
    assert_frame_equal(first.log, second.log, check_exact=True)
    assert_frame_equal(first.candidates, second.candidates, check_exact=True)


def test_the_seed_changes_the_log_and_only_the_world_seed_changes_the_truth(world):
    first, second = world(requests=50), world(requests=50, seed=1)
    assert not first.log.equals(second.log)
    assert first.truth == second.truth == world(requests=7).truth
    assert first.truth != world(requests=50, world_seed=1).truth


def test_editing_a_result_leaves_later_ones_alone(world):
    world(requests=1).truth.clear()
    assert world(requests=1).truth


def test_the_logged_mean_estimates_productions_truth(world):
    simulations = [world(requests=3_000, seed=seed) for seed in range(25)]
    means = [
        log["reward"].sum() / 3_000 if "reward" in log.columns else log["slate_reward"].mean()
        for log in (simulation.log for simulation in simulations)
    ]
    assert abs(np.mean(means) - simulations[0].truth["production"]) < 3.5 * np.std(means) / 5


@pytest.mark.parametrize("requests", [1, 37])
def test_the_tables_hold_what_the_simulation_names(world, requests):
    simulation = world(requests=requests)
    log, candidates = simulation.log, simulation.candidates
    keys = [key for key in ["request", "query", "slot", "item"] if key in candidates.columns]
    assert log["request"].n_unique() == requests
    assert log["slot"].min() == 1
    assert not log["request", "item"].is_duplicated().any()
    assert log.join(candidates, on=keys, validate="m:1").height == log.height
    assert log.select("request", *simulation.context).n_unique() == requests
    assert log.select(pl.col("^x_.*$")).columns == simulation.context

    scores = re.findall(r"\((\w+)", " ".join([simulation.logger, *simulation.policies.values()]))
    scores += [name for name in candidates.columns if name.startswith("release_")]
    assert set(candidates.columns) == {*keys, *scores, *simulation.features}
    assert {*simulation.truth} == {*simulation.truth_error} == {"production", *simulation.policies}


@pytest.mark.parametrize(
    ("name", "argument", "value"),
    [
        ("shop", "requests", 0),
        ("shop", "requests", 2.5),
        ("shop", "seed", -1),
        ("shop", "world_seed", True),
        ("slates", "requests", "10"),
        ("slates", "slots", 3),
        ("slates", "slots", 101),
        ("slates", "reward", 4),
        ("slates", "spread", 0),
        ("slates", "spread", float("nan")),
        ("slates", "spread", "wide"),
        ("slates", "documents", "delicious.arff"),
        ("playlists", "requests", -5),
        ("playlists", "slots", 201),
        ("playlists", "cards", 1),
        ("playlists", "shuffled_requests", -1),
    ],
)
def test_a_bad_argument_is_refused_by_name(name, argument, value):
    with pytest.raises(InputError, match=f"^{argument} must"):
        WORLDS[name](**{argument: value})
