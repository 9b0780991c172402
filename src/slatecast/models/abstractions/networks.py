"""The encoder, decoder, reward head and prior, and the objective that they share."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from slatecast.models.abstractions.inputs import SlateInputs, crossed

CLASSES = HIDDEN = 100
#: Of the squared error in the objective, for rewards with a standard deviation of 1.
REWARD_WEIGHT = 100.0


class Network(NamedTuple):
    """One hidden layer. The arrays may have leading axes, for folds and values of β."""

    first: Any
    first_bias: Any
    second: Any
    second_bias: Any

    @staticmethod
    def shapes(inputs: int, outputs: int) -> list[tuple[int, ...]]:
        return [(inputs, HIDDEN), (HIDDEN,), (HIDDEN, outputs), (outputs,)]

    @classmethod
    def random(cls, rng: np.random.Generator, folds: int, inputs: int, outputs: int) -> "Network":
        """Uniform within ±1/√inputs, in each layer."""
        shapes = cls.shapes(inputs, outputs)
        bounds = np.array([max(inputs, 1)] * 2 + [HIDDEN] * 2) ** -0.5
        draws = (rng.uniform(-b, b, (folds, *s)) for b, s in zip(bounds, shapes, strict=True))
        return cls(*(draw.astype(np.float32) for draw in draws))

    def __call__(self, inputs: Array) -> Array:
        hidden = jax.nn.relu(_dot(inputs, self.first) + self.first_bias)
        outputs: Array = _dot(hidden, self.second) + self.second_bias
        return outputs


class Networks(NamedTuple):
    #: p(z|x,s), p(s|x,z), q̂(x,z) and p(z|x).
    encoder: Network
    decoder: Network
    head: Network
    prior: Network

    @classmethod
    def random(
        cls, rng: np.random.Generator, folds: int, like: SlateInputs, inputs: int
    ) -> "Networks":
        context, features = like.context.shape[1], like.features.shape[2]
        sizes = (
            (inputs, CLASSES),
            (CLASSES + context, inputs - context - features - crossed(context, features)),
            (CLASSES + context, 1),
            (context, CLASSES),
        )
        return cls(*(Network.random(rng, folds, *size) for size in sizes))


def flatten(slates: SlateInputs, network: Network) -> Array:
    """An encoder's inputs, in the order of `InputLayout.groups`."""
    (count, depth, features), context = slates.features.shape, slates.context.shape[1]
    products = crossed(context, features)
    choices = (len(network.first) - context - features - products) // depth - features
    sums = slates.features.sum(axis=1) * depth**-0.5
    inputs = [
        slates.context,
        jax.nn.one_hot(slates.ids, choices).reshape(count, -1),
        slates.features.reshape(count, depth * features),
        sums,
    ]
    if products:
        inputs.append((slates.context[:, :, None] * sums[:, None]).reshape(count, products))
    return jnp.concatenate(inputs, axis=1)


def read(encoder: Network, slates: SlateInputs) -> Array:
    return encoder(flatten(slates, encoder))


def loss(
    networks: Networks, slates: SlateInputs, rewards: Array, lots: Array, beta: Array
) -> Array:
    """The objective, negated. `lots` are uniform, and draw each slate's class."""
    logs = jax.nn.log_softmax(read(networks.encoder, slates))
    chances = jnp.exp(logs)
    divergence = (chances * (logs - jax.nn.log_softmax(networks.prior(slates.context)))).sum(axis=1)

    # Straight through: the drawn class goes forward, and the gradient goes to its chances.
    fixed = jax.lax.stop_gradient(chances)
    drawn = (_dot(fixed, jnp.tri(CLASSES, CLASSES - 1, -1) == 0) < lots[:, None]).sum(axis=1)
    latent = jax.nn.one_hot(drawn, CLASSES) + chances - fixed
    latent = jnp.concatenate([latent, slates.context], axis=1)
    error = (rewards - networks.head(latent)[:, 0]) ** 2

    # An item without an id of its own is reconstructed by its features, as unit normals.
    decoded = networks.decoder(latent).reshape(*slates.ids.shape, -1)
    choices = decoded.shape[2] - slates.features.shape[2]
    by_id = jax.nn.log_softmax(decoded[..., :choices]) * jax.nn.one_hot(slates.ids, choices)
    by_features = (slates.ids == 0)[..., None] * (decoded[..., choices:] - slates.features) ** 2 / 2
    likelihood = by_id.sum(axis=(1, 2)) - by_features.sum(axis=(1, 2))
    total: Array = (REWARD_WEIGHT * error + beta * divergence - likelihood).mean()
    return total


@jax.jit
def classify(encoders: Network, slates: SlateInputs) -> Array:
    """p(z|x,s) by [slate, β, class]."""
    each = [Network(*(part[beta] for part in encoders)) for beta in range(len(encoders.first))]
    chances = jnp.stack([jax.nn.softmax(read(encoder, slates)) for encoder in each], axis=1)
    return jnp.where(chances < 1e-12, 0, chances)  # products of such numbers are slow denormals


@jax.jit
def class_rewards(heads: Network, context: Array) -> Array:
    """q̂(x,z) by [request, β, class]."""

    def rewards(head: Network) -> Array:
        shift = _dot(context, head.first[CLASSES:]) + head.first_bias
        hidden = jax.nn.relu(shift[:, None] + head.first[:CLASSES])
        values: Array = (hidden * head.second[:, 0]).sum(axis=2) + head.second_bias
        return values

    return jax.vmap(rewards, out_axes=1)(heads)


def _dot(a: Array, b: Array) -> Array:
    """In full float32 on a GPU too, where the default keeps three digits."""
    return jnp.dot(a, b, precision="highest")
