"""`auto` with a candidates table, on logs of several shapes, beside `ips` on the same input."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from processes import SLATECAST, arguments, header, in_a_process, row, side_by_side

POLICIES, FEATURES, GENRES = 4, 3, 12


class Shape(NamedTuple):
    requests: int
    slots: int
    #: In a ranking's list, or in each slot's.
    items: int
    #: Rankings have item rewards here, and independent slots a reward for the slate.
    ranking: bool = True
    shared: bool = False
    context: int = 4


SHAPES = {
    "8 slots of 10 items": Shape(30_000, 8, 10, ranking=False),
    "30 slots of 10 items": Shape(5_000, 30, 10, ranking=False),
    "30 ranked of 100": Shape(5_000, 30, 100),
    "100 context columns": Shape(10_000, 6, 50, context=100),
    "8 ranked of 5,000 shared": Shape(1_000_000, 8, 5_000, shared=True),
}


def show(rng, shape, scores):
    import numpy as np

    n, slots, items = shape[:3]
    if shape.shared:  # among so many items, redrawing a repeat is quicker than ranking them all
        odds, shown = np.exp(scores[0], dtype=float), np.zeros((n, slots), int)
        for slot in range(slots):
            again = np.ones(n, bool)
            while again.any():
                shown[again, slot] = rng.choice(items, again.sum(), p=odds / odds.sum())
                again = (shown[:, :slot] == shown[:, slot, None]).any(axis=1)
        return shown
    noisy = scores + rng.gumbel(size=scores.shape)
    if shape.ranking:
        return np.argsort(-noisy, axis=1)[:, :slots]
    return noisy.reshape(n, slots, items).argmax(axis=2) + items * np.arange(slots)


def write_world(folder, shape):
    """The appeal of an item follows its scores, and one feature times one context column."""
    import numpy as np
    from scipy.special import expit

    from slatecast.simulate.tables import long_table

    rng, n = np.random.default_rng(1), shape.requests
    size, request = shape.items * (1 if shape.ranking else shape.slots), np.arange(n)[:, None]
    features, context = rng.normal(size=(FEATURES, size)), rng.normal(size=(shape.context, n, 1))
    lists = 1 if shape.shared else n
    liking = rng.normal(0.3 * features[0] + rng.normal(0, 0.5, size), 0.6, (lists, size))
    scores = [rng.normal(0, 0.5, size) + (0.5 + p / 10) * liking for p in range(POLICIES + 1)]
    shown = show(rng, shape, scores[0])
    appeal = np.take_along_axis(liking, shown, axis=1) + 0.4 * context[0] * features[1][shown]
    mean = expit(appeal - 2) / np.sqrt(1 + np.arange(shape.slots))
    log = {"request": request, "user": rng.integers(n // 3, size=(n, 1)), "item": shown}
    log |= {"slot": np.arange(shape.slots)} | {f"x_{i}": x for i, x in enumerate(context)}
    offered = {"item": np.arange(size), "genre": rng.integers(GENRES, size=size).astype(str)}
    offered |= {f"f_{i}": f for i, f in enumerate(features)}
    offered |= {f"score_{p}": each.astype(np.float32) for p, each in enumerate(scores)}
    offered |= {} if shape.shared else {"request": request}
    if shape.ranking:
        log["reward"] = 1 * (rng.random(mean.shape) < mean)
    else:
        log["slate_reward"] = rng.normal(mean.sum(axis=1, keepdims=True), 0.2)
        offered["slot"] = np.arange(size) // shape.items
    long_table(log).write_parquet(folder / "log.parquet")
    long_table(offered).write_parquet(folder / "candidates.parquet")


def beside_ips(folder, repeats):
    command = [*SLATECAST, "evaluate", folder / "log.parquet", "--logger", "softmax(score_0)"]
    command += ["--candidates", folder / "candidates.parquet", "--context", "x_*"]
    for p in range(1, POLICIES + 1):
        command += ["--policy", f"p{p}=softmax(score_{p})"]
    floor, job = side_by_side([[*command, "--estimator", "ips"], command], repeats)
    times = f"{floor.seconds:.1f} s", f"{job.seconds:.1f} s"
    return *times, f"{job.seconds / floor.seconds:.1f}×", f"{job.mebibytes} MiB"


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="of each shape's requests")
    args = parser.parse_args()
    header("Log", "Requests", "`ips`", "`auto`", "Ratio", "Memory")
    for name, full in SHAPES.items():
        shape = full._replace(requests=round(full.requests * args.share))
        with tempfile.TemporaryDirectory() as folder:
            in_a_process(write_world, Path(folder), shape)
            row(name, f"{shape.requests:,}", *beside_ips(Path(folder), args.repeats))
