"""Policies that are given by their slates."""

import itertools
import math

import numpy as np
import polars as pl
import pytest
from logs import figures

import slatecast as sc
from slatecast.data.grouping import ordering, spill

ITEMS, SLOTS, QUERIES = 5, 3, 4
SCORES = np.random.default_rng(0).normal(size=(QUERIES, ITEMS))
CANDIDATES = pl.DataFrame(
    [(q, i, SCORES[q, i]) for q in range(QUERIES) for i in range(ITEMS)],
    ["query", "item", "score"],
    orient="row",
)
BEST = np.argsort(-SCORES, axis=1)


def rows(slates, *names):
    places = np.indices(slates.shape).reshape(slates.ndim, -1)
    return pl.DataFrame(
        {**dict(zip([*names, "slot"], places, strict=True)), "item": slates.ravel()}
    )


def shuffles(rng, *shape):
    return rng.random((*shape, ITEMS)).argsort(axis=-1)[..., :SLOTS]


def logged(slates, seed=0):
    """Request r asks query r modulo 4. Slots count from 1, and in the lists from 0."""
    query = np.arange(len(slates)) % QUERIES
    chance = 1 / (1 + np.exp(0.5 - SCORES[query[:, None], slates])) / np.arange(1, SLOTS + 1)
    clicks = np.random.default_rng(seed).random(slates.shape) < chance
    columns = {"query": query.repeat(SLOTS), "reward": 1 * clicks.ravel()}
    return rows(slates, "request").with_columns(pl.col("slot") + 1, **columns)


LOG = logged(shuffles(np.random.default_rng(1), 400))
BY_QUERY = rows(BEST, "query")
BY_REQUEST = rows(BEST[np.arange(400) % QUERIES], "request")


def under_uniform(policy, estimators="ips", log=LOG, candidates=CANDIDATES, **options):
    options = {"logger": "uniform", "features": "none"} | options
    return sc.evaluate(
        log, {"new": policy}, candidates=candidates, estimators=estimators, **options
    )


@pytest.mark.parametrize("lists", [BY_QUERY, BY_REQUEST], ids=["query", "request"])
def test_lists_are_valued_like_the_scores_behind_them(lists):
    estimators = ["ips", "snips", "slot-ips", "rips", "pi", "dm", "cascade-dr", "auto"]
    ragged = LOG.filter(pl.col("slot") <= 2 + pl.col("request") % 3)
    shuffled = lists.sample(fraction=1, shuffle=True, seed=0).cast({"item": pl.String})
    ours = under_uniform(sc.lists(shuffled), estimators, ragged)
    scored = under_uniform("top(score)", estimators, ragged)
    assert figures(ours)[:, :8] == pytest.approx(figures(scored)[:, :8])


def test_lists_skip_the_slots_that_the_log_skips():
    log = LOG.filter((pl.col("slot") != 2) | (pl.col("request") % 3 > 0))
    ours, scored = (
        under_uniform(p, ["slot-ips", "dm"], log) for p in (sc.lists(BY_QUERY), "top(score)")
    )
    assert ours.table["value"].to_list() == pytest.approx(scored.table["value"].to_list())


@pytest.mark.parametrize("lists", [BY_QUERY, BY_REQUEST], ids=["query", "request"])
def test_lists_need_no_candidates(lists):
    options = {"logger": f"uniform({ITEMS})", "propensities": "conditional"}
    found = under_uniform(sc.lists(lists), ["ips", "slot-ips", "dm"], candidates=None, **options)
    scored = under_uniform("top(score)", ["ips", "slot-ips", "dm"])
    assert found.table["value"].to_list() == pytest.approx(scored.table["value"].to_list())


@pytest.mark.parametrize("candidates", [None, CANDIDATES.drop("score")])
def test_the_click_model_values_lists(candidates):
    log, attention = logged(shuffles(np.random.default_rng(2), 3_000)), 1 / np.arange(1, SLOTS + 1)
    truth = (1 / (1 + np.exp(0.5 - np.sort(SCORES)[:, : -SLOTS - 1 : -1])) @ attention).mean()
    estimators = ["auto", "pbm", "click-dr"]
    result = under_uniform(sc.lists(BY_QUERY), estimators, log, candidates, logger="unknown")
    assert result.decision.winner == "new"
    for each in result.estimates:
        assert each.low < truth < each.high < each.low + 0.3


