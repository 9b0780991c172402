"""The manual's examples run, and what it says of the code is so."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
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
NUMBER = r"[-+]?\d+(?:[,.]\d+)*"


def blocks(page, language):
    pattern = rf"^```{language}\n(.*?)^```"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def pages_with(*languages):
    found = [page for page in PAGES if any(blocks(page, each) for each in languages)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


def shell(script, cli):
    """What it prints. Slatecast runs in this process, and any other line in Bash."""
    printed = ""
    for line in script.replace("\\\n", " ").splitlines():
        if line.startswith("slatecast "):
            run = cli(*shlex.split(line, comments=True)[1:])
            assert run.status == 0, run.err
            printed += run.out
        else:
            subprocess.run(["bash", "-ec", line], check=True)
    return printed


def is_shown(line, printed):
    """Words must match, and `…` stands for any. Numbers may differ by 5%."""

    def numbers(texts):
        return [float(text.replace(",", "")) for text in texts]

    line = " ".join(line.split())
    words = [re.escape(part).replace("…", ".*?") for part in re.split(NUMBER, line)]
    expected = pytest.approx(numbers(re.findall(NUMBER, line)), rel=0.05, abs=0.002)
    found = re.finditer(f"({NUMBER})".join(words), " ".join(printed.split()))
    return any(numbers(each.groups()) == expected for each in found)


@pages_with("python", "sh")
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys, cli):
    """A `text` block shows lines from the block before it. `py` and `bash` blocks are not run."""
    monkeypatch.chdir(tmp_path)
    names, printed = {}, None
    for language, code in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text("utf-8")):
        if language == "python":
            (script := tmp_path / "example.py").write_text(code, "utf-8")
            names, printed = runpy.run_path(str(script), names), capsys.readouterr().out
        elif language == "sh":
            printed = shell(code, cli)
        elif language == "text":
            missing = [line for line in code.splitlines() if not is_shown(line, printed)]
            assert not missing, printed


@pages_with("bash")
def test_commands_that_are_not_run_have_real_flags(page):
    script = "".join(blocks(page, "bash")).replace("\\\n", " ")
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


def test_every_estimator_has_its_formula_assumption_and_source():
    section = (DOCS / "methods.md").read_text("utf-8").split("\n## ")[1]
    whole = re.findall(r"(?m)^(?:\| [^|]+ ){4}\|$", section)
    assert named_in_tables("\n".join(whole)) == set(ESTIMATORS)


def test_measured_tables_replace_only_their_own():
    filled = runpy.run_path(str(ROOT / "scripts" / "tables.py"))["filled"]
    page = "<!-- a -->\n\n| old |\n\n| older |\n\nText\n\n<!-- b -->\n\n| kept |\n"
    expected = "<!-- a -->\n\n| 1 |\n| 2 |\n\nText\n\n<!-- b -->\n\n| kept |\n"
    assert filled(page, "a", "Progress\n| 1 |\n| 2 |\nDone\n") == expected
    with pytest.raises(SystemExit, match="no Markdown table"):
        filled(page, "a", "Traceback\n")


def test_the_code_names_only_pages_that_exist():
    files = [path for top in ("src", "tests", "benchmarks") for path in (ROOT / top).rglob("*.py")]
    named = {
        page for path in files for page in re.findall(r"docs/([\w-]+\.md)", path.read_text("utf-8"))
    }
    assert named <= {page.name for page in PAGES}


@pytest.mark.parametrize("script", sorted(ROOT.glob("benchmarks/*.py")), ids=lambda path: path.name)
def test_a_benchmark_is_cited_and_what_it_imports_exists(script, monkeypatch):
    monkeypatch.syspath_prepend(script.parent)
    runpy.run_path(str(script))
    files = [*PAGES, *ROOT.glob("src/**/*.py"), *ROOT.glob("benchmarks/*.py")]
    cited = rf"benchmarks/{script.name}|from {script.stem} import"
    assert any(re.search(cited, path.read_text("utf-8")) for path in files)


@pytest.mark.parametrize(
    ("page", "names"),
    [("commands.md", get_command(app).commands), ("api.md", sc.__all__)],
    ids=["commands", "api"],
)
def test_the_references_name_everything_public(page, names):
    assert named_in_tables((DOCS / page).read_text("utf-8").split("\n## ")[0]) == set(names)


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
