from collections import Counter

import polars as pl
import pytest

import slatecast as sc
from slatecast.simulate import slates
from slatecast.studies.slates import place
from slatecast.studies.slates_tables import errors, tables
from slatecast.studies.slates_trial import AT_BETA, GENERATED, trial

CELL = {"sweep": "default", "data": "d", "spread": 1.0, "slots": 8, "requests": 100}


def estimates(method, values, truths=(1.0, 1.0, 1.0, 1.0), reward=1, beta=None):
    return [
        CELL
        | {"reward": reward, "world": n // 2, "log": n % 2, "method": method, "beta": beta}
        | {"value": value, "low": value - 1.5, "high": value + 1.5, "truth": truth}
        | {"computed": method, "cpu_seconds": 1.0}
        for n, (value, truth) in enumerate(zip(values, truths, strict=True))
    ]


def test_errors_are_ratios_of_sums_and_split_within_worlds():
    # Errors 1, 3 around a truth of 1, and −2, −2 around 3: MSEs of 5 and 4, variances of 2 and 0.
    rows = pl.DataFrame(estimates("PI", [2.0, 4.0, 1.0, 1.0], [1.0, 1.0, 3.0, 3.0]))
    found = errors(rows).row(0, named=True)
    expected = {"mse": 0.9, "variance": 0.2, "squared_bias": 0.7, "mse_error": 0.82}
    expected |= {"coverage": 0.25, "half_width": 1.5, "rmse": 4.5**0.5, "logs": 4, "worlds": 2}
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_auto_meets_the_best_single_rival_and_each_cells_own():
    misses = {
        ("logged mean", None): (0.1, 0.1),
        ("PI", None): (1, 16),
        (AT_BETA, 0.1): (2, 9),
        (AT_BETA, 1.0): (9, 4),
        ("auto", None): (2, 1),
    }
    rows = [
        row
        for (method, beta), by_reward in misses.items()
        for reward, miss in enumerate(by_reward, 1)
        for row in estimates(method, [1.0 + miss] * 4, reward=reward, beta=beta)
    ]
    found = tables(pl.DataFrame(rows))
    assert found["cells"].filter(method="LIPS (best β)")["beta"].to_list() == [0.1, 1.0]
    assert found["summary"]["mse"].to_list() == pytest.approx([0.01, 16, 8, 2])
    assert found["auto"].rows() == [
        ("d", "LIPS (best β)", pytest.approx(0.25), 4, "d, spread 1.0, reward 1", "PI")
    ]


def test_logs_fill_ten_worlds_evenly_and_never_repeat():
    assert sorted(map(place, range(50))) == [(w, n) for w in range(10) for n in range(5)]
    assert Counter(world for world, _ in map(place, range(6))) == {0: 2, 1: 2, 2: 2}


def test_one_lips_fit_gives_both_choices_and_the_path(tmp_path, short_training):
    rows = trial(tmp_path, GENERATED, 1.0, 1, 4, 300, 0, 0, "lips")
    path = {row["beta"]: row["value"] for row in rows if row["method"] == AT_BETA}
    assert list(path) == [0.01, 0.1, 1, 10]
    chosen = [row["value"] for row in rows if row["method"] != AT_BETA]
    assert len(chosen) == 2
    assert set(chosen) <= set(path.values())


def test_the_study_draws_resumes_and_redoes_only_what_is_named(cli, tmp_path, in_process):
    args = "study", "slates", "-o", tmp_path, "--quick", "--requests", 200, "--seed", 3
    args += "--rewards", 2, "--spreads", 1, "--jobs", 1, "--methods", "weighting"
    assert "MIPS" in cli(*args).out
    assert (tmp_path / "weights.svg").read_text().startswith("<svg")
    assert pl.read_csv(tmp_path / "weights.csv")["share"].sum() == pytest.approx(1)
    found = pl.read_csv(tmp_path / "estimates.csv").filter(method="MIPS", world=4, log=1)
    world = slates(requests=200, reward=2, world_seed=4, seed=1)
    alone = sc.evaluate(
        world.log, "p_target", propensities="independent", estimators="mips(slots=4)"
    )
    assert found["value"].item() == pytest.approx(alone.estimates[0].value)
    assert found["truth"].item() == pytest.approx(world.truth["target"])

    def finished():
        return {(path, path.stat().st_mtime_ns) for path in (tmp_path / "trials").iterdir()}

    first = finished()
    assert cli(*args).status == 0
    assert finished() == first
    assert cli(*args, "--redo", "weighting").status == 0
    assert len(finished() - first) == 4


@pytest.mark.parametrize(
    "wrong",
    [("--methods", "lisp"), ("--methods", "none"), ("--spreads", "0"), ("--data", "absent")],
)
def test_bad_options_are_refused_before_any_trial(cli, tmp_path, wrong):
    run = cli("study", "slates", "-o", tmp_path, *wrong)
    assert run.status == 2
    assert wrong[0] in run.err or wrong[1] in run.err
    assert not (tmp_path / "trials").exists()
