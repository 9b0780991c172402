"""What the log hides: items that are hardly shown, one bad slot, and items that interact."""

import numpy as np
import polars as pl
import pytest
from inference.worlds import Z, draw, softmax

import slatecast as sc


def codes(result):
    return [warning.code for warning in result.warnings]


@pytest.mark.parametrize(
    "spec", ["dr(predictions=guess)", "dm(predictions=guess)", "beta-ips", "pi-cv"]
)
def test_what_is_credited_to_an_unseen_item_may_be_wrong(spec):
    """Each item is logged, and rewarded, in exact proportion. The last is never shown."""
    logger, policy = np.array([0.98, 0.02, 0]), np.array([0.92, 0.04, 0.04])
    items = np.repeat([0, 1], [49_000, 1_000])
    rewards = np.append(np.arange(49_000) < 980, np.arange(1_000) < 600)
    offered = {"item": range(3), "propensity": logger, "new": policy, "guess": [0.02, 0.6, 0.6]}
    log = pl.DataFrame({"request": range(len(items)), "item": items, "reward": rewards})
    (new,) = sc.evaluate(log, ["new"], candidates=pl.DataFrame(offered), estimators=spec).estimates
    truth = policy @ [0.02, 0.6, 0]
    assert new.value > truth + 0.01
    assert new.low < truth


def test_heavy_weights_may_hide_an_item_that_the_mean_weight_cannot_show():
    logger, policy = np.append(softmax(-4), 0), np.append(0.97 * softmax(2), 0.03)
    rate, covered, worse = np.append(0.02 - 0.01 * Z, 0.5), 0, 0
    for rng in map(np.random.default_rng, range(30)):
        items = rng.choice(len(rate), 20_000, p=logger)
        log = {"propensity": logger[items], "new": policy[items]}
        log["reward"] = rng.random(len(items)) < rate[items]
        result = sc.evaluate(pl.DataFrame(log), ["new"])
        covered += result.estimates[0].high > policy @ rate
        worse += result.decision.verdicts["new"] == "worse"
    assert covered >= 27
    assert worse <= 1


def test_a_model_does_not_rule_out_such_an_item():
    logger, policy = np.append(softmax(-4.2), 0) + 1e-9, np.append(0.95 * softmax(2), 0.05)
    rng = np.random.default_rng(0)
    items = rng.choice(20, 20_000, p=softmax(-4.2))
    log = pl.DataFrame(
        {"request": range(20_000), "item": items, "reward": rng.random(20_000) < 0.02}
    )
    offered = pl.DataFrame({"item": range(21), "propensity": logger, "new": policy})
    (new,) = sc.evaluate(log, ["new"], candidates=offered).estimates
    assert new.method == "reward model"
    assert new.high > 0.95 * 0.02 + 0.05 * 0.4


@pytest.mark.parametrize("meaning", [None, "conditional"])
def test_a_model_does_not_speak_for_items_that_were_never_shown(meaning):
    """Clicks rise with x as far as the logger goes, and are rare beyond."""
    rng, rate = np.random.default_rng(0), np.where(Z < 0.5, 0.1 + 0.8 * Z, 0.02)
    items = np.argsort(25 * Z - rng.gumbel(size=(3_000, 20)))[:, : 2 if meaning else 1]
    logger = softmax(-25)[items]
    log = dict(zip(("request", "slot"), np.indices(items.shape), strict=True))
    log |= {"item": items, "reward": rng.random(items.shape) < rate[items]}
    log["propensity"] = logger / (1 - logger.cumsum(axis=1) + logger)
    result = sc.evaluate(
        pl.DataFrame({name: column.ravel() for name, column in log.items()}),
        ["new"],
        candidates=pl.DataFrame({"item": range(20), "x": Z, "new": softmax(12)}),
        propensities=meaning,
        features="x",
    )
    (found,) = result.estimates
    assert found.method == ("click model" if meaning else "reward model")
    assert found.never_shown > 0.9 if meaning else found.low < 0.02
    assert result.decision.verdicts == {"new": "unsupported"}


