import math

import logs
import numpy as np
import polars as pl
import pytest
from estimators.bandits import ips as vw_ips
from estimators.bandits import snips as vw_snips
from estimators.slates import pseudo_inverse as vw_pi
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import WEIGHTING, evaluate, random_log, values

import slatecast as sc

LOGGER = logs.products([[0.5, 0.25, 0.25], [0.75, 0.25], [0.25, 0.25, 0.5]])
POLICY = logs.products([[0.1, 0.2, 0.7], [0.3, 0.7], [0.6, 0.4, 0.0]])
REWARDS = [logs.own_slot, logs.top_down, logs.first_two_slots, logs.whole_slate]
UNBIASED_FOR = {
    "ips": REWARDS,
    "snips": REWARDS,
    "beta-ips": REWARDS,
    "pi": [logs.own_slot],
    "pi-cv": [logs.own_slot],
    "slot-ips": [logs.own_slot],
    "rips": [logs.own_slot, logs.top_down],
    "snrips": [logs.own_slot, logs.top_down],
    "mips(slots=2)": [logs.first_two_slots],
    "cis(cap=2)": [],
}


@pytest.mark.parametrize("reward", REWARDS)
def test_each_is_unbiased_exactly_where_its_assumption_holds(reward):
    log = logs.enumerated(LOGGER, reward, 64, POLICY, "independent")
    found = values(evaluate(log, list(UNBIASED_FOR), combine="sum"))
    exact = {name for name in found if math.isclose(found[name], logs.truth(POLICY, reward))}
    assert exact == {name for name, rewards in UNBIASED_FOR.items() if reward in rewards}


@pytest.mark.parametrize(
    ("meaning", "estimator", "reward"),
    [
        ("conditional", "ips", logs.whole_slate),
        ("conditional", "rips", logs.top_down),
        ("conditional", "snrips", logs.top_down),
        ("prefix", "ips", logs.whole_slate),
        ("prefix", "rips", logs.top_down),
        ("prefix", "mips(slots=2)", logs.first_two_slots),
        ("joint", "ips", logs.whole_slate),
        ("marginal", "slot-ips", logs.own_slot),
    ],
)
def test_every_meaning_gives_the_true_value_of_a_ranking(meaning, estimator, reward):
    logger, policy = logs.rankings([0] * 4, 3), logs.rankings([1, 0, -1, 2], 3)
    log = logs.enumerated(logger, reward, 24, policy, meaning)
    result = evaluate(log, estimator, propensities=meaning, combine="sum")
    assert result.estimates[0].value == pytest.approx(logs.truth(policy, reward))


def test_snrips_normalises_each_slot_and_rips_none():
    """The prefix weights are (2, 1), (1, 3) and (1), and the third request has one slot."""
    log = pl.DataFrame(
        {
            "request": [0, 0, 1, 1, 2],
            "slot": [1, 2, 1, 2, 1],
            "reward": [1, 1, 0, 0, 1],
            "propensity": 0.25,
            "new": [0.5, 0.125, 0.25, 0.75, 0.25],
        }
    )
    found = values(evaluate(log, ["rips", "snrips"], propensities="conditional", combine="sum"))
    assert found == pytest.approx({"rips": (2 + 1 + 1) / 3, "snrips": 3 / 4 + 2 / 3 * 1 / 4})


def test_marginals_of_long_rankings_are_refused_and_auto_does_without():
    rng, slots = np.random.default_rng(0), np.arange(1_000)
    keys = {"request": np.arange(3).repeat(1_000), "item": np.tile(slots, 3)}
    offered = pl.DataFrame(keys | {"score": rng.normal(size=3_000)})
    log = pl.DataFrame(keys | {"slot": keys["item"], "reward": rng.random(3_000) < 0.1})
    job = {"candidates": offered, "logger": "softmax(score, temperature=9)"}
    with pytest.raises(
        sc.InputError, match=r"more than 200 slots(?s:.)*work on this input:.* rips"
    ):
        sc.evaluate(log, "softmax(score)", estimators="slot-ips", **job)
    assert sc.evaluate(log, "softmax(score)", estimators=["auto", "rips"], **job).requests == 3


def by_the_formulas(log):
    slates = log.sort("slot").partition_by("request")
    slot_w = [(s["new"] / s["propensity"]).to_numpy() for s in slates]
    slot_r = [s["reward"].to_numpy() for s in slates]
    w, r = np.array([x.prod() for x in slot_w]), np.array([x.sum() for x in slot_r])
    market = np.array([s["market"][0] for s in slates])
    c, g = np.minimum(w, 1.5), np.array([x.sum() - len(x) + 1 for x in slot_w])
    item_c, item_r = np.minimum(np.concatenate(slot_w), 1.2), np.concatenate(slot_r)
    b = np.cov(w * r, w)[0, 1] / w.var(ddof=1)
    controls = np.array([np.pad(x - 1, (0, 4 - len(x))) for x in slot_w])
    fit = np.linalg.lstsq(np.column_stack([np.ones(len(w)), controls]), g * r)[0]
    pairs = list(zip(slot_w, slot_r, strict=True))
    groups = [market == name for name in set(market)]
    return {
        "ips": np.mean(w * r),
        "snips": w @ r / w.sum(),
        "cis(cap=1.5)": np.mean(c * r),
        "ncis(cap=1.5)": c @ r / c.sum(),
        "cis(cap=1.2, level=item)": item_c @ item_r / len(w),
        "ncis(cap=1.2, level=item)": item_c @ item_r / len(w) / item_c.mean(),
        "ncis(cap=1.5, by=market)": sum(m.mean() * (c[m] @ r[m]) / c[m].sum() for m in groups),
        "beta-ips": b + np.mean(w * (r - b)),
        "pi": np.mean(g * r),
        "pi-cv": fit[0],
        "slot-ips": np.mean([x @ y for x, y in pairs]),
        "rips": np.mean([x.cumprod() @ y for x, y in pairs]),
        "mips(slots=2)": np.mean([x[:2].prod() * y.sum() for x, y in pairs]),
    }


