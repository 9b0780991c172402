"""Telling whether two logs share requests, without keeping any of them.

The same request has the same key and the same values. Either alone proves nothing: ids may restart
each day, and rows may be alike by chance. So logs overlap if a material share of their keys is in
both, and the values under those keys agree far more than chance would have it. Rows without ids
may be too plain for that. Their logs also overlap if they share long stretches of rows in order.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Keys, Mask
from slatecast.data.batch import Batch
from slatecast.data.columns.table import ORIGIN
from slatecast.data.grouping.stream import ROW_KEY
from slatecast.data.keys import GOLDEN, mix, stable_hash

_SAMPLED = 512
#: The low bits of an entry in the sample: a hash of the values, and whether there was a reward.
_VALUES = np.uint64(2**20 - 1)
#: Less of the smaller log than this is let pass, as of events that were sent twice at midnight.
_MATERIAL = 0.02
#: The share of the same requests whose values agree. The rest may have gained late rewards.
_AGREEING = 0.9
#: Different logs reach this log likelihood ratio with a chance below e⁻¹⁸, by Markov's inequality.
_DECISIVE = 18
#: Where only rewarded requests are known, so many must be in both.
_FEWEST = 16
#: A stretch spans so many changes between requests with a reward and without. Each is worth a bit.
_CHANGES = 48


@dataclass(frozen=True)
class Fingerprint:
    """Saved tallies hold these, so how they are computed can never change."""

    #: The sum of a hash of each request's id and values, modulo 2⁶⁴.
    digest: int
    #: Whether the log has ids of its own. If not, a request's key is its values but the rewards.
    has_ids: bool
    #: The lowest hashes of the requests that earned a reward, and how many did.
    rewarded: Keys
    rewards: int = 0
    #: The lowest hashes of the keys, with `_VALUES` below them, and the number of requests.
    sample: Keys = field(default_factory=lambda: np.zeros(0, np.uint64))
    requests: int = 0
    #: The lowest hashes of stretches of requests, for a log without ids.
    stretches: Keys = field(default_factory=lambda: np.zeros(0, np.uint64))

    @classmethod
    def of(cls, batch: Batch) -> "Fingerprint":
        roles, request = batch.roles, batch.roles.request
        keys = {ORIGIN, ROW_KEY, *(role.key for role in (request, roles.query) if role)}
        values, ids = _hashed(batch, keys), _ids(batch)
        numbered = request and request.text == "request" and batch.table.lists_spread
        has_ids = bool(ids.all() and not numbered)
        named = ids if has_ids else _hashed(batch, keys | {m.field.key for m in roles.metrics})
        earned = batch.reward(roles.metrics[0]) != 0
        sample = mix(named) & ~_VALUES | values << np.uint64(1) & _VALUES | earned
        return cls(
            int(mix(values + ids).sum()),
            has_ids,
            _lowest(mix(values + batch.keys)[earned]),
            int(earned.sum()),
            _lowest(sample),
            batch.size,
            _lowest(values[:0] if has_ids else _stretches(values, earned)),
        )

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        return Fingerprint(
            (self.digest + other.digest) % 2**64,
            self.has_ids and other.has_ids,
            _lowest(np.append(self.rewarded, other.rewarded)),
            self.rewards + other.rewards,
            _lowest(np.append(self.sample, other.sample)),
            self.requests + other.requests,
            _lowest(np.append(self.stretches, other.stretches)),
        )

    @cached_property
    def hashes(self) -> Keys:
        """Logs that have none of these in common do not overlap."""
        digest = np.array([self.digest], np.uint64)
        return np.concatenate([digest, self.rewarded, self.sample, self.stretches])

    def overlap(self, other: "Fingerprint") -> float:
        """The share of the smaller log that is in the other, or 0 if none is shown to be."""
        if self.digest == other.digest:
            return 1.0
        ours, theirs = _comparable(self.rewarded, other.rewarded)
        found, compared = len(np.intersect1d(ours, theirs)), min(len(ours), len(theirs))
        if self.requests and other.requests:
            return self._overlap_of_samples(other, found, compared) or self._shared_stretches(other)
        # A log that was tallied in format 1 has no sample.
        sample = np.append(self.sample, other.sample) & _VALUES
        earned = _frequencies(sample)[sample % 2 == 1]
        least = (1 + earned.mean()) / 2 if len(earned) else _AGREEING
        is_shown = self.has_ids and other.has_ids and found >= max(least * compared, _FEWEST)
        return found / compared if is_shown else 0.0

    def holds(self, other: "Fingerprint") -> bool:
        """Whether it is shown to have the other's requests, if perhaps with later rewards."""
        nearly = 1 - _MATERIAL
        return self.requests >= nearly * other.requests > 0 and self.overlap(other) >= nearly

    def _shared_stretches(self, other: "Fingerprint") -> float:
        ours, theirs = _comparable(self.stretches, other.stretches)
        share = len(np.intersect1d(ours, theirs)) / max(min(len(ours), len(theirs)), 1)
        # A pattern that repeats within a log is no sign.
        repeats = any(len(np.unique(each)) < _AGREEING * len(each) for each in (ours, theirs))
        return 0.0 if repeats or share < _MATERIAL else share

    def _overlap_of_samples(self, other: "Fingerprint", found: int, compared: int) -> float:
        """`found` of `compared` rewarded requests are in both."""
        ours, theirs = _comparable(self.sample, other.sample)
        keys = ours & ~_VALUES, theirs & ~_VALUES
        _, left, right = np.intersect1d(*keys, return_indices=True)
        share = len(left) / max(min(len(ours), len(theirs)), 1)
        # Keys that recur within a log recur between logs too, and about as often.
        repeats = sum(len(each) - len(np.unique(each)) for each in keys)
        if share < _MATERIAL or len(left) < 10 * repeats:
            return 0.0
        a, b = ours[left], theirs[right]
        agree, earned, expected = a == b, (a | b) % 2 == 1, share * compared
        if agree.mean() < _AGREEING:
            return 0.0
        # Different requests may be alike in all but their rewards. Then the rewarded ones mostly
        # differ, in the sample or beyond it, or each log has rewards that the other lacks.
        if 2 * agree[earned].sum() < earned.sum() or 4 * (found + 1) < expected:
            return 0.0
        if min((a % 2 > b % 2).mean(), (a % 2 < b % 2).mean()) > _MATERIAL / 2:
            return 0.0
        by_values = _evidence(agree, _frequencies(np.append(ours, theirs) & _VALUES)[left])
        rate = max((each.rewards + 1) / (each.requests + 1) for each in (self, other))
        by_rewards = _evidence(np.arange(max(found, round(expected))) < found, rate)
        return share if max(by_values, by_rewards) > _DECISIVE else 0.0


