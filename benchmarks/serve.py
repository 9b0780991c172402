"""CPU time of `sc.serve` for 10 of 200 items, and the libraries that it loads."""

import sys
import time

import numpy as np

import slatecast as sc

RULES = [
    "softmax(score)",
    "softmax(score, epsilon=0.05)",
    "top(score, epsilon=0.05)",
    "shuffle(score, top=20, rate=0.05)",
    "swap(score, rate=0.5)",
    "explore(score, slots=10, rate=0.5)",
]

requests = np.random.default_rng(0).normal(size=(2_000, 200))
for rule in RULES:
    times = []
    for lists in (requests, requests.round(1)):
        sc.serve(lists[0], 10, rule=rule)
        start = time.process_time()
        for scores in lists:
            sc.serve(scores, 10, rule=rule)
        times.append(1_000 * (time.process_time() - start) / len(lists))
    print(f"{rule:36} {times[0]:.3f} ms, and {times[1]:.3f} ms with ties")
print("Loaded:", *sorted({"numpy", "polars", "numba", "scipy", "pyarrow"} & set(sys.modules)))
