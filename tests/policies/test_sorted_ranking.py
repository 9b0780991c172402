"""`shuffle`, `swap`, `explore` and `top`, against every way that their coins can fall."""

import logs
import numpy as np
import polars as pl
import pytest
from logs import values
from perturbed import SPECS, TIES, enumerate_slates

import slatecast as sc
from slatecast.data.grouping.runs import offsets_of
from slatecast.data.lists import Ragged
from slatecast.policies.rules import RULES
from slatecast.policies.sorted_ranking import Order, SortedRanking, ranks_within
from slatecast.specs import Spec, explore, parse, shuffle, swap

ITEMS = pl.DataFrame({"item": range(4), "score": [3.0, 2, 1, 0], "other": [2.0, 3, 0, 1]})


def ranking(spec, source, places):
    """Over all the lists of `TIES`, end to end."""
    parsed = parse(spec)
    rule = Spec(parsed.name, (), parsed.options).build(RULES[parsed.name])
    lists = Ragged(offsets_of(np.array([len(each) for each in TIES])), shared=False)
    scores, places = np.concatenate(TIES), np.tile(places, (len(source), 1))
    source = np.array(source)[:, None] + 0 * places
    return SortedRanking(lists, source, places, None, scores, True, rule.perturbation)


@pytest.mark.parametrize("slots", [1, 2, 3])
@pytest.mark.parametrize("spec", SPECS)
def test_slate_prefix_and_slot_chances_are_exact(spec, slots):
    for number, scores in enumerate(TIES):
        exact, slates = (
            enumerate_slates(spec, scores, slots),
            [*logs.rankings([0] * len(scores), slots)],
        )
        policy = ranking(spec, [number] * len(slates), range(slots))
        first = policy.lists.offsets[number]
        prefixes = [[logs.prefix(exact, s[: k + 1]) for k in range(slots)] for s in slates]
        assert np.exp(policy.log_prefix(first + np.array(slates))) == pytest.approx(
            np.array(prefixes)
        )
        table = [
            [logs.marginal(exact, k, item) for k in range(slots)] for item in range(len(scores))
        ]
        assert policy.slot_marginals()[first:][: len(scores)] == pytest.approx(np.array(table))
        items, curve = first + np.arange(len(scores)), np.array([0.9, 0.2, 0.5])[:slots]
        assert policy.chance(items[:, None], np.arange(slots)) == pytest.approx(np.array(table))
        assert policy.exposure(items, curve) == pytest.approx(table @ curve)
        curves = np.array([curve, curve[::-1]])
        both = policy.exposure(np.tile(items, (2, 1)), curves)
        assert both == pytest.approx(curves @ np.transpose(table))


@pytest.mark.parametrize("spec", SPECS)
def test_slates_are_drawn_as_often_as_they_should_be(spec):
    policy = ranking(spec, range(len(TIES)), range(3))
    drawn = policy.draw(np.arange(len(TIES), dtype=np.uint64), 0, 6_000)
    for scores, slates, first in zip(TIES, drawn, policy.lists.offsets, strict=False):
        exact = enumerate_slates(spec, scores, 3)
        seen, counts = np.unique(slates - first, axis=0, return_counts=True)
        assert dict(zip(map(tuple, seen), counts / 6_000, strict=True)) == pytest.approx(
            exact, abs=0.025
        )


def test_a_draw_depends_only_on_its_request():
    keys = np.arange(len(TIES), dtype=np.uint64)
    for spec in SPECS:
        together = ranking(spec, range(len(TIES)), range(3)).draw(keys, 1, 4)
        for number in range(len(TIES)):
            alone = ranking(spec, [number], range(3)).draw(keys[number : number + 1], 1, 4)
            assert (alone[0] == together[number]).all()


def test_skipped_places_are_left_out_of_a_draw():
    keys, spec = np.arange(2, dtype=np.uint64), "swap(score, rate=0.3)"
    whole, gapped = (ranking(spec, [0, 1], p).draw(keys, 0, 9) for p in ([0, 1, 2], [0, 2]))
    assert (gapped == whole[..., [0, 2]]).all()


def evaluate(log, policy, estimators, logger, candidates=ITEMS, **options):
    options |= {"candidates": candidates, "logger": logger, "combine": "sum"}
    return sc.evaluate(log, {"new": policy}, estimators=estimators, **options)


