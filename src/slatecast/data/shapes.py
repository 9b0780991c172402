"""Tables that have a row for each request, with lists, as a row for each item."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np
import polars as pl

from slatecast.arrays import Ints, Keys
from slatecast.data.grouping import Copies, offsets_of, spans
from slatecast.data.keys import content_hash, mix, stable_hash
from slatecast.data.names import fold
from slatecast.data.source import Source
from slatecast.errors import InputError

_PIECE_ROWS = 32_768


def spread_lists(
    sources: Sequence[Source], anchor: str, slot: bool, request: bool, whole: Collection[str] = ()
) -> list[Source]:
    """Every list runs beside the `anchor` column's, but those named in `whole`.

    `slot` and `request` ask for columns of those names: the place in the list, and an id.
    """
    copies = Copies(1 << 62)

    @cache
    def ragged() -> set[str]:
        return {name for each in sources if anchor in each.lists for name in _ragged(each, anchor)}

    def spread(source: Source) -> Source:
        ids = _ids(source, copies) if request else None
        return replace(
            _spread(source, anchor, slot, ids, whole),
            lenient=lambda: _spread(source, anchor, slot, ids, {*whole, *ragged()}),
        )

    return [spread(source) if anchor in source.lists else source for source in sources]


def _ragged(source: Source, anchor: str) -> Iterator[str]:
    """The lists that are not always as long as the anchor's."""
    places = [place for place, name in enumerate(source.names) if fold(name) in source.lists]
    for chunk in source.chunks(places):
        sizes = {fold(lists.name): _sizes(lists) for lists in chunk}
        yield from (name for name, each in sizes.items() if (each != sizes[anchor]).any())


def _spread(
    source: Source, anchor: str, slot: bool, ids: pl.Series | None, whole: Collection[str]
) -> Source:
    added = ["request"] * (ids is not None) + ["slot"] * slot
    names = [*added, *source.names]
    lead = [*map(fold, source.names)].index(anchor)
    lists = [name for name in source.names if fold(name) in source.lists - set(whole)]

    def own(places: Sequence[int]) -> list[int]:
        return sorted({lead, *(place - len(added) for place in places if place >= len(added))})

    def rows(wide: pl.DataFrame, places: Sequence[int], start: int) -> pl.DataFrame:
        sizes = _sizes(wide.get_column(source.names[lead]))
        if not sizes.all():
            raise InputError(
                f"{source.place(start + int(sizes.argmin()))}, column {source.names[lead]!r}: the "
                "list is empty or blank.\nLeave out the requests that showed nothing."
            )
        owners = pl.Series(np.repeat(np.arange(wide.height, dtype=np.uint32), sizes))

        def column(name: str) -> pl.Series:
            if name == "slot" and slot:
                return pl.Series(name, spans(np.ones_like(sizes), sizes))
            if name == "request" and ids is not None:
                return ids.slice(start, wide.height).gather(owners)
            if name not in lists:
                return wide.get_column(name).gather(owners)
            if (wrong := (found := _sizes(wide.get_column(name))) != sizes).any():
                row = int(wrong.argmax())
                raise InputError(
                    f"{source.place(start + row)}, column {name!r}: the list has {found[row]} "
                    f"values, but {source.names[lead]!r} has {sizes[row]}.\nGive one for each "
                    "item. For a list of chosen ids, use 'array_contains(LIST, ITEM)'."
                )
            return wide.get_column(name).explode()

        return pl.DataFrame([column(names[place]) for place in places])

    def stream(places: Sequence[int]) -> Iterator[pl.DataFrame]:
        start = 0
        for chunk in source.chunks(own(places)):
            for wide in chunk.iter_slices(_PIECE_ROWS):
                yield rows(wide, places, start)
                start += wide.height

    def select(places: Sequence[int]) -> pl.LazyFrame:
        none = rows(source.select(own(places)).clear().collect(), places, 0).clear()
        return pl.defer(lambda: pl.concat([none, *stream(places)]), schema=none.schema)

    @cache
    def offsets() -> Ints:
        sizes = [_sizes(chunk.to_series()) for chunk in source.chunks([lead])]
        return offsets_of(np.concatenate([np.zeros(0, np.int64), *sizes]))

    def locate(row: int) -> str:
        owner = int(np.searchsorted(offsets(), row, side="right")) - 1
        return f"{source.locate(owner)}, item {row - offsets()[owner] + 1}"

    return replace(
        source,
        columns=[*added, *source.columns],
        select=select,
        stream=stream,
        locate=locate,
        count=lambda: int(offsets()[-1]),
    )


def _sizes(lists: pl.Series) -> Ints:
    sizes = lists.arr.len() if lists.dtype == pl.Array else lists.list.len()
    return sizes.fill_null(0).to_numpy().astype(np.int64)


def _ids(source: Source, copies: Copies) -> pl.Series:
    """From each row's content, so that the order of rows changes nothing."""
    found = [np.zeros(0, np.uint64)]
    with source.reading():
        for chunk in source.chunks(range(len(source.columns))):
            if chunk.height:
                keys = content_hash(pl.DataFrame({c.name: _hash(c).view(np.int64) for c in chunk}))
                found.append(mix(keys + copies.number(keys)))
    return pl.Series("request", np.concatenate(found).view(np.int64))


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
