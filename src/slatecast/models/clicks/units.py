"""Units of appeal: an item for one query and context. What describes one, and its encoding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.data.batch import Batch
from slatecast.data.keys import GOLDEN, content_hash, mix, row_hashes, stable_hash
from slatecast.models.clicks import priors
from slatecast.models.clicks.fit import Block
from slatecast.models.clicks.placements import Placements, item_keys, pair_keys, query_keys
from slatecast.models.encoding import KeyIndex, Vocabulary
from slatecast.models.features import CLUSTER, KEY, Features
from slatecast.policies.distribution import Ranking

#: Columns of a frame of units, beside the context and the item's features.
QUERY, ITEM, OWN, PLACED, EXPOSURE = "query", "item", "own place", "placed", "exposure"
#: A context with more values has no curves of its own, nor have more contexts than fit the rest.
_MOST_VALUES, _MOST_CURVES, _MOST_LAYOUTS = 8, 16, 64


@dataclass(frozen=True)
class Describer:
    """Describes the items of one batch."""

    batch: Batch
    features: Features
    #: The logger, if it is known in full, and the policies.
    logger: Ranking | None
    policies: Mapping[str, Ranking]
    #: The entries that it will be asked about, beside those that were shown.
    wanted: Sequence[Ints] = ()

    @cached_property
    def queries(self) -> Keys:
        return query_keys(self.batch, self.features)

    @cached_property
    def requests(self) -> pl.DataFrame:
        return self.features.requests(self.batch).with_columns(pl.Series(QUERY, self.queries))

    @cached_property
    def shown(self) -> Ints:
        """Entries by [request, slot]: candidates, or without any, rows of the log."""
        offered, index = self.batch.candidates, self.batch.index
        return offered.shown if offered else np.arange(index.size).reshape(index.shape)

    @cached_property
    def _used(self) -> tuple[Ints, Ints]:
        """The entries to describe, and the row of any entry among them."""
        offered = self.batch.candidates
        used = np.zeros(len(offered.lists.order) if offered else self.shown.size, dtype=bool)
        for entries in (self.shown, *self.wanted):
            used[entries] = True
        return np.flatnonzero(used), used.cumsum() - 1

    @cached_property
    def _entries(self) -> pl.DataFrame:
        if (offered := self.batch.candidates) is None:
            return pl.DataFrame({ITEM: item_keys(self.batch).ravel()})
        frame = self.features.candidates(offered.lists, used := self._used[0])
        columns = [pl.Series(ITEM, stable_hash(frame[ITEM]))]
        # A policy's exposure stands for its score, whatever that is and whatever its scale.
        curve = (1.0 + np.arange(offered.places.max() + 1)) ** -0.5
        for number, policy in enumerate(self.policies.values()):
            columns.append(pl.Series(f"{EXPOSURE} {number}", policy.exposure(used, curve)))
        if self.logger is not None:
            columns.append(pl.Series(PLACED, priors.summarised(self.logger.slot_marginals()[used])))
        return frame.with_columns(columns)

    @cached_property
    def situations(self) -> Keys:
        """A hash of each request's query and context."""
        context = self.requests.drop(KEY, CLUSTER, QUERY)
        return pair_keys(self.queries, content_hash(context)) if context.width else self.queries

    def keys(self, requests: Ints, entries: Ints) -> Keys:
        """Equal keys are one unit."""
        return pair_keys(self.situations[requests], self._entry_keys[entries])

    def page_keys(self, requests: Ints, slates: Ints) -> Keys:
        """Equal keys are the same units in the same order."""
        return pair_keys(self.situations[requests], row_hashes(self._entry_keys[slates]))

    @cached_property
    def _entry_keys(self) -> Keys:
        entries = self._entries.with_columns(pl.col(ITEM).reinterpret(signed=True))
        if self.logger is not None:
            entries = entries.with_columns(pl.col(PLACED).arr.get(1))
        # Without the last mix, a query and an item could swap their ids and keep their key.
        return mix(content_hash(entries))[self._used[1]]

    def frame(self, requests: Ints, entries: Ints) -> pl.DataFrame:
        own = np.full(len(entries), -1)
        for shown, places in zip(self.shown.T, self.batch.places.T, strict=True):
            np.copyto(own, places[requests], where=shown[requests] == entries)
        columns = *self._entries[self._used[1][entries]], pl.Series(OWN, own)
        return self.requests.select(KEY, QUERY, *self.features.context_columns)[
            requests
        ].with_columns(columns)


@dataclass(frozen=True)
class EncodedUnits:
    #: The intercept comes first, and the effects last.
    blocks: list[Block]
    layout: Ints
    #: Whether production never shows each, and its chance of being outside its usual slot.
    never: Mask
    moved: Floats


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
    insight: float

    @classmethod
    def of(cls, units: pl.DataFrame, repeated: Keys, places: int, insight: float) -> "UnitEncoder":
        """`repeated` are the queries of several requests."""
        columns = [name for name in units.columns if name not in (KEY, QUERY, ITEM, OWN, PLACED)]
        offsets = {name: by for name in columns if (by := _log_offset(units[name]))}
        vocabulary = Vocabulary.of(_straightened(units, offsets), columns)
        pairs = units.select(QUERY, ITEM).unique()
        shared = pairs.filter(pl.col(ITEM).is_duplicated())[ITEM].to_numpy()
        queries, items = (each.to_numpy() for each in pairs)
        keys = pair_keys(queries, items)[np.isin(queries, repeated)]
        # With one more key, an index is never empty.
        first, second, third = (KeyIndex.of(np.append(x, GOLDEN)) for x in (repeated, keys, shared))
        return cls(vocabulary, offsets, first, second, third, _layouts(units), places, insight)

    def effect_keys(self, units: pl.DataFrame) -> list[tuple[KeyIndex, Keys]]:
        queries, items = units[QUERY].to_numpy(), units[ITEM].to_numpy()
        return [
            (self.queries, queries),
            (self.pairs, pair_keys(queries, items)),
            (self.items, items),
        ]

    def encode(self, units: pl.DataFrame, placements: Placements | None) -> EncodedUnits:
        if placements is None:
            summary = units[PLACED].to_numpy()
        else:
            query, item, own, key = (units[name].to_numpy() for name in (QUERY, ITEM, OWN, KEY))
            summary = priors.summarised(placements.chances(query, item, own, key, self.places))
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
        return EncodedUnits(blocks, self.layout(units), never, 1 - summary[:, 2])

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
    values = column.drop_nulls().drop_nans().to_numpy()
    if not len(values) or values.min() < 0 or values.mean() <= 1.1 * np.median(values):
        return 0.0
    return float(np.quantile(values[values > 0], 0.05))


def _straightened(units: pl.DataFrame, offsets: Mapping[str, float]) -> pl.DataFrame:
    return units.with_columns((pl.col(name).clip(0) + by).log() for name, by in offsets.items())
