from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from slatecast.models.encoding import Encoded, Vocabulary
from slatecast.models.glm import Family
from slatecast.models.matrix import squared
from slatecast.models.rewards.bend import Bend
from slatecast.models.rewards.effects import Effect, basics, candidates
from slatecast.models.rewards.encoder import SlateEncoder
from slatecast.models.rewards.regression import FittedEffect, Regression
from slatecast.models.rewards.search import search
from slatecast.models.rewards.slates import EncodedItems, EncodedSlates, Factor, FactorKind


def slates(shown, whole=True, context=None, queries=None):
    """Of items that have only an id."""
    (size, length), count = shown.shape, max(shown.max() + 1, 8)
    ids = np.arange(count)[:, None]
    items = EncodedItems(ids, [count], np.zeros((count, 0)), np.zeros((count, 0, 2)))
    codes = np.zeros((size, 0), int) if queries is None else queries[:, None]
    numbers = np.zeros((size, 0)) if context is None else context
    context = Encoded(codes, (codes.max(axis=0) + 1).tolist(), numbers)
    starts, places = np.arange(size + 1) * length, np.tile(np.arange(length), size)
    return EncodedSlates(
        context, items, np.arange(size), starts, shown.ravel(), places, length, whole
    )


def test_parts_read_one_slot_several_or_the_items_above():
    shown = np.array([[1, 2, 1], [0, 3, 4]])
    pooled = slates(shown).matrix(Factor(FactorKind.CODE, (1.0, 0.0, 0.5), 0)).toarray()
    assert pooled[:, :5].tolist() == [[0, 1.5, 0, 0, 0], [1, 0, 0, 0, 0.5]]
    above = slates(shown, whole=False).matrix(Factor(FactorKind.CODE, (), 0, above=True)).toarray()
    assert [np.flatnonzero(row).tolist() for row in above] == [[], [1], [1, 2], [], [0], [0, 3]]


def test_an_item_that_a_row_reads_twice_is_squared_once():
    pooled = slates(np.array([[1, 2, 1]])).matrix(Factor(FactorKind.CODE, (1.0, 1.0, 0.5), 0))
    assert squared(pooled).toarray()[0, :3].tolist() == [0, 2.25, 1]


def test_numbers_are_encoded_as_for_other_models_and_a_blank_never_leads():
    seen = pl.DataFrame({"item": ["a", "b", "c"], "x": [1.0, 2.0, 4.0], "y": [0.0, None, 2.0]})
    item = Vocabulary.of(seen, seen.columns)
    new = pl.DataFrame({"item": ["c", "z", "a"], "x": [9.0, None, 2.0], "y": [None, 3.0, 1.0]})
    frame = new.with_columns(**{"best:x": 9.0, "best:y": 3.0}, place=0, slot=0)
    items = SlateEncoder(Vocabulary({}, {}), item, np.arange(1), False).logged(frame).items
    assert items.codes.tolist() == item.encode(new).codes.tolist()
    assert items.numbers == pytest.approx(item.encode(new).numbers)
    assert items.leads[:, 1] == pytest.approx(np.array([[0, 0], [1, 1], [0, np.exp(-2)]]))


def test_every_item_of_a_slate_is_paired_with_its_query():
    pair = Effect(Factor(FactorKind.CODE, (1.0, 0.5), 0), other=Factor(FactorKind.GROUP, column=0))
    found = pair.columns(slates(np.array([[1, 2], [3, 1]]), queries=np.array([2, 0])))
    assert dict(found.todok().items()) == {(0, 5): 1, (0, 8): 0.5, (1, 9): 1, (1, 3): 0.5}


def test_repeats_are_counted_within_a_slate_and_not_among_unknown_values():
    shown, repeats = np.array([[2, 3, 2, 2], [2, 0, 0, 3]]), Factor(FactorKind.REPEATS, column=0)
    assert slates(shown).matrix(repeats).tolist() == [[3], [0]]
    above, below = slates(shown, whole=False).matrix(repeats).T.tolist()
    assert (above, below) == ([0, 0, 1, 2, 0, 0, 0, 0], [2, 0, 1, 0, 0, 0, 0, 0])


