import numpy as np
import pytest
from policies.rankings import enumeration

from slatecast.policies.rankings.pseudo_inverse import (
    fits,
    pseudo_inverse_weights,
    uniform_pseudo_inverse_weights,
)

SHAPES = [(1, 1), (2, 2), (4, 1), (6, 3), (5, 4), (5, 5)]


def random_target(items, slots, seed=1):
    return enumeration.marginals(np.random.default_rng(seed).normal(0, 2, items), slots)


def weigh(scores, epsilon, slates, targets):
    scores, offsets, lists = enumeration.shared(scores, len(slates))
    return pseudo_inverse_weights(scores, epsilon, offsets, lists, slates, targets)


def by_definition(slates, chances, target):
    indicators = np.eye(len(target))[slates].reshape(len(slates), -1)
    gamma = indicators.T @ (chances[:, None] * indicators)
    return indicators @ np.linalg.pinv(gamma, rcond=1e-11) @ target.T.ravel()


def assert_unbiased(scores, epsilon, target, tolerance):
    """An additive reward is estimated without bias if the weights recover every slot marginal."""
    slates, chances = enumeration.slates(scores, target.shape[1], epsilon)
    mass = chances * weigh(scores, epsilon, slates, [target])[0]
    recovered = [np.bincount(column, mass) for column in slates.T]
    assert mass.sum() == pytest.approx(1, abs=tolerance)
    np.testing.assert_allclose(np.transpose(recovered), target, atol=tolerance)


@pytest.mark.parametrize("epsilon", [0, 0.2, 1])
@pytest.mark.parametrize(("items", "slots"), SHAPES)
def test_weights_match_the_definition(items, slots, epsilon):
    scores = np.random.default_rng(0).normal(size=items)
    slates, chances = enumeration.slates(scores, slots, epsilon)
    targets = [random_target(items, slots, seed) for seed in (1, 2)]
    expected = [by_definition(slates, chances, target) for target in targets]
    np.testing.assert_allclose(weigh(scores, epsilon, slates, targets), expected, atol=1e-8)


@pytest.mark.parametrize("slots", [2, 5])
@pytest.mark.parametrize("name", enumeration.SCORES)
def test_a_little_exploration_makes_any_logger_unbiased(name, slots):
    scores = enumeration.SCORES[name]
    assert_unbiased(scores, 1e-4, random_target(len(scores), slots), 1e-9)


@pytest.mark.parametrize(("span", "slots"), [(100, 1), (15, 3), (6, 6)])
def test_a_skewed_logger_is_unbiased_without_exploration(span, slots):
    assert_unbiased(np.linspace(0, span, 6), 0, random_target(6, slots), 1e-6)


@pytest.mark.parametrize("slots", [3, 5])
@pytest.mark.parametrize("name", enumeration.SCORES)
def test_any_logger_is_unbiased_for_a_target_near_it(name, slots):
    scores = np.array(enumeration.SCORES[name])
    target = enumeration.marginals(scores + np.cos(np.arange(len(scores))), slots)
    assert_unbiased(scores, 0, target, 1e-9)


def test_slates_too_rare_to_resolve_leave_the_mean_weight_near_one():
    scores = enumeration.SCORES["skewed"]
    slates, chances = enumeration.slates(scores, 6)
    weights = weigh(scores, 0, slates, [random_target(6, 6)])[0]
    assert chances @ weights == pytest.approx(1, abs=1e-3)


def test_a_logger_with_holes_is_unbiased_for_a_target_within_them():
    scores = np.array(enumeration.SCORES["ranks with ties"])
    assert_unbiased(scores, 0, enumeration.marginals(scores + np.arange(6), 4), 1e-12)


@pytest.mark.parametrize("layout", enumeration.LAYOUTS)
def test_each_request_is_weighed_on_its_list(layout):
    scores, offsets, lists, shown = enumeration.random_batch(enumeration.LAYOUTS[layout], 3)
    target = np.vstack([random_target(items, 3, j) for j, items in enumerate(np.diff(offsets))])
    weights = pseudo_inverse_weights(scores, 0.1, offsets, lists, shown, [target])[0]
    for j, slate, weight in zip(lists, shown, weights, strict=True):
        rows = slice(offsets[j], offsets[j + 1])
        assert weight == weigh(scores[rows], 0.1, slate[None] - offsets[j], [target[rows]]).item()


@pytest.mark.parametrize(("items", "slots"), SHAPES)
def test_the_uniform_closed_form_matches_the_definition(items, slots):
    slates, chances = enumeration.slates(np.zeros(items), slots)
    target = random_target(items, slots)
    weights = uniform_pseudo_inverse_weights(
        np.full(len(slates), items), target[slates, range(slots)], target[slates].sum(axis=2)
    )
    np.testing.assert_allclose(weights, by_definition(slates, chances, target), atol=1e-10)


@pytest.mark.parametrize(("items", "slots"), [(300, 2), (200, 3), (60, 4), (30, 5), (14, 14)])
def test_the_largest_lists_agree_with_the_closed_form(items, slots):
    slate = np.arange(slots)[None]
    target = np.eye(items, slots)
    ones = np.ones((1, slots))
    assert fits(items, slots)
    expected = uniform_pseudo_inverse_weights(np.array([items]), ones, ones)
    np.testing.assert_allclose(weigh(np.zeros(items), 0, slate, [target])[0], expected)


@pytest.mark.parametrize(("items", "slots"), [(201, 3), (30, 8), (20, 20), (10**6, 300)])
def test_larger_lists_do_not_fit(items, slots):
    assert not fits(items, slots)
