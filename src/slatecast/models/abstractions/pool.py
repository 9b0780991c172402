"""Sampled marginals, from one pool of slates for both the logger and a policy.

A request's pool is its logged slate, some draws from the logger, and as many from the policy.
Each slate counts toward both marginals, by the balance heuristic (Veach and Guibas, 1995).
So a denominator is never 0, and a policy that equals the logger gets weights of exactly 1. A class
too rare to be drawn gets the slate's own weight: with few draws, LIPS moves toward IPS.
"""

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.policies.distribution import Distribution, Independent
from slatecast.policies.scored import Drawn

# Keep the two sets of draws apart from each other, and from other uses of the seed.
_LOGGER, _POLICY = 0x11B5, 0x21B5


def logger_slates(batch: Batch, logger: Distribution, seed: int, draws: int) -> Ints:
    """The logged slate and then the logger's draws, as candidates by [request, slate, slot]."""
    assert batch.candidates is not None
    drawn = logger.draw(batch.keys, seed ^ _LOGGER, draws)
    return np.concatenate([batch.candidates.shown[:, None], drawn], axis=1)


def policy_slates(batch: Batch, policy: Distribution, seed: int, draws: int) -> Ints:
    return policy.draw(batch.keys, seed ^ _POLICY, draws)


def log_weights(logger: Distribution, policy: Distribution, slates: Ints) -> Floats:
    """The log of each slate's weight, by [request, slate]."""
    if isinstance(logger, Independent) and isinstance(policy, Independent):
        logs = np.log(policy.probabilities / logger.probabilities)
        return np.asarray(np.einsum("rsl->rs", logs[slates]))
    each = slates.transpose(1, 0, 2)
    return np.stack([Drawn(policy, s).log_slate() - Drawn(logger, s).log_slate() for s in each], 1)


def shares(logger: Distribution, policy: Distribution, slates: Ints, draws: int) -> Floats:
    """What each slate adds to the marginal of the logger [0] and of the policy [1]."""
    w = np.exp(log_weights(logger, policy, slates))
    return np.stack([1 / (draws + 1 + draws * w), 1 / ((draws + 1) / w + draws)])