def test_a_logger_s_draws_include_the_logged_slate():
    log = pl.DataFrame(
        {"request": [1, 1, 2, 2], "slot": [1, 2] * 2, "item": [*"abba"], "reward": [1, 2, 4, 8]}
    )
    draws = rows(
        np.array([[[*"ab"], [*"ac"], [*"cb"]], [[*"ab"], [*"ca"], [*"ca"]]]), "request", "draw"
    )
    draws = draws.with_columns(pl.col("request") + 1)
    new = rows(np.array([[*"ab"], [*"ba"]]), "draw")
    result = sc.evaluate(
        log, {"new": sc.lists(new)}, logger=sc.lists(draws), estimators=["ips", "slot-ips"]
    )
    ips = (3 / (2 / 4) + 12 / (1 / 4)) / 4
    slot_ips = (1 / (3 / 4) + 2 / (3 / 4) + 4 / (1 / 4) + 8 / (3 / 4)) / 4
    assert result.table["value"].to_list() == pytest.approx([ips, slot_ips])


def test_an_estimate_from_draws_lacks_only_what_no_draw_showed():
    """Every outcome of four draws, from a logger that shows item 0 a third of the time."""
    outcomes = np.array([*itertools.product([0, 1, 1], repeat=4)])
    log = rows(outcomes[:, :1], "request").with_columns(reward=5)
    logger = sc.lists(rows(outcomes[:, 1:, None], "request", "draw"))
    new = sc.lists(rows(np.array([0])))
    (found,) = sc.evaluate(log, {"new": new}, logger=logger, estimators="ips").estimates
    seen = 1 - (2 / 3) ** 4
    assert (found.mean_weight, found.value) == pytest.approx((seen, 5 * seen))


def test_too_few_draws_are_named():
    rng, warnings = np.random.default_rng(3), {}
    log = logged(shuffles(rng, 2_000))
    for draws in (3, 60):
        logger = sc.lists(rows(shuffles(rng, 2_000, draws), "request", "draw"))
        result = under_uniform(sc.lists(BY_QUERY), "slot-ips", log, None, logger=logger)
        warnings[draws] = [each.code for each in result.warnings]
        assert ("more draws" in result.decision.summary) == (draws == 3)
    assert "few-draws" in warnings[3]
    assert warnings[60] == []


def test_draws_that_requests_share_widen_the_interval():
    rng = np.random.default_rng(4)
    draws = shuffles(rng, QUERIES, 50)
    shared, own = (
        rows(draws, "query", "draw"),
        rows(draws[np.arange(400) % QUERIES], "request", "draw"),
    )
    first, second = (under_uniform(sc.lists(each), "slot-ips") for each in (shared, own))
    wide, narrow = first.estimates[0], second.estimates[0]
    assert wide.value == pytest.approx(narrow.value)
    assert (wide.high - wide.low) / (narrow.high - narrow.low) == pytest.approx(
        math.sqrt(3), rel=0.05
    )
    assert first.logged == second.logged
    assert "few-draws" in [each.code for each in first.warnings]


def test_the_logger_s_own_draws_as_a_candidate_have_no_lift():
    draws = sc.lists(rows(shuffles(np.random.default_rng(5), 400, 10), "request", "draw"))
    (found,) = under_uniform(draws, logger=draws).estimates
    assert (found.lift, found.mean_weight) == pytest.approx((0, 1))


def test_a_function_draws_what_a_table_would_hold():
    def rotations(candidates, rng):
        best = candidates.sort("score", descending=True)["item"].to_list()
        return [best[n:] + best[:n] for n in rng.permutation(3)]

    table = rows(np.stack([np.roll(BEST, -n, axis=1) for n in range(3)], axis=1), "query", "draw")
    found, stored = (
        under_uniform(sc.lists(each), ["ips", "pi"], features="score")
        for each in (rotations, table)
    )
    assert found.table["value"].to_list() == pytest.approx(stored.table["value"].to_list())


