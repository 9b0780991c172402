"""Rankings by softmax. The kernels are imported where they are used, as they load a compiler."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slatecast.arrays import Floats, Ints, Keys
from slatecast.data.grouping import offsets_of, spans
from slatecast.data.lists import Ragged
from slatecast.policies.distribution import NEVER, Distribution, Ranking, explored, stratified
from slatecast.policies.rankings.prefixes import log_prefixes


@dataclass(frozen=True)
class PlackettLuce(Ranking):
    """Slot after slot, a softmax over what is left. Or, by chance, a shuffle."""

    #: Log-odds of each candidate, all finite.
    logits: Floats
    #: The chance of a uniform draw.
    epsilon: float

    @cached_property
    def shows_all(self) -> bool:
        return bool(self.epsilon or np.ptp(self.logits) < NEVER)

    def marginals_to(self, depth: int) -> Floats:
        from slatecast.policies.rankings.marginals import slot_marginals

        lists, table = self.lists, np.zeros((len(self.logits), depth))
        # Where requests skip slots, a list may be shorter than another request's slate.
        depths = np.minimum(lists.sizes, depth)
        for each in np.unique(depths).tolist():
            rows, offsets = depths[lists.owner] == each, offsets_of(lists.sizes[depths == each])
            chances = slot_marginals(self.logits[rows], offsets, each)
            table[rows, :each] = explored(
                chances, self.epsilon, lists.sizes[lists.owner[rows], None]
            )
        return table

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
        return explored(placed, self.epsilon, sizes), length * explored(
            included / length, self.epsilon, sizes
        )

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
            numbers = stratified(keys[some], seed, depth + 1, draws).transpose(0, 2, 1)
            arguments = self.lists.offsets, self.source[some, 0], depth, numbers[..., 1:]
            picks = draw(self.logits, *arguments)
            if self.epsilon:
                shuffles = draw(np.zeros_like(self.logits), *arguments)
                picks = np.where(numbers[..., :1] < self.epsilon, shuffles, picks)
            slates[some] = np.take_along_axis(picks, self.places[some, None, :], axis=2)
        return slates

    def beyond(self, logger: Distribution, keys: Keys) -> Floats:
        if not isinstance(logger, PlackettLuce):
            return super().beyond(logger, keys)
        outside = np.zeros(len(self.source))
        if logger.shows_all:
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
