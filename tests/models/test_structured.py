from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from slatecast.models.features import Vocabulary
from slatecast.models.structured.bend import Bend
from slatecast.models.structured.columns import Columns
from slatecast.models.structured.encoding import Encoder
from slatecast.models.structured.regression import Curvature, Link, Regression
from slatecast.models.structured.search import search
from slatecast.models.structured.slates import Items, Kind, Part, Slates, squared


def slates(shown, whole=True, context=None):
    """Of items that have only an id."""
    size, length = shown.shape
    items = Items(np.arange(8)[:, None], [8], np.zeros((8, 0)), np.zeros((8, 0, 2)))
    context = np.zeros((size, 0)) if context is None else context
    starts, places = np.arange(size + 1) * length, np.tile(np.arange(length), size)
    return Slates(context, items, np.arange(size), starts, shown.ravel(), places, length, whole)


def test_parts_read_one_slot_several_or_the_items_above():
    shown = np.array([[1, 2, 1], [0, 3, 4]])
    pooled = slates(shown).matrix(Part(Kind.CODE, (1.0, 0.0, 0.5), 0)).toarray()
    assert pooled[:, :5].tolist() == [[0, 1.5, 0, 0, 0], [1, 0, 0, 0, 0.5]]
    above = slates(shown, whole=False).matrix(Part(Kind.CODE, (), 0, above=True)).toarray()
    assert [np.flatnonzero(row).tolist() for row in above] == [[], [1], [1, 2], [], [0], [0, 3]]


def test_an_item_that_a_row_reads_twice_is_squared_once():
    pooled = slates(np.array([[1, 2, 1]])).matrix(Part(Kind.CODE, (1.0, 1.0, 0.5), 0))
    assert squared(pooled).toarray()[0, :3].tolist() == [0, 2.25, 1]


def test_numbers_are_encoded_as_for_other_models_and_a_blank_never_leads():
    seen = pl.DataFrame({"item": ["a", "b", "c"], "x": [1.0, 2.0, 4.0], "y": [0.0, None, 2.0]})
    item = Vocabulary.of(seen, seen.columns)
    new = pl.DataFrame({"item": ["c", "z", "a"], "x": [9.0, None, 2.0], "y": [None, 3.0, 1.0]})
    frame = new.with_columns(**{"best:x": 9.0, "best:y": 3.0})
    items = Encoder(Vocabulary({}, {}), item, np.arange(1)).shown(frame)
    assert items.codes.tolist() == item.encode(new).codes.tolist()
    assert items.numbers == pytest.approx(item.encode(new).numbers)
    assert items.leads[:, 1] == pytest.approx(np.array([[0, 0], [1, 1], [0, np.exp(-2)]]))


@pytest.mark.parametrize("logistic", [False, True])
def test_a_fit_that_drops_and_adds_columns_reuses_the_products_of_the_others(logistic):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2_500, 9)) * (rng.random((2_500, 9)) < 0.5), rng.integers(2, size=2_500)
    link, now, before = Link(logistic), [0, 2, 3, 4, 6, 7, 8], [0, 1, 2, 4, 5, 6]
    weights = link.slope(link.mean(np.zeros(len(x))))
    gram = x.T @ (x * weights[:, None])
    places = np.array([before.index(column) if column in before else -1 for column in now])
    columns = Columns.of([x[:, now[:2]], x[:, now[2:3]], sparse.csr_array(x[:, now[3:]])])
    fit = Regression(columns, y, link, np.arange(7), np.ones(7), np.zeros(7), 1.0)
    old = Curvature(weights, gram[np.ix_(before, before)], places)
    stale = Curvature(2 * weights, 2 * old.gram, places)
    for curvature in (None, old, stale):
        found = replace(fit, curvature=curvature).improved(np.zeros(7, bool)).curvature
        assert found.gram == pytest.approx(gram[np.ix_(now, now)])


def test_the_search_finds_distant_pairs_and_context_and_nothing_else():
    rng = np.random.default_rng(0)
    shown, context = rng.integers(8, size=(3_000, 7)), rng.normal(size=(3_000, 2))
    y = rng.normal(size=(8, 8))[shown[:, 1], shown[:, 5]] + rng.normal(size=3_000)
    y += rng.normal(size=8)[shown[:, 3]] * context[:, 0]
    chosen, _ = search(slates(shown, context=context), (y - y.mean()) / y.std(), Link(False))
    products = {
        tuple(tuple(np.flatnonzero(part.gains)) for part in each.effect.parts)
        for each in chosen
        if len(each.effect.parts) > 1
    }
    assert products == {((1,), (5,)), ((3,), ())}


@pytest.fixture
def ridge():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(2_000), rng.normal(size=(2_000, 60))])
    y = x[:, 1:31] @ rng.normal(0, 0.3, 30) + rng.normal(0, 0.5, 2_000)
    columns, groups = (
        Columns.of([x[:, :31], sparse.csr_array(x[:, 31:])]),
        [0] + [1] * 30 + [2] * 30,
    )
    start = Regression(columns, y, Link(False), np.array(groups), np.ones(3), np.zeros(61), 1.0)
    return x, start.improved(np.zeros(3, bool)).improved(np.zeros(3, bool))


def test_the_evidence_recovers_the_variances(ridge):
    _, fit = ridge
    assert (fit.noise, fit.variances[1]) == pytest.approx((0.25, 0.09), rel=0.3)
    assert fit.variances[2] < 1e-4


def test_folds_and_errors_agree_with_the_normal_equations(ridge):
    x, fit = ridge
    rows, penalties = np.arange(len(x)), np.diag(fit.noise / fit.variances[fit.groups])
    folds, _, errors = fit.cross_fitted(rows % 2, 2, rows, 2_000, np.random.default_rng(0))
    expected = np.linalg.solve(x[1::2].T @ x[1::2] + penalties, x[1::2].T @ fit.y[1::2])
    assert folds[:, 0] == pytest.approx(expected)
    posterior = fit.noise * np.linalg.inv(x.T @ x + penalties)
    assert errors.std(axis=1) == pytest.approx(np.diag(posterior) ** 0.5, rel=0.15)


@pytest.mark.parametrize("size", [-0.4, 0.0])
def test_a_bend_is_found_where_there_is_one(size):
    rng = np.random.default_rng(0)
    index = rng.normal(size=20_000)
    y = index + size * (np.hypot(index, 1) - np.hypot(index, 1).mean()) + rng.normal(0, 0.3, 20_000)
    bend = Bend.of(index, y, Link(False), rng.normal(size=100))
    assert bend.size == pytest.approx(size, abs=0.02)
