"""Spark gives what the local engine gives: figures, weights and errors."""

import lakes
import numpy as np
import polars as pl
import pytest
from logs import WEIGHTING, evaluate, figures, random_log
from polars.testing import assert_frame_equal

import slatecast as sc
from slatecast.simulate import playlists, search, shop

pytestmark = [pytest.mark.xdist_group("spark"), pytest.mark.filterwarnings("ignore::FutureWarning")]

LOG = random_log()
SHOP = shop(requests=400)
SPECS = ["auto", *WEIGHTING]


def agree(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(figures(found), figures(expected), rtol=tolerance, atol=tolerance)
    assert found.table["method"].equals(expected.table["method"])
    assert (found.requests, found.decision.verdicts) == (
        expected.requests,
        expected.decision.verdicts,
    )


def shuffled(rows):
    return rows.sample(fraction=1, shuffle=True, seed=0)


def refusal(log, **options):
    with pytest.raises(sc.InputError) as error:
        evaluate(log, **options)
    return str(error.value)


def changed(column, row, value):
    return LOG.with_columns(LOG[column].clone().scatter(row, value))


@pytest.fixture
def many_tasks(spark, monkeypatch):
    monkeypatch.setattr("slatecast.engines.spark.cluster.TASK_CELLS", 1_500)
    monkeypatch.setattr("slatecast.engines.spark.cluster.PART_CELLS", 400)
    monkeypatch.setattr("slatecast.engines.spark.cluster.FAN_IN", 2)


@pytest.mark.parametrize(
    ("rows", "partitions"),
    [
        (LOG, 1),
        (LOG, 7),
        (shuffled(LOG).cast({"request": pl.String}), 3),
        (LOG.sort("slot", "request"), 6),
    ],
    ids=["whole", "cut", "shuffled", "by slot"],
)
def test_any_partitioning_gives_the_local_result(frame, rows, partitions):
    options = {"by": "market", "by_slot": True}
    found = evaluate(frame(rows, partitions), SPECS, **options)
    expected = evaluate(LOG, SPECS, **options)
    agree(found, expected)
    for part in ("segments", "slots"):
        ours, theirs = ([p.estimates[0].low for p in getattr(r, part)] for r in (found, expected))
        assert ours == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize(
    ("rows", "passes"),
    # In the last, each partition looks in order, and only their ids show that requests are cut.
    [(LOG, 1), (shuffled(LOG), 1), (LOG.sort(pl.col("slot") > 2, maintain_order=True), 2)],
    ids=["in order", "in none", "misleading"],
)
def test_a_log_is_read_again_only_if_its_order_misleads(frame, monkeypatch, rows, passes):
    from slatecast.engines.spark.cluster import Spark

    jobs, run = [], Spark._run
    monkeypatch.setattr(Spark, "_run", lambda self, job: jobs.append(job) or run(self, job))
    agree(evaluate(frame(rows, 4), "ips"), evaluate(LOG, "ips"))
    assert len(jobs) == passes


def test_files_are_shared_out_among_tasks(many_tasks, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)  # which is not where Spark started
    rows = shuffled(LOG)
    rows[:500].write_parquet("a.parquet", row_group_size=90)
    rows[500:].write_csv("b.csv", separator=";", decimal_comma=True)
    flags = "--policy new --propensities independent --estimator ips --json - --engine"
    found, expected = (
        cli("evaluate", "a.parquet", "b.csv", "--reward", "2 * reward", *flags.split(), engine).json
        for engine in ("spark", "local")
    )
    assert found["estimates"][0] == pytest.approx(expected["estimates"][0], abs=1e-9)


def test_spark_reads_parquet_at_a_url_itself(spark, tmp_path):
    LOG.drop("user").write_parquet(tmp_path / "user=é", partition_by="market")
    options = {"where": "market <> 'de'", "estimators": "snips"}
    found = evaluate(f"file://{tmp_path}/user=é", engine="spark", **options)
    agree(found, evaluate(LOG.drop("user"), **options))
    assert found.inputs["rows_left_out"] == (LOG["market"] == "de").sum()


def test_spark_finds_the_files_and_partition_columns_of_a_folder(spark, tmp_path):
    folders = ["day=01", "day=02/late", "day=é b%2Fc", "day=__HIVE_DEFAULT_PARTITION__"]
    for number, folder in enumerate(folders):
        (tmp_path / folder).mkdir(parents=True)
        LOG.filter(pl.col("request") % 4 == number).write_parquet(tmp_path / folder / "0.parquet")
    LOG.clear().drop("user").write_parquet(tmp_path / "day=01" / "-.parquet")
    options = {"estimators": "ips", "where": "day IN ('01', '02', 'é b/c') OR day IS NULL"}
    found = evaluate(f"file://{tmp_path}/day=*", engine="spark", **options)
    agree(found, evaluate(LOG, "ips"))
    twice = [f"file://{tmp_path}", f"file://{tmp_path}/day=01/0.parquet"]
    assert "is given twice" in refusal(twice, engine="spark")


@pytest.mark.parametrize("write", [lakes.delta, lakes.iceberg])
def test_a_lake_table_gives_its_current_rows(many_tasks, tmp_path, write):
    write(str(table := tmp_path / "user=alice" / "shown"), LOG)
    agree(evaluate(f"file://{table}", "ips", engine="spark"), evaluate(LOG, "ips"))
    part = f"file://{next(table.rglob('market=de'))}"
    agree(evaluate(part, "ips", engine="spark"), evaluate(LOG.filter(market="de"), "ips"))


def test_rows_without_ids_keep_their_copies(frame, many_tasks):
    rows = LOG.select("reward", pl.col("propensity", "new").round(1))
    agree(evaluate(frame(rows), "ips"), evaluate(rows, "ips"))


def test_lists_structs_and_odd_names(frame):
    wide = LOG.group_by("request", "user", maintain_order=True).agg("reward", "propensity", "new")
    wide = wide.rename({"new": "new.`v2`"}).with_columns(who=pl.struct("user")).drop("user")
    options = {"estimators": "pi", "policies": {"new": "new.`v2`"}, "user": "who.user"}
    agree(evaluate(frame(wide), **options), evaluate(LOG, "pi"))
    factor = pl.col("request") != 9
    bad = wide.with_columns(pl.col("propensity") * factor.cast(float))
    assert "the log, row 10, column 'propensity'" in refusal(frame(bad), **options)
    assert "no request column" in refusal(frame(wide.drop("request")), **options)


def test_a_table_of_events(frame):
    events = LOG.filter(reward=1).select("request", "slot")
    events = pl.concat([events, pl.DataFrame({"request": [-1], "slot": [1]})])
    found = evaluate(frame(LOG.drop("reward")), "pi", rewards=frame(events))
    agree(found, evaluate(LOG, "pi"))
    assert found.warnings[0].message.startswith(f"1 of the {len(events)} events")


def test_candidates_by_query_with_padding_and_an_outcome(frame):
    log = LOG.with_columns(query=pl.col("request") + 1, item="slot").drop("propensity", "new")
    offered = log.select("query", "item", clicked="reward", score=pl.col("old"))
    log = pl.concat([log, log.filter(slot=1).with_columns(item=-pl.col("item"))]).drop("old")
    options = {"candidates": offered, "logger": "uniform", "padding": -1, "propensities": None}
    options |= {"policies": "new=softmax(score * 2)", "where": "market <> 'de'"}
    found = evaluate(frame(log), "dm", **options)
    agree(found, evaluate(log, "dm", **options))
    assert "outcome-column" in [each.code for each in found.warnings]


def test_an_event_does_not_count_for_the_same_row_in_two_partitions(frame):
    rows = pl.DataFrame({"request": [1, 2, 3], "item": 7, "propensity": 0.5, "new": 0.4})
    twice = frame(pl.concat([rows, rows]), 2)
    said = refusal(twice, request="none", rewards=rows.select("request", "item"))
    assert "an event would count twice" in said


def test_every_model_is_fitted_to_the_same_sample(frame, short_training):
    specs = ["auto", "dm", "dr", "pi-dr", "cascade-dr", "lips(by=histogram(category))"]
    specs += ["lips(select=pas-if)", "lips-dr"]
    options = {"logger": SHOP.logger, "context": SHOP.context, "estimators": specs}
    policies = dict([*SHOP.policies.items()][:1])
    offered = frame(shuffled(SHOP.candidates))
    found = sc.evaluate(frame(SHOP.log), policies, candidates=offered, **options)
    agree(found, sc.evaluate(SHOP.log, policies, candidates=SHOP.candidates, **options), 1e-6)


def test_pandas_goes_to_the_executors_and_a_lock_is_refused(frame):
    import threading

    events = LOG.filter(reward=1).select("request", "slot").to_pandas()
    agree(evaluate(frame(LOG.drop("reward")), "pi", rewards=events), evaluate(LOG, "pi"))
    lock = threading.Lock()
    locked = {"new": sc.softmax(lambda rows: lock and rows["price"])}
    options = {"candidates": SHOP.candidates, "logger": SHOP.logger, "estimators": "ips"}
    with pytest.raises(sc.InputError, match="cannot be sent to Spark"):
        sc.evaluate(frame(SHOP.log), locked, **options)


def test_rankings_of_shared_candidates_and_an_estimated_logger(frame):
    world = playlists(requests=1_500, slots=3, cards=12)
    offered = world.candidates.filter(request=world.log["request"][0]).drop("request")
    log = world.log.with_columns(
        item=offered["item"].gather((world.log["request"] + world.log["slot"]) % 12)
    )
    options = {"candidates": offered, "logger": "estimated", "estimators": ["rips", "snips"]}
    policies = dict([*world.policies.items()][:2])
    agree(sc.evaluate(frame(log), policies, **options), sc.evaluate(log, policies, **options))


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (changed("propensity", 400, None), {}),
        (changed("slot", LOG["slot"].index_of(3), 2), {}),
        (changed("slot", LOG["slot"].index_of(4), 9), {"estimators": "ips"}),
        (changed("market", LOG["slot"].index_of(2), "us"), {"where": "market = 'de'"}),
        (LOG, {"propensities": None}),
        (LOG.clear(), {}),
    ],
    ids=["a cell", "a request", "the whole log", "a condition", "an option", "no rows"],
)
def test_bad_input_gets_the_local_error(frame, rows, options):
    assert refusal(frame(rows), **options) == refusal(rows, **options)


