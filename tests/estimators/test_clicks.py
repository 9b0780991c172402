"""The click model's verdicts, beside the simulator's exact truths."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import slatecast as sc
from slatecast import engines
from slatecast.data.keys import stable_hash
from slatecast.models.clicks import budget, learner, placements, training
from slatecast.simulate import search

world = cache(search)


def evaluate(made, log=None, policies=None, **options):
    options = {"candidates": made.candidates, "logger": made.logger} | options
    log = made.log if log is None else log
    return sc.evaluate(log, policies or made.policies, context=made.context, **options)


def errors(made, result):
    """Each lift's error, and its interval's half-width."""
    lifts = {name: value - made.truth["production"] for name, value in made.truth.items()}
    found = [(e.lift - lifts[e.policy], (e.lift_high - e.lift_low) / 2) for e in result.estimates]
    return np.abs(found).T


def ab_width(made):
    earned = made.log.group_by("request").agg(pl.col("reward").sum())["reward"]
    return 1.96 * 2 * earned.std() / len(earned) ** 0.5


@pytest.mark.parametrize(
    "options",
    [
        {"users": "cascade", "unlogged": True},
        {"users": "choice"},
        {"users": "trust", "devices": True, "revenue": True},
    ],
    ids=str,
)
def test_releases_give_intervals_narrower_than_an_a_b_test_s(options):
    made = world(world_seed=7, **options)
    missed, widths = errors(made, result := evaluate(made))
    assert (missed < widths).sum() >= 7
    assert np.median(widths) < ab_width(made)
    assert result.decision.winner is not None
    assert made.truth[result.decision.winner] > made.truth["production"]


def test_heavy_weights_give_way_to_the_click_model_and_mild_ones_do_not():
    made = world(3_000, logger="softmax")
    near = "softmax(release_1, temperature=0.32)"
    result = evaluate(made, policies={"far": "top(ranker_7)", "near": near})
    far, near = result.estimates
    assert [each.method.startswith("click model") for each in (far, near)] == [True, False]
    assert far.low < made.truth["ranker_7"] < far.high


def test_one_order_gives_no_verdict_until_the_curve_is_given():
    made = world(users="position", logger="fixed", unlogged=True, world_seed=3)
    missed, widths = errors(made, result := evaluate(made))
    assert (missed < widths).all()
    assert set(result.decision.verdicts.values()) == {"unsupported"}
    assert "`position_bias=`" in result.decision.summary
    curve = sc.position_bias(world(users="position", world_seed=3).log).curve
    missed, narrower = errors(made, result := evaluate(made, position_bias=curve))
    assert (narrower < widths).all()
    assert "one-order" not in [each.code for each in result.warnings]


def test_a_deterministic_logger_may_be_declared():
    made = world(2_000, logger="fixed")
    declared, unknown = (evaluate(made, logger=of) for of in ("top(release_1)", "unknown"))
    assert declared.table["lift"].to_list() == pytest.approx(unknown.table["lift"], abs=1e-4)


def test_production_itself_has_no_lift():
    result = evaluate(world(2_000, logger="fixed"), policies={"same": "top(release_1)"})
    assert (result.estimates[0].lift, result.estimates[0].never_shown) == (0, 0)
    assert result.decision.verdicts == {"same": "unclear"}


def test_items_that_were_never_shown_are_reported_and_widen_the_interval():
    made = world(3_000)
    result = evaluate(made, policies={"near": "top(release_1)", "far": "top(-release_1)"})
    near, far = result.estimates
    assert near.never_shown < 0.02 < 0.2 < far.never_shown
    assert far.lift_high - far.lift_low > 3 * (near.lift_high - near.lift_low)
    assert [(each.code, each.policy) for each in result.warnings] == [("never-shown", "far")]


def test_neither_the_order_of_rows_nor_a_name_changes_a_number():
    made = world(2_000)
    first = evaluate(made, policies={"a": "top(ranker_1)", "b": "softmax(ranker_2)"})
    shuffled = made.log.sample(fraction=1, shuffle=True, seed=0)
    second = evaluate(made, shuffled, {"y": "softmax(ranker_2)", "z": "top(ranker_1)"})
    columns = "value", "lift_low", "lift_high"
    assert first.table[columns].to_numpy() == pytest.approx(
        second.table[columns].to_numpy()[::-1], abs=1e-6
    )


def test_a_log_larger_than_the_sample_is_still_valued_whole(monkeypatch):
    made = world(users="choice", world_seed=7)
    monkeypatch.setattr(learner, "_MOST_ROWS", 30_000)
    monkeypatch.setattr(placements, "MOST_ROWS", 60_000)
    missed, widths = errors(made, result := evaluate(made))
    assert result.requests == 20_000
    assert (missed < widths).sum() >= 7


@pytest.mark.parametrize("estimator", ["auto", "pbm", "interpol", "click-dr"])
def test_days_add_up_and_a_tally_holds_no_model(tmp_path, estimator):
    made, tally = world(3_000), tmp_path / "tally.npz"
    days = [made.log.filter(pl.col("request") % 2 == day) for day in range(2)]
    options = {"policies": {"new": "top(ranker_7)"}, "estimators": estimator}
    first = evaluate(made, days[0], save_tally=tally, **options)
    both = evaluate(made, days[1], add_to=tally, **options)
    assert (first.requests, both.requests) == (1_500, 3_000)
    assert both.estimates[0].low < made.truth["ranker_7"] < both.estimates[0].high
    assert sc.merge(tally).estimates == both.estimates
    assert tally.stat().st_size < 200_000


def test_segments_and_guardrails_follow():
    made = world(3_000, devices=True, revenue=True)
    result = evaluate(made, reward=["reward > 0", "reward"], by="device")
    assert [each.label for each in result.segments] == ["desktop", "phone"]
    assert len(result.decision.guardrails) == len(made.policies)
    assert "Attention by slot" in result.to_html()


@pytest.mark.parametrize("reward", ["0 * reward", "1 + reward", "-reward"])
def test_rewards_that_are_no_clicks_give_finite_intervals(reward):
    result = evaluate(world(1_000), reward=reward, combine="sum")
    assert result.table["lift_high"].is_finite().all()
    assert (result.table["lift"].abs() < 0.2).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_few_items_that_are_often_clicked_do_not_throw_the_fit(seed):
    rng = np.random.default_rng(100 + seed)
    quality, noise = rng.normal(size=(2, 60))
    chance, score = 1 / (1 + np.exp(1.8 - 0.7 * quality)), quality + noise
    shown = rng.random((8_000, 60)).argsort(axis=1)[:, :3]
    log = {"request": np.arange(8_000).repeat(3), "slot": np.tile(range(3), 8_000)}
    log |= {"item": shown.ravel(), "reward": (rng.random(shown.shape) < chance[shown]).ravel()}
    offered = pl.DataFrame({"item": range(60), "score": score})
    result = sc.evaluate(pl.DataFrame(log), "top(score)", candidates=offered, logger="uniform")
    (found,) = result.estimates
    assert found.low < chance[np.argsort(-score)[:3]].sum() < found.high < found.low + 0.4


def test_a_query_and_an_item_with_each_others_ids_are_two_units(monkeypatch):
    rng, size = np.random.default_rng(0), 400
    shown = {"request": np.arange(size).repeat(2), "slot": np.tile([1, 2], size)}
    shown |= {"query": shown["request"] % 4, "reward": rng.integers(2, size=2 * size)}
    log = pl.DataFrame(shown | {"item": rng.random((size, 4)).argsort()[:, :2].ravel()})
    offered = pl.DataFrame({"query": np.arange(4).repeat(4), "item": np.tile(range(4), 4), "s": 0})
    sizes, train = [], training.train
    monkeypatch.setattr(training, "train", lambda s, *a: sizes.append(len(s.units)) or train(s, *a))
    sc.evaluate(log, "top(s)", candidates=offered, logger="uniform", estimators="click-dr")
    assert sizes == [16]


def test_valuing_a_share_of_the_requests_moves_a_lift_by_little(monkeypatch):
    made = world(users="choice", world_seed=7)
    monkeypatch.setattr(budget, "_MOST_VALUED", 25_000)
    monkeypatch.setattr(budget, "_FEWEST_VALUED", 0)
    some = evaluate(made).table
    # Segments need all of theirs valued.
    every = evaluate(made, made.log.with_columns(half=pl.col("request") % 2), by="half").table
    reach = (every["lift_high"] - every["lift"]).to_numpy()
    moves = np.abs(some["lift"] - every["lift"]).to_numpy() / reach
    assert 0 < moves.max() < 0.3
    assert (some["lift_high"] - some["lift"]).to_numpy() == pytest.approx(reach, rel=0.1)


def test_a_slot_that_an_ad_may_have_filled_is_refused_unless_the_logger_is_known():
    made = world(2_000, logger="fixed")
    lost = made.log.filter((pl.col("slot") != 2) | (pl.col("request") % 2 == 0))
    same = {"same": "top(release_1)"}
    with pytest.raises(sc.InputError, match="such as an ad"):
        evaluate(made, lost, same, logger="unknown")
    [found] = evaluate(made, lost, same, logger="top(release_1)").estimates
    assert found.lift == pytest.approx(0, abs=1e-9)


def test_a_falling_click_rate_is_not_credited_to_the_first_release():
    made = world(users="position", unlogged=True, world_seed=7)
    requests = made.log["request"].max() + 1
    first = pl.col("item").first().over("request")
    timed = made.log.sort("request", "slot").with_columns(order=first.rank("dense").over("query"))
    time = pl.struct("order", "request").rank("dense")
    timed = timed.with_columns(request=time).drop("order")
    luck = np.random.default_rng(0).random(timed.height)
    is_kept = pl.Series(luck) > 0.5 * pl.col("request") / requests
    steady, falling = (
        evaluate(made, log).table
        for log in (timed, timed.with_columns(reward=pl.col("reward") * is_kept))
    )
    moved = falling["lift"] / 0.75 - steady["lift"]
    assert (moved.abs() < (falling["lift_high"] - falling["lift_low"]) / 2).all()


def test_a_near_copy_of_today_s_score_is_no_second_release():
    made = world(3_000, logger="fixed")
    noise = np.random.default_rng(0).normal(0, 0.02, made.candidates.height)
    candidates = made.candidates.select((pl.col("release_1") + noise).alias("a_tweak"), pl.all())
    policies = {"tweak": "top(a_tweak)", "other": "top(ranker_7)"}
    result = evaluate(made, policies=policies, candidates=candidates)
    assert result.decision.verdicts["other"] == "unsupported"


@pytest.mark.parametrize("seed", range(3))
def test_likes_and_dislikes_that_cancel_are_valued_as_gains_less_losses(seed):
    rng, size, curve = np.random.default_rng(seed), 10_000, np.array([1, 0.6, 0.4, 0.3])
    quality, signs = rng.normal(size=(100, 6)), rng.choice([-1, 1], (100, 6))
    appeal, query = 1 / (1 + np.exp(1.5 - quality)), rng.integers(100, size=(size, 1))
    orders = np.argsort(-quality - rng.normal(size=(3, 100, 6)))[..., :4]
    shown, score = orders[rng.integers(3, size=size), query[:, 0]], quality * signs
    reward = (rng.random(shown.shape) < curve * appeal[query, shown]) * signs[query, shown]
    log = {"request": np.arange(size).repeat(4), "query": query.repeat(4)}
    log |= {"slot": np.tile(range(4), size), "item": shown.ravel(), "reward": reward.ravel()}
    offered = {"query": np.arange(100).repeat(6), "item": np.tile(range(6), 100)}
    offered = pl.DataFrame(offered | {"score": score.ravel()})
    result = sc.evaluate(pl.DataFrame(log), "top(score)", candidates=offered, logger="unknown")
    (found,), earned = result.estimates, appeal * signs
    best = np.argsort(-score)[query[:, 0], :4]
    truth = (earned[query, best] - earned[query, shown]).mean(axis=0) @ curve
    assert found.lift_low < truth < found.lift_high < found.lift_low + truth


def test_a_curve_that_the_clicks_contradict_is_refused():
    made = world(2_000, logger="fixed")
    with pytest.raises(sc.InputError, match="gives slot 3 1% of the best slot's attention"):
        evaluate(made, position_bias=[1, 1] + [0.01] * 6)


def test_no_curve_is_read_from_rewards_that_are_never_0():
    log = world(2_000).log.with_columns(reward=pl.col("reward") - 0.01)
    with pytest.raises(sc.InputError, match="hardly any reward is 0"):
        sc.position_bias(log)


def own_lists(users, requests=6_000):
    """No list comes twice. Three releases sort by scores that mean nothing between lists."""
    rng, curve = np.random.default_rng(3), 1 / np.arange(1, 5)
    quality = rng.normal(size=(requests, 7))
    scores = quality + 0.8 * rng.normal(size=(4, requests, 7)) + 2 * rng.normal(size=(requests, 1))
    orders, rows = np.argsort(-scores)[..., :4], np.arange(requests)[:, None]
    shown = orders[rng.integers(3, size=requests), rows[:, 0]]

    def chances(slates):
        appeal = 1 / (1 + np.exp(1.5 - quality[rows, slates]))
        if users == "trust":
            return curve * (0.3 * curve + (1 - 0.3 * curve) * appeal)
        return appeal * np.cumprod(np.c_[np.ones(requests), 0.9 * (1 - appeal[:, :-1])], axis=1)

    luck, chance = rng.random(shown.shape), chances(shown)
    first = np.diff(chance.cumsum(axis=1) > luck[:, :1], axis=1, prepend=False)
    log = {"request": rows.repeat(4), "slot": np.tile(range(4), requests), "item": shown.ravel()}
    log = pl.DataFrame(log | {"reward": (luck < chance if users == "trust" else first).ravel()})
    good = quality + 0.2 * rng.normal(size=quality.shape)
    columns = dict(zip("abcd", scores, strict=True)) | {"good": good}
    offered = {"request": rows.repeat(7), "item": np.tile(range(7), requests)}
    offered = pl.DataFrame(offered | {name: each.ravel() for name, each in columns.items()})
    lifts = {
        name: (chances(np.argsort(-columns[name])[:, :4]) - chance).sum() / requests
        for name in ("good", "d")
    }
    return log, offered, lifts


def evaluate_own(log, offered, **options):
    policies = {name: f"top({name})" for name in ("good", "d")}
    return sc.evaluate(log, policies, candidates=offered, logger="unknown", **options)


@pytest.mark.parametrize("users", ["trust", "cascade"])
def test_lists_that_never_repeat_get_verdicts_from_the_scores_of_their_releases(users):
    log, offered, lifts = own_lists(users)
    result = evaluate_own(log, offered)
    assert result.decision.verdicts == {"good": "better", "d": "unclear"}
    assert all(each.lift_low < lifts[each.policy] < each.lift_high for each in result.estimates)
    unexplained = evaluate_own(log, offered.drop("a"))
    assert "one-order" in [each.code for each in unexplained.warnings]


def test_intervals_allow_for_blind_clicks_where_no_query_repeats():
    made = search(users="trust", personalised=True, world_seed=100_001)
    missed, widths = errors(made, evaluate(made))
    assert (missed < widths).sum() >= 7
    assert np.median(widths) < ab_width(made)


@pytest.fixture
def small_budget(monkeypatch):
    """About 400 of `own_lists` are fitted to, and 200 valued."""
    monkeypatch.setattr(budget, "_MOST_CELLS", 120_000)
    monkeypatch.setattr(budget, "_MOST_VALUED", 2_400)
    monkeypatch.setattr(budget, "_FEWEST_VALUED", 0)


def test_the_sample_owes_nothing_to_the_batches_that_lower_its_ceiling(small_budget, monkeypatch):
    (log, offered, _), sizes, train = own_lists("trust", 3_000), [], training.train
    monkeypatch.setattr(training, "train", lambda s, *a: sizes.append(len(s.page)) or train(s, *a))
    whole = evaluate_own(log, offered)
    monkeypatch.setattr("slatecast.engines.local.BATCH_ROWS", 800)
    parts = evaluate_own(log.reverse(), offered.reverse())
    assert 300 < sizes[0] == sizes[1] < 500
    columns = "value", "lift_low", "lift_high"
    assert parts.table[columns].to_numpy() == pytest.approx(whole.table[columns].to_numpy())
    assert whole.logged.value == pytest.approx(log["reward"].sum() / 3_000)


def test_auto_and_click_dr_do_not_change_each_other_s_lifts(small_budget):
    log, offered, _ = own_lists("trust", 3_000)
    auto, whole, both = (
        evaluate_own(log, offered, estimators=specs).table["lift"].to_list()
        for specs in ("auto", "click-dr", ["auto", "click-dr"])
    )
    assert both == pytest.approx(auto + whole, abs=1e-6)


def test_a_fault_outside_the_sample_is_still_refused(small_budget):
    log, offered, _ = own_lists("trust", 3_000)
    is_last = pl.col("request") == int(stable_hash(pl.int_range(3_000, eager=True)).argmax())
    with pytest.raises(sc.InputError, match="no candidate left"):
        evaluate_own(log, offered.with_columns(good=pl.when(~is_last).then("good")))
    with pytest.raises(sc.InputError, match="an item twice"):
        evaluate_own(log.with_columns(item=pl.when(is_last).then(0).otherwise("item")), offered)


def test_an_unknown_logger_s_log_is_read_once(monkeypatch):
    stages, run = [], engines.run
    monkeypatch.setattr(engines, "run", lambda *a: stages.append(a[2]) or run(*a))
    evaluate(world(2_000))
    assert stages == ["Evaluating"]


def test_columns_that_match_short_lists_by_chance_are_no_releases():
    rng, size = np.random.default_rng(0), 2_000
    quality = rng.normal(size=(size, 2))
    shown = np.argsort(-quality)
    reward = rng.random(shown.shape) < 1 / (1 + np.exp(1 + np.sort(-quality)))
    keys = {"request": np.arange(size).repeat(2), "item": np.tile([0, 1], size)}
    log = pl.DataFrame(
        keys | {"slot": keys["item"], "item": shown.ravel(), "reward": reward.ravel()}
    )
    columns = {
        name: quality.ravel() + 2 * rng.normal(size=2 * size) for name in [*"abcdefg", "good"]
    }
    result = evaluate_own(log, pl.DataFrame(keys | columns))
    assert set(result.decision.verdicts.values()) == {"unsupported"}


@pytest.mark.parametrize("seed", range(3))
def test_rare_clicks_are_not_taken_for_blind_ones(seed):
    rng, size, curve = np.random.default_rng(seed), 10_000, np.arange(1, 6) ** -0.7
    quality, query = rng.normal(size=(50, 20)), rng.integers(50, size=(size, 1))
    appeal, old = 0.02 / (1 + np.exp(1 - quality)), quality + 1.2 * rng.normal(size=(50, 20))
    shown = np.argsort(-old[query[:, 0]] - rng.gumbel(size=(size, 20)))[:, :5]
    reward = rng.random(shown.shape) < curve * appeal[query, shown]
    assert reward.mean() < 0.006
    log = {"request": np.arange(size).repeat(5), "query": query.repeat(5)}
    log |= {"slot": np.tile(range(5), size), "item": shown.ravel(), "reward": reward.ravel()}
    offered = {"query": np.arange(50).repeat(20), "item": np.tile(range(20), 50)}
    offered = pl.DataFrame(offered | {"score": quality.ravel()})
    result = sc.evaluate(pl.DataFrame(log), "top(score)", candidates=offered, logger="unknown")
    best = np.argsort(-quality)[query[:, 0], :5]
    truth = (appeal[query, best] - appeal[query, shown]).mean(axis=0) @ curve
    assert 0 < result.estimates[0].lift_low < truth < result.estimates[0].lift_high
