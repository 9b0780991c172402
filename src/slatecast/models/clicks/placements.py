"""Where production put each item of each query, for a log that has no propensities."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.data.batch import Batch
from slatecast.data.inputs import Inputs
from slatecast.data.keys import GOLDEN, factorised, mix, row_hashes, stable_hash
from slatecast.models.encoding import KeyIndex, Sparse
from slatecast.models.learner import Learner, Sample, lowest_keys
from slatecast.policies.policy import Gives, Policy

MOST_ROWS = 2**23
#: If items are outside their usual slots less often, the log says nothing of attention.
HARDLY_EVER = 0.01
_SINGLE_SLOTS = 12


def item_keys(batch: Batch) -> Keys:
    """A hash of each shown item, by [request, slot]."""

    def compute() -> Keys:
        assert batch.roles.item is not None
        if (offered := batch.candidates) and len(offered.lists.order) < batch.index.size:
            return stable_hash(offered.lists.column(offered.lists.item))[offered.shown]
        return stable_hash(batch.cells(batch.roles.item)).reshape(batch.index.shape)

    return batch.once(item_keys, compute)


def slate_keys(batch: Batch) -> Keys:
    """Equal keys showed the same items in the same places to one query."""
    slates = row_hashes(item_keys(batch)) + row_hashes(batch.places.view(np.uint64))
    return pair_keys(slates, batch.queries)


def pair_keys(queries: Keys, items: Keys) -> Keys:
    return mix(queries * GOLDEN + items)


def summarised(chances: Floats) -> Floats:
    """Of production's chances by [item, place]: their sum, the log slot, the largest, the first."""
    places = np.arange(chances.shape[1])
    basis = [np.ones(len(places)), np.log1p(places), *(places == n for n in range(_SINGLE_SLOTS))]
    return np.asarray(np.insert(chances @ np.array(basis).T, 2, chances.max(axis=1), axis=1))


@dataclass(frozen=True)
class Placements:
    """A query that came only once may be left out, as its request is all there is to know."""

    queries: KeyIndex
    pairs: KeyIndex
    #: How many requests filled each place: by [query, place], and by [pair, place].
    filled: Sparse
    counts: Sparse
    #: The largest key of a request that was counted.
    last: int

    @classmethod
    def of(cls, shown: pl.DataFrame, last: int) -> "Placements":
        """`shown` says how many `requests` of a `query` had an `item` in a `place`."""
        from scipy import sparse

        query, item, place, count = (
            shown[name].to_numpy() for name in ("query", "item", "place", "requests")
        )
        pair, depth = pair_keys(query, item), place.max(initial=0) + 1
        # With one more key, an index is never empty.
        queries, pairs = (KeyIndex.of(np.append(keys, GOLDEN)) for keys in (query, pair))
        filled, counts = (
            sparse.csr_array((1.0 * count, (index.codes(of), place)), (len(index.known) + 1, depth))
            for index, of in ((queries, query), (pairs, pair))
        )
        return cls(queries, pairs, filled, counts, last)

    def chances(self, queries: Keys, items: Keys, own: Ints, is_new: Mask, depth: int) -> Floats:
        """By [item, place]: the share of its query's requests that showed it there.

        Each item comes with the place where its request showed it, or -1. A request that was not
        counted is added, so that its own items never have a chance of 0.
        """
        query, pair = self.queries.codes(queries), self.pairs.codes(pair_keys(queries, items))
        is_new = is_new | (query < 0)
        # The last row of each table is empty.
        filled, counts = np.zeros((2, len(query), depth))
        known = min(depth, self.counts.shape[1])
        filled[:, :known] = self.filled[query].toarray()[:, :known]
        counts[:, :known] = self.counts[pair].toarray()[:, :known]
        counts += is_new[:, None] & (own[:, None] == np.arange(depth))
        return np.asarray(counts / np.maximum(filled + is_new[:, None], 1))


@dataclass(frozen=True)
class PlacementCounter(Learner[Placements]):
    """Production changes from one log to the next, so a tally never keeps the counts."""

    rows: int = field(default_factory=lambda: MOST_ROWS)

    @classmethod
    def of(cls, inputs: Inputs, logger: Policy) -> "PlacementCounter | None":
        """None if there are no queries to count by, or the logger says where it puts each item."""
        return cls() if inputs.roles.query and Gives.FULL not in logger.gives else None

    def __str__(self) -> str:
        return "placements"

    def sampled(self, batch: Batch, height: int, seed: int) -> list[pl.DataFrame]:
        return [*map(self.extract, lowest_keys(batch, int(self.rows / height * 2**64)))]

    def extract(self, batch: Batch) -> pl.DataFrame:
        """A row for each distinct slate of a query."""
        firsts, numbers = factorised(keys := slate_keys(batch))
        slates = {
            "slate": keys[firsts],
            "query": batch.queries[firsts],
            "requests": np.bincount(numbers),
            "last": np.full(len(firsts), batch.keys.max()),
            "item": item_keys(batch)[firsts],
            "place": batch.places[firsts].astype(np.int32),
        }
        return pl.DataFrame(slates)

    def fit(self, sample: Sample) -> Placements:
        slates = pl.concat([frame.drop("item", "place") for frame in sample.frames])
        counts = slates.select(
            is_kept=(pl.sum("requests").over("query") > 1) & pl.col("slate").is_first_distinct(),
            requests=pl.sum("requests").over("slate"),
        )
        parts, start = [], 0
        for frame in sample.frames:
            own = counts[start : (start := start + frame.height)]
            kept = frame.select("query", "item", "place").hstack(own).filter("is_kept")
            parts.append(kept.explode("item", "place"))
        return Placements.of(pl.concat(parts), int(slates["last"].to_numpy().max()))
