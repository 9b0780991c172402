"""`--per COLUMN`: one reward divided by another."""

import numpy as np
import polars as pl
import pytest
from logs import WEIGHTING, evaluate, random_log
from scipy import stats

import slatecast as sc


def shop_log(requests=600, seed=0):
    log = random_log(requests, seed=seed).rename({"reward": "click"})
    prices = np.random.default_rng(seed).lognormal(size=(2, log.height))
    return log.with_columns(spend=pl.col("click") * prices[0], refund=pl.col("click") * prices[1])


def by_metric(estimates):
    return {(each.metric, each.policy): each for each in estimates}


@pytest.mark.parametrize("estimator", [*WEIGHTING, "auto", "ncis"])
def test_a_ratio_is_one_estimate_over_the_other(estimator):
    log = shop_log()
    apart = evaluate(log, estimator, reward=["spend", "click"])
    ratio = evaluate(log, estimator, reward="spend", per="Click")
    (estimate,), logged = ratio.estimates, log["spend"].sum() / log["click"].sum()
    assert estimate.value == pytest.approx(apart.estimates[0].value / apart.estimates[1].value)
    assert ratio.logged.value == pytest.approx(logged)
    assert estimate.lift == pytest.approx(estimate.value - logged)
    assert estimate.low < estimate.value < estimate.high
    for path in ratio.paths:
        assert estimate.value in [point.estimate.value for point in path.points]


def test_the_interval_is_fiellers():
    rng = np.random.default_rng(0)
    weight, clicks = rng.uniform(0.9, 1.1, 400), rng.normal(0.3, 1, 400)
    spend = rng.normal(5, 1, 400)
    log = pl.DataFrame({"spend": spend, "click": clicks, "propensity": 0.5, "new": weight / 2})
    (found,) = evaluate(log, "ips", reward="spend", per="click").estimates
    # The ratios that a t test of spend - ratio × clicks does not reject.
    ratios = np.linspace(5, 60, 5_000)
    tests = stats.ttest_1samp(weight * (spend - ratios[:, None] * clicks), 0, axis=1)
    kept = ratios[tests.pvalue > 0.05]
    assert (found.low, found.high) == pytest.approx((kept.min(), kept.max()), rel=0.08)
    assert found.high - found.value > 1.5 * (found.value - found.low)


def test_errors_that_the_two_rewards_share_cancel():
    log = shop_log(3_000).with_columns(spend=3 * pl.col("click"))
    (found,) = evaluate(log, "slot-ips", reward="spend", per="click").estimates
    (plain,) = evaluate(log, "slot-ips", reward="spend").estimates
    assert found.value == pytest.approx(3)
    assert (found.high - found.low) / 3 < 0.2 * (plain.high - plain.low) / plain.value


def test_a_policy_can_raise_the_ratio_and_break_a_guardrail_on_its_denominator():
    rng = np.random.default_rng(0)
    dear = rng.random(4_000) < 0.5
    click = rng.random(4_000) < np.where(dear, 0.1, 0.5)
    columns = {"click": 1 * click, "spend": click * np.where(dear, 4.0, 1.0), "propensity": 0.5}
    log = pl.DataFrame(columns | {"new": np.where(dear, 0.8, 0.2)})
    assert evaluate(log, reward="spend", per="click").decision.winner == "new"
    result = evaluate(log, reward=["spend", "click"], per="click", guardrails="click=higher")
    assert [(each.name, each.per) for each in result.metrics] == [
        ("spend", "click"),
        ("click", "request"),
    ]
    assert result.decision.verdicts == {"new": "better"}
    assert [check.state for check in result.decision.guardrails] == ["broken"]
    assert result.decision.winner is None


def test_guardrails_segments_and_baselines_are_divided_too():
    log = shop_log()
    options = {"reward": ["spend", "refund"], "per": "click"}
    result = evaluate(log, "snips", baseline="old", by="market", **options)
    both = by_metric(evaluate(log, "snips", ["new", "old"], **options).estimates)
    refunds = evaluate(log, "snips", reward="refund", per="click").estimates[0]
    assert result.estimates[1].value == pytest.approx(refunds.value)
    lead = both["spend", "new"].value - both["spend", "old"].value
    assert result.baseline[0].value == pytest.approx(lead)
    for segment in result.segments:
        own = evaluate(log.filter(market=segment.label), "snips", **options)
        assert [e.value for e in segment.estimates] == pytest.approx(own.table["value"].to_list())
        assert segment.logged["spend"].value == pytest.approx(own.logged.value)


def test_tallies_add_up_to_the_ratio_and_merge_may_choose_it(tmp_path):
    log, names = shop_log(), [tmp_path / "a.tally", tmp_path / "b.tally"]
    whole = evaluate(log, "snips", reward="spend", per="click").estimates[0]
    for options, anew in (
        ({"reward": "spend", "per": "click"}, None),
        ({"reward": ["spend", "click"]}, "click"),
    ):
        for day, name in enumerate(names):
            name.unlink(missing_ok=True)
            evaluate(log.filter(pl.col("request") % 2 == day), "snips", save_tally=name, **options)
        found = sc.merge(names, per=anew).estimates[0]
        assert (found.value, found.low) == pytest.approx((whole.value, whole.low))
    with pytest.raises(sc.InputError, match='"refund" is none of the rewards'):
        sc.merge(names, per="refund")


def test_either_reward_may_come_from_a_table_of_events():
    log = shop_log().with_columns(item="slot")
    events = log.filter(click=1).select("request", "item", "click", reward="spend")
    expected = evaluate(log, "ips", reward="spend", per="click").estimates[0].value
    for shown, rewards in (
        (log.drop("click", "spend"), events),
        (log.drop("spend"), events.drop("click")),
    ):
        found = evaluate(shown, "ips", rewards=rewards, per="click")
        assert [each.value for each in found.estimates] == pytest.approx([expected])


@pytest.mark.parametrize(
    ("per", "said"),
    [
        ("zero", 'per="zero": this reward is never positive'),
        ("click - 0.9", "not positive in sum"),
        ("spend", "divide the deciding reward by itself"),
        ("clicks", "no column 'clicks' for `per=`"),
    ],
)
def test_a_bad_denominator_is_refused(per, said):
    with pytest.raises(sc.InputError, match=said):
        evaluate(shop_log().with_columns(zero=0), "ips", reward="spend", per=per)


def test_a_policy_without_any_of_the_denominator_is_unsupported():
    click = np.arange(200) % 2
    log = pl.DataFrame({"spend": 2.0 + click, "click": click, "propensity": 0.5, "new": 1 - click})
    result = evaluate(log, "ips", reward="spend", per="click")
    assert (result.estimates[0].value, result.decision.verdicts["new"]) == (None, "unsupported")
    assert "estimate of click is not positive" in result.decision.summary


def test_the_terminal_and_the_report_name_the_unit(cli, tmp_path):
    shop_log().write_csv(log := tmp_path / "log.csv")
    flags = "--policy new --propensities independent --reward spend --reward click --per click"
    run = cli("evaluate", log, *flags.split(), "--by-slot", "--report", tmp_path / "r.html")
    assert "Lift in spend per click" in run.out.partition("Lift over production")[2]
    assert "Lift in spend in the slot" in run.out
    page = (tmp_path / "r.html").read_text()
    assert "Lift in spend per click" in page
    assert "Lift in click per request" in page
