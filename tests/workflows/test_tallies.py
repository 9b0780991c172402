"""Saved tallies add up to one run over all their logs, and refuse what would not."""

import json
import zipfile
from functools import partial
from pathlib import Path

import logs
import numpy as np
import polars as pl
import pytest
from logs import WEIGHTING, figures, random_log

import slatecast as sc
from slatecast.codec import pack, unpack
from slatecast.engines import local
from slatecast.workflows import pipeline
from slatecast.workflows.tallies import record

LOG = random_log(900).with_columns(skips=(pl.col("new") * 1e4 % 1 < 0.2) * 1.0)
DAYS = [LOG.filter(pl.col("request") // 300 == day) for day in range(3)]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


#: Several logs are judged so.
evaluate = partial(logs.evaluate, sequential=True)


def assert_same(found, expected, place=""):
    """Every figure, verdict and warning, to 1e-9."""
    if isinstance(found, sc.Result):
        found, expected = ({**r.to_dict(), "inputs": 0, "options": 0} for r in (found, expected))
    if isinstance(found, dict | list):
        assert len(found) == len(expected), place
        for key in found if isinstance(found, dict) else range(len(found)):
            assert_same(found[key], expected[key], f"{place}.{key}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-12), place
    else:
        assert found == expected, place


def saved(days, run=evaluate, **options):
    names = [f"{number}.npz" for number in range(len(days))]
    for day, name in zip(days, names, strict=True):
        run(day, save_tally=name, **options)
    return names


def test_days_add_up_to_one_run_in_every_figure():
    """Later days bring longer slates, a new segment, and ids as text."""
    days = [
        DAYS[0].filter(pl.col("slot") < 3, pl.col("market") != "uk"),
        DAYS[1].with_columns(pl.col("request", "user").cast(pl.String)),
        DAYS[2].select(reversed(LOG.columns)).with_columns(extra=1),
    ]
    run = partial(
        evaluate,
        estimators=["auto", "ncis", "cis", *WEIGHTING],
        policies=["new", "old"],
        reward=["reward", "skips"],
        guardrails={"skips": "lower(margin=2%)"},
        by="market",
        by_slot=True,
    )
    whole = run(pl.concat([days[0], DAYS[1], DAYS[2]]))
    assert_same(sc.merge(saved(days, run)[::-1]), whole)
    run(days[1], add_to="0.npz")
    assert_same(run(days[2], add_to="0.npz"), whole)
    assert_same(sc.merge("0.npz"), whole)


def test_saving_changes_no_figure():
    assert_same(evaluate(LOG, save_tally="t.npz"), evaluate(LOG))


def test_the_command_line_merges_a_window_whose_logs_are_gone(cli):
    flags = "--policy", "new", "--propensities", "independent"
    for number, day in enumerate(DAYS):
        day.write_csv(name := f"{number}.csv")
        assert cli("evaluate", name, *flags, "--save-tally", f"{number}.npz").status == 0
        Path(name).unlink()
    found = cli("merge", "[12].npz", "--json", "-", "--report", "r.html", "--save-tally", "w.npz")
    assert_same(sc.Result.from_dict(found.json), evaluate(pl.concat(DAYS[1:])))
    assert found.json["inputs"]["log"] == ["1.csv", "2.csv"]
    assert "1.csv" in Path("r.html").read_text(encoding="utf-8")
    assert "900 requests" in cli("merge", "w.npz", "0.npz").out
    DAYS[0].write_csv("0.csv")
    assert "900 requests" in cli("evaluate", "0.csv", *flags, "--add-to", "w.npz").out


def test_adding_to_a_tally_can_leave_it_as_it_was():
    (first,) = saved(DAYS[:1])
    evaluate(DAYS[1], add_to=first, save_tally="sum.npz")
    assert [sc.merge(name).requests for name in (first, "sum.npz")] == [300, 600]


def test_a_merge_reads_the_sums_at_another_level_unit_or_guardrail():
    run = partial(evaluate, reward=["reward", "skips"])
    run(DAYS[0], save_tally="0.npz", level=0.8)
    run(DAYS[1], save_tally="1.npz")
    with pytest.raises(
        sc.InputError, match=r"`level=`: 0.8 in '0.npz', but 0.95(.|\n)*merge --level"
    ):
        sc.merge("*.npz")
    anew = {"level": 0.9, "per": "item", "guardrails": "skips=lower"}
    assert_same(sc.merge("*.npz", **anew), run(pl.concat(DAYS[:2]), **anew))


def test_a_condition_may_not_pick_another_column():
    days = [day.with_columns(test1=1, test2=1) for day in DAYS]
    evaluate(days[0], where="test1 = 1", save_tally="t.npz")
    with pytest.raises(sc.InputError, match="`where=`: test1 = 1"):
        evaluate(days[1], where="test2 = 1", add_to="t.npz")


def test_a_condition_may_pick_the_day():
    log = LOG.with_columns(day=pl.col("request") // 300)
    evaluate(log, where="day = 0", save_tally="t.npz")
    found = evaluate(log, where="day = 1", add_to="t.npz")
    assert_same(found, evaluate(log, where="day < 2"))
    assert found.options["where"] == "(day = 0) OR (day = 1)"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"policies": ["new", "old"]}, "old.: none in 't.npz', but old in this run"),
        ({"policies": {"new": "old"}}, "new.: new in 't.npz', but old in this run"),
        ({"estimators": "ncis(cap=3)"}, r"`estimators=`: auto in 't.npz', but ncis\(cap=3\)"),
        ({"propensities": "conditional"}, "`propensities=`"),
        ({"propensity": "old"}, "`logger=`"),
        ({"user": "none"}, "`user=`: user in"),
        ({"request": "none"}, "`request=`"),
        ({"reward": "skips"}, "`reward=`"),
        ({"combine": "any"}, r"`reward=`: reward \(sum\) in 't.npz', but reward \(any\)"),
        ({"reward_range": (0, 2)}, "`reward_range=`"),
        ({"where": "market = 'de'"}, "`where=`"),
        ({"by": "market"}, "`by=`: none"),
        ({"by_slot": True}, "`by_slot=`"),
        ({"seed": 1}, "`seed=`: 0 in"),
        ({"per": "item"}, "`per=`"),
    ],
)
def test_a_different_setting_is_named_before_the_log_is_read(change, words, monkeypatch):
    evaluate(DAYS[0], save_tally="t.npz")
    monkeypatch.delattr(pipeline.Evaluation, "tally")
    with pytest.raises(sc.InputError, match=words):
        evaluate(DAYS[1], add_to="t.npz", **change)


