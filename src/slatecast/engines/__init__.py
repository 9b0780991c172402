"""Running a job over every batch of a log. No formula lives here."""

from collections.abc import Callable

from slatecast.data.batch import Batch
from slatecast.data.grouping.passes import Cluster, M, total
from slatecast.data.log import Log
from slatecast.engines import local


def run(log: Log, job: Callable[[Batch], M], stage: str, most_rows: int | None = None) -> M:
    """The sum of `job` over the log's batches. It may run elsewhere, and more than once."""
    log.settle()
    rows = local.BATCH_ROWS * log.scale
    rows = min(most_rows or rows, rows)
    cluster: Cluster | None = log.table.cluster
    if cluster is None:
        return local.run(log, job, stage, rows)
    if log.progress:
        log.progress(f"{stage} on Spark", 0, 1)
    return cluster.over_requests(
        log.streams, lambda group: total(map(job, log.batches(group, rows)))
    )
