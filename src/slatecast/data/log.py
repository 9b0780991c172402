"""A log and its candidates, as a stream of checked batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slatecast.arrays import Ints
from slatecast.data.batch import Batch, cut
from slatecast.data.candidates import MISSING, CandidateTable, Catalogues, HeldByQuery, Lookup
from slatecast.data.checks import check
from slatecast.data.chunks import coalesce
from slatecast.data.columns.table import Table
from slatecast.data.fields import Field
from slatecast.data.grid import Grid
from slatecast.data.grouping.ordering import Group, Ordering
from slatecast.data.grouping.passes import count
from slatecast.data.grouping.runs import Runs
from slatecast.data.grouping.stream import MOST_CANDIDATES, Stream
from slatecast.data.list_table import EVERY_REQUEST, ListRows, ListTable, with_slates
from slatecast.data.roles import Roles
from slatecast.options import Progress

#: The most candidates in a batch whose requests each get a copy of the shared ones.
_UNSHARED = 3_000_000
#: A batch works on each query's candidates once, so there it pays to be so many times larger.
_BY_QUERY = 4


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
    #: Whether batches need `places`. With candidates they always have them.
    places: bool = False
    progress: Progress | None = None
    lists: Sequence[ListTable] = ()

    @property
    def scale(self) -> int:
        """How many times the usual size its batches should have."""
        return _BY_QUERY if self.candidates and self.candidates.query and not self.unshare else 1

    @cached_property
    def streams(self) -> list[Stream]:
        """The log, and then any candidates and lists that are keyed by request."""
        roles, spec = self.roles, self.candidates
        read = roles if spec or self.lists or self.places else replace(roles, item=None, query=None)
        fields = [*read.fields, *self.fields, *self.constants]
        streams = [Stream(self.table, fields, roles.request, scale=self.scale)]
        if spec and spec.request:
            fields = [*spec.keys, *self.candidate_fields]
            streams.append(Stream(spec.table, fields, spec.request, remedy=MISSING))
        keyed = (each for each in self.lists if each.request)
        streams += [Stream(e.table, e.fields, e.request, remedy=EVERY_REQUEST) for e in keyed]
        if len(streams) == 1 or all(each.request and each.request.whole for each in streams):
            return streams
        return [*map(_keyed_by_text, streams)]

    @cached_property
    def ordering(self) -> Ordering:
        """Kept until `close`, so that rows are sorted once for all passes."""
        return Ordering(self.streams, self.progress)

    def close(self) -> None:
        self.ordering.close()

    def settle(self) -> None:
        """Find now what batches need to know of the whole log, so that it travels with them."""
        _ = self._first_slot, self._grid, self._held, self._held_lists

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"progress": None, "ordering": None}

    def batches(self, group: Group, most_rows: int) -> Iterator[Batch]:
        """A group's requests, in batches of at most so many rows. This can run on any thread."""
        spec, held = self.candidates, self._held
        is_large = isinstance(held, Catalogues) and held.runs.rows.height > _UNSHARED // 10
        if held and (self.unshare or is_large):
            most_rows = min(most_rows, _UNSHARED // held.widest + 1)
        for lists in filter(None, self._held_lists):
            most_rows = min(most_rows, _UNSHARED // lists.widest + 1)
        numbering = self._first_slot, self._grid
        for batch, numbers in cut(self.table, self.roles, group.runs, most_rows, *numbering):
            check(batch, self.constants)
            beside = ((runs, chosen[numbers]) for runs, chosen in group.beside)
            if spec and spec.request:
                batch = Lookup(spec, *next(beside)).attach(batch, np.arange(batch.size))
            elif held:
                batch = held.attach(batch)
                if self.unshare and batch.candidates:
                    batch = replace(batch, candidates=batch.candidates.unshared())
            yield self._with_lists(batch, beside) if self.lists else batch

    def _with_lists(self, batch: Batch, beside: Iterator[tuple[Runs, Ints]]) -> Batch:
        found = []
        for spec, held in zip(self.lists, self._held_lists, strict=True):
            runs = (held.runs, held.find(batch, EVERY_REQUEST)) if held else next(beside)
            found.append(ListRows(spec, batch, *runs))
        return with_slates(batch, found)

    @cached_property
    def _held_lists(self) -> list[HeldByQuery | None]:
        return [None if e.request else HeldByQuery(e.table, e.query, e.fields) for e in self.lists]

    @cached_property
    def _held(self) -> Lookup | Catalogues | None:
        """Candidates that are not keyed by request."""
        if (spec := self.candidates) is None or spec.request:
            return None
        fields = [*spec.keys, *self.candidate_fields]
        if spec.query:
            return Catalogues(spec, fields)
        rows = next(coalesce(spec.table.chunks(fields), MOST_CANDIDATES + 1)).rechunk()
        whole = Runs(rows, np.array([0, rows.height]))
        return Lookup(spec, whole, np.zeros(1, dtype=np.int64))

    @cached_property
    def _grid(self) -> Grid | None:
        slot = self.roles.slot
        return Grid.of(self.table, slot) if slot and slot.is_grid else None

    @cached_property
    def _first_slot(self) -> int | None:
        slot = self.roles.slot
        if self._grid or not (self.candidates or self.lists or self.places):
            return None
        if slot is None:
            return 1
        zeros = count(self.table, [slot], lambda runs: {0: runs.rows[slot.key].eq(0).sum()})
        return 0 if zeros[0] else 1


def _keyed_by_text(stream: Stream) -> Stream:
    assert stream.request is not None
    key = replace(stream.request, whole=False)
    return replace(
        stream, request=key, fields=[key if f.key == key.key else f for f in stream.fields]
    )
