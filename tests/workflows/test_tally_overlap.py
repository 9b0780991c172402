"""Logs that share requests are refused, and logs that only look alike are not."""

import numpy as np
import polars as pl
import pytest

import slatecast as sc


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(count, seed=0, rate=0.3, kinds=None):
    """Single slots, with so many kinds of probability, or else all different."""
    rng = np.random.default_rng(seed)
    new = rng.uniform(0.1, 0.9, count) if kinds is None else (1 + rng.integers(kinds, size=count))
    columns = {"new": new / (kinds or 1), "reward": (rng.random(count) < rate) * 1.0}
    return pl.DataFrame(columns).with_columns(propensity=0.5)


def numbered(log):
    return log.with_row_index("request", 1)


def add(*logs, **options):
    job = {"policies": "new", "estimators": "ips"} | options
    sc.evaluate(logs[0], **job, save_tally="t.npz")
    return [sc.evaluate(log, **job, add_to="t.npz") for log in logs[1:]][-1]


@pytest.mark.parametrize(
    ("day", "options"),
    [
        (1_000, {}),
        (4, {}),
        (20_000, {"rate": 0.001}),
        (20_000, {"rate": 0.001, "kinds": 1}),
        (100, {"rate": 0}),
        (1_000, {"rate": 1}),
        (1_000, {"kinds": 2}),
    ],
    ids=["plain", "small", "few rewards", "few rewards alone", "no rewards", "all", "alike"],
)
def test_a_rolling_window_is_refused(day, options):
    log = numbered(rows(6 * day, **options))
    with pytest.raises(sc.InputError, match=r"would count twice: about [78]\d%"):
        add(log.head(5 * day), log.tail(5 * day))
    assert sc.merge("t.npz").requests == 5 * day


@pytest.mark.parametrize(("kinds", "rate"), [(None, 0.3), (2, 0.3), (1, 0.5), (1, 0.02)])
def test_a_rolling_window_of_rows_without_ids_is_refused(kinds, rate):
    log = rows(6_000, kinds=kinds, rate=rate)
    with pytest.raises(sc.InputError, match=r"count twice(.|\n)*give them request ids"):
        add(log.head(5_000), log.tail(5_000))


def test_days_without_ids_that_repeat_one_pattern_add_up():
    pattern = rows(7, kinds=2)
    assert add(pl.concat([pattern] * 100), pl.concat([pattern] * 101)).requests == 1_407


def test_one_day_in_both_of_two_fortnights_is_refused():
    log = numbered(rows(27_000))
    with pytest.raises(sc.InputError, match="count twice"):
        add(log.head(14_000), log.tail(14_000))


def test_a_day_that_gained_late_rewards_is_refused():
    late = pl.max_horizontal("reward", pl.col("request") % 25 == 0)
    with pytest.raises(sc.InputError, match="count twice"):
        add(log := numbered(rows(2_000)), log.with_columns(reward=late))


def test_an_overlap_is_found_among_many_days():
    log = numbered(rows(4_100))
    add(*log.head(4_000).iter_slices(100))
    again = pl.concat([log[1_720:1_750], log.tail(100)])
    with pytest.raises(sc.InputError, match="about 30% of the smaller"):
        sc.evaluate(again, "new", estimators="ips", add_to="t.npz")


def test_a_few_events_sent_twice_are_let_pass():
    log = numbered(rows(4_000))
    assert add(log.head(2_005), log.tail(2_000)).requests == 4_005


@pytest.mark.parametrize("ids", [numbered, lambda log: log], ids=["ids restart", "no ids"])
@pytest.mark.parametrize(
    ("count", "options"),
    [
        (2_000, {}),
        (30, {"kinds": 2}),
        (2_000, {"kinds": 1, "rate": 0.002}),
        (2_000, {"kinds": 1, "rate": 0.97}),
        (2_000, {"kinds": 1, "rate": 0}),
        (2_000, {"kinds": 3_000, "rate": 0.01}),
        (2_000, {"kinds": 3_000, "rate": 0}),
    ],
)
def test_days_that_look_alike_add_up(ids, count, options):
    days = [ids(rows(count + day, day, **options)) for day in range(4)]
    assert add(*days).requests == 4 * count + 6


@pytest.mark.parametrize("ids", [numbered, lambda log: log], ids=["ids restart", "no ids"])
@pytest.mark.parametrize(
    ("count", "rate"), [(300, 0.03), (2_000, 0.5), (2_000, 0.95), (30_000, 0.0005)]
)
def test_the_same_situations_each_day_with_other_rewards_add_up(ids, count, rate):
    """As when a deterministic ranker answers the same queries."""
    same = rows(count)
    days = [ids(same.with_columns(rows(count, day, rate)["reward"])) for day in (1, 2, 3)]
    assert add(*days).requests == 3 * count
