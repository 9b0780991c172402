"""Three ways to bring a shuffled log's requests together: two of Polars', and Slatecast's."""

import os
import sys
import tempfile
import time
from pathlib import Path

from processes import header, in_a_process, row, run
from speed_inputs import SLOTS, probabilities

REQUESTS, GROUP_ROWS, BUDGET_MB = 1_000_000, 262_144, 300
WAYS = ("reading alone", "Polars' sort", "Polars' partitioned sink", "Slatecast's parts")


def gather(way, folder):
    """Each way is fed the same chunks, and must give every row back."""
    os.environ |= {"POLARS_OOC_MEMORY_BUDGET_MB": str(BUDGET_MB), "POLARS_OOC_SPILL_DIR": folder}
    import polars as pl
    from polars.io.plugins import register_io_source

    from slatecast.data.grouping.spill import PART_CELLS, Dealt

    log, rows = pl.scan_parquet(f"{folder}/log.parquet"), REQUESTS * SLOTS
    schema = log.collect_schema()
    chunks = (log.slice(start, GROUP_ROWS).collect() for start in range(0, rows, GROUP_ROWS))
    fed, cells = register_io_source(lambda *_: chunks, schema=schema), rows * len(schema)
    parts = chunks
    if way == WAYS[1]:
        parts = fed.sort("request").collect_batches(chunk_size=GROUP_ROWS)
    elif way == WAYS[2]:
        key = {"part": pl.col("request").hash() % (cells // PART_CELLS + 1)}
        files = pl.PartitionBy(f"{folder}/parts", key=key, include_key=False)
        fed.sink_ipc(files, mkdir=True, compression="uncompressed")
        parts = (pl.read_ipc(path.read_bytes()) for path in Path(folder).glob("parts/*/*"))
    elif way == WAYS[3]:
        parts = (each for (part,) in Dealt([chunks], ["request"], cells) for each in part)
    assert sum(part.height for part in parts) == rows
    print(time.process_time())


if __name__ == "__main__" and sys.argv[1:]:
    gather(*sys.argv[1:])
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        in_a_process(probabilities, REQUESTS, 1, True, f"{folder}/log.parquet")
        header("Way", "CPU time", "Memory")
        for way in WAYS:
            job = run([sys.executable, __file__, way, folder])
            row(way, f"{float(job.output):.1f} s", f"{job.mebibytes} MiB")
