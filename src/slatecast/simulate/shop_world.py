"""A small shop: four slots that each show one of their own eight products."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from slatecast.arrays import Floats
from slatecast.simulate.draws import (
    choose,
    chosen,
    explore,
    returning_users,
    sigmoid,
    softmax,
    stream,
)
from slatecast.simulate.simulation import PRODUCTION, Simulation, check_draw
from slatecast.simulate.tables import ids, long_table, named

CATALOGUE = {
    "kitchen": "whisk apron teapot grater kettle skillet toaster blender",
    "garden": "seeds trowel gloves planter shears hose birdbath hammock",
    "sports": "frisbee goggles dumbbell football helmet racket skates tent",
    "office": "pencils stapler notebook planner mouse lamp keyboard headset",
}
CATEGORIES = list(CATALOGUE)
PRODUCTS = " ".join(CATALOGUE.values()).split()
BUDGETS = ["low", "middle", "high"]

# Slot × choice. Each slot gets a cheaper and a dearer product of every category.
PRODUCT = np.arange(len(PRODUCTS)).reshape(-1, 4).T
CATEGORY = PRODUCT // 8
PRICE = np.array([6.0, 9.0, 14.0, 19.0, 29.0, 39.0, 59.0, 89.0])[PRODUCT % 8]

ATTENTION = np.array([1.0, 0.85, 0.7, 0.6])
VISITS = (1, 4, 12)
LOYALTY = 0.6  # The chance that a visit starts in the user's favourite category, not a random one.
EPSILON = 0.1


@dataclass(frozen=True)
class Shop:
    clicks: Floats  # favourite category × budget × slot × choice, for a user of mean eagerness
    scores: dict[str, Floats]  # viewed category × budget × slot × choice
    chances: dict[str, Floats]  # as scores
    truth: dict[str, float]


@lru_cache(maxsize=8)
def build_shop(world_seed: int) -> Shop:
    rng = stream("shop", world_seed)
    appeal = rng.normal(0, 0.4, PRODUCT.shape)
    match = np.equal.outer(np.arange(len(CATEGORIES)), CATEGORY)[:, None]
    dearness = np.log(PRICE / 25)
    thrift = np.array([0.8, 0.4, 0.0])[:, None, None]
    clicks = ATTENTION[:, None] * sigmoid(-3.1 + appeal + 1.4 * match - thrift * dearness)

    # The table of P(viewed | favourite) is symmetric, so it gives P(favourite | viewed) too.
    viewed = explore(np.eye(len(CATEGORIES)), 1 - LOYALTY)
    expected = np.tensordot(viewed, clicks, axes=1)
    production = np.broadcast_to(appeal, expected.shape)
    scores = {
        PRODUCTION: production,
        "personalised": 2 * np.log(expected),
        "recently_viewed": production + 0.5 * match,
        "retrained": production + rng.normal(0, 0.25, expected.shape),
        "premium": production + dearness,
    }
    chances = {name: explore(softmax(score), EPSILON) for name, score in scores.items()}
    truth = {name: float((p * expected).sum(axis=(2, 3)).mean()) for name, p in chances.items()}
    return Shop(clicks, scores, chances, truth)


def shop(*, requests: int = 20_000, seed: int = 0, world_seed: int = 0) -> Simulation:
    """Clicks in a small shop with returning users, and four candidates. The truth is exact."""
    check_draw(requests, seed, world_seed)
    world = build_shop(world_seed)
    rng = stream("shop log", world_seed, seed)

    user, tiers = returning_users(rng, requests, VISITS)
    favourite = rng.integers(len(CATEGORIES), size=len(tiers))[user]
    budget = rng.integers(len(BUDGETS), size=len(tiers))[user]
    # A factor with mean 1 leaves the true values as they are.
    eagerness = 2 * rng.beta(1.5, 1.5, size=len(tiers))[user]
    browsing = rng.integers(len(CATEGORIES), size=requests)
    viewed = np.where(rng.random(requests) < LOYALTY, favourite, browsing)

    choice = choose(rng, world.chances[PRODUCTION][viewed, budget])
    click_chance = eagerness[:, None] * chosen(world.clicks[favourite, budget], choice)
    shown = {name: chosen(p[viewed, budget], choice) for name, p in world.chances.items()}
    policies = [name for name in world.scores if name != PRODUCTION]

    request, slot = ids(requests)[:, None], ids(len(PRODUCT))
    log = long_table(
        {
            "request": request,
            "user": user[:, None] + 1,
            "slot": slot,
            "item": PRODUCT[slot - 1, choice],
            "reward": (rng.random(choice.shape) < click_chance).astype(np.int32),
            "propensity": shown[PRODUCTION],
            **{f"p_{name}": shown[name] for name in policies},
            "x_viewed": viewed[:, None],
            "x_budget": budget[:, None],
        }
    )
    candidates = long_table(
        {
            "request": request[..., None],
            "slot": slot[:, None],
            "item": PRODUCT,
            "category": CATEGORY,
            "price": PRICE,
            **{f"score_{name}": score[viewed, budget] for name, score in world.scores.items()},
        }
    )
    product = named("item", PRODUCTS)
    return Simulation(
        log=log.with_columns(product, named("x_viewed", CATEGORIES), named("x_budget", BUDGETS)),
        candidates=candidates.with_columns(product, named("category", CATEGORIES)),
        truth=dict(world.truth),
        truth_error=dict.fromkeys(world.truth, 0.0),
        policies={name: f"softmax(score_{name}, epsilon={EPSILON})" for name in policies},
        logger=f"softmax(score_{PRODUCTION}, epsilon={EPSILON})",
        propensities="independent",
        context=["x_viewed", "x_budget"],
        features=["category", "price"],
    )
