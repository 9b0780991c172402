"""Options from a TOML file."""

import polars as pl
import pytest
from logs import random_log

CONFIG = """
log = "log.csv"
propensities = "independent"
estimator = ["ips", "snips"]
reward-range = [0, 1]
where = "market = 'de'"
by_slot = true
json = "-"

[policy]
v2 = "new"
"""


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random_log().write_csv("log.csv")

    def with_config(text, *flags):
        (tmp_path / "job.toml").write_text(text)
        return cli("evaluate", "--config", "job.toml", *flags)

    return with_config


def test_a_file_gives_what_its_flags_would(run):
    flags = ["log.csv", "--propensities", "independent", "--estimator", "ips", "--estimator"]
    flags += ["snips", "--reward-range", 0, 1, "--where", "market = 'de'", "--by-slot"]
    assert run(CONFIG).json == run("", *flags, "--json", "-", "--policy", "v2=new").json


def test_a_list_may_stand_for_values_with_commas(run):
    found = run('request = ["request", "market"]\n' + CONFIG).json
    assert found["options"]["request"] == "request,market"


def test_the_command_line_wins(run):
    assert run(CONFIG, "--policy", "old").json["decision"]["ranking"] == ["old"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("polcy = 'new'", "Did you mean 'policy'"),
        ("log = ", "line 1"),
        ("where = ['a', 'b']", "takes one value"),
        ("log = 'log.csv'\npolicy = 'new'\nseed = 1.5", "--seed"),
        ("log = 'log.csv'\npolicy = 'new'\nreward-range = 1", "reward-range"),
    ],
)
def test_a_bad_file(run, text, words):
    ran = run(text + "\n")
    assert ran.status == 2
    assert words in ran.err


@pytest.mark.parametrize("flag", ["--json", "--report"])
def test_the_file_is_never_replaced(run, tmp_path, flag):
    assert "exists and is not" in run(CONFIG, flag, "job.toml").err
    assert (tmp_path / "job.toml").read_text() == CONFIG


def test_weights_takes_a_file_too(run, cli, tmp_path):
    options = 'log = "log.csv"\npropensities = "independent"\npolicy = "new"\noutput = "a.csv"\n'
    (tmp_path / "weights.toml").write_text(options)
    assert cli("weights", "--config", "weights.toml").status == 0
    cli("weights", "log.csv", "--propensities", "independent", "--policy", "new", "-o", "b.csv")
    assert pl.read_csv("a.csv")["weight"].equals(pl.read_csv("b.csv")["weight"])
