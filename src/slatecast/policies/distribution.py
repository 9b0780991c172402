"""Policies in full: distributions over the slates that lists of candidates can make.

The ranking kernels are imported where they are used, as they load a compiler.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.data.grouping.stream import MOST_SLOTS
from slatecast.data.keys import uniforms
from slatecast.data.lists import Ragged
from slatecast.policies.rankings.overlap import NEVER, keeps_tiers

#: For each request. Their error averages out over the log.
_DRAWS = 2


@dataclass(frozen=True)
class Distribution(ABC):
    """`shown`, `source` and `places` are as in `Candidates`."""

    lists: Ragged
    source: Ints
    places: Ints
    #: Names this policy, so that work on shared lists is done once.
    key: object

    @abstractmethod
    def chance(self, candidates: Ints, places: Ints) -> Floats:
        """The chance that each candidate is shown in its place."""

    @abstractmethod
    def log_prefix(self, shown: Ints) -> Floats:
        """The log chance of each slate down to each slot, as if no place were skipped."""

    @abstractmethod
    def draw(self, keys: Keys, seed: int, draws: int) -> Ints:
        """Slates, as candidates by [request, draw, slot]. Each request's depend on its key."""

    @abstractmethod
    def beyond(self, logger: "Distribution", keys: Keys) -> Floats:
        """For each request, the chance of a slate that `logger` can never show."""

    def marginal(self, shown: Ints) -> Floats:
        return self.chance(shown, self.places)


@dataclass(frozen=True)
class Odds:
    """A softmax, or by chance a uniform draw."""

    #: Log-odds of each candidate, all finite.
    logits: Floats
    #: The chance of the uniform draw.
    epsilon: float = 0.0
    #: For each candidate, among how many that draw picks. It is infinite for one never shown.
    pools: Floats | None = None

    @property
    def flat(self) -> Floats:
        """The log-odds of the uniform draw."""
        if self.pools is None:
            return np.zeros_like(self.logits)
        return np.where(self.pools < np.inf, 0, -2 * NEVER)

    @property
    def support(self) -> Floats:
        """Log-odds that allow the same slates."""
        return self.flat if self.epsilon else self.logits

    def first_chances(self, lists: Ragged) -> Floats:
        """Each candidate's chance of being the first that is drawn from its list."""
        gaps = self.logits - lists.spread(lists.maxima(self.logits))
        odds = np.exp(gaps, out=np.zeros_like(gaps), where=gaps > -NEVER)  # underflow is slow
        return self.mixed(odds / lists.spread(lists.sums(odds)))

    def mixed(self, chances: Floats, candidates: Ints | slice = slice(None)) -> Floats:
        """The softmax's chances of these candidates in one slot, with the uniform draw."""
        if self.pools is None:
            return chances
        return (1 - self.epsilon) * chances + self.epsilon / self.pools[candidates]


@dataclass(frozen=True)
class Independent(Distribution):
    """Each slot picks from its own list."""

    odds: Odds

    @cached_property
    def probabilities(self) -> Floats:
        lists = self.lists
        return lists.once((self.key, "probabilities"), lambda: self.odds.first_chances(lists))

    def chance(self, candidates: Ints, places: Ints) -> Floats:
        return self.probabilities[candidates]

    def log_prefix(self, shown: Ints) -> Floats:
        return np.cumsum(np.log(self.probabilities[shown]), axis=1)

    def draw(self, keys: Keys, seed: int, draws: int) -> Ints:
        """The lists lie end to end on a line, and each is read as a circle from an origin.

        That is the order of the rankings' sampler, which a saved abstraction's results rest on.
        """
        if len(sure := np.flatnonzero(self.probabilities == 1)) == len(self.lists.sizes):
            return sure[self.source][:, None].repeat(draws, axis=1)
        line = np.cumulative_sum(self.probabilities, include_initial=True)
        starts, sizes = (each[self.source, None] for each in (self.lists.offsets, self.lists.sizes))
        origins = starts + (1 << np.frexp(sizes - 1)[1]) - sizes
        low, high = line[starts], line[starts + sizes]
        points = line[origins] + stratified(keys, seed, self.source.shape[1], draws)
        points = np.where(points < high, points, low + (points - high))
        picks = line.searchsorted(np.minimum(points, np.nextafter(high, 0)), side="right") - 1
        return np.transpose(picks, (0, 2, 1))

    def beyond(self, logger: "Distribution", keys: Keys) -> Floats:
        assert isinstance(logger, Independent)
        outside = self.lists.sums(self.probabilities * (logger.probabilities == 0))
        return np.asarray(1 - (1 - outside[self.source]).prod(axis=1))


