"""The four facts of Kiyohara et al. (2024), by enumerating a world of 27 slates."""

import functools

import numpy as np
import polars as pl
import pytest
from logs import enumerated, products

import slatecast as sc

MU = [[0.5, 0.25, 0.25], [0.25, 0.5, 0.25], [0.25, 0.25, 0.5]]
PI = [[0.1, 0.2, 0.7], [0.6, 0.3, 0.1], [0.2, 0.7, 0.1]]
KIND = [0, 1, 1]
LOGGER, POLICY = products(MU), products(PI)
SLATES = list(LOGGER)
P = np.array(list(LOGGER.values()))
W = np.array(list(POLICY.values())) / P
CLASS = np.array([sum(KIND[item] for item in slate) for slate in SLATES])
BY_CLASS = np.array([1.0, 4.0, 2.0, 7.0])[CLASS]
BY_SLATE = np.random.default_rng(0).uniform(1, 5, len(SLATES))
CANDIDATES = pl.DataFrame(
    [(s, i, KIND[i], MU[s][i], PI[s][i]) for s in range(3) for i in range(3)],
    ["slot", "item", "kind", "propensity", "new"],
    orient="row",
)


def lips(q, by):
    """The estimator's exact mean: the log holds each slate as often as the logger shows it."""
    log = enumerated(LOGGER, lambda slate: [q[SLATES.index(slate)], 0, 0], copies=64)
    result = sc.evaluate(log, "new", candidates=CANDIDATES, estimators=f"lips(by={by})")
    return result.estimates[0].value


@functools.cache
def weights(by):
    """Each slate's weight, read from the estimate of a reward that only it earns."""
    return np.array([lips(only, by) for only in np.eye(len(SLATES))]) / P


def variance(w, q, noise):
    return P @ (w**2 * (q**2 + noise)) - (P @ (w * q)) ** 2


def classes():
    for z in np.unique(CLASS):
        inside = z == CLASS
        yield inside, P[inside].sum(), P[inside] / P[inside].sum()


def test_a_sufficient_abstraction_is_unbiased():
    assert lips(BY_CLASS, "histogram(kind)") == pytest.approx(P @ (W * BY_CLASS))


def test_the_bias_is_a_sum_over_pairs_within_classes():
    bias = 0.0
    for inside, chance, p in classes():
        q, w = BY_SLATE[inside], W[inside]
        pairs = np.outer(p, p) * np.subtract.outer(q, q) * -np.subtract.outer(w, w)
        bias += chance * np.triu(pairs, 1).sum()
    assert abs(bias) > 0.05
    assert lips(BY_SLATE, "histogram(kind)") - P @ (W * BY_SLATE) == pytest.approx(bias)


def test_the_variance_saved_is_that_of_the_weights_within_classes():
    noise = 0.5 + CLASS
    saved = sum(
        chance * (BY_CLASS**2 + noise)[inside][0] * (p @ W[inside] ** 2 - (p @ W[inside]) ** 2)
        for inside, chance, p in classes()
    )
    ours = variance(weights("histogram(kind)"), BY_CLASS, noise)
    assert saved > 1
    assert variance(W, BY_CLASS, noise) - ours == pytest.approx(saved)


def test_an_insufficient_abstraction_can_have_the_lower_error():
    q, requests = BY_CLASS + 0.1 * BY_SLATE, 100
    fine, coarse = weights("top(item, slots=3)"), weights("histogram(kind)")
    bias = P @ ((coarse - W) * q)
    assert fine == pytest.approx(W)
    assert abs(bias) > 1e-3
    assert bias**2 + variance(coarse, q, 1) / requests < variance(fine, q, 1) / requests
