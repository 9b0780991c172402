import json
import shlex
import subprocess
import sys

import polars as pl
import pytest
from logs import random_log

from slatecast.simulate import search

FLAGS = ["--propensities", "independent"]


@pytest.fixture
def log(tmp_path):
    random_log().write_csv(path := tmp_path / "log.csv")
    return path


def test_the_demo_shows_the_truth_and_writes_beside_a_users_file(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (ours := tmp_path / "slatecast-demo.html").write_text("ours")
    run = cli("demo")
    assert (run.status, run.err) == (0, "")
    assert "Truth" in run.out
    assert "click model" in run.out
    assert run.out.endswith("The report is in slatecast-demo-2.html\n")
    assert ours.read_text() == "ours"
    assert b"Attention by slot" in (tmp_path / "slatecast-demo-2.html").read_bytes()
    truth = search().truth
    assert cli("demo", "--json", "-").json["decision"]["winner"] == max(truth, key=truth.get)


def test_json_goes_to_a_file_beside_the_table(cli, log, tmp_path):
    run = cli("evaluate", log, "--policy", "new", *FLAGS, "--json", tmp_path / "result.json")
    assert "300 requests" in run.out
    assert json.loads((tmp_path / "result.json").read_text())["requests"] == 300
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log.csv", "result.json"]


@pytest.mark.parametrize("target", ["log.csv", "missing/result.json", "."])
def test_output_never_harms_the_input(cli, log, tmp_path, target):
    before = log.read_bytes()
    assert cli("evaluate", log, "--policy", "new", *FLAGS, "--json", tmp_path / target).status == 2
    assert log.read_bytes() == before


def test_names_stay_text_in_the_terminal(cli, log):
    out = cli("evaluate", log, "--policy", "[/red]:cat:\x1b[2J=new", *FLAGS).out
    assert r"[/red]:cat:\x1b[2J" in out
    assert "\x1b" not in out


@pytest.mark.parametrize("world", ["shop", "slates", "playlists"])
def test_a_simulation_runs_under_the_command_that_it_prints(cli, tmp_path, world):
    out = cli("simulate", world, "-o", tmp_path / "a b", "--requests", 200).out
    command = shlex.split(out[out.index("slatecast evaluate") :].replace("\\\n", ""))
    ranking = cli(*command[1:], "--estimator", "snips", "--json", "-").json["decision"]["ranking"]
    assert {*ranking, "production"} == set(pl.read_csv(tmp_path / "a b/truth.csv")["policy"])


def test_simulate_keeps_a_real_log_and_refuses_foreign_flags(cli, tmp_path):
    assert "takes no --spread" in cli("simulate", "shop", "-o", tmp_path, "--spread", 2).err
    for _ in range(2):
        assert cli("simulate", "shop", "-o", tmp_path, "--requests", 10).status == 0
    (tmp_path / "log.parquet").write_text("ours")
    assert cli("simulate", "shop", "-o", tmp_path).status == 2
    assert (tmp_path / "log.parquet").read_text() == "ours"


@pytest.mark.parametrize(
    ("args", "unwanted"),
    [
        (["--help"], {"numpy", "polars"}),
        (["evaluate", "log.csv", "--policy", "new", *FLAGS], {"jax", "numba", "sklearn", "pandas"}),
        (
            ["evaluate", "log.csv", "--policy", "new", *FLAGS, "--json", "-"],
            {"pydantic", "scipy", "pyarrow", "sqlglot", "jinja2", "altair", "slatecast.report"},
        ),
    ],
)
def test_commands_load_only_what_they_use(log, args, unwanted):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    script += "from slatecast.cli import main; main()"
    command = [sys.executable, "-c", script, *args]
    run = subprocess.run(command, cwd=log.parent, capture_output=True, text=True, check=True)
    assert not unwanted & set(run.stderr.split())
