import json

import numpy as np
import polars as pl
import pytest
from inference.worlds import RATE, draw, softmax

import slatecast as sc


def test_twelve_equals_rarely_have_a_winner():
    policies = {f"p{i}": sharpness for i, sharpness in enumerate(np.linspace(-3, 1, 12))}
    logs = (draw(seed, users=100, rate=0 * RATE + 0.2, **policies) for seed in range(100))
    assert sum(sc.evaluate(log, ["p*"]).decision.winner is not None for log in logs) <= 6


def test_verdicts_are_stricter_among_more_candidates():
    log = draw(1, new=-0.5, **{f"copy{i}": -1 for i in range(99)})
    heads = (log.head(requests) for requests in range(100, 2_000, 50))
    log = next(head for head in heads if sc.evaluate(head, ["new"]).decision.winner)
    assert sc.evaluate(log, ["new", "copy*"]).decision.verdicts["new"] == "unclear"


def test_pairing_separates_policies_whose_intervals_overlap():
    result = sc.evaluate(draw(0, requests=6_000, a=0.6, b=0.5), ["a", "b"])
    (a, b), (difference,) = result.estimates, result.differences
    assert a.lift_low < b.lift
    assert (difference.policy, difference.other) == ("a", "b")
    assert difference.value == pytest.approx(a.value - b.value)
    assert 0 < difference.low < (softmax(0.6) - softmax(0.5)) @ RATE < difference.high
    assert result.decision.chances["a"][0] > 0.99


def test_identical_policies_share_their_places():
    chances = sc.evaluate(draw(0, a=1, b=1, c=-3), ["a", "b", "c"]).decision.chances
    assert chances["a"] == pytest.approx([0.5, 0.5, 0], abs=0.05)
    assert chances["c"] == pytest.approx([0, 0, 1], abs=0.001)


def test_differences_grow_in_step_with_the_candidates():
    log = draw(0, requests=500, **{f"p{i}": i / 40 for i in range(40)})
    result = sc.evaluate(log, ["p*"])
    assert len(result.differences) == 66 + 28
    assert np.sum(list(result.decision.chances.values()), axis=0) == pytest.approx(1)


def test_unsupported_policies_rank_last_and_have_no_chance():
    log = draw(0, good=1, off=3).with_columns(pl.col("off") / 2)
    decision = sc.evaluate(log, ["off", "good"]).decision
    assert decision.verdicts == {"good": "better", "off": "unsupported"}
    assert decision.chances == {"good": [1, 0, 0]}


def test_a_likelier_best_that_is_unclear_is_named_beside_the_winner():
    decision = sc.evaluate(draw(0, -6, safe=-4, bold=3), ["safe", "bold"]).decision
    assert decision.verdicts == {"bold": "unclear", "safe": "better"}
    assert "; bold may be better still" in decision.summary


def test_a_worst_case_bound_does_not_make_a_poor_policy_likely_best():
    """Some of `poor` is unseen, and could earn the largest reward, which is a rare one."""
    log = draw(0, requests=20_000, good=1, poor=-3).with_columns(pl.col("poor") * 0.96)
    log[0, "reward"] = 100.0
    result = sc.evaluate(log, ["good", "poor"], reward_range=(0, 100))
    good, poor = result.estimates
    assert poor.lift_high > 10 * good.lift
    assert result.decision.chances["poor"][0] < 0.25


def test_a_winner_under_an_estimated_logger_is_conditional():
    log = draw(0, new=2)
    assert sc.evaluate(log, ["new"]).decision.summary.startswith("new beats")
    decision = sc.evaluate(log.drop("propensity"), ["new"], logger="estimated").decision
    assert decision.summary.startswith("If production used nothing beyond")


def test_the_requests_asked_for_settle_the_verdict():
    log = draw(3, requests=150, new=0)
    decision = sc.evaluate(log, ["new"]).decision
    more = decision.more_requests["new"]
    assert f"about {more:,} more requests" in decision.summary

    def verdict(requests):
        copies = pl.concat([log] * round(requests / 150)).drop("request", "user", "slot")
        numbered = copies.with_row_index("request")
        return sc.evaluate(numbered, ["new"]).decision.verdicts["new"]

    assert verdict(150 + more) == "better"
    assert verdict(max((150 + more) / 5, 150)) == "unclear"


def test_the_sentence_counts_the_unsupported_and_gives_their_cause():
    log = draw(0, same=-1, **{f"off{i}": 0 for i in range(9)}).with_columns(pl.col("^off.*$") / 2)
    summary = sc.evaluate(log, ["same", "off*"]).decision.summary
    assert summary.startswith("This log cannot judge 9 of the 10 candidates: production seldom")
    assert summary.endswith("No other candidate is clearly better than production.")


@pytest.mark.parametrize("agreement", [0, 0.002, 0.5])
@pytest.mark.parametrize("flag", ["reward", "slate_reward"])
def test_a_deterministic_production_is_not_told_to_log_longer(agreement, flag):
    log = draw(0).with_columns(propensity=1.0, new=1.0 * (pl.col("request") < 2_000 * agreement))
    result = sc.evaluate(log, ["new"], **{flag: "reward"})
    assert "Let production explore more" in result.decision.summary
    assert ('logger="unknown"' in result.decision.summary) == (flag == "reward")
    said = " ".join([result.decision.summary, *(each.message for each in result.warnings)])
    assert "more data" not in said
    assert "longer" not in said