def test_naming_defaults_and_reordering_policies_is_no_difference():
    evaluate(DAYS[0], policies=["new", "old"], save_tally="t.npz")
    named = {"request": "Request", "user": "user", "reward": "reward", "propensity": "propensity"}
    found = evaluate(DAYS[1], policies=["old", "new"], add_to="t.npz", **named)
    assert_same(found, evaluate(pl.concat(DAYS[:2]), policies=["new", "old"]))


def test_slots_numbered_otherwise_are_refused():
    names = saved([DAYS[0], DAYS[1].with_columns(pl.col("slot") - 1)])
    with pytest.raises(sc.InputError, match=r"counts slots from 1, but '1.npz' from 0"):
        sc.merge(names)


def test_a_day_that_skips_a_slot_limits_all_days_as_in_one_run():
    days = [DAYS[0], DAYS[1].filter((pl.col("slot") != 2) | (pl.col("request") % 9 > 0))]
    assert_same(sc.merge(saved(days)), evaluate(pl.concat(days)))
    alone = DAYS[1].filter(pl.col("slot") == 2)
    with pytest.raises(sc.InputError, match=r"taken together: ips cannot.*skips a slot"):
        sc.merge(saved([DAYS[0], alone], estimators="ips"))


def test_the_same_tally_twice_or_within_another_is_refused():
    first, second = saved(DAYS[:2])
    sc.merge([first, second], save_tally="both.npz")
    for names in ([first, first], ["both.npz", second], [first, "both.npz"]):
        with pytest.raises(sc.InputError, match="would count twice"):
            sc.merge(names)


@pytest.mark.parametrize("options", [{}, {"request": "none", "user": "none"}], ids=["ids", "rows"])
def test_the_same_log_is_refused_in_any_order_or_format(options, monkeypatch):
    evaluate(DAYS[0], save_tally="t.npz", **options)
    before = Path("t.npz").read_bytes()
    again = DAYS[0].sample(fraction=1, shuffle=True, seed=1)
    again.with_columns(pl.col(pl.Float64).cast(pl.Float32)).write_csv("other.csv")
    monkeypatch.setattr(local, "BATCH_ROWS", 100)
    with pytest.raises(sc.InputError, match=r"'other.csv', in this run, are already in 't.npz'"):
        evaluate("other.csv", add_to="t.npz", **options)
    assert Path("t.npz").read_bytes() == before


