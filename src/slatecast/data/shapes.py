"""Tables that have a row for each request, with lists, as a row for each item."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NoReturn, TypeVar

import numpy as np
import polars as pl

from slatecast.arrays import Ints, Keys
from slatecast.data.columns.parsing import is_value
from slatecast.data.columns.table import ORIGIN
from slatecast.data.grouping.row_values import RowValues
from slatecast.data.grouping.runs import Copies, offsets_of, spans
from slatecast.data.grouping.spill import Dealt
from slatecast.data.keys import content_hash, mix, stable_hash
from slatecast.data.names import fold
from slatecast.data.readers.source import TRACE, Source
from slatecast.errors import InputError

T = TypeVar("T")
#: The ids of so many of a source's rows, from this one.
_Ids = Callable[[int, int], pl.Series]

_PIECE_ROWS = 32_768
_TRACED_BITS = 53
_ONE_EACH = "Give one for each item. For a list of chosen ids, use 'array_contains(LIST, ITEM)'."


def spread_lists(
    sources: Sequence[Source],
    anchor: str,
    slot: bool,
    request: bool,
    whole: Collection[str] = (),
    padding: str | None = None,
) -> list[Source]:
    """Every list runs beside the `anchor` column's, but those named in `whole`.

    `slot` and `request` ask for columns of those names: the place in the list, and an id. An
    item that is the `padding` takes no place.
    """
    listed = [source for source in sources if anchor in source.lists]
    ids = iter(_ids(listed) if request else [None] * len(listed))
    ragged = _once(lambda: {name for source in listed for name in _ragged(source, anchor)})

    def spread(source: Source, ids: _Ids | None) -> Source:
        return replace(
            _spread(source, anchor, slot, ids, whole, padding),
            lenient=lambda: _spread(source, anchor, slot, ids, {*whole, *ragged()}, padding),
        )

    return [spread(source, next(ids)) if anchor in source.lists else source for source in sources]


def _once(compute: Callable[[], T]) -> Callable[[], T]:
    """Like `functools.cache`, whose local functions cannot be sent to a cluster."""
    kept: list[T] = []

    def once() -> T:
        if not kept:
            kept.append(compute())
        return kept[0]

    return once


def _ragged(source: Source, anchor: str) -> Iterator[str]:
    """The lists that are not always as long as the anchor's."""
    places = [place for place, name in enumerate(source.names) if fold(name) in source.lists]
    for chunk in source.chunks(places):
        sizes = {fold(lists.name): _sizes(lists) for lists in chunk[:, : len(places)]}
        yield from (name for name, each in sizes.items() if (each != sizes[anchor]).any())


