"""Units of appeal: an item for one query and context. Its columns, and their encoding."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.data.keys import GOLDEN
from slatecast.models.clicks import priors
from slatecast.models.clicks.fit import Block
from slatecast.models.clicks.placements import Placements, pair_keys, summarised
from slatecast.models.clicks.sample import EXPOSURE, ITEM, NEW, OWN, PLACED, QUERY, RANKS, UNIT
from slatecast.models.encoding import KeyIndex, Vocabulary

#: A context with more values has no curves of its own, nor have more contexts than fit the rest.
_MOST_VALUES, _MOST_CURVES, _MOST_LAYOUTS = 8, 16, 64


@dataclass(frozen=True)
class EncodedUnits:
    #: The intercept comes first, and the effects last.
    blocks: list[Block]
    layout: Ints
    #: Whether production never shows each, and its chance of being outside its usual slot.
    never: Mask
    moved: Floats
    #: By [unit, place]: production's chances, if those were counted.
    placed: Floats | None


@dataclass(frozen=True)
class UnitEncoder:
    vocabulary: Vocabulary
    #: Skewed columns enter as the log of their value plus this.
    offsets: dict[str, float]
    #: Those that have an effect: queries that repeat, their items, and items of several queries.
    queries: KeyIndex
    pairs: KeyIndex
    items: KeyIndex
    #: The values of each context that has curves of its own.
    layouts: dict[str, list[str]]
    places: int
    #: The share of production's usual insight that it may have here.
    insight: float = 1.0
    #: If production is taken to sort by one of the features at random, the chance of each.
    releases: Floats | None = None

    @classmethod
    def of(cls, units: pl.DataFrame, repeated: Keys, places: int) -> "UnitEncoder":
        """`repeated` are the queries of several requests."""
        columns = [
            name
            for name in units.columns
            if name not in (UNIT, QUERY, ITEM, OWN, NEW, PLACED, RANKS)
        ]
        offsets = {name: by for name in columns if (by := _log_offset(units[name]))}
        vocabulary = Vocabulary.of(_straightened(units, offsets), columns)
        pairs = units.select(QUERY, ITEM).unique()
        shared = pairs.filter(pl.col(ITEM).is_duplicated())[ITEM].to_numpy()
        queries, items = (each.to_numpy() for each in pairs)
        keys = pair_keys(queries, items)[np.isin(queries, repeated)]
        # With one more key, an index is never empty.
        first, second, third = (KeyIndex.of(np.append(x, GOLDEN)) for x in (repeated, keys, shared))
        return cls(vocabulary, offsets, first, second, third, _layouts(units), places)

    def effect_keys(self, units: pl.DataFrame) -> list[tuple[KeyIndex, Keys]]:
        queries, items = units[QUERY].to_numpy(), units[ITEM].to_numpy()
        return [
            (self.queries, queries),
            (self.pairs, pair_keys(queries, items)),
            (self.items, items),
        ]

    def encode(self, units: pl.DataFrame, placements: Placements | None) -> EncodedUnits:
        if placements is None:
            placed, summary = None, units[PLACED].to_numpy()
        elif self.releases is not None:
            placed, ranks = np.zeros((units.height, self.places)), units[RANKS].to_numpy()
            for feature in np.flatnonzero(self.releases):
                placed += self.releases[feature] * (ranks[:, [feature]] == np.arange(self.places))
            summary = summarised(placed)
        else:
            query, item, own, new = (units[name].to_numpy() for name in (QUERY, ITEM, OWN, NEW))
            summary = summarised(placed := placements.chances(query, item, own, new, self.places))
        never = summary[:, 0] < 1e-6
        insight = priors.insight(summary, self.places) * self.insight
        fixed = np.full(len(never), priors.INTERCEPT), insight, priors.NEVER_SHOWN * never
        encoded = self.vocabulary.encode(_straightened(units, self.offsets))
        blocks = [Block(np.column_stack(fixed), 1.0)]
        blocks += [Block(each) for each in encoded.blocks() if each.shape[1]]
        blocks += [
            Block(index.indicators(keys), None if len(index.known) > 1 else 1e-9, index.known)
            for index, keys in self.effect_keys(units)
        ]
        return EncodedUnits(blocks, self.layout(units), never, 1 - summary[:, 2], placed)

    @cached_property
    def levels(self) -> Ints:
        """By [layout, context]. A value's number is 0 if it is blank or was not seen."""
        sizes = [len(values) + 1 for values in self.layouts.values()]
        return np.indices(sizes).reshape(len(sizes), int(np.prod(sizes))).T

    def layout(self, frame: pl.DataFrame) -> Ints:
        layout = np.zeros(frame.height, np.int64)
        for name, values in self.layouts.items():
            numbers = {value: number + 1 for number, value in enumerate(values)}
            codes = (
                frame[name]
                .cast(pl.String)
                .replace_strict(numbers, default=0, return_dtype=pl.Int64)
            )
            layout = layout * (len(values) + 1) + codes.to_numpy()
        return layout


def _layouts(units: pl.DataFrame) -> dict[str, list[str]]:
    contexts = (
        units[name].drop_nulls().unique() for name in units.columns if name.startswith("context:")
    )
    few = (each for each in contexts if 1 < len(each) <= _MOST_VALUES)
    layouts: dict[str, list[str]] = {}
    for values in sorted(few, key=len):
        sizes = [len(values) + 1, *(len(each) + 1 for each in layouts.values())]
        if sum(sizes) <= _MOST_CURVES and np.prod(sizes) <= _MOST_LAYOUTS:
            layouts[values.name] = values.sort().cast(pl.String).to_list()
    return layouts


def _log_offset(column: pl.Series) -> float:
    """Prices, counts and probabilities have long tails, in which a straight line goes wrong."""
    if not column.dtype.is_float() or column.name.startswith(EXPOSURE):
        return 0.0
    values = column.drop_nulls().drop_nans().cast(pl.Float64).to_numpy()
    if not len(values) or values.min() < 0 or values.mean() <= 1.1 * np.median(values):
        return 0.0
    return float(np.quantile(values[values > 0], 0.05))


def _straightened(units: pl.DataFrame, offsets: Mapping[str, float]) -> pl.DataFrame:
    units = units.with_columns(pl.col(pl.Float32).cast(pl.Float64))
    return units.with_columns((pl.col(name).clip(0) + by).log() for name, by in offsets.items())
