import polars as pl
import pytest

from slatecast.studies.league import FAMILIES, SETS
from slatecast.studies.league_tables import tables


def row(estimator, world, policy, truth, value, verdict="unclear"):
    named = {"set": "s", "family": "f", "world": world, "estimator": estimator, "policy": policy}
    figures = {"value": value, "low": value - 1, "high": value + 1, "verdict": verdict}
    figures |= {"lift_low": value - 4, "lift_high": value, "truth": truth, "production": 2.0}
    return named | figures | {"cpu_seconds": 1.0, "refusal": None}


def test_a_third_of_the_families_is_set_aside():
    assert len(FAMILIES) == 3 * len(SETS["set-aside"]) == sum(map(len, SETS.values())) >= 12


def test_the_figures_match_those_worked_by_hand():
    rows = [
        row("auto", 0, "good", 3.0, 3.0, "better"),
        row("auto", 0, "level", 2.0, 4.0, "better"),
        row("auto", 1, "good", 3.0, 3.0),
        row("auto", 1, "level", 2.0, 2.0),
        row("lips", 0, "good", 3.0, 5.0),
        row("lips", 0, "level", 2.0, 4.0),
        {"set": "s", "family": "f", "world": 0, "estimator": "dm", "refusal": "No candidates."},
    ]
    found = tables(pl.DataFrame(rows))
    # `lips` ran on the first world alone, where `auto`'s squared errors are half of its own.
    assert found["auto"].rows() == [("f", 2, 0.75, 1.0, 1.0, 0.5, 0.5, "lips", pytest.approx(0.5))]
    assert found["errors"].rows() == [("auto", 250), ("lips", 1_000), ("dm", None)]


def test_the_command_marks_what_cannot_run_and_resumes(cli, tmp_path):
    args = "study", "league", "-o", tmp_path, "--families", "bundle", "--estimators", "pi,dm"
    args += "--jobs", 1, "--worlds"
    assert cli(*args, 1).status == 0
    first = {(path, path.stat().st_mtime_ns) for path in (tmp_path / "trials").iterdir()}
    assert cli(*args, 2).status == 0
    assert first < {(path, path.stat().st_mtime_ns) for path in (tmp_path / "trials").iterdir()}
    cells = pl.read_csv(tmp_path / "cells.csv")
    assert cells.select("estimator", "logs").rows() == [("logged mean", 2), ("pi", 2), ("dm", None)]
    assert "reward model needs" in cells["refusal"][2]
    assert (tmp_path / "errors.md").read_text().endswith("| dm | n/a |\n")
