"""The tally: sums of terms, in buckets that each hold whole users. Tallies merge by addition."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.data.fields import Field
from slatecast.data.profile import Profile
from slatecast.errors import InputError
from slatecast.estimators.plan import Plan
from slatecast.estimators.sizes import SlotMoments
from slatecast.estimators.terms import SHOWN, Layout, Term, View, by_slot

BUCKETS = 1_024
#: Fewer, so that eight segments take the memory of one log.
SEGMENT_BUCKETS = 128
MOST_GROUPS = 1_000
MOST_SEGMENTS = 50
#: Segments times policies, and slots times policies.
MOST_PART_ESTIMATES = 5_000

#: A policy, or None for a term that all share, and a term's name.
Key = tuple[str | None, str]
#: For each term, its sums by group. A term without groups has the one group "".
Sums = dict[Key, dict[str, Floats]]


@dataclass
class Tally:
    profile: Profile
    sums: Sums = field(default_factory=dict)
    #: By column and then by value. They leave out pooled terms, but for `SlotMoments`.
    segments: dict[str, dict[str, Sums]] = field(default_factory=dict)
    most_segments: int = MOST_SEGMENTS
    #: How many requests each stands for, on average, in a log that was thinned. Sums are weighted
    #: relative to this, so that requests still count as logged.
    stands_for: float = 1.0
    #: How many rows an estimated logger was fitted to. 0 if the logger is not estimated.
    logger_rows: int = 0

    @classmethod
    def of(cls, plan: Plan, batch: Batch, view: View | None = None) -> "Tally":
        """A caller that wants some terms for itself passes the `view` that computes them."""
        view = view or plan.view(batch)
        _check_slots(len(plan.slot_questions), batch.length)
        estimates = len(plan.policies) * max(len(plan.segments), 1)
        most = min(MOST_SEGMENTS, MOST_PART_ESTIMATES // estimates)
        tally = cls(view.once(Profile, partial(Profile.of, batch)), most_segments=most)
        buckets = (batch.clusters % np.uint64(BUCKETS)).astype(np.int64)
        splits = []
        for column in plan.segments:
            labels, codes = _groups(batch, column, most)
            parts = tally.segments[column.text] = {label: {} for label in labels}
            splits.append((parts, codes * SEGMENT_BUCKETS + buckets % SEGMENT_BUCKETS))
        # A policy may give a shown item no chance, and a weight may overflow: results say so.
        with np.errstate(all="ignore"):
            for policy, term in plan.terms(view, tally.profile):
                key = policy, term.name
                tally.sums[key] = add_up(term, view, buckets, BUCKETS)
                for parts, cells in splits if term.layout is not Layout.POOLED else ():
                    groups = add_up(term, view, cells, len(parts) * SEGMENT_BUCKETS)
                    for i, part in enumerate(parts.values()):
                        own = slice(i * SEGMENT_BUCKETS, (i + 1) * SEGMENT_BUCKETS)
                        part[key] = {group: sums[..., own] for group, sums in groups.items()}
                for parts, cells in splits if isinstance(term, SlotMoments) else ():
                    moments = _moments(term, view, cells // SEGMENT_BUCKETS, len(parts))
                    for i, part in enumerate(parts.values()):
                        part[key] = {"": moments[..., i : i + 1]}
        return tally

    @np.errstate(all="ignore")
    def merge(self, other: "Tally") -> "Tally":
        if other.stands_for != self.stands_for:
            both = self, other
            whole = sum(each.stands_for * each.profile.requests for each in both)
            mean = whole / (self.profile.requests + other.profile.requests)
            for each in both:
                each._change(partial(np.multiply, each.stands_for / mean))
                each.stands_for = mean
        self.profile += other.profile
        self.logger_rows = max(self.logger_rows, other.logger_rows)
        _merge(self.sums, other.sums)
        for column, parts in other.segments.items():
            for label, sums in parts.items():
                _merge(self.segments[column].setdefault(label, {}), sums)
            _check_groups(column, len(self.segments[column]), self.most_segments)
        return self

    def shuffle(self, seed: int) -> None:
        """Put the buckets in a random order. Alone, the tally then gives the same intervals."""
        rng = np.random.default_rng(seed)
        orders = {count: rng.permutation(count) for count in (BUCKETS, SEGMENT_BUCKETS)}
        # No pooled term has a last axis of either length.
        self._change(lambda sums: sums[..., orders.get(sums.shape[-1], slice(None))])

    def _change(self, change: Callable[[Floats], Floats]) -> None:
        segments = (sums for column in self.segments.values() for sums in column.values())
        for groups in (groups for sums in (self.sums, *segments) for groups in sums.values()):
            groups.update({group: change(values) for group, values in groups.items()})

    def segment(self, column: str, label: str) -> Sums:
        """One segment's sums, with every slot and bin that the whole log has."""
        return {
            key: {
                group: _padded(sums, (*self.sums[key][group].shape[:-1], SEGMENT_BUCKETS))
                for group, sums in groups.items()
            }
            for key, groups in self.segments[column][label].items()
        }


