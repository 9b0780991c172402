"""Policies in full: distributions over the slates that lists of candidates can make.

The ranking kernels are imported where they are used, as they load a compiler.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from slatecast.arrays import Floats, Ints, Keys
from slatecast.data.batch import MOST_SLOTS
from slatecast.data.grouping import offsets_of, spans
from slatecast.data.keys import uniforms
from slatecast.data.lists import Ragged
from slatecast.policies.rankings.prefixes import log_prefixes

#: A candidate whose log-odds are this far behind another's has no chance in float64.
NEVER = 746.0


@dataclass(frozen=True)
class Distribution(ABC):
    """`shown`, `source` and `places` are as in `Candidates`."""

    lists: Ragged
    source: Ints
    places: Ints
    #: Log-odds of each candidate, all finite.
    logits: Floats
    #: The chance of a uniform draw.
    epsilon: float
    #: Names these logits, so that work on shared lists is done once.
    key: object

    @abstractmethod
    def chance(self, candidates: Ints, places: Ints) -> Floats:
        """The chance that each candidate is shown in its place."""

    @abstractmethod
    def log_prefix(self, shown: Ints) -> Floats: ...

    @abstractmethod
    def draw(self, keys: Keys, seed: int, draws: int) -> Ints:
        """Slates, as candidates by [request, draw, slot]. Each request's depend on its key."""

    @abstractmethod
    def beyond(self, logger: Self) -> Floats:
        """For each request, the chance of a slate that `logger` can never show."""

    def marginal(self, shown: Ints) -> Floats:
        return self.chance(shown, self.places)

    def _explored(self, chances: Floats, sizes: Ints) -> Floats:
        return (1 - self.epsilon) * chances + self.epsilon / sizes if self.epsilon else chances


class Independent(Distribution):
    """Each slot picks from its own list."""

    @property
    def probabilities(self) -> Floats:
        def compute() -> Floats:
            lists = self.lists
            odds = np.exp(self.logits - lists.spread(lists.maxima(self.logits)))
            return self._explored(odds / lists.spread(lists.sums(odds)), lists.sizes[lists.owner])

        return self.lists.once((self.key, "probabilities"), compute)

    def chance(self, candidates: Ints, places: Ints) -> Floats:
        return self.probabilities[candidates]

    def log_prefix(self, shown: Ints) -> Floats:
        return np.cumsum(np.log(self.probabilities[shown]), axis=1)

    def draw(self, keys: Keys, seed: int, draws: int) -> Ints:
        from slatecast.policies.rankings.sampler import draw

        size, length = self.source.shape
        numbers = _stratified(keys, seed, length, draws).reshape(size * length, draws, 1)
        logs = np.log(self.probabilities).clip(min=-2 * NEVER)
        picks = draw(logs, self.lists.offsets, self.source.ravel(), 1, numbers)
        return picks.reshape(size, length, draws).transpose(0, 2, 1)

    def beyond(self, logger: Self) -> Floats:
        if logger.epsilon:
            return np.zeros(len(self.source))
        outside = self.lists.sums(self.probabilities * (logger.probabilities == 0))
        return np.asarray(1 - (1 - outside[self.source]).prod(axis=1))


