"""What `learn` gains from its weights, how often noise wins, and obp's learners beside it."""

import json
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from processes import HERE, SLATECAST, arguments, header, row, run

import slatecast as sc
from slatecast.simulate import shop
from slatecast.simulate.training_worlds import home_page, shelves

WORLDS = {
    f"shelves-{misfit}-{reward}": partial(shelves, misfit=misfit, slate_reward=reward == "slate")
    for misfit in ("hidden", "cubic", "curved", "none")
    for reward in ("item", "slate")
} | {"playlists-no-tastes": partial(home_page, tastes=False), "playlists": home_page}


def gap(given):
    """The share of the way from the raw fit to the fit on true rewards, with a world a seed."""
    header("World", "Raw", "True rewards", *(f"{m}: gain, share" for m in given.methods))
    for name in given.worlds:
        values = []
        for seed in range(given.repeats):
            draw = partial(WORLDS[name], requests=given.requests, seed=seed, world_seed=seed)
            world = draw()
            fits = [(world, "unweighted"), (draw(logging="revealed"), "unweighted")]
            fits += [(world, method) for method in given.methods]
            models = (sc.train(w.log, method=m, model="linear", **w.options) for w, m in fits)
            values.append([*map(world.value, models)])
        raw, best, *others = np.transpose(values)
        cells = [
            f"{gain.mean():+.4f} ± {gain.std(ddof=1) / len(gain) ** 0.5:.4f}, "
            f"{gain.mean() / (best - raw).mean():.0%}"
            for gain in others - raw
        ]
        row(name, f"{raw.mean():.4f}", f"{best.mean():.4f}", *cells)


def order(given):
    """Where debiased data beats raw, in the playlist world, for a model that sees no tastes."""
    header("Requests", "Bias", "Raw", "Debiased − raw", "Worlds won")
    for bias in given.biases:
        values = []
        for seed in range(given.repeats):
            sizes = {"requests": given.requests, "seed": seed, "world_seed": seed}
            world = home_page(tastes=False, bias=bias, **sizes)
            train = partial(sc.train, world.log, model="linear", **world.options)
            values.append([world.value(train(method=m)) for m in ("unweighted", "regression")])
        raw, gain = np.array(values)[:, 0], np.diff(values)[:, 0]
        said = f"{gain.mean():+.4f} ± {gain.std(ddof=1) / len(gain) ** 0.5:.4f}"
        row(f"{given.requests:,}", bias, f"{raw.mean():.4f}", said, (gain > 0).sum())


def noise(given):
    """`learn`, and then `evaluate` on the same log with the scores that it wrote."""
    header("Noise", "Logs", "With a fit that is not flat", "Winners")
    for kind in ("clicks, by user", "slate reward"):
        fitted = winners = 0
        for seed in range(given.repeats):
            rng, world = np.random.default_rng(seed), shop(requests=given.requests, seed=seed)
            log = world.log.drop("reward")
            if kind == "slate reward":
                values = rng.lognormal(size=given.requests + 1)[log["request"]]
                log = log.with_columns(slate_reward=values)
            else:
                rates = rng.beta(1, 6, log["user"].max() + 1)[log["user"]]
                log = log.with_columns(reward=rng.random(log.height) < rates)
            options = {"propensities": "independent", "context": "x_*"}
            with tempfile.TemporaryDirectory() as folder:
                learned = sc.learn(log, world.candidates, folder, estimators="pi", **options)
                scored = Path(folder, "candidates.parquet")
                options["estimators"] = given.estimator
                result = sc.evaluate(log, "top(learned)", candidates=scored, **options)
            fitted += learned.model.coefficients.any()
            winners += result.decision.winner is not None
        row(kind, given.repeats, fitted, f"{winners} ({winners / given.repeats:.1%})")


def peers(given):
    """True values and seconds of training, on one slot of ten items."""
    names = "IPWLearner", *(f"NNPolicyLearner, {name}" for name in given.objectives)
    header("Misfit", "Seed", "learn", *names, "The whole `slatecast learn`")
    for misfit in ("none", "curved", "hidden"):
        for seed in range(given.repeats):
            sizes = {"requests": given.requests, "slots": 1}
            world = shelves(misfit=misfit, seed=seed, world_seed=seed, **sizes)
            sc.train(world.log, **world.options)  # the peer's imports are not timed either
            start = time.process_time()
            model = sc.train(world.log, **world.options)
            seconds = time.process_time() - start
            cells = [f"{world.value(model):.3f}, {seconds:.2f} s"]
            with tempfile.TemporaryDirectory() as folder:
                log, items, everyone = (Path(folder, f"{name}.parquet") for name in "abc")
                world.log.write_parquet(log)
                world.options["candidates"].write_parquet(items)
                world.population()[0].filter(pl.col("item") == 1).write_parquet(everyone)
                theirs = run(
                    [given.peers, HERE / "peers" / "training.py", log, everyone, *given.objectives]
                )
                flags = "--candidates", items, "--context", "x_*", "-o", Path(folder, "model")
                ours = run([*SLATECAST, "learn", log, *flags])
            for scores, seconds in json.loads(theirs.output.splitlines()[-1]):
                cells.append(f"{world.value(lambda _, s=scores: s):.3f}, {seconds:.2f} s")
            row(misfit, seed, *cells, f"{ours.seconds:.1f} s")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (gap, order, noise, peers)}
    parser = arguments(__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    parser.add_argument("--methods", nargs="+", default=["regression"])
    parser.add_argument("--biases", type=float, nargs="+", default=[1, 2])
    parser.add_argument("--estimator", default="auto")
    parser.add_argument("--objectives", nargs="*", default=["ipw", "dr"], help="of obp's network")
    given = parser.parse_args()
    jobs[given.job](given)
