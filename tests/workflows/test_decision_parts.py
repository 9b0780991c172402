"""Segments and slots."""

import numpy as np
import polars as pl
import pytest
from inference.worlds import draw

import slatecast as sc

SLATES = {"propensities": "independent"}


@pytest.fixture(scope="module")
def ragged():
    """Japan's slates are shorter, and some requests have no country."""
    log = draw(0, requests=3_000, slots=3, new=0.5)
    log = log.filter((pl.col("country") != "jp") | (pl.col("slot") < 3))
    return log.with_columns(pl.col("country").replace("fr", None))


@pytest.mark.parametrize("estimator", ["snips", "slot-ips", "ncis(cap=2)", "beta-ips"])
def test_a_segment_is_its_own_log(ragged, estimator):
    options = {"estimators": estimator, "per": "item", **SLATES}
    result = sc.evaluate(ragged, ["new"], by="country", **options)
    assert [segment.label for segment in result.segments] == ["", "de", "jp"]
    assert result.estimates == sc.evaluate(ragged, ["new"], **options).estimates
    for segment in result.segments:
        own = ragged.filter(pl.col("country").fill_null("") == segment.label)
        alone = sc.evaluate(own, ["new"], **options)
        (ours,), (theirs,) = segment.estimates, alone.estimates
        assert segment.requests == alone.requests
        assert (ours.value, ours.lift) == pytest.approx((theirs.value, theirs.lift))
        assert ours.high - ours.low == pytest.approx(theirs.high - theirs.low, rel=0.25)


def test_segments_share_the_whole_logs_controls_and_so_add_up(ragged):
    result = sc.evaluate(ragged, ["new"], by="country", estimators="pi-cv", **SLATES)
    total = sum(segment.requests * segment.estimates[0].value for segment in result.segments)
    assert total / result.requests == pytest.approx(result.estimates[0].value)


@pytest.mark.parametrize(
    ("column", "words"),
    [("user", "ids"), ("Request", "ids"), ("item", "the item"), ("many", "more than 50")],
)
def test_unfit_segments_are_refused(column, words):
    log = draw(0, users=10, new=0).with_columns(many=pl.col("request") % 51)
    with pytest.raises(sc.InputError, match=words):
        sc.evaluate(log, ["new"], by=column)


@pytest.mark.parametrize("meaning", ["independent", "conditional"])
def test_a_slot_is_the_weighted_mean_of_its_rewards(ragged, meaning):
    result = sc.evaluate(ragged, ["new"], propensities=meaning, by_slot=True)
    w = pl.col("new") / pl.col("propensity")
    log = ragged.with_columns(w=w if meaning == "independent" else w.cum_prod().over("request"))
    assert [(s.slot, s.requests) for s in result.slots] == [(1, 3_000), (2, 3_000), (3, 2_000)]
    for slot in result.slots:
        own, (new,) = log.filter(slot=slot.slot), slot.estimates
        assert slot.logged.value == pytest.approx(own["reward"].mean())
        assert new.value == pytest.approx(np.average(own["reward"], weights=own["w"]))
        assert 0.02 < new.high - new.low < 0.08


def test_slots_need_item_rewards_and_no_gaps(ragged):
    with pytest.raises(sc.InputError, match="item rewards"):
        sc.evaluate(ragged, ["new"], combine="any", by_slot=True, **SLATES)
    with pytest.raises(sc.InputError, match="skip one"):
        sc.evaluate(ragged.filter(pl.col("slot") != 2), ["new"], by_slot=True, **SLATES)


def test_too_many_slots_for_so_many_policies_are_refused():
    log = draw(0, requests=3, slots=1_000, **{f"p{i}": 0 for i in range(20)})
    with pytest.raises(sc.InputError, match="Evaluate 5 policies at a time"):
        sc.evaluate(log, ["p?", "p??"], by_slot=True, **SLATES)
    assert len(sc.evaluate(log, ["p0"], by_slot=True, **SLATES).slots) == 1_000