def test_a_huge_mean_weight_shows_wrong_probabilities_even_beside_a_model():
    logger = np.append(np.full(19, (1 - 1e-8) / 19), 1e-8)
    log = draw(0).drop("propensity").filter((pl.col("item") < 19) | (pl.col("request") == 0))
    log[0, "item"] = 19
    offered = pl.DataFrame({"item": range(20), "propensity": logger, "new": 0.05})
    result = sc.evaluate(log, ["new"], candidates=offered)
    assert result.estimates[0].method == "reward model"
    assert result.decision.verdicts == {"new": "unsupported"}
    assert any("probabilities are wrong. Check" in w.message for w in result.warnings)


def test_one_unlucky_slot_of_many_leaves_a_policy_supported():
    logs = (draw(seed, -7, slots=8, new=3) for seed in range(10))
    results = [sc.evaluate(log, ["new"], propensities="independent") for log in logs]
    unlucky = [result for result in results if result.estimates[0].ess < 10]
    # Such weights hardly check that items do not compete, so the interval allows for that.
    assert {result.decision.verdicts["new"] for result in unlucky} <= {"better", "unclear"}
    truth = 8 * (softmax(3) - softmax(-7)) @ (0.1 + 0.3 * Z)
    assert sum(r.estimates[0].lift_low < truth < r.estimates[0].lift_high for r in unlucky) >= 8


def in_first_slot(log, new):
    return log.with_columns(new=pl.when(pl.col("slot") == 1).then(new).otherwise("propensity"))


def test_sound_slots_do_not_hide_a_collapsed_one(monkeypatch):
    monkeypatch.setattr("slatecast.engines.local.BATCH_ROWS", 3_000)
    log = in_first_slot(draw(0, -7, slots=8, new=9), "new")
    result = sc.evaluate(
        log, ["new"], propensities="independent", estimators="slot-ips", by="country", by_slot=True
    )

    def ess(rows):
        weights = rows.filter(slot=1).select(pl.col("new") / pl.col("propensity")).to_numpy()
        return pytest.approx(weights.sum() ** 2 / (weights**2).sum())

    assert result.estimates[0].ess == ess(log)
    assert result.segments[0].estimates[0].ess == ess(log.filter(country="de"))
    assert result.decision.verdicts == {"new": "unsupported"}
    (slot,) = (w.message for w in result.warnings if w.code == "collapsed-slot")
    assert "1 of 8 slots: '1'" in slot


def test_a_surplus_in_one_slot_does_not_make_up_for_a_lack_in_another():
    log = draw(0, slots=2).with_columns(new=pl.col("propensity") * (0.4 + 0.4 * pl.col("slot")))
    (new,) = sc.evaluate(log, ["new"], propensities="independent", estimators="slot-ips").estimates
    assert (new.mean_weight, new.missing_weight) == pytest.approx((1, 0.1))


def test_a_collapsed_segment_is_named():
    log = draw(0, new=0.5)
    assert codes(sc.evaluate(log, ["new"], by="country", by_slot=True)) == []
    log = log.with_columns(pl.col("new") * ((pl.col("country") != "jp") | (pl.col("request") < 9)))
    warnings = {w.code: w.message for w in sc.evaluate(log, ["new"], by="country").warnings}
    assert "1 of 3 segments: 'country = jp'" in warnings["collapsed-segment"]


