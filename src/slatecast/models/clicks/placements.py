"""Where production put each item of each query, for a log that has no propensities."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Keys
from slatecast.data.batch import Batch
from slatecast.data.keys import GOLDEN, content_hash, mix, stable_hash
from slatecast.models.encoding import KeyIndex, Sparse
from slatecast.models.features import Features
from slatecast.models.learner import Learner, Sample

if TYPE_CHECKING:
    from slatecast.data.lists import Candidates


MOST_ROWS = 2**23
#: If items are outside their usual slots less often, the log says nothing of attention.
HARDLY_EVER = 0.01


def lowest_keys(batch: Batch, share: float) -> list[Batch]:
    """A sample that a request's key alone shows it to be in, and that holds every smaller one."""
    chosen = batch.keys <= share * 2.0**64
    return [batch.take(chosen)] if chosen.any() else []


def query_keys(batch: Batch, features: Features | None) -> Keys:
    """Without a query column, requests with the same context and candidates are one query."""
    if batch.roles.query or features is None:
        return batch.queries
    keys = content_hash(features.requests(batch).select(features.context_columns))
    keys = keys if features.context else np.zeros(batch.size, np.uint64)
    if (offered := batch.candidates) and offered.lists.table is not batch.table:
        keys = keys * GOLDEN + _list_keys(offered, features)[offered.source[:, 0]]
    elif offered:  # they include what was shown, so only the lists tell what was asked
        items = stable_hash(offered.lists.column(offered.lists.item))
        keys = keys * GOLDEN + sum(items[s.candidates[s.starts]].sum(axis=1) for s in batch.slates)
    return keys


def _list_keys(offered: "Candidates", features: Features) -> Keys:
    def compute() -> Keys:
        hashes = mix(content_hash(features.candidates(offered.lists)))
        return np.add.reduceat(hashes, offered.lists.offsets[:-1])

    return offered.lists.once(("list keys", features), compute)


def pair_keys(queries: Keys, items: Keys) -> Keys:
    return mix(queries * GOLDEN + items)


@dataclass(frozen=True)
class Placements:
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
        is_new = keys > np.uint64(self.last)
        filled, counts = (
            (index.indicators(of) @ table[:, :depth]).toarray()
            for index, of, table in (
                (self.queries, queries, self.filled),
                (self.pairs, pair_keys(queries, items), self.counts),
            )
        )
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
        assert batch.roles.item is not None
        queries = query_keys(batch, self.features).repeat(batch.length)
        pairs = pair_keys(queries, stable_hash(batch.cells(batch.roles.item)))
        shown = pl.DataFrame({"query": queries, "pair": pairs, "place": batch.places.ravel()})
        counted = shown.group_by("pair", "place").agg(pl.first("query"), pl.len())
        return counted.with_columns(last=pl.lit(batch.keys.max(), pl.UInt64))

    def fit(self, sample: Sample) -> Placements:
        from scipy import sparse

        counted = pl.concat(sample.frames)
        places, counts = counted["place"].to_numpy(), counted["len"].to_numpy().astype(np.float64)

        def table(column: str) -> tuple[KeyIndex, Sparse]:
            known, codes = np.unique(counted[column].to_numpy(), return_inverse=True)
            shape = len(known), 1 + int(places.max())
            return KeyIndex(known), sparse.csr_array((counts, (codes, places)), shape)

        (queries, filled), (pairs, shown) = table("query"), table("pair")
        return Placements(queries, pairs, filled, shown, int(counted["last"].to_numpy().max()))
