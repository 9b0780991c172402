"""`auto` beside a slow, plain version of docs/methods.md that shares no code with it."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats

import slatecast as sc
from slatecast.inference import combination
from slatecast.simulate.league.tuning import TUNING
from slatecast.simulate.league.world import World

#: So few that each has a bucket of its own.
USERS = 16
OF_ITEMS = {"above": 0.035, "below": 0.035, "pairs": 0.025, "triples": 0.015}
TIMES = {1: 0.5, 15: 0.49, 100: 0.01}, {1: 0.5, 10: 0.5}, {1: 0.9, 4: 0.09, 16: 0.01}


def baselined(w, r):
    b = np.cov(w * r, w)[0, 1] / np.var(w, ddof=1)
    return b + np.mean(w * (r - b))


def estimates(w, rewards):
    """Each one's value, weights and assumptions. The arrays are by [request, slot]."""
    r, x, capped = rewards.sum(axis=1), w - 1, np.minimum(w, 10)
    first, slate = 1 + x.sum(axis=1), w.prod(axis=1)
    pairwise = first + (x.sum(axis=1) ** 2 - (x**2).sum(axis=1)) / 2
    found = [
        (np.average(r, weights=slate), slate, ""),
        (baselined(pairwise, r), pairwise, "triples"),
    ]
    capped_sum = r.mean() + (r @ capped / capped.sum(axis=0) - r.mean()).sum()
    if rewards.shape[1] == 1:
        slot_pi = r.mean() + (r @ w / w.sum(axis=0) - r.mean()).sum()
        assumed = "above below pairs triples product"
        return [*found, (slot_pi, first, assumed), (capped_sum, first, f"{assumed} cap")]
    return [
        *found,
        (baselined(first, r), first, "pairs triples"),
        (capped_sum, w, "pairs triples cap"),
        (w.shape[1] * np.average(rewards, weights=w), w, "above below pairs triples"),
        (np.average(rewards, 0, capped).sum(), w, "above below pairs triples cap"),
    ]


def plain_auto(w, rewards, user):
    """The lift and its error, where no weights have collapsed or fall clearly short."""
    n, r = len(user), rewards.sum(axis=1)

    def statistics(kept):
        mean = r[kept].mean()
        return [*(value - mean for value, *_ in estimates(w[kept], rewards[kept])), mean]

    *y, mean = statistics(user >= 0)
    without = np.array([statistics(user != each) for each in range(USERS)])
    covariance = np.cov(without.T) * (USERS - 1) ** 2 / USERS
    noise, spread = covariance[:-1, :-1], np.sqrt(n * covariance[-1, -1])
    _, weights, assumed = zip(*estimates(w, rewards), strict=True)
    ess = [n * v.mean() ** 2 / (v**2).mean() for v in weights]
    own = []  # the last estimate has the mildest weights, and assumes most
    for j in range(len(y)):
        seen = noise[j, j] + noise[-1, -1] - 2 * noise[j, -1]
        implied = 0 if "cap" in assumed[j] else spread**2 * (1 / ess[j] - 1 / ess[-1])
        own.append(max(implied, seen))
    noise = noise + np.diag(own)

    room = min(mean, rewards.shape[1] - mean)
    unit, cut = min(spread, room), abs(1 - np.minimum(w, 10).mean())
    floor = 0.05 * unit * (1 - ess[-1] / n)
    stake = min(np.sqrt(y[j] ** 2 + noise[j, j] + floor**2) for j in (-2, -1))
    stakes = [{"cap": cut * w.shape[1] * np.hypot(stake, unit), "product": stake**2 / room}] * len(
        y
    )
    if rewards.shape[1] > 1:  # the last estimate weights each reward only once
        stakes[-1] = {"cap": cut * np.hypot(stake, unit)}

    def bias(sizes):
        total = np.zeros_like(noise)
        for (name, size), j, k in product(sizes.items(), range(len(y)), range(len(y))):
            is_shared = name in assumed[j] and name in assumed[k]
            total[j, k] += (
                size**2 * stakes[j].get(name, stake) * stakes[k].get(name, stake) * is_shared
            )
        return total

    # With a flat prior on the lift, only the gaps between the estimates say anything of the biases.
    gaps, parts = np.diff(np.eye(len(y)), axis=0), []
    for (s, p), (t, q), (u, o) in product(*(each.items() for each in TIMES)):
        total = noise + s**2 * bias(OF_ITEMS) + t**2 * bias({"cap": 0.1})
        total, chance = total + u**2 * bias({"product": 0.7}), p * q * o
        shares = np.linalg.solve(total, np.ones(len(y)))
        fit = stats.multivariate_normal.pdf(gaps @ y, cov=gaps @ total @ gaps.T)
        parts.append((chance * fit, shares @ y / shares.sum(), shares.sum() ** -0.5))
    chances, means, errors = np.array(parts).T
    lift, posterior = np.average(means, weights=chances), stats.norm(means, errors)

    def held(half):
        return np.average(posterior.cdf(lift + half) - posterior.cdf(lift - half), weights=chances)

    return lift, optimize.brentq(lambda half: held(half) - 0.95, 0, 10) / stats.norm.ppf(0.975)


