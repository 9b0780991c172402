"""The two schedules that train an abstraction, for all folds at once.

Random numbers come from NumPy: they are then the same on every device, and cost no compiling.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax  # type: ignore[import-untyped]
from jax import Array

from slatecast.arrays import Floats, Ints
from slatecast.models.abstractions.inputs import SlateInputs
from slatecast.models.abstractions.networks import (
    CLASSES,
    REWARD_WEIGHT,
    Network,
    Networks,
    flatten,
    loss,
    read,
)

#: Steps in one call of compiled code.
_STRIDE = 50
_ADAM = optax.scale_by_adam()

# The published schedule.
_PUBLISHED_RATE, _PUBLISHED_BATCH = 1e-5, 32
FIRST_EPOCHS, LATER_EPOCHS = 1_000, 500


class _Rates(NamedTuple):
    #: On each group of inputs, before it is divided by the root of the number of requests.
    penalty: float
    rate: float
    #: The weight of the newest step in the running average of the parameters.
    forgetting: float


# The fast schedule's regression is a network: from a linear fit to the same inputs, LIPS has three
# times the squared error. It tries a recipe for a few clear effects, and one for faint ones.
_RECIPES = _Rates(2.4, 0.01, 0.04), _Rates(0.4, 0.002, 0.01)
_BATCH, _STRIDES, _PATIENCE = 256, 20, 5
#: The most by which its predictions are stretched.
_MOST_STRETCH = 3
#: The least softness of its first classes, in bins. Sharper ones are seldom hit by a draw.
_BLUR = 2.0
# Its joint training. A faster encoder learns the noise in its requests' rewards.
_JOINT_RATES, _JOINT_BATCH, _JOINT_STRIDES = (1e-4, 1e-2, 3e-4, 1e-2), 64, 2

Report = Callable[[int, int], object]


@dataclass(frozen=True)
class Examples:
    slates: SlateInputs
    #: By [request, part]: the slots' rewards where known, else the slate's. Their sum is standard.
    rewards: Floats
    #: For each fold, the requests that its networks may see.
    seen: Sequence[Ints]
    #: As in `InputLayout`.
    groups: Ints

    @cached_property
    def on_device(self) -> tuple[SlateInputs, Array]:
        """Padded to a power of two, so that logs of about one size share compiled code."""
        rows = np.arange(1 << (len(self.rewards) - 1).bit_length()) % len(self.rewards)
        held: tuple[SlateInputs, Array] = jax.device_put(
            (self.slates.take(rows), self.rewards[rows].astype(np.float32))
        )
        return held

    def batches(self, rng: np.random.Generator, size: int) -> Iterator[Ints]:
        """Requests by [fold, step, place in the batch], from one shuffled epoch after another."""

        def strides(rows: Ints) -> Iterator[Ints]:
            left, wanted = rows[:0], _STRIDE * size
            while True:
                epochs = math.ceil((wanted - len(left)) / len(rows))
                left = np.concatenate([left, *(rng.permutation(rows) for _ in range(epochs))])
                yield left[:wanted].reshape(_STRIDE, size)
                left = left[wanted:]

        return map(np.stack, zip(*map(strides, self.seen), strict=True))

    def random_networks(self, rng: np.random.Generator) -> Networks:
        return Networks.random(rng, len(self.seen), self.slates, len(self.groups))


def published(data: Examples, betas: Sequence[float], seed: int, report: Report) -> list[Networks]:
    """From a random start, with each β going on from the one before."""
    rng = np.random.default_rng(seed)
    epoch = max(map(len, data.seen)) / _PUBLISHED_BATCH / _STRIDE
    strides = [math.ceil(epoch * e) for e in [FIRST_EPOCHS] + [LATER_EPOCHS] * (len(betas) - 1)]
    networks, batches = data.random_networks(rng), data.batches(rng, _PUBLISHED_BATCH)
    state, path = _resting(networks), []
    for stage, beta in enumerate(betas):
        for stride in range(strides[stage]):
            rows = next(batches)
            lots, rates = rng.random(rows.shape, np.float32), (_PUBLISHED_RATE,) * 4
            networks, state = _maximise(networks, state, rows, lots, data.on_device, beta, rates)
            report(sum(strides[:stage]) + stride + 1, sum(strides))
        path.append(jax.device_get(networks))
    return path


def fast(data: Examples, betas: Sequence[float], seed: int, report: Report) -> list[Networks]:
    """Regress the reward on the encoder's inputs, and start each β from bins of the prediction.

    The reward's term outweighs the others, and for a known mean reward f(x,s) it and the KL term
    are best met by p(z|x,s) ∝ exp(−100·(f − q̂_z)²/β). That is linear in the hidden layer.
    """
    total = len(_RECIPES) + len(betas)
    fits = []
    for recipe in _RECIPES:
        fits.append(_regression(data, recipe, np.random.default_rng(seed)))
        report(len(fits), total)
    _, regression, predictions = min(fits, key=lambda fit: fit[0])
    regression, predictions = _calibrated(regression, predictions.sum(1), data.rewards.sum(1))
    low, high = np.quantile(predictions, [0.001, 0.999])
    centres = np.linspace(low - 1e-3, high + 1e-3, CLASSES, dtype=np.float32)
    path = []
    for beta in betas:
        rng = np.random.default_rng(seed)
        networks = _binned(data.random_networks(rng), regression, centres, beta)
        state, batches = _resting(networks), data.batches(rng, _JOINT_BATCH)
        for _ in range(_JOINT_STRIDES):
            rows = next(batches)
            arguments = rows, rng.random(rows.shape, np.float32), data.on_device, beta
            networks, state = _maximise(networks, state, *arguments, _JOINT_RATES)
        path.append(jax.device_get(networks))
        report(len(fits) + len(path), total)
    return path


SCHEDULES = {"fast": fast, "published": published}


def _regression(
    data: Examples, recipe: _Rates, rng: np.random.Generator
) -> tuple[float, Network, Floats]:
    """The error out of fold, the networks where that was least, and their predictions."""
    folds, count = len(data.seen), len(data.rewards)
    unseen = np.ones((folds, count), dtype=bool)
    for row, seen in zip(unseen, data.seen, strict=True):
        row[seen] = False
    network = Network.random(rng, folds, len(data.groups), data.rewards.shape[1])
    state = network, _resting(network), network
    grouping = np.eye(data.groups[-1] + 1, dtype=np.float32)[data.groups]
    recipe = recipe._replace(penalty=recipe.penalty / math.sqrt(count * (1 - 1 / folds)))
    batches, best, waited = data.batches(rng, _BATCH), (math.inf, network, data.rewards), 0
    for _ in range(_STRIDES):
        state, outputs = _regress(state, next(batches), data.on_device, grouping, recipe)
        predictions = np.asarray(outputs)[unseen.argmax(axis=0), np.arange(count)]
        error, waited = float(np.mean((predictions - data.rewards) ** 2)), waited + 1
        if error < best[0]:
            best, waited = (error, jax.device_get(state[2]), predictions), 0
        if waited == _PATIENCE:
            break
    return best


def _calibrated(network: Network, predictions: Floats, rewards: Floats) -> tuple[Network, Floats]:
    """With one output, for the slate, and with the penalty's shrinkage undone."""
    slope = np.cov(predictions, rewards)[0, 1] / (predictions.var() + 1e-12)
    slope = float(np.clip(slope, 1, _MOST_STRETCH))
    second, bias = (slope * part.sum(axis=-1, keepdims=True) for part in network[2:])
    return network._replace(second=second, second_bias=bias), slope * predictions


