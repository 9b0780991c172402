import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from shelves import shelves

import slatecast as sc
from slatecast.data.grouping import join, row_values, spill
from slatecast.simulate import shop
from slatecast.simulate.training_world import home_page

OPTIONS = {"propensities": "independent", "context": "x_*", "estimators": "slot-ips"}
FEATURES = ["category", "price"]


@pytest.fixture(scope="module")
def world():
    return shop(requests=3_000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("learned")


@pytest.fixture(scope="module")
def learned(world, folder):
    return sc.learn(world.log, world.candidates, folder, features=FEATURES, **OPTIONS)


def scores(folder):
    return pl.read_parquet(folder / "candidates.parquet")


def test_candidates_keep_their_rows_and_give_the_reported_value(world, learned, folder):
    assert_frame_equal(scores(folder).drop("learned"), world.candidates)
    assert learned.result.decision.winner == "learned"
    assert sc.Result.load(folder / "result.json").estimates == learned.result.estimates
    again = sc.evaluate(world.log, "top(learned)", candidates=scores(folder), **OPTIONS)
    assert again.estimates[0].value == pytest.approx(learned.result.estimates[0].value)


def test_a_users_scores_do_not_depend_on_their_own_rewards(world, learned, folder, tmp_path):
    user = world.log["user"].mode().min()
    flipped = pl.when(pl.col("user") == user).then(1 - pl.col("reward")).otherwise("reward")
    log = world.log.with_columns(reward=flipped)
    sc.learn(log, world.candidates, tmp_path, features=FEATURES, **OPTIONS)
    theirs = world.candidates["request"].is_in(log.filter(user=user)["request"].implode())
    changed = scores(tmp_path)["learned"] != scores(folder)["learned"]
    assert not changed.filter(theirs).any()
    assert changed.mean() > 0.5


def test_the_saved_model_is_out_of_fold_on_its_own_log(world, learned, folder):
    policy = {"model": sc.top(sc.Model.load(folder))}
    result = sc.evaluate(world.log, policy, candidates=world.candidates, **OPTIONS)
    assert result.estimates[0].value == pytest.approx(learned.result.estimates[0].value)


def test_new_items_are_scored_by_their_features(learned):
    new = {"item": ["spade", "wok"], "category": ["garden", "kitchen"], "price": [19, 19]}
    for viewed, best in (("garden", 0), ("kitchen", 1)):
        frame = pl.DataFrame(new).with_columns(x_viewed=pl.lit(viewed), x_budget=pl.lit("low"))
        assert learned.model(frame).argmax() == best
    with pytest.raises(sc.InputError, match="x_budget"):
        learned.model(frame.drop("x_budget"))


def test_score_repeats_the_column_from_text_files(cli, world, learned, folder, tmp_path):
    world.candidates.write_csv(candidates := tmp_path / "candidates.csv")
    world.log.write_csv(log := tmp_path / "log.csv")
    out = tmp_path / "scored.parquet"
    run = cli("score", folder, "--candidates", candidates, "--requests", log, "-o", out)
    assert run.status == 0, run.err
    assert_frame_equal(pl.read_parquet(out), scores(folder), check_dtypes=False)


def test_the_model_depends_on_neither_row_order_nor_the_rewards_unit(world, learned):
    log, candidates = (
        t.sample(fraction=1, shuffle=True, seed=0) for t in (world.log, world.candidates)
    )
    options = {"propensities": "independent", "context": "x_*", "features": FEATURES}
    model = sc.train(log, candidates, reward="reward * 1000 - 5", **options)
    assert np.array_equal(model.coefficients, learned.model.coefficients)


def test_a_log_without_requests_is_written_with_ids(cli, tmp_path):
    world = shelves(requests=1_500, slots=1, choices=4)
    world.log.drop("request", "slot").write_csv(log := tmp_path / "log.csv")
    world.options["candidates"].drop("slot").write_csv(items := tmp_path / "items.csv")
    out, common = tmp_path / "model", ["--estimator", "snips", "--json", "-"]
    said = cli("learn", log, "--candidates", items, "--context", "x_*", "-o", out, *common).json
    files = out / "log.parquet", "--candidates", out / "candidates.parquet"
    again = cli("evaluate", *files, "--policy", "learned=top(learned)", *common).json
    assert scores(out).height == 1_500 * 4
    assert again["estimates"] == said["estimates"]


@pytest.mark.parametrize("slate_reward", [False, True])
def test_weights_undo_a_bias_that_the_model_cannot_see(slate_reward):
    world = shelves(requests=6_000, slate_reward=slate_reward, world_seed=3)
    truths = shelves(requests=6_000, slate_reward=slate_reward, world_seed=3, revealed=True)
    raw, debiased, best = (
        world.value(sc.train(each.log, method=method, **each.options))
        for each, method in ((world, "unweighted"), (world, "regression"), (truths, "unweighted"))
    )
    assert debiased - raw > (best - raw) / 4 > 0.005


@pytest.mark.parametrize(
    ("method", "draw"),
    [
        ("ncis", lambda: shelves(requests=4_000, world_seed=3)),
        ("pi", lambda: shelves(requests=4_000, world_seed=3, slate_reward=True)),
        ("dr", lambda: home_page(requests=3_000, cards=10, slots=3, tastes=False)),
    ],
)
def test_climbing_an_estimate_learns_a_good_policy(method, draw):
    world = draw()
    climbed, regressed = (
        sc.train(world.log, method=m, **world.options) for m in (method, "regression")
    )
    shuffle = world.value(lambda frame: np.zeros(len(frame)))
    assert not np.allclose(climbed.coefficients, regressed.coefficients, atol=0.01)
    assert world.value(climbed) - shuffle > 0.85 * (world.value(regressed) - shuffle)


def test_noise_gives_flat_scores_and_says_so(world, tmp_path):
    noise = np.random.default_rng(0).random(world.log.height) < 0.2
    result = sc.learn(
        world.log.with_columns(reward=noise), world.candidates, tmp_path, **OPTIONS
    ).result
    assert result.warnings[0].code == "no-signal"
    assert result.decision.winner is None
    assert scores(tmp_path)["learned"].n_unique() == 1


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"propensity": 1.0}, "no exploration"),
        ({"reward": pl.col("reward") * (pl.col("request") < 30)}, "too few rewards"),
        ({"user": pl.col("user") % 3}, "too few users"),
    ],
)
def test_a_log_that_cannot_teach_gets_a_message_and_no_files(world, tmp_path, change, said):
    with pytest.raises(sc.InputError, match=said):
        sc.learn(world.log.with_columns(**change), world.candidates, tmp_path / "new", **OPTIONS)
    assert list(tmp_path.iterdir()) == []


