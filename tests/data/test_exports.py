"""What teams really export gives the clean table's result, or a refusal whose remedy works."""

import ast
import re

import numpy as np
import polars as pl
import pytest
from logs import evaluate, figures, random_log, values

import slatecast as sc

LOG = random_log(requests=120).with_columns(item=pl.col("slot") + 10)
SHOWN, CLICKS = LOG.drop("reward"), LOG.filter(reward=1).select("request", "item")
CLICKED = pl.col("reward") == 1


def same(found, expected):
    np.testing.assert_allclose(figures(found), figures(expected), rtol=1e-9)


def either(yes, no):
    return pl.when(CLICKED).then(pl.lit(yes)).otherwise(pl.lit(no))


@pytest.mark.parametrize("as_csv", [False, True])
@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [
        ("clicked", "t", "f"),
        ("clicked", "Y", "N"),
        ("was clicked", 1, None),
        ("clicked", True, False),
        ("clicked", "ja", "nein"),
        ("clicked", "x", None),
        ("what", "click", "impression"),
        ("event_type", 20, 10),
        ("clicked_at", "2024-03-05 10:00", None),
        ("user_action", "buy", "browse"),
        ("geklickt", "ja", "nein"),
        ("session_hit", "Y", "N"),
        ("name", "rec_click_1", "rec_view_1"),
    ],
)
def test_rows_that_may_not_be_events(name, yes, no, as_csv, tmp_path):
    some = LOG.filter(CLICKED | (pl.col("request") % 3 > 0))
    events = some.select("request", "item", either(yes, no).alias(name))
    if as_csv:
        events.write_csv(events := tmp_path / "events.csv")
    with pytest.raises(sc.InputError, match=f"whatever '{name}' says") as error:
        evaluate(SHOWN, "ips", rewards=events)
    remedy = ast.literal_eval(re.search(r"as in reward=(.*), or count", str(error.value))[1])
    same(evaluate(SHOWN, "ips", rewards=events, reward=remedy), evaluate(LOG, "ips"))


def test_any_label_raises_doubt_where_every_shown_item_has_a_row():
    events = LOG.select("request", "item", geklickt=either("k", "a"))
    with pytest.raises(sc.InputError, match="whatever 'geklickt' says"):
        evaluate(SHOWN, "ips", rewards=events)


def test_columns_that_only_describe_an_event_raise_no_doubt():
    row = pl.int_range(pl.len())
    events = CLICKS.with_columns(
        at=row + 1_700_000_000,
        event_id=pl.format("e{}", row),
        device=pl.when(row % 2 == 0).then(pl.lit("phone")).otherwise(pl.lit("desktop")),
        event=pl.lit("click"),
        page_type=pl.when(row % 2 == 0).then(pl.lit("home")).otherwise(pl.lit("cart")),
        campaign=pl.when(row % 3 == 0).then(pl.lit("spring")),
        price=pl.when(row % 5 > 0).then(row / 2),
        hour=row % 24,
    )
    same(evaluate(SHOWN, "ips", rewards=events), evaluate(LOG, "ips"))


@pytest.mark.parametrize("blank", ["request", "item", "slot"])
def test_an_event_with_a_blank_key_is_unmatched(blank):
    events = LOG.filter(reward=1).select("request", "item", "slot")
    events = pl.concat([events, events[:2].with_columns(pl.lit(None, pl.Int64).alias(blank))])
    found = evaluate(SHOWN, "ips", rewards=events)
    same(found, evaluate(LOG, "ips"))
    assert any(each.message.startswith(f"2 of the {len(events)}") for each in found.warnings)
    with pytest.raises(sc.InputError, match="All of the 2 events"):
        evaluate(SHOWN, "ips", rewards=events[-2:])


