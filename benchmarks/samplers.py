"""A logger that is known from replayed draws, against the same with exact propensities.

    uv run python benchmarks/samplers.py [--worlds 30] [--first 100] [--draws 200] [--by request]

Production is Thompson sampling, alone or followed by a business rule. Its true distribution is a
pool of its slates for each query, from which exact propensities are counted. Each world has its own
sizes, scores and log, and two candidates that keep to the same rule. Worlds below 100 were used
while the method was written.
"""

import argparse
from collections import defaultdict

import numpy as np
import polars as pl

import slatecast as sc

RULES = "Thompson sampling", "pinned slot", "category cap"
ESTIMATORS = "auto", "slot-ips"
REQUESTS, QUERIES, POOL = 1_500, 20, 4_000
CATEGORIES, CAP = 4, 2


def served(scores, rule, slots):
    """Item 0 is pinned to the second slot. An item's category is its number modulo 4."""
    order = np.argsort(-scores, axis=-1)
    if rule == "pinned slot":
        rest = order[order != 0].reshape(*order.shape[:-1], -1)
        return np.insert(rest, 1, 0, axis=-1)[..., :slots]
    if rule == "category cap":
        own = order[..., None] % CATEGORIES == np.arange(CATEGORIES)
        over = (own.cumsum(axis=-2) * own).sum(axis=-1) > CAP
        order = np.take_along_axis(order, np.argsort(over, axis=-1, kind="stable"), axis=-1)
    return order[..., :slots]


def rows(slates, *names):
    places = np.indices(slates.shape).reshape(slates.ndim, -1)
    return pl.DataFrame(
        {**dict(zip([*names, "slot"], places, strict=True)), "item": slates.ravel()}
    )


def trial(seed, rule, draws, by):
    """Yields the error of each lift, and its interval's ends less the truth."""
    rng = np.random.default_rng(seed)
    items, slots = rng.integers(10, 31), rng.integers(3, 6)
    quality = rng.normal(size=(QUERIES, items))
    appeal, attention = 1 / (1 + np.exp(1.3 - quality)), np.arange(1, slots + 1) ** -0.6
    old, near, far = (quality + noise * rng.normal(size=quality.shape) for noise in (0.8, 0.5, 0.4))
    scores = {"near": old + near, "far": far}
    doubt = rng.uniform(0.6, 1.4) * rng.uniform(0.6, 1.4, quality.shape)
    samples = old[:, None] + doubt[:, None] * rng.normal(size=(QUERIES, POOL, items))
    pool, each = served(samples, rule, slots), np.arange(QUERIES)[:, None]
    lists = {name: served(score, rule, slots) for name, score in scores.items()}
    usual = (appeal[each[..., None], pool] @ attention).mean()
    truth = {name: (appeal[each, of] @ attention).mean() - usual for name, of in lists.items()}

    query = rng.integers(QUERIES, size=REQUESTS)
    shown = pool[query, rng.integers(POOL, size=REQUESTS)]
    marginals = np.zeros((QUERIES, items, slots))
    np.add.at(marginals, (each[..., None], pool, np.arange(slots)), 1 / POOL)
    log = rows(shown, "request").with_columns(
        query=query.repeat(slots),
        reward=1 * (rng.random(shown.shape) < appeal[query[:, None], shown] * attention).ravel(),
        exact=marginals[query[:, None], shown, np.arange(slots)].ravel(),
    )
    candidates = rows(np.indices(quality.shape)[1], "query").drop("slot")
    candidates = candidates.with_columns(old=old.ravel(), near=near.ravel(), far=far.ravel())
    keys = query[:, None] if by == "request" else each
    replay = rows(pool[keys, rng.integers(POOL, size=(len(keys), draws))], by, "draw")
    loggers = {
        "exact": {"propensity": "exact", "propensities": "marginal"},
        "draws": {"logger": sc.lists(replay)},
    }
    policies = {name: sc.lists(rows(of, "query")) for name, of in lists.items()}
    for arm, logger in loggers.items():
        result = sc.evaluate(log, policies, candidates=candidates, estimators=ESTIMATORS, **logger)
        for e in result.estimates:
            yield e.estimator, arm, np.array([e.lift, e.lift_low, e.lift_high]) - truth[e.policy]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=30, help="for each rule")
    parser.add_argument("--first", type=int, default=100)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--by", choices=["request", "query"], default="request")
    given, found = parser.parse_args(), defaultdict(list)
    for number in range(given.worlds * len(RULES)):
        rule = RULES[number % len(RULES)]
        for estimator, arm, errors in trial(given.first + number, rule, given.draws, given.by):
            found[estimator, rule, arm].append(errors)
            found[estimator, "all", arm].append(errors)
    print("| Estimator | Logger | Coverage | Exact's | RMSE / exact's | Width / exact's |")
    print("|---|---|---|---|---|---|")
    for estimator in ESTIMATORS:
        for rule in (*RULES, "all"):
            error, low, high = np.array([found[estimator, rule, a] for a in ("draws", "exact")]).T
            covered = ((low <= 0) & (high >= 0)).mean(axis=0)
            rmse, width = np.sqrt((error**2).mean(axis=0)), np.median(high - low, axis=0)
            print(
                f"| `{estimator}` | {rule} | {covered[0]:.1%} | {covered[1]:.1%} | "
                f"{rmse[0] / rmse[1]:.2f} | {width[0] / width[1]:.2f} |"
            )


if __name__ == "__main__":
    main()