CHANCES = {
    "items alone": lambda appeal: appeal,
    "rivals": lambda appeal: appeal / appeal.sum(axis=1, keepdims=True),
    "a bundle": lambda appeal: (2.4 * appeal).prod(axis=1, keepdims=True),
}


@pytest.mark.parametrize("world", CHANCES)
def test_the_combination_is_the_one_that_the_manual_describes(world, monkeypatch):
    rng, policy = np.random.default_rng(1), np.array([0.25, 0.3, 0.3, 0.15])
    logger = np.array([0.4, 0.3, 0.288, 0.012])  # so that the cap cuts the last item's weight
    items = rng.choice(4, (32_000, 3), p=logger)
    rewards = rng.binomial(1, CHANCES[world](0.1 + 0.1 * items))
    request, slot = np.indices(items.shape)
    log = {"request": request, "slot": slot, "user": request % USERS, "new": policy[items]}
    log["propensity"] = logger[items]
    log["reward" if rewards.shape[1] > 1 else "slate_reward"] = rewards + 0 * items
    frame = pl.DataFrame({name: column.ravel() for name, column in log.items()})
    posteriors, posterior = [], combination._posterior
    spy = lambda *given: posteriors.append(posterior(*given)) or posteriors[-1]  # noqa: E731
    monkeypatch.setattr(combination, "_posterior", spy)
    (found,) = sc.evaluate(frame, "new", propensities="independent").estimates
    lift, error = plain_auto((policy / logger)[items], rewards, request[:, 0] % USERS)
    assert (found.lift, posteriors[0][1]) == pytest.approx((lift, error), rel=1e-3, abs=1e-5)
    assert found.lift_low < lift - 1.9 * error < lift + 1.9 * error < found.lift_high


def test_a_model_gains_nothing_where_items_only_take_from_each_other():
    made = World(TUNING["fixed-demand"], 1).log()
    policy, specs = {"new": made.policies["better"]}, ["auto", "slot-ips"]
    result = sc.evaluate(made.log, policy, **made.options, estimators=specs)
    auto, by_slots = result.estimates
    assert abs(auto.lift) < by_slots.lift / 3
    assert result.decision.verdicts == {"new": "unclear"}


@pytest.fixture(scope="module")
def scattered():
    made = World(TUNING["scattered"], 1).log()
    log = made.log.filter(pl.col("request") < 800)
    return lambda policies, specs="auto": sc.evaluate(
        log, {k: made.policies[v] for k, v in policies.items()}, **made.options, estimators=specs
    )


