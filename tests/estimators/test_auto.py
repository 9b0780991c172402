from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import slatecast as sc
from slatecast.estimators.weights import PAIRWISE, SLOT
from slatecast.simulate import playlists

ITEMS = 6
LOGGER = np.array([0.3, 0.25, 0.2, 0.1, 0.1, 0.05])
NEW = np.array([0.05, 0.1, 0.1, 0.2, 0.25, 0.3])


def additive(items):
    """Only the first and the third slot matter."""
    return items[:, 0] / 5 + (items[:, 2] > 3)


def parity(items):
    """No sum of effects of single slots and of pairs makes this."""
    return 1.0 * ((items[:, :3] > 2).sum(axis=1) % 2)


def truth(mean, policy=NEW):
    slates = np.indices([ITEMS] * 3).reshape(3, -1).T
    return policy[slates].prod(axis=1) @ mean(slates)


def draw(requests, mean=additive, slots=8, seed=0):
    rng = np.random.default_rng(seed)
    items = rng.choice(ITEMS, (requests, slots), p=LOGGER)
    request, slot = np.indices(items.shape)
    rewards = rng.normal(mean(items), 0.3)[request]
    columns = {"request": request, "slot": slot, "item": items, "slate_reward": rewards}
    columns |= {"propensity": LOGGER[items], "p_new": NEW[items]}
    return pl.DataFrame({name: column.ravel() for name, column in columns.items()})


def estimate(log, policy="new", logger_in_full=True, **options):
    offered = {"item": range(ITEMS), "new": NEW, "same": LOGGER}
    offered |= {"propensity": LOGGER} if logger_in_full else {}
    candidates = pl.DataFrame(offered).join(log.select("slot").unique(), how="cross")
    return sc.evaluate(log, [policy], candidates=candidates, propensities="independent", **options)


@pytest.mark.parametrize("logger_in_full", [True, False])
def test_a_model_answers_where_slate_weights_collapse(logger_in_full):
    (found,) = estimate(draw(2_000), logger_in_full=logger_in_full).estimates
    assert "reward model" in found.method
    assert found.value == pytest.approx(truth(additive), abs=0.05)
    assert found.low < truth(additive) < found.high < found.low + 0.6


def test_it_becomes_unbiased_weighting_as_the_log_grows():
    small, large = (estimate(draw(n, parity, 3)).estimates[0] for n in (300, 60_000))
    assert "reward model" in small.method
    assert {*large.method.split(" + ")} <= {"snips", "dr"}
    assert large.value == pytest.approx(truth(parity), abs=0.02)
    assert large.low < truth(parity) < large.high
    (biased,) = estimate(draw(60_000, parity, 3), estimators="pi").estimates
    assert abs(biased.value - truth(parity)) > 0.2


@pytest.mark.parametrize("logger_in_full", [True, False])
def test_the_logger_gets_the_logged_mean(logger_in_full):
    result = estimate(draw(500), "same", logger_in_full)
    assert result.estimates[0].value == pytest.approx(result.logged.value)
    assert result.decision.verdicts == {"same": "unclear"}


def test_it_follows_the_unit_of_the_reward():
    log = draw(500)
    plain, scaled = (
        estimate(log.with_columns(pl.col("slate_reward") * unit + 7 * (unit - 1))).estimates[0]
        for unit in (1, 1e6)
    )
    expected = np.array([plain.value, plain.low, plain.high]) * 1e6 + 7 * (1e6 - 1)
    assert [scaled.value, scaled.low, scaled.high] == pytest.approx(expected, abs=100)


def test_the_order_of_the_rows_changes_nothing():
    log = draw(500)
    first, second = (estimate(each).estimates[0] for each in (log, log.reverse()))
    assert (second.value, second.low) == pytest.approx((first.value, first.low), abs=1e-9)


@pytest.mark.parametrize("setting", ["engines.local.BATCH_ROWS", "models.rewards.encoder._SHARED"])
def test_neither_batches_nor_how_candidates_are_encoded_change_anything(setting, monkeypatch):
    page = playlists(requests=600, slots=3, cards=12, shuffled_requests=0)
    offered = page.candidates.select("request", "item", "genre", "score_production", "score_bold")
    offered = offered.with_columns(energy=pl.when(pl.col("item") % 4 > 0).then(pl.col("item") / 7))

    def ends():
        policy, options = page.policies["bold"], {"logger": page.logger, "context": "x_daypart"}
        (found,) = sc.evaluate(page.log, {"bold": policy}, candidates=offered, **options).estimates
        assert "reward model" in found.method
        return found.low, found.value, found.high

    expected = ends()
    monkeypatch.setattr(f"slatecast.{setting}", 500 if setting.endswith("ROWS") else 0)
    assert ends() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("requests", [1, 2, 30])
def test_a_log_too_small_for_a_model_gets_weights(requests):
    (found,) = estimate(draw(requests)).estimates
    assert "model" not in found.method
    assert np.isfinite(found.value)


def test_ragged_slates_keep_their_lengths():
    log = draw(3_000).filter(pl.col("slot") < 3 + pl.col("request") % 6)
    result = estimate(log.with_columns(half=pl.col("request") % 2), by="half")
    for found in [*result.estimates, *(segment.estimates[0] for segment in result.segments)]:
        assert found.value == pytest.approx(truth(additive), abs=0.06)


def test_item_rewards_from_a_ranking():
    page = playlists(requests=1_500, slots=3, cards=20, shuffled_requests=0)
    policies = {name: page.policies[name] for name in ("bold", "cold_start")}
    result = sc.evaluate(page.log, policies, candidates=page.candidates, logger=page.logger)
    for found in result.estimates:
        assert "reward model" in found.method
        assert found.low < page.truth[found.policy] < found.high


@pytest.mark.parametrize(
    ("meaning", "reward"),
    [
        ("independent", "slate_reward"),
        ("conditional", "slate_reward"),
        ("independent", "reward"),
        ("conditional", "reward"),
        ("marginal", "reward"),
    ],
)
def test_without_candidates_it_uses_the_weights_that_the_log_gives(meaning, reward):
    log = draw(20_000, slots=3).rename({"slate_reward": reward})
    if reward == "reward":
        log = log.with_columns(reward=pl.col("item") / 5)
    (found,) = sc.evaluate(log, "p_new", propensities=meaning).estimates
    expected = truth(additive) if reward == "slate_reward" else 3 * NEW @ np.arange(ITEMS) / 5
    assert found.value == pytest.approx(expected, abs=0.06)


def test_pairwise_weights_are_exact_for_a_sum_over_pairs():
    """Each slate is logged in exact proportion, under a uniform logger."""
    items = np.indices([ITEMS] * 4).reshape(4, -1).T
    rewards = (items[:, 0] == items[:, 3]) + items[:, 1] * (items[:, 2] > 3)
    slots = ITEMS * NEW[items]
    view = SimpleNamespace(
        batch=SimpleNamespace(length=4),
        total=lambda term: (slots if term is SLOT else slots**2).sum(axis=1),
    )
    weights, exact = PAIRWISE.compute(view), slots.prod(axis=1)
    assert weights @ rewards == pytest.approx(exact @ rewards)
    assert weights @ parity(items) != pytest.approx(exact @ parity(items))


def test_marginals_alone_give_no_estimate_of_a_slates_reward():
    with pytest.raises(sc.InputError, match="whole slate"):
        sc.evaluate(draw(100, slots=3), "p_new", propensities="marginal")
