"""Spark in processes of its own: separate executors, and machines that lack Java or PySpark."""

import json
import os
import subprocess
import sys

import pytest
from logs import evaluate, figures, random_log

SPECS = ["auto", "ips", "ncis"]

CLUSTER = """
import json, os, sys
from pathlib import Path

from pyspark import TaskContext
from pyspark.sql import SparkSession

import slatecast as sc
from slatecast.engines.spark.tasks import Job

folder = Path(sys.argv[1])
builder = SparkSession.builder.master("local-cluster[2, 1, 1024]")
builder.config("spark.ui.enabled", False).config("spark.driver.host", "127.0.0.1")
builder.config("spark.scheduler.minRegisteredResourcesRatio", 1)
spark = builder.getOrCreate()


def failing(step):
    def fail(*args):
        for parcel in step(*args):
            yield parcel
        task = TaskContext.get()
        if task.attemptNumber() == 0:
            (folder / f"{step.__name__}-{task.taskAttemptId()}-{os.getppid()}.failed").touch()
            raise RuntimeError("after all of its work")

    return fail


class Flaky(Job):
    read, finish = failing(Job.read), failing(Job.finish)


import slatecast.engines.spark.cluster as cluster

cluster.Job = Flaky
found = []
for name in ("sorted", "shuffled"):
    log = spark.read.parquet(str(folder / name))
    result = sc.evaluate(log, "new", estimators=sys.argv[2:], propensities="independent")
    found.append(result.to_dict())
(folder / "found.json").write_text(json.dumps(found))
"""


def python(code, *args, **environment):
    command = [sys.executable, "-c", code, *map(str, args)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.xdist_group("spark")
def test_tasks_that_fail_on_separate_executors_and_are_retried_change_nothing(spark, tmp_path):
    import pyspark

    import slatecast as sc

    log = random_log()
    for name, rows in ("sorted", log), ("shuffled", log.sample(fraction=1, shuffle=True, seed=0)):
        (tmp_path / name).mkdir()
        for number, part in enumerate(rows.iter_slices(401)):
            part.write_parquet(tmp_path / name / f"{number}.parquet")
    home = {"SPARK_HOME": pyspark.__path__[0], "SPARK_SCALA_VERSION": "2.13"}
    run = python(CLUSTER, tmp_path, *SPECS, SPARK_LOCAL_IP="127.0.0.1", **home)
    assert run.returncode == 0, run.stderr[-3_000:]
    for found in json.loads((tmp_path / "found.json").read_text()):
        expected = figures(evaluate(log, SPECS))
        assert figures(sc.Result.from_dict(found)) == pytest.approx(expected, abs=1e-9)
    steps, _, executors = zip(*(p.stem.split("-") for p in tmp_path.glob("*.failed")), strict=True)
    assert set(steps) == {"read", "finish"}
    assert len(set(executors)) == 2


CLIENT = """
import json, sys

import slatecast as sc

options = {"estimators": "ips", "propensities": "independent", "engine": "spark"}
whole = sc.evaluate(f"{sys.argv[1]}/log.parquet", "new", **options)
parts = sc.evaluate(f"{sys.argv[1]}/parts", "new", by="market", **options)
assert "pyspark.sql.connect.dataframe" in sys.modules
print(json.dumps([whole.to_dict(), parts.to_dict()]))
"""


@pytest.mark.xdist_group("spark")
def test_spark_connect_reads_parquet_at_a_url(spark, connect_port, tmp_path):
    import slatecast as sc

    (log := random_log()).write_parquet(tmp_path / "log.parquet")
    for (market,), rows in log.partition_by("market", as_dict=True, include_key=False).items():
        rows.write_parquet(tmp_path / f"parts/market={market}/0.parquet", mkdir=True)
    run = python(CLIENT, f"file://{tmp_path}", SPARK_REMOTE=f"sc://127.0.0.1:{connect_port}")
    assert run.returncode == 0, run.stderr[-3_000:]
    for found in map(sc.Result.from_dict, json.loads(run.stdout)):
        assert figures(found) == pytest.approx(figures(evaluate(log, "ips")), abs=1e-9)
    assert [each.label for each in found.segments] == ["de", "fr", "uk"]


COMMAND = (
    "from slatecast.cli import main; main('evaluate log.csv --policy p --engine spark'.split())"
)


def test_missing_pyspark_names_the_extra():
    run = python("import sys; sys.modules['pyspark'] = None; " + COMMAND)
    assert run.returncode == 2
    assert "pip install '.[spark]'" in run.stderr


def test_an_old_pyspark_is_told_the_version_to_install():
    pytest.importorskip("pyspark")
    run = python("import pyspark; pyspark.__version__ = '3.5.6'; " + COMMAND)
    assert run.returncode == 2
    assert "needs PySpark 4.0 or later, and this is 3.5.6" in run.stderr


def test_missing_java_says_what_to_install(tmp_path):
    pytest.importorskip("pyspark")
    run = python(COMMAND, JAVA_HOME=str(tmp_path))
    assert (run.returncode, len(run.stderr.splitlines())) == (2, 2)
    assert "Java 17" in run.stderr
