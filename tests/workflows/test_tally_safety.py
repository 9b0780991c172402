"""No way of running a daily job loses a day, counts on luck or stores an id."""

import multiprocessing
import stat
from functools import partial
from pathlib import Path

import polars as pl
import pytest
from logs import evaluate, random_log

import slatecast as sc
from slatecast.workflows.tallies import tally_file

LOG = random_log(900)
DAYS = [LOG.filter(pl.col("request") // 225 == day) for day in range(4)]
FLAGS = "--policy", "new", "--propensities", "independent"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def running(days=2):
    evaluate(DAYS[0], save_tally="all.npz")
    for day in DAYS[1:days]:
        evaluate(day, add_to="all.npz")
    return Path("all.npz").read_bytes()


#: Each job waits, with its sum in hand, until the other has one too. The lock lets only one get
#: that far, so the wait runs out.
RACER = """
import contextlib, threading, slatecast as sc
from slatecast.workflows.tallies import tally_file

def after(barrier, seconds, call):
    def wait(*args):
        with contextlib.suppress(threading.BrokenBarrierError):
            barrier.wait(seconds)
        return call(*args)
    return wait

tally_file.locked = after(ready, 120, tally_file.locked)
tally_file.commit = after(summed, 1, tally_file.commit)
sc.evaluate(log, "new", propensities="independent", add_to="all.npz")
"""


def test_two_processes_that_add_at_once_both_count():
    running(1)
    spawn = multiprocessing.get_context("spawn")
    shared = {"ready": spawn.Barrier(2), "summed": spawn.Barrier(2)}
    jobs = [spawn.Process(target=exec, args=(RACER, shared | {"log": day})) for day in DAYS[1:3]]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
    assert [job.exitcode for job in jobs] == [0, 0]
    assert sc.merge("all.npz").requests == 675


@pytest.mark.parametrize("other", [1, 2], ids=["another day", "the same day"])
def test_a_day_that_is_added_while_a_log_is_read_counts_once(other):
    running(1)
    others = [DAYS[other]]

    def meanwhile(*_):
        while others:
            evaluate(others.pop(), add_to="all.npz")

    if other == 1:
        assert evaluate(DAYS[2], add_to="all.npz", progress=meanwhile).requests == 675
    else:
        with pytest.raises(sc.InputError, match="count twice"):
            evaluate(DAYS[2], add_to="all.npz", progress=meanwhile)


def test_a_tally_of_several_logs_is_not_replaced_by_one_that_lacks_them():
    before = running()
    for day in range(3):
        evaluate(DAYS[day], save_tally=f"{day}.npz")
    for run in (
        partial(evaluate, DAYS[2]),
        partial(evaluate, pl.concat([DAYS[0], DAYS[1].head(300)])),
        partial(evaluate, DAYS[2], add_to="0.npz"),
        partial(sc.merge, ["1.npz", "2.npz"]),
    ):
        with pytest.raises(sc.InputError, match=r"tally of 2 logs.* lacks(.|\n)*add_to="):
            run(save_tally="all.npz")
        assert Path("all.npz").read_bytes() == before
    sc.merge("?.npz", save_tally="all.npz")
    assert sc.merge("all.npz").requests == 675


def test_a_tally_that_grows_while_a_log_is_read_is_not_replaced():
    running(1)
    others = [DAYS[1]]

    def meanwhile(*_):
        while others:
            evaluate(others.pop(), add_to="all.npz")

    with pytest.raises(sc.InputError, match="tally of 2 logs"):
        evaluate(DAYS[2], save_tally="all.npz", progress=meanwhile)


def test_one_run_over_several_days_is_replaced_only_by_one_that_has_them():
    for number, day in enumerate(DAYS):
        day.write_csv(f"{number}.csv")
    evaluate("[0-2].csv", save_tally="all.npz")
    with pytest.raises(sc.InputError, match=r"tally of 3 logs.*\n.*add_to="):
        evaluate("3.csv", save_tally="all.npz")
    evaluate("[0-2].csv", reward="1 - reward", save_tally="all.npz")
    assert evaluate(LOG, reward="1 - reward", save_tally="all.npz").requests == 900


def test_a_single_day_can_be_redone():
    running(1)
    evaluate(DAYS[0].filter(pl.col("request") > 24), "ips", save_tally="all.npz")
    assert sc.merge("all.npz").requests == 200


def test_a_sum_can_be_redone_once_a_day_has_gained_late_rewards():
    late = DAYS[1].with_columns(reward=pl.max_horizontal("reward", pl.col("request") % 50 == 0))
    evaluate(DAYS[0], save_tally="0.npz")
    for day in DAYS[1], late:
        evaluate(day, save_tally="1.npz")
        sc.merge("?.npz", save_tally="all.npz")
    whole = evaluate(pl.concat([DAYS[0], late]), "ips")
    assert sc.merge("all.npz").logged.value == pytest.approx(whole.logged.value)
    assert evaluate(LOG, "ips", save_tally="all.npz").requests == 900


def test_a_tally_replaces_only_a_tally_and_keeps_its_permissions():
    running(1)
    model = (Path(__file__).parents[1] / "stored/0.2.0/model.npz").read_bytes()
    for name, content in {"job.toml": b"policy = 'new'", "model.npz": model}.items():
        Path(name).write_bytes(content)
        for run in (partial(evaluate, DAYS[1]), partial(sc.merge, "all.npz")):
            with pytest.raises(sc.InputError, match="is not a saved tally"):
                run(save_tally=name)
        assert Path(name).read_bytes() == content
    Path("all.npz").chmod(0o640)
    evaluate(DAYS[1], add_to="all.npz")
    assert stat.S_IMODE(Path("all.npz").stat().st_mode) == 0o640


def test_a_run_that_fails_on_its_report_has_added_nothing(cli, monkeypatch):
    before = running(1)
    DAYS[1].write_csv("1.csv")
    add = "evaluate", "1.csv", *FLAGS, "--add-to", "all.npz"
    for outputs in (("--report", "absent/r.html"), ("--json", "all.npz")):
        assert cli(*add, *outputs).status == 2

    def full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(sc.Result, "to_html", full)
        assert cli(*add, "--report", "r.html").status == 2
        assert cli("merge", "all.npz", "--save-tally", "b.npz", "--report", "r.html").status == 2
    assert Path("all.npz").read_bytes() == before
    assert not Path("b.npz").exists()
    assert cli(*add, "--json", "-").json["requests"] == 450


def test_several_logs_are_judged_sequentially():
    first = evaluate(DAYS[0], save_tally="0.npz")
    evaluate(DAYS[1], save_tally="1.npz", sequential=True)
    merged, alone = sc.merge("?.npz"), sc.merge("1.npz")
    added = evaluate(DAYS[1], add_to="0.npz")
    looks = first, alone, merged, added
    assert [each.options["sequential"] for each in looks] == [False, True, True, True]
    assert added.decision == evaluate(pl.concat(DAYS[:2]), sequential=True).decision
    assert added.decision != evaluate(pl.concat(DAYS[:2])).decision


@pytest.mark.parametrize("change", [{"level": 0.8}, {"baseline": "old"}], ids=str)
def test_the_level_and_the_baseline_stay_the_same_from_look_to_look(change):
    running(1)
    with pytest.raises(sc.InputError, match=f"`{next(iter(change))}=`: "):
        evaluate(DAYS[1], add_to="all.npz", **change)


NAMED = LOG.with_columns(user=pl.format("ann{}", "user"), customer=pl.col("user") + 7_654_321)


@pytest.mark.parametrize(
    ("where", "stored", "options"),
    [
        ("user <> 'ann3'", "user <> '…'", {}),
        ("market = 'de' AND NOT \"User\" IN ('ann3', 'ann4')", "market = 'de' AND NOT", {}),
        ("lower(user) NOT LIKE 'ann3%' /* ann4 */", "'…'", {"user": "none"}),
        ("customer NOT BETWEEN 7654321 AND 7654325", "'…' AND '…'", {"user": "customer"}),
    ],
)
def test_a_condition_leaves_no_id_in_the_file(where, stored, options):
    days = [NAMED.filter(pl.col("request") // 450 == day) for day in range(2)]
    evaluate(days[0], where=where, save_tally="t.npz", **options)
    found = evaluate(
        days[1], where=where.replace("ann4'", "ann4', 'bo'"), add_to="t.npz", **options
    )
    assert found.requests == evaluate(NAMED, where=where, **options).requests < 900
    assert stored in tally_file.ARCHIVE.load("t.npz").parts[0].where
    for secret in (b"ann3", b"ann4", b"765432"):
        assert secret not in Path("t.npz").read_bytes()


def test_the_rest_of_such_a_condition_is_still_compared():
    evaluate(NAMED, where="user <> 'ann3' AND market = 'de'", save_tally="t.npz")
    with pytest.raises(sc.InputError, match="where="):
        evaluate(NAMED, where="user <> 'ann3' AND market = 'fr'", add_to="t.npz")


@pytest.mark.parametrize(
    "options",
    [
        {"reward": "CASE WHEN user = 'ann3' THEN 0 ELSE reward END"},
        {"propensity": "CASE user WHEN 'ann3' THEN old ELSE propensity END"},
        {"policies": {"new": "CASE WHEN request IN (1, 2) THEN old ELSE new END"}},
        {"baseline": "b=CASE WHEN starts_with(user, 'ann3') THEN new ELSE old END"},
        {"estimators": "ncis(by=user)"},
        {"logger": "mixture(ann3=old, ann4=new, by=user)"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_any_other_option_that_names_users_is_refused(options):
    with pytest.raises(sc.InputError, match="a saved tally never does"):
        evaluate(
            NAMED.filter(pl.col("user").is_in(["ann3", "ann4"])), save_tally="t.npz", **options
        )
    assert not Path("t.npz").exists()


@pytest.mark.parametrize("split", ["user % 2 = 0", "request < 500", "length(user) > 1"])
def test_an_expression_may_split_users_into_groups(split):
    mixed = {"policies": {"new": f"CASE WHEN {split} THEN old ELSE new END"}}
    assert evaluate(LOG, save_tally="t.npz", **mixed).requests == 900