def _spread(
    source: Source,
    anchor: str,
    slot: bool,
    ids: _Ids | None,
    whole: Collection[str],
    padding: str | None,
) -> Source:
    added = ["request"] * (ids is not None) + ["slot"] * slot
    names = [*added, *source.names]
    lead = [*map(fold, source.names)].index(anchor)
    lists = [name for name in source.names if fold(name) in source.lists - set(whole)]

    def own(places: Sequence[int]) -> list[int]:
        return sorted({lead, *(place - len(added) for place in places if place >= len(added))})

    def rows(wide: pl.DataFrame, places: Sequence[int], start: int) -> pl.DataFrame:
        sizes = _sizes(wide.get_column(source.names[lead]))

        def refuse(row: int, name: str, problem: str, remedy: str) -> NoReturn:
            problem = f", column {name!r}: {problem}"
            if TRACE in wide:
                source.reject(wide[TRACE][row], [name], problem, remedy)
            raise InputError(f"{source.place(start + row)}{problem}.\n{remedy}")

        if not sizes.all():
            remedy = "Leave out the requests that showed nothing."
            refuse(int(sizes.argmin()), source.names[lead], "the list is empty or blank", remedy)
        owners = pl.Series(np.repeat(np.arange(wide.height, dtype=np.uint32), sizes))

        def column(name: str) -> pl.Series:
            if name == "slot" and slot:
                return pl.Series(name, _slots(wide.get_column(source.names[lead]), sizes, padding))
            if name == "request" and ids is not None:
                return ids(start, wide.height).gather(owners)
            if name not in lists:
                return wide.get_column(name).gather(owners)
            if (wrong := (found := _sizes(wide.get_column(name))) != sizes).any():
                row = int(wrong.argmax())
                lengths = f"{found[row]} values, but {source.names[lead]!r} has {sizes[row]}"
                refuse(row, name, f"the list has {lengths}", _ONE_EACH)
            return wide.get_column(name).explode()

        columns = [column(names[place]) for place in places]
        if TRACE in wide:  # its low bits find the row, so the high ones tell its items apart
            items = spans(np.zeros_like(sizes), sizes) % 1_024 << _TRACED_BITS
            columns.append(pl.Series(TRACE, wide[TRACE].to_numpy().repeat(sizes) ^ items))
        return pl.DataFrame(columns)

    def stream(places: Sequence[int]) -> Iterator[pl.DataFrame]:
        start = 0
        for chunk in source.chunks(own(places)):
            for wide in chunk.iter_slices(_PIECE_ROWS):
                yield rows(wide, places, start)
                start += wide.height

    def select(places: Sequence[int]) -> pl.LazyFrame:
        return rows(source.select(own(places)).clear().collect(), places, 0).clear().lazy()

    def sizes() -> Iterator[Ints]:
        return (_sizes(chunk.to_series()) for chunk in source.chunks([lead]))

    def locate(row: int) -> str:
        start = 0
        for offsets in map(offsets_of, sizes()):
            if row < offsets[-1]:
                break
            row, start = row - int(offsets[-1]), start + len(offsets) - 1
        owner = int(np.searchsorted(offsets, row, side="right")) - 1
        return f"{source.locate(start + owner)}, item {row - offsets[owner] + 1}"

    return replace(
        source,
        columns=[*added, *source.columns],
        select=select,
        stream=stream,
        locate=locate,
        seekable=False,
        made_up=added[:1] if ids else (),
        count=_once(lambda: sum(int(each.sum()) for each in sizes())),
    )


def _slots(items: pl.Series, sizes: Ints, padding: str | None) -> Ints:
    if padding is None:
        return spans(np.ones_like(sizes), sizes)
    above = offsets_of((~is_value(items.explode(), padding)).cast(pl.Int64).to_numpy())
    return above[1:] - above[offsets_of(sizes)[:-1]].repeat(sizes)


def _sizes(lists: pl.Series) -> Ints:
    sizes = lists.arr.len() if lists.dtype == pl.Array else lists.list.len()
    return sizes.fill_null(0).to_numpy().astype(np.int64)


def _ids(sources: Sequence[Source]) -> list[_Ids]:
    """From each row's content and a count of its copies, so that their order changes nothing."""
    ends = [0]

    def hashed() -> Iterator[pl.DataFrame]:
        for source in sources:
            ends.append(ends[-1])
            with source.reading():
                for chunk in source.chunks(range(len(source.columns))):
                    for wide in chunk.iter_slices(_PIECE_ROWS):
                        hashes = pl.DataFrame({c.name: _hash(c).view(np.int64) for c in wide})
                        rows = ends[-1] + np.arange(wide.height)
                        ends[-1] += wide.height
                        yield pl.DataFrame({ORIGIN: rows, "request": content_hash(hashes)})

    def numbered(chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        copies = Copies(sys.maxsize)
        for rows in chunks:
            keys = rows["request"].to_numpy()
            yield rows.with_columns(request=copies.distinct(keys).view(np.int64))

    with closing(Dealt([hashed()], ["request"])) as dealt:
        chunks = (rows for (part,) in dealt for rows in numbered(part))
        ids = RowValues(pl.Schema({ORIGIN: pl.Int64, "request": pl.Int64}), chunks)

    def of(first: int, start: int, height: int) -> pl.Series:
        return ids.at(first + start + np.arange(height))["request"]

    return [partial(of, first) for first in ends[:-1]]


def _hash(values: pl.Series) -> Keys:
    if values.dtype == pl.Struct:
        parts = zip(count(1, 2), values.struct.unnest())
        return sum(
            (_hash(part) * np.uint64(odd) for odd, part in parts), np.zeros(len(values), np.uint64)
        )
    if not values.dtype.is_nested():
        return stable_hash(values if values.dtype != pl.Binary else values.bin.encode("hex"))
    sizes = _sizes(values).clip(min=1)
    places = spans(np.zeros_like(sizes), sizes).astype(np.uint64)
    items = _hash(values.explode(empty_as_null=True, keep_nulls=True))
    return np.add.reduceat(mix(items + places), offsets_of(sizes)[:-1])
