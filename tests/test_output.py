"""Outputs and temporary files, when the disk fills up or the job is stopped."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from slatecast.errors import InputError
from slatecast.output import writing
from slatecast.simulate import shop

posix = pytest.mark.skipif(os.name != "posix", reason="it needs signals and limits on files")

#: Runs each command with a limit on the size of a file, as a full disk would set.
FULL = """
import json, resource, sys
from slatecast.cli import main
from slatecast.data.grouping import spill
for limit, cells, command in json.loads(sys.argv[1]):
    spill.PART_CELLS = cells
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        main(command.split())
    except SystemExit as end:
        print("status", end.code, file=sys.stderr)
"""
#: Stalls while it has a spill open and Polars is writing a draft.
STALLED = """
import time, numpy as np, polars as pl
from polars.io.plugins import register_io_source
from slatecast.data.grouping import spill
from slatecast.output import writing
spill.PART_CELLS, rows = 10, pl.DataFrame({"a": np.arange(999)})
dealt = spill.Dealt([[rows]], ["a"])
def chunks(*_):
    for count in range(600):
        yield rows
        print("writing", flush=True)
        time.sleep(0.1)
with writing("out/table.csv") as draft:
    register_io_source(chunks, schema=rows.schema).sink_csv(draft)
"""


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    for name in ("tmp", "out", "logs/day=1"):
        Path(name).mkdir(parents=True)


def left():
    return sorted(str(path) for name in ("tmp", "out") for path in Path(name).iterdir())


@posix
def test_a_full_disk_is_named_and_leaves_nothing():
    world = shop(requests=600)
    world.log.sample(fraction=1, shuffle=True, seed=0).write_parquet("log.parquet")
    world.candidates.write_parquet("offered.parquet")
    log, plenty = "log.parquet --propensities independent", 10**6
    evaluate = f"evaluate {log} --policy propensity --estimator ips"
    learn = f"learn {log} --candidates offered.parquet --estimator ips -o out/model"
    column = 12 * len(world.log) + 100  # room for the weights, but not for the rest
    jobs = {
        "room for temporary files in": [5_000, 500, evaluate],
        "job needs room for temporary": [100, 500, f"weights {log} -o out/w.csv"],
        "'out/result.json' cannot be written": [100, plenty, f"{evaluate} --json out/result.json"],
        "'out/w.csv' cannot be written": [column, plenty, f"weights {log} -o out/w.csv"],
        "'out/w.jsonl' cannot be written": [column, plenty, f"weights {log} -o out/w.jsonl"],
        "cannot be written: File too large.\nFree some room": [1_000, plenty, learn],
        "'out/world": [1_000, plenty, "simulate shop --requests 600 -o out/world"],
    }
    command = [sys.executable, "-B", "-c", FULL, json.dumps([*jobs.values()])]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    *errors, rest = run.stderr.split("status 2\n")
    assert (run.returncode, rest) == (0, ""), run.stderr
    for said, error in zip(jobs, errors, strict=True):
        assert error.startswith("Error: ")
        assert said in error
        assert "File too large" in error
    assert not [path for name in left() for path in Path(name).rglob("*")]
    assert set(left()) <= {"out/world"}


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_job_that_is_stopped_leaves_the_old_file_alone(name):
    Path("out/table.csv").write_text("old")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    # A test run in the background passes on that it ignores Ctrl-C.
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){STALLED}"
    with subprocess.Popen([sys.executable, "-c", script], start_new_session=True, **pipes) as job:
        assert job.stdout.readline() == b"writing\n"
        (drafts,) = Path("out").glob(".*")
        assert drafts.stat().st_mode & 0o077 == 0
        assert not any(Path("tmp").iterdir())
        os.killpg(job.pid, getattr(signal, name))
        assert job.wait() != 0
    for _ in range(600):
        if not drafts.exists():
            break
        time.sleep(0.05)
    assert left() == ["out/table.csv"]
    assert Path("out/table.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("pattern", "output", "taken"),
    [
        ("logs", "logs/w.csv", True),
        ("logs", "logs/day=1/w.csv", True),
        (".", "out/w.csv", True),
        ("logs/*.csv", "out/../logs/w.csv", True),
        ("logs/day=*", "logs/day=1/w.csv", True),
        ("logs/**/*.csv", "logs/day=1/w.csv", True),
        ("logs/**/*.csv", "logs/w.csv", True),
        ("*.csv", "w.csv", True),
        ("logs", "logs/_w.csv", False),
        ("logs", "logs2.csv", False),
        ("logs/*.csv", "logs/w.parquet", False),
        ("logs/*.csv", "logs/day=1/w.csv", False),
        ("logs/a.csv", "logs/w.csv", False),
        ("s3://bucket/*.csv", "w.csv", False),
    ],
)
def test_an_output_does_not_join_its_own_input(pattern, output, taken):
    Path("logs/a.csv").write_text("a")

    def write():
        with writing(output, [pattern]) as draft:
            draft.write_text("w")

    if taken:
        with pytest.raises(InputError, match="would be read as part of the input"):
            write()
    else:
        write()
    assert Path(output).exists() != taken
