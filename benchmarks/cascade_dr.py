"""`cascade-dr` beside obp's, as whole processes, with one regression tree on context and items.

obp's model holds the policy's future rewards, so it is fitted for each policy, to the whole log.
Slatecast's is fitted for each fold, and serves every policy.
"""

import json
import math
import sys
import tempfile
from pathlib import Path

from processes import HERE, arguments, header, in_a_process, row, run, side_by_side

SLOTS, ITEMS, CONTEXT, POLICIES, DEPTH = 8, 10, 5, 12, 3
OURS = """
import json, sys
import slatecast as sc
from sklearn.tree import DecisionTreeRegressor

log, candidates, depth, *policies = sys.argv[1:]
spec = sc.estimator("cascade-dr", model=DecisionTreeRegressor(max_depth=int(depth)))
result = sc.evaluate(
    log, policies, candidates=candidates, estimators=spec, propensities="independent",
    context="x_*", features="none",
)
values = dict(result.table.select("policy", "value").rows())
print(json.dumps([values[name] for name in policies]))
"""


def write_tables(folder, requests):
    """Each slot is a softmax over its items. Returns each policy's true value on these requests."""
    import numpy as np
    import polars as pl

    rng, rows = np.random.default_rng(0), np.arange(requests * SLOTS)
    context = rng.standard_normal((requests, CONTEXT)).repeat(SLOTS, axis=0)
    fit = context @ rng.normal(0, 0.3, (CONTEXT, ITEMS)) + rng.normal(0, 0.5, ITEMS)
    clicks = 1 / (1 + np.exp(1 - fit)) / np.sqrt(1 + rows[:, None] % SLOTS)
    scores = rng.standard_normal(fit.shape)
    shown = (scores + rng.gumbel(size=fit.shape)).argmax(axis=1)

    def softmax(scores):
        return np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)

    keys = pl.DataFrame({"request": rows // SLOTS, "slot": rows % SLOTS})
    keys.with_columns(
        item=shown,
        reward=(rng.random(len(rows)) < clicks[rows, shown]) * 1.0,
        propensity=softmax(scores)[rows, shown],
        **{f"x_{k}": column for k, column in enumerate(context.T)},
    ).write_parquet(folder / "log.parquet")
    tilts = np.linspace(0.5, -0.5, POLICIES)
    policies = {f"p_{k}": softmax(scores + tilt * fit) for k, tilt in enumerate(tilts)}
    keys[rows.repeat(ITEMS)].with_columns(
        item=np.tile(np.arange(ITEMS), len(rows)), **{k: p.ravel() for k, p in policies.items()}
    ).write_parquet(folder / "candidates.parquet")
    return {name: float((p * clicks).sum() / requests) for name, p in policies.items()}


def error(timing, truths):
    return f"{math.dist(json.loads(timing.output), truths) / math.sqrt(len(truths)):.4f}"


def main():
    parser = arguments(__doc__)
    parser.add_argument("--requests", type=int, default=40_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        truth = in_a_process(write_tables, folder, options.requests)
        header("Policies", "Slatecast", "RMSE", "obp", "RMSE", "Ratio")
        for count in (1, POLICIES):
            names, truths = list(truth)[:count], list(truth.values())[:count]
            job = [folder / "log.parquet", folder / "candidates.parquet", DEPTH, *names]
            (ours,) = side_by_side([[sys.executable, "-c", OURS, *job]], options.repeats)
            cells = ["not run"] * 3
            if options.peers:
                theirs = run([options.peers, HERE / "peers" / "cascade_dr.py", *job])
                ratio = f"{theirs.seconds / ours.seconds:.1f}×"
                cells = [f"{theirs.seconds:.1f} s", error(theirs, truths), ratio]
            row(count, f"{ours.seconds:.1f} s", error(ours, truths), *cells)


if __name__ == "__main__":
    main()
