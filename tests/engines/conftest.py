import os

import pytest

from slatecast.engines.spark.session import session
from slatecast.errors import InputError


@pytest.fixture(scope="session")
def spark():
    """The local session that Slatecast starts. With CI set, it must start."""
    # These JVMs end before the optimising compiler would pay for itself.
    os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
    try:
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
        from pyspark.sql import functions as sql

        numbered = spark.createDataFrame(rows.with_row_index("#").cast({"#": int}).to_arrow())
        ranged = numbered.repartitionByRange(partitions, sql.col("#")).sortWithinPartitions("#")
        return ranged.drop("#").localCheckpoint()

    return convert
