"""Telling whether two logs hold the same requests, without keeping any of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from slatecast.arrays import Keys
from slatecast.data.batch import ROW_KEY, Batch
from slatecast.data.columns.table import ORIGIN
from slatecast.data.keys import GOLDEN, mix, stable_hash

_SAMPLED = 512
#: One log is in another if this share of its sample is, and that is at least so many.
_MOSTLY, _FEWEST = 0.9, 16
#: Logs are compared only where one has any of the other's first few hashes.
_HEADS = 4


@dataclass(frozen=True)
class Fingerprint:
    """Saved tallies hold these, so how they are computed can never change."""

    #: The sum of a hash of each request's id and values, modulo 2⁶⁴.
    digest: int
    #: The lowest hashes of the requests that earned a reward, in order. Where ids restart each
    #: day, those that earned none are too often alike by chance.
    sample: Keys
    #: Whether ids are the log's own. Keys made from content recur in every large log.
    has_ids: bool

    @classmethod
    def of(cls, batch: Batch) -> "Fingerprint":
        request, content = batch.roles.request, _content(batch)
        digest = int(mix(content + _ids(batch)).sum())
        hashes = mix(content + batch.keys)[batch.reward(batch.roles.metrics[0]) != 0]
        has_ids = bool(request and not (batch.table.lists_spread and request.text == "request"))
        return cls(digest, np.sort(hashes)[:_SAMPLED].copy(), has_ids)

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        sample = np.sort(np.append(self.sample, other.sample))[:_SAMPLED]
        digest = (self.digest + other.digest) % 2**64
        return Fingerprint(digest, sample, self.has_ids and other.has_ids)

    def meets(self, other: "Fingerprint") -> bool:
        """Whether both have a request with the same key and the same values."""
        return bool(np.isin(self.sample, other.sample).any())

    def is_within(self, other: "Fingerprint") -> bool:
        is_cut = len(other.sample) == _SAMPLED
        compared = self.sample[self.sample <= other.sample[-1]] if is_cut else self.sample
        found = int(np.isin(compared, other.sample).sum())
        return self.has_ids and other.has_ids and found >= max(_MOSTLY * len(compared), _FEWEST)


def overlaps(prints: Sequence[Fingerprint], owners: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Pairs with different owners, of which the first is the second or lies within it."""
    seen: dict[int, int] = {}
    heads: dict[int, list[int]] = defaultdict(list)
    for place, each in enumerate(prints):
        if (first := seen.setdefault(each.digest, place)) != place:
            yield place, first
        for head in each.sample[:_HEADS].tolist():
            heads[head].append(place)
    for outer, each in enumerate(prints):
        shared = heads.keys() & each.sample.tolist()
        for inner in sorted({place for head in shared for place in heads[head]}):
            if owners[inner] != owners[outer] and prints[inner].is_within(each):
                yield inner, outer


@np.errstate(over="ignore", under="ignore")
def _content(batch: Batch) -> Keys:
    """Of each request's values. Numbers count at single precision, which any format keeps."""
    roles, cells = batch.roles, np.zeros(batch.index.shape, np.uint64, order="F")
    keys = {ORIGIN, ROW_KEY, roles.request and roles.request.key}
    for name in sorted(name for name in batch.rows.columns if name not in keys):
        column = batch.rows.get_column(name)
        cells *= GOLDEN
        if column.dtype.is_float():
            singles = batch.arranged(column.to_numpy()).astype(np.float32) + np.float32(0)
            cells += np.where(np.isnan(singles), np.uint32(1), singles.view(np.uint32))
        elif roles.item and name == roles.item.key:
            cells += stable_hash(batch.cells(roles.item)).reshape(cells.shape)
        else:  # a user, a group or context, which is the same on all of a request's rows
            cells += stable_hash(column.gather(batch.index[:, 0]))[:, None]
    return np.asarray(mix(cells).sum(axis=1))


def _ids(batch: Batch) -> Keys:
    """0 for a row that stands alone, and for a dsjson event that goes by its file and line."""
    request, sources = batch.roles.request, batch.table.sources
    if request is None:
        return np.zeros(batch.size, np.uint64)
    if sources[0].weight is None:
        return batch.keys
    files = batch.per_request(request).cast(pl.String).str.replace(r":\d+$", "")
    return np.where(files.is_in([each.name for each in sources]).to_numpy(), 0, batch.keys)
