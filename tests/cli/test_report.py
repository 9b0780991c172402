import json
from pathlib import Path

import pytest
from logs import random_log

FLAGS = "--policy", "new", "--propensities", "independent", "--estimator", "snips"
EVALUATE = "evaluate", "log.csv", *FLAGS


@pytest.fixture(autouse=True)
def folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random_log().write_csv("log.csv")
    assert cli(*EVALUATE, "--json", "result.json").status == 0


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_a_saved_result_draws_the_page_that_evaluate_does(cli):
    run = cli(*EVALUATE, "--json", "-", "--report", "direct.html")
    assert run.json["requests"] == 300
    assert "direct.html" in run.err
    assert "result.html" in cli("report", "result.json").out
    assert files()["result.html"] == files()["direct.html"]
    assert b"log.csv" in files()["result.html"]


@pytest.mark.parametrize(
    "args",
    [
        ["report", "result.json", "-o", "result.json"],
        ["report", "result.json", "-o", "log.csv"],
        ["report", "result.json", "-o", "missing/page.html"],
        [*EVALUATE, "--report", "log.csv"],
        [*EVALUATE, "--json", "result.json", "--report", "./result.json"],
    ],
)
def test_a_report_replaces_no_input(cli, args):
    before = files()
    assert cli(*args).status == 2
    assert files() == before


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"schema": 99}, "has schema 99"),
        ({"estimates": []}, "damaged"),
        ({"inputs": {}}, "damaged"),
    ],
)
def test_a_result_that_cannot_be_drawn_leaves_no_page(cli, change, words):
    Path("result.json").write_text(json.dumps(json.loads(files()["result.json"]) | change))
    run = cli("report", "result.json")
    assert (run.status, words in run.err) == (2, True)
    assert set(files()) == {"log.csv", "result.json"}


def test_validate_writes_a_report(cli):
    Path("offline.csv").write_text("policy,value\na,3\nb,2\nc,1\n")
    Path("online.csv").write_text("policy,value\na,3\nb,1\nc,2\n")
    args = "validate", "offline.csv", "--online", "online.csv", "--report"
    assert cli(*args, "page.html").status == 0
    assert b"a, was the best online, and 1 of 3 pairs was in the wrong" in files()["page.html"]
    assert cli(*args, "online.csv").status == 2
