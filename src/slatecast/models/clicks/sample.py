"""The sampled requests, with each distinct unit and each distinct page held once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.data.grouping.runs import numbered, offsets_of, spans
from slatecast.data.keys import factorised
from slatecast.models.clicks.pages import Pages
from slatecast.models.features import KEY

#: Columns of a frame of units, beside the context and the item's features.
UNIT, QUERY, ITEM = "unit", "query", "item"
#: Where its request showed it, and whether the placements lack that request.
OWN, NEW = "own place", "new"
#: Its chances under a known logger, its exposure under each policy, and its rank by each feature.
PLACED, EXPOSURE, RANKS = "placed", "exposure", "ranks"
OFF_PAGE = 255
#: Columns of the requests: whether the policies' pages were drawn for it, and its time.
VALUED, CLOCK = "valued", "clock"


@dataclass(frozen=True)
class ClickSample:
    units: pl.DataFrame
    pages: Pages
    #: Equal keys are the same units in the same places.
    page_keys: Keys
    requests: pl.DataFrame
    #: By [request, policy]. The logged page comes first, and stands in where none was drawn.
    page: Ints
    #: Of the logged items, end to end.
    rewards: Floats

    @property
    def keys(self) -> Keys:
        return self.requests[KEY].to_numpy()

    @property
    def lengths(self) -> Ints:
        return self.pages.sizes[self.page[:, 0]]

    @property
    def repeated(self) -> Keys:
        """The queries of several requests."""
        queries = np.sort(self.requests[QUERY].to_numpy())
        return np.unique(queries[1:][queries[1:] == queries[:-1]])

    @property
    def logged(self) -> "ClickSample":
        """Without the policies' pages."""
        return replace(self, page=self.page[:, :1]).take(np.arange(len(self.page)))

    @property
    def counts(self) -> Ints:
        """How many requests showed each item of the pages."""
        return np.bincount(self.page[:, 0], None, len(self.page_keys)).repeat(self.pages.sizes)

    @property
    def shown(self) -> pl.DataFrame:
        """A row for each item of the pages, with how many `requests` showed it."""
        units = self.units.select(QUERY, ITEM)[self.pages.unit]
        return units.with_columns(place=self.pages.place, requests=self.counts)

    def take(self, requests: Ints | Mask) -> "ClickSample":
        """These requests, and only what they use."""
        used, page = numbered(self.page[requests].ravel())
        pages, lengths = self.pages.take(used), self.lengths
        units, unit = numbered(pages.unit)
        return ClickSample(
            self.units[units],
            replace(pages, unit=unit),
            self.page_keys[used],
            self.requests[np.arange(len(lengths))[requests]],
            page.reshape(-1, self.page.shape[1]),
            self.rewards[spans(offsets_of(lengths)[:-1][requests], lengths[requests])],
        )

    @classmethod
    def joined(cls, parts: Sequence["ClickSample"]) -> "ClickSample":
        """In the order of the keys, which owes nothing to that of the rows or the batches."""
        units = pl.concat([part.units for part in parts], rechunk=False)
        page_keys = np.concatenate([part.page_keys for part in parts])
        (kept_units, unit), (kept, page) = map(factorised, (units[UNIT].to_numpy(), page_keys))
        unit_starts, page_starts, ours, theirs = 0, 0, [], []
        for part in parts:
            ours.append(page[part.page + page_starts])
            theirs.append(unit[part.pages.unit + unit_starts])
            unit_starts += part.units.height
            page_starts += len(part.page_keys)
        sizes, place, known = (
            np.concatenate([getattr(part.pages, name) for part in parts])
            for name in ("sizes", "place", "known")
        )
        pages = Pages(
            offsets_of(sizes),
            np.concatenate(theirs),
            place.astype(np.int64),
            known.astype(np.float64),
        ).take(kept)
        requests = pl.concat([part.requests for part in parts])
        rewards, page = np.concatenate([part.rewards for part in parts]), np.concatenate(ours)
        # Text ids can share a key.
        order = (requests[KEY].to_numpy() ^ page_keys[kept][page[:, 0]]).argsort()
        lengths = pages.sizes[page[:, 0]]
        rewards = rewards[spans(offsets_of(lengths)[order], lengths[order])]
        return cls(units[kept_units], pages, page_keys[kept], requests[order], page[order], rewards)

    def packed(self) -> pl.DataFrame:
        """One row, with a table in each cell, which can travel between processes."""
        pages = self.pages
        items = pl.DataFrame({"unit": pages.unit, "place": pages.place, "known": pages.known})
        tables = {
            "units": self.units,
            "items": items.cast({pl.Int64: pl.Int32, pl.Float64: pl.Float32}),
            "pages": pl.DataFrame({"key": self.page_keys, "size": pages.sizes}),
            "requests": self.requests.with_columns(page=self.page),
            "rewards": pl.DataFrame({"reward": self.rewards}),
        }
        return pl.DataFrame([table.to_struct(name).implode() for name, table in tables.items()])

    @classmethod
    def unpacked(cls, frame: pl.DataFrame) -> "ClickSample":
        units, items, pages, requests, rewards = (packed_table(frame, n) for n in frame.columns[:5])
        unit, place, known = (column.to_numpy() for column in items)
        keys, sizes = (column.to_numpy() for column in pages)
        page, reward = requests["page"].to_numpy(), rewards.to_series().to_numpy()
        shown = Pages(offsets_of(sizes), unit, place, known)
        return cls(units, shown, keys, requests.drop("page"), page, reward)


def packed_table(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    """One of those that a packed frame holds."""
    found: pl.DataFrame = frame[name][0].struct.unnest()
    return found
