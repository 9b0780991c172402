"""Tables in any order, as groups of whole requests beside their candidates."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NoReturn, TypeVar

import numpy as np
import polars as pl

from slatecast.arrays import Ints, Mask
from slatecast.data.chunks import coalesce
from slatecast.data.columns.table import ORIGIN
from slatecast.data.grouping.join import HELD_CELLS, Index
from slatecast.data.grouping.runs import MOST_EDGES, Copies, Runs, Scattered, in_order
from slatecast.data.grouping.spill import Dealt
from slatecast.data.grouping.stream import MOST_CANDIDATES, MOST_SLOTS, ROW_KEY, Stream
from slatecast.errors import InputError
from slatecast.options import Progress

T = TypeVar("T")

_COUNTED = 65_536


@dataclass(frozen=True)
class Group:
    """Some whole requests of the log."""

    runs: Runs
    #: For each other table that is keyed by request: its rows, and each request's run there.
    beside: Sequence[tuple[Runs, Ints]] = ()


def each_row(rows: pl.DataFrame) -> Group:
    return Group(Runs(rows, np.arange(rows.height + 1)))


class Ordering:
    """`streams` are the log, and then any candidates and lists that are keyed by request."""

    def __init__(self, streams: Sequence[Stream], progress: Progress | None = None) -> None:
        self._streams, self._log, self._progress = streams, streams[0], progress
        self._dealt: Dealt | None = None

    def close(self) -> None:
        if self._dealt:
            self._dealt.close()

    def read(self, job: Callable[[Iterator[Group]], T]) -> T:
        """Run `job` over the groups. It starts again if the rows prove to be out of order."""
        if len(self._streams) > 2 and not self._dealt:
            self._sort()  # only one table can stream past the log
        if self._dealt:
            return job(self.groups_in(self._dealt))
        groups = self._as_they_come()
        try:
            try:
                return job(groups)
            except InputError:
                # A request can look faulty only because its other rows come later.
                for _ in groups:
                    pass
                raise
        except Scattered:
            del groups  # and, once out of this handler, all that they have read
        self._sort()
        return self.read(job)

    def _sort(self) -> None:
        """Assume no order."""

        def reported(stream: Stream) -> Iterator[pl.DataFrame]:
            done = 0
            for rows in stream.chunks():
                yield rows
                if self._progress:
                    self._progress("Sorting rows", done := done + rows.height, stream.table.height)

        streams = self._streams
        keys, cells = [each.key for each in streams], sum(each.cells for each in streams)
        self._dealt = Dealt([*map(reported, streams)], keys, cells, sieve=len(streams) > 1)

    def _as_they_come(self) -> Iterator[Group]:
        log = self._log
        if log.request is None:
            yield from _lone_rows(log.chunks(), _COUNTED)
        elif len(self._streams) == 1:
            yield from map(Group, in_order(log.for_batches(), log.key, MOST_SLOTS))
        else:
            yield from self._merged()

    def groups_in(self, dealt: Dealt) -> Iterator[Group]:
        """From the streams' rows, dealt by their keys."""
        log = self._log
        for chunks, *others in dealt:
            # Only a key with too many rows comes in several chunks, and the first shows that.
            logged = coalesce(chunks, MOST_SLOTS + 1)
            if log.request is None:
                yield from _lone_rows(logged, sys.maxsize)
            elif not others:
                yield from (Group(Runs.gathered(rows, log.key)) for rows in logged)
            elif (rows := next(logged, None)) is not None:
                runs = Runs.gathered(rows, log.key)
                sides = zip(self._streams[1:], others, strict=True)
                yield Group(runs, [self._joined(runs, *side) for side in sides])

    def _joined(
        self, logged: Runs, stream: Stream, chunks: Iterable[pl.DataFrame]
    ) -> tuple[Runs, Ints]:
        if (rows := next(coalesce(chunks, MOST_CANDIDATES + 1), None)) is None:
            self._refuse(logged.rows, stream)
        runs = Runs.gathered(rows, stream.key)
        found = Index(runs.ids(stream.key)).find(logged.ids(self._log.key))
        if (found < 0).any():
            self._refuse(logged.rows[logged.members(np.flatnonzero(found < 0))[0]], stream)
        return runs, found

    def _merged(self) -> Iterator[Group]:
        """The candidates stream past a window on the log, which is all of a log that is small.

        The window moves on as its requests are found, so a large log needs the same order as its
        candidates. These may be of more requests than were logged.
        """
        log, candidates = self._streams
        if log.cells <= HELD_CELLS:
            whole = Runs.gathered(pl.concat(log.chunks(), rechunk=True), log.key)
            waiting, step, blocks = _Waiting(whole, log.key), 0, iter(list[pl.DataFrame]())
        else:
            step = HELD_CELLS // 32 // log.width + 1
            blocks = coalesce(log.chunks(), 2 * step)
            waiting = _Waiting.on(next(blocks), log.key, ends=False)
        chunks = candidates.for_batches(waiting.sizes)
        for offered in in_order(chunks, candidates.key, MOST_CANDIDATES):
            taken = np.zeros(len(offered), dtype=bool)
            yield from waiting.match(offered, candidates.key, taken)
            # The requests at the edges of the candidates' chunks come late.
            while not waiting.ends and waiting.height <= step + (MOST_EDGES + 1) * MOST_SLOTS:
                more = [*islice(blocks, 1)]
                rows = pl.concat([waiting.rest(), *more], rechunk=True)
                waiting = _Waiting.on(rows, log.key, ends=not more)
                yield from waiting.match(offered, candidates.key, taken)
            if not waiting.ends and waiting.is_passed_over:
                raise Scattered
        if step and waiting.height:
            raise Scattered  # its candidates may have gone by
        if waiting.height:
            self._refuse(waiting.rest(), candidates)

    def _refuse(self, unmatched: pl.DataFrame, stream: Stream) -> NoReturn:
        problem = f"this request is missing from {stream.table.name}"
        origin = unmatched.get_column(ORIGIN).to_numpy().min()
        self._log.table.reject(origin, self._log.request, problem, stream.remedy)