def test_events_may_name_their_keys_otherwise_and_repeat():
    events = pl.concat([CLICKS, CLICKS[:9]]).rename({"request": "page", "item": "sku"})
    with pytest.raises(sc.InputError, match='rewards_column="request=COLUMN"'):
        evaluate(SHOWN, "ips", rewards=events)
    options = {"rewards": events, "rewards_column": {"request": "page", "item": "sku"}}
    same(evaluate(SHOWN, "ips", repeats="once", **options), evaluate(LOG, "ips"))
    assert evaluate(SHOWN, "ips", **options).logged.value == pytest.approx(len(events) / 120)


def test_events_that_count_slots_otherwise_may_join_by_item():
    events = LOG.filter(reward=1).select("request", "item", pl.col("slot") - 1)
    with pytest.raises(sc.InputError, match='rewards_column="slot=none"'):
        evaluate(SHOWN, "ips", rewards=events)
    same(evaluate(SHOWN, "ips", rewards=events, rewards_column="slot=none"), evaluate(LOG, "ips"))


@pytest.mark.parametrize("nobody", ["NULL", "NA", "\\N", "None", "nan", "n/a", "undefined", "-1.0"])
@pytest.mark.parametrize("key", ["request", "none"])
def test_a_word_for_no_user_is_no_user(nobody, key):
    user = pl.when(pl.col("request") % 3 == 0).then(pl.col("user").cast(pl.String))
    found = evaluate(LOG.with_columns(user.fill_null(nobody)), "ips", request=key)
    same(found, evaluate(LOG.with_columns(user), "ips", request=key))


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize(("filler", "typed"), [(0, 0), (-1, "-1"), (None, "null")])
def test_padding_is_no_item(first, filler, typed):
    lists = LOG.group_by("request", "user", maintain_order=True)
    lists = lists.agg("item", "reward", "propensity", "new")

    def padded(row, name):
        more = [filler if name == "item" else 0.0] * (4 - len(row[name]))
        return more + row[name] if first else row[name] + more

    rows = [
        row | {name: padded(row, name) for name in lists.columns[2:]} for row in lists.to_dicts()
    ]
    found = evaluate(pl.DataFrame(rows), "rips", padding=typed, per="item")
    same(found, evaluate(LOG, "rips", per="item"))


def test_an_error_about_lists_shows_no_id_that_the_log_lacks():
    lists = pl.DataFrame({"reward": [[1, 0]], "propensity": [[0.5, 0.0]], "new": [[0.5, 0.5]]})
    with pytest.raises(sc.InputError, match="row 1, item 2") as error:
        evaluate(lists)
    assert "request=" not in str(error.value)


