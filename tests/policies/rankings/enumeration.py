"""Plackett–Luce the slow, plain way, and the lists that the tests share."""

import math
from itertools import permutations

import numpy as np

SCORES = {
    "moderate": [0.3, -1.2, 0.9, 2.0, -0.4, 0.0],
    "equal": [5.0] * 5,
    "skewed": [9.0, -7.0, 0.0, 3.0, -14.0, 1.0],
    "extreme": [1000.0, -1000.0, 999.0, -999.5, 0.0, -1001.0],
    "ranks with ties": [2000.0, 0.0, 1000.0, 2000.0, 1000.0, 1000.0],
    "huge": [1e9, 1e9 + 1, -1e9, 1e9 - 0.5, -1e9 + 2, 0.0],
    "clusters": [60.0, 60.5, 30.0, 29.0, 0.0, 0.1],
    "around 128": [127.5, 128.5, 126.0, 129.0, -127.0, -129.0],
    "ramp": [0.0, 20.0, 40.0, 60.0, 80.0, 100.0],
}


def log_prefixes(scores, slate):
    left, total, logs = list(range(len(scores))), 0.0, []
    for item in slate:
        peak = max(scores[i] for i in left)
        total += scores[item] - peak - math.log(sum(math.exp(scores[i] - peak) for i in left))
        logs.append(total)
        left.remove(item)
    return logs


def slates(scores, slots, epsilon=0.0):
    """Every slate, and its chance."""
    every = list(permutations(range(len(scores)), slots))
    chances = np.array([math.exp(log_prefixes(scores, slate)[-1]) for slate in every])
    return np.array(every), (1 - epsilon) * chances + epsilon / len(every)


def marginals(scores, slots):
    table = np.zeros((len(scores), slots))
    for slate, chance in zip(*slates(scores, slots), strict=True):
        table[slate, range(slots)] += chance
    return table


def ragged(lists):
    """Scores and offsets."""
    return np.concatenate(lists).astype(float), np.cumsum([0, *map(len, lists)])


def shared(scores, requests):
    """Scores, offsets and lists for requests that share one list."""
    return *ragged([scores]), np.zeros(requests, np.int64)


def random_batch(lists, slots, seed=0):
    """Scores, offsets and shown slates, with the SCORES as the lists."""
    rng = np.random.default_rng(seed)
    scores, offsets = ragged(list(SCORES.values()))
    sizes = np.diff(offsets)
    shown = [offsets[j] + rng.permutation(sizes[j])[:slots] for j in lists]
    return scores, offsets, np.array(lists), np.asfortranarray(shown)


LAYOUTS = {
    "own": list(range(len(SCORES))),
    "some, out of order": [5, 0, 3],
    "shared": [3] * 9,
    "mixed": [2, 4, 2, 0, 5, 4, 5],
}
