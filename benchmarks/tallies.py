"""What saved tallies cost in CPU time, and how `auto` fares with a model from the first day."""

import argparse
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl

import slatecast as sc
from slatecast.simulate import shop

ITEMS, FIRST, LATER = 60, 2_000, 18_000
#: The correlation between the items' qualities then and now, and the items and slots now.
CHANGES = {
    "nothing": (1.0, ITEMS, 3),
    "qualities drift": (0.7, ITEMS, 3),
    "qualities are all new": (0.0, ITEMS, 3),
    "twice the items": (1.0, 2 * ITEMS, 3),
    "twice the slots": (1.0, ITEMS, 6),
}


def seconds(job, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def speed():
    options = {"policies": "p_*", "propensities": "independent"}
    shop(requests=300_000).log.write_parquet("log.parquet")
    plain = seconds(lambda: sc.evaluate("log.parquet", **options))
    saving = seconds(lambda: sc.evaluate("log.parquet", save_tally="large.npz", **options))
    print(f"Saving takes {saving / plain:.2f} times a plain run of {plain:.2f} s.")
    for day in range(30):
        sc.evaluate(shop(requests=500, seed=day).log, save_tally=f"day-{day}.npz", **options)
    print(f"Merging 30 takes {seconds(lambda: sc.merge('day-*.npz')) / plain:.2f} times that run.")
    world = shop(requests=5_000)
    modelled = {"candidates": world.candidates, "logger": world.logger, "context": "x_*"}
    sc.evaluate(world.log, world.policies, save_tally="modelled.npz", **modelled)
    for name in ("day-0.npz", "large.npz", "modelled.npz"):
        print(f"{name}: {Path(name).stat().st_size / 1e6:.2f} MB")


def day(rng, requests, start, quality, score, slots, reward):
    """Uniform rankings, their candidates, and what ranking by the score would earn."""
    chance = 1 / (1 + np.exp(1.8 - 0.7 * quality))
    shown = rng.random((requests, len(quality))).argsort(axis=1)[:, :slots]
    clicks = 1.0 * (rng.random(shown.shape) < chance[shown])
    log = {
        "request": (start + np.arange(requests)).repeat(slots),
        "slot": np.tile(np.arange(slots), requests),
        "item": shown.ravel(),
        reward: clicks.ravel() if reward == "reward" else clicks.sum(axis=1).repeat(slots),
    }
    offered = pl.DataFrame({"item": range(len(quality)), "score": score})
    tables = {"log": pl.DataFrame(log), "candidates": offered}
    return tables, chance[np.argsort(-score)[:slots]].sum()


def trial(seed, reward, alike, items, slots):
    rng, options = np.random.default_rng(seed), {"policies": "top(score)", "logger": "uniform"}
    quality, noise, fresh = rng.normal(size=(3, 2 * ITEMS))
    score, now = quality + noise, alike * quality + (1 - alike**2) ** 0.5 * fresh
    first, then = day(rng, FIRST, 0, quality[:ITEMS], score[:ITEMS], 3, reward)
    later, since = day(rng, LATER, FIRST, now[:items], score[:items], slots, reward)
    sc.evaluate(**first, **options, save_tally="tally.npz")
    (found,) = sc.evaluate(**later, **options, add_to="tally.npz").estimates
    Path("tally.npz").unlink()
    truth = (FIRST * then + LATER * since) / (FIRST + LATER)
    return found.low < truth < found.high, (found.value / truth - 1) ** 2


def reuse(seeds):
    for name, change in CHANGES.items():
        for reward in ("reward", "slate_reward"):
            covered, squares = np.sum([trial(seed, reward, *change) for seed in seeds], axis=0)
            error = (squares / len(seeds)) ** 0.5
            print(f"{name}, {reward}: {covered:.0f} of {len(seeds)} covered, RMSE {error:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "reuse"])
    parser.add_argument("--seeds", type=int, default=30)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        speed() if asked.part == "speed" else reuse(range(100, 100 + asked.seeds))