def test_a_log_that_holds_an_earlier_one_is_refused():
    """As when a glob matches yesterday's file too."""
    log = random_log(9_000)
    names = saved([log.filter(pl.col("request") < 1_000), log])
    for order in (names, names[::-1]):
        with pytest.raises(sc.InputError, match=r"in '[01].npz', are already in '[01].npz'"):
            sc.merge(order)


def coins(day, rows=4_000):
    """Rows with only four kinds of content."""
    rng = np.random.default_rng(day)
    columns = {"new": rng.choice([0.2, 0.8], rows), "reward": rng.integers(2, size=rows)}
    return pl.DataFrame(columns).with_columns(propensity=0.5)


@pytest.mark.parametrize("has_ids", [True, False], ids=["ids that restart", "no ids"])
def test_days_of_much_the_same_rows_merge_and_narrow_the_interval(has_ids):
    days = [coins(day, 4_000 + 400 * day) for day in range(9)]
    numbered = [day.with_row_index("request", 1) if has_ids else day for day in days]
    found = sc.merge(saved(numbered, estimators="ips")).estimates[0]
    rows = pl.concat(days)
    terms = (rows["new"] / rows["propensity"] * rows["reward"]).to_numpy()
    assert found.value == pytest.approx(terms.mean(), rel=1e-9)
    assert found.high - found.low == pytest.approx(3.92 * terms.std() / len(terms) ** 0.5, rel=0.1)


def test_distinct_rows_without_ids_add_up_to_one_run():
    options = {"request": "none", "user": "none"}
    assert_same(sc.merge(saved(DAYS, **options)), evaluate(LOG, **options))


def events(name, seed, rates, first=None):
    rng = np.random.default_rng(seed)
    with Path(name).open("w") as file:
        for number in range(200):
            chance, rate = rng.uniform(0.2, 0.8), float(rng.choice(rates))
            event = {"_label_cost": -rng.random(), "a": [1, 2], "p": [chance, 1 - chance]}
            event |= {} if first is None else {"EventId": f"e{first + number}"}
            print(json.dumps(event | {"pdrop": rate}), file=file)
    return name


def test_days_thinned_at_different_rates_add_up_to_one_run():
    run = partial(
        sc.evaluate,
        policies="uniform",
        format="dsjson",
        estimators=["auto", "ips"],
        sequential=True,
    )
    rates = [0], [0.5], [0, 0.9]
    days = [events(f"{day}.json", day, each, 200 * day) for day, each in enumerate(rates)]
    assert_same(sc.merge(saved(days, run)), run(days))


def test_events_without_ids_are_known_under_another_name():
    days = [events(name, 0, [0]) for name in ("a.json", "b.json")]
    with pytest.raises(sc.InputError, match="count twice"):
        sc.merge(saved(days, partial(sc.evaluate, policies="uniform", format="dsjson")))


def test_a_mixtures_shares_are_counted_in_each_log():
    """The first day's shares would bias the days after a ramp-up."""
    days, sums = [], 0
    for day, share in zip(DAYS, (0.1, 0.5, 0.8), strict=True):
        day = day.filter(pl.col("slot") == 1).drop("propensity")
        is_new = np.arange(300) < 300 * share
        days.append(day.with_columns(arm=np.where(is_new, "b", "a")))
        mixed = share * day["new"] + (1 - share) * day["old"]
        sums += (day["new"] / mixed * day["reward"]).sum()
    names = saved(days, estimators="ips", logger="mixture(a=old, b=new, by=arm)")
    assert sc.merge(names).estimates[0].value == pytest.approx(sums / 900, rel=1e-9)


def test_each_days_warnings_about_its_tables_are_kept():
    clicks = LOG.filter(pl.col("reward") > 0).select("request", "slot")
    found = sc.merge(saved([day.drop("reward") for day in DAYS], rewards=clicks))
    assert figures(found) == pytest.approx(figures(evaluate(LOG)))
    (note,) = (each.message for each in found.warnings if each.code == "unmatched-rewards")
    assert "2 more of the tallied logs" in note


def test_a_file_holds_no_ids():
    log = LOG.with_columns(pl.col("user", "request") + 7_654_321_000)
    evaluate(log, save_tally="t.npz")
    content = Path("t.npz").read_bytes()
    assert b"7654321" not in content
    assert not any(np.int64(each).tobytes() in content for each in {*log["user"], *log["request"]})
    with pytest.raises(sc.InputError, match="'user' holds the ids"):
        evaluate(log, "ncis(by=user)", save_tally="t.npz")


