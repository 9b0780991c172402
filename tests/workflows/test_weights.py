import gzip
import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import slatecast as sc
from slatecast.simulate import playlists, shop

CSV = """\
Request ,slot,item,reward,propensity,zip,note,price
002,2,007,0,0.25,01234,"a, b",1.50
001,1,007,1,0.5,,"",2
002,1,1.10,1,0.125,99999, padded ,1e3
001,2,1.1,0,0.5,00001,"two
lines",3
"""
INDEPENDENT = {"propensities": "independent"}


@pytest.fixture
def csv(tmp_path):
    (path := tmp_path / "log.csv").write_text(CSV)
    return path


def test_item_weights_are_capped_and_then_normalised(csv):
    weighted = sc.weights(csv, "uniform(2)", cap=3, **INDEPENDENT)
    assert weighted["weight"].to_list() == pytest.approx(np.array([2, 1, 3, 1]) / 1.75)


@pytest.mark.parametrize("reading", [{"slate_reward": "slot * 0"}, {"combine": "any"}])
def test_a_slate_reward_gets_the_slates_weight_on_each_row(csv, reading):
    weighted = sc.weights(csv, "uniform(2)", cap=100, **INDEPENDENT, **reading)
    assert weighted["weight"].to_list() == pytest.approx(np.array([8, 1, 8, 1]) / 4.5)


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz"])
def test_csv_cells_come_back_exactly(cli, csv, name):
    run = cli("weights", csv, "-o", out := csv.with_name(name), "--propensities", "independent")
    assert run.status == 0, run.err
    text = (gzip.decompress if name.endswith("gz") else bytes)(out.read_bytes()).decode()
    lines = [line if line.endswith("two") else line.rpartition(",")[0] for line in text.split("\n")]
    assert "\n".join(lines) == CSV


def test_csv_becomes_numbers_only_where_nothing_is_lost(csv):
    sc.write_weights(csv, out := csv.with_name("out.parquet"), **INDEPENDENT)
    written = pl.read_parquet(out)
    assert written["item"].to_list() == ["007", "007", "1.10", "1.1"]
    assert written["zip"].to_list() == ["01234", None, "99999", "00001"]
    assert written["price"].to_list() == [1.5, 2, 1000, 3]
    assert written["slot"].dtype == pl.Int64


