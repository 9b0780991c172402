"""`speed.py --every`: each command and estimator, as a process and as a warm call, and Spark."""

import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

from processes import SLATECAST, header, in_a_process, row, run
from speed_inputs import POLICIES, probabilities, rankings

import slatecast as sc
from slatecast.options import EvaluateOptions, several

SIZES = 2_000, 100_000
LOG, CANDIDATES, RESULT, ONLINE = "log.parquet", "candidates.parquet", "result.json", "online.csv"
DAYS, MODEL = ["day_1.npz", "day_2.npz"], "model.npz"
LOGGED = {"candidates": CANDIDATES, "logger": "softmax(release_0)"}
RANKED = LOGGED | {"policies": ["a=top(ranker_1)", "b=softmax(ranker_2, temperature=0.5)"]}
#: Quick, so that the cost of each option shows.
PLAIN = RANKED | {"estimators": "slot-ips"}
#: Estimators that cannot go by their name alone.
SPECS = {"mips": "mips(slots=2)"}
#: They cost a millisecond a request, so their large jobs run only if `--only` names them.
SLOW = "lips", "lips-dr"
READING = """
import numpy, pathlib, polars
for path in map(pathlib.Path, paths):
    (polars.read_parquet if path.suffix == ".parquet" else pathlib.Path.read_bytes)(path)
"""


def simulate(world, output, **options):
    from slatecast.simulate import WORLDS, folder

    folder.write(WORLDS[world](**options), world, Path(output))


#: The functions that do not have their command's name.
CALLS = {
    "simulate": simulate,
    "position-bias": lambda log, **options: sc.position_bias(log, **options),
    "weights": lambda log, **options: sc.write_weights(log, **options),
    "report": lambda result, output: sc.Result.load(result).save_report(output),
}


@dataclass(frozen=True)
class Job:
    name: str
    command: str
    argument: str
    #: The function's keywords, and so the command's flags.
    options: dict
    #: The files that its floor reads.
    files: tuple = LOG, CANDIDATES
    #: Jobs of one family share a row, which has the slowest.
    family: str = ""

    def process(self):
        words, flags = [*SLATECAST, self.command, self.argument], EvaluateOptions.flags()
        for name, given in self.options.items():
            flag = flags[name].spellings(name)[0] if name in flags else f"--{name}"
            words += [flag] if given is True else [f"{flag}={each}" for each in several(given)]
        return run(words)

    def call(self):
        function = CALLS.get(self.command) or getattr(sc, self.command)
        return function(self.argument, **self.options)


def prepare(requests):
    """Write the inputs in the working folder. Returns the module of each estimator."""
    import polars as pl

    from slatecast.estimators.registry import ESTIMATORS

    rankings(requests, candidates=10, queries=200, softmax=True, slots=3)
    pl.read_parquet(CANDIDATES).drop("^ranker_[03-9]$").write_parquet(CANDIDATES)
    log = pl.read_parquet(LOG).with_columns(device=pl.col("user") % 4)
    log.write_parquet(LOG)
    for number, day in enumerate(DAYS, 1):
        earlier = log.with_columns(pl.col("request") + number * requests)
        sc.evaluate(earlier, **PLAIN, save_tally=day, json=RESULT)
    Path(ONLINE).write_text("policy,value\na,0.3\nb,0.2\n")
    sc.train(log.head(4_000), **LOGGED, method="unweighted", model="linear").save(MODEL)
    return {name: builder.__module__ for name, builder in ESTIMATORS.items()}