def add_up(term: Term, view: View, cells: Ints, count: int) -> dict[str, Floats]:
    """`cells` says in which of `count` sums each request belongs."""
    if term.layout is Layout.POOLED:
        return {"": view[term]}
    if term.layout is Layout.BY_SLOT:
        sums = np.zeros((view[term].shape[1], count))
        for slot, values in zip(sums, view[term].T, strict=True):
            np.add.at(slot, cells, values)
        return {"": sums}
    if (bins := term.bins) is not None:

        def spread() -> tuple[Ints, int]:
            numbers = view[bins].astype(np.int64, copy=False).T
            return (numbers * count + cells).ravel(), int(numbers.max()) + 1

        places, rows = view.once((bins.name, id(cells)), spread, bins.personal)
        return {"": _scatter(places, view[term].T.ravel(), rows * count).reshape(rows, count)}
    if (group := term.group) is None:
        return {"": _scatter(cells, view.total(term), count)}
    labels, codes = view.once(group, lambda: _groups(view.batch, group, MOST_GROUPS))
    sums = _scatter(codes * count + cells, view.total(term), len(labels) * count)
    return dict(zip(labels, sums.reshape(-1, count), strict=True))


def _moments(term: Term, view: View, cells: Ints, count: int) -> Floats:
    assert isinstance(term, SlotMoments)
    powers = SHOWN, term.weight, term.weight * term.weight
    return np.array([add_up(by_slot(power), view, cells, count)[""] for power in powers])


def _scatter(cells: Ints, values: Floats, count: int) -> Floats:
    sums = np.zeros(count)
    np.add.at(sums, cells, values)
    return sums


def _groups(batch: Batch, group: Field, most: int) -> tuple[list[str], Ints]:
    values = batch.per_request(group).cast(str).fill_null("")
    labels = values.unique()
    _check_groups(group.text, len(labels), most)
    codes = values.replace_strict(labels, np.arange(len(labels)))
    return labels.to_list(), codes.to_numpy().astype(np.int64)


def _check_slots(policies: int, slots: int) -> None:
    if policies * slots > MOST_PART_ESTIMATES:
        raise InputError(
            f"--by-slot gives at most {MOST_PART_ESTIMATES:,} estimates, and {policies:,} policies "
            f"in {slots:,} slots need {policies * slots:,}.\n"
            f"Evaluate {MOST_PART_ESTIMATES // slots:,} policies at a time, or leave out --by-slot."
        )


def _check_groups(column: str | None, count: int, most: int) -> None:
    if count > most:
        named = "A column that groups requests" if column is None else f"The column {column!r}"
        raise InputError(
            f"{named} has more than {most:,} values, the limit for this job.\n"
            "Group by a coarser column."
        )


def _merge(ours: Sums, theirs: Sums) -> None:
    for key, groups in theirs.items():
        kept = ours.setdefault(key, {})
        for group, sums in groups.items():
            if (old := kept.get(group)) is None:
                kept[group] = sums
            elif old.shape == sums.shape:
                kept[group] = old + sums
            else:
                shape = tuple(map(max, old.shape, sums.shape))
                kept[group] = _padded(old, shape) + _padded(sums, shape)
        _check_groups(None, len(kept), MOST_GROUPS)


def _padded(sums: Floats, shape: tuple[int, ...]) -> Floats:
    """Shorter slates add nothing to the slots that they lack."""
    whole = np.zeros(shape)
    whole[tuple(map(slice, sums.shape))] = sums
    return whole
