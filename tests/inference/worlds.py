"""Small logs whose truth is known exactly."""

import numpy as np
import polars as pl

Z = np.linspace(0, 1, 20)
RATE = 0.1 + 0.3 * Z


def softmax(sharpness):
    return np.exp(sharpness * Z) / np.exp(sharpness * Z).sum()


def draw(seed, logger=-1, requests=2_000, users=None, slots=1, rate=RATE, **policies):
    """Each policy is a sharpness. `country` and `item` are there to be used or refused."""
    rng, users = np.random.default_rng(seed), users or requests
    items = rng.choice(len(Z), requests * slots, p=softmax(logger))
    request = np.arange(requests).repeat(slots)
    eagerness = 2.5 * rng.beta(0.4, 0.6, users)[request % users]
    return pl.DataFrame(
        {
            "request": request,
            "slot": np.tile(np.arange(1, slots + 1), requests),
            "user": request % users,
            "country": np.array(["de", "fr", "jp"])[request % 3],
            "item": items,
            "reward": 1.0 * (rng.random(len(items)) < rate[items] * eagerness),
            "propensity": softmax(logger)[items],
        }
        | {name: softmax(sharpness)[items] for name, sharpness in policies.items()}
    )