@pytest.mark.parametrize("spec", SPECS)
def test_as_candidates_they_get_their_true_values(spec):
    """Slates of two lengths share one list."""
    parts = [logs.enumerated(logs.rankings([0] * 4, n), logs.own_slot, 24) for n in (2, 3)]
    log = pl.concat([parts[0], parts[1].with_columns(pl.col("request") + 24)])
    truths = [logs.truth(enumerate_slates(spec, [3, 2, 1, 0], n), logs.own_slot) for n in (2, 3)]
    result = evaluate(log, spec, ["ips", "rips", "slot-ips", "pi"], "uniform")
    assert list(values(result).values()) == pytest.approx([np.mean(truths)] * 4)


@pytest.mark.parametrize(
    ("logger", "policy"),
    [
        (swap("score", rate=0.5), "top(other)"),
        (shuffle("score", top=4, rate=0.5), "softmax(other)"),
        (explore("score", slots=[2, 3], rate=0.5), "explore(score, slots=2, rate=1)"),
    ],
)
def test_as_loggers_they_give_true_values_and_a_baseline(logger, policy):
    log = logs.enumerated(enumerate_slates(str(logger), [3, 2, 1, 0], 3), logs.whole_slate, 48)
    scores = ITEMS[parse(policy).args[0]].to_list()
    exact = logs.rankings(scores, 3) if "softmax" in policy else enumerate_slates(policy, scores, 3)
    result = evaluate(log, policy, "ips", logger)
    assert result.estimates[0].value == pytest.approx(logs.truth(exact, logs.whole_slate))
    assert result.estimates[0].no_overlap == 0
    assert [each.baseline for each in result.baseline] == ["top(score)"] * ("top" in policy)


SWAPPED = logs.enumerated(enumerate_slates("swap(s, rate=0.5)", [3, 2, 1, 0], 3), logs.own_slot, 48)


@pytest.mark.parametrize(
    "estimator", ["auto", "dm", "dr", "cascade-dr", "lips(by=histogram(item))"]
)
def test_models_take_them_as_logger_and_candidate(estimator):
    def reward(slate):
        return [1 + 9 * (item == 3) for item in slate]

    logger, policy = "swap(score, rate=0.5)", "swap(score, rate=0.2)"
    log = logs.enumerated(enumerate_slates(logger, [3, 2, 1, 0], 3), reward, 480)
    truth = logs.truth(enumerate_slates(policy, [3, 2, 1, 0], 3), reward)
    assert evaluate(log, policy, estimator, logger).estimates[0].value == pytest.approx(
        truth, rel=0.04
    )


def test_the_share_of_slates_beyond_the_logger_is_reported():
    for policy, share in [("top(-score)", 1), ("shuffle(score, top=3)", 0.5)]:
        result = evaluate(SWAPPED, policy, "ips", "swap(score, rate=0.5)")
        assert result.estimates[0].no_overlap == pytest.approx(share, abs=0.15)


@pytest.mark.parametrize(
    ("logger", "options", "words"),
    [
        ("shuffle(score, top=2)", {}, "could never have shown"),
        ("explore(score, slots=3, rate=0.5)", {}, "could never have shown"),
        ("swap(other, rate=0.5)", {}, "could never have shown"),
        ("swap(score, rate=0.4)", {}, "not the logged value"),
        ("swap(score)", {}, "rate"),
        ("swap(score, rate=2)", {}, "from 0 to 1"),
        ("shuffle(score, top=0)", {}, "whole number"),
        ("explore(score, slots=0, rate=1)", {}, "whole number from 1"),
        ("swap(score, rate=0.5)", {"estimators": "pi"}, "softmax"),
        ("explore(score, slots=3, rate=1)", {"log": SWAPPED.filter(pl.col("slot") != 1)}, "whole"),
        (
            "swap(score, rate=0.5)",
            {"candidates": ITEMS.join(pl.DataFrame({"slot": range(3)}), how="cross")},
            "its own list",
        ),
    ],
)
def test_a_logger_that_does_not_fit_is_refused(logger, options, words):
    given = {"log": SWAPPED, "policy": "top(score)", "estimators": "ips"} | options
    with pytest.raises(sc.InputError, match=words):
        evaluate(logger=logger, **given)


@pytest.mark.parametrize("sizes", [[40, 40], [3, 40, 37]])
def test_scores_that_differ_only_in_their_last_bits_are_sorted_and_ranked(sizes):
    lists = Ragged(offsets_of(np.array(sizes)), shared=False)
    scores = 1 + np.random.default_rng(0).permutation(80) * np.finfo(float).eps
    order = Order.of(scores, lists, masks=True)
    assert order.edges is None
    assert order.candidates.tolist() == np.lexsort((-scores, lists.owner)).tolist()
    ranks = order.positions - lists.offsets[lists.owner]
    assert ranks_within(5, scores, lists, np.arange(80)).tolist() == ranks.clip(max=5).tolist()
