"""Every command and estimator, as a process and as a library call, beside reading its input.

The log is a shop's search page: rankings of 2 to 4 slots from 6 to 10 candidates a request, with
text ids, revenue as the reward, and a file for each day. Each job is timed once.
The calls on one log share a process, so `lips-dr` there reuses the code that `lips` compiled.
"""

import argparse
import inspect
import math
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import dataclass, field
from importlib import import_module
from operator import attrgetter
from pathlib import Path

from processes import SLATECAST, header, in_a_process, row, run, side_by_side

import slatecast as sc

CATALOGUE, OFFERED, SLOTS = 400, (6, 10), (2, 4)
LOG, CANDIDATES, RESULT, ONLINE = "log", "candidates.parquet", "result.json", "online.csv"
TALLIES, MODEL = "tallies", "model/model.npz"
LOGGED = {"logger": "softmax(old)", "propensities": "conditional", "reward": "revenue"}
DESCRIBED = {**LOGGED, "candidates": CANDIDATES}
CONTEXT = ["device", "basket"]
POLICIES = {"soft": "softmax(new)", "greedy": "top(new, epsilon=0.2)"}
#: Estimators that cannot go by their name alone.
SPECS = {"mips": "mips(slots=2)"}
#: These fit a model. They get a shorter log, or they would take most of a run.
FITTING = {"auto", "dm", "dr", "pi-dr", "cascade-dr", "lips", "lips-dr", "learn"}
#: What the library loads on first use. A call is timed without that, as its floor is.
LAZY = "altair", "jax", "optax", "numba", "scipy.optimize", "sklearn.ensemble", "slatecast.simulate"


@dataclass(frozen=True)
class Job:
    name: str
    size: str
    #: The files and folders that its floor reads.
    inputs: list[str]
    #: The command, and the library's function with its leading arguments, if it has one.
    words: list[str]
    call: tuple | None
    #: Keywords of the function, which are also flags of the command.
    options: dict = field(default_factory=dict)

    @property
    def command(self):
        return [*SLATECAST, *self.words, *flags(self.options)]


def flags(options):
    for name, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            yield from (f"--{name}", value)


def read(*inputs):
    """The floor. As a process, it imports only the reader of each kind of file."""
    from pathlib import Path

    for given in map(Path, inputs):
        for path in sorted(given.iterdir()) if given.is_dir() else [given]:
            if path.suffix == ".json":
                import json

                json.loads(path.read_bytes())
            elif path.suffix == ".npz":
                import numpy as np

                dict(np.load(path))
            else:
                import polars as pl

                (pl.read_csv if path.suffix == ".csv" else pl.read_parquet)(path)


def reading(inputs):
    code = f"{inspect.getsource(read)}\nimport sys; read(*sys.argv[1:])"
    return [sys.executable, "-c", code if inputs else "import numpy, polars", *inputs]


