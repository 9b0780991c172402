"""`weights` and `learn` on rankings, where a click model takes the place of propensities."""

import shlex

import lightgbm
import numpy as np
import polars as pl
import pytest
from polars import col
from polars.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import slatecast as sc
from slatecast.simulate import search

CURVE, APPEAL = np.array([1, 0.5, 0.25]), np.array([0.2, 0.6, 0.4])


def three_items(curve, requests=30_000):
    """Production mostly puts the worst item first."""
    rng = np.random.default_rng(0)
    items = np.array([[0, 2, 1], [1, 0, 2], [2, 1, 0]])[rng.choice(3, requests, p=[0.8, 0.1, 0.1])]
    clicks = rng.random(items.shape) < APPEAL[items] * curve
    request, slot = np.indices(items.shape)
    columns = {"request": request, "slot": slot, "item": items, "reward": 1.0 * clicks}
    return pl.DataFrame({name: values.ravel() for name, values in columns.items()})


@pytest.mark.parametrize("given", [{}, {"position_bias": CURVE.tolist()}])
def test_weighted_clicks_and_targets_are_far_nearer_to_appeal_than_raw_clicks(given):
    log = three_items(CURVE)
    weighted = sc.weights(log, logger="unknown", **given)
    assert_frame_equal(weighted.drop("debiased_reward", "weight"), log)
    assert weighted["weight"].mean() == pytest.approx(1)
    rate = (col("weight") * col("reward")).sum() / col("weight").sum()
    means = weighted.group_by("item").agg(col("reward", "debiased_reward").mean(), rate=rate)
    raw, *corrected = (x / x.sum() for x in means.sort("item").drop("item").to_numpy().T)
    truth = APPEAL / APPEAL.sum()
    for shares in corrected:
        assert np.abs(shares - truth).max() < np.abs(raw - truth).max() / 3


def test_a_log_without_position_bias_is_left_alone():
    weighted = sc.weights(three_items(np.ones(3), 5_000), logger="unknown")
    assert weighted["weight"].to_numpy() == pytest.approx(1, abs=0.02)
    assert weighted["debiased_reward"].to_numpy() == pytest.approx(weighted["reward"], abs=0.02)


def test_an_item_that_is_seldom_shown_counts_for_more():
    log = three_items(np.ones(3), 10_000)
    rare = (col("item") == 2) & (col("request") % 4 == 0)
    log = log.with_columns(item=pl.when(rare).then(3).otherwise("item"))
    totals = sc.weights(log, logger="unknown").group_by("item").agg(pl.sum("weight")).sort("item")
    assert totals["weight"][3] / totals["weight"][2] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("change", "options", "said"),
    [
        ({"reward": col("reward") - 0.5}, {}, "a click model needs"),
        ({"debiased_reward": 0}, {}, "target="),
        ({}, {"policy": "uniform(3)"}, "leave out `policy=`"),
    ],
)
def test_weights_refuse_what_a_click_model_cannot_do(change, options, said):
    with pytest.raises(sc.InputError, match=said):
        sc.weights(three_items(CURVE, 200).with_columns(**change), logger="unknown", **options)


@pytest.fixture(scope="module")
def world():
    return search(3_000, users="position", bias=3, unseen=300, world_seed=5)


def options(world):
    return {"logger": "unknown", "features": world.features}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("learned")


@pytest.fixture(scope="module")
def learned(world, folder):
    return sc.learn(world.log, world.candidates, folder, model="trees", **options(world))


def beats_production(world, model):
    unseen = world.unseen
    production = unseen.value(unseen.candidates["release_1"].to_numpy())
    return unseen.value(model(unseen.candidates)) > production


def test_it_beats_production_on_new_queries_and_says_by_how_much_on_old_ones(world, learned):
    assert beats_production(world, learned.model)
    truth = world.seen.value(learned.model(world.seen.candidates))
    found = learned.result.estimates[0]
    assert learned.result.decision.winner == "learned"
    assert found.low < truth < found.high


