from dataclasses import replace
from statistics import NormalDist

import pytest
from inference.worlds import draw

import slatecast as sc
from slatecast.report.terminal import Terminal
from slatecast.workflows.result import Caveat


def show(result):
    Terminal().page(result._page())


def shown(capsys, log, **options):
    show(sc.evaluate(log, ["new"], propensities="independent", **options))
    return " ".join(capsys.readouterr().out.split())


def test_columns_that_were_passed_over_are_asked_for(capsys):
    log = draw(0, requests=200, slots=2, new=0)
    assert "name --" not in shown(capsys, log)
    text = shown(capsys, log.rename({"request": "page", "slot": "place", "user": "reader"}))
    assert "name --request and --slot" in text
    assert "name --user" in text


def test_what_the_default_assumed_is_said(capsys):
    assert "assumes" not in shown(capsys, draw(0, new=-0.9))
    assert "slot-snips weights each slot on its own, and assumes" in shown(
        capsys, draw(0, -7, slots=8, new=3)
    )


def test_many_files_are_counted(capsys, tmp_path):
    draw(0, new=0).write_parquet(tmp_path / "log", partition_by="country")
    assert "2,000 requests in 3 files" in shown(capsys, tmp_path / "log")


def test_a_warning_that_candidates_share_is_said_once(capsys):
    result = sc.evaluate(draw(0, new=0), ["new"], propensities="independent")
    sizes = {"a": "1,200.5", "b": "7.0", "c": "30.0"}
    warnings = [Caveat("few", p, "auto", f"Only {n} of 2,000 in 'g1'.") for p, n in sizes.items()]
    warnings.append(Caveat("few", "d", "auto", "Only 3.0 of 2,000 in 'g2'."))
    show(replace(result, warnings=warnings))
    text = " ".join(capsys.readouterr().out.split())
    assert "each of a, b and c [few]: Only 7.0\N{EN DASH}1,200.5 of 2,000 in 'g1'." in text
    assert "Warning for d [few]: Only 3.0 of 2,000 in 'g2'." in text
    assert text.count("Warning") == 2


def test_the_winners_ab_test_has_the_textbook_size(capsys):
    log = draw(0, requests=20_000, new=1).drop("user")
    result = sc.evaluate(log, ["new"], propensities="independent")
    variance = log["request", "reward"].group_by("request").sum()["reward"].var()
    z = NormalDist().inv_cdf(0.975) + NormalDist().inv_cdf(0.8)
    (best,), test = result.estimates, result.ab_test
    sizes = [2 * variance * (z / lift) ** 2 for lift in (best.lift, best.lift_low)]
    assert [test.requests_per_arm, test.requests_per_arm_at_low] == pytest.approx(sizes, rel=0.06)
    show(result)
    assert f"{test.requests_per_arm:,} requests in each" in " ".join(
        capsys.readouterr().out.split()
    )
    assert sc.evaluate(log, ["propensity"], propensities="independent").ab_test is None


def test_every_command_fits_80_columns(cli, tmp_path):
    cli("simulate", "search", "--requests", 2_000, "--devices", "-o", tmp_path)
    log, scores = tmp_path / "log.parquet", ["--candidates", tmp_path / "candidates.parquet"]
    policy = ["--policy", "new=top(ranker_1)"]
    for run in (
        cli("evaluate", log, *scores, *policy, "--logger", "unknown"),
        cli("position-bias", log, "--context", "device"),
        cli("plan", log, *scores, *policy, "--score", "release_1", "--traffic", 1_000),
    ):
        assert run.status == 0, run.err
        tables_and_prose = run.out.partition("\nServe: ")[0]  # code to copy stays on its line
        assert max(map(len, tables_and_prose.splitlines())) <= 80


def test_a_near_twin_of_production_does_not_lengthen_every_figure(capsys):
    result = sc.evaluate(draw(0, new=0), ["new"], propensities="independent")
    twin = replace(result.estimates[0], lift=0.0, lift_low=-1e-8, lift_high=1e-8)
    show(replace(result, estimates=[twin]))
    assert "+0.00000 (+0.00000 to +0.00000)" in capsys.readouterr().out
