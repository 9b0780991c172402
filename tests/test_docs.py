"""The manual's examples run, and what it says of the code is so."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import logs
import pytest
from typer.main import get_command

import slatecast as sc
from slatecast.cli import app
from slatecast.estimators.registry import ESTIMATORS

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
TUTORIALS = DOCS / "first-evaluation.md", DOCS / "search.md"


def blocks(page, language):
    pattern = rf"^```{language}\n(.*?)^```"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


def shell(script):
    env = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    command = ["bash", "-ec", script]
    return subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout


@pages_with("python")
def test_examples_run(page, tmp_path, monkeypatch):
    """In a tutorial the commands run too, and each line of a `text` block must be in the output."""
    monkeypatch.chdir(tmp_path)
    names, printed, is_tutorial = {}, "", page in TUTORIALS
    for language, code in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text("utf-8")):
        if language == "python":
            (script := tmp_path / "example.py").write_text(code, "utf-8")
            names = runpy.run_path(str(script), names)
        elif language == "sh" and is_tutorial:
            printed += re.sub(" +", " ", shell(code))
        for line in code.splitlines() if language == "text" and is_tutorial else ():
            pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("…"))
            assert re.search(pattern, printed), f"{line!r} is not in:\n{printed}"


@pages_with("sh")
def test_shell_examples_use_real_commands_and_flags(page):
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"^\s*(?:uv run )?slatecast (.*)", script, re.MULTILINE):
        words, command = shlex.split(line, comments=True), get_command(app)
        while hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert {word for word in words if re.fullmatch(r"--?[a-z][a-z-]*", word)} <= flags, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def named_in_tables(text):
    cells = " ".join(re.findall(r"^\| (.*?) \|", text, re.MULTILINE))
    return set(re.findall(r"`([\w-]+)", cells))


def test_every_estimator_has_its_assumption_and_source():
    assumptions, sources = (DOCS / "estimators.md").read_text("utf-8").split("## Sources")
    assert named_in_tables(assumptions) == named_in_tables(sources) == set(ESTIMATORS)


@pytest.mark.parametrize(
    ("page", "names"),
    [("commands.md", get_command(app).commands), ("api.md", sc.__all__)],
    ids=["commands", "api"],
)
def test_the_references_name_everything_public(page, names):
    assert named_in_tables((DOCS / page).read_text("utf-8")) == set(names)


def test_adding_an_estimator_touches_one_source_file(tmp_path):
    page = DOCS / "architecture.md"
    edited = re.search(r"Append one function to `src/(.*?)`", page.read_text("utf-8"))[1]
    shutil.copytree(Path(sc.__file__).parent, tmp_path / "slatecast")
    with (tmp_path / edited).open("a", encoding="utf-8") as source:
        source.write("\n\n" + blocks(page, "py")[0])
    logger = logs.products([[0.5, 0.25, 0.25], [0.75, 0.25]])
    policy = logs.products([[0.1, 0.2, 0.7], [0.3, 0.7]])
    log = logs.enumerated(logger, logs.top_down, 64, policy, "independent")
    log.write_parquet(tmp_path / "log.parquet")

    def run(*flags):
        command = [sys.executable, "-m", "slatecast", "evaluate", "log.parquet", "--policy", "new"]
        command += ["--estimator=capped-rips(cap=50)", "--combine=sum", "--propensities", *flags]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    done = run("independent", "--json", "-", "--report", "report.html")
    assert done.returncode == 0, done.stderr
    (found,) = json.loads(done.stdout)["estimates"]
    assert found["value"] == pytest.approx(logs.truth(policy, logs.top_down))
    assert found["low"] < found["value"] < found["high"]
    assert 1 < found["ess"] < 64
    assert "users read from the top" in (tmp_path / "report.html").read_text("utf-8")
    assert "the probability of each slate's first slots" in run("marginal").stderr
