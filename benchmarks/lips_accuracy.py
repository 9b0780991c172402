"""The error and coverage of LIPS in the slate study's world, beside the baselines."""

import argparse
import contextlib
import itertools
from unittest import mock

import jax
import numpy as np
import polars as pl
from processes import header, row

import slatecast as sc
from slatecast.models.abstractions import training
from slatecast.simulate import slates

BASELINES = ["ips", "pi", "mips(slots=4)"]
LIPS = ["lips", "lips(select=pas-if)"]
PUBLISHED = "lips(schedule=published)"
REWARDS, SPREADS = (1, 2, 3), (1, 3)
#: The fast schedule was tuned on the worlds from 100 to 105.
FIRST_WORLD = 1_000


def evaluate(world, estimators):
    options = {"candidates": world.candidates, "logger": world.logger, "context": world.context}
    return sc.evaluate(world.log, world.policies, estimators=estimators, **options)


def published_paths(worlds):
    """Train every log's networks side by side, as further folds. One log leaves a GPU idle."""
    asked = mock.Mock(side_effect=InterruptedError)
    with mock.patch.dict(training.SCHEDULES, published=asked):
        for world in worlds:
            with contextlib.suppress(InterruptedError):
                evaluate(world, PUBLISHED)
    logs = [call.args[0] for call in asked.call_args_list]
    starts = np.cumsum([0] + [len(log.rewards) for log in logs])
    together = training.Examples(
        jax.tree.map(lambda *parts: np.concatenate(parts), *(log.slates for log in logs)),
        np.concatenate([log.rewards for log in logs]),
        [seen + start for log, start in zip(logs, starts, strict=False) for seen in log.seen],
        logs[0].groups,
    )
    path = training.published(together, *asked.call_args.args[1:])
    return [
        jax.tree.map(lambda a, log=log: np.split(a, len(logs))[log], path)
        for log in range(len(logs))
    ]


def estimates(world, estimators):
    result = evaluate(world, estimators)
    yield "logged mean", result.logged
    yield from ((estimate.estimator, estimate) for estimate in result.estimates)
    for point in result.paths[0].points:
        yield point.estimate.method, point.estimate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=12, help="for each reward and spread")
    parser.add_argument("--published", action="store_true", help="slow without a GPU")
    parser.add_argument("--spreads", type=int, nargs="+", default=SPREADS)
    arguments = parser.parse_args()
    cells = list(itertools.product(arguments.spreads, REWARDS, range(arguments.worlds)))
    worlds = [
        slates(spread=spread, reward=reward, world_seed=FIRST_WORLD + number)
        for number, (spread, reward, _) in enumerate(cells)
    ]
    paths = published_paths(worlds) if arguments.published else [None] * len(worlds)
    rows = []
    for (spread, reward, _), world, path in zip(cells, worlds, paths, strict=True):
        with mock.patch.dict(training.SCHEDULES, published=mock.Mock(return_value=path)):
            found = list(estimates(world, BASELINES + LIPS + [PUBLISHED] * arguments.published))
        truth = world.truth["target"]
        rows += [
            (name, spread, reward, truth, each.value, each.low, each.high) for name, each in found
        ]
    names = ["estimator", "spread", "reward", "truth", "value", "low", "high"]
    table = pl.DataFrame(rows, names, orient="row")

    truth = pl.col("truth")
    error = ((pl.col("value") - truth) ** 2).sum() / (truth**2).sum()
    print(f"{len(worlds)} logs, on {jax.devices()[0].device_kind}")
    for spread in arguments.spreads:
        header(
            f"Spread {spread}",
            *map("Reward {}".format, REWARDS),
            "Geometric mean",
            "Covered",
            "Width",
        )
        for (name,), own in table.filter(spread=spread).group_by("estimator", maintain_order=True):
            errors = [own.filter(reward=reward).select(error).item() for reward in REWARDS]
            covered = own.select(truth.is_between("low", "high").sum()).item()
            row(
                name,
                *(f"{each:.3g}" for each in (*errors, np.exp(np.log(errors).mean()))),
                f"{covered}/{own.height}",
                f"{(own['high'] - own['low']).median():.2f}",
            )


if __name__ == "__main__":
    main()
