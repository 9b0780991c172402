"""Pages of shelves × cards."""

import numpy as np
import polars as pl
import pytest
from logs import figures

import slatecast as sc

SHELVES, CARDS, ITEMS = 3, 4, 14
SCORES = np.linspace(-2.5, 0, ITEMS)
CANDIDATES = pl.DataFrame({"item": np.arange(ITEMS), "score": SCORES})
#: The second shelf is hardly seen, and the third starts above the end of the first.
ATTENTION = np.outer([1, 0.3, 0.6], [1, 0.7, 0.5, 0.4])
GRID = {"slot": "shelf,card"}


def pages(requests, seed=0):
    """Shuffled pages whose shelves have 2 to 4 cards. `turn` is the order of reading."""
    rng = np.random.default_rng(seed)
    filled = np.arange(CARDS) < rng.integers(2, CARDS + 1, (requests, SHELVES, 1))
    request, shelf, card = np.nonzero(filled)
    turn = filled.reshape(requests, -1).cumsum(axis=1).reshape(filled.shape)[filled]
    item = rng.random((requests, ITEMS)).argsort(axis=1)[request, turn - 1]
    chance = ATTENTION[shelf, card] / (1 + np.exp(-SCORES[item]))
    columns = {"request": request, "shelf": shelf + 1, "card": card, "turn": turn, "item": item}
    return pl.DataFrame(columns | {"reward": 1 * (rng.random(len(item)) < chance)})


LOG = pages(500)
BEST = LOG.select("request", "shelf", "card", item=ITEMS - pl.col("turn"))


def evaluate(log, policy="softmax(score)", estimators=("rips", "slot-ips"), **options):
    options = {"candidates": CANDIDATES, "logger": "uniform"} | options
    return sc.evaluate(log, {"new": policy}, estimators=estimators, **options)


def test_a_ranking_fills_the_cards_that_a_page_has_in_reading_order():
    shuffled = LOG.sample(fraction=1, shuffle=True, seed=0)
    assert figures(evaluate(shuffled, **GRID)) == pytest.approx(figures(evaluate(LOG, slot="turn")))


def test_lists_may_name_cards_or_only_an_order():
    ranked = pl.DataFrame({"rank": np.arange(ITEMS), "item": np.arange(ITEMS)[::-1]})
    expected = evaluate(LOG, "top(score)", **GRID).table["value"].to_list()
    for lists in (BEST, ranked):
        found = evaluate(LOG, sc.lists(lists), **GRID)
        assert found.table["value"].to_list() == pytest.approx(expected)


def test_a_card_keeps_its_attention_below_a_short_shelf():
    log = LOG.with_columns(seen=ATTENTION[LOG["shelf"] - 1, LOG["card"]])
    by_column, by_place = (
        evaluate(log, "top(score)", "pbm", position_bias=curve, **GRID).estimates[0].value
        for curve in ("seen", ATTENTION.ravel())
    )
    assert by_place == pytest.approx(by_column)


def test_results_by_shelf_are_those_of_its_cards_alone(tmp_path):
    log = LOG.filter((pl.col("shelf") != 2) | (pl.col("request") % 4 > 0)).with_columns(
        propensity=1 / ITEMS, new=(1 + pl.col("item")) / (ITEMS * (ITEMS + 1) / 2)
    )
    options = {"propensities": "independent", "by_slot": True, "save_tally": tmp_path / "t.tally"}
    result = sc.evaluate(log, "new", **GRID, **options)
    assert ([each.slot for each in result.shelves], result.slots) == ([1, 2, 3], [])
    for shelf in result.shelves:
        own = log.filter(shelf=shelf.slot)
        weights, requests = own["new"] * ITEMS, own["request"].n_unique()
        value = (weights * own["reward"]).sum() / weights.mean() / requests
        assert shelf.requests == requests
        assert shelf.logged.value == pytest.approx(own["reward"].sum() / requests)
        assert shelf.estimates[0].value == pytest.approx(value)
    assert sc.merge(options["save_tally"]).shelves == result.shelves


def test_the_click_model_learns_attention_by_shelf_and_card():
    log = pages(6_000, seed=1)
    found = sc.position_bias(log, **GRID)
    assert [(each.shelf, each.card) for each in found.slots][3:5] == [(1, 3), (2, 0)]
    assert found.curve == pytest.approx(ATTENTION.ravel(), rel=0.2)
    assert found.summary.startswith("Card 3 of shelf 3 gets")

    appeal = 1 / (1 + np.exp(-SCORES[ITEMS - log["turn"]]))
    truth = ATTENTION[log["shelf"] - 1, log["card"]] @ appeal / 6_000
    result = evaluate(log, "top(score)", "auto", logger="unknown", **GRID)
    assert result.estimates[0].low < truth < result.estimates[0].high < 1.15 * truth
    assert (result.exhibits[0].rows[4]["shelf"], result.exhibits[0].rows[4]["card"]) == (2, 1)


def test_the_terminal_and_the_report_speak_of_shelves(cli, tmp_path):
    LOG.write_csv(log := tmp_path / "log.csv")
    CANDIDATES.write_csv(offered := tmp_path / "candidates.csv")
    flags = ["--slot", "shelf,card", "--logger", "unknown", "--policy", "top(score)"]
    run = cli("evaluate", log, "--candidates", offered, *flags, "--report", tmp_path / "r.html")
    assert run.status == 0, run.err
    assert "Shelf" in (tmp_path / "r.html").read_text()
    flags[3] = "uniform"
    assert "Lift by shelf" in cli("evaluate", log, "--candidates", offered, *flags, "--by-slot").out
    assert "Shelf  Card" in cli("position-bias", log, *flags[:2]).out


def test_events_join_by_shelf_and_card():
    events = LOG.filter(reward=1).select("request", "shelf", "card")
    joined = evaluate(LOG.drop("reward"), rewards=events, **GRID)
    assert figures(joined) == pytest.approx(figures(evaluate(LOG, **GRID)))


@pytest.mark.parametrize(
    ("log", "options", "said"),
    [
        (
            LOG.with_columns(card=pl.col("card") / 2),
            GRID,
            "a shelf or a card is not a whole number",
        ),
        (LOG.with_columns(shelf=1), GRID, "has this slot twice"),
        (LOG.filter(pl.col("card") != 1), GRID, "skips a slot"),
        (LOG, {"slot": "shelf,card,turn"}, "one column, or two"),
        (LOG, GRID | {"candidates": CANDIDATES.with_columns(shelf=1)}, "ranks its own items"),
    ],
)
def test_bad_pages_are_refused(log, options, said):
    with pytest.raises(sc.InputError, match=said):
        evaluate(log, **options)
