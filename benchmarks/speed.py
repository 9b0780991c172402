"""Whole jobs beside their floors: reading the input, starting Python, or a peer."""

import argparse
import json
import math
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from processes import HERE, SLATECAST, header, row, run
from speed_every import show_every
from speed_inputs import RANKERS, SLOTS, probabilities, rankings, slates

SMALL = 2_000
PYTHON = [sys.executable, "-c"]
IMPORTING = [*PYTHON, "import numpy, polars"]
#: A part at a time, as the largest log would not fit in memory.
READING = """
import glob, polars
for path in glob.glob("*.parquet"):
    for rows in polars.scan_parquet(path).collect_batches(): pass
"""
#: The job that has the three slate estimators of each peer.
PEERS = {"`ips, snips, pi`": "vw-estimators", "`ips, rips, slot-ips`": "obp"}
EVALUATE = [*SLATECAST, "evaluate", "log.parquet", "--json", "-"]
STATED = [*EVALUATE, "--policy", "p_*", "--propensities", "independent"]
SCORED = [*EVALUATE, "--candidates", "candidates.parquet"]
RANKED = [*SCORED, *(f"--policy=r{n}=top(ranker_{n})" for n in range(RANKERS))]
LIPS = [*SCORED, "--context", "x_*", "--logger", "softmax(negated_score, epsilon=0.1)"]
LIPS += ["--policy", "top(score, epsilon=0.3)", "--estimator", "lips"]


@dataclass(frozen=True)
class Input:
    """`write` puts the files of so many requests in the working folder."""

    name: str
    requests: int
    write: Callable | None
    #: Each job's command, by its name.
    jobs: dict


def named(command, *estimators):
    """A job for each estimator, or for each list of them."""
    flags = {text: [f"--estimator={each}" for each in text.split(", ")] for text in estimators}
    return {f"`{text}`": [*command, *words] for text, words in flags.items()}


def ranked(name, requests, *estimators, **options):
    logger = "softmax(release_0)" if options.get("softmax") else "unknown"
    jobs = named([*RANKED, "--logger", logger], *estimators)
    return Input(
        f"Candidates: {name}, `{logger.partition('(')[0]}`",
        requests,
        partial(rankings, **options),
        jobs,
    )


def inputs(share):
    million, tenth = round(1_000_000 * share), round(100_000 * share)
    shared, own = {"queries": 2_000}, {"by_request": True}
    by_query = ranked("14 for each query", million, "auto", "pbm", **shared)
    by_query.jobs["`position-bias`"] = [*SLATECAST, "position-bias", "log.parquet"]
    stated, shuffled = named(STATED, "ips, snips, pi", "auto"), named(STATED, "ips, rips")
    start = {f"`{word}`": [*SLATECAST, word] for word in ("--help", "demo")}
    two = partial(probabilities, policies=2, shuffled=True)
    return [
        by_query,
        ranked("14 for each query", million, "auto", "slot-ips", softmax=True, **shared),
        ranked("14 for each query, text ids", tenth, "auto", text=True, **shared),
        ranked("14 for each request", million, "auto", **own),
        ranked("14 for each request", tenth, "auto", "slot-ips", softmax=True, **own),
        ranked("200 for each request", tenth, "auto", candidates=200, **own),
        Input("Probabilities of 12 policies", million, probabilities, stated),
        Input("Probabilities of 2, shuffled", 10 * million, two, shuffled),
        Input("Probabilities of 12", SMALL, probabilities, named(STATED, "ips, rips, slot-ips")),
        ranked("14 for each query", SMALL, "auto", queries=100),
        ranked("14 for each request", SMALL, "auto", softmax=True, **own),
        Input(f"{SLOTS} slots of 10 items", SMALL, slates, {"`lips`": LIPS}),
        Input("None", 0, None, start),
    ]


def write(given, folder):
    folder.mkdir()
    with chdir(folder):
        if given.write:
            given.write(given.requests)


def measured(given, pythons):
    """The table's rows for one input. `pythons` has the interpreter of each peer."""
    is_small = given.requests <= SMALL
    floor, command = ("Importing", IMPORTING) if is_small else ("Reading", [*PYTHON, READING])
    least = min((run(command) for _ in range(1 + 2 * is_small)), key=lambda each: each.seconds)
    for name, job in given.jobs.items():
        # A small job's first run fills the caches of compiled code.
        ours = [run(job) for _ in range(1 + is_small)][-1]
        yield cells(given, name, ours, floor, least)
        if python := pythons.get(peer := PEERS.get(name)):
            theirs = run([python, HERE / "peers/evaluate.py", peer, "log.parquet"])
            values = json.loads(theirs.output)
            for each in json.loads(ours.output)["estimates"]:
                assert math.isclose(each["value"], values[each["policy"]][each["estimator"]]), each
            yield cells(given, f"The same by {peer}", theirs, "Slatecast", ours)


def cells(given, name, job, floor, least):
    ratios = job.seconds / least.seconds, job.cpu_seconds / least.cpu_seconds
    times = f"{job.seconds:.1f} s", f"{floor}, {least.seconds:.2f} s"
    size = f"{given.requests:,}" if given.requests else ""
    return given.name, size, name, *times, *(f"{r:.1f}×" for r in ratios), f"{job.mebibytes} MiB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the large sizes")
    parser.add_argument("--every", action="store_true", help="every command and estimator instead")
    parser.add_argument("--only", default="", help="the inputs or jobs whose name has this text")
    parser.add_argument("--obp", help="a Python that has obp")
    asked = parser.parse_args()
    if asked.every:
        show_every(asked.only)
        return
    pythons = {"vw-estimators": sys.executable, "obp": asked.obp}
    header("Input", "Requests", "Job", "Time", "Beside", "Ratio", "Of CPU", "Memory")
    every = [each for each in inputs(0.1 if asked.quick else 1.0) if asked.only in each.name]
    # The small ones go first, so that no large job waits for a compiler.
    every.sort(key=lambda each: each.requests > SMALL)
    with tempfile.TemporaryDirectory() as root:
        folders = [Path(root, str(number)) for number in range(len(every))]
        # Elsewhere, as Linux counts a parent's peak memory toward its children's.
        with ProcessPoolExecutor(2, get_context("spawn")) as pool:
            list(pool.map(write, every[::-1], folders[::-1]))
        for given, folder in zip(every, folders, strict=True):
            with chdir(folder):
                for each in measured(given, pythons):
                    row(*each)


if __name__ == "__main__":
    main()
