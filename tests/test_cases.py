"""Small logs with answers worked by hand. `cases/cases.toml` says what must hold for each."""

import tomllib
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "cases"
CASES = tomllib.loads((FOLDER / "cases.toml").read_text())


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_case(case, cli, monkeypatch):
    monkeypatch.chdir(FOLDER)
    run = cli(*case["args"].split(), "--json", "-")
    if "error" in case:
        assert (run.status, run.out) == (2, "")
        assert [word for word in case["error"] if word not in run.err] == []
        return
    result = run.json
    if "values" in case:
        values = {each["estimator"]: each["value"] for each in result["estimates"]}
        assert values == pytest.approx(case["values"], abs=1e-6)
    if "warns" in case:
        assert case["warns"] in [warning["code"] for warning in result["warnings"]]
    if "verdict" in case:
        assert result["decision"]["verdicts"]["new"] in case["verdict"]
    if "kendall_tau" in case:
        assert result["kendall_tau"] == pytest.approx(case["kendall_tau"], abs=1e-6)
    if "high_above" in case:
        assert result["estimates"][0]["high"] > case["high_above"]