def jobs(requests, estimators):
    for name, family in estimators.items():
        options = RANKED | {"estimators": SPECS.get(name, name)}
        yield Job(name, "evaluate", LOG, options, family=family)
    for flag, options in {
        "--report": {"report": "report.html"},
        "--by": {"by": "device"},
        "--by-slot": {"by_slot": True},
        "--save-tally": {"save_tally": "today.npz"},
        "--add-to": {"add_to": DAYS[0], "save_tally": "week.npz"},
    }.items():
        yield Job(f"slot-ips {flag}", "evaluate", LOG, PLAIN | options)
    scored = {"candidates": CANDIDATES, "output": "scored.parquet"}
    for command, *more in [
        ("merge", "day_*.npz", {}, tuple(DAYS)),
        ("report", RESULT, {"output": "report.html"}, (RESULT,)),
        ("validate", RESULT, {"online": ONLINE}, (RESULT, ONLINE)),
        ("weights", LOG, LOGGED | {"output": "weighted.parquet"}),
        ("learn", LOG, LOGGED | {"output": "learned"}),
        ("score", MODEL, scored, (MODEL, CANDIDATES)),
        ("plan", LOG, RANKED),
        ("position-bias", LOG, LOGGED),
        # It has no input, so its floor reads what it wrote.
        ("simulate", "shop", {"requests": requests, "output": "shop"}, ("shop/log.parquet",)),
    ]:
        yield Job(command, command, *more)


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def reading(files):
    return f"paths = {files!r}{READING}"


def calls(folders):
    """By folder, each call's time and its floor's. A family's slowest goes on to the large size."""
    (small, chosen), (large, larger) = folders.items()

    def timed(folder, job):
        with chdir(folder):
            read = partial(exec, reading(job.files), {})
            return seconds(job.call), min(seconds(read) for _ in range(3))

    found = {}
    for _, members in groupby(chosen, family_of):
        family = [*members]
        timed(small, family[0])  # to warm up
        found |= {(small, job.name): timed(small, job) for job in family}
        slowest = max(family, key=lambda job: found[small, job.name]).name
        found |= {(large, job.name): timed(large, job) for job in larger if job.name == slowest}
    return found


def family_of(job):
    return job.family or job.name


def processes(folder, chosen):
    """Each command's time and its floor's."""
    floors = {}
    for job in chosen:
        with chdir(folder):
            ours = job.process()
            if job.files not in floors:
                read = [sys.executable, "-c", reading(job.files)]
                floors[job.files] = min(run(read).seconds for _ in range(2))
        print(f"{job.name}, {folder.name}: {ours.cpu_seconds:.2f} s of CPU", file=sys.stderr)
        yield (folder, job.name), (ours.seconds, floors[job.files])


def on_spark(folder):
    """By size, the default job's time and that of Spark's own scan, group and sum."""
    from slatecast.engines.spark.session import session

    def floor(log):
        columns = ["user", "slot", "reward", "propensity", *map("p_{}".format, range(POLICIES))]
        return log.groupBy("request").sum(*columns).groupBy().sum().collect()

    found = []
    for requests in SIZES[0], *SIZES:  # the first warms up the JVM and its Python workers
        probabilities(requests, path=(path := f"{folder}/{len(found)}.parquet"))
        log = session().read.parquet(path)
        job = partial(sc.evaluate, log, "p_*", propensities="independent")
        found.append((seconds(job), seconds(partial(floor, log))))
    return found[1:]


def cell(ours, floor):
    return f"{ours:.{1 if ours >= 1 else 2}f} s, {ours / floor:,.{0 if ours > 10 * floor else 1}f}×"


def show_every(only):
    """Print the table of the jobs whose name has this text."""
    header("Job", *(f"{way}, {size:,}" for size in SIZES for way in ("Command", "Call")))
    with tempfile.TemporaryDirectory() as root:
        folders = {}
        for requests in SIZES:
            (folder := Path(root, str(requests))).mkdir()
            with chdir(folder):
                every = jobs(requests, in_a_process(prepare, requests))
            skipped = SLOW if requests > SIZES[0] and not only else ()
            folders[folder] = [job for job in every if only in job.name and job.name not in skipped]
        called = in_a_process(calls, folders)  # first, as it fills the caches of compiled code
        commands = dict(pair for each in folders.items() for pair in processes(*each))
        for _, family in groupby(next(iter(folders.values())), family_of):
            names = [job.name for job in family]
            slowest = (
                max(way.get((folder, name), ()) for name in names)
                for folder in folders
                for way in (commands, called)
            )
            row(f"`{', '.join(names)}`", *(cell(*each) if each else "" for each in slowest))
        if only in "Spark":
            small, large = (cell(*each) for each in in_a_process(on_spark, root))
            row("`auto` on Spark, 12 policies' probabilities", "", small, "", large)
