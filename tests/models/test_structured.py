import numpy as np
import pytest
from scipy import sparse

from slatecast.models.structured.bend import Bend
from slatecast.models.structured.regression import Columns, Link, Regression
from slatecast.models.structured.search import search
from slatecast.models.structured.slates import Items, Kind, Part, Slates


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
