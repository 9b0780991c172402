"""Where production put each item of each query, for a log that has no propensities."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Keys
from slatecast.data.batch import Batch
from slatecast.data.keys import GOLDEN, content_hash, factorised, mix, row_hashes, stable_hash
from slatecast.data.lists import Candidates
from slatecast.models.encoding import KeyIndex, Sparse
from slatecast.models.features import Features
from slatecast.models.learner import Learner, Sample

MOST_ROWS = 2**23
#: If items are outside their usual slots less often, the log says nothing of attention.
HARDLY_EVER = 0.01


def lowest_keys(batch: Batch, share: float) -> list[Batch]:
    """A sample that a request's key alone shows it to be in, and that holds every smaller one."""
    chosen = batch.keys <= share * 2.0**64
    if chosen.all():
        return [batch]
    return [batch.take(chosen).relisted(Candidates.pruned)] if chosen.any() else []


def query_keys(batch: Batch, features: Features | None) -> Keys:
    """Without a query column, requests with the same context and candidates are one query."""
    if batch.roles.query or features is None:
        return batch.queries
    return batch.once(("queries", features), lambda: _implied_queries(batch, features))


def _implied_queries(batch: Batch, features: Features) -> Keys:
    keys = content_hash(features.requests(batch).select(features.context_columns))
    keys = keys if features.context else np.zeros(batch.size, np.uint64)
    if (offered := batch.candidates) and offered.lists.table is not batch.table:
        keys = keys * GOLDEN + _list_keys(offered, features)[offered.source[:, 0]]
    elif offered:  # they include what was shown, so only the lists tell what was asked
        items = stable_hash(offered.lists.column(offered.lists.item))
        keys = keys * GOLDEN + sum(items[s.candidates[s.starts]].sum(axis=1) for s in batch.slates)
    return keys


def _list_keys(offered: Candidates, features: Features) -> Keys:
    def compute() -> Keys:
        lists, names = offered.lists, zip(features.item_columns, features.item, strict=True)
        rows = pl.DataFrame({name: lists.rows[field.key] for name, field in names})
        if rows.height > 2 * len(lists.order):
            hashes = content_hash(rows[lists.order])
        else:  # putting one column in order is faster than putting all
            hashes = content_hash(rows)[lists.order]
        return np.add.reduceat(mix(hashes), lists.offsets[:-1])

    return offered.lists.once(("list keys", features), compute)


def item_keys(batch: Batch) -> Keys:
    """A hash of each shown item, by [request, slot]."""

    def compute() -> Keys:
        assert batch.roles.item is not None
        if (offered := batch.candidates) and len(offered.lists.order) < batch.index.size:
            return stable_hash(offered.lists.column(offered.lists.item))[offered.shown]
        return stable_hash(batch.cells(batch.roles.item)).reshape(batch.index.shape)

    return batch.once(item_keys, compute)


def distinct_slates(batch: Batch, queries: Keys) -> tuple[Ints, Ints]:
    """As `factorised`, for requests that showed the same items in the same places to one query."""
    slates = pair_keys(row_hashes(item_keys(batch)), row_hashes(batch.places.view(np.uint64)))
    return factorised(slates + queries)


def pair_keys(queries: Keys, items: Keys) -> Keys:
    return mix(queries * GOLDEN + items)


@dataclass(frozen=True)
class Placements:
    """Only of queries that were counted twice or more. Of the others, a request is all there is."""

    queries: KeyIndex
    pairs: KeyIndex
    #: How many requests filled each place: by [query, place], and by [pair, place].
    filled: Sparse
    counts: Sparse
    #: The largest key of a request that was counted.
    last: int

    def chances(self, queries: Keys, items: Keys, own: Ints, keys: Keys, depth: int) -> Floats:
        """By [item, place]: the share of its query's requests that showed it there.

        Each item comes with a request's key, and the place where that showed it, or -1. A request
        that was not counted is added, so that its own items never have a chance of 0.
        """
        query, pair = self.queries.codes(queries), self.pairs.codes(pair_keys(queries, items))
        is_new = (keys > np.uint64(self.last)) | (query < 0)
        # The last row of each table is empty.
        filled, counts = self.filled[query, :depth].toarray(), self.counts[pair, :depth].toarray()
        counts += is_new[:, None] & (own[:, None] == np.arange(depth))
        return np.asarray(counts / np.maximum(filled + is_new[:, None], 1))


@dataclass(frozen=True)
class PlacementCounter(Learner[Placements]):
    """Production changes from one log to the next, so a tally never keeps the counts."""

    #: What tells queries apart, in a log without a column of them.
    features: Features | None
    rows: int = field(default_factory=lambda: MOST_ROWS)

    def __str__(self) -> str:
        return "placements"

    def sampled(self, batch: Batch, height: int, seed: int) -> list[pl.DataFrame]:
        return [*map(self.extract, lowest_keys(batch, self.rows / height))]

    def extract(self, batch: Batch) -> pl.DataFrame:
        """A row for each distinct slate of a query."""
        queries = query_keys(batch, self.features)
        firsts, numbers = distinct_slates(batch, queries)
        slates = {
            "query": queries[firsts],
            "requests": np.bincount(numbers),
            "items": item_keys(batch)[firsts],
            "places": batch.places[firsts].astype(np.int32),
        }
        return pl.DataFrame(slates).with_columns(last=pl.lit(batch.keys.max(), pl.UInt64))

    def fit(self, sample: Sample) -> Placements:
        from scipy import sparse

        slates = pl.concat([frame.select("query", "requests", "last") for frame in sample.frames])
        is_repeated = pl.col("query").is_duplicated() | (pl.col("requests") > 1)
        queries = KeyIndex.of(np.append(slates.filter(is_repeated)["query"].to_numpy(), GOLDEN))

        def counted(frame: pl.DataFrame) -> pl.DataFrame:
            kept = frame.filter(queries.codes(frame["query"].to_numpy()) >= 0)
            shown = kept.explode("items", "places").group_by("query", "items", "places")
            return shown.agg(pl.sum("requests"))

        query, item, place, count = (s.to_numpy() for s in pl.concat(map(counted, sample.frames)))
        depth = 1 + max(int(frame["places"].to_numpy().max()) for frame in sample.frames)
        pairs = KeyIndex.of(np.append(pair := pair_keys(query, item), GOLDEN))
        filled, counts = (
            sparse.csr_array((1.0 * count, (index.codes(of), place)), (len(index.known) + 1, depth))
            for index, of in ((queries, query), (pairs, pair))
        )
        return Placements(queries, pairs, filled, counts, int(slates["last"].to_numpy().max()))