def _evidence(agree: np.ndarray, chances: Floats | float) -> float:
    """For the same requests, against different ones that agree with these chances."""
    return float(np.log(_AGREEING * agree / chances + 1 - _AGREEING).sum())


def _frequencies(values: Keys) -> Floats:
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(counts[which] / max(len(values), 1))


def _stretches(values: Keys, earned: Mask) -> Keys:
    changes = np.flatnonzero(earned[1:] != earned[:-1])
    hashes = mix(values[changes[1:]] + np.diff(changes).astype(np.uint64))
    if len(hashes) < _CHANGES:
        return hashes[:0]
    powers = np.full(_CHANGES, GOLDEN, np.uint64).cumprod()
    return mix(np.correlate(hashes, powers))


def _lowest(hashes: Keys) -> Keys:
    return np.sort(hashes)[:_SAMPLED].copy()


def _comparable(ours: Keys, theirs: Keys) -> tuple[Keys, Keys]:
    """Two samples, as far as both are complete."""
    end = min(each[-1] if len(each) == _SAMPLED else ~np.uint64(0) for each in (ours, theirs))
    return ours[ours <= end], theirs[theirs <= end]


@np.errstate(over="ignore", under="ignore")
def _hashed(batch: Batch, skipped: set[str]) -> Keys:
    """Each request's values. Numbers count at single precision, which any format keeps."""
    item, cells = batch.roles.item, np.zeros(batch.index.shape, np.uint64, order="F")
    for name in sorted(set(batch.rows.columns) - skipped):
        column = batch.rows.get_column(name)
        cells *= GOLDEN
        if column.dtype.is_float():
            singles = batch.arranged(column.to_numpy()).astype(np.float32) + np.float32(0)
            cells += np.where(np.isnan(singles), np.uint32(1), singles.view(np.uint32))
        elif item and name == item.key:
            cells += stable_hash(batch.cells(item)).reshape(cells.shape)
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
