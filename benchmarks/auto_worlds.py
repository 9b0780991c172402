"""Worlds for `auto` that differ from the studies' in what the reward depends on.

Their truth uses no code of Slatecast's. It is the mean reward of slates drawn here, for 40 visits
by each of 3,000 users, which is 30 or more times the size of a log.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
from scipy.special import expit, softmax

from slatecast.simulate import Simulation

USERS, TRAITS, GENRES, VISITS = 3_000, 6, 6, 40


@dataclass(frozen=True)
class Shown:
    """Slates, by [request, slot]."""

    items: np.ndarray
    #: How much the user likes each, at a standard deviation of about 1.
    liking: np.ndarray
    genres: np.ndarray
    #: The same numbers for every slate of a world.
    rng: np.random.Generator

    @property
    def appeal(self):
        return expit(self.liking - 1)

    @property
    def depth(self):
        return np.arange(self.items.shape[1])


def scattered(s):
    """Three slots anywhere in the slate matter, and the items of two of them interact."""
    a, b, c = s.rng.permutation(len(s.depth))[:3]
    pairs = s.rng.normal(0, 0.15, (10, 10))[s.items[:, a] % 10, s.items[:, b] % 10]
    return s.appeal[:, [a, b, c]].mean(axis=1) + pairs


def best(s):
    """Only the best item counts."""
    return s.appeal.max(axis=1)


def any_click(s):
    return 1 - (1 - 0.4 * s.appeal / (1 + s.depth)).prod(axis=1)


def cascade(s):
    """The user reads down, and mostly leaves after a click."""
    staying = np.cumprod(0.9 * (1 - 0.8 * 0.5 * s.appeal), axis=1)
    return 0.5 * s.appeal * np.column_stack([np.ones(len(staying)), staying[:, :-1]])


def by_position(s):
    return 0.3 * s.appeal / np.sqrt(1 + s.depth)


def variety(s):
    """Repeating a genre costs, and returns diminish."""
    repeats = (np.diff(np.sort(s.genres, axis=1), axis=1) == 0).sum(axis=1)
    return np.sqrt(s.appeal @ 0.8**s.depth) - 0.1 * repeats


def rivalry(s):
    """Items compete for one purchase, with not buying as a rival."""
    odds = np.exp(0.7 * s.liking) * 0.85**s.depth
    return odds / (12 + odds.sum(axis=1, keepdims=True))


def weakest(s):
    """A bundle is bought if its first, middle and last items all please."""
    return expit(1.5 * s.liking[:, [0, len(s.depth) // 2, -1]] + 1).prod(axis=1)


@dataclass(frozen=True)
class World:
    #: The mean reward, by request or by [request, slot].
    mean: Callable[[Shown], np.ndarray]
    slots: int = 6
    #: A catalogue to rank. Without one, each slot picks from ten items of its own.
    catalogue: int | None = None
    #: "click", "normal", or "spend": a click times a log-normal price.
    reward: str = "click"
    requests: int = 4_000


#: The priors of `auto` were set on these, at seeds from 1,000.
TUNED = {
    "scattered slots": World(scattered, 8, reward="normal"),
    "best item": World(best, reward="normal"),
    "any click": World(any_click),
    "cascade, 30 ranked": World(cascade, 5, 30),
    "clicks, 300 ranked": World(by_position, 5, 300, requests=2_000),
    "one item of 50": World(by_position, 1, 50),
}
#: And not on these.
UNSEEN = {
    "variety, 40 ranked": World(variety, 5, 40, "normal"),
    "rival items": World(rivalry),
    "bundle": World(weakest, 5),
    "spend, 100 ranked": World(by_position, 4, 100, "spend"),
    "any click, 1,000 ranked": World(any_click, 4, 1_000, requests=2_000),
}
WORLDS = TUNED | UNSEEN


@dataclass(frozen=True)
class Population:
    world: World
    seed: int
    traits: np.ndarray
    genres: np.ndarray
    liking: np.ndarray
    #: Each policy's logits, by [user, item].
    scores: dict[str, np.ndarray]

    def show(self, policy, users, rng):
        world, scores = self.world, self.scores[policy][users]
        noisy = scores + rng.gumbel(size=scores.shape)
        if world.catalogue:
            top = np.argpartition(-noisy, world.slots)[:, : world.slots]
            items = np.take_along_axis(top, np.argsort(-np.take_along_axis(noisy, top, 1)), 1)
        else:
            items = noisy.reshape(-1, world.slots, 10).argmax(axis=2) + 10 * np.arange(world.slots)
        liking, fixed = self.liking[users[:, None], items], np.random.default_rng(self.seed)
        return items, world.mean(Shown(items, liking, self.genres[items], fixed))

    def conditional(self, policy, users, items):
        """The chance of each shown item, given those above it."""
        scores = self.scores[policy][users]
        if not self.world.catalogue:
            chances = softmax(scores.reshape(len(users), -1, 10), axis=2)
            return np.take_along_axis(chances.reshape(scores.shape), items, axis=1)
        chances = np.take_along_axis(softmax(scores, axis=1), items, axis=1)
        return chances / (1 - chances.cumsum(axis=1) + chances)


@cache
def populate(world, seed):
    """The scores see part of a liking. The context shows three of the six traits behind it."""
    rng, size = np.random.default_rng([1, seed]), world.catalogue or 10 * world.slots
    traits, genres = rng.normal(size=(USERS, TRAITS)), rng.integers(GENRES, size=size)
    loadings = rng.normal(size=(GENRES, TRAITS))[genres] + rng.normal(size=(size, TRAITS))
    liking = 0.6 * rng.normal(size=size) + 0.8 * traits @ loadings.T / np.sqrt(2 * TRAITS)

    def scorer(quality, sharpness):
        error = rng.normal(size=size) + traits @ rng.normal(size=(TRAITS, size)) / np.sqrt(TRAITS)
        return sharpness * (quality * liking + np.sqrt((1 - quality**2) / 2) * error)

    scores = {"production": scorer(0.3, 1.0), "new": scorer(0.7, 2.0)}
    population = Population(world, seed, traits, genres, liking, scores)
    truth = {
        name: sum(population.show(name, np.arange(USERS), rng)[1].sum() for _ in range(VISITS))
        / (USERS * VISITS)
        for name in scores
    }
    return population, truth


def simulate(world, world_seed, seed):
    population, truth = populate(world, world_seed)
    rng = np.random.default_rng([2, world_seed, seed])
    users = rng.integers(USERS, size=world.requests)
    items, mean = population.show("production", users, rng)
    rewards = rng.normal(mean, 0.1) if world.reward == "normal" else rng.random(mean.shape) < mean
    rewards = rewards * (rng.lognormal(-0.32, 0.8, mean.shape) if world.reward == "spend" else 1.0)
    request, size = np.arange(world.requests)[:, None], len(population.genres)
    log = {
        "request": request,
        "user": users[:, None],
        "slot": np.arange(world.slots),
        "item": items,
        "reward" if rewards.ndim == 2 else "slate_reward": rewards.reshape(world.requests, -1),
        "propensity": population.conditional("production", users, items),
        "p_new": population.conditional("new", users, items),
        **{f"x_{i}": population.traits[users, i, None] for i in range(TRAITS // 2)},
    }
    candidates = {
        "request": request,
        **({} if world.catalogue else {"slot": np.arange(size) // 10}),
        "item": np.arange(size),
        "genre": population.genres,
        **{f"score_{name}": scores[users] for name, scores in population.scores.items()},
    }
    return Simulation(
        log=table(log),
        candidates=table(candidates).with_columns(pl.col("genre").cast(pl.String)),
        truth=truth,
        truth_error={},
        policies={"new": "softmax(score_new)"},
        logger="softmax(score_production)",
        propensities="conditional" if world.catalogue else "independent",
        context=[name for name in log if name.startswith("x_")],
        features=[],
    )


def table(columns):
    spread = np.broadcast_arrays(*columns.values())
    return pl.DataFrame(
        {name: column.ravel() for name, column in zip(columns, spread, strict=True)}
    )