def pairs(spec, requests, favoured, same=0.1, seed=0):
    """Two slots earn less when they show the same item. Returns the result and the truth."""
    rng = np.random.default_rng(seed)
    items, policy = (
        rng.integers(0, 3, (requests, 2)),
        np.array([favoured, *[(1 - favoured) / 2] * 2]),
    )
    rewards = rng.random(requests) < np.where(items[:, 0] == items[:, 1], same, 0.4)
    request, slot = np.indices(items.shape)
    log = {"request": request, "slot": slot + 1, "item": items, "slate_reward": rewards[request]}
    offered = pl.DataFrame({"item": range(3), "propensity": 1 / 3, "new": policy, "guess": 0.15})
    result = sc.evaluate(
        pl.DataFrame({name: column.ravel() for name, column in log.items()}),
        ["new"],
        candidates=offered.join(pl.DataFrame({"slot": [1, 2]}), how="cross"),
        estimators=spec,
    )
    return result, 0.4 - (0.4 - same) * policy @ policy


@pytest.mark.parametrize(
    "spec",
    ["lips(by=top(item))", "lips-dr(by=top(item), predictions=guess)", "dm(predictions=guess)"],
)
@pytest.mark.parametrize(
    "world", [(20_000, 0.8), (1_200, 0.95, 0.0)], ids=["that hold up", "that refute"]
)
def test_slate_weights_check_a_sum_over_slots(spec, world):
    result, truth = pairs(spec, *world)
    assert result.estimates[0].low < truth < result.estimates[0].value - 0.05
    assert "unchecked-slates" not in codes(result)


def test_an_unchecked_assumption_is_named():
    result, _ = pairs("dm(predictions=guess)", 45, 0.95, same=0.4)
    (warning,) = (w for w in result.warnings if w.code == "unchecked-slates")
    assert "a sum over its slots" in warning.message


@pytest.mark.parametrize("repeats_earn", [False, True])
def test_slate_weights_check_what_the_default_assumes_of_slots(repeats_earn):
    """The policy favours the best items, so it shows more of them twice in a slate."""
    rate, policy = np.linspace(0.1, 0.4, 6), np.exp(np.arange(6)) / np.exp(np.arange(6)).sum()
    shown = 4 * policy if repeats_earn else 1 - (1 - policy) ** 4
    covered = warned = 0
    for rng in map(np.random.default_rng, range(10)):
        items = rng.integers(0, 6, (5_000, 4))
        earns = repeats_earn | ~np.tril(items[:, :, None] == items[:, None], -1).any(axis=2)
        log = dict(zip(("request", "slot"), np.indices(items.shape), strict=True))
        log |= {"reward": rng.random(items.shape) < rate[items] * earns, "new": policy[items]}
        frame = pl.DataFrame({name: column.ravel() for name, column in log.items()})
        result = sc.evaluate(frame, ["new"], logger="uniform(6)", propensities="independent")
        covered += result.estimates[0].low < shown @ rate < result.estimates[0].high
        warned += "items-interact" in codes(result)
    assert covered >= 9
    assert warned <= 1 if repeats_earn else warned >= 9


def long_slates(seed, requests, mean, sharpness):
    """Eight slots of six items, logged uniformly, with a policy for each sharpness."""
    rng, logits = np.random.default_rng(seed), np.outer(sharpness, np.linspace(0, 1, 6))
    policies = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    items = rng.integers(0, 6, (requests, 8))
    log = dict(zip(("request", "slot"), np.indices(items.shape), strict=True))
    rewards = rng.binomial(1, mean(items))
    log["reward" if rewards.shape[1] > 1 else "slate_reward"] = rewards + 0 * items
    log |= {f"p{i}": policy[items] for i, policy in enumerate(policies)}
    frame = pl.DataFrame({name: column.ravel() for name, column in log.items()})
    return sc.evaluate(frame, "p*", logger="uniform(6)", propensities="independent"), policies


