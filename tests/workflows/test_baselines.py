"""Production explores around `today`, so any greedy ranker that is nearly as good beats it."""

import numpy as np
import polars as pl
import pytest

import slatecast as sc

APPEAL = np.linspace(0.05, 0.6, 6)
#: What each score shows first earns: today's 0.49, the best 0.6, and `worse` 0.44.
SCORES = {"today": [0, 0.4, 0.8, 1.2, 2, 1.6], "best": APPEAL, "worse": [0, 0, 0, 1, 1, 0]}
CANDIDATES = pl.DataFrame({"item": range(6)} | {k: np.array(v, float) for k, v in SCORES.items()})
CHANCES = np.exp(np.array(SCORES["today"]) / 2) / np.exp(np.array(SCORES["today"]) / 2).sum()
LOGGER = "softmax(today, temperature=2)"


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    items = rng.choice(6, 30_000, p=CHANCES)
    clicks = rng.random(len(items)) < APPEAL[items]
    return pl.DataFrame({"request": range(len(items)), "slot": 1, "item": items, "reward": clicks})


def evaluate(log, policies, **options):
    given = {"candidates": CANDIDATES, "logger": LOGGER, "estimators": "snips"}
    return sc.evaluate(log, policies, **given | options)


@pytest.mark.parametrize("estimator", ["auto", "snips", "ncis", "dr"])
def test_a_worse_ranker_does_not_win_by_exploring_less(log, estimator):
    result = evaluate(log, "new=top(worse)", estimators=estimator)
    assert result.decision.verdicts == {"new": "better"}
    assert result.decision.winner is None
    assert "all of that comes only from exploring less" in result.decision.summary
    (against,) = result.baseline
    assert (against.policy, against.baseline, against.verdict) == ("new", "top(today)", "worse")
    assert against.low < APPEAL[3:5].mean() - APPEAL[4] < against.high
    assert against.from_exploring_less == pytest.approx(APPEAL[4] - CHANCES @ APPEAL, abs=0.02)
    assert [each.policy for each in result.estimates] == ["new"]


def test_a_winner_is_told_how_much_of_its_lift_is_exploring_less(log):
    result = evaluate(log, "new=top(best)")
    share = result.baseline[0].from_exploring_less / result.estimates[0].lift
    assert share == pytest.approx(0.46, abs=0.08)
    assert result.decision.winner == "new"
    assert (
        f"About {share:.0%} of that lift comes only from exploring less" in result.decision.summary
    )


def test_turning_exploration_off_is_no_gain(log):
    for policy in ("same=top(today)", "same=top(2 * today)"):
        decision = evaluate(log, policy).decision
        assert (decision.verdicts, decision.winner) == ({"same": "better"}, None)
        assert "only from exploring less" in decision.summary


def test_each_top_candidate_has_a_baseline_with_its_own_epsilon(log):
    policies = ["a=top(best)", "b=top(best, epsilon=0.2)", "c=softmax(best)"]
    result = evaluate(log, policies)
    names = {each.policy: each.baseline for each in result.baseline}
    assert names == {"a": "top(today)", "b": "top(today, epsilon=0.2)"}
    alone = evaluate(log, "top(today, epsilon=0.2)").estimates[0].value
    assert result.baseline[1].baseline_value == pytest.approx(alone)


def test_a_masked_score_of_the_logger_comes_last_in_the_baseline(log):
    masked = CANDIDATES.with_columns(today=pl.when(pl.col("item") > 0).then("today"))
    result = evaluate(log.filter(pl.col("item") > 0), "top(best, epsilon=0.01)", candidates=masked)
    assert result.baseline[0].baseline_value == pytest.approx(APPEAL[4], abs=0.02)