def tables(requests, seed):
    """The log and its candidates."""
    import numpy as np
    import polars as pl

    rng, most = np.random.default_rng(seed), OFFERED[1]
    quality, price = rng.normal(size=CATALOGUE), rng.lognormal(3, 0.6, CATALOGUE).round(2)
    # One item from each part of the catalogue, so that no list has an item twice.
    items = rng.integers(CATALOGUE // most, size=(requests, most)) * most + np.arange(most)
    offered = np.arange(most) < rng.integers(*OFFERED, (requests, 1), endpoint=True)
    old, new = (0.5 * quality[items] + rng.normal(0, noise, items.shape) for noise in (0.6, 0.3))
    order = np.argsort(np.where(offered, -old - rng.gumbel(size=old.shape), np.inf), axis=1)
    odds = np.take_along_axis(np.exp(old) * offered, order, axis=1)
    left = odds[:, ::-1].cumsum(axis=1)[:, ::-1]
    filled = np.arange(most) < rng.integers(*SLOTS, (requests, 1), endpoint=True)
    request, slot = np.nonzero(filled)
    shown, basket = items[request, order[filled]], rng.exponential(size=requests)[request]
    bought = rng.random(len(shown)) < 1 / (1 + np.exp(2 + slot / 3 - quality[shown] - basket / 2))
    log = {
        "request": request,
        "user": rng.integers(requests // 4, size=requests)[request],
        "slot": slot,
        "item": shown,
        "revenue": bought * price[shown],
        "propensity": odds[filled] / left[filled],
        "device": rng.choice(["phone", "tablet", "desktop"], requests)[request],
        "basket": basket,
    }
    candidates = {"request": np.nonzero(offered)[0], "item": items[offered]}
    candidates |= {"old": old[offered], "new": new[offered], "price": price[items[offered]]}
    return [
        pl.DataFrame(table).with_columns(
            pl.format(f"{name}-{{}}", pl.col(name).hash(seed)).alias(name)
            for name in ("request", "user", "item")
            if name in table
        )
        for table in (log, candidates)
    ]


def prepare(requests, seed):
    """Write every job's input. Returns the days, the policies in the result, and the estimators."""
    import polars as pl

    from slatecast.estimators.registry import ESTIMATORS

    # The tallies of more days, and a result of more policies, are what make their inputs larger.
    days = policies = max(math.isqrt(requests) // 15, 3)
    log, candidates = tables(requests, seed)
    candidates.write_parquet(CANDIDATES)
    for folder in LOG, TALLIES, Path(MODEL).parent:
        Path(folder).mkdir()
    day = (pl.col("request").rle_id() * days // requests).alias("day")
    for (number,), rows in log.with_columns(day).partition_by("day", as_dict=True).items():
        rows.drop("day").write_parquet(path := f"{LOG}/{number:03}.parquet")
        own = candidates.filter(pl.col("request").is_in(rows["request"].unique().to_list()))
        options = {**LOGGED, "candidates": own, "estimators": ["snips", "rips", "slot-ips", "pi"]}
        sc.evaluate(path, POLICIES, save_tally=f"{TALLIES}/{number:03}.npz", **options)
    many = {f"t{n}": sc.softmax("new", temperature=1 + n / 10) for n in range(policies)}
    sc.evaluate(path, many, by="device", **options).save(RESULT)
    pl.DataFrame({"policy": list(many), "value": range(policies)}).write_csv(ONLINE)
    sample = log.filter(pl.col("request").rle_id() < 2_000)
    sc.train(sample, CANDIDATES, context=CONTEXT, **LOGGED).save(MODEL)
    return days, policies, list(ESTIMATORS)


def jobs(requests, days, policies, estimators):
    size, both = f"{requests:,} requests", [LOG, CANDIDATES]
    modelled = {**DESCRIBED, "context": CONTEXT}
    for name in estimators:
        spec = SPECS.get(name, name)
        words = ["evaluate", LOG, "--estimator", spec]
        words += flags({"policy": ["=".join(pair) for pair in POLICIES.items()]})
        yield Job(name, size, both, words, (evaluate, spec), modelled)
    words, call = ["merge", f"{TALLIES}/*"], (calling, "merge", f"{TALLIES}/*")
    yield Job("merge", f"{days} tallies", [TALLIES], words, call)
    yield Job("report", f"{policies} policies", [RESULT], ["report", RESULT], (report,))
    words, call = ["validate", RESULT], (calling, "validate", RESULT)
    yield Job("validate", f"{policies} policies", [RESULT, ONLINE], words, call, {"online": ONLINE})
    options = {**DESCRIBED, "output": "weighted.parquet"}
    yield Job("weights", size, both, ["weights", LOG], (calling, "write_weights", LOG), options)
    options = {**modelled, "output": "learned"}
    yield Job("learn", size, both, ["learn", LOG], (calling, "learn", LOG), options)
    options = {"candidates": CANDIDATES, "requests": LOG, "output": "scored.parquet"}
    yield Job("score", size, [MODEL, *both], ["score", MODEL], (calling, "score", MODEL), options)
    # It has no input, so its floor reads what it wrote.
    words, call = ["simulate", "shop", "-o", "shop"], (calling, "simulate.shop")
    yield Job("simulate", size, ["shop"], words, call, {"requests": requests})


def calling(function, *arguments, **options):
    attrgetter(function)(sc)(*arguments, **options)


def evaluate(spec, **options):
    sc.evaluate(LOG, POLICIES, estimators=spec, **options)


def report():
    sc.Result.load(RESULT).save_report("report.html")


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def calls(chosen):
    """For each job, the seconds of its floor and of its call, all in this one process."""
    for module in LAZY:
        import_module(module)
    for name in sc.__all__:
        getattr(sc, name)
    return [
        (min(seconds(read, *job.inputs) for _ in range(3)), seconds(*job.call, **job.options))
        for job in chosen
    ]


def compared(floor, ours):
    return f"{floor:.3g} s", f"{ours:.3g} s", f"{ours / floor:,.1f}×"


def show(chosen):
    """Time the jobs, whose inputs are in the working folder."""
    processes = [run(job.command) for job in chosen]
    inputs = [*dict.fromkeys(tuple(job.inputs) for job in chosen)]
    floors = dict(zip(inputs, side_by_side([*map(reading, inputs)], repeats=1), strict=True))
    called = iter(in_a_process(calls, [job for job in chosen if job.call]))
    for job, ours in zip(chosen, processes, strict=True):
        process = compared(floors[tuple(job.inputs)].seconds, ours.seconds)
        library = compared(*next(called)) if job.call else [""] * 3
        row(f"`{job.name}`", job.size, *process, f"{ours.mebibytes} MiB", *library)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, nargs="+", default=[2_000, 100_000])
    parser.add_argument("--most-fitted", type=int, default=10_000, help="requests, for a model")
    parser.add_argument("--only", nargs="+", help="commands or estimators, by name")
    parser.add_argument("--seed", type=int, default=1)
    asked = parser.parse_args()
    fitted = {min(requests, asked.most_fitted) for requests in asked.requests}
    header("Job", "Input", "Reading", "Command", "Ratio", "Memory", "Reading", "Library", "Ratio")
    for number, requests in enumerate(sorted({*asked.requests, *fitted})):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            every = jobs(requests, *in_a_process(prepare, requests, asked.seed))
            chosen = [Job("demo", "its own", [], ["demo"], None)] if number == 0 else []
            chosen += (
                j for j in every if requests in (fitted if j.name in FITTING else asked.requests)
            )
            show([job for job in chosen if job.name in (asked.only or [job.name])])


if __name__ == "__main__":
    main()
