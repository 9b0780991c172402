import math

import logs
import numpy as np
import polars as pl
import pytest
from logs import best, rankings, softmax, values

import slatecast as sc

SCORES = [2.0, 0.5, 2.0, -1.0]
ITEMS = pl.DataFrame({"item": range(4), "score": SCORES, "p": softmax(SCORES)})
UNIFORM = rankings([0] * 4, 3)
SPECS = {
    "softmax(score)": rankings(SCORES, 3),
    "softmax(score, temperature=2, epsilon=0.3)": rankings([s / 2 for s in SCORES], 3, epsilon=0.3),
    "softmax(score * 1000)": rankings(SCORES, 3, best),
    "top(score)": rankings(SCORES, 3, best),
    "top(score, epsilon=0.2)": rankings(SCORES, 3, best, 0.2),
    "p": rankings(SCORES, 3),
    "uniform": UNIFORM,
    "uniform(4)": UNIFORM,
}


def evaluate(log, policy, estimators, candidates=ITEMS, logger="uniform", **options):
    options |= {"candidates": candidates, "logger": logger, "combine": "sum"}
    return sc.evaluate(log, {"new": policy}, estimators=estimators, **options)


def for_each_request(log, candidates):
    return (
        log.select("request")
        .unique()
        .join(candidates, how="cross")
        .sample(fraction=1, shuffle=True, seed=1)
    )


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("spec", SPECS)
def test_ranking_specs_give_their_true_values(spec, shared):
    for reward, estimators in [
        (logs.own_slot, ["slot-ips", "pi", "pi-cv"]),
        (logs.top_down, ["rips"]),
        (logs.whole_slate, ["ips"]),
    ]:
        log = logs.enumerated(UNIFORM, reward, 24)
        result = evaluate(log, spec, estimators, ITEMS if shared else for_each_request(log, ITEMS))
        expected = [logs.truth(SPECS[spec], reward)] * len(estimators)
        assert list(values(result).values()) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("shared", [True, False])
def test_the_pseudo_inverse_of_a_skewed_ranking_is_unbiased_for_sums_only(shared):
    odds = [3, 2, 1, 1]
    logger = rankings([math.log(each) for each in odds], 2)
    items, policy = ITEMS.with_columns(odds=pl.Series(odds)), rankings(SCORES, 2)
    for reward, unbiased in [(logs.own_slot, True), (logs.whole_slate, False)]:
        log = logs.enumerated(logger, reward, 420)
        offered = items if shared else for_each_request(log, items)
        result = evaluate(log, "softmax(score)", "pi", offered, "softmax(ln(odds))")
        assert math.isclose(result.estimates[0].value, logs.truth(policy, reward)) is unbiased


def test_independent_slots_have_lists_of_their_own_lengths():
    slots = [[1.0, 1.0, 0.0], [0.0, 3.0]]
    logger = [[0.5, 0.25, 0.25], [0.75, 0.25]]
    candidates = pl.DataFrame(
        {"slot": slot, "item": item, "score": score, "propensity": logger[slot][item]}
        for slot, scores in enumerate(slots)
        for item, score in enumerate(scores)
    )
    log = logs.enumerated(logs.products(logger), logs.whole_slate, 16).drop("propensity")
    for spec, choose in [
        ("softmax(score, epsilon=0.2)", softmax),
        ("top(score, epsilon=0.2)", best),
    ]:
        policy = logs.products([[0.8 * p + 0.2 / len(s) for p in choose(s)] for s in slots])
        for offered in (candidates, for_each_request(log, candidates)):
            result = evaluate(log, spec, "ips", offered, logger=None)
            assert result.estimates[0].value == pytest.approx(logs.truth(policy, logs.whole_slate))


def test_lists_and_slates_may_differ_between_requests():
    long = logs.enumerated(UNIFORM, logs.own_slot, 24)
    short = logs.enumerated(rankings([0] * 3, 2), logs.own_slot, 24)
    short = short.with_columns(pl.col("request") + 100)
    offered = pl.concat([for_each_request(long, ITEMS), for_each_request(short, ITEMS.head(3))])
    result = evaluate(
        pl.concat([long, short]), "softmax(score)", ["ips", "pi", "slot-ips"], offered
    )
    truths = [logs.truth(rankings(SCORES[:k], k - 1), logs.own_slot) for k in (3, 4)]
    assert list(values(result).values()) == pytest.approx([np.mean(truths)] * 3)


def test_rows_that_stand_alone_use_the_marginal_of_their_slot():
    log = logs.enumerated(UNIFORM, logs.own_slot, 24, meaning="marginal").drop("request")
    result = evaluate(log, "softmax(score)", ["ips", "slot-ips"], request="none")
    expected = logs.truth(rankings(SCORES, 3), logs.own_slot) / 3
    assert list(values(result).values()) == pytest.approx([expected] * 2)


def test_a_function_scores_candidates_with_their_context():
    plain = logs.enumerated(UNIFORM, logs.whole_slate, 24)
    flipped = plain.with_columns(pl.col("request") + 100, sign=-1)
    log = pl.concat([plain.with_columns(sign=1), flipped])
    policy = sc.softmax(lambda rows: rows["score"] * rows["sign"])
    truths = [logs.truth(rankings([k * s for s in SCORES], 3), logs.whole_slate) for k in (1, -1)]
    result = evaluate(log, policy, "ips", context="sign")
    assert result.estimates[0].value == pytest.approx(np.mean(truths))


