"""Rankings that sort by a score, break ties at random, and may then be perturbed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.data.grouping.runs import spans
from slatecast.data.lists import Ragged
from slatecast.policies.distribution import Odds, Ranking, depth_for, stratified
from slatecast.policies.perturbations import UNPERTURBED, Perturbation, Tie
from slatecast.policies.rules import top

# Keep a slate's sets of random numbers apart.
_RANKS, _TIES = 0x5A17, 0x71E5
_LARGEST = float(np.finfo(float).max)


@dataclass(frozen=True)
class Order:
    """Lists from their best candidate to their worst. A position is a list's offset plus a rank."""

    #: The candidate at each position.
    candidates: Ints
    #: The positions where ties start, and the end. None if no two scores of a list are equal.
    edges: Ints | None
    #: How many candidates of each list may be shown.
    sizes: Ints

    @classmethod
    def of(cls, scores: Floats, lists: Ragged, masks: bool) -> "Order":
        never = scores == -np.inf
        sizes = (
            lists.sizes - np.add.reduceat(never, lists.offsets[:-1])
            if masks and never.any()
            else lists.sizes
        )
        for is_exact in (False, True):
            falling = scores.take(candidates := _sorted(scores, lists, is_exact))
            starts = np.append(True, falling[1:] < falling[:-1]) | (masks and falling == -np.inf)
            starts[lists.offsets[:-1]] = True
            if starts.all():
                return cls(candidates, None, sizes)
        return cls(candidates, np.flatnonzero(np.append(starts, True)), sizes)

    @cached_property
    def positions(self) -> Ints:
        """Of each candidate."""
        positions = np.empty_like(self.candidates)
        positions[self.candidates] = np.arange(len(positions))
        return positions

    def ties(self, positions: Ints) -> tuple[Ints, Ints]:
        """The first position of the tie at each of these, and its number of candidates."""
        if self.edges is None:
            return positions, np.ones_like(positions)
        tie = self._tie[positions]
        return self.edges[tie], self.edges[tie + 1] - self.edges[tie]

    def ranks(self, candidates: Ints, lists: Ragged) -> tuple[Ints, Ints, Ints]:
        """The first rank that each may have, the end of those that are shown, and their number."""
        cells = candidates.T  # arrays that are slot-major stay so
        owner, (start, count) = lists.owner.take(cells), self.ties(self.positions.take(cells))
        first = start - lists.offsets.take(owner)
        return first.T, (first + count * (first < self.sizes.take(owner))).T, count.T

    @cached_property
    def _tie(self) -> Ints:
        assert self.edges is not None
        return np.arange(len(self.edges) - 1).repeat(np.diff(self.edges))


@dataclass(frozen=True)
class SortedRanking(Ranking):
    scores: Floats
    #: Whether a score of -inf means never.
    masks: bool
    perturbation: Perturbation

    @cached_property
    def order(self) -> Order:
        """Most batches of a long log only have their scores checked, and are never sorted."""
        return self.lists.once(
            (self.key, Order), lambda: Order.of(self.scores, self.lists, self.masks)
        )

    @cached_property
    def is_fixed(self) -> bool:
        if self.perturbation is not UNPERTURBED:
            return False
        order = self.order
        return order.edges is None or bool((order.ties(self._offsets + self.places)[1] == 1).all())

    def as_odds(self) -> Odds | None:
        if self.perturbation is not UNPERTURBED:
            return None
        lists, depth = self.lists, depth_for(self.lists, self.places)

        def logits() -> Floats:
            return top().logits(self.scores.clip(min=np.finfo(float).min), lists, depth)

        return Odds(lists.once((self.key, "logits", depth), logits))

    def chance(self, candidates: Ints, places: Ints) -> Floats:
        if self.perturbation is not UNPERTURBED:
            return super().chance(candidates, places)
        first, end, count = self.order.ranks(candidates, self.lists)
        return np.asarray(((first <= places) & (places < end)) / count)

    def exposure(self, candidates: Ints, attention: Floats) -> Floats:
        if self.perturbation is not UNPERTURBED:
            return super().exposure(candidates, attention)
        if attention.ndim == 1 and candidates.size > len(self.scores):
            table = self.lists.once(
                (self.key, attention.tobytes()),
                lambda: self.exposure(np.arange(len(self.scores)), attention),
            )
            return table.take(candidates.T).T
        first, end, count = self.order.ranks(candidates, self.lists)
        above = np.cumulative_sum(attention, axis=-1, include_initial=True)
        rows = np.arange(len(above))[:, None] * (self.depth + 1) if above.ndim > 1 else 0
        low, high = (above.take(rows + np.minimum(each, self.depth)) for each in (first, end))
        return np.asarray((high - low) / count)

    def marginals_to(self, depth: int) -> Floats:
        order, offsets = self.order, self.lists.offsets[:-1]
        table = np.zeros((len(self.scores), depth))
        for place in range(depth):
            for source in self.perturbation.sources(place, self.depth, order.sizes):
                chance, first, count = (np.broadcast_to(each, offsets.shape) for each in source)
                used = (chance > 0) & (place < order.sizes)
                positions = spans((offsets + first)[used], count[used])
                self._add(
                    table[:, place], positions, (chance[used] / count[used]).repeat(count[used])
                )
        return table

    def _add(self, column: Floats, positions: Ints, chances: Floats) -> None:
        """Share the chances of these rising positions among the candidates that tie for them."""
        if self.order.edges is not None and len(positions):
            starts, counts = self.order.ties(positions)
            firsts = np.flatnonzero(np.diff(starts, prepend=-1))
            starts, counts = starts[firsts], counts[firsts]
            chances = (np.add.reduceat(chances, firsts) / counts).repeat(counts)
            positions = spans(starts, counts)
        column[self.order.candidates[positions]] += chances

    def log_prefix(self, shown: Ints) -> Floats:
        if self.is_fixed and self.depth == shown.shape[1]:  # several times faster
            is_same = np.logical_and.accumulate((self._slates == shown).T, axis=0)
            return np.where(
                is_same & (self.order.sizes[self.source.T] > self.places.T), 0.0, -np.inf
            ).T
        starts, counts = self.order.ties(self.order.positions[shown.T])
        ranks, earlier = starts - self._offsets.T, _earlier(starts, counts)
        ties = [*map(Tie, ranks, ranks + counts, earlier)]
        chances = [*self.perturbation.conditionals(ties, self.order.sizes[self.source[:, 0]])]
        with np.errstate(divide="ignore"):
            return np.log(chances).cumsum(axis=0).T

    def draw(self, keys: Keys, seed: int, draws: int) -> Ints:
        order, offsets, depth = self.order, self._offsets, self.depth
        if self.is_fixed:
            return self._slates[:, None].repeat(draws, axis=1)

        def uniforms(stream: int, steps: int) -> Floats:
            return stratified(keys, seed ^ stream, steps, draws).transpose(1, 0, 2)

        # By [place, request, draw].
        firsts, counts = np.empty((2, depth, len(keys), draws), dtype=np.int64)
        ranges = self.perturbation.choose(
            [*uniforms(0, depth + 1)], order.sizes[self.source[:, :1]]
        )
        for place, (first, count) in enumerate(ranges):
            firsts[place], counts[place] = first, count
        positions = offsets + firsts
        if (counts > 1).any():
            positions = _without_repeats(positions, counts, uniforms(_RANKS, depth))
        # Where requests skip slots, a list may end above the deepest place.
        starts, counts = order.ties(positions.clip(max=len(self.scores) - 1))
        if (counts > 1).any():
            starts = _without_repeats(starts, counts, uniforms(_TIES, depth))
        slates = np.take_along_axis(starts.transpose(1, 2, 0), self.places[:, None], axis=2)
        return order.candidates[slates]

    @cached_property
    def _slates(self) -> Ints:
        """Those of the plain sort."""
        return self.order.candidates.take((self._offsets + self.places).T).T

    @cached_property
    def _offsets(self) -> Ints:
        """Of each request's list, as a column."""
        return self.lists.offsets[self.source[:, :1]]


