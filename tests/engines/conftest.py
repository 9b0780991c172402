import os
import socket
from pathlib import Path

import pytest

from slatecast.engines.spark.session import session
from slatecast.errors import InputError

#: These JVMs end before compiling, of their classes or of a query, would pay for itself.
JAVA = (
    "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC "
    "-Dspark.sql.codegen.wholeStage=false -Dspark.python.daemon.module=warm_daemon"
)


@pytest.fixture(scope="session")
def connect_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="session")
def spark(connect_port):
    """The local session that Slatecast starts, which also serves Spark Connect.

    With CI set, it must start.
    """
    settings = {
        "plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "connect.grpc.binding.address": "127.0.0.1",
        "connect.grpc.binding.port": connect_port,
    }
    flags = " ".join(f"--conf spark.{name}={value}" for name, value in settings.items())
    paths = filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parent)])
    os.environ |= {"JAVA_TOOL_OPTIONS": JAVA, "PYTHONPATH": os.pathsep.join(paths)}
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYSPARK_SUBMIT_ARGS", f"{flags} pyspark-shell")
            started = session()
    except InputError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    yield started
    started.stop()


@pytest.fixture
def frame(spark):
    """A Polars frame as a Spark one, in order, and cut into partitions wherever that falls."""

    def convert(rows, partitions=3):
        spark.conf.set("spark.sql.leafNodeDefaultParallelism", partitions)
        cut = spark.createDataFrame(rows.to_arrow()).localCheckpoint()
        spark.conf.unset("spark.sql.leafNodeDefaultParallelism")
        assert cut.rdd.getNumPartitions() == partitions or rows.is_empty()
        return cut

    return convert
