from itertools import product

import numpy as np
import polars as pl
import pytest

from slatecast.errors import InputError
from slatecast.simulate import Documents, slates
from slatecast.simulate.slate_world import build_slate_world


@pytest.fixture(scope="module")
def documents():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(300, 6))
    return Documents(features, features @ rng.normal(size=(6, 70)) > 2)


def plain_reward(reward, quality, pairs, slate):
    h = len(slate)
    q = np.array([quality[:, slot, choice] for slot, choice in enumerate(slate)])
    u = [pairs[slot, slate[slot], slate[slot + 1]] for slot in range(h - 1)]
    if reward == 1:
        return q.sum(axis=0) / h + sum(u) / (h - 1)
    if reward == 2:
        return (q[0] + sum(u[slot - 1] * q[slot] for slot in range(1, h))) / h
    return (q.min(axis=0) + q.max(axis=0)) / 2


@pytest.mark.parametrize("reward", [1, 2, 3])
@pytest.mark.parametrize("slots", [4, 7])
def test_truth_matches_enumeration_of_slates(documents, slots, reward):
    world = build_slate_world(documents, slots, reward, 2.0, 0)
    odds = np.exp(-world.scores)
    policies = {
        "production": 0.9 * odds / odds.sum(axis=2, keepdims=True) + 0.01,
        "target": 0.7 * np.eye(10)[world.scores.argmax(axis=2)] + 0.03,
    }
    enumerated = dict.fromkeys(policies, 0.0)
    for slate in product(range(10), repeat=slots // 2):
        q = plain_reward(reward, world.quality, world.pairs, slate)
        for name, p in policies.items():
            enumerated[name] += (p[:, range(len(slate)), slate].prod(axis=1) * q).mean()
    simulation = slates(requests=1, slots=slots, reward=reward, spread=2, documents=documents)
    assert simulation.truth == pytest.approx(enumerated, abs=1e-12)


@pytest.mark.parametrize("reward", [1, 2, 3])
def test_weighting_the_first_half_of_the_slate_recovers_the_target(documents, reward):
    simulation = slates(requests=60_000, slots=4, reward=reward, documents=documents)
    weight = (pl.col("p_target") / pl.col("propensity")).product()
    first_half = simulation.log.filter(pl.col("slot") <= 2).group_by("request")
    terms = first_half.agg(term=weight * pl.col("slate_reward").first())["term"]
    assert abs(terms.mean() - simulation.truth["target"]) < 4 * terms.std() / len(terms) ** 0.5


def test_rewards_are_the_formula_plus_noise(documents):
    world = build_slate_world(documents, 4, 2, 1.0, 0)
    log = slates(requests=1_000, slots=4, reward=2, documents=documents).log
    residuals = []
    for _, rows in log.group_by("request"):
        document = world.contexts[:, 0] == rows["x_1"][0]
        slate = [list(world.items[slot]).index(rows["item"][slot]) for slot in range(2)]
        mean = plain_reward(2, world.quality[document], world.pairs, slate)
        residuals.append(rows["slate_reward"][0] - mean)
    assert np.mean(residuals) == pytest.approx(0, abs=0.01)
    assert np.std(residuals) == pytest.approx(0.1, abs=0.01)


def test_logged_probabilities_follow_from_scores_of_the_given_spread():
    simulation = slates(requests=100, spread=3)
    odds, score, slot = pl.col("negated_score").exp(), pl.col("score"), ["request", "slot"]
    expected = simulation.candidates.with_columns(
        logger=0.9 * odds / odds.sum().over(slot) + 0.01,
        target=0.7 * (score == score.max().over(slot)) + 0.03,
        spread=score.std(ddof=0).over(slot),
    )
    rows = simulation.log.join(expected, on=[*slot, "item"])
    np.testing.assert_allclose(rows["propensity", "p_target"], rows["logger", "target"])
    np.testing.assert_allclose(rows["spread"], 3)
    assert expected["item"].n_unique() == 80
    assert len(simulation.context) == 20


def test_the_scorer_learns_labels_from_other_documents(documents):
    world = build_slate_world(documents, 6, 1, 1.0, 0)
    relevant = world.quality > 0.5
    picked = np.take_along_axis(relevant, world.scores[:, :3].argmax(axis=2)[..., None], axis=2)
    assert picked.mean() > 2.5 * relevant.mean()
    assert len(world.contexts) == 210


def test_too_few_labels_are_refused(documents):
    with pytest.raises(InputError, match="8 slots need 80 labels, but the documents have 70"):
        slates(documents=documents)


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (np.eye(3), np.eye(4), "one row per document"),
        (np.arange(3), np.eye(3), "one row per document"),
        ([["a"], ["b"]], np.eye(2), "numbers"),
        ([[0.0], [np.nan]], np.eye(2), "NaN"),
        (np.ones((3, 2)), np.eye(3), "must differ"),
        (np.eye(3), 2 * np.eye(3), "booleans"),
    ],
)
def test_bad_documents_are_refused(features, labels, message):
    with pytest.raises(InputError, match=message):
        Documents(features, labels)
