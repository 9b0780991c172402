"""`auto` beside other estimators, in worlds other than the studies'.

    python benchmarks/auto.py [tuned|unseen|equals] [--logs N] [--rivals SPEC ...] [--log-only]

Each log comes from a world of its own. docs/auto.md has the results.
"""

import argparse
import time

import auto_worlds
import numpy as np
import polars as pl
from processes import header, row

import slatecast as sc

RIVALS = ["snips", "pi", "slot-ips", "rips", "dm", "dm(model=mlp)", "lips"]


def estimate(drawn, spec, log_only):
    """The value, its interval, and the CPU time. NaN if the estimator does not apply."""
    options = {"candidates": drawn.candidates, "logger": drawn.logger, "context": drawn.context}
    policies = {"new": "p_new"} if log_only else drawn.policies
    options = {"propensities": drawn.propensities} if log_only else options
    start = time.process_time()
    try:
        (found,) = sc.evaluate(drawn.log, policies, estimators=spec, **options).estimates
    except sc.InputError:
        return [np.nan] * 4
    return found.value, found.low, found.high, time.process_time() - start


def compare(worlds, seeds, rivals, log_only):
    """Errors are ΣMSE / ΣV², times 1,000."""
    header("World", "Logged mean", *rivals, "auto", "Covered", "Half-width / RMSE", "CPU s")
    for name, world in worlds.items():
        truth, means, found = [], [], []
        for seed in seeds:
            drawn = auto_worlds.simulate(world, seed, 0)
            truth.append(drawn.truth["new"])
            rewards = drawn.log.get_column("reward", default=None)
            means.append(
                drawn.log["slate_reward"].mean()
                if rewards is None
                else rewards.mean() * world.slots
            )
            # For a ranking, `pi` inverts a matrix for each request.
            costly = world.catalogue and world.slots > 1
            found.append(
                [
                    [np.nan] * 4 if spec == "pi" and costly else estimate(drawn, spec, log_only)
                    for spec in [*rivals, "auto"]
                ]
            )
        truth, (values, low, high, seconds) = np.array(truth), np.array(found, dtype=float).T
        squares = ((np.vstack([means, values]) - truth) ** 2).mean(axis=1)
        row(
            name,
            *("" if np.isnan(e) else f"{e:.3g}" for e in 1e3 * squares / np.mean(truth**2)),
            f"{np.mean(~((truth < low[-1]) | (truth > high[-1]))):.0%}",
            f"{np.nanmedian(high[-1] - low[-1]) / 2 / np.sqrt(squares[-1]):.1f}",
            f"{np.median(seconds[-1]):.1f}",
        )


def equals(seeds):
    """Twelve policies as good as production, over items whose click rate no feature gives away."""
    header("Slots", "Reward", "A winner among 12 equals")
    for slots, column in [(1, "reward"), (4, "reward"), (4, "slate_reward")]:
        named = 0
        for seed in seeds:
            rng = np.random.default_rng([slots, seed])
            rates, logger = rng.uniform(0.05, 0.4, 20), rng.dirichlet(np.full(20, 2))
            # Each is production, tilted as far as it can be in a way that leaves its value alone.
            basis, tilts = np.column_stack([np.ones(20), rates]), rng.normal(size=(20, 12))
            root = np.sqrt(logger)[:, None]
            tilts = np.exp(tilts) / root
            tilts -= basis @ np.linalg.lstsq(basis * root, tilts * root)[0]
            chances = logger[:, None] * (1 - 0.99 * tilts / tilts.min(axis=0))
            items = rng.choice(20, (2_000, slots), p=logger)
            mean = rates[items] if column == "reward" else rates[items].mean(axis=1, keepdims=True)
            request, slot = np.indices(items.shape)
            clicks = (rng.random(mean.shape) < mean) + 0 * items
            log = {"request": request, "slot": slot, "item": items, column: clicks}
            policies = {f"p{i}": p for i, p in enumerate(chances.T)}
            candidates = pl.DataFrame({"item": range(20), "propensity": logger, **policies})
            result = sc.evaluate(
                pl.DataFrame({name: values.ravel() for name, values in log.items()}),
                list(policies),
                candidates=candidates.join(pl.DataFrame({"slot": range(slots)}), how="cross"),
            )
            named += result.decision.winner is not None
        row(slots, column, f"{named} of {len(seeds)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["tuned", "unseen", "equals"], nargs="?", default="unseen")
    parser.add_argument("--logs", type=int, default=20)
    parser.add_argument("--rivals", nargs="*", default=RIVALS)
    parser.add_argument("--log-only", action="store_true", help="leave out the candidates table")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.logs)
    if arguments.part == "equals":
        equals(seeds)
    else:
        worlds = auto_worlds.TUNED if arguments.part == "tuned" else auto_worlds.UNSEEN
        compare(worlds, seeds, arguments.rivals, arguments.log_only)
