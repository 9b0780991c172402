"""A world drawn at random from a family, a log of it, and each policy's true value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import brentq

from slatecast.arrays import Floats, Ints
from slatecast.simulate.browsing import Results
from slatecast.simulate.draws import returning_users, sigmoid, softmax, stream
from slatecast.simulate.simulation import PRODUCTION
from slatecast.simulate.tables import long_table

_TRAITS, GENRES = 6, 6
#: The truth averages expected rewards over this many slates, or four times the log's if more.
_SLATES = 50_000
#: The `level` candidate's value over production's: below 1 by about the truth's own error.
_LEVEL = 0.998
_SPEND_SPREAD = 1.0


class Users(Protocol):
    """Rewards by [request, slot], or by [request, 1] for the slate's own."""

    def means(self, page: Results) -> Floats: ...
    def clicks(self, page: Results, rng: Generator) -> NDArray[Any]: ...


@dataclass(frozen=True)
class WorldFamily:
    """Each pair is a range, from which a world draws its own value."""

    users: Callable[[Generator], Users]
    requests: int
    slots: tuple[int, int]
    #: In the catalogue of a ranking, or else in each slot's own list.
    items: tuple[int, int]
    ranking: bool = False
    #: The standard deviation of the bold candidates' scores. Production's is about 1.
    boldness: tuple[float, float] = (1.2, 2.0)
    #: Without a candidates table, the log holds each policy's chance of the shown item.
    candidates: bool = True
    #: If any, there are so many kinds of request, which the log names and the table is keyed by.
    queries: int = 0
    #: A user makes about 1, 5 or 25 requests.
    returning: bool = False
    #: A click earns the item's price times a log-normal quantity.
    spend: bool = False


@dataclass(frozen=True, eq=False)
class LeagueLog:
    """Evaluate it with `evaluate(log, policies, **options)`."""

    log: pl.DataFrame
    policies: dict[str, str]
    options: dict[str, Any]
    #: Mean reward per request by policy, "production" among them, and its standard error.
    truth: dict[str, float]
    truth_error: dict[str, float]