class Ranking(Distribution):
    """Plackett–Luce: slot after slot, a softmax over what is left. Or, by chance, a shuffle."""

    @property
    def depth(self) -> int:
        return int(self.places.max()) + 1

    @property
    def sizes(self) -> Ints:
        """The number of candidates of each request, as a column."""
        return self.lists.sizes[self.source[:, :1]]

    @cached_property
    def spread(self) -> float:
        return float(np.ptp(self.logits))

    def slot_marginals(self) -> Floats:
        """The chance of every candidate in every place, as [candidate, place]."""
        from slatecast.policies.rankings.marginals import slot_marginals

        lists, deepest = self.lists, depth_for(self.lists, self.places)

        def compute() -> Floats:
            table = np.zeros((len(self.logits), deepest))
            # Where requests skip slots, a list may be shorter than another request's slate.
            depths = np.minimum(lists.sizes, deepest)
            for depth in np.unique(depths):
                rows, offsets = (
                    depths[lists.owner] == depth,
                    offsets_of(lists.sizes[depths == depth]),
                )
                table[rows, :depth] = slot_marginals(self.logits[rows], offsets, int(depth))
            return self._explored(table, lists.sizes[lists.owner, None])

        return lists.once((self.key, "marginals", deepest), compute)[:, : self.depth]

    def chance(self, candidates: Ints, places: Ints) -> Floats:
        return self.slot_marginals()[candidates, places]

    def marginal(self, shown: Ints) -> Floats:
        if self.lists.shared or self.depth > shown.shape[1]:
            return self.chance(shown, self.places)
        return self.marginal_and_inclusion(shown)[0]

    def marginal_and_inclusion(self, shown: Ints) -> tuple[Floats, Floats]:
        """The chance of each shown item in its slot, and anywhere in a slate without gaps."""
        from slatecast.policies.rankings.marginals import shown_marginals_and_inclusions

        offsets, lists = self.lists.offsets, self.source[:, 0]
        placed, included = shown_marginals_and_inclusions(self.logits, offsets, lists, shown)
        length, sizes = shown.shape[1], self.sizes
        return self._explored(placed, sizes), self._explored(included / length, sizes) * length

    def log_prefix(self, shown: Ints) -> Floats:
        logs = log_prefixes(self.logits, self.lists.offsets, self.source[:, 0], shown)
        if not self.epsilon:
            return logs
        shuffled = -np.cumsum(np.log(self.sizes - np.arange(shown.shape[1])), axis=1)
        ranked = np.log1p(-self.epsilon) + logs
        return np.asarray(np.logaddexp(ranked, np.log(self.epsilon) + shuffled))

    def draw(self, keys: Keys, seed: int, draws: int) -> Ints:
        from slatecast.policies.rankings.sampler import draw

        slates = np.empty((len(keys), draws, self.places.shape[1]), dtype=np.int64)
        depths = self.places[:, -1] + 1
        for depth in np.unique(depths).tolist():
            some = depths == depth
            numbers = _stratified(keys[some], seed, depth + 1, draws).transpose(0, 2, 1)
            arguments = self.lists.offsets, self.source[some, 0], depth, numbers[..., 1:]
            picks = draw(self.logits, *arguments)
            if self.epsilon:
                shuffles = draw(np.zeros_like(self.logits), *arguments)
                picks = np.where(numbers[..., :1] < self.epsilon, shuffles, picks)
            slates[some] = np.take_along_axis(picks, self.places[some, None, :], axis=2)
        return slates

    def beyond(self, logger: Self) -> Floats:
        outside = np.zeros(len(self.source))
        if logger.epsilon or logger.spread < NEVER:
            return outside
        depths = self.places[:, -1] + 1
        for depth in np.unique(depths).tolist():
            inside = (1 - self.epsilon) * _keeps_tiers(
                self.lists, logger.logits, self.logits, depth
            )
            if self.epsilon:
                flat = np.zeros_like(self.logits)
                inside += self.epsilon * _keeps_tiers(self.lists, logger.logits, flat, depth)
            outside[depths == depth] = 1 - inside[self.source[depths == depth, 0]]
        return outside


def depth_for(lists: Ragged, places: Ints) -> int:
    """How many slots to work out. Shared lists keep their work, so few depths must serve all."""
    depth = int(places.max()) + 1
    return max(depth, min(1 << (depth - 1).bit_length(), MOST_SLOTS)) if lists.shared else depth


def _stratified(keys: Keys, seed: int, steps: int, draws: int) -> Floats:
    """A Latin hypercube, by [request, step, draw]: each step's draws cover [0, 1) evenly."""
    numbers = uniforms(keys, seed, steps * 2 * draws).reshape(len(keys), steps, 2, draws)
    spaced = (numbers[:, :, 0].argsort(axis=2) + numbers[:, :, 1]) / draws
    return np.minimum(spaced, np.nextafter(1, 0))


def _keeps_tiers(lists: Ragged, logger: Floats, logits: Floats, depth: int) -> Floats:
    """For each list, the chance that a ranking by `logits` is one that `logger` can show.

    The logger's candidates fall into tiers, each of which it uses up before the next. A ranking
    does the same when, in every tier, all that lies below (merged into one item) comes too late.
    """
    from slatecast.policies.rankings.marginals import slot_marginals

    order = np.lexsort((-logger, lists.owner))
    logits = logits[order]
    breaks = np.flatnonzero(-np.diff(logger[order]) >= NEVER) + 1
    edges = np.union1d(lists.offsets, breaks)
    starts, ends, owners = edges[:-1], edges[1:], lists.owner[edges[:-1]]
    slots = np.minimum(ends - starts, lists.offsets[owners] + depth - starts)
    below = lists.offsets[owners + 1] - ends
    inside = np.ones(len(lists.sizes))
    for count in np.unique(slots[(slots > 0) & (below > 0)]).tolist():
        tiers = (slots == count) & (below > 0)
        rest = Ragged(offsets_of(below[tiers]), shared=False)
        sizes = (ends - starts)[tiers] + 1
        offsets, merged = offsets_of(sizes), logits[spans(starts[tiers], sizes)]
        merged[offsets[1:] - 1] = rest.log_sum_exp(logits[spans(ends[tiers], below[tiers])])
        early = slot_marginals(merged, offsets, count)[offsets[1:] - 1].sum(axis=1)
        np.multiply.at(inside, owners[tiers], (1 - early).clip(0, 1))
    return inside
