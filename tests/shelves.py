"""A world of independent slots to train in."""

import numpy as np

from slatecast.simulate.draws import choose, chosen, explore, sigmoid, softmax, stream
from slatecast.simulate.tables import ids, long_table
from slatecast.simulate.training_world import TrainingWorld

SITUATIONS = 4_000


def shelves(requests, slots=3, choices=10, slate_reward=False, revealed=False, world_seed=0):
    """Production knows part of what users like, from four logged numbers and two hidden ones.

    If `revealed`, it is uniform, and logs each reward's mean in place of a draw.
    """
    rng = stream("shelves", world_seed)
    x, hidden = rng.normal(size=(SITUATIONS, 4)), rng.normal(size=(SITUATIONS, 2))
    signals = np.column_stack([np.ones(SITUATIONS), x, hidden])
    sizes = np.array([0.4, *[0.25] * 4, 0.7, 0.7])[:, None, None]
    liking, error = sizes * rng.normal(size=(2, len(sizes), slots, choices))
    clicks = sigmoid(np.tensordot(signals, liking, axes=1) - 1.5)
    scores = (not revealed) * np.tensordot(signals, liking + error, axes=1)
    items = ids(slots * choices).reshape(slots, choices)

    def context(situation):
        return {f"x_{i}": column[situation] for i, column in enumerate(x.T, start=1)}

    rng = stream("shelves log", world_seed, 0)
    situation = rng.integers(SITUATIONS, size=requests)
    chances = explore(softmax(scores[situation]), 0.1)
    reward = chosen(clicks[situation], choice := choose(rng, chances))
    if slate_reward:
        reward = reward.sum(axis=1, keepdims=True)
        reward += (not revealed) * rng.normal(0, 0.5, reward.shape)
    elif not revealed:
        reward = (rng.random(reward.shape) < reward).astype(np.float64)
    log = {
        "request": ids(requests)[:, None],
        "slot": ids(slots),
        "item": items[np.arange(slots), choice],
        "slate_reward" if slate_reward else "reward": reward,
        "propensity": chosen(chances, choice),
        **context(situation[:, None]),
    }
    offered = {"slot": ids(slots)[:, None], "item": items}
    options = {"candidates": long_table(offered), "propensities": "independent", "context": "x_*"}
    everyone = long_table(offered | context(np.arange(SITUATIONS)[:, None, None]))
    return TrainingWorld(long_table(log), options, everyone, clicks, np.ones(1))
