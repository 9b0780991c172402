"""The streaming engine for one machine."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from slatecast.data.batch import Batch
from slatecast.data.chunks import in_parallel
from slatecast.data.grouping.ordering import Group
from slatecast.data.grouping.passes import M, total
from slatecast.data.log import Log
from slatecast.engines.threads import one_blas_thread

#: Small enough for a policy's arrays to stay in a core's cache.
BATCH_ROWS = 131_072
_MOST_THREADS = 8


def run(log: Log, job: Callable[[Batch], M], stage: str, rows: int) -> M:
    """The sum of `job` over the log's batches, added in the same order on every run."""

    def work(group: Group) -> tuple[M, int]:
        sizes = []

        def results() -> Iterator[M]:
            for batch in log.batches(group, rows):
                sizes.append(batch.index.size)
                yield job(batch)

        return total(results()), sum(sizes)

    def reported(groups: Iterator[Group]) -> Iterator[M]:
        done = 0
        for result, size in in_parallel(work, groups, min(pl.thread_pool_size(), _MOST_THREADS)):
            if log.progress:
                log.progress(stage, done := done + size, log.table.height)
            yield result

    # Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise each
    # batch gets new pages from the kernel, which is a tenth of the time of benchmarks/speed.py.
    np.empty(30 << 20, np.uint8)
    with one_blas_thread():
        return log.ordering.read(lambda groups: total(reported(groups)))
