"""Logs from a home page of playlists, after the setting of Gruson et al. (2019)."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray

from slatecast.arrays import Ints
from slatecast.simulate.draws import (
    conditional_chances,
    draw_rankings,
    returning_users,
    shown,
    softmax,
    stream,
)
from slatecast.simulate.home_page import (
    DAYPARTS,
    GENRES,
    PROFILES_PER_TIER,
    RECOMMENDERS,
    STREAM_SECONDS,
    VISITS,
    HomePage,
    attention,
    build_home_page,
    true_values,
)
from slatecast.simulate.simulation import PRODUCTION, Simulation, check_count, check_draw
from slatecast.simulate.tables import batches, ids, long_table, named

LONGEST_SECONDS = 7_200


class Traffic(NamedTuple):
    """One entry per request."""

    request: Ints
    user: Ints
    profile: Ints
    daypart: Ints


def playlists(
    *,
    requests: int = 10_000,
    slots: int = 8,
    cards: int = 200,
    shuffled_requests: int | None = None,
    seed: int = 0,
    world_seed: int = 0,
) -> Simulation:
    """Streams from ranked playlist cards, a shuffled log, and twelve candidate recommenders.

    The shuffled log has a twentieth of the requests, unless `shuffled_requests` says otherwise.
    """
    check_draw(requests, seed, world_seed)
    check_count("cards", cards, 2)
    check_count("slots", slots, 1, cards)
    if shuffled_requests is None:
        shuffled_requests = max(1, requests // 20)
    check_count("shuffled_requests", shuffled_requests, 0)
    page, values = build_home_page(cards, world_seed), true_values(cards, slots, world_seed)

    rng = stream("playlists log", world_seed, seed)
    traffic = traffic_of(rng, requests, first=1)
    candidates, shuffled = candidates_of(page, traffic), None
    log = log_of(rng, page, traffic, candidates, slots)
    if shuffled_requests:
        first = max(requests, int(traffic.user.max())) + 1
        offered = candidates_of(page, traffic := traffic_of(rng, shuffled_requests, first))
        shuffled = log_of(rng, page, traffic, offered, slots, is_shuffled=True)
        candidates = pl.concat([candidates, offered], rechunk=False)

    return Simulation(
        log=log,
        candidates=candidates,
        truth={name: value for name, (value, _) in values.items()},
        truth_error={name: error for name, (_, error) in values.items()},
        policies={name: f"softmax(score_{name})" for name in RECOMMENDERS},
        logger=f"softmax(score_{PRODUCTION})",
        propensities="conditional",
        context=[name for name in log.columns if name.startswith("x_")],
        features=["genre", "energy", "popularity"],
        shuffled=shuffled,
    )


def traffic_of(rng: Generator, requests: int, first: int) -> Traffic:
    """New requests from new users. The ids of both start at `first`."""
    user, tier = returning_users(rng, requests, tuple(VISITS.values()))
    profile = tier * PROFILES_PER_TIER + rng.integers(PROFILES_PER_TIER, size=len(tier))
    daypart = rng.integers(len(DAYPARTS), size=requests)
    return Traffic(first + np.arange(requests), first + user, profile[user], daypart)


def candidates_of(page: HomePage, traffic: Traffic) -> pl.DataFrame:
    requests, cards = len(traffic.request), len(page.genre)
    columns: dict[str, NDArray[np.generic]] = {
        "request": traffic.request.astype(np.int32)[:, None],
        "item": ids(cards),
        "genre": page.genre.astype(np.uint8),
        "energy": page.energy.astype(np.float32),
        "popularity": page.popularity.astype(np.float32),
    }
    for name in page.recommenders:
        columns[f"score_{name}"] = scores = np.empty((requests, cards), dtype=np.float32)
        for part in batches(requests, cards):
            scores[part] = page.scores(name, traffic.profile[part], traffic.daypart[part])
    # An enum takes one byte a row, where text takes sixteen.
    return long_table(columns).with_columns(named("genre", GENRES, pl.Enum(GENRES)))


def log_of(
    rng: Generator,
    page: HomePage,
    traffic: Traffic,
    candidates: pl.DataFrame,
    slots: int,
    is_shuffled: bool = False,
) -> pl.DataFrame:
    request, user, profile, daypart = traffic
    scores = candidates[f"score_{PRODUCTION}"].to_numpy().reshape(len(request), -1)
    shape = (len(request), slots)
    rankings = np.empty(shape, dtype=np.int64)
    propensity, play, staying = np.empty((3, *shape))
    for part in batches(*scores.shape):
        chances = softmax(scores[part].astype(np.float64) * (not is_shuffled))
        rankings[part] = drawn = draw_rankings(rng, chances, slots)
        propensity[part] = conditional_chances(chances, drawn)
        play[part], staying[part] = (
            shown(values, drawn) for values in page.response(profile[part], daypart[part])
        )

    # Log-logistic lengths: a play reaches 30 s with the chance sigmoid(staying).
    length = np.clip(STREAM_SECONDS * np.exp(rng.logistic(staying)), 1, LONGEST_SECONDS)
    seconds = (length * (rng.random(shape) < attention(slots) * play)).astype(np.int32)
    return long_table(
        {
            "request": request.astype(np.int32)[:, None],
            "user": user[:, None],
            "slot": ids(slots),
            "item": ids(len(page.genre))[rankings],
            "seconds": seconds,
            "reward": (seconds >= STREAM_SECONDS).astype(np.int32),
            "propensity": propensity,
        }
    ).hstack(contexts_of(page, traffic, slots))


def contexts_of(page: HomePage, traffic: Traffic, rows: int) -> pl.DataFrame:
    """With so many rows for each request."""
    profile, daypart = traffic.profile.repeat(rows), traffic.daypart.repeat(rows)
    columns = {"x_activity": profile // PROFILES_PER_TIER, "x_daypart": daypart}
    history = {f"x_{name}": page.history[profile, i] for i, name in enumerate(GENRES)}
    labels = named("x_activity", list(VISITS)), named("x_daypart", DAYPARTS)
    return pl.DataFrame({**columns, **history}).with_columns(labels)
