"""The playlist world's population: cards, listeners, recommenders, and their true values."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from slatecast.arrays import Floats, Ints
from slatecast.simulate.draws import conditional_means, sigmoid, softmax, stream
from slatecast.simulate.simulation import PRODUCTION
from slatecast.simulate.tables import batches

GENRES = ["pop", "rock", "hiphop", "electronic", "latin", "country", "jazz", "classical"]
DAYPARTS = ["morning", "afternoon", "evening"]
VISITS = {"rare": 1, "casual": 3, "regular": 8, "daily": 20}
PROFILES_PER_TIER = 1_000
STREAM_SECONDS = 30


class Recipe(NamedTuple):
    closeness: float  # The share of its score that is production's.
    quality: float  # The share of the rest's variance that is signal.
    sharpness: float  # The standard deviation of its scores within a request.


PRODUCTION_SHARPNESS = 1.5
RECOMMENDERS = {
    "sharper": Recipe(1.0, 0.0, 2.0),
    "softer": Recipe(1.0, 0.0, 1.1),
    "tuned": Recipe(0.7, 0.9, 1.5),
    "retrained": Recipe(0.8, 0.4, 1.5),
    "stale": Recipe(0.7, 0.0, 1.5),
    "hybrid": Recipe(0.4, 0.8, 1.6),
    "bold": Recipe(0.4, 0.6, 2.5),
    "noisy": Recipe(0.3, 0.05, 1.5),
    "rebuilt": Recipe(0.1, 0.9, 2.2),
    "explorer": Recipe(0.1, 0.75, 0.8),
    "gamble": Recipe(0.0, 0.4, 3.0),
    "cold_start": Recipe(0.0, 0.1, 1.2),
}


@dataclass(frozen=True)
class HomePage:
    """A situation is a listener's profile at a time of day. All are equally likely.

    Profiles are in order of activity tier. Weights are signal × card, on the signals that
    `signals` lists.
    """

    genre: Ints
    energy: Floats
    popularity: Floats
    taste: Floats  # profile × genre
    history: Floats  # What recommenders see of the taste.
    eagerness: Floats
    fit: Floats  # The weights of how well a card suits a situation.
    recommenders: dict[str, Floats]

    def scores(self, name: str, profile: Ints, daypart: Ints) -> NDArray[np.float32]:
        return (signals(self.history[profile], daypart) @ self.recommenders[name]).astype("f4")

    def response(self, profile: Ints, daypart: Ints) -> tuple[Floats, Floats]:
        """For each card, the chance of a play once seen, and the log odds that it lasts 30 s.

        Popularity draws a tap, but only a good fit keeps the listener.
        """
        fit = signals(self.taste[profile], daypart) @ self.fit
        play = sigmoid(-3.4 + self.eagerness[profile, None] + 0.7 * fit + 0.4 * self.popularity)
        return play, 0.3 + 0.5 * fit

    def streams(self, profile: Ints, daypart: Ints) -> Floats:
        """For each card, the chance of a stream once seen."""
        play, staying = self.response(profile, daypart)
        return play * sigmoid(staying)


def signals(taste: Floats, daypart: Ints) -> Floats:
    return np.column_stack([np.ones(len(taste)), taste, np.eye(len(DAYPARTS))[daypart]])


def attention(slots: int) -> Floats:
    """The chance that a listener sees each slot."""
    return np.arange(1.0, slots + 1) ** -0.7


def situations(profiles: int) -> tuple[Ints, Ints]:
    return np.divmod(np.arange(profiles * len(DAYPARTS)), len(DAYPARTS))


@lru_cache(maxsize=8)
def build_home_page(cards: int, world_seed: int) -> HomePage:
    rng = stream("playlists", world_seed)
    tier = np.repeat(np.arange(len(VISITS)), PROFILES_PER_TIER)
    taste = rng.normal(size=(len(tier), len(GENRES)))
    # More visits reveal more of a taste. The history is the posterior mean.
    noise = 2 / np.array([*VISITS.values()])[tier, None]
    history = (taste + rng.normal(0, np.sqrt(noise), taste.shape)) / (1 + noise)
    eagerness = rng.normal(0.2 * (tier - tier.mean()), 0.7)

    genre = rng.integers(len(GENRES), size=cards)
    blend = 0.7 * np.eye(len(GENRES))[genre] + 0.3 * rng.dirichlet([0.3] * len(GENRES), cards)
    energy = rng.uniform(-1, 1, cards)
    merit = rng.normal(size=cards)
    popularity = 0.4 * merit + rng.normal(0, 0.9, cards)
    fit = np.vstack([0.5 * merit, 1.3 * blend.T, np.outer([0.6, 0.1, -0.7], energy)])

    profile, daypart = situations(len(tier))
    recommenders = _recommenders(rng, signals(history[profile], daypart), fit, popularity)
    return HomePage(genre, energy, popularity, taste, history, eagerness, fit, recommenders)


def _recommenders(
    rng: Generator, seen: Floats, fit: Floats, popularity: Floats
) -> dict[str, Floats]:
    moments = seen.T @ seen / len(seen)

    def unit(weights: Floats) -> Floats:
        centred: Floats = weights - weights.mean(axis=1, keepdims=True)
        return centred / float(np.sqrt((centred * (moments @ centred)).sum(axis=0).mean()))

    def model(quality: float) -> Floats:
        error = unit(rng.normal(size=fit.shape))
        return unit(np.sqrt(quality) * unit(fit + 0.5 * charts) + np.sqrt(1 - quality) * error)

    charts = np.zeros_like(fit)
    charts[0] = popularity
    # Trained on its own logs, production leans on what is already popular.
    production = unit(model(0.5) + 0.6 * charts)
    return {PRODUCTION: PRODUCTION_SHARPNESS * production} | {
        name: sharpness * unit(closeness * production + (1 - closeness) * model(quality))
        for name, (closeness, quality, sharpness) in RECOMMENDERS.items()
    }


@lru_cache(maxsize=64)
def true_values(cards: int, slots: int, world_seed: int) -> dict[str, tuple[float, float]]:
    """Each recommender's streams per request, and the standard error of that.

    Every situation is visited twice, so only the rankings are random, and the differences
    between the two visits measure the error.
    """
    page, rng = build_home_page(cards, world_seed), stream("playlists truth", world_seed)
    profile, daypart = situations(len(page.taste))
    draws = {name: np.empty((2, len(profile))) for name in page.recommenders}
    for part in batches(len(profile), cards):
        streams = page.streams(profile[part], daypart[part])
        for name, visits in draws.items():
            chances = softmax(page.scores(name, profile[part], daypart[part]).astype(np.float64))
            for visit in visits:
                visit[part] = conditional_means(rng, chances, streams, slots) @ attention(slots)
    return {
        name: (float((a + b).mean() / 2), float(np.linalg.norm(a - b) / (2 * len(profile))))
        for name, (a, b) in draws.items()
    }
