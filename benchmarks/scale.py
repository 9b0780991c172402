"""How the time and memory of `slatecast evaluate` grow with a log and with a candidates table."""

import sys
import tempfile
from pathlib import Path

from processes import SLATECAST, arguments, header, in_a_process, row, side_by_side

SLOTS, ITEMS, POLICIES, CANDIDATES = 8, 10, 12, 200
#: Requests that are drawn once. A larger table repeats their values under new ids.
DRAWN = 50_000
GROUP_ROWS = 262_144
ORDERS = ("sorted", "shuffled")
READ = """
import sys, polars, pyarrow.parquet
for path in sys.argv[1:]:
    groups, start = pyarrow.parquet.read_metadata(path), 0
    for size in (groups.row_group(i).num_rows for i in range(groups.num_row_groups)):
        polars.scan_parquet(path).slice(start, size).collect()
        start += size
"""


def slot_log(rng):
    """Each slot is a softmax over 10 items, with scores that differ for every request."""
    import numpy as np

    rows = DRAWN * SLOTS
    scores = rng.standard_normal((ITEMS, rows))
    shown = (scores + rng.gumbel(size=scores.shape)).argmax(axis=0)

    def chance(scores):
        odds = np.exp(scores)
        return odds[shown, np.arange(rows)] / odds.sum(axis=0)

    log = {
        "user": rng.integers(0, DRAWN, DRAWN).repeat(SLOTS),
        "slot": np.tile(np.arange(1, SLOTS + 1), DRAWN),
        "item": shown,
        "reward": (rng.random(rows) < 0.05 + 0.01 * shown).astype(float),
        "propensity": chance(scores),
    }
    others = (chance(scores + rng.normal(0, 0.3, (ITEMS, 1))) for _ in range(POLICIES))
    return {"log": log | {f"p_{number}": each for number, each in enumerate(others)}}


def ranking_log(rng):
    """Plackett-Luce rankings of 200 candidates, whose scores differ for every request."""
    import numpy as np

    requests = DRAWN // 10
    scores = rng.standard_normal((requests, CANDIDATES))
    shown = np.argsort(-(scores + rng.gumbel(size=scores.shape)), axis=1)[:, :SLOTS]
    log = {
        "slot": np.tile(np.arange(1, SLOTS + 1), requests),
        "item": shown.ravel(),
        "reward": (rng.random(shown.size) < 0.1).astype(float),
    }
    candidates = {"item": np.tile(np.arange(CANDIDATES), requests), "old": scores.ravel()}
    for number in range(2):
        candidates[f"s_{number}"] = (scores + rng.normal(0, 0.2, scores.shape)).ravel()
    return {"log": log, "candidates": candidates}


def permuted(numbers, count, keys):
    """A permutation of range(count) that needs no table: a Feistel network, walked into range."""
    import numpy as np

    from slatecast.data.keys import mix

    half = np.uint64((count - 1).bit_length() + 1 >> 1)
    mask = (np.uint64(1) << half) - np.uint64(1)
    numbers, todo = numbers.astype(np.uint64), np.arange(len(numbers))
    while len(todo):
        left, right = numbers[todo] >> half, numbers[todo] & mask
        for key in keys:
            left, right = right, left ^ (mix(right + key) & mask)
        numbers[todo] = left << half | right
        todo = todo[numbers[todo] >= count]
    return numbers.astype(np.int64)


def write(folder, draw, requests, order, seed):
    """One row group at a time, so in bounded memory."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(seed)
    for name, drawn in draw(rng).items():
        each = SLOTS if name == "log" else CANDIDATES
        count, keys = requests * each, rng.integers(0, 2**63, 4, dtype=np.uint64)
        schema = pa.table({"request": drawn["item"], **drawn}).schema
        plain = {"compression": "zstd", "use_dictionary": ["slot", "item", "reward"]}
        with pq.ParquetWriter(draft := folder / "draft", schema, **plain) as file:
            for start in range(0, count, GROUP_ROWS):
                rows = np.arange(start, min(start + GROUP_ROWS, count))
                rows = permuted(rows, count, keys) if order == "shuffled" else rows
                laps, places = np.divmod(rows, len(drawn["item"]))
                columns = {key: values[places] for key, values in drawn.items()}
                if "user" in columns:
                    columns["user"] += laps * DRAWN
                file.write_table(pa.table({"request": rows // each, **columns}))
        draft.rename(folder / f"{name}.parquet")


def measure(root, draw, sizes, flags, args):
    header("Requests", "Rows", "Reading", "Slatecast", "Ratio", "Growth", "Memory")
    for order in args.order:
        first = None
        for requests in sizes:
            folder = root / f"{draw.__name__}-{requests}-{order}-{args.seed}"
            log, candidates = folder / "log.parquet", folder / "candidates.parquet"
            files = [log, candidates] if draw is ranking_log else [log]
            if not files[-1].exists():
                folder.mkdir(parents=True, exist_ok=True)
                in_a_process(write, folder, draw, requests, order, args.seed)
            given = ["--candidates", candidates] if draw is ranking_log else []
            named = [part for name in args.estimator for part in ("--estimator", name)]
            ours = [*SLATECAST, "evaluate", log, *given, *flags, *named, "--json", "-"]
            floor, job = side_by_side([[sys.executable, "-c", READ, *files], ours], args.repeats)
            first = first or job
            times = f"{floor.seconds:.1f} s", f"{job.seconds:.1f} s"
            ratios = (f"{job.seconds / other.seconds:.1f}×" for other in (floor, first))
            row(f"{requests:,}", order, *times, *ratios, f"{job.mebibytes} MiB")
            for file in files * (args.keep is None):
                file.unlink()


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.set_defaults(repeats=1)
    parser.add_argument("--requests", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--ranked", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--order", nargs="+", choices=ORDERS, default=ORDERS)
    parser.add_argument("--estimator", nargs="+", default=["ips", "rips"])
    parser.add_argument("--keep", type=Path, help="a folder that keeps the inputs for later runs")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        root = args.keep or Path(temporary)
        print(f"\n{SLOTS} slots, with the probabilities of {POLICIES} policies in the log")
        stated = ["--policy", "p_*", "--propensities", "independent"]
        measure(root, slot_log, args.requests, stated, args)
        print(f"\n{CANDIDATES} candidates for each request, with the scores of 2 policies")
        scored = [
            "--logger",
            "softmax(old)",
            "--policy",
            "softmax(s_0)",
            "--policy",
            "softmax(s_1)",
        ]
        measure(root, ranking_log, args.ranked, scored, args)