def _binned(networks: Networks, regression: Network, centres: Any, beta: float) -> Networks:
    """An encoder that sorts predictions into soft bins, and a head that gives their centres."""
    sharpness = 1 / (beta / REWARD_WEIGHT + 2 * (_BLUR * float(centres[1] - centres[0])) ** 2)
    encoder = regression._replace(
        second=2 * sharpness * regression.second * centres,
        second_bias=sharpness * (2 * regression.second_bias - centres) * centres,
    )
    head = networks.head
    head.first[..., 0], head.first_bias[:, 0], head.second[:] = 0, 1 - centres[0], 0
    head.first[:, :CLASSES, 0], head.second[:, 0], head.second_bias[:] = centres, 1, centres[0] - 1
    return networks._replace(encoder=encoder)


def _resting(parameters: Any) -> Any:
    """Adam's first state for each fold, without compiling anything."""
    zeros = jax.tree.map(np.zeros_like, parameters)
    return optax.ScaleByAdamState(np.zeros(len(jax.tree.leaves(zeros)[0]), np.int32), zeros, zeros)


def _descend(parameters: Network, steps: Network, rate: Any) -> Network:
    return Network(*(value - rate * step for value, step in zip(parameters, steps, strict=True)))


@jax.jit
def _regress(
    state: Any, batches: Any, data: Any, grouping: Any, recipe: _Rates
) -> tuple[Any, Array]:
    slates, rewards = data

    def objective(network: Network, rows: Array) -> Array:
        # With the root of the error, one penalty suits any level of noise (Belloni et al., 2011).
        inputs = flatten(slates.take(rows), network)
        errors = network(inputs) - rewards[rows]
        # A group pays in proportion to what chance alone would make it gain.
        each = jnp.stack([(network.first**2).sum(axis=1), (inputs**2).mean(axis=0)])
        squares, power = jnp.dot(each, grouping, precision="highest")
        sparsity = (jnp.sqrt(power) * jnp.log1p(jnp.sqrt(squares + 1e-8))).sum()
        error = jnp.sqrt((errors**2).sum(axis=1).mean() + 1e-8)
        total: Array = error + recipe.penalty * sparsity
        return total

    def step(state: Any, rows: Array) -> tuple[Any, None]:
        network, adam, average = state
        steps, adam = _ADAM.update(jax.grad(objective)(network, rows), adam)
        network = _descend(network, steps, recipe.rate)
        average = optax.incremental_update(network, average, recipe.forgetting)
        return (network, adam, average), None

    def fold(state: Any, batches: Array) -> tuple[Any, Array]:
        state, _ = jax.lax.scan(step, state, batches)
        return state, read(state[2], slates)

    return jax.vmap(fold)(state, batches)


@jax.jit
def _maximise(
    networks: Networks, state: Any, batches: Any, lots: Any, data: Any, beta: Any, rates: Any
) -> tuple[Networks, Any]:
    slates, rewards = data

    def step(carried: Any, batch: tuple[Array, Array]) -> tuple[Any, None]:
        (networks, adam), (rows, lots) = carried, batch
        gradient = jax.grad(loss)(networks, slates.take(rows), rewards[rows].sum(1), lots, beta)
        steps, adam = _ADAM.update(gradient, adam)
        return (Networks(*map(_descend, networks, steps, rates)), adam), None

    trained: tuple[Networks, Any] = jax.vmap(lambda *fold: jax.lax.scan(step, *fold)[0])(
        (networks, state), (batches, lots)
    )
    return trained