def test_scores_from_functions_and_probabilities_have_a_baseline_too(log):
    logger = sc.softmax(lambda rows: np.log(CHANCES)[rows["item"]])
    worse = sc.top(lambda rows: np.array(SCORES["worse"])[rows["item"]])
    stated = {"candidates": CANDIDATES.with_columns(propensity=CHANCES), "logger": None}
    for result in (
        evaluate(log, {"new": worse}, logger=logger),
        evaluate(log, "top(worse)", **stated),
    ):
        assert result.decision.winner is None
        assert result.baseline[0].baseline_value == pytest.approx(APPEAL[4], abs=0.02)


@pytest.mark.parametrize(
    ("policies", "baseline", "winner", "words"),
    [
        (["new=top(worse)"], "flat=uniform", "new", "It leads its baseline, flat, by about"),
        (["new=top(today)"], "old=top(best)", None, "but its baseline, old, does so by about"),
        (["new=top(worse)", "old=top(best)"], "old", None, "new beats production by"),
        (["new=top(best)", "old=top(worse)"], "old", "new", "It leads its baseline, old"),
        (["new=top(best)"], sc.top("today"), "new", "only from exploring less"),
    ],
)
def test_a_named_baseline_replaces_the_default(log, policies, baseline, winner, words):
    decision = evaluate(log, policies, baseline=baseline).decision
    assert len(decision.ranking) == len(policies)
    assert decision.winner == winner
    assert words in decision.summary


def test_nothing_wins_over_a_baseline_that_the_log_cannot_judge(log):
    result = evaluate(log.with_columns(never=0.0), "new=top(best)", baseline="never")
    assert (result.decision.winner, result.baseline[0].verdict) == (None, "unsupported")
    assert "cannot judge its baseline, never" in result.decision.summary


@pytest.mark.parametrize(
    ("baseline", "words"),
    [("new=uniform", "different policies"), ("*s*", "names 2 policies"), ("absent", "absent")],
)
def test_a_bad_baseline_is_refused(log, baseline, words):
    with pytest.raises(sc.InputError, match=words):
        evaluate(log.head(50).drop("request", "slot"), "new=top(best)", baseline=baseline)


@pytest.mark.parametrize("baseline", [None, "old=top(best)"])
def test_a_tally_keeps_its_baseline(log, tmp_path, baseline):
    tally, job = tmp_path / "tally.npz", {"policies": "new=top(worse)", "baseline": baseline}
    evaluate(log.head(15_000), **job, save_tally=tally)
    added, whole = evaluate(log.tail(15_000), **job, add_to=tally), evaluate(log, **job)
    for result in (added, sc.merge([tally])):
        assert result.baseline[0].value == pytest.approx(whole.baseline[0].value)
        assert result.decision.summary == whole.decision.summary


def test_a_tally_begun_without_the_baseline_adds_up_and_says_so(log, tmp_path, monkeypatch):
    tally = tmp_path / "tally.npz"
    with monkeypatch.context() as patch:  # as release 0.2.0 saved it
        patch.setattr("slatecast.workflows.pipeline.resolve_baselines", lambda *_: {})
        evaluate(log.head(15_000), "new=top(best)", save_tally=tally)
    added = evaluate(log.tail(15_000), "new=top(best)", add_to=tally)
    assert added.estimates[0].value == pytest.approx(evaluate(log, "top(best)").estimates[0].value)
    assert (added.baseline, [each.code for each in added.warnings]) == ([], ["no-baseline"])


def test_the_terminal_and_the_page_show_the_baseline(log, cli, tmp_path):
    log.write_parquet(tmp_path / "log.parquet")
    CANDIDATES.write_parquet(tmp_path / "items.parquet")
    job = "--candidates", tmp_path / "items.parquet", "--logger", LOGGER, "--estimator", "snips"
    job += "--policy", "new=top(best)", "--json", tmp_path / "result.json"
    run = cli("evaluate", tmp_path / "log.parquet", *job, "--baseline", "old=top(today)")
    assert "Lead in reward per request" in run.out.partition("Against the baseline")[2]
    assert max(map(len, run.out.splitlines())) <= 80
    page = sc.Result.load(tmp_path / "result.json").to_html()
    assert "Against old, which gains 0.1" in page
