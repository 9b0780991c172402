"""A log and its candidates, as a stream of checked batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from slatecast.data.batch import Batch, cut
from slatecast.data.candidates import MISSING, CandidateTable, Held, Lookup
from slatecast.data.checks import check
from slatecast.data.columns.table import Table
from slatecast.data.fields import Field
from slatecast.data.grid import Grid
from slatecast.data.grouping.ordering import Group, Ordering
from slatecast.data.grouping.passes import count
from slatecast.data.grouping.runs import Runs, numbered
from slatecast.data.grouping.stream import Stream
from slatecast.data.list_table import EVERY_REQUEST, ListRows, ListTable, with_slates
from slatecast.data.lists import Candidates
from slatecast.data.roles import Roles
from slatecast.options import Progress

#: The most candidates in a batch whose requests each get a copy of the shared ones.
_UNSHARED = 3_000_000
#: Candidates by query of up to so many cells are worked on once, and kept for the whole log.
_SHARED_CELLS = 3_000_000
#: More are worked on once for each batch, which it then pays to make so many times larger.
_BY_QUERY = 4
#: The key of the queries' counts, among the slots of `Log._seen`.
_ASKED = -1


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
        return _BY_QUERY if self._is_large and not self.unshare else 1

    @cached_property
    def streams(self) -> list[Stream]:
        """The log, and then any candidates and lists that are keyed by request."""
        roles, spec = self.roles, self.candidates
        read = roles if spec or self.lists or self.places else replace(roles, item=None, query=None)
        fields = [*read.fields, *self.fields, *self.constants]
        streams = [Stream(self.table, fields, roles.request, scale=self.scale)]
        streams += [each for each, _ in self._others if each.request]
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
        _ = self._numbering, self._shared, self._held

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"progress": None, "ordering": None}

    def batches(self, group: Group, most_rows: int) -> Iterator[Batch]:
        """A group's requests, in batches of at most so many rows. This can run on any thread."""
        spec, copied = self.candidates, self._held
        if spec and not (self.unshare or self._is_large):
            copied = copied[1:]  # all requests use the same candidates
        for held in filter(None, copied):
            most_rows = min(most_rows, _UNSHARED // held.widest + 1)
        for batch, numbers in cut(self.table, self.roles, group.runs, most_rows, *self._numbering):
            check(batch, self.constants)
            beside = ((runs, chosen[numbers]) for runs, chosen in group.beside)
            # Of each other table in turn: its rows, and each request's run there.
            sides = [(held.runs, held.find(batch)) if held else next(beside) for held in self._held]
            if spec:
                runs, asked = sides.pop(0)
                lookup = self._shared or Lookup(
                    spec, runs, asked if spec.request else numbered(asked)[0]
                )
                batch = lookup.attach(batch, asked)
                if self.unshare and not spec.request:
                    batch = batch.relisted(Candidates.unshared)
            found = [
                ListRows(each, batch, *side) for each, side in zip(self.lists, sides, strict=True)
            ]
            yield with_slates(batch, found) if found else batch

    @cached_property
    def _others(self) -> list[tuple[Stream, Field | None]]:
        """The candidates and then the lists, each with its query."""
        others = [
            (Stream(e.table, e.fields, e.request, EVERY_REQUEST), e.query) for e in self.lists
        ]
        if spec := self.candidates:
            fields = [*spec.keys, *self.candidate_fields]
            others.insert(0, (Stream(spec.table, fields, spec.request, MISSING), spec.query))
        return others

    @cached_property
    def _held(self) -> list[Held | None]:
        """Those of the other tables that are not keyed by request."""
        logged = self.roles.query
        return [None if each.request else Held(each, query, logged) for each, query in self._others]

    @cached_property
    def _shared(self) -> Lookup | None:
        """The held candidates that the log asks for, if they are few enough to look up once."""
        if not (self.candidates and (held := self._held[0])) or self._is_large:
            return None
        # A log that asks for none is refused at its first batch.
        used = np.flatnonzero(asked if np.any(asked := self._seen.get(_ASKED, 0)) else 1)
        return Lookup(self.candidates, held.runs, used, shared=True)

    @property
    def _is_large(self) -> bool:
        spec, width = self.candidates, max(len(self.candidate_fields), 10)
        return bool(spec and spec.query and spec.table.height * width > _SHARED_CELLS)

    @cached_property
    def _seen(self) -> dict[int, Any]:
        """The slots of the log, and how often it asks for each query's candidates."""
        is_by_query = self.candidates and self.candidates.query and not self._is_large
        slot, query = self.roles.slot, self.roles.query if is_by_query else None

        def seen(runs: Runs) -> dict[int, Any]:
            slots = np.bincount(runs.rows[slot.key].to_numpy().astype(int) if slot else [1])
            found: dict[int, Any] = dict.fromkeys(np.flatnonzero(slots).tolist(), 1)
            if query and (held := self._held[0]):
                asked = held.runs_of(Runs.of(runs.rows, query.key).ids(query.key))
                found[_ASKED] = np.bincount(asked[asked >= 0], minlength=len(held.runs))
            return found

        return count(self.table, [*filter(None, (slot, query))], seen) if slot or query else {}

    @cached_property
    def _numbering(self) -> tuple[int | None, Grid | None]:
        """The number of the top slot, or else the grid, if batches need either."""
        if self.roles.slot and self.roles.slot.is_grid:
            return None, Grid.of([slot for slot in self._seen if slot != _ASKED])
        if self.candidates or self.lists or self.places:
            return int(0 not in self._seen), None
        return None, None


def _keyed_by_text(stream: Stream) -> Stream:
    assert stream.request is not None
    key = replace(stream.request, whole=False)
    return replace(
        stream, request=key, fields=[key if f.key == key.key else f for f in stream.fields]
    )
