"""Rankings by softmax. The kernels are imported where they are used, as they load a compiler."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slatecast.arrays import Floats, Ints, Keys
from slatecast.data.grouping.runs import offsets_of
from slatecast.policies.distribution import Odds, Ranking, stratified
from slatecast.policies.rankings.overlap import NEVER
from slatecast.policies.rankings.prefixes import log_prefixes


@dataclass(frozen=True)
class PlackettLuce(Ranking):
    """Slot after slot, a softmax over what is left. Or, by chance, a shuffle."""

    odds: Odds

    @cached_property
    def shows_all(self) -> bool:
        return bool(np.ptp(self.odds.support) < NEVER)

    def as_odds(self) -> Odds:
        return self.odds

    def marginals_to(self, depth: int) -> Floats:
        if depth == 1:  # which spares loading the compiler
            return self.odds.first_chances(self.lists)[:, None]
        from slatecast.policies.rankings.marginals import slot_marginals

        lists, table = self.lists, np.zeros((len(self.odds.logits), depth))
        # Where requests skip slots, a list may be shorter than another request's slate.
        depths = np.minimum(lists.sizes, depth)
        for each in np.unique(depths).tolist():
            rows, offsets = depths[lists.owner] == each, offsets_of(lists.sizes[depths == each])
            chances = slot_marginals(self.odds.logits[rows], offsets, each)
            table[rows, :each] = self.odds.mixed(chances, np.flatnonzero(rows)[:, None])
        return table

    def marginal(self, shown: Ints) -> Floats:
        is_few = len(self.odds.logits) <= 2 * shown.size  # the whole table then serves others too
        if is_few or self.lists.shared or self.depth > shown.shape[1]:
            return self.chance(shown, self.places)
        return self.marginal_and_inclusion(shown)[0]

    def marginal_and_inclusion(self, shown: Ints) -> tuple[Floats, Floats]:
        """The chance of each shown item in its slot, and anywhere in a slate without gaps."""
        from slatecast.policies.rankings.marginals import slot_marginals

        length = shown.shape[1]
        table = slot_marginals(self.odds.logits, self.lists.offsets, length, shown)
        placed, included = table.diagonal(axis1=1, axis2=2), table.sum(axis=2)
        return self.odds.mixed(placed, shown), length * self.odds.mixed(included / length, shown)

    def log_prefix(self, shown: Ints) -> Floats:
        logs = log_prefixes(self.odds.logits, self.lists.offsets, self.source[:, 0], shown)
        if self.odds.pools is None:
            return logs
        shuffled = -np.cumsum(np.log(self.odds.pools[shown] - np.arange(shown.shape[1])), axis=1)
        ranked = np.log1p(-self.odds.epsilon) + logs
        return np.asarray(np.logaddexp(ranked, np.log(self.odds.epsilon) + shuffled))

    def draw(self, keys: Keys, seed: int, draws: int) -> Ints:
        from slatecast.policies.rankings.sampler import draw

        slates = np.empty((len(keys), draws, self.places.shape[1]), dtype=np.int64)
        depths = self.places[:, -1] + 1
        for depth in np.unique(depths).tolist():
            some = depths == depth
            numbers = stratified(keys[some], seed, depth + 1, draws).transpose(0, 2, 1)
            arguments = self.lists.offsets, self.source[some, 0], depth, numbers[..., 1:]
            picks = draw(self.odds.logits, *arguments)
            if self.odds.epsilon:
                shuffles = draw(self.odds.flat, *arguments)
                picks = np.where(numbers[..., :1] < self.odds.epsilon, shuffles, picks)
            slates[some] = np.take_along_axis(picks, self.places[some, None, :], axis=2)
        return slates