@pytest.mark.parametrize(("requests", "whole"), [(2_000, False), (10_000, True)])
def test_pairs_of_slots_show_what_slate_weights_are_too_heavy_for(requests, whole):
    """Repeats earn nothing. Slot by slot the policy looks far better, and it is worse."""
    rate = np.linspace(0.1, 0.4, 6) / (4 if whole else 1)

    def mean(items):
        earned = rate[items] * ~np.tril(items[:, :, None] == items[:, None], -1).any(axis=2)
        return earned.sum(axis=1, keepdims=True) if whole else earned

    for seed in range(8):
        result, (policy,) = long_slates(seed, requests, mean, [4])
        assert result.estimates[0].low < (1 - (1 - policy) ** 8) @ rate < result.estimates[0].high
        assert result.decision.winner is None


def test_rivals_in_a_ranking_win_nothing():
    """Items share a fixed total, so no policy gains."""
    policy, won = np.exp(np.arange(6)) / np.exp(np.arange(6)).sum(), 0
    for rng in map(np.random.default_rng, range(20)):
        items = rng.integers(0, 6, (5_000, 4))
        appeal = 0.1 + 0.06 * items
        log = dict(zip(("request", "slot"), np.indices(items.shape), strict=True))
        log["reward"] = rng.binomial(1, appeal / appeal.sum(axis=1, keepdims=True))
        log |= {"propensity": 0 * appeal + 1 / 6, "new": policy[items]}
        frame = pl.DataFrame({name: column.ravel() for name, column in log.items()})
        won += sc.evaluate(frame, "new", propensities="conditional").decision.winner is not None
    assert won <= 1


def test_twelve_heavy_policies_seldom_refute_a_true_assumption():
    def mean(items):
        return 0.005 + 0.01 * items

    results = [long_slates(seed, 2_000, mean, np.linspace(1, 3, 12))[0] for seed in range(30)]
    assert sum("items-interact" in codes(result) for result in results) <= 1


def test_weight_that_never_turned_up_refutes_nothing():
    """The log lacks the slates of three best items, which are a third of the policy."""
    rng, policy = np.random.default_rng(0), np.array([0.3, 0.7])
    items = rng.binomial(1, 0.1, (3_000, 3))
    items = items[items.sum(axis=1) < 3]
    log = dict(zip(("request", "slot"), np.indices(items.shape), strict=True))
    log |= {"reward": rng.normal(items, 0.1), "propensity": 0.9 - 0.8 * items, "new": policy[items]}
    frame = pl.DataFrame({name: column.ravel() for name, column in log.items()})
    result = sc.evaluate(frame, ["new"], propensities="independent")
    assert result.estimates[0].low < 2.1 < result.estimates[0].high
    assert "items-interact" not in codes(result)


def test_documents_that_are_each_shown_once_do_not_err_together():
    rng, shape = np.random.default_rng(0), (2_000, 20)
    relevance, (request, place) = rng.normal(size=shape), np.indices(shape)
    scores = {"old": relevance + rng.normal(size=shape), "new": rng.normal(relevance, 0.4)}
    rate, offered = 0.4 / (1 + np.exp(2 - 1.5 * relevance)), {"request": request}
    offered |= {"item": 20 * request + place, **scores}
    shown = np.argsort(-scores["old"] - rng.gumbel(size=shape))[:, :3]
    log = {"request": request[:, :3], "slot": place[:, :3], "item": 20 * request[:, :3] + shown}
    log["reward"] = rng.binomial(1, np.take_along_axis(rate, shown, axis=1))
    log, offered = (pl.DataFrame({k: v.ravel() for k, v in t.items()}) for t in (log, offered))
    (new,) = sc.evaluate(log, ["top(new)"], candidates=offered, logger="softmax(old)").estimates
    truth = np.take_along_axis(rate, np.argsort(-scores["new"])[:, :3], axis=1).sum(axis=1).mean()
    assert new.low < truth < new.high < new.low + 0.2
    assert new.lift_low > 0


def test_slate_weights_check_the_default_model():
    found = [pairs("auto", 3_000, 0.95, same=0.3, seed=seed) for seed in range(12)]
    assert sum(r.estimates[0].low < truth < r.estimates[0].high for r, truth in found) >= 11
