"""The playlist world as a place to train in: it gives the exact value of any scoring function."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from slatecast.arrays import Floats
from slatecast.simulate.draws import shown, stream
from slatecast.simulate.home_page import GENRES, attention, build_home_page, situations
from slatecast.simulate.playlist_world import (
    Traffic,
    candidates_of,
    contexts_of,
    log_of,
    traffic_of,
)
from slatecast.simulate.simulation import PRODUCTION


@dataclass(frozen=True, eq=False)
class TrainingWorld:
    log: pl.DataFrame
    #: The keywords with which `learn` reads the log, the candidates among them.
    options: dict[str, Any]
    #: Every candidate of every situation, with its context.
    everyone: pl.DataFrame
    #: Their mean rewards in the same order, as situation × list × item.
    rewards: Floats
    #: The share of its reward that an item earns in each place that its list fills.
    attention: Floats

    def value(self, score: Callable[[pl.DataFrame], ArrayLike]) -> float:
        """The mean reward of showing the highest scores, with ties shared equally."""
        scores = np.asarray(score(self.everyone), dtype=np.float64).reshape(self.rewards.shape)
        order = np.argsort(-scores, axis=-1)
        scores, rewards = (np.take_along_axis(x, order, axis=-1) for x in (scores, self.rewards))
        ties = np.cumsum(np.diff(scores, axis=-1, prepend=np.inf) != 0) - 1
        shared = (np.bincount(ties, rewards.ravel()) / np.bincount(ties))[ties]
        best = shared.reshape(rewards.shape)[..., : len(self.attention)]
        return float((best @ self.attention).sum(axis=1).mean())


def home_page(
    *,
    requests: int = 10_000,
    slots: int = 8,
    cards: int = 50,
    tastes: bool = True,
    logging: str = PRODUCTION,
    seed: int = 0,
) -> TrainingWorld:
    """Without `tastes`, a model sees none of the listening history on which production ranks.

    `logging` may also be "shuffled", or "revealed": shuffled, with each reward's mean in place of
    a draw.
    """
    page, rng = build_home_page(cards, seed), stream("home page log", seed, seed)
    page = replace(page, recommenders={PRODUCTION: page.recommenders[PRODUCTION]})
    is_shuffled = logging != PRODUCTION
    candidates = candidates_of(page, traffic := traffic_of(rng, requests, first=1))
    log = log_of(rng, page, traffic, candidates, slots, is_shuffled)
    if logging == "revealed":
        items = log["item"].to_numpy().reshape(-1, slots) - 1
        means = attention(slots) * shown(page.streams(traffic.profile, traffic.daypart), items)
        log = log.with_columns(reward=means.ravel())
    options = {
        "candidates": candidates,
        "logger": "uniform" if is_shuffled else f"softmax(score_{PRODUCTION})",
        "context": ["x_activity", "x_daypart", *(f"x_{genre}" for genre in GENRES if tastes)],
        "features": ["genre", "energy", "popularity"],
    }
    profile, daypart = situations(len(page.taste))
    each = Traffic(profile, profile, profile, daypart)
    everyone = candidates_of(page, each).drop("request").hstack(contexts_of(page, each, cards))
    rewards = page.streams(profile, daypart)[:, None]
    return TrainingWorld(log, options, everyone, rewards, attention(slots))
