"""What `learn` writes, and what it leaves alone."""

import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import slatecast as sc

LEARN = ["learn", "log.csv", "--candidates", "items.csv", "-o", "m", "--estimator", "ips"]


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    items = rng.integers(0, 4, 300)
    rewards = (rng.random(300) < 0.1 + 0.2 * items) * 1
    log = pl.DataFrame({"item": items, "reward": rewards, "propensity": 0.25})
    log.write_csv("log.csv")
    pl.DataFrame({"item": range(4), "price": [1, 2, 3, 5]}).write_csv("items.csv")
    return log


def repeated(cli, run):
    """The result of the command that `learn` printed last."""
    assert run.status == 0, run.err
    again = cli(*shlex.split(run.out.splitlines()[-1])[1:], "--json", "-").json
    assert sc.Result.from_dict(again).estimates == sc.Result.load("m/result.json").estimates
    return again


def test_no_output_replaces_an_input_or_the_model(cli):
    assert "one of the inputs" in cli(*LEARN, "--json", "items.csv").err
    assert cli(*LEARN).status == 0
    for name in ("log.csv", "items.csv", "m/model.npz", "m/log.parquet"):
        before = Path(name).read_bytes()
        assert "one of the inputs" in cli("report", "m/result.json", "-o", name).err
        assert Path(name).read_bytes() == before
    assert cli(*LEARN, "--report", "m/result.json").status == 2


def test_a_log_without_requests_is_pointed_to_its_numbered_copy(cli):
    repeated(cli, cli(*LEARN, "--reward-range", 0, 2, "--report", "page.html"))
    assert "learned" in Path("page.html").read_text(encoding="utf-8")
    run = cli("evaluate", "log.csv", "--candidates", "m/candidates.parquet", "--policy", "uniform")
    assert str(Path("m/log.parquet")) in run.err


@pytest.mark.parametrize("flags", [[], ["--request", "none"]])
def test_rewards_are_joined_by_the_logs_own_ids(cli, log, flags):
    named = log.with_row_index("request")
    named.drop("reward").write_csv("log.csv")
    named.filter(reward=1).select("request").write_csv("events.csv")
    result = repeated(cli, cli(*LEARN, "--rewards", "events.csv", *flags))
    assert result["logged"]["value"] == pytest.approx(log["reward"].mean())


def test_an_error_names_the_users_file(cli, log):
    log.with_columns(propensity=1).write_csv("log.csv")
    assert cli(*LEARN).err.startswith("Error: log.csv has no exploration")


def test_learning_again_removes_its_own_numbered_log_and_no_other(cli, log):
    assert cli(*LEARN).status == 0
    assert Path("m/log.parquet").exists()
    log.with_row_index("request").write_csv("log.csv")
    repeated(cli, cli(*LEARN))
    assert not Path("m/log.parquet").exists()
    log.write_parquet("m/log.parquet")
    assert cli(*LEARN).status == 0
    assert Path("m/log.parquet").exists()


def test_a_config_file_and_an_estimated_logger(cli, log):
    log.drop("propensity").with_row_index("request").write_csv("log.csv")
    options = 'log = "log.csv"\ncandidates = "items.csv"\noutput = "m"\nestimator = "ips"\n'
    Path("learn.toml").write_text(options + 'logger = "estimated"')
    result = repeated(cli, cli("learn", "--config", "learn.toml"))
    assert "estimated-logger" in [warning["code"] for warning in result["warnings"]]
    scores = pl.read_parquet("m/candidates.parquet").group_by("item").agg(pl.mean("learned"))
    assert scores.sort("learned")["item"][-1] == 3


def test_the_model_is_not_written_among_its_logs(cli, log):
    Path("logs").mkdir()
    log.write_csv("logs/day.csv")
    run = cli("learn", "logs", "--candidates", "items.csv", "-o", "logs/model")
    assert "would be read as part of the input 'logs'" in run.err
    assert [path.name for path in Path("logs").iterdir()] == ["day.csv"]


def test_the_config_file_is_never_replaced(cli):
    Path("learn.toml").write_text("seed = 1")
    assert "exists and is not" in cli(*LEARN, "--config", "learn.toml", "--json", "learn.toml").err
    assert Path("learn.toml").read_text() == "seed = 1"


def test_score_says_what_it_wrote(cli):
    assert cli(*LEARN).status == 0
    run = cli("score", "m", "--candidates", "items.csv", "-o", "scored.csv", "--column", "v2")
    assert run.out == "Wrote the candidates to scored.csv, with their scores in 'v2'.\n"
    assert pl.read_csv("scored.csv").columns == ["item", "price", "v2"]