@pytest.mark.parametrize("is_shared", [True, False], ids=["shared items", "a request's own"])
@pytest.mark.parametrize("whole", [True, False], ids=["slates", "items"])
def test_items_scored_once_give_every_effect_as_its_columns_do(whole, is_shared):
    rng, size, length = np.random.default_rng(0), 40, 10
    shown, folds = rng.integers(30, size=(size, length)), rng.integers(3, size=size)
    asked = slates(shown, whole, rng.normal(size=(size, 2)), rng.integers(30, size=size))
    items = replace(asked.items, numbers=rng.normal(size=(30, 2)), leads=rng.random((30, 2, 2)))
    asked, strengths = replace(asked, items=items), 10 * rng.random(length)
    asked = asked if is_shared else asked.take(np.arange(size))
    effects = [*basics(asked, strengths), *candidates(asked, strengths)]
    fitted, index, errors, counts = [], 0, 0, rng.random(size)
    for effect in effects:
        x = effect.columns(asked)
        coefficients, draws = rng.normal(size=(x.shape[1], 3)), rng.normal(size=(x.shape[1], 2))
        fitted.append(FittedEffect(effect, np.arange(x.shape[1]), coefficients, draws, 1.0, 1.0))
        index += (x @ coefficients)[np.arange(x.shape[0]), folds[asked.owners]]
        errors += counts[asked.owners] @ x @ draws
    straight = Bend(0.0, 1.0, np.zeros(2), 0.0, np.zeros(2))
    regression = Regression(Family.NORMAL, 0.0, 1.0, fitted, straight)
    found = regression.index(asked, folds)
    assert found.ravel() == pytest.approx(index)
    assert regression.errors(asked, found, counts) == pytest.approx(errors)


def test_the_search_finds_distant_pairs_and_context_and_nothing_else():
    rng = np.random.default_rng(0)
    shown, context = rng.integers(8, size=(3_000, 7)), rng.normal(size=(3_000, 2))
    y = rng.normal(size=(8, 8))[shown[:, 1], shown[:, 5]] + rng.normal(size=3_000)
    y += rng.normal(size=8)[shown[:, 3]] * context[:, 0]
    fit = search(slates(shown, context=context), (y - y.mean()) / y.std(), Family.NORMAL)
    products = {
        tuple(tuple(np.flatnonzero(part.gains)) for part in each.effect.parts)
        for each in fit.chosen
        if len(each.effect.parts) > 1
    }
    assert products == {((1,), (5,)), ((3,), ())}


@pytest.mark.parametrize("count", [40, 700], ids=["in the core", "outside it"])
def test_the_draws_of_error_match_the_posterior_of_an_items_effect(count):
    rng = np.random.default_rng(0)
    shown = rng.permutation(np.arange(count).repeat(10))[:, None]
    effects = rng.choice([-1.0, 1.0], count)
    y, users = effects[shown[:, 0]] + rng.normal(size=len(shown)), np.arange(len(shown), dtype="u8")
    regression, _ = Regression.of(slates(shown), y, users, 5, seed=0)
    found = []
    for item in range(1, 30):
        asked = slates(np.array([[item], [count - 1]]))
        index = regression.index(asked, np.zeros(2, int))
        values = regression.reward(regression.bend(index))
        errors = regression.errors(asked, index, np.ones(2))
        found.append((values.sum() - effects[[item, -1]].sum(), np.mean(errors**2)))
    misses, variances = np.transpose(found)
    assert variances.mean() == pytest.approx(2 / 11, rel=0.3)
    assert np.abs(misses).max() < 4 * (2 / 11) ** 0.5


@pytest.mark.parametrize("size", [-0.4, 0.0])
def test_a_bend_is_found_where_there_is_one(size):
    rng = np.random.default_rng(0)
    index = rng.normal(size=20_000)
    y = index + size * (np.hypot(index, 1) - np.hypot(index, 1).mean()) + rng.normal(0, 0.3, 20_000)
    bend = Bend.of(index, y, Family.NORMAL, rng.normal(size=100))
    assert bend.size == pytest.approx(size, abs=0.02)
