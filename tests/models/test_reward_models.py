from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

import slatecast as sc
from slatecast.engines import local
from slatecast.errors import InputError
from slatecast.models.rewards.model import SlateModel


def world(requests=300, items=4, slots=2, noise=0.0):
    """Uniform rankings. An item earns its quality, which runs from 0 to 1, over its slot."""
    rng = np.random.default_rng(0)
    quality = np.linspace(0, 1, items)
    steps = rng.integers(1, (items - 1) // max(slots - 1, 1) + 1, (requests, 1))
    shown = (rng.integers(items, size=(requests, 1)) + steps * np.arange(slots)) % items
    rewards = quality[shown] / np.arange(1, slots + 1) + noise * rng.normal(size=shown.shape)
    log = pl.DataFrame(
        {
            "request": np.arange(requests).repeat(slots),
            "slot": np.tile(np.arange(slots), requests),
            "item": shown.ravel(),
            "x": rng.normal(size=requests).repeat(slots),
            "reward": rewards.ravel(),
        }
    )
    return log, pl.DataFrame({"item": np.arange(items), "quality": quality})


def whole(log):
    return log.with_columns(slate_reward=pl.col("reward").sum().over("request")).drop("reward")


def values(log, candidates, estimators="dm", policy="top(quality)", **options):
    result = sc.evaluate(
        log,
        {"p": policy},
        candidates=candidates,
        logger="uniform",
        estimators=estimators,
        **options,
    )
    return result.table["value"].to_list()


def dm(model):
    return sc.estimator("dm", model=model)


BEST = 1 + (2 / 3) / 2


@pytest.mark.parametrize("level", [lambda log: log, whole], ids=["item", "slate"])
@pytest.mark.parametrize("model", [None, "mlp", DecisionTreeRegressor()])
def test_each_kind_of_model_learns_the_rewards(model, level):
    log, candidates = world(requests=200)
    assert values(level(log), candidates, dm(model)) == pytest.approx([BEST], abs=0.03)


@pytest.mark.parametrize("high", [1, 7.5])
def test_a_classifier_gives_the_mean_reward(high):
    log, candidates = world(requests=3_000, slots=1)
    chance = 0.2 + 0.5 * log["reward"].to_numpy()
    clicks = np.random.default_rng(1).random(log.height) < chance
    model = make_pipeline(StandardScaler(), LogisticRegression())
    found = values(log.with_columns(reward=clicks * high), candidates, dm(model))
    assert found == pytest.approx([0.7 * high], rel=0.05)
    assert not hasattr(model[-1], "coef_")


def test_a_classifier_survives_a_fold_of_one_class():
    log, candidates = world(requests=40, slots=1)
    log = log.with_columns(reward=pl.col("request") == 0)
    assert 0 < values(log, candidates, dm(LogisticRegression()))[0] < 0.1


def test_no_request_is_predicted_by_a_fit_that_saw_its_user():
    log, candidates = world(requests=400, slots=1)
    user = pl.col("request") // 10
    log = log.with_columns(user=user, x=user.cast(pl.String), reward=(user == 3) * 1.0)
    # A tree that knew the users would reproduce the one who clicks, and the mean of 1/40.
    options = {"estimators": dm(DecisionTreeRegressor()), "context": "x"}
    assert values(log, candidates, **options) == [0]
    assert values(log, candidates, user="none", **options) == pytest.approx([1 / 40])


def test_the_default_finds_what_no_sum_of_effects_can():
    log, candidates = world(requests=2_000, slots=1)
    log = log.with_columns(reward=(pl.col("reward") - 0.5) * pl.col("x").sign())
    personal = sc.top(lambda rows: rows["quality"] * rows["x"].sign())
    found = values(log, candidates, [dm(None), dm(Ridge())], personal, context="x")
    assert found == pytest.approx([0.5, 0], abs=0.05)


def test_the_default_finds_the_effect_of_a_pair_of_slots():
    log, candidates = world(requests=150)
    pair = (pl.col("item").first() == 3) & (pl.col("item").last() == 2)
    log = log.with_columns(slate_reward=pair.over("request")).drop("reward")
    assert values(log, candidates) == pytest.approx([1], abs=0.05)


def test_drawn_slates_agree_with_the_exact_mean(monkeypatch):
    log, candidates = world(items=5, noise=0.1)
    log = log.filter((pl.col("slot") == 0) | (pl.col("request") % 3 > 0))
    # Lists differ in length: odd requests are offered the last item only if they showed it.
    kept = (pl.col("item") < 4) | (pl.col("request") % 2 == 0) | pl.col("slot").is_not_null()
    candidates = (
        candidates.join(log.select("request").unique(), how="cross")
        .join(log.select("request", "item", "slot"), on=["request", "item"], how="left")
        .filter(kept)
        .drop("slot")
    )
    job = log, candidates, dm(Ridge()), "softmax(quality, temperature=0.3, epsilon=0.2)"
    exact = values(*job)
    monkeypatch.setattr(SlateModel, "is_exact", False)
    assert values(*job) == pytest.approx(exact, abs=0.01)  # 2.5 errors of the draws
    assert values(*job) != pytest.approx(exact, abs=1e-12)


def test_the_default_learns_each_querys_own_best_item():
    log, candidates = world(requests=3_000, items=8, slots=1)
    query = pl.col("request") % 100
    log = log.with_columns(x=pl.format("q{}", query), reward=(pl.col("item") == query % 8) * 1.0)
    log = log.with_columns(pl.col("reward") + np.random.default_rng(0).normal(0, 0.1, log.height))
    best = sc.top(lambda rows: 1.0 * (rows["x"].str.slice(1).cast(int) % 8 == rows["item"]))
    assert values(log, candidates, policy=best, context="x") == pytest.approx([1], abs=0.12)


def test_slates_of_different_lengths_share_a_model():
    log, candidates = world()
    log = whole(log.filter((pl.col("slot") == 0) | (pl.col("request") % 2 == 0)))
    assert values(log, candidates) == pytest.approx([(1 + BEST) / 2], abs=0.01)


def test_a_row_that_stands_alone_is_predicted_in_its_slot():
    log, candidates = world()
    log = log.filter((pl.col("slot") == 1) | (pl.col("request") < 100))
    found = values(log, candidates, request="none", context="x")
    assert found == pytest.approx([(1 + 3 * (2 / 3) / 2) / 4], abs=0.01)


@pytest.mark.parametrize("level", [lambda log: log, whole], ids=["item", "slate"])
def test_results_follow_the_unit_and_ignore_order_and_batches(level, monkeypatch):
    log, candidates = world(requests=400, items=40, noise=0.3)
    options = {"estimators": ["dm", "dr"], "policy": "softmax(quality)", "context": "x"}
    plain = np.array(values(level(log), candidates, **options))
    monkeypatch.setattr(local, "BATCH_ROWS", 150)
    log = level(log.with_columns(pl.col("reward") * 1e6)).sample(fraction=1, shuffle=True, seed=1)
    assert values(log, candidates.reverse(), **options) == pytest.approx(plain * 1e6, rel=1e-7)


def test_blank_and_unseen_features_are_predicted():
    log, candidates = world(requests=150, items=5)
    log = log.filter(pl.col("item").max().over("request") < 4)
    log = log.with_columns(x=pl.when(pl.col("x") > 0).then("x"))
    candidates = candidates.with_columns(
        genre=pl.Series(["a", None, "a", "b", "new"]), size=pl.Series([1.0, 2, None, 1, None])
    )
    found = values(log, candidates, [dm(None), dm(Ridge())], context="x")
    assert all(0.7 < value < 1.5 for value in found)


@pytest.mark.parametrize("level", [lambda log: log, whole], ids=["item", "slate"])
def test_a_catalogue_of_100_000_items_is_valued_by_its_features(level):
    log, candidates = world(requests=1_000, items=100_000)
    policy = "softmax(quality, temperature=0.2)"
    mean = np.average(candidates["quality"], weights=np.exp(candidates["quality"].to_numpy() / 0.2))
    found = values(level(log), candidates, policy=policy, context="x")
    assert found == pytest.approx([1.5 * mean], rel=0.03)


def test_one_fit_serves_every_policy_and_estimator(monkeypatch):
    fits, fit = [], SlateModel.of
    monkeypatch.setattr(SlateModel, "of", lambda *args: fits.append(1) or fit(*args))
    log, candidates = world(requests=50)
    policies, estimators = {"a": "top(quality)", "b": "uniform"}, ["dm", "dr", "cascade-dr"]
    sc.evaluate(log, policies, candidates=candidates, logger="uniform", estimators=estimators)
    assert len(fits) == 1


def test_two_objects_of_one_class_stay_apart():
    models = [DummyRegressor(strategy="constant", constant=c) for c in (1, 2)]
    assert values(*world(requests=30), [dm(model) for model in models]) == pytest.approx([2, 4])


def test_a_random_model_follows_the_seed():
    job = *world(requests=60, noise=1), dm(ExtraTreesRegressor(2))
    first, again, other = (values(*job, context="x", seed=seed) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("model", [None, "mlp", LinearRegression()])
@pytest.mark.parametrize("level", [lambda log: log, whole], ids=["item", "slate"])
def test_a_log_with_empty_folds_is_evaluated(model, level):
    log, candidates = world(requests=4)
    assert np.isfinite(values(level(log), candidates, dm(model))).all()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("dr(model=forest)", "must be one of"),
        ("dr(model=mlp, predictions=quality)", "Keep one"),
        ("dr(predictions=absent)", "no column 'absent'"),
        (dm(Ridge), "not its class"),
        (dm(LogisticRegression()), "more than 32 values"),
        (dm(KNeighborsRegressor(500)), "failed on a fold"),
    ],
)
def test_an_unusable_model_is_refused(spec, message):
    with pytest.raises(InputError, match=message):
        values(*world(requests=40, noise=1), spec)