@pytest.mark.parametrize(
    ("drawn", "said"),
    [
        ([[0, 1, 9]], "not among its candidates"),
        ([[0, 1, 1]], "twice"),
        ([0, 1, 2], "a list of them"),
        ([[0]], "at least 3"),
    ],
)
def test_a_function_s_bad_slates_are_refused(drawn, said):
    with pytest.raises(sc.InputError, match=said):
        under_uniform(sc.lists(lambda candidates, rng: drawn))


def test_slots_with_lists_of_their_own_may_repeat_an_item():
    offered = pl.DataFrame({"slot": [1, 2, 3]}).join(CANDIDATES, how="cross")
    same = rows(BEST[:, :1].repeat(SLOTS, axis=1), "query")
    draws = pl.concat(same.with_columns(draw=n) for n in range(2))
    found = [
        under_uniform(p, ["slot-ips", "pi", "dm"], candidates=offered)
        for p in ("top(score)", sc.lists(same), sc.lists(draws))
    ]
    for each in found[1:]:
        assert each.table["value"].to_list() == pytest.approx(found[0].table["value"].to_list())


@pytest.mark.parametrize(
    ("lists", "said"),
    [
        (BY_QUERY.with_columns(pl.col("item") % 2), "row .*its list has this item twice"),
        (
            BY_QUERY.with_columns(pl.col("item").replace(BEST[1, 0], 9)),
            "missing from the candidates",
        ),
        (BY_QUERY.filter(pl.col("query") != 2), "this query is missing from the lists"),
        (BY_REQUEST.filter(pl.col("request") != 7), "this request is missing from the lists"),
        (BY_QUERY.filter(pl.col("slot") != 1), "has no item for this slot"),
        (BY_QUERY.rename({"query": "search"}), "its list has this slot twice"),
        (BY_QUERY.drop("slot"), "lists need a column for the slot"),
    ],
)
def test_bad_lists_are_refused(lists, said):
    with pytest.raises(sc.InputError, match=said):
        under_uniform(sc.lists(lists))


def test_a_logger_s_list_must_be_what_was_shown():
    with pytest.raises(sc.InputError, match="could never have shown this item here"):
        under_uniform("top(score)", logger=sc.lists(BY_QUERY))
    log = logged(BEST[np.arange(400) % QUERIES, :SLOTS])
    result = under_uniform("top(-score)", log=log, logger=sc.lists(BY_QUERY))
    assert (result.estimates[0].no_overlap, result.decision.verdicts["new"]) == (1, "unsupported")


def test_many_tables_by_request_are_joined_in_parts(monkeypatch):
    draws = rows(shuffles(np.random.default_rng(6), 400, 20), "request", "draw")
    offered = LOG.select("request", "query").unique().join(CANDIDATES, on="query").drop("query")

    def run(seed):
        tables = (each.sample(fraction=1, shuffle=True, seed=seed) for each in (draws, BY_REQUEST))
        logger, new = (sc.lists(each.cast({"request": pl.String})) for each in tables)
        return figures(under_uniform(new, ["rips", "dm"], candidates=offered, logger=logger))

    whole = run(0)
    monkeypatch.setattr(spill, "PART_CELLS", 20_000)
    monkeypatch.setattr(ordering, "HELD_CELLS", 1_000)
    assert run(1) == pytest.approx(whole)


def test_each_day_of_a_tally_may_have_its_own_file(tmp_path):
    tally, options = (
        tmp_path / "t.tally",
        {"logger": f"uniform({ITEMS})", "propensities": "conditional"},
    )
    for day, flag in enumerate(["save_tally", "add_to"]):
        today = pl.col("request") % 2 == day
        BY_REQUEST.filter(today).write_csv(file := tmp_path / f"day {day}.csv")
        result = under_uniform(
            f"lists('{file}')", ["rips", "dr"], LOG.filter(today), None, **options, **{flag: tally}
        )
    whole = under_uniform("top(score)", "rips").estimates[0]
    assert result.estimates[0].value == pytest.approx(whole.value)
    assert sc.merge(tally).estimates == result.estimates
    assert str(file) in result.inputs["candidates"]