def test_inputs_and_columns_are_never_replaced(world, learned, folder, tmp_path):
    with pytest.raises(sc.InputError, match="column="):
        sc.learn(world.log, folder / "candidates.parquet", tmp_path, **OPTIONS)
    with pytest.raises(sc.InputError, match="one of the inputs"):
        sc.learn(world.log, folder / "candidates.parquet", folder, column="again", **OPTIONS)


def test_a_damaged_model_is_refused(learned, folder, tmp_path):
    (tmp_path / "model.npz").write_bytes((folder / "model.npz").read_bytes()[:-500])
    with pytest.raises(sc.InputError, match="damaged"):
        sc.Model.load(tmp_path)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("ids", [pl.Int64, pl.String])
def test_scores_are_the_same_where_contexts_are_too_many_to_hold(
    shared, ids, world, learned, tmp_path, monkeypatch
):
    log, each = (table.filter(pl.col("request") <= 400) for table in (world.log, world.candidates))
    log = log.sample(fraction=1, shuffle=True, seed=0).cast({"request": ids})
    offered = each.unique("item").drop("request") if shared else each
    sc.score(learned.model, offered, tmp_path / "held.parquet", requests=log)
    monkeypatch.setattr(join, "HELD_CELLS", 0)
    monkeypatch.setattr(row_values, "WINDOW_ROWS", 300)
    monkeypatch.setattr(spill, "PART_CELLS", 1_500)
    sc.score(learned.model, offered, tmp_path / "dealt.parquet", requests=log)
    held, dealt = (pl.read_parquet(tmp_path / f"{name}.parquet") for name in ("held", "dealt"))
    assert_frame_equal(dealt, held)
    firsts = (log if shared else offered)["request"].unique(maintain_order=True)
    assert held["request"].unique(maintain_order=True).equals(firsts)
    with pytest.raises(sc.InputError, match="missing from `requests=`"):
        sc.score(learned.model, each, tmp_path / "none.csv", requests=log.head(99))