def test_a_classifier_without_probabilities_is_refused():
    with pytest.raises(InputError, match="without predict_proba"):
        values(*world(requests=40), dm(LinearSVC()))


def test_one_user_is_too_few():
    log, candidates = world(requests=20)
    with pytest.raises(InputError, match="too few users"):
        values(log.with_columns(user=1), candidates)


def test_a_model_needs_the_policy_on_every_candidate():
    log, candidates = world(requests=20, slots=1)
    log = log.with_columns(propensity=0.25, p=0.5)
    with pytest.raises(InputError, match="candidates=FILE"):
        sc.evaluate(log, {"u": "uniform(4)"}, estimators="dr")
    with pytest.raises(InputError, match=r"every candidate(?s:.*)snips"):
        sc.evaluate(log, ["p"], candidates=candidates, estimators="dr")


def test_a_share_of_the_requests_gives_about_the_same_error(monkeypatch):
    log, candidates = world(requests=3_000, items=12, slots=3, noise=0.5)
    job = partial(sc.evaluate, whole(log), "top(quality)", candidates=candidates, logger="uniform")
    every = job(context="x").estimates[0]
    monkeypatch.setattr("slatecast.models.rewards.model._FOLLOWED", 3_000)
    some = job(context="x").estimates[0]
    assert some.high - some.low == pytest.approx(every.high - every.low, rel=0.05)
    assert some.high != every.high


@pytest.mark.parametrize("level", [lambda log: log, whole], ids=["item", "slate"])
def test_the_cost_of_repeating_a_category_is_learned(level):
    log, candidates = world(requests=1_500, items=60, slots=4, noise=0.2)
    shown = np.random.default_rng(1).random((1_500, 60)).argsort(axis=1)[:, :4].ravel()
    alike = pl.len().over("request", pl.col("item") // 4) - 1
    noise = np.random.default_rng(2).normal(0, 0.2, log.height)
    log = log.with_columns(item=shown).with_columns(reward=1 - 0.2 * alike + noise)
    candidates = candidates.with_columns(genre=(pl.col("item") // 4).cast(pl.String))
    # The best four are of one genre, which the log hardly ever shows.
    assert values(level(log), candidates) == pytest.approx([4 * (1 - 0.2 * 3)], abs=0.5)
