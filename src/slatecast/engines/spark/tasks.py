"""What executors run. Tasks exchange parcels: a part to go to, a kind, an order, and bytes.

A reading task checks its rows. It tallies the requests that it seems to hold whole and sends on
their ids, or else it deals all its rows into parts by request. A part's task then tallies the
rows that it was dealt, and makes sure that no request came up twice.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass, field, replace
from enum import IntEnum
from functools import partial
from itertools import chain, count, groupby, islice
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from slatecast.codec import pack, unpack
from slatecast.data.chunks import coalesce
from slatecast.data.fields import Kind
from slatecast.data.grouping.ordering import Group, Ordering, each_row
from slatecast.data.grouping.runs import Runs, Scattered, Seen
from slatecast.data.grouping.spill import Dealt
from slatecast.data.grouping.stream import MOST_SLOTS, Stream
from slatecast.data.keys import stable_hash
from slatecast.data.rewards.events import Events, Matches
from slatecast.engines.spark.frames import Rejected
from slatecast.errors import InputError

PARCELS = "part int, kind int, place long, content binary"
_SCHEMA = pa.schema(
    {"part": pa.int32(), "kind": pa.int32(), "place": pa.int64(), "content": pa.binary()}
)
#: Cells to gather before dealing: for each part, and at most.
_PARCEL_CELLS, _DEALT_CELLS = 500_000, 16_000_000

Parcels = Iterator[pa.RecordBatch]


class Content(IntEnum):
    """In the order in which a part's task needs them."""

    DONE, IDS, LOG, CANDIDATES = range(4)


class Blame(IntEnum):
    """A fault can cause those that come later here."""

    LOG, CANDIDATES, ORDER, REQUEST = range(4)


@dataclass
class Done:
    """All that tasks return to the driver."""

    result: Any = None
    #: Which events of a rewards table found their rows.
    matches: list[Matches] = field(default_factory=list)
    #: Its `Blame` and its task, and a message or the fields of a `Rejected`.
    fault: tuple[int, int, str | tuple[int, int, list[str], str, str]] | None = None

    def packed(self) -> bytes:
        return pack(replace(self, result=pack(self.result)))  # each with its own class

    @staticmethod
    def unpacked(packed: bytes) -> "Done":
        done: Done = unpack(packed)
        return replace(done, result=unpack(done.result))

    def add(self, result: Any) -> None:
        if result is not None:
            self.result = result if self.result is None else self.result.merge(result)

    def merge(self, other: "Done") -> None:
        faults = filter(None, (self.fault, other.fault))
        self.fault = min(faults, key=lambda fault: fault[:2], default=None)
        self.matches += other.matches
        with self.noting(Blame.REQUEST, 1 << 31):
            self.add(other.result)

    @contextmanager
    def noting(self, blame: Blame, task: int) -> Iterator[None]:
        """Bad input is an answer. Raised, it would be retried and then wrapped in a stack trace."""
        try:
            yield
        except Scattered:
            self.merge(Done(fault=(int(Blame.ORDER), task, "")))
        except InputError as error:
            said = astuple(error) if isinstance(error, Rejected) else str(error)
            self.merge(Done(fault=(int(blame), task, said)))


