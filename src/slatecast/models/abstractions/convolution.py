"""The exact chance of the logged slate's histograms, under independent slots."""

import math

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.policies.rankings.compiler import entry

#: Enough for one histogram of any 14 slots, or of 4 categories in 40.
MOST_STATES = 16_384


@entry
def log_class_chances(
    chances: Floats, offsets: Ints, source: Ints, shown: Ints, codes: Ints, reach: Ints, tops: int
) -> Floats:
    """NaN where a request would need more than `MOST_STATES`.

    `codes` are the attributes by [part, candidate], and `reach` is how many slots each part reads.
    The first `tops` parts must match slot by slot; the others are histograms.

    A state counts the logged categories seen so far, as a number with a digit for each. A move
    that overfills a category carries, which shows in the sum of the digits.
    """
    requests, slots = shown.shape
    parts = len(codes)
    logs = np.zeros(requests)
    mass, moves = np.zeros(MOST_STATES), np.zeros(MOST_STATES)
    filled, used = np.zeros(MOST_STATES, np.int64), np.zeros(MOST_STATES, np.int64)
    counts = np.zeros((parts, codes.max() + 1), np.int64)
    strides = np.zeros_like(counts)
    for request in range(requests):
        logged, states = shown[request], 1
        for part in range(tops, parts):
            for slot in range(min(reach[part], slots)):
                counts[part, codes[part, logged[slot]]] += 1
            for slot in range(min(reach[part], slots)):
                code = codes[part, logged[slot]]
                if counts[part, code] and states <= MOST_STATES:
                    strides[part, code], more = states, states * (counts[part, code] + 1)
                    for state in range(states, min(more, MOST_STATES)):
                        filled[state] = filled[state - states] + 1
                    states = more
                counts[part, code] = 0

        if states > MOST_STATES:
            logs[request] = math.nan
        else:
            mass[:states], done = 0.0, 0
            mass[0] = 1.0
            for slot in range(slots):
                kinds, own = 0, source[request, slot]
                for candidate in range(offsets[own], offsets[own + 1]):
                    move, fits = 0, chances[candidate] > 0
                    for part in range(parts):
                        code = codes[part, candidate]
                        if slot < reach[part] and part < tops:
                            fits &= code == codes[part, logged[slot]]
                        elif slot < reach[part]:
                            fits &= strides[part, code] > 0
                            move += strides[part, code]
                    if fits:
                        if moves[move] == 0:
                            used[kinds], kinds = move, kinds + 1
                        moves[move] += chances[candidate]
                if kinds == 0:
                    logs[request] = -math.inf
                    break
                total = 0.0
                for kind in range(kinds):
                    total += moves[used[kind]]
                logs[request] += math.log(total)
                step = filled[used[0]]
                for state in range(states if step else 0):
                    if filled[state] == done and mass[state] > 0:
                        for kind in range(kinds):
                            after = state + used[kind]
                            if after < states and filled[after] == done + step:
                                mass[after] += mass[state] * moves[used[kind]] / total
                done += step
                for kind in range(kinds):
                    moves[used[kind]] = 0.0
            logs[request] += math.log(mass[states - 1]) if mass[states - 1] > 0 else -math.inf

        for part in range(tops, parts):
            for slot in range(min(reach[part], slots)):
                strides[part, codes[part, logged[slot]]] = 0
    return logs
