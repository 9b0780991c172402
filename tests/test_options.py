"""One record stands behind the flags, the keywords, config files, results and tallies."""

import inspect
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from logs import evaluate, random_log

import slatecast as sc
from slatecast.options import EvaluateOptions, LearnOptions, WeightsOptions

RECORD = "class EvaluateOptions(ResultOptions, LogOptions):\n"
FIELD = '    flavour: Annotated[str, Flag(Panel.VERDICT, "mild|hot", "How it tastes.")] = "mild"\n'
USES = """
import contextlib, inspect, json, slatecast as sc
from slatecast.cli import main

def run(*words):
    with contextlib.suppress(SystemExit):
        main(["evaluate", "--policy=new", "--propensities=independent", "--estimator=ips", *words])

run("--help")
run("a.csv", "--config", "job.toml", "--json", "a.json", "--save-tally", "t.npz")
run("b.csv", "--add-to", "t.npz")
run("b.csv", "--flavour", "sour")
result = sc.evaluate("a.csv", "new", propensities="independent", estimators="ips", flavour="HOT")
result.save("library.json")
print(inspect.signature(sc.evaluate).parameters["flavour"])
"""


def test_a_new_option_is_one_edit(tmp_path):
    copy = shutil.copytree(Path(sc.__file__).parent, tmp_path / "slatecast") / "options.py"
    copy.write_text(copy.read_text("utf-8").replace(RECORD, RECORD + FIELD), "utf-8")
    random_log().write_csv(tmp_path / "a.csv")
    random_log(seed=1).write_csv(tmp_path / "b.csv")
    (tmp_path / "job.toml").write_text("flavour = 'hot'")
    run = subprocess.run(
        [sys.executable, "-c", USES], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    panel = " ".join(run.stdout.split("The verdict:")[1].split("\n\n")[0].split())
    assert "--flavour mild|hot How it tastes. [default: mild]" in panel
    assert run.stdout.endswith("flavour: str = 'mild'\n")
    for name in ("a.json", "library.json"):
        assert json.loads((tmp_path / name).read_text())["options"]["flavour"] == "hot"
    assert "--flavour: hot in 't.npz', but mild in this run" in run.stderr
    assert "--flavour must be one of 'mild', 'hot', not 'sour'" in run.stderr


@pytest.mark.parametrize(
    ("function", "positional"),
    [
        ("evaluate", ["log", "policies"]),
        ("weights", ["log", "policy"]),
        ("write_weights", ["log", "output", "policy"]),
        ("train", ["log", "candidates"]),
        ("learn", ["log", "candidates", "output"]),
    ],
)
def test_each_function_shows_its_typed_keywords(function, positional):
    found = inspect.signature(getattr(sc, function)).parameters
    assert [name for name, p in found.items() if p.kind is p.POSITIONAL_OR_KEYWORD] == positional
    assert (found["slot"].annotation, found["slot"].default) == (str | None, None)


def test_a_misspelt_keyword_is_corrected():
    with pytest.raises(TypeError, match=r"evaluate\(\) has no keyword 'gardrails'.*'guardrails'"):
        evaluate(random_log(), gardrails=[])


def test_none_is_the_default_and_records_convert():
    learning = LearnOptions("log.csv", "items.csv", level=None, seed="3", method="dr")
    evaluating = EvaluateOptions.of(learning, policies="new")
    assert (evaluating.level, evaluating.seed, evaluating.candidates) == (0.95, 3, "items.csv")
    assert "where" not in WeightsOptions.flags()


def test_the_help_begins_with_what_a_first_run_needs(cli):
    first = cli("evaluate", "--help").out.split("Start here:\n")[1].split("\n\n")[0]
    flags = [line.split()[0] for line in first.splitlines() if not line.startswith("   ")]
    assert flags[:3] == ["LOG", "--policy", "--candidates"]
    assert len(flags) < 9