def test_a_tally_never_replaces_an_input_nor_is_replaced_by_a_result(monkeypatch):
    DAYS[0].write_csv("log.csv")
    first, second = saved(DAYS[1:])
    with pytest.raises(sc.InputError, match="one of the inputs"):
        sc.merge([first, second], save_tally=first)
    with pytest.raises(sc.InputError, match="one of the inputs"):
        evaluate("log.csv", add_to=second).save(second)
    monkeypatch.delattr(pipeline.Evaluation, "tally")
    for options, words in [
        ({"save_tally": "log.csv"}, "one of the inputs"),
        ({"save_tally": first, "models_from": first}, "one of the inputs"),
        ({"save_tally": "absent/t.npz"}, "cannot be written"),
        (
            {"save_tally": "s3://key:secret@bucket/t.npz"},
            r"\*\*\*@bucket/t.npz': a tally is a local",
        ),
        ({"add_to": "absent.npz"}, "Start a tally with `save_tally=`"),
        ({"add_to": first, "models_from": first}, "Leave out `models_from=`"),
    ]:
        with pytest.raises(sc.InputError, match=words):
            evaluate("log.csv", **options)


def rewrite(name, old, new):
    with np.load(name) as archive:
        arrays = dict(archive)
    text = arrays["description"].tobytes()
    assert old in text
    np.savez(name, **arrays | {"description": np.frombuffer(text.replace(old, new), np.uint8)})


def flip(name):
    with zipfile.ZipFile(name) as archive:
        place = archive.getinfo("float64.npy").header_offset + 5_000
    content = bytearray(Path(name).read_bytes())
    content[place] ^= 1
    Path(name).write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        lambda name: Path(name).write_bytes(Path(name).read_bytes()[:-100]),
        lambda name: Path(name).write_text("request,reward"),
        lambda name: np.savez(name, description=np.array([{}], dtype=object)),
        flip,
        lambda name: rewrite(name, b'"profile"', b'"other"'),
    ],
    ids=["cut", "text", "pickle", "a bit", "missing field"],
)
def test_a_damaged_or_foreign_file_is_refused(damage):
    (name,) = saved(DAYS[:1])
    damage(name)
    with pytest.raises(sc.InputError, match=r"'0.npz' is not a saved tally, or is damaged"):
        sc.merge(name)


def test_a_release_that_reads_other_sums_says_so():
    (name,) = saved(DAYS[:1], estimators="ips")
    rewrite(name, b'"slate weight"', b'"other"')
    with pytest.raises(sc.InputError, match="lacks sums that ips reads"):
        sc.merge(name)


def test_a_later_format_asks_for_an_upgrade():
    (name,) = saved(DAYS[:1])
    rewrite(name, b'"format": 2', b'"format": 3')
    with pytest.raises(sc.InputError, match=r"in format 3(.|\n)*Upgrade"):
        sc.merge(name)


def test_auto_leaves_out_a_method_whose_sums_a_log_lacks():
    first, second = saved(DAYS[:2])
    whole = sc.merge([first, second]).estimates[0]
    for weight in (b"slate weight", b"pairwise weight", b"pseudo-inverse weight"):
        rewrite(first, weight, b"other " + weight)
    found = sc.merge([first, second]).estimates[0]
    assert found.method == "slot-snips"
    assert found.value != whole.value
    assert found.value == pytest.approx(
        evaluate(pl.concat(DAYS[:2]), "slot-ips").estimates[0].value, rel=0.03
    )


def test_too_many_logs_or_none_are_refused(monkeypatch):
    monkeypatch.setattr(record, "MOST_LOGS", 2)
    with pytest.raises(sc.InputError, match="at most 2 logs"):
        sc.merge(saved(DAYS))
    with pytest.raises(sc.InputError, match="cannot be read"):
        sc.merge("none-*.npz")


def test_jobs_return_plain_data_and_fingerprint_only_to_save(monkeypatch):
    run, returned = local.run, []

    def packing(log, job, *rest):
        return run(log, lambda b: returned.append(unpack(pack(job(b)))) or returned[-1], *rest)

    whole = evaluate(LOG, by="market")
    monkeypatch.setattr(local, "run", packing)
    assert_same(evaluate(LOG, by="market"), whole)
    assert not any(each.fingerprint for each in returned)
    assert_same(evaluate(LOG, by="market", save_tally="t.npz"), whole)
    assert returned[-1].fingerprint
