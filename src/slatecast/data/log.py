"""A log and its candidates, as a stream of checked batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slatecast.data.batch import Batch, cut
from slatecast.data.candidates import CandidateTable, Catalogues, Lookup
from slatecast.data.checks import check
from slatecast.data.chunks import coalesce
from slatecast.data.columns.table import Table
from slatecast.data.fields import Field
from slatecast.data.grouping.ordering import Group, Ordering
from slatecast.data.grouping.passes import count
from slatecast.data.grouping.runs import Runs
from slatecast.data.grouping.stream import MOST_CANDIDATES, Stream
from slatecast.data.roles import Roles
from slatecast.options import Progress

#: The most candidates in a batch whose requests each get a copy of the shared ones.
_UNSHARED = 3_000_000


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

    @cached_property
    def streams(self) -> list[Stream]:
        """The log, and then any candidates that are keyed by request."""
        roles, spec = self.roles, self.candidates
        read = roles if spec else replace(roles, item=None, query=None)
        fields = [*read.fields, *self.fields, *self.constants]
        streams = [Stream(self.table, fields, roles.request)]
        if spec and spec.request:
            streams.append(Stream(spec.table, [*spec.keys, *self.candidate_fields], spec.request))
        return streams

    @cached_property
    def ordering(self) -> Ordering:
        """Kept until `close`, so that rows are sorted once for all passes."""
        return Ordering(self.streams, self.progress)

    def close(self) -> None:
        self.ordering.close()

    def settle(self) -> None:
        """Find now what batches need to know of the whole log, so that it travels with them."""
        _ = self._first_slot, self._held

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"progress": None, "ordering": None}

    def batches(self, group: Group, most_rows: int) -> Iterator[Batch]:
        """A group's requests, in batches of at most so many rows. This can run on any thread."""
        spec, held = self.candidates, self._held
        if held and (self.unshare or isinstance(held, Catalogues)):
            most_rows = min(most_rows, _UNSHARED // held.widest + 1)
        for batch, numbers in cut(self.table, self.roles, group.runs, most_rows, self._first_slot):
            check(batch, self.constants)
            if spec and group.offered:
                runs, chosen = group.offered
                batch = Lookup(spec, runs, chosen[numbers]).attach(batch, np.arange(batch.size))
            elif held:
                batch = held.attach(batch)
                if self.unshare and batch.candidates:
                    batch = replace(batch, candidates=batch.candidates.unshared())
            yield batch

    @cached_property
    def _held(self) -> Lookup | Catalogues | None:
        """Candidates that are not keyed by request."""
        if (spec := self.candidates) is None or spec.request:
            return None
        chunks = spec.table.chunks([*spec.keys, *self.candidate_fields])
        if spec.query:
            return Catalogues(spec, chunks)
        rows = next(coalesce(chunks, MOST_CANDIDATES + 1)).rechunk()
        whole = Runs(rows, np.array([0, rows.height]))
        return Lookup(spec, whole, np.zeros(1, dtype=np.int64))

    @cached_property
    def _first_slot(self) -> int | None:
        slot = self.roles.slot
        if not (self.candidates or self.places):
            return None
        if slot is None:
            return 1
        zeros = count(self.table, [slot], lambda runs: {0: runs.rows[slot.key].eq(0).sum()})
        return 0 if zeros[0] else 1