class World:
    """Each request has one of many profiles, of whose six traits the context shows three.

    Production and four candidates are softmaxes of scores that know part of a user's liking.
    `better` and `worse` are bold, `near` is a small step from production, and `level` is bold but
    worth what production is.
    """

    def __init__(self, family: WorldFamily, seed: int) -> None:
        self.family, self.seed, rng = family, seed, stream("league world", seed)
        self.slots = int(rng.integers(*family.slots, endpoint=True))
        self.width = int(rng.integers(*family.items, endpoint=True))
        size = self.width * (1 if family.ranking else self.slots)
        self.traits = rng.normal(size=(family.queries or 1_000, _TRAITS))
        self.genres = rng.integers(GENRES, size=size)
        self.prices = rng.lognormal(0, 0.5, size) if family.spend else np.ones(size)
        loadings = rng.normal(size=(GENRES, _TRAITS))[self.genres]
        taste = self.traits @ (loadings + rng.normal(size=loadings.shape)).T / np.sqrt(2 * _TRAITS)
        personal = rng.uniform(0.3, 0.8)
        liking = np.sqrt(1 - personal) * rng.normal(size=size) + np.sqrt(personal) * taste
        eagerness = rng.uniform(0.2, 0.8) * rng.normal(size=(len(taste), 1))
        self.appeal = sigmoid(rng.uniform(0.7, 1.3) * liking + eagerness - rng.uniform(0.8, 2.2))
        self.attention = np.arange(1, self.slots + 1) ** -rng.uniform(0.3, 1.0)
        self.users = family.users(rng)
        self.scores = self._scores(liking, rng)

    def _scores(self, liking: Floats, rng: Generator) -> dict[str, Floats]:
        def scorer() -> Callable[[float], Floats]:
            """From a correlation with the liking to scores. Its errors favour some genres."""
            size = len(self.genres)
            error = rng.normal(size=GENRES)[self.genres] + rng.normal(size=size)
            error = error + self.traits @ rng.normal(size=(_TRAITS, size)) / np.sqrt(_TRAITS)
            return lambda quality: quality * liking + np.sqrt((1 - quality**2) / 3) * error

        quality, bold = rng.uniform(0.2, 0.5), rng.uniform(*self.family.boldness)
        production, level = rng.uniform(0.7, 1.2) * scorer()(quality), scorer()
        aim = _LEVEL * self._value(production)[0]

        def excess(quality: float) -> float:
            return self._value(bold * level(quality))[0] - aim

        try:
            found = brentq(excess, -0.9, 0.9, xtol=1e-3)
        except ValueError:  # where no score changes the value, any is level
            found = 0.9
        return {
            PRODUCTION: production,
            "better": bold * scorer()(rng.uniform(0.6, 0.9)),
            "near": 0.9 * production + 0.4 * scorer()(rng.uniform(0.3, 0.9)),
            "level": bold * level(found),
            "worse": bold * scorer()(quality - rng.uniform(0.3, 0.6)),
        }

    def _chances(self, scores: Floats) -> Floats:
        """By [profile, list, item]. A ranking has one list."""
        return softmax(scores.reshape(len(scores), -1, self.width))

    def _slates(self, scores: Floats, profiles: Ints, rng: Generator) -> Ints:
        """All the lists lie end to end on a line, and a slot takes the item at a random point.

        In a ranking the point steps over the items above, so the cost ignores the catalogue's size.
        """
        chances, ranking = self._chances(scores).ravel(), self.family.ranking
        starts, first = chances.cumsum() - chances, profiles * scores.shape[1]
        cells = np.empty((self.slots, len(profiles)), np.int64)
        for slot, luck in enumerate(rng.random(cells.shape)):
            above = np.sort(cells[: slot * ranking], axis=0)
            point = starts[first + (0 if ranking else slot * self.width)]
            point += luck * (1 - chances[above].sum(axis=0))
            for cell in above:
                point += chances[cell] * (point >= starts[cell])
            cells[slot] = starts.searchsorted(point, side="right") - 1
        return np.asarray((cells - first).T)

    def _page(self, profiles: Ints, items: Ints) -> Results:
        appeal = self.appeal[profiles[:, None], items]
        attention = np.broadcast_to(self.attention, appeal.shape)
        return Results(appeal, attention, self.genres[items].astype(np.float64))

    def _value(self, scores: Floats) -> tuple[float, float]:
        """With its standard error. Every policy gets the same random numbers."""
        visits = max(_SLATES, 4 * self.family.requests) // len(scores)
        profiles = np.arange(len(scores)).repeat(visits)
        items = self._slates(scores, profiles, stream("league truth", self.seed))
        means = self.users.means(self._page(profiles, items))
        values = (means * self.prices[items] if self.family.spend else means).sum(axis=1)
        within = values.reshape(-1, visits).var(axis=1, ddof=1).mean()
        return float(values.mean()), float(np.sqrt(within / len(values)))

    def _propensities(self, scores: Floats, profiles: Ints, items: Ints) -> Floats:
        chances = self._chances(scores).reshape(scores.shape)[profiles[:, None], items]
        return chances / (1 - chances.cumsum(axis=1) + chances) if self.family.ranking else chances

    def log(self, seed: int = 0) -> LeagueLog:
        family, rng = self.family, stream("league log", self.seed, seed)
        user = request = np.arange(family.requests)
        if family.returning:
            user, _ = returning_users(rng, family.requests, (1, 5, 25))
        profiles = rng.integers(len(self.traits), size=user.max() + 1)[user]
        items = self._slates(self.scores[PRODUCTION], profiles, rng)
        rewards = self.users.clicks(self._page(profiles, items), rng).astype(np.float64)
        if family.spend:
            quantity = rng.lognormal(-(_SPEND_SPREAD**2) / 2, _SPEND_SPREAD, items.shape)
            rewards *= self.prices[items] * quantity
        context = {f"x_{i}": self.traits[profiles, i, None] for i in range(_TRAITS // 2)}
        columns: dict[str, NDArray[Any]] = {
            "request": request[:, None],
            "slot": np.arange(self.slots),
            "item": items,
        }
        columns |= {"user": user[:, None]} if family.returning else {}
        columns |= {"query": profiles[:, None]} if family.queries else {}
        columns |= {"reward" if rewards.shape == items.shape else "slate_reward": rewards} | context
        for name, scores in self.scores.items():
            column = "propensity" if name == PRODUCTION else f"p_{name}"
            columns[column] = self._propensities(scores, profiles, items)
        form = "softmax(score_{})" if family.candidates else "p_{}"
        policies = {name: form.format(name) for name in self.scores}
        options: dict[str, Any] = {
            "propensities": "conditional" if family.ranking else "independent"
        }
        logger = policies.pop(PRODUCTION)
        if family.candidates:
            table = self._table(profiles)
            # Named, as the published network would otherwise see only the items' ids.
            features = table.columns[table.columns.index("genre") :]
            options = {"candidates": table, "logger": logger}
            options |= {"context": [*context], "features": features}
        values = {name: self._value(scores) for name, scores in self.scores.items()}
        truth, error = ({name: each[i] for name, each in values.items()} for i in (0, 1))
        return LeagueLog(long_table(columns), policies, options, truth, error)

    def _table(self, profiles: Ints) -> pl.DataFrame:
        family, item = self.family, np.arange(len(self.genres))
        lists = np.arange(family.queries) if family.queries else profiles
        columns: dict[str, NDArray[Any]] = {
            "query" if family.queries else "request": np.arange(len(lists))[:, None],
            **({} if family.ranking else {"slot": item // self.width}),
            "item": item,
            "genre": self.genres,
            **({"price": self.prices} if family.spend else {}),
            **{f"score_{name}": scores[lists] for name, scores in self.scores.items()},
        }
        return long_table(columns).with_columns(pl.col("genre").cast(pl.String))


@dataclass(frozen=True)
class Formula:
    """Users given by their mean reward: a chance of a click, or with `noise`, a normal's mean."""

    mean: Callable[[Results], Floats]
    noise: float = 0.0

    def means(self, page: Results) -> Floats:
        return self.mean(page).reshape(len(page.appeal), -1)

    def clicks(self, page: Results, rng: Generator) -> NDArray[Any]:
        means = self.means(page)
        return rng.normal(means, self.noise) if self.noise else rng.random(means.shape) < means