def test_wrong_probabilities_are_not_blamed_on_exploration():
    log = draw(0, new=0).with_columns(pl.col("propensity") / 2)
    summary = sc.evaluate(log, ["new"]).decision.summary
    assert "the probabilities are wrong" in summary
    assert "explore" not in summary


@pytest.fixture(scope="module")
def guarded():
    """`bold` earns most, and shows the fewest of the low items, which `variety` counts."""
    log = draw(0, requests=8_000, bold=1, mild=-0.5)
    log = log.with_columns(variety=1.0 * (pl.col("item") < 10), never=0.0)
    return lambda *metrics, **options: (
        sc.evaluate(log, ["bold", "mild"], reward=["reward", *metrics], **options).decision
    )


@pytest.mark.parametrize(
    ("rule", "winner", "words"),
    [
        ("variety=higher", None, "bold beats production but harms variety"),
        ({"variety": "lower"}, "bold", "deserves the A/B test."),
        ("variety=higher(margin=0.15)", "mild", "bold ranks higher but harms variety"),
        (["Variety = higher(margin=50%)"], "bold", "deserves the A/B test."),
    ],
)
def test_a_guardrail_vetoes_harm_past_its_margin(guarded, rule, winner, words):
    decision = guarded("variety", guardrails=rule)
    assert decision.verdicts == {"bold": "better", "mild": "better"}
    assert decision.winner == winner
    assert words in decision.summary


def test_an_unproven_guardrail_is_named_but_does_not_veto(guarded):
    decision = guarded("never")
    assert decision.winner == "bold"
    assert {check.state for check in decision.guardrails} == {"unclear"}
    assert "should watch never" in decision.summary


@pytest.mark.parametrize(
    ("metric", "moved", "verb"), [("variety", "down", "lowers"), ("1 - variety", "up", "raises")]
)
def test_a_metric_without_a_direction_never_holds_and_its_move_is_named(
    guarded, metric, moved, verb
):
    decision = guarded(metric)
    assert {(check.state, check.moved) for check in decision.guardrails} == {("unclear", moved)}
    assert decision.winner == "bold"
    assert f"bold clearly {verb} {metric}; say which way is good" in decision.summary


def test_a_move_is_named_where_there_is_no_winner():
    log = draw(0, requests=8_000, poor=-3).with_columns(complaints=pl.col("item") < 5)
    summary = sc.evaluate(log, ["poor"], reward=["reward", "complaints"]).decision.summary
    assert summary.startswith("Every candidate is worse")
    assert "poor clearly raises complaints" in summary


def test_a_guardrail_may_be_an_expression(guarded):
    assert guarded("variety = 1", guardrails="variety = 1=lower(margin=1%)").winner == "bold"


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("variety", "METRIC=higher"),
        ("variety=up", "METRIC=higher"),
        ("reward=higher", "'reward' decides"),
        ("variety=lower(margin=-1)", "margin must be"),
        ("variety=lower(slack=1)", "takes 'margin'"),
        (["variety=lower", "variety=higher"], "twice"),
    ],
)
def test_a_bad_guardrail_is_refused(guarded, rule, words):
    with pytest.raises(sc.InputError, match=words):
        guarded("variety", guardrails=rule)


@pytest.fixture(scope="module")
def full():
    log = draw(0, slots=2, a=1, b=0).with_columns(long=pl.col("item") > 5)
    options = {"reward": ["reward", "long"], "by": "country", "by_slot": True}
    return sc.evaluate(log, ["a", "b"], propensities="independent", estimators="ncis", **options)


def test_a_saved_result_loads_as_it_was(full, tmp_path):
    full.save(tmp_path / "result.json")
    loaded = sc.Result.load(tmp_path / "result.json")
    assert loaded.to_json() == full.to_json()
    assert loaded.segments == full.segments
    assert loaded.decision == full.decision


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:-20], "cut short"),
        (lambda text: "[]", "not a Slatecast result"),
        (lambda text: text.replace('"schema": 1', '"schema": 2'), "schema 2"),
        (lambda text: text.replace('"winner"', '"loser"'), "missing required field `winner`"),
        (lambda text: text.replace('"better"', '"great"'), "value 'great'"),
        (lambda text: json.dumps(json.loads(text) | {"requests": "9"}), "at `..requests`"),
        (lambda text: text.replace('"margin": 0.0', '"margin": NaN'), "Out of range float"),
    ],
)
def test_a_damaged_result_is_refused(full, tmp_path, damage, words):
    (tmp_path / "result.json").write_text(damage(full.to_json()))
    with pytest.raises(sc.InputError, match=words):
        sc.Result.load(tmp_path / "result.json")


def test_the_terminal_shows_everything_in_80_columns(cli, tmp_path):
    log = draw(0, slots=2, recently_viewed=1, b=-0.9).with_columns(long=pl.col("item") > 5)
    log.write_csv(tmp_path / "log.csv")
    flags = "--policy recently_viewed --policy b --propensities independent --by country --by-slot"
    flags += " --reward reward --reward long --guardrail long=lower"
    run = cli("evaluate", tmp_path / "log.csv", *flags.split())
    assert max(map(len, run.out.splitlines())) <= 80
    for words in ("country = jp", "Lift by slot", "broken", "Best", "There is no winner"):
        assert words in run.out
