import collections

import numpy as np
import polars as pl
import pytest
from logs import products, rankings, softmax

import slatecast as sc
from slatecast.simulate import shop

RNG = np.random.default_rng(3)
KIND, PRICE = ["a", "b", "a", None, "b"], [5.0, 20.0, 35.0, 20.0, 60.0]
OLD, NEW = RNG.normal(0, 0.6, (2, 4, 5))
ITEMS = pl.DataFrame({"item": range(5), "kind": KIND, "price": PRICE})
SLOTS = pl.concat(ITEMS.with_columns(slot=s, old=OLD[s], new=NEW[s]) for s in range(4))
RANKED = ITEMS.with_columns(old=OLD[0], new=NEW[0])


def kinds(slate):
    return tuple(sorted(str(KIND[item]) for item in slate))


def bands(slate):
    return tuple((PRICE[item] >= 20) + (PRICE[item] >= 50) for item in slate)


ABSTRACTIONS = {
    "histogram(kind)": kinds,
    "histogram(kind, slots=2)": lambda s: kinds(s[:2]),
    "histogram(item)": lambda s: tuple(sorted(s)),
    "histogram(price > 20)": lambda s: sum(PRICE[item] > 20 for item in s),
    "top(kind)": lambda s: KIND[s[0]],
    "top(price, slots=2, edges=(20, 50))": lambda s: bands(s[:2]),
    "(histogram(kind), top(price, edges=(50, 20)))": lambda s: (kinds(s), bands(s[:1])),
    "(histogram(kind), histogram(price, slots=3, edges=(20, 50)))": (
        lambda s: (kinds(s), tuple(sorted(bands(s[:3]))))
    ),
}


def chances(scores, length, ranking):
    if ranking:
        return rankings(scores[0], length)
    return products([softmax(slot) for slot in scores[:length]])


def world(classify, ranking, requests):
    """A ragged log, and LIPS on it with enumerated marginals."""
    rng, rows, terms = np.random.default_rng(0), [], []
    for length in (1, 3, 4):
        old, new = chances(OLD, length, ranking), chances(NEW, length, ranking)
        below, above = collections.Counter(), collections.Counter()
        for slate in old:
            below[classify(slate)] += old[slate]
            above[classify(slate)] += new[slate]
        for slate in map(tuple, rng.choice(list(old), requests, p=list(old.values())).tolist()):
            reward = rng.uniform(1, 2) + (slate[0] == 1)
            rows += [(len(terms), slot, item, reward) for slot, item in enumerate(slate)]
            terms.append(reward * above[classify(slate)] / below[classify(slate)])
    log = pl.DataFrame(rows, ["request", "slot", "item", "slate_reward"], orient="row")
    return log, np.mean(terms)


def evaluate(log, estimator, candidates=SLOTS, policy="softmax(new)"):
    return sc.evaluate(
        log, {"new": policy}, candidates=candidates, logger="softmax(old)", estimators=estimator
    )


def value(*args):
    return evaluate(*args).estimates[0].value


@pytest.mark.parametrize("by", ABSTRACTIONS)
def test_marginals_under_independent_slots_are_exact(by):
    log, expected = world(ABSTRACTIONS[by], False, 15)
    assert value(log, f"lips(by={by})") == pytest.approx(expected)


def test_the_first_slot_of_a_ranking_is_exact():
    log, expected = world(ABSTRACTIONS["top(kind)"], True, 15)
    assert value(log, "lips(by=top(kind))", RANKED) == pytest.approx(expected)


@pytest.mark.parametrize("by", ["histogram(kind)", "top(price, slots=2, edges=(20, 50))"])
def test_sampled_marginals_of_a_ranking_match_exact_ones(by):
    log, expected = world(ABSTRACTIONS[by], True, 300)
    assert value(log, f"lips(by={by}, draws=1024)", RANKED) == pytest.approx(expected, rel=0.01)


def dear_items(slates):
    return (slates["price"].to_numpy() > 20).sum(axis=1)


