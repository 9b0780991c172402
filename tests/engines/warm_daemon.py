"""Spark's Python daemon, with the imports done once and not again in each worker that it forks."""

import pandas  # noqa: F401
from pyspark import daemon

import slatecast.engines.spark.tasks
import slatecast.workflows.evaluate  # noqa: F401

if __name__ == "__main__":
    daemon.manager()
