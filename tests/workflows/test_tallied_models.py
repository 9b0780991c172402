"""What was fitted is saved with the first tally, and reused on later logs."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from logs import figures
from sklearn.linear_model import Ridge

import slatecast as sc
from slatecast.models.estimated_logger import EstimatedLogger
from slatecast.models.learner import Learner
from slatecast.simulate import shop

pytestmark = pytest.mark.usefixtures("short_training")

WORLD = shop(requests=900)
LOG = WORLD.log.select("request", "user", "slot", "item", "reward", *WORLD.context)
OFFERED = WORLD.candidates.select("request", "slot", "item", "price", "score_production")
DAYS = [LOG.filter((pl.col("request") - 1) // 300 == day) for day in range(3)]
run = partial(
    sc.evaluate,
    policies={"dear": "softmax(price, temperature=30)"},
    candidates=OFFERED,
    logger=WORLD.logger,
    context="x_*",
)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def forbid_fitting(monkeypatch, kind=Learner):
    for each in kind.__subclasses__():
        forbid_fitting(monkeypatch, each)
    monkeypatch.setattr(kind, "fit", None)
    monkeypatch.setattr(EstimatedLogger, "fit", None)


def whole(log):
    return log.with_columns(slate_reward=pl.col("reward").sum().over("request")).drop("reward")


LEARNED = [sc.estimator("lips", beta=[0.1, 10]), "lips-dr(beta=(0.1, 10), select=pas-if)"]
MODELLED = ["dm", "dr", "pi-dr", "cascade-dr", "dr(predictions=price)"]
CASES = {
    "auto": (DAYS, {}),
    "auto of slates": (map(whole, DAYS), {}),
    "default model": (DAYS, {"estimators": MODELLED}),
    "mlp of slates": (map(whole, DAYS), {"estimators": "dr(model=mlp)"}),
    "given classes": (DAYS, {"estimators": ["lips(by=top(item))", "lips-dr(by=top(item))"]}),
    "learned classes": (DAYS, {"estimators": LEARNED}),
    "estimated logger": (DAYS, {"logger": "estimated"}),
    "estimated from ids": (
        DAYS,
        {"logger": "estimated", "candidates": None, "policies": "uniform(60)"}
        | {"propensities": "marginal"},
    ),
}


@pytest.mark.parametrize(("days", "options"), CASES.values(), ids=CASES)
def test_saved_models_give_the_same_figures_and_days_add_up(days, options, monkeypatch):
    first, second, third = days
    # The number of draws follows a log's size, and would differ for three days at once.
    monkeypatch.setattr("slatecast.models.rewards.model._DRAWN", 0)
    fitted = run(first, save_tally="0.npz", **options)
    assert np.array_equal(figures(sc.merge("0.npz")), figures(fitted))
    forbid_fitting(monkeypatch)
    reusing = partial(run, models_from="0.npz", **options)
    assert figures(reusing(first)) == pytest.approx(figures(fitted), rel=1e-5)
    reusing(second.with_columns(pl.col("item", "user").cast(pl.String)), save_tally="1.npz")
    reusing(third, save_tally="2.npz")
    at_once = reusing(pl.concat([first, second, third]), sequential=True)  # as a merge is
    merged = sc.merge("?.npz")
    assert figures(merged) == pytest.approx(figures(at_once), rel=1e-5)
    assert merged.inputs["requests_fitted_to"] == 300
    assert [w.code for w in merged.warnings] == [w.code for w in at_once.warnings]
    assert b"ARROW1" not in Path("0.npz").read_bytes()  # which is how rows would be saved


def test_an_abstraction_that_was_loaded_needs_its_file_no_more():
    run(DAYS[0], estimators="lips(beta=(0.1, 10), save=classes.npz)")
    loading = partial(run, estimators="lips(load=classes.npz)")
    both = loading(pl.concat(DAYS[:2]))
    with pytest.raises(sc.InputError, match="not a saved tally"):
        loading(DAYS[0], save_tally="classes.npz")
    loading(DAYS[0], save_tally="t.npz")
    Path("classes.npz").unlink()
    assert figures(loading(DAYS[1], add_to="t.npz")) == pytest.approx(figures(both), rel=1e-5)


def test_models_fitted_apart_are_refused():
    run(DAYS[0], save_tally="0.npz")
    run(DAYS[1], save_tally="1.npz")
    with pytest.raises(sc.InputError, match=r"fitted apart(.|\n)*models_from=.0.npz"):
        sc.merge("?.npz")


def test_specs_are_compared_in_full_where_their_text_is_abridged():
    def mixed(temperature):
        arms = {"a": sc.uniform(), "b": sc.softmax("price", temperature), "shares": "1:1"}
        return {"logger": sc.Spec("mixture", (), arms), "estimators": "ips"}

    run(DAYS[0], save_tally="t.npz", **mixed(50))
    assert run(DAYS[1], add_to="t.npz", **mixed(50)).requests == 600
    with pytest.raises(sc.InputError, match=r"logger=.*temperature=50.*temperature=60"):
        run(DAYS[2], add_to="t.npz", **mixed(60))


def test_a_first_day_too_small_for_a_model_leaves_auto_its_weights():
    run(LOG.filter(pl.col("request") <= 20), save_tally="t.npz")
    found = run(LOG.filter(pl.col("request") > 20), add_to="t.npz")
    assert found.requests == 900
    assert "model" not in found.estimates[0].method


def test_models_read_the_first_days_columns_as_they_were_typed():
    coded = pl.when(pl.col("request") == 1).then(pl.lit("other")).otherwise(pl.col("user") % 2)
    first, second = (day.with_columns(x_code=coded) for day in DAYS[:2])
    reusing = partial(run, estimators="dr", models_from="t.npz")
    run(first, estimators="dr", save_tally="t.npz")
    grown = second.with_columns(pl.col("x_code").cast(int), x_new=pl.col("request") / 7)
    found = reusing(grown, candidates=OFFERED.with_columns(score_v3=-pl.col("price")))
    assert np.array_equal(figures(found), figures(reusing(second)))
    with pytest.raises(sc.InputError, match="no column 'x_code' for `context=`, which the tally's"):
        reusing(second.drop("x_code"))


def rankings(requests, items, slots, seed):
    """Uniform rankings of items that earn their quality. The best `slots` earn the truth."""
    rng, quality = (
        np.random.default_rng(seed),
        np.arange(items) * 7 % 11 / 11 + np.arange(items) / 1e4,
    )
    shown = rng.random((requests, items)).argsort(axis=1)[:, :slots]
    log = pl.DataFrame(
        {
            "request": (10**6 * seed + np.arange(requests)).repeat(slots),
            "slot": np.tile(np.arange(slots), requests),
            "item": shown.ravel(),
            "reward": quality[shown].ravel() + rng.normal(0, 0.1, shown.size),
        }
    )
    options = {"candidates": pl.DataFrame({"item": range(items), "quality": quality})}
    options |= {"policies": "top(quality)", "logger": "uniform"}
    return log, options, np.sort(quality)[-slots:].sum()


@pytest.mark.parametrize("shape", [lambda log: log, whole], ids=["items", "slates"])
def test_later_days_may_have_new_items_and_longer_slates(shape):
    """Listing every slate, as on the first day, would take 40⁵ predictions a request."""
    log, options, first = rankings(400, 4, 2, 0)
    options["estimators"] = ["auto", "pi-dr"]
    sc.evaluate(shape(log), save_tally="t.npz", **options)
    log, later, second = rankings(4_000, 40, 5, 1)
    found = sc.evaluate(shape(log), add_to="t.npz", **options | later)
    for each in found.estimates:
        assert each.low < (first + 10 * second) / 11 < each.high


def test_auto_does_not_hold_later_days_to_the_first_days_cap():
    """Weights of 40 pass the root of the first day's size, and the model has gone stale."""
    log, options, first = rankings(400, 40, 1, 0)
    sc.evaluate(log, save_tally="t.npz", **options)
    log, _, _ = rankings(20_000, 40, 1, 1)
    found = sc.evaluate(log.with_columns(-pl.col("reward")), add_to="t.npz", **options)
    assert found.estimates[0].value == pytest.approx(first * -49 / 51, abs=0.15)