@pytest.mark.parametrize("spec", ["softmax(score)", "top(score, epsilon=0.2)", "uniform"])
@pytest.mark.parametrize("tiers", [[1, 1, 1, 0], [2, 1, 1, 0], [1, 1, 0, 0], [3, 2, 1, 0]])
def test_what_a_ranking_logger_can_never_show_is_exact(spec, tiers):
    logger = {slate: p for slate, p in rankings(tiers, 3, best).items() if p}
    log = logs.enumerated(logger, logs.own_slot, 12)
    items = ITEMS.with_columns(tier=pl.Series(tiers))
    result = evaluate(log, spec, "ips", items, "top(tier)")
    outside = sum(p for slate, p in SPECS[spec].items() if slate not in logger)
    assert result.estimates[0].no_overlap == pytest.approx(outside, abs=1e-7)
    assert "no-overlap" in [warning.code for warning in result.warnings]
    assert result.decision.verdicts == {"new": "unsupported"}


def test_what_independent_slots_can_never_show_is_exact():
    candidates = pl.DataFrame(
        {"slot": [0, 0, 1, 1], "item": [0, 1, 0, 1], "old": [1, 0, 0, 1], "p": [0.9, 0.1, 0.2, 0.8]}
    )
    log = logs.enumerated({(0, 1): 1.0}, logs.own_slot, 3)
    result = evaluate(log, "p", "ips", candidates, "old")
    assert result.estimates[0].no_overlap == pytest.approx(1 - 0.9 * 0.8)


@pytest.mark.parametrize("meaning", ["conditional", "prefix", "joint", "marginal"])
def test_a_declared_logger_agrees_with_rounded_propensities_of_any_meaning(meaning):
    log = logs.enumerated(UNIFORM, logs.own_slot, 24, meaning=meaning)
    result = evaluate(log.with_columns(pl.col("propensity").round(2)), "uniform", "ips")
    assert result.estimates[0].value == pytest.approx(logs.truth(UNIFORM, logs.own_slot))


LOG = logs.enumerated(UNIFORM, logs.own_slot, 24)
OFFERED = for_each_request(LOG, ITEMS)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"candidates": OFFERED.filter(pl.col("request") != 5)}, "request is missing.*request=5"),
        ({"candidates": ITEMS.head(3)}, "item is missing.*item=3"),
        ({"candidates": pl.concat([ITEMS, ITEMS.tail(1)])}, "the same item"),
        ({"candidates": pl.concat([OFFERED, OFFERED.head(1)])}, "the same request and item"),
        ({"candidates": ITEMS.with_columns(score=math.nan)}, "'score': the score is NaN"),
        ({"candidates": None}, "candidates="),
        ({"policy": "p / 2"}, "sum to 0.5, not 1"),
        ({"policy": "softmax(scroe)"}, "Did you mean 'score'"),
        ({"policy": "softmax(score, temperature=0)"}, "temperature must be above 0"),
        ({"policy": "top(score, epsilon=2)"}, "epsilon must be from 0 to 1"),
        ({"policy": "uniform(7)"}, "contradicts the number of candidates"),
        ({"policy": sc.top(lambda rows: [1.0])}, "one score for each row"),
        ({"logger": "softmax(score)"}, "gives 0.4.*not the logged value"),
        ({"logger": "top(score)"}, "could never have shown"),
        ({"log": LOG.with_columns(item=1)}, "shows an item twice"),
        ({"log": LOG.with_columns(propensity=0.3)}, "not the logged value"),
        (
            {"log": LOG.drop("propensity").head(3), "candidates": ITEMS.with_columns(rank="item")},
            "no policy has a choice",
        ),
        ({"log": LOG.drop("item")}, "no item column"),
    ],
)
def test_bad_candidates_are_named(changes, words):
    with pytest.raises(sc.InputError, match=f"(?s){words}"):
        evaluate(**{"log": LOG, "policy": "softmax(score)", "estimators": "ips"} | changes)


def test_a_logger_column_of_joint_probabilities_agrees_with_itself():
    log = logs.enumerated(UNIFORM, logs.own_slot, 24, meaning="joint")
    result = evaluate(log, "uniform(4)", "ips", None, "propensity", propensities="joint")
    assert result.estimates[0].value == pytest.approx(result.logged.value)


def test_a_ranking_too_large_to_invert_states_the_limit():
    items = pl.DataFrame({"item": range(100), "score": np.linspace(0, 1, 100)})
    log = pl.DataFrame({"request": 1, "slot": range(6), "item": range(6), "reward": range(6)})
    with pytest.raises(sc.InputError, match=r"(?s)limit of 23 candidates.*slot-ips"):
        evaluate(log, "top(score)", "pi", items, "softmax(score)")


def test_ids_join_whether_they_are_text_or_numbers(tmp_path):
    OFFERED.write_csv(tmp_path / "candidates.csv")
    from_text = evaluate(LOG, "softmax(score)", "ips", tmp_path / "candidates.csv")
    assert values(from_text) == pytest.approx(values(evaluate(LOG, "softmax(score)", "ips")))
