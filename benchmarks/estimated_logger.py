"""Intervals under `--logger estimated`, beside the true logger's, in the league's worlds.

    python benchmarks/estimated_logger.py [WORLDS]

Production itself is among the candidates, as the fit's error shows most in small lifts.
"""

import sys
from dataclasses import replace

import numpy as np
from processes import header, row

import slatecast as sc
from slatecast.simulate.league.tuning import TUNING
from slatecast.simulate.league.world import World

CASES = {
    "independent slots": (replace(TUNING["clicks"], requests=2_000), "slot-ips"),
    "independent slots, `auto`": (replace(TUNING["clicks"], requests=2_000), "auto"),
    "one of 1,000 items": (
        replace(TUNING["one-slot"], requests=4_000, items=(1_000, 1_000), queries=100),
        "snips",
    ),
}


def measure(drawn, estimator, logger):
    """For each policy: whether its lift is covered, the half-width, and the mean weight."""
    policies = drawn.policies | {"production": drawn.options["logger"]}
    options = drawn.options | {"logger": logger, "propensity": "none", "estimators": estimator}
    for each in sc.evaluate(drawn.log, policies, **options).estimates:
        lift, unit = drawn.truth[each.policy] - drawn.truth["production"], drawn.truth["production"]
        covered = each.lift_low - 1e-9 <= lift <= each.lift_high + 1e-9
        yield covered, (each.lift_high - each.lift_low) / 2 / unit, each.mean_weight


if __name__ == "__main__":
    header("Log", "Logger", "Lifts covered", "Production's", "Median half-width", "Mean weight")
    for name, (family, estimator) in CASES.items():
        found = {"true": [], "estimated": []}
        for seed in range(int(sys.argv[1]) if sys.argv[1:] else 12):
            drawn = World(family, 1_000 + seed).log()
            for rows, logger in zip(
                found.values(), [drawn.options["logger"], "estimated"], strict=True
            ):
                rows.append([*measure(drawn, estimator, logger)])
        for logger, rows in found.items():
            covered, widths, weights = np.array(rows).T
            shares = (f"{each:.0%}" for each in (covered.mean(), covered[-1].mean()))
            row(name, logger, *shares, f"{np.median(widths):.1%}", f"{weights.mean():.2f}")
