import json

import numpy as np
import polars as pl
import pytest

import slatecast as sc
from slatecast.simulate import search

CURVE = np.array([1, 0.6, 0.5, 0.2])


def swapped(requests=12_000, curve=CURVE, rate=0.5, seed=0):
    """Production sorts by true appeal, which is not logged, and swaps one pair of neighbours."""
    rng = np.random.default_rng(seed)
    appeal = -np.sort(-np.random.default_rng(0).beta(2, 3, (100, 4)))
    query, items = rng.integers(100, size=requests), np.tile(np.arange(4), (requests, 1))
    rows, first = np.flatnonzero(rng.random(requests) < rate), rng.integers(3, size=requests)
    items[rows, first[rows]] += 1
    items[rows, first[rows] + 1] -= 1
    clicks = rng.random(items.shape) < curve * appeal[query[:, None], items]
    columns = {"request": seed * requests + np.arange(requests), "query": query}
    log = pl.DataFrame({name: values.repeat(4) for name, values in columns.items()})
    return log.with_columns(
        slot=np.tile([1, 2, 3, 4], requests), item=items.ravel(), reward=clicks.ravel()
    )


def covers(slots, curve):
    return all(each.low <= true <= each.high for each, true in zip(slots, curve, strict=True))


def test_swaps_show_the_curve_though_production_puts_the_best_first():
    found = sc.position_bias(swapped(), level=0.99)
    assert [each.slot for each in found.slots] == [1, 2, 3, 4]
    assert found.identified
    assert covers(found.slots, CURVE)
    assert found.slots[1].high - found.slots[1].low < 0.25
    assert not any(each.found for each in found.behaviour)


def test_one_order_is_said_to_show_nothing():
    found = sc.position_bias(swapped(rate=0))
    assert not found.identified
    assert [each.code for each in found.warnings] == ["one-order"]
    assert covers(found.slots, CURVE)


def test_each_device_has_its_own_curve():
    grid = np.array([1, 0.9, 0.4, 0.5])
    logs = swapped().with_columns(device=pl.lit("phone")), swapped(curve=grid, seed=1)
    log = pl.concat([logs[0], logs[1].with_columns(device=pl.lit("desktop"))])
    desktop, phone = sc.position_bias(log, context="device", level=0.99).contexts
    assert (desktop.column, desktop.label) == ("device", "desktop")
    assert covers(desktop.slots, grid)
    assert covers(phone.slots, CURVE)
    assert not covers(phone.slots, grid)


@pytest.mark.parametrize(("users", "habit"), [("cascade", "after-click"), ("trust", "trust")])
def test_it_finds_how_users_behave(users, habit):
    found = sc.position_bias(search(40_000, users=users, world_seed=100).log)
    assert [each.name for each in found.behaviour if each.found] == [habit]


def test_the_command_prints_and_writes(cli, tmp_path):
    swapped(2_000).with_columns(pl.col("slot") - 1).write_csv(log := tmp_path / "log.csv")
    saved, page = tmp_path / "curve.json", tmp_path / "curve.html"
    run = cli("position-bias", log, "--json", saved, "--report", page)
    assert "of the attention of slot 0" in run.out
    first = json.loads(saved.read_text())["slots"][0]
    assert [first[key] for key in ("slot", "attention", "low", "high")] == [0, 1, 1, 1]
    assert "<svg" in page.read_text("utf-8")


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (swapped(50).drop("item"), "item"),
        (swapped(50).with_columns(reward=0), "no clicks"),
        (swapped(50).drop("slot", "request"), "slot="),
    ],
)
def test_bad_input_is_named(log, words):
    with pytest.raises(sc.InputError, match=words):
        sc.position_bias(log)
