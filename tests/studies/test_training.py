from functools import partial

import polars as pl
import pytest

from slatecast.simulate.training_world import home_page
from slatecast.studies import training


class InProcess:
    def run(self, measure, trials):
        return pl.DataFrame([{**trial, **row} for trial in trials for row in measure(**trial)])


def test_gains_are_paired_and_a_tiny_shuffled_log_comes_last(monkeypatch):
    monkeypatch.setattr(training, "home_page", partial(home_page, cards=8, slots=2))
    monkeypatch.setattr(training, "_CONTEXTS", {"without tastes": False})
    table = training.study(InProcess(), repeats=2, requests=2_000, seed=0)["training"]
    raw = table.filter(data="raw production")["value"].item()
    assert table["gain_over_raw"].to_numpy() == pytest.approx(table["value"].to_numpy() - raw)
    assert table["data"][-1] == "shuffled, real size"


def test_a_log_with_too_few_rewards_gives_a_shuffle():
    world = home_page(requests=3, logging="shuffled")
    assert not training.trained(world, "unweighted")(world.options["candidates"]).any()
