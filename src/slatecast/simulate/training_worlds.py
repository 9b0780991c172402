"""Worlds to train in, which give the exact value of any scoring function.

Each draws a log in one of three ways. `production` is the biased logger. `shuffled` is uniform.
`revealed` is uniform, and logs each reward's mean in place of a draw: what a model would learn
from the true rewards.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from slatecast.arrays import Floats
from slatecast.simulate import playlist_world
from slatecast.simulate.chance import choose, chosen, explore, sigmoid, softmax, stream
from slatecast.simulate.checks import check_draw, check_whole
from slatecast.simulate.home_page import GENRES, attention, build_home_page, situations
from slatecast.simulate.rankings import shown
from slatecast.simulate.simulation import PRODUCTION
from slatecast.simulate.tables import ids, long_table
from slatecast.specs import one_of

#: Whether each way of logging is biased, and whether its rewards are noisy.
_LOGGING = {PRODUCTION: (True, True), "shuffled": (False, True), "revealed": (False, False)}
_SITUATIONS, _DIMENSIONS, _EPSILON, _SLATE_NOISE = 4_000, 4, 0.1, 0.5


@dataclass(frozen=True, eq=False)
class TrainingWorld:
    log: pl.DataFrame
    #: The keywords with which `learn` reads the log, the candidates among them.
    options: dict[str, Any]
    #: Every candidate of every situation, with its context, and their mean rewards in the same
    #: order, as situation × list × item. Built on first use.
    population: Callable[[], tuple[pl.DataFrame, Floats]]
    #: The share of its reward that an item earns in each place that its list fills.
    attention: Floats

    @cached_property
    def _everyone(self) -> tuple[pl.DataFrame, Floats]:
        return self.population()

    def value(self, score: Callable[[pl.DataFrame], ArrayLike]) -> float:
        """The mean reward of showing the highest scores, with ties shared equally."""
        candidates, rewards = self._everyone
        scores = np.asarray(score(candidates), dtype=np.float64).reshape(rewards.shape)
        order = np.argsort(-scores, axis=-1)
        scores, rewards = (np.take_along_axis(x, order, axis=-1) for x in (scores, rewards))
        ties = np.cumsum(np.diff(scores, axis=-1, prepend=np.inf) != 0) - 1
        shared = (np.bincount(ties, rewards.ravel()) / np.bincount(ties))[ties]
        best = shared.reshape(rewards.shape)[..., : len(self.attention)]
        return float((best @ self.attention).sum(axis=1).mean())


def shelves(
    *,
    requests: int = 10_000,
    slots: int = 3,
    choices: int = 10,
    misfit: str = "hidden",
    slate_reward: bool = False,
    logging: str = PRODUCTION,
    seed: int = 0,
    world_seed: int = 0,
) -> TrainingWorld:
    """Independent slots, each with items of its own. Production knows part of what users like.

    The log odds of a click are linear in four logged numbers and in two more signals. With
    `misfit="hidden"` those two are never logged. With "curved" they are products of two logged
    numbers, with "cubic" the signs of products of three, and with "none" they have no effect.
    """
    check_draw(requests, seed, world_seed)
    check_whole("slots", slots, 1)
    check_whole("choices", choices, 2)
    biased, noisy = one_of(logging, "logging", _LOGGING)
    rng = stream("shelves", world_seed)
    x, hidden = rng.normal(size=(_SITUATIONS, _DIMENSIONS)), rng.normal(size=(_SITUATIONS, 2))
    more = {"hidden": hidden, "curved": x[:, :2] * x[:, 2:], "none": 0 * hidden}
    more["cubic"] = np.sign(x[:, :2] * x[:, 1:3] * x[:, 2:])
    signals = np.column_stack([np.ones(_SITUATIONS), x, one_of(misfit, "misfit", more)])
    sizes = np.array([0.4, *[0.25] * _DIMENSIONS, 0.7, 0.7])[:, None, None]
    liking, error = sizes * rng.normal(size=(2, len(sizes), slots, choices))
    clicks = sigmoid(np.tensordot(signals, liking, axes=1) - 1.5)
    scores = biased * np.tensordot(signals, liking + error, axes=1)
    items = ids(slots * choices).reshape(slots, choices)

    def context(situation: Any) -> dict[str, Floats]:
        return {f"x_{i}": column[situation] for i, column in enumerate(x.T, start=1)}

    def population() -> tuple[pl.DataFrame, Floats]:
        everyone = context(np.arange(_SITUATIONS)[:, None, None])
        return long_table({"slot": ids(slots)[:, None], "item": items, **everyone}), clicks

    rng = stream("shelves log", world_seed, seed)
    situation, request = rng.integers(_SITUATIONS, size=requests), ids(requests)[:, None]
    chances = explore(softmax(scores[situation]), _EPSILON)
    choice = choose(rng, chances)
    reward = chosen(clicks[situation], choice)
    if slate_reward:
        reward = reward.sum(axis=1, keepdims=True)
        reward += noisy * rng.normal(0, _SLATE_NOISE, reward.shape)
    elif noisy:
        reward = (rng.random(reward.shape) < reward).astype(np.float64)
    log: dict[str, Any] = {
        "request": request,
        "slot": ids(slots),
        "item": items[np.arange(slots), choice],
        "slate_reward" if slate_reward else "reward": reward,
        "propensity": chosen(chances, choice),
        **context(situation[:, None]),
    }
    candidates = long_table({"slot": ids(slots)[:, None], "item": items})
    options = {"candidates": candidates, "propensities": "independent", "context": "x_*"}
    return TrainingWorld(long_table(log), options, population, np.ones(1))


def home_page(
    *,
    requests: int = 10_000,
    slots: int = 8,
    cards: int = 50,
    tastes: bool = True,
    bias: float = 1.0,
    logging: str = PRODUCTION,
    seed: int = 0,
    world_seed: int = 0,
) -> TrainingWorld:
    """The playlist world. Without `tastes`, a model sees none of the listening history on which
    production ranks: only a listener's activity and the time of day. `bias` multiplies
    production's scores.
    """
    check_draw(requests, seed, world_seed)
    check_whole("cards", cards, 2)
    check_whole("slots", slots, 1, cards)
    biased, noisy = one_of(logging, "logging", _LOGGING)
    page = build_home_page(cards, world_seed)
    ranker = biased * bias * page.recommenders[PRODUCTION]
    page = replace(page, recommenders={PRODUCTION: ranker})
    context = ["x_activity", "x_daypart", *(f"x_{genre}" for genre in GENRES if tastes)]

    def visit(traffic: playlist_world.Traffic) -> tuple[pl.DataFrame, pl.DataFrame, Floats]:
        candidates = playlist_world.candidates_of(page, traffic)
        scores = candidates[f"score_{PRODUCTION}"].to_numpy().reshape(-1, cards)
        play, staying = page.response(traffic.profile, traffic.daypart)
        log = playlist_world.log_of(rng, page, traffic, scores, slots)
        return log, candidates, play * sigmoid(staying)

    def population() -> tuple[pl.DataFrame, Floats]:
        profile, daypart = situations(len(page.taste))
        everyone = playlist_world.Traffic(np.arange(len(profile)), profile, profile, daypart)
        log, candidates, streams = visit(everyone)
        seen = log.select(context)[np.arange(0, log.height, slots).repeat(cards)]
        return candidates.drop("request").hstack(seen), streams[:, None]

    rng = stream("home page log", world_seed, seed)
    log, candidates, streams = visit(playlist_world.traffic_of(rng, requests, first=1))
    if not noisy:
        means = attention(slots) * shown(streams, log["item"].to_numpy().reshape(-1, slots) - 1)
        log = log.with_columns(reward=means.ravel())
    options = {
        "candidates": candidates,
        "logger": f"softmax(score_{PRODUCTION})",
        "context": context,
        "features": ["genre", "energy", "popularity"],
    }
    return TrainingWorld(log, options, population, attention(slots))
