"""Candidates against each other: paired differences, and the chance of each place."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from slatecast.inference.estimates import Answer

#: Every pair among so many leaders is compared. The other candidates meet only the first.
LEADERS = 12
PLACES = 3
_DRAWS = 4_000


def pairs(ranked: Sequence[Answer]) -> Iterator[tuple[Answer, Answer]]:
    for place, first in enumerate(ranked[:LEADERS]):
        for second in ranked[place + 1 : LEADERS if place else None]:
            yield first, second


def chances(answers: Sequence[Answer], quantile: float, seed: int) -> dict[str, list[float]]:
    """Each policy's chance of being best, second and third among these.

    Lifts are drawn with the jackknife's correlations, and stretched on each side to match
    their intervals. The stretch grows with the draw, as an end that lies past the noise is a
    worst case, which a middling draw must not take half of.
    A policy without a finite interval takes no part.
    """
    intervals = {a.policy: a.lift.interval(quantile) for a in answers}
    bounded = [a for a in answers if math.isfinite(a.lift.value + sum(intervals[a.policy]))]
    if len(bounded) < 2:
        return {a.policy: [1.0, 0.0, 0.0] for a in bounded}
    bounded.sort(key=lambda a: a.policy)  # so that the order of the flags changes nothing
    low, high = np.array([intervals[a.policy] for a in bounded]).T
    lifts = np.array([a.lift.value for a in bounded])
    influences = np.array([a.lift.accounts[-1].influences for a in bounded])
    # What the log lacks of one policy says nothing of another, so that part is uncorrelated.
    unseen = np.array([(last := a.lift.accounts[-1]).down.unseen + last.up.unseen for a in bounded])
    shared = np.sqrt(
        1 - np.divide(unseen, high - low, where=high > low, out=0 * low).clip(0, 1) ** 2
    )
    correlations = influences @ influences.T * np.outer(shared, shared)
    np.fill_diagonal(correlations, 1 + 1e-9)  # the excess shares a tie out evenly
    normal = np.random.default_rng(seed).standard_normal((_DRAWS // 2, len(bounded)))
    errors = normal @ np.linalg.cholesky(correlations).T / quantile
    errors = np.concatenate([errors, -errors])
    tie = 1e-9 * (np.abs([a.value.value for a in bounded]).max() or 1.0)
    half_width = np.where(errors > 0, high - lifts, lifts - low) + tie
    noise = np.clip([quantile * a.lift.accounts[-1].error for a in bounded], tie, half_width)
    draws = lifts + errors * noise * (half_width / noise) ** np.minimum(np.abs(errors), 1)
    shares = np.zeros((len(bounded), PLACES))
    for place in range(min(PLACES, len(bounded))):
        best = draws.argmax(axis=1)
        shares[:, place] = np.bincount(best, minlength=len(bounded)) / _DRAWS
        draws[np.arange(_DRAWS), best] = -np.inf
    return dict(zip((a.policy for a in bounded), shares.tolist(), strict=True))
