"""`slatecast evaluate` on 8 slots and 12 candidates, beside reading the file and the peers."""

import json
import math
import tempfile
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

SLOTS, ITEMS, POLICIES = 8, 10, 12
#: The three slate estimators that each peer has.
ESTIMATORS = {"obp": ["ips", "rips", "slot-ips"], "vw-estimators": ["ips", "snips", "pi"]}
SHAPES = {
    "Parquet": "log.parquet",
    "Parquet from PyArrow": "arrow.parquet",
    "text ids": "text.parquet",
    "shuffled rows": "shuffled.parquet",
    "CSV": "log.csv",
}


def write_logs(folder, requests, seed):
    """Each slot is a softmax over 10 items, with scores that differ for every request."""
    import numpy as np
    import polars as pl

    rng, rows = np.random.default_rng(seed), requests * SLOTS
    scores = rng.standard_normal((ITEMS, rows), dtype=np.float32)
    shown = (scores + rng.gumbel(size=scores.shape)).argmax(axis=0)

    def chance(scores):
        odds = np.exp(scores)
        return odds[shown, np.arange(rows)] / odds.sum(axis=0, dtype=np.float64)

    columns = {
        "request": np.repeat(np.arange(requests), SLOTS),
        "user": np.repeat(rng.integers(0, requests // 10, requests), SLOTS),
        "slot": np.tile(np.arange(1, SLOTS + 1), requests),
        "item": shown,
        "reward": (rng.random(rows) < 0.05 + 0.01 * shown).astype(float),
        "propensity": chance(scores),
    }
    for policy in range(POLICIES):
        columns[f"p_{policy}"] = chance(scores + rng.normal(0, 0.3, (ITEMS, 1)).astype(np.float32))
    log = pl.DataFrame(columns)
    log.write_parquet(folder / "log.parquet")
    log.write_parquet(folder / "arrow.parquet", use_pyarrow=True, compression="snappy")
    log.write_csv(folder / "log.csv")
    log.sample(fraction=1, shuffle=True, seed=seed).write_parquet(folder / "shuffled.parquet")
    ids = pl.col("request", "user", "item").hash().cast(pl.String).name.keep()
    log.with_columns(ids).write_parquet(folder / "text.parquet")


def ours(path, estimators):
    flags = [part for name in estimators for part in ("--estimator", name)]
    options = ["--policy", "p_*", "--propensities", "independent", "--json", "-"]
    return [*SLATECAST, "evaluate", path, *options, *flags]


def beside_reading(folder, repeats):
    header("Log", "Estimators", "Reading", "Slatecast", "Ratio", "Memory")
    jobs = [("Parquet", ESTIMATORS["vw-estimators"]), ("Parquet", ["auto"])]
    for shape, estimators in jobs + [(shape, ESTIMATORS["obp"]) for shape in SHAPES]:
        path = folder / SHAPES[shape]
        floor, job = side_by_side([reading(path), ours(path, estimators)], repeats)
        times = f"{floor.seconds:.2f} s", f"{job.seconds:.2f} s"
        ratio = f"{job.seconds / floor.seconds:.1f}×"
        row(shape, ", ".join(estimators), *times, ratio, f"{job.mebibytes} MiB")


def beside_peers(path, python, repeats, with_obp):
    header("Peer", "Its time", "Its memory", "Slatecast", "Faster by")
    for peer, estimators in ESTIMATORS.items():
        if peer == "obp" and not with_obp:
            continue
        theirs = run([python, HERE / "peers" / "evaluate.py", peer, path])
        (job,) = side_by_side([ours(path, estimators)], repeats)
        expected = json.loads(theirs.output)
        for each in json.loads(job.output)["estimates"]:
            assert math.isclose(each["value"], expected[each["policy"]][each["estimator"]]), each
        their_cost = f"{theirs.seconds:.1f} s", f"{theirs.mebibytes} MiB"
        row(peer, *their_cost, f"{job.seconds:.2f} s", f"{theirs.seconds / job.seconds:.0f}×")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--requests", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--most-obp", type=int, default=100_000, help="requests, as it is slow")
    args = parser.parse_args()
    for requests in args.requests:
        with tempfile.TemporaryDirectory() as folder:
            print(f"\n{requests:,} requests")
            in_a_process(write_logs, Path(folder), requests, args.seed)
            beside_reading(Path(folder), args.repeats)
            if args.peers:
                path = Path(folder, "log.parquet")
                beside_peers(path, args.peers, args.repeats, requests <= args.most_obp)