def test_a_model_of_single_items_is_not_stretched_to_a_slates_reward():
    log, options, _ = rankings(200, 4, 1, 0)
    sc.evaluate(whole(log), estimators="dm", save_tally="t.npz", **options)
    with pytest.raises(sc.InputError, match="fitted to slates of one item"):
        sc.evaluate(whole(rankings(200, 4, 2, 1)[0]), estimators="dm", add_to="t.npz", **options)


def test_an_estimated_logger_has_no_chance_for_an_item_that_it_never_saw():
    estimating = partial(sc.evaluate, policies="uniform(5)", logger="estimated")
    estimating(rankings(300, 4, 1, 0)[0], save_tally="t.npz")
    with pytest.raises(sc.InputError, match=r"never showed this item(.|\n)*item=4"):
        estimating(rankings(300, 5, 1, 1)[0], add_to="t.npz")


@pytest.mark.parametrize(
    "options",
    [
        {"estimators": ["ips", sc.estimator("dr", model=Ridge())]},
        {"estimators": sc.estimator("lips", by=lambda slates: slates)},
        {"policies": {"own": sc.softmax(len)}},
        {"logger": sc.softmax(len)},
    ],
)
def test_objects_are_refused_before_the_log_is_opened(options):
    with pytest.raises(sc.InputError, match="only pickle could save it"):
        run("absent.csv", save_tally="t.npz", **options)


def test_ids_are_no_context_for_a_saved_model():
    with pytest.raises(sc.InputError, match="'user' holds the ids"):
        run(DAYS[0], context="user", save_tally="t.npz")
