import numpy as np
import polars as pl
import pytest
from inference.worlds import RATE, draw, softmax

import slatecast as sc


@pytest.mark.parametrize("level", ["item", "slate"])
def test_the_path_is_the_formula_at_every_cap(level):
    log = draw(0, logger=-3, slots=3, a=2, b=0)
    specs = [f"cis(level={level})", f"ncis(level={level})"]
    result = sc.evaluate(log, ["a", "b"], propensities="independent", estimators=specs)
    r = log["reward"].to_numpy().reshape(-1, 3)
    assert len(result.paths) == 4
    for path, estimate in zip(result.paths, result.estimates, strict=True):
        w = (log[path.policy] / log["propensity"]).to_numpy().reshape(-1, 3)
        w = w if level == "item" else w.prod(axis=1, keepdims=True)
        assert path.points[-1].at >= w.max()
        for point in path.points:
            cut = np.minimum(w, point.at)
            value = (cut * r).sum(axis=1).mean() / (cut.mean() if "ncis" in path.estimator else 1)
            assert point.estimate.value == pytest.approx(value)
        assert estimate.value == next(p.estimate.value for p in path.points if p.at == path.chosen)


def test_ranks_along_the_path_change_with_the_cap():
    near, far = sc.evaluate(draw(0, near=-0.5, far=4), ["near", "far"], estimators="cis").paths
    assert (near.points[0].rank, far.points[0].rank) == (1, 2)
    assert (near.points[-1].rank, far.points[-1].rank) == (2, 1)


def test_a_cap_is_chosen_within_groups_too():
    log = draw(0, logger=-7, new=3)
    (path,) = sc.evaluate(log, ["new"], estimators="ncis(by=country)").paths
    fixed = sc.evaluate(log, ["new"], estimators=f"ncis(cap={path.points[2].at}, by=country)")
    assert path.points[2].estimate.value == pytest.approx(fixed.estimates[0].value)


def test_the_chosen_cap_beats_both_extremes():
    specs = ["ncis", "ncis(cap=1)", "snips"]
    logs = (draw(seed, logger=-7, new=3) for seed in range(60))
    values = np.array([sc.evaluate(log, ["new"], estimators=specs).table["value"] for log in logs])
    chosen, *extremes = ((values - softmax(3) @ RATE) ** 2).mean(axis=0)
    assert chosen < 0.7 * min(extremes)


def test_rare_clicks_call_for_steadier_weights():
    def method(rate):
        log = draw(0, slots=8, rate=rate, new=0.5)
        above = pl.col("reward").cum_sum().over("request") - pl.col("reward")
        log = log.with_columns(reward=pl.col("reward") * (above == 0))  # users leave after a click
        return sc.evaluate(log, ["new"], propensities="independent").estimates[0].method

    assert "slot-snips" not in method(RATE)
    assert method(RATE / 45) == "slot-snips"


def test_the_tail_and_the_histogram_describe_the_weights():
    log = draw(0, logger=-8, requests=20_000, new=3)
    result = sc.evaluate(log, ["new"])
    w = np.sort(log.select(pl.col("new") / pl.col("propensity")).to_series())
    assert result.estimates[0].tail_weight == pytest.approx(w[-200:].sum() / w.sum(), abs=0.03)
    assert {"heavy-tail", "low-ess"} & {warning.code for warning in result.warnings}
    (shown,) = result.weights
    counts = np.histogram(w, [*shown.edges, np.inf])[0]
    assert shown.requests == pytest.approx(counts / len(w))
    assert sum(shown.weight) == pytest.approx(1)