def ranks_within(depth: int, scores: Floats, lists: Ragged, candidates: Ints) -> Ints:
    """How many of its list score above each candidate, up to `depth`, which a blank has too."""
    best = np.full((depth, len(lists.sizes)), np.inf)
    for members, keys, _ in _padded(scores, lists):
        keys.partition(min(depth, keys.shape[1]) - 1, axis=1)
        best[: keys.shape[1], members] = keys[:, :depth].T
    own = scores[candidates]
    above = (best.take(lists.owner[candidates], axis=1) < -own).sum(axis=0, dtype=np.int16)
    return np.where(own > -np.inf, above, depth)


def _sorted(scores: Floats, lists: Ragged, is_exact: bool) -> Ints:
    """Unless it `is_exact`, scores that all but tie may come in any order.

    Their last bits then carry their places, as sorting values takes half the time of `argsort`.
    """
    order = np.empty(len(scores), dtype=np.int64)
    for members, keys, real in _padded(scores, lists):
        if is_exact:
            ranked = keys.argsort(axis=1, stable=True)
        else:
            ranked, low = keys.view(np.int64), (1 << keys.shape[1].bit_length()) - 1
            ranked[:] = ranked & ~low | np.arange(keys.shape[1])
            keys.sort(axis=1)
            ranked &= low
        ranked += (starts := lists.offsets[members])[:, None]
        if real is None:
            return ranked.ravel()
        order[spans(starts, lists.sizes[members])] = ranked[real]
    return order


def _padded(scores: Floats, lists: Ragged) -> Iterator[tuple[Ints, Floats, Mask | None]]:
    """Lists of like size as a matrix of rising keys, whose rows sort many times faster than pairs.

    Each comes with the numbers of its lists, and its real cells, unless it has all the lists.
    """
    keys = np.negative(scores).clip(-_LARGEST, _LARGEST)
    if np.ptp(lists.sizes) == 0:
        yield np.arange(len(lists.sizes)), keys.reshape(len(lists.sizes), -1), None
        return
    classes = np.frexp(lists.sizes)[1]
    for each in np.unique(classes):
        sizes = lists.sizes[members := np.flatnonzero(classes == each)]
        padded = np.full((real := np.arange(sizes.max()) < sizes[:, None]).shape, _LARGEST)
        padded[real] = keys[spans(lists.offsets[members], sizes)]
        yield members, padded, real


def _earlier(starts: Ints, counts: Ints) -> Ints:
    """How many places above each one draw from its range. The first axis is the places."""
    earlier = np.zeros_like(starts)
    for place in range(1, len(starts)):
        if (counts[place] > 1).any():
            earlier[place] = (starts[:place] == starts[place]).sum(axis=0)
    return earlier


def _without_repeats(starts: Ints, counts: Ints, uniforms: Floats) -> Ints:
    """Each place takes an unused number from its range. Two ranges are the same or apart."""
    picks = starts + (uniforms * (counts - _earlier(starts, counts))).astype(np.int64)
    for place in reversed(range(len(picks) - 1)):
        below = picks[place + 1 :]
        below += (starts[place + 1 :] == starts[place]) & (below >= picks[place])
    return picks
