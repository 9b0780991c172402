"""Policies known in full, from a score or a probability for every candidate."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.data.fields import Field
from slatecast.data.lists import Candidates, Lists
from slatecast.errors import InputError
from slatecast.policies.distribution import Distribution, Independent, Odds, depth_for
from slatecast.policies.perturbations import UNPERTURBED, Explore
from slatecast.policies.plackett_luce import PlackettLuce
from slatecast.policies.policy import Chances, Gives, Policy
from slatecast.policies.rules import TIER, ScoreRule
from slatecast.policies.sorted_ranking import SortedRanking

#: A score for each of a batch's candidates.
Scores = Callable[[Batch, Candidates], Floats]

_LAST = "To put them last instead, give a score such as greatest(COLUMN, -1e9)."
_SUM_TOLERANCE = 0.005  # allows for probabilities exported with a few decimals


class Drawn(Chances):
    distribution: Distribution

    def __init__(self, distribution: Distribution, shown: Ints) -> None:
        self.distribution, self.shown = distribution, shown
        self._logs: Floats | None = None

    def marginal(self) -> Floats:
        return self.distribution.marginal(self.shown)

    def log_prefix(self) -> Floats:
        if self.shown.shape[1] == 1 and self.distribution.places.any():
            return np.log(self.marginal())  # a row that stands alone, below the first slot
        if self._logs is None:
            self._logs = self.distribution.log_prefix(self.shown)
        return self._logs


def scored(
    spec: str, scores: Scores, rule: ScoreRule, ranking: bool, uniform: bool = False
) -> Policy:
    is_plain = rule.perturbation is UNPERTURBED
    if not (ranking or is_plain):
        raise InputError(
            f"{spec}(…) reorders a ranking, but each slot of these candidates has its own list.\n"
            "Use top(COLUMN, epsilon=…) or softmax(COLUMN), or candidates without a slot column."
        )

    def on(batch: Batch) -> Chances:
        candidates = batch.candidates
        assert candidates is not None
        if ranking:
            batch.once(check_ranking, lambda: check_ranking(batch, candidates))
        distribution: Distribution
        if ranking and rule.temperature == rule.epsilon == 0:
            distribution, allowed = _sorted(batch, candidates, scores, rule, on)
        else:
            distribution, allowed = _softmax(batch, candidates, scores, rule, on)
        if allowed is not None and allowed.min() <= candidates.places.max():
            batch.reject(
                (candidates.places if ranking else 0) >= allowed[candidates.source],
                None,
                f"{spec}(…) has no candidate left for this slot, as a score of -inf or a blank "
                "means never",
                _LAST,
            )
        return Drawn(distribution, candidates.shown)

    gives = {Gives.SLATE, Gives.PREFIX, Gives.MARGINAL, Gives.FULL}
    gives |= {Gives.PLACKETT_LUCE if ranking else Gives.INDEPENDENT} if is_plain else set()
    gives |= {Gives.UNIFORM} if uniform else set()
    return Policy(spec, frozenset(gives), on, "a ranking" if ranking else "independent slots")


def _sorted(
    batch: Batch, candidates: Candidates, scores: Scores, rule: ScoreRule, key: object
) -> tuple[Distribution, Floats | None]:
    """Also how many candidates of each list may be shown."""
    lists, places = candidates.lists, candidates.places

    def compute() -> tuple[Floats, Floats | None]:
        values = scores(batch, candidates)
        has_never = rule.masks and values.min() == -np.inf
        return values, lists.sums(np.where(values > -np.inf, 1.0, 0.0)) if has_never else None

    values, allowed = lists.once(key, compute)
    if isinstance(rule.perturbation, Explore):
        batch.reject(
            places != np.arange(batch.length),
            batch.roles.slot,
            "a slot above this one is missing, and explore(…) needs whole slates to tell which "
            "items would not be shown",
            "Log every shown item with its request. Leave out pinned ones, and renumber the slots.",
        )
        key = key, batch.length
    ranked = SortedRanking(
        lists, candidates.source, places, key, values, rule.masks, rule.perturbation
    )
    return ranked, allowed


def _softmax(
    batch: Batch, candidates: Candidates, scores: Scores, rule: ScoreRule, key: object
) -> tuple[Distribution, Floats | None]:
    lists, places = candidates.lists, candidates.places
    depth = depth_for(lists, places) if candidates.ranking else 1
    odds, allowed = lists.once(
        (key, depth), lambda: _odds(scores(batch, candidates), rule, lists, depth)
    )
    kind = PlackettLuce if candidates.ranking else Independent
    return kind(lists, candidates.source, places, (key, depth), odds), allowed


def _odds(scores: Floats, rule: ScoreRule, lists: Lists, depth: int) -> tuple[Odds, Floats | None]:
    """If any score means never, also how many candidates of each list may be shown."""
    never = scores == -np.inf
    if not (rule.masks and never.any()):
        finite = scores.clip(min=np.finfo(float).min) if never.any() else scores
        pools = lists.spread(lists.sizes.astype(float)) if rule.epsilon else None
        return Odds(rule.logits(finite, lists, depth), rule.epsilon, pools), None
    logits = rule.logits(np.where(never, scores[~never].min(initial=0), scores), lists, depth)
    logits = np.where(never, 2 * logits.min(initial=0) - 2 * TIER, logits)
    allowed = lists.sums(1.0 - never)
    pools = np.where(never, np.inf, lists.spread(allowed)) if rule.epsilon else None
    return Odds(logits, rule.epsilon, pools), allowed


def equal(items: int | None = None) -> Scores:
    """The same score for all. `items` is how many the user says that each list has."""

    def scores(batch: Batch, candidates: Candidates) -> Floats:
        if items is not None:
            batch.reject(
                candidates.lists.sizes[candidates.source] != items,
                None,
                f"uniform({items}) contradicts the number of candidates for this row",
                "Write plain `uniform` to use the candidates table.",
            )
        return np.zeros(len(candidates.lists.order))

    return scores


def as_shown(batch: Batch, candidates: Candidates) -> Floats:
    """Scores that give the logged order, for lists that no two requests share."""
    scores = np.zeros(len(candidates.lists.order))
    scores[candidates.shown] = batch.length - np.arange(batch.length)
    return scores


def from_column(field: Field) -> Scores:
    return lambda batch, candidates: candidates.lists.numbers(field)


def from_probabilities(field: Field) -> Scores:
    def scores(batch: Batch, candidates: Candidates) -> Floats:
        lists = candidates.lists
        chances = lists.numbers(field)
        totals = lists.sums(chances)
        if (wrong := np.abs(totals - 1) > _SUM_TOLERANCE).any():
            first = int(np.argmax(wrong))
            lists.reject(
                lists.owner == first,
                field,
                f"the probabilities of this row's list sum to {totals[first]:.6g}, not 1",
                f"List every candidate. If these are scores, use softmax({field.text}) "
                f"or top({field.text}).",
            )
        return chances

    return scores


def from_function(
    function: Callable[[pl.DataFrame], ArrayLike],
    offered: Sequence[Field],
    context: Sequence[Field],
) -> Scores:
    """The function gets a frame with a row for each candidate: `offered`, and its `context`."""

    def scores(batch: Batch, candidates: Candidates) -> Floats:
        lists = candidates.lists
        request = np.zeros(len(lists.sizes), dtype=np.int64)
        request[candidates.source] = np.arange(batch.size)[:, None]
        columns = {f.text: batch.per_request(f).gather(request[lists.owner]) for f in context}
        columns |= {field.text: lists.column(field) for field in offered}
        values = np.asarray(function(pl.DataFrame(columns)))
        if values.shape != lists.order.shape or values.dtype.kind not in "biuf":
            raise InputError(
                f"A scoring function got {len(lists.order)} rows and returned "
                f"{values.dtype} of shape {values.shape}. It must return one score for each row."
            )
        problem = "the scoring function gave this candidate a score of NaN or +inf"
        lists.reject(~(values < np.inf), None, problem, "Return a number, or -inf for never.")
        return values.astype(np.float64)

    return scores


def check_ranking(batch: Batch, candidates: Candidates) -> None:
    remedy = (
        "Candidates without a slot column make a ranking, with no repeats. "
        "If each slot picks from a list of its own, add a slot column to them."
    )
    repeats = (np.diff(np.sort(candidates.shown, axis=1), axis=1) == 0).any(axis=1)
    batch.reject(repeats, batch.roles.item, "this request shows an item twice", remedy)
    past = candidates.places >= candidates.lists.sizes[candidates.source]
    batch.reject(past, batch.roles.slot, "this slot is past the last of its candidates", remedy)
