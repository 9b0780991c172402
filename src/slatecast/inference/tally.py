"""The tally: sums of terms, in buckets that each hold whole users. Tallies merge by addition."""

from dataclasses import dataclass, field

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.data.fields import Field
from slatecast.data.profile import Profile
from slatecast.errors import InputError
from slatecast.estimators.plan import Plan
from slatecast.estimators.terms import Layout, Term, View

BUCKETS = 1_024
MOST_GROUPS = 1_000

#: A policy, or None for a term that all share, and a term's name.
Key = tuple[str | None, str]


@dataclass
class Tally:
    profile: Profile
    #: For each term, its sums by group. A term without groups has the one group "".
    sums: dict[Key, dict[str, Floats]] = field(default_factory=dict)

    @classmethod
    def of(cls, plan: Plan, batch: Batch) -> "Tally":
        tally = cls(Profile.of(batch))
        buckets = (batch.clusters % np.uint64(BUCKETS)).astype(np.int64)
        # A policy may give a shown item no chance, and a weight may overflow: results say so.
        with np.errstate(all="ignore"):
            for policy, term, view in plan.terms(batch, tally.profile):
                tally.sums[policy, term.name] = _add_up(term, view, buckets)
        return tally

    def merge(self, other: "Tally") -> "Tally":
        self.profile += other.profile
        for key, groups in other.sums.items():
            ours = self.sums.setdefault(key, {})
            for group, sums in groups.items():
                ours[group] = _padded_sum(ours[group], sums) if group in ours else sums
            _check_groups(len(ours))
        return self


def _add_up(term: Term, view: View, buckets: Ints) -> dict[str, Floats]:
    values = view[term]
    if term.layout is Layout.POOLED:
        return {"": values}
    if term.layout is Layout.BY_SLOT:
        return {"": np.stack([_by_bucket(buckets, slot, BUCKETS) for slot in values.T])}
    if term.per_item:
        values = values.sum(axis=1)
    if (group := term.group) is None:
        return {"": _by_bucket(buckets, values, BUCKETS)}
    labels, codes = view.once(group, lambda: _groups(view.batch, group))
    sums = _by_bucket(codes * BUCKETS + buckets, values, len(labels) * BUCKETS)
    return dict(zip(labels, sums.reshape(-1, BUCKETS), strict=True))


def _by_bucket(buckets: Ints, values: Floats, count: int) -> Floats:
    sums = np.zeros(count)
    np.add.at(sums, buckets, values)
    return sums


def _groups(batch: Batch, group: Field) -> tuple[list[str], Ints]:
    values = batch.per_request(group).cast(str).fill_null("")
    labels = values.unique()
    _check_groups(len(labels))
    codes = values.replace_strict(labels, np.arange(len(labels)))
    return labels.to_list(), codes.to_numpy().astype(np.int64)


def _check_groups(count: int) -> None:
    if count > MOST_GROUPS:
        raise InputError(
            f"A column that groups requests has more than {MOST_GROUPS:,} values, the limit.\n"
            "Group by a coarser column."
        )


def _padded_sum(a: Floats, b: Floats) -> Floats:
    """Shorter slates add nothing to the slots that they lack."""
    if a.shape == b.shape:
        with np.errstate(all="ignore"):
            return a + b
    total = np.zeros(np.maximum(a.shape, b.shape))
    for part in (a, b):
        total[tuple(map(slice, part.shape))] += part
    return total
