"""The sampled requests, with each distinct unit and each distinct page held once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.data.grouping.runs import numbered, offsets_of, spans
from slatecast.data.keys import GOLDEN, factorised, mix
from slatecast.models.clicks.behaviour import STATES, Pages, states
from slatecast.models.clicks.periods import Periods
from slatecast.models.clicks.units import QUERY
from slatecast.models.features import CLUSTER, KEY

#: The most distinct units times their columns, and the most items on distinct pages.
_MOST_CELLS, _MOST_ITEMS = 25_000_000, 1_600_000
#: About how many columns a fit adds to those that describe a unit.
_ADDED = 60
_AT_ONCE = 200_000


@dataclass(frozen=True)
class ClickSample:
    units: pl.DataFrame
    #: A row for each request.
    slates: pl.DataFrame
    pages: Pages
    #: For each shown item: its place among the items of `pages`, the state of the clicks above it,
    #: its reward and its user.
    item: Ints
    state: Ints
    reward: Floats
    cluster: Keys
    #: How many places the requests fill, those that it could not afford included.
    places: int
    #: The log's periods, and that of each item of `pages`.
    periods: Periods
    period: Ints

    @classmethod
    def of(cls, units: pl.DataFrame, shown: pl.DataFrame, slates: pl.DataFrame) -> "ClickSample":
        """`shown` has the items of the `slates`, end to end, and `units` describes them."""
        hashes = units["unit"].unique().sort()
        unit = shown["unit"].replace_strict(hashes, np.arange(len(hashes))).to_numpy()
        place, starts = shown["place"].to_numpy(), offsets_of(slates["length"].to_numpy())[:-1]
        known = shown["known"].to_numpy() if "known" in shown else np.broadcast_to(0.0, len(unit))
        content = unit.view(np.uint64) * GOLDEN + place.astype(np.uint64) + known.view(np.uint64)
        slates = slates.with_columns(start=starts, page=np.add.reduceat(mix(content), starts))
        del content
        periods = Periods.of(slates)
        period = periods.numbers(slates["clock"].to_numpy())
        slates = slates.with_columns(
            period=period, page=slates["page"].to_numpy() + period.view(np.uint64)
        )
        # In the order of their hashes, the first requests are a random sample.
        most_units = _MOST_CELLS // (units.width - 1 + _ADDED)
        slates = _affordable(slates.sort(KEY, "page"), unit, most_units)
        starts, lengths = (slates[name].cast(pl.Int64).to_numpy() for name in ("start", "length"))
        firsts, page = factorised(slates["page"].to_numpy())
        items, edges = spans(starts[firsts], lengths[firsts]), offsets_of(lengths[firsts])
        used, numbers = numbered(unit[items])
        pages = Pages(edges, numbers, place[items].astype(np.int64), known[items])
        reward = shown["reward"].to_numpy()[spans(starts, lengths)]
        del unit
        state = np.concatenate([*_states(reward != 0, lengths)])
        cluster = slates[CLUSTER].to_numpy().repeat(lengths)
        is_used = pl.col("unit").is_in(hashes.gather(used).implode())
        kept = units.filter(pl.col("unit").is_first_distinct() & is_used)
        kept = kept.sort("unit").drop("unit")
        item, places = spans(edges[page], lengths), int(place.max()) + 1
        period = slates["period"].to_numpy()[firsts].repeat(lengths[firsts])
        return cls(kept, slates, pages, item, state, reward, cluster, places, periods, period)

    @property
    def repeated(self) -> Keys:
        """The queries of several requests."""
        return self.slates[QUERY].filter(self.slates[QUERY].is_duplicated()).unique().to_numpy()

    @property
    def moved(self) -> float:
        """The share of the shown items that are outside the usual slot of their unit."""
        shown = {"unit": self.pages.unit, "place": self.pages.place, "n": np.bincount(self.item)}
        by_place = pl.DataFrame(shown).group_by("unit", "place").agg(pl.sum("n"))
        return 1 - float(by_place.group_by("unit").agg(pl.max("n"))["n"].sum()) / len(self.item)

    def rows(self) -> tuple[Ints, Ints, Ints]:
        """Each distinct pair of a page's item and a state, and the pair of each shown item."""
        pairs, row = numbered(self.item * STATES + self.state)
        return pairs // STATES, pairs % STATES, row


def _states(clicks: Mask, lengths: Ints) -> Iterator[Ints]:
    """Some slates at a time, to spare memory."""
    start = 0
    for some in np.array_split(lengths, len(clicks) // _AT_ONCE + 1):
        edges = offsets_of(some)
        yield states(clicks[start : (start := start + edges[-1])], edges[:-1].repeat(some))


def _affordable(slates: pl.DataFrame, unit: Ints, most_units: int) -> pl.DataFrame:
    """The first slates, as far as their distinct pages and units stay within the limits."""
    lengths = slates["length"].to_numpy() * slates["page"].is_first_distinct().to_numpy()
    units = pl.Series(unit[spans(slates["start"].to_numpy(), lengths)])
    ends, counts = lengths.cumsum(), units.is_first_distinct().to_numpy().cumsum()
    return slates.head(int(((ends <= _MOST_ITEMS) & (counts[ends - 1] <= most_units)).sum()))
