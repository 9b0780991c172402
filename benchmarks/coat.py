"""Ten ordinary recommenders on Coat: python benchmarks/coat.py FOLDER

The folder holds train.ascii.gz and test.ascii.gz. docs/evidence.md has the results.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from processes import header, row

import slatecast as sc
from slatecast.simulate.tables import long_table


def recommenders(ratings, rng):
    """Scores by [shopper, coat], from ratings in which 0 is unrated."""
    rated = 1.0 * (ratings > 0)
    mean = ratings.sum() / rated.sum()
    own = (ratings.sum(axis=1) + 3 * mean) / (rated.sum(axis=1) + 3)
    centred = rated * (ratings - own[:, None])
    quality = centred.sum(axis=0) / (rated.sum(axis=0) + 5)

    def similar(rows):
        unit = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)
        return unit @ unit.T

    def factored(matrix, rank):
        u, s, v = np.linalg.svd(matrix, full_matrices=False)
        return u[:, :rank] * s[:rank] @ v[:rank]

    return {
        "random": rng.random(ratings.shape),
        "most rated": rated.sum(axis=0),
        "most liked": (ratings >= 4).sum(axis=0),
        "mean rating": ratings.sum(axis=0) / rated.sum(axis=0).clip(1),
        "shrunk mean": quality,
        "item neighbours": centred @ similar(centred.T),
        "user neighbours": similar(centred) @ centred,
        "rated together": rated @ similar(rated.T),
        "SVD of ratings": factored(ratings, 5),
        "SVD of residuals": quality + factored(centred - rated * quality, 5),
    }


def compare(chosen, assigned, seed):
    """Half of the self-selected ratings train the recommenders, and the others are the log."""
    rng = np.random.default_rng(seed)
    training = chosen * (rng.random(chosen.shape) < 0.5)
    scores = recommenders(training, rng)
    user, item = np.indices(chosen.shape)
    columns = {f"s{i}": 1.0 * each for i, each in enumerate(scores.values())}
    pairs = long_table({"user": user, "item": item, **columns})
    unrated = pl.Series(training.ravel() == 0)
    log, test = (
        pairs.select("user", "item", reward=each.ravel()).filter(unrated, pl.col("reward") > 0)
        for each in (chosen, assigned)
    )
    policies = {name: sc.shuffle(f"s{i}", top=30) for i, name in enumerate(scores)}
    shared = {"candidates": pairs.filter(unrated), "query": "user", "reward_range": (1, 5)}
    return {
        "random test": sc.evaluate(test, policies, logger="uniform", estimators="snips", **shared),
        "unweighted": sc.evaluate(log, policies, logger="uniform", estimators="snips", **shared),
        "estimated": sc.evaluate(log, policies, logger="estimated", **shared),
    }


if __name__ == "__main__":
    matrices = [np.loadtxt(Path(sys.argv[1], f"{name}.ascii.gz")) for name in ("train", "test")]
    splits = [compare(*matrices, seed) for seed in range(5)]
    header("Recommender", *splits[0])
    for each in zip(*(result.estimates for result in splits[0].values()), strict=True):
        row(each[0].policy, *(f"{e.value:.2f} ({e.low:.2f} to {e.high:.2f})" for e in each))
    row("all ratings", *(f"{result.logged.value:.2f}" for result in splits[0].values()))
    header("Split", "τ, unweighted", "τ, estimated", "Regret, unweighted", "Regret, estimated")
    for seed, (test, *others) in enumerate(map(dict.values, splits)):
        agreed = [sc.validate(each, test).best for each in others]
        row(seed, *(f"{a.kendall_tau:.2f}" for a in agreed), *(f"{a.regret:.2f}" for a in agreed))
