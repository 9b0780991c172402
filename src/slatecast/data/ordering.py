"""Tables in any order, as groups of whole requests beside their candidates."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import numpy as np
import polars as pl

from slatecast.arrays import Ints
from slatecast.data.batch import MOST_SLOTS, ROW_KEY
from slatecast.data.candidates import MISSING, MOST_CANDIDATES
from slatecast.data.grouping import Copies, Runs, Scattered, Spill, coalesce, in_order
from slatecast.data.keys import mix
from slatecast.data.stream import Progress, Stream
from slatecast.data.table import ORIGIN
from slatecast.errors import InputError

T = TypeVar("T")

#: Cells (rows × fields) in one part of a spilled table, and in a log that is held whole.
PART_CELLS = 3_000_000
HELD_CELLS = 16_000_000
_COUNTED = 65_536


@dataclass(frozen=True)
class Group:
    """Some whole requests of the log."""

    runs: Runs
    #: Rows of a candidates table that is keyed by request, and each request's run there.
    offered: tuple[Runs, Ints] | None = None


class Ordering:
    """`streams` are the log, and then any candidates that are keyed by request."""

    def __init__(self, streams: Sequence[Stream], progress: Progress | None = None) -> None:
        self._streams, self._log, self._progress = streams, streams[0], progress
        self._spills: list[Spill] = []
        self._cleanup = ExitStack()

    def close(self) -> None:
        self._cleanup.close()

    def read(self, job: Callable[[Iterator[Group]], T]) -> T:
        """Run `job` over the groups. It starts again if the rows prove to be out of order."""
        groups = self._groups()
        try:
            try:
                return job(groups)
            except InputError:
                # A request can look faulty only because its other rows come later.
                if not self._spills:
                    for _ in groups:
                        pass
                raise
        except Scattered:
            del groups  # and, once out of this handler, all that they have read
        self.sort()
        return job(self._groups())

    def sort(self) -> None:
        """Assume no order. Reads each stream once, in turn; any may be empty."""
        parts = sum(stream.cells for stream in self._streams) // PART_CELLS + 1
        for stream in self._streams:
            self._spills.append(spill := Spill(parts))
            self._cleanup.callback(spill.close)
            done = 0
            for rows in coalesce(stream.chunks(), PART_CELLS // stream.width):
                spill.write(rows, stream.key)
                if self._progress:
                    self._progress("Sorting rows", done := done + rows.height, stream.height)

    def _groups(self) -> Iterator[Group]:
        if self._log.request is None:
            yield from map(Group, self._lone_rows())
        elif len(self._streams) == 1:
            yield from map(Group, self._requests())
        else:
            for logged, offered in self._pairs():
                yield from self._match(logged, offered)

    def _requests(self) -> Iterator[Runs]:
        if not self._spills:
            return in_order(self._log.chunks(), self._log.key, MOST_SLOTS)
        return chain.from_iterable(self._spills[0].whole(self._log.key))

    def _lone_rows(self) -> Iterator[Runs]:
        """Rows without an id are keyed by their content, and identical ones by a count."""
        parts = self._spills[0] if self._spills else [self._log.chunks()]
        for chunks in parts:
            copies = Copies(sys.maxsize if self._spills else _COUNTED)
            for rows in coalesce(chunks, _COUNTED):
                keys = rows.get_column(ROW_KEY).to_numpy()
                rows = rows.with_columns(pl.Series(ROW_KEY, mix(keys + copies.number(keys))))
                yield Runs(rows, np.arange(rows.height + 1))
            copies.uncounted.check()

    def _pairs(self) -> Iterator[tuple[Runs, Iterator[Runs]]]:
        """Parts of the log, each with the chunks that hold its candidates."""
        log, candidates = self._streams
        if not self._spills:
            if log.cells > HELD_CELLS:
                raise Scattered
            logged = Runs.gathered(pl.concat(log.chunks(), rechunk=True), log.key)
            yield logged, in_order(candidates.chunks(), candidates.key, MOST_CANDIDATES)
            return
        ours, others = self._spills
        for parts, offered in zip(ours.whole(log.key), others.whole(candidates.key), strict=True):
            yield from ((logged, iter(offered)) for logged in parts)

    def _match(self, logged: Runs, offered: Iterable[Runs]) -> Iterator[Group]:
        """For each chunk of candidates, the log's requests in it."""
        log, candidates = self._streams
        ids = logged.ids(log.key)
        order = ids.arg_sort().cast(pl.Int64).to_numpy()
        ours, found = ids.gather(order), np.zeros(len(ids), dtype=bool)
        for chunk in offered:
            theirs = chunk.ids(candidates.key)
            places = ours.search_sorted(theirs).to_numpy().clip(max=len(ours) - 1)
            both = np.flatnonzero((ours.gather(places) == theirs).to_numpy())
            if len(both):
                runs = order[places[both]]
                found[runs] = True
                rows, offsets = logged.members(runs)
                yield Group(Runs(logged.rows, offsets, rows), (chunk, both))
        if not found.all():
            first = int(logged.members(np.flatnonzero(~found))[0].min())
            problem = f"this request is missing from {candidates.table.name}"
            log.table.reject(logged.rows.get_column(ORIGIN)[first], log.request, problem, MISSING)