class Ranking(Distribution):
    """Any distribution over rankings. A subclass gives `marginals_to`, `log_prefix` and `draw`."""

    @abstractmethod
    def marginals_to(self, depth: int) -> Floats:
        """As `slot_marginals`, for so many places. Those past the end of a list hold 0."""

    @cached_property
    def depth(self) -> int:
        return int(self.places.max()) + 1

    @property
    def sizes(self) -> Ints:
        """The number of candidates of each request, as a column."""
        return self.lists.sizes[self.source[:, :1]]

    @property
    def shows_all(self) -> bool:
        """Whether every ranking is known to be possible."""
        return False

    @property
    def is_fixed(self) -> bool:
        """Whether each request is known to have only one slate."""
        return False

    def as_odds(self) -> Odds | None:
        """If it is a Plackett–Luce ranking."""
        return None

    def slot_marginals(self) -> Floats:
        """The chance of every candidate in every place, as [candidate, place]."""
        return self._marginals

    @cached_property
    def _marginals(self) -> Floats:
        deepest = depth_for(self.lists, self.places)
        table = self.lists.once(
            (self.key, "marginals", deepest), lambda: self.marginals_to(deepest)
        )
        return table[:, : self.depth]

    def exposure(self, candidates: Ints, attention: Floats) -> Floats:
        """Each one's chance in every place, times the `attention` there.

        That is by place, or by [request, place] for candidates by [request, slot].
        """
        if attention.ndim == 1:
            return np.asarray((self.slot_marginals() @ attention)[candidates])
        return np.asarray(np.einsum("rsp,rp->rs", self.slot_marginals()[candidates], attention))

    def chance(self, candidates: Ints, places: Ints) -> Floats:
        return self.slot_marginals()[candidates, places]

    def marginal_and_inclusion(self, shown: Ints) -> tuple[Floats, Floats]:
        """The chance of each shown item in its slot, and anywhere in a slate without gaps."""
        table = self.slot_marginals()
        return table[shown, self.places], table.sum(axis=1)[shown]

    def impossible(self, shown: Ints) -> Mask:
        """Marks slots of the slates that cannot be shown, from the first that tells."""
        with np.errstate(divide="ignore", invalid="ignore"):
            marks = ~(np.diff(self.log_prefix(shown), axis=1, prepend=0) > -NEVER)
        if (gapped := self.places[:, -1] >= shown.shape[1]).any():
            marks[gapped] = self.marginal(shown)[gapped] == 0
        return marks

    def beyond(self, logger: Distribution, keys: Keys) -> Floats:
        """Exact between Plackett–Luce rankings, and otherwise an unbiased estimate from draws."""
        assert isinstance(logger, Ranking)
        if logger.shows_all:
            return np.zeros(len(keys))
        if not self.is_fixed and (theirs := logger.as_odds()) and (ours := self.as_odds()):
            return self._leaves_tiers(theirs.support, ours)
        slates = self.draw(keys, 0, 1 if self.is_fixed else _DRAWS).transpose(1, 0, 2)
        return np.asarray(np.mean([logger.impossible(each).any(axis=1) for each in slates], axis=0))

    def _leaves_tiers(self, logger: Floats, odds: Odds) -> Floats:
        outside, depths = np.zeros(len(self.source)), self.places[:, -1] + 1
        for depth in np.unique(depths).tolist():
            inside = (1 - odds.epsilon) * keeps_tiers(self.lists, logger, odds.logits, depth)
            if odds.epsilon:
                inside += odds.epsilon * keeps_tiers(self.lists, logger, odds.flat, depth)
            outside[depths == depth] = 1 - inside[self.source[depths == depth, 0]]
        return outside


def depth_for(lists: Ragged, places: Ints) -> int:
    """How many slots to work out. Shared lists keep their work, so few depths must serve all."""
    depth = int(places.max()) + 1
    return max(depth, min(1 << (depth - 1).bit_length(), MOST_SLOTS)) if lists.shared else depth


def stratified(keys: Keys, seed: int, steps: int, draws: int) -> Floats:
    """A Latin hypercube, by [request, step, draw]: each step's draws cover [0, 1) evenly."""
    numbers = uniforms(keys, seed, steps * 2 * draws).reshape(len(keys), steps, 2, draws)
    strata = numbers[:, :, 0].argsort(axis=2) if draws > 1 else 0
    spaced = (strata + numbers[:, :, 1]) / draws
    return np.minimum(spaced, np.nextafter(1, 0))