def test_a_bad_row_is_found_again_in_a_frame_whose_order_changes(frame):
    from pyspark.sql import functions as sql

    bad = changed("propensity", 400, 7.0)
    restless = frame(bad).sortWithinPartitions(sql.expr("reflect('java.lang.Math', 'random')"))
    assert refusal(restless).splitlines()[1] == refusal(bad).splitlines()[1]


def test_errors_in_files_and_candidates_name_the_same_line(spark, tmp_path):
    SHOP.log.write_csv(log := tmp_path / "log.csv")
    options = {"policies": SHOP.policies, "logger": SHOP.logger, "estimators": "ips"}
    options["candidates"] = SHOP.candidates.filter(pl.col("request") != SHOP.log["request"][50])
    assert refusal(log, engine="spark", **options) == refusal(log, **options)


def test_sparks_own_failures_are_put_in_a_few_lines_without_credentials(spark, frame):
    from pyspark.sql import functions as sql

    said = refusal("nosuch://key:secret@bucket/log", engine="spark")
    assert "nosuch://***@bucket/log cannot be read" in said
    assert "secret" not in said
    failing = frame(LOG).withColumn("reward", sql.raise_error("no clicks today").cast("double"))
    assert "no clicks today" in (said := refusal(failing))
    assert len(said.splitlines()) == 2


