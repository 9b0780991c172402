"""Plackett–Luce slot marginals beside obp's, and 12 rankers beside reading their candidates."""

import json
import tempfile
import timeit
from functools import partial
from pathlib import Path

from processes import (
    HERE,
    SLATECAST,
    arguments,
    header,
    in_a_process,
    reading,
    row,
    run,
    side_by_side,
)


def marginals(items, slots, lists=2_000):
    """Seconds a request, and the first request's scores and its first items' marginals."""
    import numpy as np

    from slatecast.policies.rankings.marginals import shown_marginals_and_inclusions

    scores = np.random.default_rng(items).standard_normal(lists * items)
    offsets = np.arange(lists + 1) * items
    batch = scores, offsets, np.arange(lists), offsets[:-1, None] + np.arange(slots)
    job = partial(shown_marginals_and_inclusions, *batch)
    first = job()[0][0]
    seconds = min(timeit.repeat(job, number=1, repeat=5)) / lists
    return seconds, scores[:items].tolist(), first.tolist()


def write_world(folder, requests):
    from slatecast.simulate import playlists

    world = playlists(requests=requests, shuffled_requests=0, seed=1)
    world.log.write_parquet(folder / "log.parquet")
    scores = [column for column in world.candidates.columns if column.startswith("score_")]
    world.candidates.select("request", "item", *scores).write_parquet(folder / "candidates.parquet")
    policies = [part for pair in world.policies.items() for part in ("--policy", "=".join(pair))]
    return ["--logger", world.logger, "--propensities", world.propensities, *policies]


def beside_obp(python):
    header("Items × slots", "Slatecast, a request", "obp", "Faster by")
    seconds, scores, ours = in_a_process(marginals, 100, 3)
    theirs = json.loads(run([python, HERE / "peers" / "marginals.py", json.dumps(scores)]).output)
    assert max(abs(a - b) for a, b in zip(ours, theirs["marginals"], strict=True)) < 1e-6
    ratio = f"{theirs['seconds'] / seconds:,.0f}×"
    row("100 × 3", f"{seconds * 1e6:.1f} µs", f"{theirs['seconds']:.1f} s", ratio)


def beside_reading(folder, requests, repeats):
    header("Estimators", "Reading the candidates", "Slatecast", "Ratio", "Memory")
    candidates = folder / "candidates.parquet"
    command = [*SLATECAST, "evaluate", folder / "log.parquet", "--candidates", candidates]
    command += in_a_process(write_world, folder, requests)
    for estimators in (["ips", "rips"], ["ips", "rips", "slot-ips"], ["auto"]):
        flags = [part for name in estimators for part in ("--estimator", name)]
        floor, job = side_by_side([reading(candidates), command + flags], repeats)
        times = f"{floor.seconds:.2f} s", f"{job.seconds:.2f} s"
        ratio = f"{job.seconds / floor.seconds:.1f}×"
        row(", ".join(estimators), *times, ratio, f"{job.mebibytes} MiB")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    args = parser.parse_args()
    if args.peers:
        beside_obp(args.peers)
    header("Items × slots", "Slatecast, a request")
    for items in (20, 200, 2_000):
        row(f"{items:,} × 8", f"{in_a_process(marginals, items, 8)[0] * 1e6:.1f} µs")
    with tempfile.TemporaryDirectory() as folder:
        beside_reading(Path(folder), args.requests, args.repeats)
