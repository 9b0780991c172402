"""The slate study's base scorer."""

import numpy as np
from numpy.random import Generator

from slatecast.arrays import Floats, Mask
from slatecast.simulate.chance import choose, softmax

STEPS, BATCH, LEARNING_RATE = 300, 256, 1.0


def reinforce(rng: Generator, contexts: Floats, relevant: Mask) -> Floats:
    """Trains a linear softmax policy for each slot, paid 1 for picking one of a document's labels.

    `relevant` is document × slot × choice. The weights are (intercept, context) × slot × choice.
    """
    # A random start keeps the scores apart even in a slot whose labels never turn up.
    weights = rng.normal(0, 0.01, (1 + contexts.shape[1], *relevant.shape[1:]))
    for _ in range(STEPS):
        batch = rng.integers(len(contexts), size=BATCH)
        chances = softmax(score(weights, contexts[batch]))
        picked = choose(rng, chances)[..., None] == np.arange(chances.shape[-1])
        paid = (picked & relevant[batch]).any(axis=-1, keepdims=True)
        gradient = (paid - paid.mean(axis=0)) * (picked - chances) * (LEARNING_RATE / BATCH)
        weights[0] += gradient.sum(axis=0)
        weights[1:] += np.tensordot(contexts[batch].T, gradient, axes=1)
    return weights


def score(weights: Floats, contexts: Floats) -> Floats:
    scores: Floats = weights[0] + np.tensordot(contexts, weights[1:], axes=1)
    return scores