RANKED = pl.DataFrame(
    [
        (n, slot, "abc"[(n + slot * (1 + n // 3)) % 3], int(n == 0))
        for n in range(6)
        for slot in (0, 1)
    ],
    ["request", "slot", "item", "reward"],
    orient="row",
)


def ranked(scores, policy, estimator="ips"):
    offered = pl.DataFrame({"item": [*"abc"], "score": pl.Series(scores, dtype=pl.Float64)})
    options = {"candidates": offered, "logger": "uniform", "combine": "any"}
    return values(sc.evaluate(RANKED, {"new": policy}, estimators=estimator, **options))[estimator]


@pytest.mark.parametrize("never", [-np.inf, None, -1.7e308])
@pytest.mark.parametrize("estimator", ["ips", "dm"])
def test_a_masked_score_means_never(never, estimator):
    for policy in ("top(score)", "softmax(score, temperature=2)"):
        found = ranked([-5_000, -5_001, never], policy, estimator)
        if estimator == "ips":
            assert found == pytest.approx(1 if "top" in policy else 1 / (1 + np.exp(-0.5)))
        assert 0 <= found <= 1


def test_a_masked_item_is_not_shown_for_want_of_others():
    with pytest.raises(sc.InputError, match=r"(?s)means never.*greatest\(COLUMN, -1e9\)"):
        ranked([1, None, None], "top(score)")
    assert ranked([1, None, None], "top(greatest(score, -1e9))") == pytest.approx(0.5)


@pytest.mark.parametrize("keys", [[], ["request"], ["slot"]])
@pytest.mark.parametrize("rule", ["top", "softmax"])
def test_epsilon_explores_as_if_masked_items_were_no_candidates(rule, keys):
    offered = pl.DataFrame({"item": [*"abcd"], "old": [0.5, 2, 1, None], "new": [3, 1, 2, None]})
    offered = offered.join(RANKED.select(keys).unique(), how="cross") if keys else offered
    job = {
        "policies": {"new": f"{rule}(new, epsilon=0.3)"},
        "logger": f"{rule}(old, epsilon=0.6)",
        "estimators": ["ips", "slot-ips", "pi"],
        "combine": "sum",
    }
    masked = sc.evaluate(RANKED, candidates=offered, **job)
    assert values(masked) == pytest.approx(
        values(sc.evaluate(RANKED, candidates=offered.drop_nulls(), **job))
    )
    assert masked.estimates[0].no_overlap == pytest.approx(0)
    job["policies"] = {"new": "uniform"}
    outside = sc.evaluate(RANKED, candidates=offered, **job).estimates[0].no_overlap
    assert outside == pytest.approx(7 / 16 if keys == ["slot"] else 1 / 2)


def test_a_score_of_nan_is_refused_and_the_remedy_masks_it():
    with pytest.raises(sc.InputError, match=r"the score is NaN(?s:.*)'score \+ 0'"):
        ranked([1, 0, np.nan], "top(score)")
    assert ranked([1, 0, np.nan], "top(score + 0)") == pytest.approx(1)


def test_a_masked_score_is_no_prediction():
    with pytest.raises(sc.InputError, match="prediction is blank or -inf"):
        ranked([1, 0, None], "top(score)", "dm(predictions=score)")


def outcomes(column, key, slots=2):
    """The warnings for candidates that have this column, beside two honest ones."""
    rng = np.random.default_rng(0)
    offered = pl.DataFrame(
        {
            "request": np.arange(300).repeat(5),
            "item": np.tile(np.arange(5), 300),
            "slot": np.concatenate([rng.permutation(5) for _ in range(300)]),
            "score": rng.normal(size=1_500),
            "on_sale": rng.random(1_500) < 0.2,
        }
    )
    is_shown = pl.col("slot") < slots
    chance = 0.15 + 0.4 * offered["on_sale"].to_numpy()
    offered = offered.with_columns(reward=pl.Series(rng.random(1_500) < chance).cast(int))
    log = offered.filter(is_shown).select("request", "slot", "item", "reward")
    offered = offered.with_columns(x=column(is_shown)).drop("slot", "reward")
    log, offered = log.with_columns(pl.col("request").alias(key)), offered.rename({"request": key})
    options = {"candidates": offered, "logger": "uniform", "estimators": "dm"}
    result = sc.evaluate(log, {"new": "softmax(score)"}, **options)
    same(
        result,
        sc.evaluate(log, {"new": "softmax(score)"}, **options, features=["on_sale", "score"]),
    )
    return [each.message for each in result.warnings if each.code == "outcome-column"]


@pytest.mark.parametrize(
    ("column", "sign"),
    [
        (lambda shown: shown & CLICKED, "repeats a reward"),
        (lambda shown: pl.col("reward"), "repeats a reward"),
        (lambda shown: either("click", "none"), "repeats a reward"),
        (lambda shown: pl.col("reward") * pl.col("score").abs(), "repeats a reward"),
        (lambda shown: (shown & CLICKED).sum().over("request"), "repeats a reward"),
        (lambda shown: pl.when(shown).then(pl.col("score") + pl.col("reward")), "were shown"),
        (lambda shown: pl.when(shown).then("slot").otherwise(-1), "were shown"),
    ],
)
@pytest.mark.parametrize("key", ["request", "query"])
def test_an_outcome_is_no_default_feature(column, sign, key):
    (message,) = outcomes(column, key)
    assert "'x'" in message
    assert sign in message
