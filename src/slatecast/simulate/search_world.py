"""A search engine that sorts by a score, and eight other rankers that do too."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator

from slatecast.arrays import Floats, Ints
from slatecast.simulate import browsing, judgements
from slatecast.simulate.draws import conditional_chances, draw_rankings, shown
from slatecast.simulate.exploration import explorer
from slatecast.simulate.simulation import (
    PRODUCTION,
    Population,
    Simulation,
    check_count,
    check_draw,
)
from slatecast.simulate.tables import ids, long_table, named
from slatecast.specs import one_of

#: How many deterministic releases share the traffic. None draws from a softmax.
LOGGERS = {"releases": 4, "fixed": 1, "softmax": None}
DEVICES = "desktop", "phone"
_DOCUMENTS, _QUERIES, _CANDIDATES = 14, 300, 8
_TEMPERATURE = 0.3
#: Lists in the population where none repeats, and slates behind a softmax's true value.
_POPULATION = 100_000


@dataclass(frozen=True)
class _Queries:
    """Arrays are by [query, document]."""

    documents: judgements.Collection
    appeal: Floats
    topic: Floats
    price: Floats
    scores: dict[str, Floats]

    def ranked(self, score: str, slots: int) -> Ints:
        return np.argsort(-self.scores[score], axis=1, kind="stable")[:, :slots]


def search(
    requests: int = 20_000,
    *,
    users: str = "mixed",
    logger: str = "releases",
    exploring: str | None = None,
    data: str | os.PathLike[str] | None = None,
    slots: int = 8,
    personalised: bool = False,
    unlogged: bool = False,
    devices: bool = False,
    revenue: bool = False,
    bias: float = 1.0,
    unseen: int = 0,
    seed: int = 0,
    world_seed: int = 0,
) -> Simulation:
    """A log of searches and clicks. `users` is one of `browsing.BEHAVIOURS`.

    Production is four deterministic `releases`, one `fixed` order for each query, or a cool
    `softmax`. `data` is a LETOR file. If `personalised`, no query repeats. If `unlogged`,
    production knows something of relevance that no column holds, and its scores are withheld.
    With `devices`, phones show a list and desktops a grid. With `revenue`, a click earns an amount.
    `exploring` is a logger that replaces production in the same world, such as
    `swap(release_1, rate=0.5)`. `bias` multiplies the error in production's use of the features.
    `unseen` more queries, or at most a third of a file's, stay out of the log, to judge training.
    """
    check_draw(requests, seed, world_seed)
    check_count("slots", slots, 2, _DOCUMENTS)
    releases = one_of(logger, "logger", LOGGERS)
    world, rng = (
        np.random.default_rng([world_seed, 1]),
        np.random.default_rng([world_seed, seed, 2]),
    )
    known = {name: name for name in browsing.BEHAVIOURS}
    behaviour = browsing.behaviour(one_of(users, "users", known), world)
    curves = _curves(world, slots)[: 1 + devices]
    count = max(_POPULATION, requests) if personalised else _QUERIES
    lists = _lists(world, data, count + unseen, personalised, unlogged, releases or 1, bias)
    every, sizes = len(lists.appeal), lists.documents.sizes
    count = every - (min(unseen, every // 3) if data and not personalised else unseen)
    traffic = (np.arange(count) + 5.0) ** (0.0 if personalised else -world.uniform(0.3, 1.0))
    traffic /= traffic.sum()
    served = [f"release_{n + 1}" for n in range(releases or 1)]

    def page(queries: Ints, slates: Ints, device: Ints | int) -> browsing.Results:
        appeal, topic = (x[queries[:, None], slates] for x in (lists.appeal, lists.topic))
        return browsing.Results(appeal, np.broadcast_to(curves[device], slates.shape), topic)

    def earned(queries: Ints, slates: Ints) -> Floats:
        means = [behaviour.means(page(queries, slates, d)) for d in range(len(curves))]
        worth = lists.price[queries[:, None], slates] if revenue else 1.0
        return np.asarray((np.mean(means, axis=0) * worth).sum(axis=1))

    def value(score: str) -> float:
        return float(traffic @ earned(np.arange(count), lists.ranked(score, slots)[:count]))

    policies = {name: f"top({name})" for name in lists.scores if name not in served}
    truth = {name: value(name) for name in policies}
    errors = dict.fromkeys([PRODUCTION, *policies], 0.0)
    queries = (
        rng.permutation(count)[:requests]
        if personalised
        else rng.choice(count, requests, p=traffic)
    )
    columns: dict[str, Any] = {
        "request": ids(requests)[:, None],
        "query": queries[:, None] + 1,
        "slot": ids(slots),
    }

    def mean_over_draws(draw: Callable[[Ints], Ints]) -> tuple[float, float]:
        repeats = np.arange(count).repeat(max(2 * _POPULATION // count, 2))
        draws = earned(repeats, draw(repeats)).reshape(count, -1)
        variance = traffic**2 @ draws.var(axis=1, ddof=1) / draws.shape[1]
        return float(traffic @ draws.mean(axis=1)), float(np.sqrt(variance))

    if exploring:
        explore, scores = explorer(exploring, served[0]), lists.scores[served[0]]
        truth[PRODUCTION], errors[PRODUCTION] = mean_over_draws(
            lambda some: explore(world, scores[some], slots)
        )
        slates = explore(rng, scores[queries], slots)
    elif releases:
        truth[PRODUCTION] = float(np.mean([value(name) for name in served]))
        arm = rng.integers(releases, size=requests)
        slates = np.stack([lists.ranked(name, slots) for name in served])[arm, queries]
        columns["release"] = arm[:, None] + 1
    else:
        chances = np.exp(lists.scores[served[0]] / _TEMPERATURE).clip(min=1e-300)
        truth[PRODUCTION], errors[PRODUCTION] = mean_over_draws(
            lambda some: draw_rankings(world, chances[some], slots)
        )
        slates = draw_rankings(rng, chances[queries], slots)
        columns |= {} if unlogged else {"propensity": conditional_chances(chances[queries], slates)}
    device = rng.integers(len(curves), size=requests)
    reward = behaviour.clicks(page(queries, slates, device), rng).astype(np.float64)
    if revenue:
        reward *= shown(lists.price[queries], slates) * rng.gamma(4, 1 / 4, slates.shape)
    columns |= {"item": queries[:, None] * _DOCUMENTS + slates + 1, "reward": reward}
    columns |= {"device": device[:, None]} if devices else {}
    log = long_table(columns).filter((np.arange(slots) < sizes[queries, None]).ravel())
    hidden = served if unlogged else []
    candidates, features = _candidates(lists, np.unique(queries), hidden, revenue)

    def population(some: Ints, shares: Floats) -> Population:
        real = np.arange(_DOCUMENTS) < sizes[some, None]

        def sorted_by(scores: Floats) -> float:
            table = np.full(real.shape, -np.inf)
            table[real] = scores
            return float(shares @ earned(some, np.argsort(-table, axis=1, stable=True)[:, :slots]))

        offered = _candidates(lists, some, hidden, revenue)[0]
        return Population(offered, lists.appeal[some][real], sorted_by)

    others = np.arange(count, every)
    spec = "unknown" if releases else f"softmax({served[0]}, temperature={_TEMPERATURE})"
    return Simulation(
        log=log.with_columns(named("device", DEVICES)) if devices else log,
        candidates=candidates,
        truth={PRODUCTION: truth.pop(PRODUCTION), **truth},
        truth_error=errors,
        policies=policies,
        logger="unknown" if unlogged else exploring or spec,
        propensities="conditional",
        context=["device"] * devices,
        features=features,
        seen=population(np.arange(count), traffic) if unseen else None,
        unseen=population(others, np.full(len(others), 1 / len(others))) if unseen else None,
    )


def _curves(rng: Generator, slots: int) -> Floats:
    """Attention on a grid of three columns is the last, and otherwise that on a list."""
    places, steepness = np.arange(slots), rng.uniform(0.5, 1.1)
    listed = (places + 1.0) ** -steepness * np.exp(rng.normal(0, 0.05, slots) * (places > 0))
    grid = (places // 3 + 1.0) ** -steepness * np.array([1.0, 0.9, 0.6])[places % 3]
    return np.stack([listed, grid])


def _lists(
    rng: Generator,
    data: str | os.PathLike[str] | None,
    count: int,
    personalised: bool,
    unlogged: bool,
    releases: int,
    bias: float,
) -> _Queries:
    if data is None:
        documents = judgements.generated(rng, count, _DOCUMENTS)
    else:
        documents = judgements.letor(data, _DOCUMENTS)
        order = rng.integers(len(documents.sizes), size=count)
        order = order if personalised else rng.permutation(len(documents.sizes))
        taste = rng.normal(0, 0.5 * personalised, (len(order), _DOCUMENTS))
        relevance = (documents.relevance[order] + taste).clip(0, 4)
        documents = judgements.Collection(
            relevance, documents.features[order], documents.sizes[order]
        )
    x, relevance = documents.features, documents.relevance
    real = np.arange(_DOCUMENTS) < documents.sizes[:, None]
    floor, ceiling = rng.uniform(0.02, 0.08), rng.uniform(0.6, 0.95)
    appeal = (floor + (ceiling - floor) * (2**relevance - 1) / 15) * real
    centred = (relevance - relevance[real].mean()) / relevance[real].std()
    fitted = x @ np.linalg.lstsq(x[real], centred[real])[0]

    def ranker(insight: float, noise: float, bias: float = 1.0) -> Floats:
        """It has a flawed linear model, and some insight into what the features miss."""
        flaw = x @ rng.normal(size=x.shape[2]) / np.sqrt(x.shape[2])
        error = 0.6 * bias * flaw + 0.8 * rng.normal(size=real.shape)
        return np.asarray(fitted + insight * (centred - fitted) + noise * error)

    production = ranker(0.6 if unlogged else 0.25, 0.8 if unlogged else 0.6, bias)
    scores = {f"release_{n + 1}": production + 0.35 * ranker(0, 1) for n in range(releases)}
    for n in range(_CANDIDATES):
        kept = rng.uniform(0, 0.8)
        own = ranker(rng.uniform(0, 0.6), rng.uniform(0.3, 1.2))
        scores[f"ranker_{n + 1}"] = kept * production + (1 - kept) * own
    scores = {name: np.where(real, score, -np.inf) for name, score in scores.items()}
    price = np.exp(3 + 0.3 * x[..., -1] + 0.5 * rng.normal(size=real.shape)).round(2)
    return _Queries(
        documents, appeal, rng.integers(4, size=real.shape).astype(float), price, scores
    )


def _candidates(
    lists: _Queries, queries: Ints, hidden: list[str], priced: bool
) -> tuple[pl.DataFrame, list[str]]:
    x = lists.documents.features[queries]
    features = {f"feature_{n + 1}": x[..., n] for n in range(x.shape[2])}
    features |= {"price": lists.price[queries]} if priced else {}
    scores = {name: score[queries] for name, score in lists.scores.items() if name not in hidden}
    keys = {"query": queries[:, None] + 1, "item": queries[:, None] * _DOCUMENTS + ids(_DOCUMENTS)}
    real = np.arange(_DOCUMENTS) < lists.documents.sizes[queries, None]
    return long_table(keys | features | scores).filter(real.ravel()), [*features]