def test_the_saved_trees_and_memory_score_the_same_and_out_of_fold(world, learned, folder):
    saved = sc.Model.load(folder)
    assert all(saved.trees)
    assert saved.memory
    scored = pl.read_parquet(folder / "candidates.parquet")
    assert saved(scored) == pytest.approx(scored["learned"].to_numpy(), abs=1e-5)
    policy = {"learned": sc.top(saved)}
    result = sc.evaluate(world.log, policy, candidates=world.candidates, **options(world))
    assert result.estimates[0].lift == pytest.approx(learned.result.estimates[0].lift, abs=1e-3)


def test_a_folds_scores_owe_nothing_to_its_own_clicks_or_to_row_order(world, learned):
    is_own = pl.Series(learned.model.fold_of(world.log["request"]) == 0)
    log = world.log.with_columns(reward=pl.when(is_own).then(col("slot") // 8).otherwise("reward"))
    log = log.sample(fraction=1, shuffle=True, seed=0)
    model = sc.train(log, world.candidates.reverse(), model="trees", **options(world))
    for is_same, requests in ((True, is_own), (False, ~is_own)):
        asked = world.candidates.with_columns(request=world.log["request"].filter(requests)[0])
        assert np.allclose(model(asked), learned.model(asked), atol=1e-4) == is_same


@pytest.mark.parametrize(
    "own",
    [
        lightgbm.LGBMRanker(n_estimators=20, num_leaves=8, n_jobs=1, verbosity=-1),
        make_pipeline(StandardScaler(), LogisticRegression()),
        RidgeClassifier(),
        KNeighborsRegressor(50),
    ],
    ids=lambda own: type(own).__name__,
)
def test_any_model_can_be_trained_out_of_fold(world, own):
    model = sc.train(world.log, world.candidates, model=own, **options(world))
    assert not hasattr(own, "n_features_in_")
    assert not model.coefficients.any()
    assert beats_production(world, model)


def test_a_model_that_needs_pickle_leaves_no_older_one_beside_its_scores(world, learned, tmp_path):
    learned.model.save(tmp_path / "model.npz")
    for _ in range(2):
        log, own = world.log.head(4_000), LogisticRegression()
        model = sc.learn(log, world.candidates, tmp_path, model=own, **options(world)).model
    assert sorted(path.name for path in tmp_path.iterdir()) == ["candidates.parquet", "result.json"]
    with pytest.raises(sc.InputError, match="without pickle"):
        model.save(tmp_path / "model.npz")


def test_clicks_that_depend_on_the_slot_alone_give_flat_scores(world):
    chances = 0.3 * world.log["slot"].to_numpy() ** -0.7
    log = world.log.with_columns(reward=np.random.default_rng(0).random(len(chances)) < chances)
    assert sc.train(log, world.candidates, **options(world)).flat_folds == 5


def test_the_closing_command_is_short_and_repeats_the_result(cli, world, tmp_path):
    world.log.head(8_000).rename({"query": "asked"}).write_csv(log := tmp_path / "log.csv")
    world.candidates.rename({"query": "asked"}).write_csv(offered := tmp_path / "items.csv")
    flags = "--candidates", offered, "--logger", "unknown", "--query", "asked"
    run = cli("learn", log, *flags, "-o", out := tmp_path / "m")
    assert run.status == 0, run.err
    words = shlex.split(run.out.splitlines()[-1])
    assert len(words) == 4
    again = sc.Result.from_dict(cli(*words[1:], "--json", "-").json)
    assert again.estimates == sc.Result.load(out / "result.json").estimates
    scored = tmp_path / "scored.parquet"
    assert cli("score", out, "--candidates", offered, "--requests", log, "-o", scored).status == 0
    assert_frame_equal(pl.read_parquet(scored), pl.read_parquet(out / "candidates.parquet"))


def test_methods_that_need_propensities_say_so(world):
    with pytest.raises(sc.InputError, match="propensities, which are unknown"):
        sc.train(world.log, world.candidates, method="dr", **options(world))
    raw = sc.train(world.log, world.candidates, method="unweighted", **options(world))
    assert raw.flat_folds == 0