@dataclass(frozen=True)
class Job:
    """It is shipped whole, fitted models and all."""

    streams: Sequence[Stream]
    work: Callable[[Group], Any]
    #: Parts are sized to fit in memory. A task takes several.
    parts: int
    tasks: int
    #: Whether tasks may take a request's rows to be adjacent, and whether the work needs all.
    in_place: bool
    grouped: bool = True

    def read(self, side: int, task: int, chunks: Iterable[pl.DataFrame]) -> Parcels:
        """`chunks` are one task's checked rows of the stream numbered `side`."""
        stream, done, places = self.streams[side], Done(), count(task << 32)
        work = partial(self._work, done=done, task=task)

        def deal(kind: int, chunks: Iterable[pl.DataFrame]) -> Parcels:
            cells = min(_PARCEL_CELLS * self.parts, _DEALT_CELLS)
            for rows in coalesce(chunks, cells // stream.width):
                for part, piece in _dealt(rows, stream.key, self.parts):
                    yield _parcel(part, kind, next(places), piece.write_ipc(None).getvalue())

        with done.noting(Blame.CANDIDATES if side else Blame.LOG, task):
            if not self.grouped:
                for rows in chunks:
                    work(each_row(rows))
            else:
                keyed = stream.keyed(chunks)
                first = [*islice(keyed, 1)]
                keyed = chain(first, keyed)
                if self.in_place and first and _looks_grouped(first[0], stream):
                    edges: list[pl.DataFrame] = []
                    yield from deal(Content.IDS, _inner(keyed, stream.key, work, edges))
                    keyed = iter(edges)
                yield from deal(Content.LOG + side, keyed)
        if isinstance(events := stream.table.joined, Events):
            done.matches.append(events.take_matches())
        yield _parcel(task % self.parts, Content.DONE, next(places), done.packed())

    def finish(self, task: int, parcels: Iterable[pa.RecordBatch]) -> Parcels:
        """Some parts' parcels, in order of part, kind and place, as a single `Done`."""
        done = Done()
        for inbox in _inboxes(parcels):
            for other in inbox.of(Content.DONE):
                done.merge(Done.unpacked(other))
            with done.noting(Blame.REQUEST, task):
                seen = Seen()
                for ids in inbox.of(Content.IDS):
                    seen.add(pl.read_ipc(ids).to_series())
                for group in self._groups(inbox):
                    if self.in_place:
                        seen.add(group.runs.ids(self.streams[0].key))
                    self._work(group, done, task)
                seen.check()
        yield _parcel(task, Content.DONE, task, done.packed())

    def results(self, parcels: Iterable[pa.RecordBatch]) -> Iterator[Any]:
        """In place of `finish`: the work's results one by one, for input that has been checked."""
        for inbox in _inboxes(parcels):
            list(inbox.of(Content.DONE))
            yield from map(self.work, self._groups(inbox))

    def _work(self, group: Group, done: Done, task: int) -> None:
        # After a fault only the ids matter: they show whether the request was cut.
        if not done.fault:
            with done.noting(Blame.REQUEST, task):
                done.add(self.work(group))

    def _groups(self, inbox: "_Inbox") -> Iterator[Group]:
        keys = [stream.key for stream in self.streams]
        tables = [map(pl.read_ipc, inbox.of(Content.LOG + side)) for side in range(len(keys))]
        with closing(Dealt(tables, keys, cells=0)) as dealt:
            yield from Ordering(self.streams).groups_in(dealt)


class _Inbox:
    """One part's parcels in order of kind, to be taken a kind at a time."""

    def __init__(self, parcels: Iterator[tuple[int, int, bytes]]) -> None:
        self._rest = parcels
        self._next = next(parcels, None)

    def of(self, kind: int) -> Iterator[bytes]:
        while self._next and self._next[1] == kind:
            yield self._next[2]
            self._next = next(self._rest, None)


def _inboxes(parcels: Iterable[pa.RecordBatch]) -> Iterator[_Inbox]:
    each = (
        (part.as_py(), kind.as_py(), content.as_py())
        for batch in parcels
        for part, kind, content in zip(batch["part"], batch["kind"], batch["content"], strict=True)
    )
    return (_Inbox(own) for _, own in groupby(each, lambda parcel: parcel[0]))


def _looks_grouped(rows: pl.DataFrame, stream: Stream) -> bool:
    """A guess, which saves a pass. Few ids recur in a chunk of a huge log that has no order."""
    runs = Runs.of(rows, stream.key)
    slots = [rows[each.key] for each in stream.fields if each.kind is Kind.SLOT]
    are_apart = len(runs) > 0.9 * rows.height and any(each.max() != each.min() for each in slots)
    return not are_apart and runs.ids(stream.key).n_unique() == len(runs)


def _inner(
    chunks: Iterable[pl.DataFrame],
    key: str,
    work: Callable[[Group], None],
    edges: list[pl.DataFrame],
) -> Iterator[pl.DataFrame]:
    """Work on all requests but the first and the last, which go to `edges`. Yields their ids."""
    seen, last = Seen(), list[pl.DataFrame]()
    for chunk in chunks:
        runs = Runs.of(pl.concat([*last, chunk], rechunk=True), key)
        if runs.sizes[-1] > MOST_SLOTS:
            raise Scattered
        first, stop = int(not edges and len(runs) > 1), len(runs) - 1
        edges += [runs.between(0, 1).rows] * first
        last = [runs.between(stop, stop + 1).rows]
        if first < stop:
            inner = runs.between(first, stop)
            seen.add(ids := inner.ids(key))
            work(Group(inner))
            yield ids.to_frame()
    edges += last


def _dealt(rows: pl.DataFrame, key: str, parts: int) -> Iterator[tuple[int, pl.DataFrame]]:
    """By a hash that every executor agrees on, whatever its hardware."""
    runs = Runs.of(rows, key)
    ids = runs.ids(key)
    hashes = ids.to_numpy() if ids.dtype == pl.UInt64 else stable_hash(ids)
    numbered = rows.with_columns(part=(hashes % np.uint64(parts)).repeat(runs.sizes))
    for (part,), piece in numbered.partition_by("part", as_dict=True, include_key=False).items():
        yield part, piece


def _parcel(part: int, kind: int, place: int, content: bytes) -> pa.RecordBatch:
    return pa.record_batch([[part], [int(kind)], [place], [content]], schema=_SCHEMA)
