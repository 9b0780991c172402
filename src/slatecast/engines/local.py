"""The streaming engine for one machine."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import polars as pl

from slatecast.data.batch import Batch
from slatecast.data.grouping.ordering import Group
from slatecast.data.grouping.passes import M, total
from slatecast.data.log import Log
from slatecast.engines.threads import one_blas_thread

#: Small enough for a policy's arrays to stay in a core's cache.
BATCH_ROWS = 131_072
_MOST_THREADS = 8


T = TypeVar("T")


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
        for result, size in _in_parallel(work, groups):
            if log.progress:
                log.progress(stage, done := done + size, log.table.height)
            yield result

    with one_blas_thread():
        return log.ordering.read(lambda groups: total(reported(groups)))


def _in_parallel(work: Callable[[Group], T], groups: Iterator[Group]) -> Iterator[T]:
    """Like `Executor.map`, which would read the whole log ahead."""
    threads = min(pl.thread_pool_size(), _MOST_THREADS)
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for group in groups:
            pending.append(pool.submit(work, group))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
