"""The driver's side: it lays out the tasks of a pass, and adds up what they return."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate, groupby
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession

from slatecast.data.columns.table import Share, Table
from slatecast.data.grouping.ordering import Group
from slatecast.data.grouping.passes import M, count
from slatecast.data.grouping.stream import Stream
from slatecast.data.rewards.events import Events
from slatecast.engines.spark.frames import Frame, FrameSource, Rejected
from slatecast.engines.spark.session import explained
from slatecast.engines.spark.tasks import PARCELS, Blame, Done, Job, Parcels
from slatecast.errors import InputError

#: Cells (rows × fields) for one task and for one part, until there are so many parts.
TASK_CELLS, PART_CELLS = 16_000_000, 2_500_000
_MOST_PARTS = 4_096
#: The most results that one task, or the driver, adds up.
FAN_IN = 16


class Spark:
    """A `Cluster`, for the tables of one job."""

    def __init__(self, session: SparkSession) -> None:
        self._session, self._scattered = session, False
        self._frames: dict[int, Frame] = {}

    def attached(self, table: Table) -> Table:
        """The same table, with Spark to run the passes over it."""
        if frame := frame_of(table):
            self._frames[frame.number] = frame
        table = replace(table, cluster=self)
        # Otherwise the driver would read the lists to count their items.
        counts = count(table, [], lambda runs: {"rows": len(runs)}) if table.lists_spread else {}
        return replace(table, counted=counts.get("rows"))

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """On an executor, a table has no cluster."""
        return type(None), ()

    def over_rows(self, stream: Stream, work: Callable[[Group], M]) -> M:
        job = Job([stream], work, parts=1, tasks=1, in_place=True, grouped=False)
        result: M = self._result(job, self._run(job))
        return result

    def over_requests(self, streams: Sequence[Stream], work: Callable[[Group], M]) -> M:
        """Optimistic, like the local engine: all rows are shuffled only if they need it."""
        job, done = _shuffling(streams, work), None
        if len(streams) == 1 and streams[0].request and not self._scattered:
            done = self._run(replace(job, in_place=True))
            self._scattered = done.fault is not None and done.fault[0] == Blame.ORDER
        result: M = self._result(job, self._run(job) if not done or self._scattered else done)
        return result

    def rows(
        self, streams: Sequence[Stream], work: Callable[[Group], pa.RecordBatch], schema: str
    ) -> DataFrame:
        """The rows that `work` makes, left on the cluster. Another pass must have checked them."""
        job = _shuffling(streams, work)
        with explained():
            return self._parcels(job).mapInArrow(job.results, schema).localCheckpoint()

    def _run(self, job: Job) -> Done:
        if isinstance(events := job.streams[0].table.joined, Events):
            events.reset_matches()

        def finish(parcels: Iterable[pa.RecordBatch]) -> Parcels:
            return job.finish(_task(), parcels)

        with explained():
            finished, tasks = self._parcels(job).mapInArrow(finish, PARCELS), job.tasks
            while tasks > FAN_IN:
                tasks = math.ceil(tasks / FAN_IN)
                finished = _delivered(finished, tasks).mapInArrow(finish, PARCELS)
            returned = finished.select("content").collect()
        done = Done()
        for (content,) in returned:
            done.merge(Done.unpacked(content))
        return done

    def _result(self, job: Job, done: Done) -> Any:
        is_blank = done.result is None and not done.fault
        for stream in job.streams:
            if is_blank or (job.grouped and not stream.table.height):
                next(stream.chunks())  # raises that the table is empty
        if done.fault and isinstance(done.fault[2], tuple):
            said = Rejected(*done.fault[2])
            self._frames[said.frame].reject(said.origin, said.wanted, said.problem, said.remedy)
        if done.fault:
            raise InputError(str(done.fault[2]))
        if isinstance(events := job.streams[0].table.joined, Events):
            for matches in done.matches:
                events.absorb(matches)
        return done.result

    def _parcels(self, job: Job) -> DataFrame:
        sides = (self._read(job, side) for side in range(len(job.streams)))
        return _delivered(reduce(lambda ours, theirs: ours.union(theirs), sides), job.tasks)

    def _read(self, job: Job, side: int) -> DataFrame:
        """A frame's rows come from Spark. Files are read on the executors, as they are locally."""
        table, fields = job.streams[side].table, job.streams[side].fields
        table.settle(fields)
        if frame := frame_of(table):

            def fed(batches: Iterable[pa.RecordBatch]) -> Parcels:
                frame.feed = lambda _: batches
                return job.read(side, _task(), table.chunks(fields, [Share(0)]))

            return frame.needed(table.chunks(fields, [Share(0)])).mapInArrow(fed, PARCELS)
        shares = _shares(table, TASK_CELLS // job.streams[side].width)

        def read(batches: Iterable[pa.RecordBatch]) -> Parcels:
            for task in (task for batch in batches for task in batch["id"].to_pylist()):
                yield from job.read(side, task, table.chunks(fields, shares[task]))

        return self._session.range(0, len(shares), 1, len(shares)).mapInArrow(read, PARCELS)


def frame_of(table: Table) -> Frame | None:
    source = table.sources[0]
    return source.frame if isinstance(source, FrameSource) else None


def _shuffling(streams: Sequence[Stream], work: Callable[[Group], Any]) -> Job:
    cells = sum(stream.cells for stream in streams)
    parts, tasks = (min(cells // each + 1, _MOST_PARTS) for each in (PART_CELLS, TASK_CELLS))
    return Job(streams, work, parts, tasks, in_place=False)


def _delivered(parcels: DataFrame, tasks: int) -> DataFrame:
    """Sorted, so that sums are added in one order however tasks are timed or retried."""
    return parcels.repartition(tasks, "part").sortWithinPartitions("part", "kind", "place")


def _shares(table: Table, most: int) -> list[list[Share]]:
    """For each task about `most` rows: several small files, or a slice of a large one."""

    def slices() -> Iterator[tuple[Share, int]]:
        for number, source in enumerate(table.sources):
            if not source.seekable or source.height <= most:
                yield Share(number), source.height
                continue
            for start in range(0, source.height, most):
                rows = range(start, min(start + most, source.height))
                yield Share(number, rows), len(rows)

    shares, heights = zip(*slices(), strict=True)
    placed = zip(shares, accumulate(heights, initial=0), strict=False)
    return [[share for share, _ in own] for _, own in groupby(placed, lambda s: s[1] // most)]


def _task() -> int:
    context = TaskContext.get()
    assert context is not None
    return context.partitionId()