@settings(max_examples=10)
@given(seed=st.integers(0, 10_000))
def test_all_match_their_formulas_on_ragged_logs(seed):
    log = random_log(60, seed=seed)
    assert values(evaluate(log, WEIGHTING)) == pytest.approx(by_the_formulas(log))


def test_they_match_vw_estimators():
    log = random_log(ragged=False)
    peers = {"ips": vw_ips.Estimator(), "snips": vw_snips.Estimator(), "pi": vw_pi.Estimator()}
    for slate in log.partition_by("request"):
        logged, new = slate["propensity"].to_list(), slate["new"].to_list()
        peers["pi"].add_example(logged, slate["reward"].sum(), new)
        for name in ("ips", "snips"):
            peers[name].add_example(math.prod(logged), slate["reward"].sum(), math.prod(new))
    expected = {name: peer.get() for name, peer in peers.items()}
    assert values(evaluate(log, list(peers))) == pytest.approx(expected)


def test_the_logger_itself_gets_the_logged_mean():
    log = random_log()
    specs = [spec for spec in WEIGHTING if "cap=1.2" not in spec]
    result = evaluate(log, specs, {"same": "propensity * 3 / 3"})
    mean = log["reward"].sum() / 300
    assert list(values(result).values()) == pytest.approx([mean] * len(specs))
    assert result.decision.verdicts == {"same": "unclear"}


@settings(max_examples=10)
@given(unit=st.floats(1e-6, 1e6))
def test_values_follow_the_unit_of_the_reward(unit):
    log = random_log(50)
    scaled = values(evaluate(log.with_columns(pl.col("reward") * unit), WEIGHTING))
    assert scaled == pytest.approx(
        {k: v * unit for k, v in values(evaluate(log, WEIGHTING)).items()}
    )


def test_long_slates_do_not_underflow():
    rows = {"request": [1] * 200, "slot": range(200), "reward": [1.0] + [0.0] * 199}
    log = pl.DataFrame(rows).with_columns(propensity=1e-4, new=1.001e-4)
    assert values(evaluate(log, "ips")) == pytest.approx({"ips": 1.001**200})
    last = log.with_columns(pl.col("reward").reverse())
    assert values(evaluate(last, "rips")) == pytest.approx({"rips": 1.001**200})


def test_a_policy_that_shows_nothing_logged_has_no_normalised_value():
    result = evaluate(random_log().with_columns(new=0.0), "snips")
    assert result.estimates[0].value is None
    assert result.decision.verdicts == {"new": "unsupported"}


@pytest.mark.parametrize(
    ("meaning", "estimator", "offered"),
    [
        ("marginal", "pi", "slot-ips"),
        ("marginal", "rips", "slot-ips"),
        ("conditional", "slot-ips", "rips"),
        ("conditional", "pi", "snips"),
        ("conditional", "ncis(level=item)", "snips"),
    ],
)
def test_what_needs_an_unknown_is_refused_with_those_that_work(meaning, estimator, offered):
    with pytest.raises(sc.InputError, match=f"These work on this input: .*{offered}"):
        evaluate(random_log(), estimator, propensities=meaning)


def test_item_estimators_refuse_a_slate_reward():
    with pytest.raises(sc.InputError, match="item rewards"):
        evaluate(random_log(), "slot-ips", combine="any")


@pytest.mark.parametrize("missing", [1, 2])
def test_a_skipped_slot_leaves_only_slot_weights(missing):
    log = random_log(ragged=False).filter((pl.col("request") != 7) | (pl.col("slot") != missing))
    with pytest.raises(sc.InputError, match=r"(?s)skips a slot.*request=7.*slot-ips"):
        evaluate(log, "ips")
    assert evaluate(log).estimates[0].method not in ("snips", "rips")


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("snisp", "Did you mean 'snips'"),
        ("cis(cap=0)", "cap must be above 0"),
        ("cis(cpa=3)", "takes 'cap', 'level'"),
        ("mips", "slots"),
        ("mips(slots=1.5)", "whole number"),
        ("cis(cap=__import__('os'))", "cap must be"),
        ("ncis(by=reward)", "holds a reward"),
        ("ncis(by=new)", "holds a probability"),
        ("ncis(by=slot)", "differs within its request"),
    ],
)
def test_a_bad_spec_names_its_fault(spec, words):
    with pytest.raises(sc.InputError, match=words):
        evaluate(random_log(), spec)
