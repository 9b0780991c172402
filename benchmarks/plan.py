"""Checks `plan` by running what it recommends in simulated search engines.

A plan's true requests are those at which `evaluate`'s intervals give the stated lift 80% power.
They are interpolated between runs at 1/1.5 and 1.5 times the forecast. Where the recommendation is
to go on as today, the fastest way of exploring within the budget is run as well.
"""

import argparse
import itertools
import math
from statistics import NormalDist

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import ndtr

import slatecast as sc
from slatecast.simulate import search
from slatecast.simulate.browsing import BEHAVIOURS

FACTOR, TODAY = 1.5, 20_000
QUANTILE, STRICT = (NormalDist().inv_cdf(1 - 0.025 / n) for n in (1, 8))


def run(log, requests):
    """On the first requests: the lift that 80% power takes, and the lifts' intervals."""
    first = log.log.filter(pl.col("request") <= requests)
    result = sc.evaluate(first, log.policies, candidates=log.candidates, logger=log.logger)
    found = {e.policy: (e.lift_low, e.lift_high) for e in result.estimates}
    found |= {each.policy: (each.low, each.high) for each in result.baseline}
    errors = np.array([high - low for low, high in found.values()]) / 2 / QUANTILE
    least = brentq(lambda lift: ndtr(lift / errors - STRICT).mean() - 0.8, 0, 1e3)
    return least, found


def check(world, approach, lift, plain):
    """True requests and cost, and the share of intervals that hold the truth."""
    before = 0 if approach.logger else TODAY
    sizes = [before + approach.requests * FACTOR**power for power in (-1, 1)]
    log = search(round(sizes[1]), exploring=approach.logger, seed=1, **world)
    (first, _), (second, found) = (run(log, requests) for requests in sizes)
    slope = math.log(first / second) / math.log(sizes[1] / sizes[0])
    if not second <= lift <= first:  # beyond the runs, errors are taken to fall as 1/√requests
        slope = 0.5
    start, least = (sizes[1], second) if lift < second else (sizes[0], first)
    base = plain if log.logger != "unknown" else log.truth["production"]
    covered = np.mean(
        [low <= log.truth[name] - base <= high for name, (low, high) in found.items()]
    )
    requests = max(start * (least / lift) ** (1 / slope) - before, 1)
    return requests, 1 - log.truth["production"] / plain, covered


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=12)
    parser.add_argument("--first", type=int, default=2_000, help="The first world's seed.")
    parser.add_argument("--lift", type=float, default=0.05)
    given = parser.parse_args()
    kinds = zip(itertools.cycle(BEHAVIOURS), itertools.cycle(["fixed", "releases"]))
    rows = []
    for number, (users, logger) in zip(range(given.worlds), kinds, strict=False):
        world = {"users": users, "logger": logger, "world_seed": given.first + number}
        today = search(TODAY, **world)
        plan = sc.plan(
            today.log,
            today.policies,
            candidates=today.candidates,
            score="release_1",
            lift=given.lift,
        )
        plain = today.truth["production"]
        if logger != "fixed":
            plain = search(1, exploring="top(release_1)", **world).truth["production"]
        affordable = [
            a for a in plan.approaches if a.logger and a.requests and a.cost <= plan.budget
        ]
        extra = [] if plan.recommended.logger else [min(affordable, key=lambda a: a.requests)]
        for approach in (plan.recommended, *extra):
            requests, cost, covered = (0, 0, math.nan)
            if approach is plan.ab_test:
                requests = approach.requests
            elif approach.requests:
                requests, cost, covered = check(world, approach, given.lift * plain, plain)
            row = {"logger": logger, "covered": covered}
            row |= {"share": requests / plan.ab_test.requests}
            row |= {"requests": approach.requests / requests} if not math.isnan(covered) else {}
            if approach.logger:
                row |= {"cost": approach.cost / cost}
            rows.append(row)
            print(
                f"{users:13}{logger:9}{approach.logger or approach.name:40}"
                f"requests {approach.requests:7,} true {requests:9,.0f} "
                f"A/B {plan.ab_test.requests:8,}"
                + f"  cost {approach.cost:.2%} true {cost:.2%}"
                * bool(approach.logger),
                flush=True,
            )
    summarise(rows)


def summarise(rows):
    def near(some, figure):
        ratios = [row[figure] for row in some if figure in row]
        return f"{sum(1 / FACTOR <= ratio <= FACTOR for ratio in ratios)} of {len(ratios)}"

    def span(some, figure, form):
        values = [row[figure] for row in some if figure in row and "cost" in row]
        return f"{min(values):{form}} to {max(values):{form}}" if values else ""

    print(
        f"\n| Today's log | Cost within {FACTOR}× | Requests within {FACTOR}× "
        "| Forecast / true requests | True requests / the A/B test's | Lifts covered |"
    )
    print("|---" * 6 + "|")
    for logger, name in {"fixed": "One order for each query", "releases": "Four releases"}.items():
        if some := [row for row in rows if row["logger"] == logger]:
            print(
                f"| {name} | {near(some, 'cost')} | {near(some, 'requests')} "
                f"| {span(some, 'requests', '.2f')} | {span(some, 'share', '.0%')} "
                f"| {np.nanmean([row['covered'] for row in some]):.0%} |"
            )


if __name__ == "__main__":
    main()