def test_ctrl_c_logs_no_traceback(spark, caplog):
    import signal
    import threading

    from slatecast.engines.spark.session import explained

    slow = spark.range(1).selectExpr("reflect('java.lang.Thread', 'sleep', id + 3000)")
    timer = threading.Timer(1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt), explained():
        slow.collect()
    assert not [record for record in caplog.records if record.exc_info]


def test_weights_stay_on_spark(frame, tmp_path):
    options, keys = {"propensities": "independent"}, ["request", "slot"]
    expected = sc.weights(SHOP.log, **options).sort(keys)
    found = sc.weights(frame(shuffled(SHOP.log)), **options)
    assert_frame_equal(pl.DataFrame(found.toArrow()).sort(keys), expected, rel_tol=1e-9)
    sc.write_weights(given := frame(shuffled(LOG)), tmp_path / "out", "new", cap=2, **options)
    written = pl.read_parquet(tmp_path / "out" / "*.parquet").sort(keys)
    assert_frame_equal(written, sc.weights(LOG, "new", cap=2, **options), rel_tol=1e-9)
    with pytest.raises(sc.InputError, match="already exists"):
        sc.write_weights(given, tmp_path / "out", "new", **options)


def test_a_log_without_propensities_gives_the_local_lifts_and_weights(frame):
    made, keys = search(600), ["request", "slot"]
    options = {"candidates": made.candidates, "logger": "unknown"}
    logs = frame(shuffled(made.log), 3), made.log
    agree(*(sc.evaluate(log, made.policies, **options) for log in logs), tolerance=1e-4)
    found, expected = (sc.weights(log, **options) for log in logs)
    assert_frame_equal(pl.DataFrame(found.toArrow()).sort(keys), expected.sort(keys), rel_tol=1e-4)


def test_spark_writes_weights_neither_into_their_log_nor_as_csv(spark, tmp_path):
    LOG.write_parquet(tmp_path / "log", partition_by="market")
    options = {"propensities": "independent", "engine": "spark"}
    for name, words in ("log/market=new", "part of the input"), ("out.csv", "folder of Parquet"):
        with pytest.raises(sc.InputError, match=words):
            sc.write_weights(f"file://{tmp_path}/log", tmp_path / name, **options)
        assert not (tmp_path / name).exists()


def test_weights_of_a_file_keep_its_order(spark, tmp_path, cli):
    shuffled(SHOP.log).write_csv(log := tmp_path / "log.csv")
    for engine in ("spark", "local"):
        flags = ["--propensities", "independent", "--engine", engine]
        assert cli("weights", log, "-o", tmp_path / f"{engine}.csv", *flags).status == 0
    found, expected = (pl.read_csv(tmp_path / f"{name}.csv") for name in ("spark", "local"))
    assert_frame_equal(found, expected, rel_tol=1e-9)


def test_parquet_at_a_web_address_is_left_to_slatecasts_reader(spark):
    from slatecast.engines.spark.reading import spark_sources

    assert spark_sources("http://127.0.0.1/log.parquet?sig=1", "the log", None, spark) is None


def test_the_local_engine_streams_a_spark_frame(frame):
    agree(evaluate(frame(LOG), "pi", engine="local"), evaluate(LOG, "pi"))