def test_json_lines_keep_their_types_and_late_keys(tmp_path):
    rows = [{"item": n, "reward": n % 2, "propensity": 0.5, "tags": ["a"]} for n in range(2_100)]
    rows[-1]["late"] = True
    (log := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    sc.write_weights(log, out := tmp_path / "out.jsonl")
    assert json.loads(out.read_text().splitlines()[-1]) == {**rows[-1], "weight": 1.0}


def test_rows_keep_their_weight_in_any_order_and_split(tmp_path, monkeypatch):
    monkeypatch.setattr("slatecast.data.grouping.row_values.WINDOW_ROWS", 2**8)
    log = shop(requests=500).log.with_row_index("row").filter(pl.col("row") % 16 != 3)
    log = log.with_columns(nested=pl.struct("item"), kind=pl.col("x_budget").cast(pl.Categorical))
    expected = sc.weights(log, **INDEPENDENT)
    assert_frame_equal(expected.drop("weight"), log)
    assert expected["weight"].mean() == pytest.approx(1)
    shuffled = log.sample(fraction=1, shuffle=True, seed=1)
    for name, part in (("a", shuffled[:700]), ("b", shuffled[700:])):
        part.write_parquet(tmp_path / f"{name}.parquet")
    found = sc.weights(tmp_path, **INDEPENDENT)
    assert_frame_equal(found, expected.sort("row")[expected["row"].search_sorted(shuffled["row"])])


def test_the_weighted_log_earns_what_the_named_policy_is_estimated_to():
    log = shop(requests=2_000).log
    weighted = sc.weights(log, "p_personalised", **INDEPENDENT)
    result = sc.evaluate(log, "p_personalised", estimators="ncis(level=item)", **INDEPENDENT)
    earned = (weighted["weight"] * weighted["reward"]).sum() / 2_000
    assert earned == pytest.approx(result.estimates[0].value)


def test_the_default_target_is_uniform_and_one_absurd_propensity_is_capped(tmp_path):
    log = shop(requests=3_000).log
    shares = sc.weights(log, **INDEPENDENT).group_by("item").agg(pl.col("weight").sum() / 3_000)
    assert shares["weight"].to_numpy() == pytest.approx(1 / 8, rel=0.25)
    spoilt = log.with_columns(log["propensity"].scatter(0, 1e-12))
    done = sc.write_weights(spoilt, tmp_path / "out.parquet", **INDEPENDENT)
    assert done.policy == "uniform(8)"
    assert done.effective_share > 0.3


@pytest.mark.parametrize(("cards", "slots", "kind"), [(4, 2, "prefix"), (30, 8, "step")])
def test_conditional_propensities_use_prefixes_while_they_hold_up(tmp_path, cards, slots, kind):
    log = playlists(requests=1_000, cards=cards, slots=slots, shuffled_requests=0).log
    done = sc.write_weights(log, tmp_path / "out.parquet", propensities="conditional")
    assert done.kind == f"{kind} weight"


def test_a_policy_that_the_log_barely_covers_is_warned_of(csv):
    with pytest.warns(UserWarning, match="bias remains"):
        sc.weights(csv, "uniform(100)", **INDEPENDENT)


@pytest.mark.parametrize(
    ("flags", "output", "said"),
    [
        (["--propensities", "independent"], "log.csv", "one of the inputs"),
        (["--propensities", "independent", "--column", "Price"], "out.csv", "--column"),
        (["--propensities", "independent", "--propensity", "1"], "out.csv", "no exploration"),
        (["--propensities", "independent"], "out.xlsx", "ending"),
        ([], "out.csv", "--propensities"),
    ],
)
def test_a_refusal_leaves_the_folder_as_it_was(cli, csv, flags, output, said):
    run = cli("weights", csv, "-o", csv.with_name(output), *flags)
    assert (run.status, said in run.err) == (2, True), run.err
    assert [path.read_text() for path in csv.parent.iterdir()] == [CSV]


@pytest.mark.parametrize("meaning", ["independent", "marginal"])
def test_slots_may_choose_among_different_numbers_of_items(cli, tmp_path, meaning):
    log = {"request": np.arange(100) // 2, "slot": [0, 1] * 50, "propensity": [1 / 3, 0.01] * 50}
    pl.DataFrame(log).with_columns(reward="slot").write_csv(path := tmp_path / "log.csv")
    run = cli("weights", path, "-o", out := tmp_path / "w.csv", "--propensities", meaning)
    assert pl.read_csv(out)["weight"].to_numpy() == pytest.approx(1)
    assert "uniform(3, 100 by slot)" in run.out


def mixed_log(requests, sizes, spread, seed=0):
    """Each request chooses, by a softmax, among the first few of the items."""
    rng, rows = np.random.default_rng(seed), []
    for size in rng.choice(sizes, requests):
        chances = np.exp(spread * rng.normal(size=size))
        item = rng.choice(size, p=(chances := chances / chances.sum()))
        rows.append(
            {"item": item, "propensity": chances[item], "flat": 1 / size, "reward": item % 2}
        )
    return pl.DataFrame(rows)


@pytest.mark.parametrize(
    ("requests", "sizes", "spread"),
    [
        (6, [2, 50], 0),
        (100, [2, 50], 0),
        (2_000, [2, 50], 1),
        (2_000, [40, 50], 0),
        (2_000, range(5, 30), 0.5),
    ],
)
def test_requests_that_chose_among_different_numbers_of_items_are_refused(requests, sizes, spread):
    log = mixed_log(requests, sizes, spread)
    for given in (log, log.drop("item"), log.with_columns(item="reward")):
        with pytest.raises(sc.InputError, match="how many items each request chose among"):
            sc.weights(given)
    right = log["flat"] / log["propensity"]
    found = sc.weights(log, "flat", cap=1e6)["weight"]
    assert found.to_numpy() == pytest.approx((right / right.mean()).to_numpy())


def test_a_log_too_small_to_show_its_lists_is_refused():
    for seed in range(20):
        with pytest.raises(sc.InputError, match="how many items each request chose among"):
            sc.weights(mixed_log(60, [2, 50], 1, seed))


@pytest.mark.filterwarnings("ignore:The weights leave")
def test_a_peaked_logger_whose_propensities_add_up_chose_among_one_list():
    chances = 0.5 ** np.arange(30) / (0.5 ** np.arange(30)).sum()
    for seed in range(10):
        items = np.random.default_rng(seed).choice(30, 300, p=chances)
        log = pl.DataFrame({"item": items, "propensity": chances[items]})
        found, right = sc.weights(log, cap=1e9)["weight"], 1 / chances[items]
        assert found.to_numpy() == pytest.approx(right / right.mean())


def test_lists_of_one_length_may_differ_in_their_items():
    log = mixed_log(2_000, [10], 0.5).with_columns(item=pl.col("item") + pl.int_range(2_000) % 90)
    with pytest.raises(sc.InputError, match=r'policy="uniform\(10\)"'):
        sc.weights(log)
    assert sc.weights(log, "uniform(10)").equals(sc.weights(log, "flat"))
    evenly = sc.weights(log.with_columns(propensity="flat"))
    assert evenly["weight"].to_numpy() == pytest.approx(1)


def test_files_may_differ_in_letter_case_and_decimal_mark(tmp_path):
    log = pl.DataFrame({"Reward": [0.5, 1], "propensity": [0.25, 0.5]})
    log.write_csv(tmp_path / "a.csv", separator=";", decimal_comma=True)
    log.rename(str.upper).write_csv(tmp_path / "b.csv")
    sc.write_weights(tmp_path / "?.csv", out := tmp_path / "out.csv", "uniform(3)")
    assert_frame_equal(pl.read_csv(out, separator=";").drop("weight"), pl.concat([log, log]))


def test_rewards_may_be_in_a_table_of_their_own():
    log = shop(requests=500).log
    events = log.filter(pl.col("reward") > 0).select("request", "slot", "reward")
    found = sc.weights(log.drop("reward"), rewards=events, **INDEPENDENT)
    assert_frame_equal(found, sc.weights(log, **INDEPENDENT).drop("reward"))


def test_an_unrelated_list_is_repeated_whole():
    log = {"rewards": [[0, 1], [1]], "propensities": [[0.5, 0.5], [0.5]], "rank2": [[7, 8], [9]]}
    found = sc.weights(pl.DataFrame(log | {"history": [[1, 2], [3, 4]]}), **INDEPENDENT)
    assert found["history"].to_list() == [[1, 2], [1, 2], [3, 4]]
    assert found["rank2"].to_list() == [7, 8, 9]


def test_a_log_without_rewards_can_be_weighted():
    log = pl.DataFrame({"propensity": [0.5, 0.25, 0.25, 0.5] * 100})
    assert sc.weights(log, "uniform(3)")["weight"].to_list() == pytest.approx(
        [2 / 3, 4 / 3, 4 / 3, 2 / 3] * 100
    )


def test_weights_are_not_written_into_the_logs_own_folder(tmp_path):
    pl.DataFrame({"propensity": [0.5, 0.25]}).write_csv(tmp_path / "log.csv")
    with pytest.raises(sc.InputError, match="would be read as part of the input"):
        sc.write_weights(tmp_path, tmp_path / "weighted.csv")


def test_without_rewards_the_cap_grows_with_the_log():
    chances = 0.5 ** np.arange(1, 11)
    shown = np.random.default_rng(0).choice(chances, 20_000, p=chances / chances.sum())
    weights = sc.weights(pl.DataFrame({"propensity": shown}), "uniform(10)")["weight"]
    assert weights.max() / weights.min() == pytest.approx(64 / 0.2)


def test_a_long_number_keeps_its_digits_beside_a_fraction_in_a_later_block(tmp_path, monkeypatch):
    monkeypatch.setattr("slatecast.data.readers.blocks.BLOCK_BYTES", 30)
    codes = ["12345678901234567", *["1"] * 20, "0.5"]
    pl.DataFrame({"propensity": 0.5, "code": codes}).write_csv(tmp_path / "log.csv")
    assert sc.weights(tmp_path / "log.csv", "uniform(2)")["code"].to_list() == codes
