"""Rankings that sort by a score, break ties at random, and may then be perturbed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slatecast.arrays import Floats, Ints, Keys
from slatecast.data.grouping import spans
from slatecast.data.lists import Ragged
from slatecast.policies.distribution import Odds, Ranking, depth_for, stratified
from slatecast.policies.perturbations import UNPERTURBED, Perturbation, Tie
from slatecast.policies.rules import top

# Keep a slate's sets of random numbers apart.
_RANKS, _TIES = 0x5A17, 0x71E5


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
        candidates = _sorted(scores, lists, stable=False)
        falling = scores[candidates]
        never = (falling == -np.inf) & masks
        starts = np.append(True, falling[1:] != falling[:-1]) | never
        starts[lists.offsets[:-1]] = True
        sizes = lists.sizes - np.bincount(lists.owner[never], minlength=len(lists.sizes))
        if starts.all():
            return cls(candidates, None, sizes)
        # The faster sort leaves ties in an order that differs between processors.
        return cls(
            _sorted(scores, lists, stable=True), np.flatnonzero(np.append(starts, True)), sizes
        )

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
        owner, (start, count) = lists.owner[candidates], self.ties(self.positions[candidates])
        first = start - lists.offsets[owner]
        return first, first + count * (first < self.sizes[owner]), count

    @cached_property
    def _tie(self) -> Ints:
        assert self.edges is not None
        return np.arange(len(self.edges) - 1).repeat(np.diff(self.edges))


@dataclass(frozen=True)
class SortedRanking(Ranking):
    scores: Floats
    order: Order
    perturbation: Perturbation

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
            return self.exposure(np.arange(len(self.scores)), attention)[candidates]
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
        starts, counts = self.order.ties(self.order.positions[shown.T])
        ranks, earlier = starts - self._offsets.T, _earlier(starts, counts)
        ties = [*map(Tie, ranks, ranks + counts, earlier)]
        chances = [*self.perturbation.conditionals(ties, self.order.sizes[self.source[:, 0]])]
        with np.errstate(divide="ignore"):
            return np.log(chances).cumsum(axis=0).T

    def draw(self, keys: Keys, seed: int, draws: int) -> Ints:
        order, offsets, depth = self.order, self._offsets, self.depth
        if self.is_fixed:
            return order.candidates.take(offsets + self.places)[:, None].repeat(draws, axis=1)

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
    def _offsets(self) -> Ints:
        """Of each request's list, as a column."""
        return self.lists.offsets[self.source[:, :1]]


def _sorted(scores: Floats, lists: Ragged, stable: bool) -> Ints:
    """Lists of like size are padded into a matrix, whose rows sort many times faster than keys."""
    order, keys = np.empty(len(scores), dtype=np.int64), (-scores).clip(max=np.finfo(float).max)
    if np.ptp(lists.sizes) == 0:
        ranked = keys.reshape(len(lists.sizes), -1).argsort(axis=1, stable=stable)
        return np.asarray(ranked + lists.offsets[:-1, None]).ravel()
    classes = np.frexp(lists.sizes)[1]
    for each in np.unique(classes):
        starts, sizes = lists.offsets[:-1][classes == each], lists.sizes[classes == each]
        real, entries = np.arange(sizes.max()) < sizes[:, None], spans(starts, sizes)
        padded = np.full(real.shape, np.inf)
        padded[real] = keys[entries]
        order[entries] = (padded.argsort(axis=1, stable=stable) + starts[:, None])[real]
    return order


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
