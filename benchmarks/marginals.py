"""Plackett–Luce slot marginals beside obp's."""

import json
import timeit
from functools import partial

from processes import (
    HERE,
    arguments,
    header,
    in_a_process,
    row,
    run,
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


def beside_obp(python):
    header("Items × slots", "Slatecast, a request", "obp", "Faster by")
    seconds, scores, ours = in_a_process(marginals, 100, 3)
    theirs = json.loads(run([python, HERE / "peers" / "marginals.py", json.dumps(scores)]).output)
    assert max(abs(a - b) for a, b in zip(ours, theirs["marginals"], strict=True)) < 1e-6
    ratio = f"{theirs['seconds'] / seconds:,.0f}×"
    row("100 × 3", f"{seconds * 1e6:.1f} µs", f"{theirs['seconds']:.1f} s", ratio)


if __name__ == "__main__":
    args = arguments(__doc__).parse_args()
    if args.peers:
        beside_obp(args.peers)
    header("Items × slots", "Slatecast, a request")
    for items in (20, 200, 2_000):
        row(f"{items:,} × 8", f"{in_a_process(marginals, items, 8)[0] * 1e6:.1f} µs")
