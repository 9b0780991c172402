from itertools import permutations

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from slatecast.simulate import playlists
from slatecast.simulate.home_page import build_home_page, situations


@pytest.fixture(scope="module")
def simulation():
    return playlists(requests=400)


def test_truth_matches_enumeration_of_rankings_within_its_stated_error():
    simulation, page = playlists(requests=1, cards=5, slots=3), build_home_page(5, 0)
    everyone = situations(len(page.taste))
    play, staying = page.response(*everyone)
    streams = play / (1 + np.exp(-staying))
    errors = []
    for name, value in simulation.truth.items():
        odds, exact = np.exp(page.scores(name, *everyone).astype(float)), 0.0
        for ranking in permutations(range(5), 3):
            chance, left = 1.0, odds.sum(axis=1)
            for card in ranking:
                chance, left = chance * odds[:, card] / left, left - odds[:, card]
            exact += (chance * (streams[:, ranking] @ [1, 2**-0.7, 3**-0.7])).mean()
        errors.append((value - exact) / simulation.truth_error[name])
    assert 0.5 < np.sqrt(np.mean(np.square(errors))) < 1.6


def test_the_shuffled_log_reweights_to_each_recommenders_truth():
    simulation = playlists(requests=1, shuffled_requests=100_000, cards=5, slots=1)
    for name, value in simulation.truth.items():
        odds = pl.col(f"score_{name}").exp()
        chances = simulation.candidates.select(
            "request", "item", p=odds / odds.sum().over("request")
        )
        rows = simulation.shuffled.join(chances, on=["request", "item"])
        estimate = (rows["reward"] * rows["p"] / rows["propensity"]).mean()
        assert estimate == pytest.approx(value, rel=0.08)


def test_propensities_are_conditional_on_the_slots_above(simulation):
    scores = simulation.candidates["score_production"].to_numpy().reshape(-1, 200)
    odds = np.exp(scores.astype(float))
    for request, item, propensity in simulation.log["request", "item", "propensity"].rows():
        left = odds[request - 1]
        assert propensity == pytest.approx(left[item - 1] / left.sum(), rel=1e-12)
        left[item - 1] = 0


def test_true_values_are_distinct_and_on_both_sides_of_production(simulation):
    values = np.sort(list(simulation.truth.values()))
    assert len(simulation.policies) == 12
    assert values[3] < simulation.truth["production"] < values[-4]
    assert np.diff(values).min() > 10 * max(simulation.truth_error.values())


def test_a_reward_is_a_stream_of_thirty_seconds(simulation):
    seconds = simulation.log["seconds"]
    assert (simulation.log["reward"] == (seconds >= 30)).all()
    assert seconds.is_between(1, 29).any()


def test_the_shuffled_log_is_uniform_and_has_requests_and_users_of_its_own(simulation):
    log, shuffled = simulation.log, simulation.shuffled
    assert shuffled.schema == log.schema
    assert shuffled.height == 20 * 8
    np.testing.assert_allclose(shuffled["propensity"], 1 / (201 - shuffled["slot"]))
    assert shuffled.join(simulation.candidates, on=["request", "item"]).height == shuffled.height
    for key in ["request", "user"]:
        assert not set(shuffled[key]) & set(log[key])


def test_the_shuffled_log_can_be_left_out_without_changing_the_other(simulation):
    without = playlists(requests=400, shuffled_requests=0)
    assert without.shuffled is None
    assert_frame_equal(without.log, simulation.log)


def test_users_return_and_differ_in_how_much_they_stream():
    log = playlists(requests=20_000, cards=5, slots=3).log
    requests = log.group_by("request", "user", maintain_order=True).agg(pl.col("reward").sum())
    pairs = requests.with_columns(previous=pl.col("reward").shift().over("user")).drop_nulls()
    assert pairs.height > 10_000
    assert pairs.select(pl.corr("reward", "previous")).item() > 0.04
