"""Any valid log gives one result in every shape, and any damaged one an error."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from logs import evaluate, figures, random_log

import slatecast as sc

SPECS = ["ips", "slot-ips"]
LOG = random_log(40).with_columns(item=pl.col("slot") + pl.col("request") % 5)
REUSED = [HealthCheck.function_scoped_fixture]


def with_lists(log):
    keys = ["request", "user", "market"]
    names = {"item": "items", "reward": "rewards", "propensity": "propensities"}
    return log.drop("slot").group_by(keys, maintain_order=True).agg(pl.all()).rename(names)


def with_structs(log):
    shown = pl.struct(pl.exclude("request", "user", "market", "slot")).alias("shown")
    return log.group_by("request", "user", "market", maintain_order=True).agg(shown)


def semicolons(log, path):
    text = log.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    path.write_bytes(f"\ufeffExport\r\n\r\n{text}".encode())


WRITERS = {
    "a.csv": pl.DataFrame.write_csv,
    "semicolons.csv": semicolons,
    "a.parquet": pl.DataFrame.write_parquet,
    "a.arrow": pl.DataFrame.write_ipc,
    "a.arrows": pl.DataFrame.write_ipc_stream,
    "a.xlsx": pl.DataFrame.write_excel,
    "a.jsonl": pl.DataFrame.write_ndjson,
    "a.json": pl.DataFrame.write_json,
    "lists.parquet": lambda log, path: with_lists(log).write_parquet(path),
    "lists.jsonl": lambda log, path: with_lists(log).write_ndjson(path),
    "structs.jsonl": lambda log, path: with_structs(log).write_ndjson(path),
}


def same(found, log=LOG):
    np.testing.assert_allclose(figures(found), figures(evaluate(log, SPECS)), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=3, suppress_health_check=REUSED)
@given(requests=st.integers(1, 40), longest=st.integers(1, 5), seed=st.integers(0, 99))
def test_every_shape_gives_one_result(name, tmp_path, requests, longest, seed):
    log = random_log(requests, longest, seed).with_columns(item="slot")
    WRITERS[name](log, tmp_path / name)
    same(evaluate(tmp_path / name, SPECS), log)


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=8, suppress_health_check=REUSED)
@given(where=st.floats(0.02, 0.98), junk=st.binary(max_size=4), cut=st.booleans())
def test_damage_never_gives_a_traceback(name, cli, tmp_path, where, junk, cut):
    WRITERS[name](LOG, path := tmp_path / name)
    content = path.read_bytes()
    at = int(where * len(content))
    path.write_bytes(content[:at] if cut else content[:at] + junk + content[at + len(junk) :])
    ran = cli(
        "evaluate", path, "--policy", "new", "--propensities", "independent", "--estimator", "ips"
    )
    # Other damage may leave a valid file, as when one digit becomes another.
    assert (
        ran.status == 2
        if cut and path.suffix in (".parquet", ".xlsx", ".arrow", ".json")
        else ran.status in (0, 2)
    )
    assert ran.status == 0 or name in ran.err


def test_lists_in_pandas():
    same(evaluate(with_lists(LOG).to_pandas(), SPECS))


def test_lists_without_ids_count_apart_in_any_order():
    wide = with_lists(LOG).drop("request", "user")
    wide = pl.concat([wide, wide.head(3)])
    result = evaluate(wide, SPECS)
    assert result.requests == 43
    np.testing.assert_allclose(figures(evaluate(wide.reverse(), SPECS)), figures(result))


def test_one_reward_beside_lists_is_the_slates():
    wide = with_lists(LOG).with_columns(reward=pl.col("rewards").list.sum()).drop("rewards")
    assert evaluate(wide, "ips").logged.value == pytest.approx(LOG["reward"].sum() / 40)


def test_a_list_of_clicked_items():
    clicked = LOG.filter(reward=1).group_by("request").agg(clicked="item")
    wide = with_lists(LOG).drop("rewards").join(clicked, "request", "left")
    same(evaluate(wide, SPECS, reward="coalesce(array_contains(clicked, items), 0)"))


def test_candidates_in_lists():
    log = pl.DataFrame({"request": [1, 2], "item": ["a", "c"], "reward": [1, 0], "propensity": 0.5})
    offered = {"request": [2, 1], "items": [["c"], ["b", "a"]], "new": [[1.0], [0.2, 0.8]]}
    assert evaluate(log, "ips", candidates=offered).estimates[0].value == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ({"new": [0.5]}, "row 2, column 'new': the list has 1 values, but 'items' has 2"),
        ({"items": []}, "row 2, column 'items': the list is empty"),
        ({"propensities": [0.5, 7]}, "row 2, item 2, column 'propensities'"),
    ],
)
def test_a_bad_list(last, words, tmp_path):
    good = {"items": [1, 2], "rewards": [0, 1], "propensities": [0.5, 0.5], "new": [0.5, 0.5]}
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(good)}\n{json.dumps(good | last)}")
    with pytest.raises(sc.InputError, match=words):
        evaluate(tmp_path / "a.jsonl")


def test_the_fields_of_a_struct():
    nested = LOG.with_columns(who=pl.struct("user", "market")).drop("user", "market")
    found = evaluate(nested, SPECS, user="who.user", where="\"who.market\" = 'de'")
    same(found, LOG.filter(market="de"))


@pytest.mark.parametrize("keys", [["item"], ["slot"], ["slot", "item"]])
def test_rewards_in_a_table_of_their_own(keys, tmp_path):
    clicks = LOG.filter(reward=1).select("request", *keys)
    pl.concat([clicks, clicks.head(2).with_columns(pl.col("request") + 99)]).write_csv(
        tmp_path / "r.csv"
    )
    result = evaluate(LOG.drop("reward"), SPECS, rewards=tmp_path / "r.csv")
    same(result)
    assert result.warnings[0].code == "unmatched-rewards"
    assert result.warnings[0].message.startswith(f"2 of the {clicks.height + 2} events")
    with pytest.raises(sc.InputError):
        result.save(tmp_path / "r.csv")


@pytest.mark.parametrize(
    ("options", "total"),
    [({}, 3), ({"reward": "price"}, 12), ({"reward": "price > 2"}, 2), ({"combine": "any"}, 2)],
)
def test_events_of_a_whole_request_add_up_once(options, total):
    events = pl.DataFrame({"request": [0, 0, 1], "price": [2, 3, 7]})
    assert evaluate(LOG, "ips", rewards=events, **options).logged.value == pytest.approx(total / 40)


def test_events_of_requests_that_are_left_out_still_match():
    result = evaluate(LOG, SPECS, rewards=LOG.filter(reward=1), where="market = 'de'")
    same(result, LOG.filter(market="de"))
    assert "unmatched-rewards" not in [warning.code for warning in result.warnings]


@pytest.mark.parametrize(
    ("log", "events", "words"),
    [
        (LOG, {"request": ["x"]}, "All of the 1 events"),
        (LOG, {"request": [0, 0], "slot": [0, 1]}, "counts slots from 0"),
        (LOG, {"item": [1]}, "no request column"),
        (LOG.with_columns(item=1), LOG.select("request", "item"), "would count twice"),
    ],
)
def test_events_that_cannot_be_joined(log, events, words):
    with pytest.raises(sc.InputError, match=words):
        evaluate(log, rewards=events)


def test_rows_that_are_left_out_need_not_be_valid():
    broken = LOG.with_columns(pl.when(market="de").then("propensity"))
    result = evaluate(broken, SPECS, where="market = 'de'")
    same(result, LOG.filter(market="de"))
    assert result.inputs["rows_left_out"] == LOG.remove(market="de").height


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("slot <= 2", "differs within this request"),
        ("old > 0", "differs within this request"),
        ("reward > 0", "holds a reward"),
        ("propensity > 0.2", "holds a probability"),
        ("new > 0.2", "differs within this request"),
        ("item = 1", "holds the item"),
        ("market = 'DE'", "true for none"),
        ("market = de", "no column 'de'"),
        ("market = ", "not a SQL condition"),
        ("user", "neither true nor false"),
    ],
)
def test_a_filter_that_would_bias_or_is_mistyped(where, words):
    with pytest.raises(sc.InputError, match=words):
        evaluate(LOG.sample(fraction=1, shuffle=True, seed=0), where=where)


def test_an_unused_propensity_cannot_select_requests():
    with pytest.raises(sc.InputError, match="holds a probability"):
        evaluate(LOG.filter(slot=1), propensity="old", where="propensity > 0.2")


def test_ids_are_refused_in_any_column_of_a_segment():
    with pytest.raises(sc.InputError, match="ids of users"):
        evaluate(LOG, by="market,user")


@pytest.mark.parametrize("options", [{}, {"slate_reward": "slate_reward"}])
@pytest.mark.parametrize("rows", [pl.lit(True), pl.col("slot") == 1])
def test_a_slate_reward_on_the_rows_of_events_counts_once(options, rows):
    total = pl.when(rows).then(pl.col("reward").sum().over("request"))
    events = LOG.select("request", "slot", slate_reward=total)
    found = evaluate(LOG.drop("reward"), "ips", rewards=events, **options)
    assert found.logged.value == pytest.approx(LOG["reward"].sum() / 40)
    with pytest.raises(sc.InputError, match="differs between the rows"):
        evaluate(LOG, rewards=events.with_columns(slate_reward="slot"), **options)


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Boolean])
def test_zeros_are_counted_as_events_only_on_request(dtype):
    events = LOG.select("request", "slot", "market", click=pl.col("reward").cast(dtype))
    with pytest.raises(sc.InputError, match="whatever 'click' says"):
        evaluate(LOG, rewards=events)
    assert evaluate(LOG, "ips", rewards=events, reward="1").logged.value == LOG.height / 40
    same(evaluate(LOG, SPECS, rewards=events.filter(click=1)))


def test_events_from_slot_1_are_not_joined_to_a_log_from_slot_0():
    log, keys = LOG.with_columns(pl.col("slot") - 1), LOG.select("request", "slot")
    for events in (keys.filter(slot=4).head(1), keys.filter(pl.col("slot") < 3)):
        with pytest.raises(sc.InputError, match="counts slots from"):
            evaluate(log, rewards=events)
    below = log.filter(pl.col("slot") > 0).select("request", "slot", "item")
    assert evaluate(log, "ips", rewards=below).logged.value == pytest.approx(below.height / 40)
