"""Sampled marginals against exact ones: one histogram, given as a function and as a spec."""

import numpy as np
from processes import header, row

import slatecast as sc
from slatecast.simulate import shop

DRAWS, LOGS = (8, 32, 128), 10


def histogram(slates):
    return (5 ** slates["code"].to_numpy()).sum(axis=1)


if __name__ == "__main__":
    errors = []
    for seed in range(LOGS):
        world = shop(requests=2_000, seed=seed)
        result = sc.evaluate(
            world.log,
            {"new": world.policies["personalised"]},
            candidates=world.candidates.with_columns(
                code=world.candidates["category"].rank("dense")
            ),
            logger=world.logger,
            features="code",
            estimators=["lips(by=histogram(code))"]
            + [sc.estimator("lips", by=histogram, draws=draws) for draws in DRAWS],
        )
        figures = result.table.select("mean_weight", "value").to_numpy()
        errors.append(figures[1:] / figures[0] - 1)
    header("Draws", "Mean weight", "Estimate")
    means, noise = np.mean(errors, axis=0), np.std(errors, axis=0, ddof=1) / LOGS**0.5
    for draws, *both in zip(DRAWS, means, noise, strict=True):
        row(draws, *map("{:+.1%} ± {:.1%}".format, *both))
