"""No output costs a file of another kind, and no failure after the work costs an output."""

import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import slatecast as sc
from slatecast.simulate import shop
from slatecast.studies.runner import Runner

READ = ["--propensities", "independent"]
EVALUATE = ["evaluate", "log.parquet", *READ, "--policy", "p_*", "--estimator", "ips"]
LEARN = ["learn", "log.parquet", *READ, "--candidates", "items.parquet", "--estimator", "ips"]
#: For each kind of output, a command that ends with its flag, and a name that it may take.
WRITERS = {
    "result": ([*EVALUATE, "--json"], "out.json"),
    "report": ([*EVALUATE, "--report"], "out.html"),
    "validation": (["validate", "values.csv", "--online", "values.csv", "--json"], "v.json"),
    "tally": ([*EVALUATE, "--save-tally"], "days.npz"),
    "weights": (["weights", "log.parquet", *READ, "-o"], "weighted.csv"),
    "parquet weights": (["weights", "log.parquet", *READ, "-o"], "weighted.parquet"),
    "json weights": (["weights", "log.parquet", *READ, "-o"], "weighted.json"),
}
OTHERS = {
    "job.toml": "seed = 1\n",
    "settings.json": '{"schema": 1, "theme": "dark"}',
    "index.html": "<!doctype html><title>Home</title>",
    "sales.csv": "weight,price\n1,2\n",
}
posix = pytest.mark.skipif(os.name != "posix", reason="it needs modes and pipes")


@pytest.fixture(scope="module")
def world():
    return shop(requests=300)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, world):
    monkeypatch.chdir(tmp_path)
    world.log.write_parquet("log.parquet")
    world.log.with_columns(pl.col("request") + 1_000, pl.col("reward").reverse()).write_parquet(
        "later.parquet"
    )
    world.candidates.write_parquet("items.parquet")
    Path("values.csv").write_text("policy,value\na,1\nb,2\nc,3\n")
    for name, text in OTHERS.items():
        Path(name).write_text(text)


def files():
    return {path: path.read_bytes() for path in Path().rglob("[!.]*") if path.is_file()}


@posix
def test_an_output_replaces_its_own_kind_alone_and_keeps_its_permissions(cli):
    for command, name in WRITERS.values():
        Path(name).touch()  # as mktemp leaves it
        assert cli(*command, name).status == 0
        Path(name).chmod(0o640)
        os.utime(name, (0, 0))
        assert cli(*command, name).status == 0
        assert Path(name).stat().st_mode & 0o777 == 0o640
        assert Path(name).stat().st_mtime > 0
    before, names = files(), [name for _, name in WRITERS.values()]
    for kind, (command, own) in WRITERS.items():
        for name in [*OTHERS, "later.parquet", *names]:
            if name != own and not ("weights" in kind and name.startswith("weighted")):
                assert cli(*command, name).status == 2, (kind, name)
    assert files() == before


def test_a_merge_keeps_other_files(cli):
    assert cli(*EVALUATE, "--save-tally", "days.npz").status == 0
    before = files()
    for flag in ("--json", "--report", "--save-tally"):
        assert "exists and is not" in cli("merge", "days.npz", flag, "job.toml").err
    assert files() == before


def test_a_glob_after_a_flag_costs_no_log(cli):
    before = files()
    run = cli("evaluate", "--report", "later.parquet", *EVALUATE[1:])
    assert "'later.parquet' exists and is not a Slatecast report" in run.err
    assert files() == before


def test_the_librarys_methods_keep_other_files_too():
    result = sc.evaluate("log.parquet", "p_*", propensities="independent", estimators="ips")
    for save in result.save, result.save_report:
        with pytest.raises(sc.InputError, match="exists and is not"):
            save("job.toml")
    assert Path("job.toml").read_text() == OTHERS["job.toml"]


def test_learn_and_score_keep_other_files(cli):
    assert cli(*LEARN, "-o", "model").status == 0
    score = ["score", "model", "--candidates", "items.parquet", "-o"]
    assert [cli(*score, name).status for name in ("s.csv", "s.csv", "sales.csv")] == [0, 0, 2]
    Path("model/result.json").write_text("my notes")
    before = files()
    assert "exists and is not" in cli(*LEARN, "-o", "model").err
    assert "not a saved tally" in cli(*EVALUATE, "--save-tally", "model/model.npz").err
    with pytest.raises(sc.InputError, match="exists and is not"):
        sc.Model.load("model").save("job.toml")
    assert files() == before


def test_outputs_are_checked_before_the_log_is_read(cli):
    run = cli(*EVALUATE, "--reward", "no_such_column", "--report", "missing/out.html")
    assert "'missing/out.html' cannot be written" in run.err
    for flag in ("--report", "--save-tally"):
        assert "a file of its own" in cli(*EVALUATE, "--json", "out", flag, "./out").err


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--estimator", "lips(save=job.toml)"], "not a saved abstraction"),
        (["--estimator", "lips(save=a.npz)", "--save-tally", "a.npz"], "a file of its own"),
    ],
)
def test_an_abstractions_file_is_checked_before_training(cli, monkeypatch, flags, said):
    monkeypatch.delattr("slatecast.workflows.pipeline.Evaluation.tally")
    given = ["--candidates", "items.parquet", "--policy", "uniform", "--logger", "uniform"]
    assert said in cli("evaluate", "log.parquet", *given, *flags).err


def test_a_run_that_fails_on_its_report_adds_nothing(cli, monkeypatch):
    assert cli(*EVALUATE, "--save-tally", "days.npz").status == 0
    before = files()
    add = ["evaluate", "later.parquet", *EVALUATE[2:], "--add-to", "days.npz", "--json", "out.json"]

    def fail(self):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(sc.Result, "to_html", fail)
        assert "No space left" in cli(*add, "--report", "out.html").err
    assert files() == before
    assert cli(*add).status == 0
    assert json.loads(Path("out.json").read_text())["requests"] == 600


def into_a_closed_pipe(*words):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "slatecast", *words]
    with open(writing, "wb") as pipe:  # noqa: PTH123
        return subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, text=True, check=False)


@posix
def test_a_closed_pipe_costs_no_file():
    run = into_a_closed_pipe(*EVALUATE, "--json", "out.json", "--report", "out.html")
    assert (run.returncode, run.stderr) == (0, "")
    assert sc.Result.load("out.json").requests == 300
    assert Path("out.html").read_text("utf-8").rstrip().endswith("</html>")


@posix
def test_json_that_no_one_received_leaves_the_tally_alone():
    run = into_a_closed_pipe(*EVALUATE, "--json", "-", "--save-tally", "days.npz")
    assert (run.returncode, run.stderr) == (2, "Error: '-' cannot be written: Broken pipe.\n")
    assert not Path("days.npz").exists()


def test_data_keep_a_formula_but_tables_for_people_keep_it_text():
    cells = ["=1+1", "@SUM(A1)", " -2+3", "a=b"]
    sc.write_weights(pl.DataFrame({"note": cells, "propensity": 0.5}), "weighted.csv")
    assert pl.read_csv("weighted.csv")["note"].to_list() == cells
    table = pl.DataFrame({"data": cells, "=lift": -0.5})
    for _ in range(2):
        Runner(Path()).write("summary", table)
    written = pl.read_csv("summary.csv").to_dict(as_series=False)
    assert written == {"data": ["'=1+1", "'@SUM(A1)", "' -2+3", "a=b"], "'=lift": [-0.5] * 4}
    with pytest.raises(sc.InputError, match="not this study's table"):
        Runner(Path()).write("sales", table)
