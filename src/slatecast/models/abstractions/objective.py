"""The published schedule: the encoder, decoder, reward head and prior climb one objective.

Random numbers come from NumPy: they are then the same on every device, and cost no compiling.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax  # type: ignore[import-untyped]
from jax import Array

from slatecast.models.abstractions.inputs import Widths
from slatecast.models.abstractions.networks import CLASSES, REWARD_WEIGHT, Network
from slatecast.models.abstractions.training import STRIDE, Examples
from slatecast.models.learner import Report

_HIDDEN, _BATCH, _ADAM = 100, 32, optax.adam(1e-5)
FIRST_EPOCHS, LATER_EPOCHS = 1_000, 500


class Networks(NamedTuple):
    #: p(z|x,s), p(s|x,z), q̂(x,z) and p(z|x).
    encoder: Network
    decoder: Network
    head: Network
    prior: Network

    @classmethod
    def random(cls, rng: np.random.Generator, folds: int, of: Widths, inputs: int) -> "Networks":
        latent, slate = CLASSES + of.context, of.slots * (of.ids + of.features)
        sizes = (inputs, CLASSES), (latent, slate), (latent, 1), (of.context, CLASSES)
        return cls(*(Network.random(rng, folds, a, _HIDDEN, b) for a, b in sizes))


def loss(
    networks: Networks, widths: Widths, inputs: Array, rewards: Array, lots: Array, beta: Array
) -> Array:
    """The objective, negated. `lots` are uniform, and draw each slate's class."""
    context, ids, features = widths.split(inputs)
    logs = jax.nn.log_softmax(networks.encoder(inputs))
    chances = jnp.exp(logs)
    divergence = (chances * (logs - jax.nn.log_softmax(networks.prior(context)))).sum(axis=1)

    # Straight through: the drawn class goes forward, and the gradient goes to its chances.
    fixed = jax.lax.stop_gradient(chances)
    drawn = (fixed @ (jnp.tri(CLASSES, CLASSES - 1, -1) == 0) < lots[:, None]).sum(axis=1)
    latent = jnp.concatenate([jax.nn.one_hot(drawn, CLASSES) + chances - fixed, context], axis=1)
    error = (rewards - networks.head(latent)[:, 0]) ** 2

    # An item without an id of its own is reconstructed by its features, as unit normals.
    decoded = networks.decoder(latent).reshape(len(inputs), widths.slots, -1)
    by_id = jax.nn.log_softmax(decoded[..., : widths.ids]) * ids
    by_features = ids[..., :1] * (decoded[..., widths.ids :] - features) ** 2 / 2
    likelihood = by_id.sum(axis=(1, 2)) - by_features.sum(axis=(1, 2))
    total: Array = (REWARD_WEIGHT * error + beta * divergence - likelihood).mean()
    return total


def published(data: Examples, betas: Sequence[float], seed: int, report: Report) -> list[Network]:
    """As `training.fast`, but from a random start, with each β going on from the one before."""
    rng, widths = np.random.default_rng(seed), data.layout.widths
    epoch = max(map(len, data.seen)) / _BATCH / STRIDE
    strides = [math.ceil(epoch * e) for e in [FIRST_EPOCHS] + [LATER_EPOCHS] * (len(betas) - 1)]
    networks = Networks.random(rng, len(data.seen), widths, data.inputs.shape[1])
    state, batches, path = (networks, jax.vmap(_ADAM.init)(networks)), data.batches(rng, _BATCH), []
    held = jax.device_put((data.inputs, data.rewards.sum(axis=1)))
    for stage, beta in enumerate(betas):
        for stride in range(strides[stage]):
            rows = next(batches)
            with jax.default_matmul_precision("highest"):  # a GPU's default keeps three digits
                state = _climb(
                    widths, state, (rows, rng.random(rows.shape, np.float32)), held, beta
                )
            report(sum(strides[:stage]) + stride + 1, sum(strides))
        path.append(jax.device_get(state[0]))
    return [Network.by_beta([n.encoder for n in path]), Network.by_beta([n.head for n in path])]


@partial(jax.jit, static_argnums=0)
def _climb(widths: Widths, state: Any, batches: Any, data: Any, beta: Any) -> Any:
    def step(state: Any, batch: tuple[Array, Array]) -> tuple[Any, None]:
        (networks, adam), (rows, lots), (inputs, rewards) = state, batch, data
        gradient = jax.grad(loss)(networks, widths, inputs[rows], rewards[rows], lots, beta)
        steps, adam = _ADAM.update(gradient, adam)
        return (optax.apply_updates(networks, steps), adam), None

    return jax.lax.scan(jax.vmap(step), state, batches)[0]
