"""The Spark engine beside Spark's own scan, group and sum, and beside the local engine."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from processes import arguments, header, in_a_process, row
from speed_inputs import POLICIES, probabilities

ESTIMATORS = ["ips", "snips", "pi"]


def timed(job):
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def main():
    parser = arguments(__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000)
    args = parser.parse_args()
    import polars as pl
    from pyspark.sql import functions as sql

    import slatecast as sc
    from slatecast.engines.spark.session import session

    def evaluate(log, engine):
        options = {"estimators": ESTIMATORS, "propensities": "independent", "engine": engine}
        return sc.evaluate(log, "p_*", **options).table.select(pl.col(pl.Float64)).to_numpy()

    def floor(log):
        """Each column that the job reads, summed for each request, and then over requests."""
        columns = ["user", "slot", "reward", "propensity", *map("p_{}".format, range(POLICIES))]
        sums = log.groupBy("request").agg(*(sql.sum(name).alias(name) for name in columns))
        return sums.agg(*map(sql.sum, columns)).collect()

    with tempfile.TemporaryDirectory() as folder:
        spark = session()
        print(f"{args.requests:,} requests on {spark.sparkContext.defaultParallelism} cores")
        header("Rows", "Given as", "Spark alone", "Slatecast", "Ratio", "From the local engine")
        for shape in ("sorted", "shuffled"):
            path = str(Path(folder, f"{shape}.parquet"))
            in_a_process(probabilities, args.requests, POLICIES, shape == "shuffled", path)
            frame, expected = spark.read.parquet(path), evaluate(path, "local")
            jobs = {
                "floor": lambda frame=frame: floor(frame),
                "a DataFrame": lambda frame=frame: evaluate(frame, "spark"),
                "a path": lambda path=path: evaluate(path, "spark"),
            }
            # The first round warms the JVM and the Python workers.
            rounds = [[*map(timed, jobs.values())] for _ in range(args.repeats + 1)][1:]
            alone, *ours = (
                statistics.median(t for _, t in job) for job in zip(*rounds, strict=True)
            )
            for given, seconds, (found, _) in zip([*jobs][1:], ours, rounds[0][1:], strict=True):
                gap = np.nanmax(np.abs(found - expected) / np.maximum(np.abs(expected), 1))
                times = f"{alone:.1f} s", f"{seconds:.1f} s", f"{seconds / alone:.1f}×"
                row(shape, given, *times, f"{gap:.0e}")


if __name__ == "__main__":
    main()
