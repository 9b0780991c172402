"""Logs for tests, and plain arithmetic on them that shares nothing with the package."""

import itertools
import math

import numpy as np
import polars as pl

import slatecast as sc

WEIGHTING = [
    "ips",
    "snips",
    "cis(cap=1.5)",
    "ncis(cap=1.5)",
    "cis(cap=1.2, level=item)",
    "ncis(cap=1.2, level=item)",
    "ncis(cap=1.5, by=market)",
    "beta-ips",
    "pi",
    "pi-cv",
    "slot-ips",
    "rips",
    "mips(slots=2)",
]


def random_log(requests=300, longest=4, seed=0, ragged=True):
    """Independent slots, returning users, and two candidates: `new` and `old`."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1 if ragged else longest, longest + 1, requests)
    request = np.repeat(np.arange(requests), lengths)
    propensity = rng.uniform(0.1, 0.6, len(request))
    return pl.DataFrame(
        {
            "request": request,
            "user": rng.integers(0, requests // 3 + 1, requests)[request],
            "market": rng.choice(["de", "fr", "uk"], requests)[request],
            "slot": np.concatenate([np.arange(1, length + 1) for length in lengths]),
            "reward": (rng.random(len(request)) < 0.3).astype(float),
            "propensity": propensity,
            "new": propensity * rng.uniform(0.4, 1.6, len(request)),
            "old": propensity * rng.uniform(0.8, 1.2, len(request)),
        }
    )


def evaluate(log, estimators="auto", policies="new", **options):
    return sc.evaluate(
        log, policies, estimators=estimators, **{"propensities": "independent"} | options
    )


def values(result):
    return {estimate.estimator: estimate.value for estimate in result.estimates}


def figures(result):
    """Every number in a result's estimates."""
    return result.table.select(pl.col(pl.Float64)).fill_null(-1).to_numpy()


def softmax(scores):
    odds = [math.exp(score - max(scores)) for score in scores]
    return [each / sum(odds) for each in odds]


def best(scores):
    return [(score == max(scores)) / list(scores).count(max(scores)) for score in scores]


def rankings(scores, slots, choose=softmax, epsilon=0.0):
    """The chance of every ranking, when each slot is chosen from what is left."""
    chances = {}
    for slate in itertools.permutations(range(len(scores)), slots):
        left, chance = list(range(len(scores))), 1.0
        for item in slate:
            chance *= choose([scores[each] for each in left])[left.index(item)]
            left.remove(item)
        chances[slate] = (1 - epsilon) * chance + epsilon / math.perm(len(scores), slots)
    return chances


def products(slots):
    """The chance of every slate, from each slot's own probabilities."""
    return {
        slate: math.prod(slot[item] for slot, item in zip(slots, slate, strict=True))
        for slate in itertools.product(*(range(len(slot)) for slot in slots))
    }


def marginal(chances, slot, item):
    return sum(chance for slate, chance in chances.items() if slate[slot] == item)


def prefix(chances, start):
    return sum(chance for slate, chance in chances.items() if slate[: len(start)] == start)


def stated(chances, slate, slot, meaning):
    """What a log of this meaning holds for one row."""
    if meaning in ("independent", "marginal"):
        return marginal(chances, slot, slate[slot])
    if meaning == "joint":
        return chances[slate]
    above = prefix(chances, slate[:slot]) if meaning == "conditional" else 1
    return prefix(chances, slate[: slot + 1]) / above if above else 0.0


def enumerated(logger, reward, copies, policy=None, meaning="conditional"):
    """A log that holds each slate exactly as often as `logger` would show it.

    An unbiased estimator gives the true value on it. `reward` gives a slate's item rewards.
    """
    rows = []
    slates = [s for s, chance in logger.items() for _ in range(round(chance * copies))]
    assert len(slates) == copies
    for request, slate in enumerate(slates):
        for slot, (item, earned) in enumerate(zip(slate, reward(slate), strict=True)):
            row = {"request": request, "slot": slot, "item": item, "reward": float(earned)}
            row["propensity"] = stated(logger, slate, slot, meaning)
            rows.append(row | ({"new": stated(policy, slate, slot, meaning)} if policy else {}))
    return pl.DataFrame(rows)


def truth(policy, reward):
    return sum(chance * sum(reward(slate)) for slate, chance in policy.items())


def own_slot(slate):
    return [1 + (item * 3 + slot * 2) % 5 for slot, item in enumerate(slate)]


def top_down(slate):
    return [1 + (sum(slate[: slot + 1]) * (slate[0] + 2)) % 5 for slot in range(len(slate))]


def first_two_slots(slate):
    return [1 + (slate[0] + 1) * (slate[1] + 2) % 4] + [0] * (len(slate) - 1)


def whole_slate(slate):
    return [1 + math.prod(item + 2 for item in slate) % (5 + slot) for slot in range(len(slate))]
