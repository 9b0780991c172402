"""Pooled logs are weighted by the mixture of their loggers."""

import polars as pl
import pytest
from logs import values

import slatecast as sc

LOG = pl.DataFrame({"arm": ["a", "b"], "reward": 1, "a": 0.9, "b": 0.1, "new": 1.0})


def run(log, logger, estimators="ips", **options):
    return values(sc.evaluate(log, "new", logger=logger, estimators=estimators, **options))


@pytest.mark.parametrize(
    ("logger", "weight"),
    [
        ("mixture(a, b, by=arm)", 2),
        ("mixture(B=b, A=a, by=arm)", 2),
        ("mixture(a, b, shares=1:1)", 2),
        ("mixture(a, b, shares=3:1)", 1 / 0.7),
        ("mixture(a, uniform(10), shares=1:1)", 2),
    ],
)
def test_weights(logger, weight):
    assert run(LOG, logger)["ips"] == pytest.approx(weight)


def test_whole_slates_are_mixed_and_shares_count_requests():
    log = pl.DataFrame({"request": [1, 1, 2], "slot": [1, 2, 1], "arm": ["a", "a", "b"]})
    log = log.with_columns(reward=pl.Series([1, 0, 0]), a=0.9, b=0.1, new=1.0)
    found = run(log, "mixture(a, b, by=arm)", ["ips", "slot-ips"], propensities="independent")
    assert found == pytest.approx({"ips": 1 / 0.41 / 2, "slot-ips": 2 / 2})
    with pytest.raises(sc.InputError, match="pi cannot"):
        run(log, "mixture(a, b, by=arm)", "pi", propensities="independent")


def test_shares_are_of_the_requests_that_are_kept():
    log = pl.concat([LOG, LOG.head(1)]).with_row_index("day")
    assert run(log, "mixture(a, b, by=arm)", where="day < 2")["ips"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("log", "logger", "words"),
    [
        (LOG, "mixture(a, b)", "how the requests were divided"),
        (LOG, "mixture(a, b, shares=1)", "for each policy"),
        (LOG, "mixture(a, c=b, by=arm)", "none of the mixture's policies"),
        (LOG.with_columns(a=0, b=0), "mixture(a, b, shares=1:1)", "could have shown"),
        (LOG.with_columns(propensity="a"), "mixture(a, b, by=arm)", "row 2.* gives 0.1"),
    ],
)
def test_a_mixture_that_does_not_fit(log, logger, words):
    with pytest.raises(sc.InputError, match=words):
        run(log, logger)


@pytest.mark.parametrize(
    ("arms", "names"), [([1, 2], "1=a, 2=b"), (["1", "prod, v2"], '1=a, "prod, v2"=b')]
)
def test_arms_may_be_numbers_or_quoted_text(arms, names):
    log = LOG.with_columns(arm=pl.Series(arms))
    assert run(log, f"mixture({names}, by=arm)")["ips"] == pytest.approx(2)