def test_a_name_changes_no_number(scattered):
    first, second = scattered({"a": "better", "b": "near"}), scattered({"z": "better", "y": "near"})
    assert first.table.drop("policy").equals(second.table.drop("policy"))
    assert first.differences[0].low == second.differences[0].low


def test_lips_takes_part_where_it_is_asked_for(scattered):
    policy = {"new": "better"}
    alone = scattered(policy).estimates[0]
    joined, _ = scattered(policy, ["auto", "lips(by=top(item))"]).estimates
    assert joined.value != alone.value
    assert alone.low < joined.value < alone.high


@pytest.mark.parametrize("spec", ["auto", "ips", "pi-cv"])
@pytest.mark.parametrize("reward", ["reward", "7.5 * reward"])
def test_no_policy_loses_more_than_production_earns(spec, reward):
    rng = np.random.default_rng(0)
    request, slot = np.indices((2_000, 8)).reshape(2, -1)
    log = {"request": request, "slot": slot, "reward": 1.0 * (rng.random(len(slot)) < 0.06)}
    frame = pl.DataFrame(log).with_columns(propensity=0.1, new=0.02)
    options = {"propensities": "independent", "reward": reward, "combine": "sum"}
    result = sc.evaluate(frame, "new", estimators=spec, **options)
    (found,) = result.estimates
    assert found.low >= min(found.value, 0)
    assert found.lift_low >= min(found.lift, -1.2 * result.logged.value)


def test_no_click_model_is_fitted_to_single_items(monkeypatch):
    monkeypatch.setattr("slatecast.models.clicks.learner.ClickLearner.fit", None)
    made = World(TUNING["one-slot"], 1).log()
    result = sc.evaluate(made.log, made.policies, **made.options)
    assert "reward model" in result.estimates[0].method


def uniform_log(rng, options, rates, changed):
    """Items are all equally good, and the policy shows the first one in the changed slots."""
    shape = len(options), len(changed)
    items = (rng.random(shape) * options).astype(int)
    log = dict(zip(("request", "slot"), np.indices(shape), strict=True))
    log |= {
        "propensity": 0 * items + 1 / options,
        "new": np.where(changed, items == 0, 1 / options),
    }
    log["reward"] = rng.random(shape) < rates / np.arange(1, shape[1] + 1)
    return pl.DataFrame({name: column.ravel() for name, column in log.items()})


@pytest.mark.parametrize("heavy", ["in the last slots", "for users who click less"])
def test_what_a_cap_cuts_off_need_not_earn_like_the_rest(heavy):
    for rng in map(np.random.default_rng, range(6)):
        is_keen = rng.random((20_000, 1)) < (0.5 if "users" in heavy else 0)
        changed = np.arange(6) >= (0 if "users" in heavy else 4)
        log = uniform_log(rng, np.where(is_keen, 8, 40), np.where(is_keen, 0.4, 0.2), changed)
        (found,) = sc.evaluate(log, "new", propensities="independent").estimates
        assert found.lift_low < 0 < found.lift_high
        assert abs(found.lift) < 0.07


def test_marginals_alone_cannot_rule_out_that_items_share_one_click():
    rng = np.random.default_rng(0)
    items = rng.integers(4, size=(20_000, 3))
    log = dict(zip(("request", "slot"), np.indices(items.shape), strict=True))
    log |= {"propensity": 0 * items + 0.25, "new": (items + 1) / 10}
    log["reward"] = rng.binomial(1, (items + 1) / (items + 1).sum(axis=1, keepdims=True))
    frame = pl.DataFrame({name: column.ravel() for name, column in log.items()})
    result = sc.evaluate(frame, "new", propensities="marginal", estimators=["auto", "slot-ips"])
    assert result.estimates[1].lift_low > 0
    assert (result.decision.verdicts, result.decision.more_requests) == (
        {"new": "unclear"},
        {"new": None},
    )
    assert [each.code for each in result.warnings] == ["unchecked-slates"]