def test_a_function_matches_the_exact_abstraction_that_it_spells_out():
    log, expected = world(ABSTRACTIONS["histogram(price > 20)"], False, 300)
    assert value(log, sc.estimator("lips", by=dear_items)) == pytest.approx(expected, rel=0.01)


def test_few_draws_keep_the_mean_weight():
    log = world(kinds, False, 2_000)[0]
    specs = ["lips(by=histogram(price > 20))", sc.estimator("lips", by=dear_items, draws=8)]
    exact, sampled = evaluate(log, specs).table["mean_weight"]
    assert sampled != exact
    assert sampled == pytest.approx(exact, abs=0.03)


def test_a_histogram_with_too_many_states_is_sampled():
    log = pl.DataFrame({"request": 1, "slot": range(16), "item": range(16), "slate_reward": 2.0})
    offered = log.select("slot", "item", old=0.0, new=0.0)
    offered = pl.concat([offered, offered.with_columns(pl.col("item") + 16, new=-0.1)])
    weight = (2 / (1 + np.exp(-0.1))) ** 16  # its class is the slate alone
    assert value(log, "lips(by=histogram(item))", offered) == pytest.approx(2 * weight)


@pytest.mark.parametrize("candidates", [SLOTS, RANKED])
@pytest.mark.parametrize("requests", [1, 37])
def test_the_logger_gets_the_logged_mean(candidates, requests):
    log = world(kinds, True, 13)[0].filter(pl.col("request") >= 39 - requests)
    result = evaluate(log, "lips(by=histogram(kind))", candidates, "softmax(old)")
    assert result.estimates[0].value == pytest.approx(result.logged.value, rel=1e-12)


def test_the_classes_add_up_to_the_estimate():
    result = evaluate(world(kinds, False, 50)[0], "lips(by=top(price, edges=(20, 50)))")
    rows = {row["class"]: row for row in result.exhibits[0].rows}
    total = sum(row["share"] * row["mean_reward"] * row["weight"] for row in rows.values())
    assert set(rows) == {"<20", "20–50", "≥50"}
    assert total == pytest.approx(result.estimates[0].value)
    assert rows["≥50"]["typical_items"].startswith("4")


def test_the_interval_covers_what_the_classes_miss():
    shown = shop(requests=10_000)
    estimate = sc.evaluate(
        shown.log,
        {"premium": shown.policies["premium"]},
        candidates=shown.candidates,
        logger=shown.logger,
        estimators="lips(by=histogram(category))",
    ).estimates[0]
    assert estimate.value > shown.truth["premium"] + 0.025
    assert estimate.low < shown.truth["premium"]


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        ("lips(by=kind)", "not an abstraction"),
        ("lips(by=histogram(kinds))", "Did you mean 'kind'"),
        ("lips(by=top(price, edges=cheap))", "edges must be numbers"),
        ("lips(by=top(kind, edges=3))", "not a number"),
        ("lips(by=top(kind), beta=1)", "takes no beta"),
        ("lips(by=top(kind), draws=1e9)", "draws must be"),
        ("lips(by=())", "takes one value"),
        ("lips(beta=-1)", "beta must be"),
        ("lips(select=best)", "select must be"),
        ("lips", "needs 20 of their requests"),
        (sc.estimator("lips", by=lambda slates: [1]), "a class for each"),
    ],
)
def test_bad_input_is_refused(estimator, message):
    with pytest.raises(sc.InputError, match=message):
        evaluate(world(kinds, False, 3)[0], estimator)


@pytest.mark.parametrize(("candidates", "message"), [(None, "candidates="), (SLOTS, "logger=")])
def test_the_logger_must_be_known_in_full(candidates, message):
    log = world(kinds, False, 3)[0].with_columns(propensity=0.5, p=0.5)
    with pytest.raises(sc.InputError, match=message):
        sc.evaluate(log, "p", candidates=candidates, propensities="joint", estimators="lips")
