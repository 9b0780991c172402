"""Candidates that the requests of one query share."""

import numpy as np
import polars as pl
import pytest
from logs import figures, values

import slatecast as sc

LOG = pl.DataFrame(
    {
        "request": [0, 1, 2, 3],
        "query": ["tea", "tea", "jam", "jam"],
        "item": ["a", "b", "c", "d"],
        "reward": [1, 0, 0, 0],
    }
)
OFFERED = LOG.select("query", "item", score=pl.Series([2, 1, 3, 4]))


def evaluate(log=LOG, offered=OFFERED, estimators="ips", **options):
    policies = {"new": "top(score)"}
    return sc.evaluate(
        log, policies, candidates=offered, logger="uniform", estimators=estimators, **options
    )


def rankings(requests=300):
    rng = np.random.default_rng(0)
    offered = pl.DataFrame(
        [(q, q + item, rng.normal(), item % 2) for q in range(7) for item in range(3 + q % 3)],
        ["query", "item", "score", "brand"],
        orient="row",
    )
    rows = [
        (request, q, slot, q + item, int(rng.random() < 0.3), item % 2)
        for request, q in enumerate(rng.integers(0, 7, requests).tolist())
        for slot, item in enumerate(rng.permutation(3 + q % 3)[:2].tolist())
    ]
    names = ["request", "query", "slot", "item", "reward", "brand"]
    return pl.DataFrame(rows, names, orient="row"), offered


@pytest.mark.parametrize("estimator", ["ips", "slot-ips", "pi", "dm", "dr", "auto"])
def test_a_table_by_query_is_like_its_copy_for_each_request(estimator):
    log, offered = rankings()
    copied = log.select("request", "query").unique().join(offered, on="query").drop("query")
    log = log.with_columns(x=pl.col("request") % 5).sample(fraction=1, shuffle=True, seed=0)
    found, expected = (evaluate(log, each, estimator, context="x") for each in (offered, copied))
    assert figures(found)[:, :8] == pytest.approx(figures(expected)[:, :8], abs=1e-6)


def test_learning_scores_each_request_s_own_candidates(tmp_path):
    log, offered = rankings()
    sc.learn(log, offered, tmp_path, logger="uniform")
    expected = log.select("request", "query").unique().join(offered, on="query")
    scored = pl.read_parquet(tmp_path / "candidates.parquet").drop("learned")
    assert scored.sort("request", "item").equals(expected.sort("request", "item"))


def test_a_query_in_only_some_files_matters_only_beside_candidates(tmp_path):
    LOG[:2].write_csv(tmp_path / "a.csv")
    LOG[2:].drop("query").write_csv(tmp_path / "b.csv")
    assert sc.evaluate(tmp_path, "uniform(2)", logger="uniform(2)").logged.value == 0.25
    with pytest.raises(sc.InputError, match='pass query="none"'):
        evaluate(tmp_path)
    assert values(evaluate(tmp_path, query="none")) == {"ips": 0}


def test_a_blank_query_has_candidates_too():
    blank = pl.col("query").replace("tea", None)
    assert values(evaluate(LOG.with_columns(blank), OFFERED.with_columns(blank))) == {"ips": 0.5}


def test_a_query_without_candidates_is_refused():
    with pytest.raises(sc.InputError, match="row 3, column 'query': this query is missing"):
        evaluate(offered=OFFERED[:2])


def test_a_query_that_varies_within_a_request_is_refused():
    log, offered = rankings()
    with pytest.raises(sc.InputError, match="query differs within its request"):
        evaluate(log.with_columns(query="slot"), offered)


def test_a_log_that_lacks_the_query_is_refused():
    with pytest.raises(sc.InputError, match=r"keyed by 'query'.*query=.none"):
        evaluate(LOG.drop("query"))
    assert values(evaluate(LOG.drop("query"), query="none")) == {"ips": 0}


@pytest.mark.parametrize("name", ["search_term", "user", "market"])
def test_another_shared_key_is_named_and_both_remedies_work(name):
    log, offered = LOG.rename({"query": name}), OFFERED.rename({"query": name})
    with pytest.raises(sc.InputError, match=f'query="{name}".*query="none"'):
        evaluate(log, offered)
    assert values(evaluate(log, offered, query=name)) == {"ips": 0.5}
    assert values(evaluate(log, offered, query="none")) == {"ips": 0}


def test_a_second_key_beside_the_query_is_named():
    log, offered = (t.with_columns(market="query", query=pl.lit("q")) for t in (LOG, OFFERED))
    with pytest.raises(sc.InputError, match='query="query,market"'):
        evaluate(log, offered)
    assert values(evaluate(log, offered, query="query,market")) == {"ips": 0.5}


@pytest.mark.parametrize(
    ("name", "logged"), [("created", pl.lit("today")), ("item_kind", "query"), ("price", "query")]
)
def test_a_shared_name_is_no_key_if_it_describes_the_item_or_holds_other_values(name, logged):
    log = LOG.with_columns(**{name: logged}).drop("query")
    assert values(evaluate(log, OFFERED.rename({"query": name}))) == {"ips": 0}


@pytest.mark.parametrize("estimator", ["slot-ips", "dr"])
def test_candidates_too_many_to_keep_give_the_same_result(estimator, monkeypatch):
    log, offered = rankings()
    monkeypatch.setattr("slatecast.engines.local.BATCH_ROWS", 50)
    expected = evaluate(log, offered, estimator)
    monkeypatch.setattr("slatecast.data.log._SHARED_CELLS", 0)
    assert figures(evaluate(log, offered, estimator)) == pytest.approx(figures(expected), abs=1e-9)


def test_the_list_of_a_query_that_was_not_logged_may_be_faulty():
    twice = pl.concat([OFFERED[:1].with_columns(query=pl.lit("oat"))] * 2)
    assert values(evaluate(offered=pl.concat([twice, OFFERED]))) == values(evaluate())


def test_a_log_that_asks_for_none_of_the_queries_is_refused():
    with pytest.raises(sc.InputError, match=r"row 1, .* this query is missing"):
        evaluate(LOG.with_columns(query=pl.lit("oat")))