class _Waiting:
    """Requests of the log that wait for their candidates."""

    def __init__(self, logged: Runs, key: str, ends: bool = True) -> None:
        """Unless the log `ends` here, the last request may have more rows, and is not matched."""
        self._logged, self.ends, self.sizes = logged, ends, logged.sizes
        self._index = Index(logged.ids(key)[: len(logged) - (not ends)])
        self._found = np.zeros(len(logged), dtype=bool)
        #: The rows that still wait.
        self.height = logged.rows.height

    @classmethod
    def on(cls, rows: pl.DataFrame, key: str, ends: bool) -> "_Waiting":
        """From rows in which those of each request should be adjacent."""
        logged = Runs.of(rows, key)
        if logged.ids(key).n_unique() < len(logged):
            raise Scattered
        return cls(logged, key, ends)

    @property
    def is_passed_over(self) -> bool:
        """Whether most requests still wait, though a later one was found."""
        found = np.flatnonzero(self._found)
        return len(found) > 0 and found[-1] - len(found) > len(self._found) / 2

    def match(self, offered: Runs, key: str, taken: Mask) -> Iterator[Group]:
        """The requests whose candidates these are. `taken` marks those that have been matched."""
        places = self._index.find(offered.ids(key))
        if len(both := np.flatnonzero(places >= 0)):
            runs = places[both]
            rows, offsets = self._logged.members(runs)
            if taken[both].any() or self._found[runs].any():
                raise Scattered
            taken[both] = self._found[runs] = True
            self.height -= len(rows)
            yield Group(Runs(self._logged.rows, offsets, rows), [(offered, both)])

    def rest(self) -> pl.DataFrame:
        return self._logged.rows[self._logged.members(np.flatnonzero(~self._found))[0]]


def _lone_rows(chunks: Iterable[pl.DataFrame], counted: int) -> Iterator[Group]:
    """Rows without an id are keyed by their content, and identical ones by a count."""
    copies = Copies(counted)
    for rows in coalesce(chunks, _COUNTED):
        keys = rows.get_column(ROW_KEY).to_numpy()
        rows = rows.with_columns(pl.Series(ROW_KEY, copies.distinct(keys)))
        yield each_row(rows)
    copies.uncounted.check()
