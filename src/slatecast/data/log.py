"""A log and its candidates, as a stream of checked batches."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import TypeVar

import numpy as np
import polars as pl

from slatecast.arrays import Ints
from slatecast.data.batch import MOST_SLOTS, ROW_KEY, Batch, cut
from slatecast.data.candidates import MOST_CANDIDATES, CandidateTable, Lookup, match
from slatecast.data.checks import check
from slatecast.data.fields import Field
from slatecast.data.grouping import Copies, Runs, Scattered, Spill, coalesce, in_order
from slatecast.data.keys import content_hash, mix
from slatecast.data.roles import Roles
from slatecast.data.table import ORIGIN, Table
from slatecast.errors import InputError

T = TypeVar("T")

#: Some requests, yet to be cut into batches of at most so many rows. That can run on any thread.
Piece = Callable[[int], Iterator[Batch]]
#: Told the stage of the work, and how much of how much is done.
Progress = Callable[[str, int, int], None]

#: Cells (rows × fields) in one part of a spilled table, and in a log that is held whole.
PART_CELLS = 3_000_000
HELD_CELLS = 16_000_000
CHUNK_ROWS = 65_536


@dataclass
class Log:
    table: Table
    roles: Roles
    #: What policies read, beyond the roles.
    fields: Sequence[Field] = ()
    #: What must be the same on all of a request's rows.
    constants: Sequence[Field] = ()
    candidates: CandidateTable | None = None
    candidate_fields: Sequence[Field] = ()
    #: Whether each request needs its own copy of candidates that all requests share.
    unshare: bool = False
    progress: Progress | None = None

    def __post_init__(self) -> None:
        self._spills: list[Spill] = []
        self._cleanup = ExitStack()

    def close(self) -> None:
        self._cleanup.close()

    def read(self, job: Callable[[Iterator[Piece]], T]) -> T:
        """Run `job` over the log. It starts again if the rows prove to be out of order."""
        pieces = self._pieces()
        try:
            try:
                return job(pieces)
            except InputError:
                # A request can look faulty only because its other rows come later.
                if not self._spills:
                    for _ in pieces:
                        pass
                raise
        except Scattered:
            del pieces  # and, once out of this handler, all that they have read
        self._spill()
        return job(self._pieces())

    def _pieces(self) -> Iterator[Piece]:
        spec, request = self.candidates, self.roles.request
        if request is None:
            yield from (partial(self._batches, runs) for runs in self._lone_rows())
        elif spec is None or spec.request is None:
            yield from (partial(self._batches, runs) for runs in self._requests())
        else:
            for logged, offered in self._pairs(spec.request):
                for runs, chunk, places in match(self.table, request, logged, spec, offered):
                    yield partial(self._batches, runs, offered=(chunk, places))

    def _batches(
        self, runs: Runs, most_rows: int, offered: tuple[Runs, Ints] | None = None
    ) -> Iterator[Batch]:
        unshare = self.unshare and offered is None
        if unshare:
            most_rows = min(most_rows, PART_CELLS // int(self._shared.lists.sizes.max()) + 1)
        for batch, numbers in cut(self.table, self.roles, runs, most_rows):
            check(batch, self.constants)
            if self.candidates:
                own = offered and Lookup(self.candidates, offered[0], offered[1][numbers])
                batch = (own or self._shared).attach(batch, self._first_slot)
            if unshare and batch.candidates:
                batch = replace(batch, candidates=batch.candidates.unshared())
            yield batch

    def _requests(self) -> Iterator[Runs]:
        if not self._spills:
            return in_order(self._chunks(), self._key, MOST_SLOTS)
        return chain.from_iterable(self._spills[0].whole(self._key))

    def _lone_rows(self) -> Iterator[Runs]:
        """Rows without an id are keyed by their content, and identical ones by a count."""
        parts = self._spills[0] if self._spills else [self._chunks()]
        for chunks in parts:
            copies = Copies(sys.maxsize if self._spills else CHUNK_ROWS)
            for rows in coalesce(chunks, CHUNK_ROWS):
                keys = rows.get_column(ROW_KEY).to_numpy()
                rows = rows.with_columns(pl.Series(ROW_KEY, mix(keys + copies.number(keys))))
                yield Runs(rows, np.arange(rows.height + 1))
            copies.uncounted.check()

    def _pairs(self, theirs: Field) -> Iterator[tuple[Runs, Iterator[Runs]]]:
        """Parts of the log, each with the chunks that hold its candidates."""
        if not self._spills:
            if self._cells[0] > HELD_CELLS:
                raise Scattered
            logged = Runs.gathered(pl.concat(self._chunks(), rechunk=True), self._key)
            yield logged, in_order(self._candidate_chunks(), theirs.key, MOST_CANDIDATES)
            return
        ours, others = self._spills
        for parts, offered in zip(ours.whole(self._key), others.whole(theirs.key), strict=True):
            yield from ((logged, iter(offered)) for logged in parts)

    def _spill(self) -> None:
        streams = [(self.table, self._chunks(), self._key)]
        if self.candidates and self.candidates.request:
            spec = self.candidates
            streams.append((spec.table, self._candidate_chunks(), self.candidates.request.key))
        parts = sum(self._cells) // PART_CELLS + 1
        for (table, chunks, key), cells in zip(streams, self._cells, strict=True):
            self._spills.append(spill := Spill(parts))
            self._cleanup.callback(spill.close)
            done = 0
            for rows in coalesce(chunks, PART_CELLS * table.height // cells):
                spill.write(rows, key)
                if self.progress:
                    self.progress("Sorting rows", done := done + rows.height, table.height)

    def _chunks(self) -> Iterator[pl.DataFrame]:
        for rows in coalesce(self.table.chunks(self._fields), CHUNK_ROWS):
            if self.roles.request is None:
                rows = rows.with_columns(pl.Series(ROW_KEY, content_hash(rows.drop(ORIGIN))))
            yield rows

    def _candidate_chunks(self) -> Iterator[pl.DataFrame]:
        assert self.candidates is not None
        fields = [*self.candidates.keys, *self.candidate_fields]
        return coalesce(self.candidates.table.chunks(fields), CHUNK_ROWS)

    @property
    def _key(self) -> str:
        return self.roles.request.key if self.roles.request else ROW_KEY

    @property
    def _fields(self) -> list[Field]:
        roles = self.roles
        unused = None if self.candidates else roles.item
        return [f for f in roles.fields if f is not unused] + [*self.fields, *self.constants]

    @cached_property
    def _cells(self) -> list[int]:
        """The size of each table that is keyed by request."""
        cells = [self.table.height * (len(self._fields) + 1)]
        if (spec := self.candidates) and spec.request:
            cells.append(spec.table.height * (len(spec.keys) + len(self.candidate_fields) + 1))
        return [max(size, 1) for size in cells]

    @cached_property
    def _shared(self) -> Lookup:
        assert self.candidates is not None
        chunks = coalesce(self._candidate_chunks(), MOST_CANDIDATES + 1)
        rows = next(chunks).rechunk()
        whole = Runs(rows, np.array([0, rows.height]))
        return Lookup(self.candidates, whole, np.zeros(1, dtype=np.int64))

    @cached_property
    def _first_slot(self) -> int:
        slot = self.roles.slot
        chunks = self.table.chunks([slot]) if slot else iter(())
        return 0 if any((rows.to_series() == 0).any() for rows in chunks) else 1
