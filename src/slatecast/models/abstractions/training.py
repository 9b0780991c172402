"""The fast schedule: a regression of the reward, cut into soft bins. All folds train at once.

It is in NumPy, as loading JAX takes longer than the whole of it on a small log.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from slatecast.arrays import Ints
from slatecast.models.abstractions.inputs import InputLayout, Singles
from slatecast.models.abstractions.networks import CLASSES, REWARD_WEIGHT, Network
from slatecast.models.learner import Report

#: Steps between two looks at the training.
STRIDE = 50
# The regression is a network: from a linear fit to the same inputs, LIPS has three times the
# squared error.
_HIDDEN, _BATCH, _STRIDES, _PATIENCE = 64, 256, 20, 5
#: On each group of inputs, before it is divided by the root of the number of requests.
_PENALTY = 1.8
#: Adam's rate, and the weight of the newest step in the running average of the parameters.
_RATE, _FORGETTING = 0.005, 0.02
#: The most by which its predictions are stretched.
_MOST_STRETCH = 3
#: The least softness of the classes, in bins. Sharper ones are seldom hit by a draw.
_BLUR = 2.0


@dataclass(frozen=True)
class Examples:
    layout: InputLayout
    inputs: Singles
    #: By [request, part]: the slots' rewards where known, else the slate's. Their sum is standard.
    rewards: Singles
    #: For each fold, the requests that its networks may see.
    seen: Sequence[Ints]

    def batches(self, rng: np.random.Generator, size: int) -> Iterator[Ints]:
        """Requests by [step, fold, place in the batch], from one shuffled epoch after another."""

        def strides(rows: Ints) -> Iterator[Ints]:
            left, wanted = rows[:0], STRIDE * size
            while True:
                epochs = math.ceil((wanted - len(left)) / len(rows))
                left = np.concatenate([left, *(rng.permutation(rows) for _ in range(epochs))])
                yield left[:wanted].reshape(STRIDE, size)
                left = left[wanted:]

        return (np.stack(each, 1) for each in zip(*map(strides, self.seen), strict=True))


def fast(data: Examples, betas: Sequence[float], seed: int, report: Report) -> list[Network]:
    """The encoders and the reward heads, by [fold, β].

    The reward's term outweighs the others, and for a known mean reward f(x,s) it and the KL term
    are best met by p(z|x,s) ∝ exp(−100·(f − q̂_z)²/β). That is linear in the hidden layer.
    """
    network, by_part = _regression(data, np.random.default_rng(seed), report)
    # One output, for the slate, with the penalty's shrinkage undone.
    predictions = by_part.sum(axis=1)
    slope = np.cov(predictions, data.rewards.sum(axis=1))[0, 1] / (predictions.var() + 1e-12)
    slope = float(np.clip(slope, 1, _MOST_STRETCH))
    second, bias = (slope * part.sum(axis=-1, keepdims=True) for part in network[2:])
    low, high = np.quantile(slope * predictions, [0.001, 0.999])
    centres, step = np.linspace(low - 1e-3, high + 1e-3, CLASSES, retstep=True)

    def encoder(beta: float) -> Network:
        sharp = centres / (beta / REWARD_WEIGHT + 2 * (_BLUR * step) ** 2)
        return network._replace(second=2 * second * sharp, second_bias=(2 * bias - centres) * sharp)

    # The head gives each class its centre, through one hidden unit that is never below 0.
    first = np.append(centres - centres[0], np.zeros(data.layout.widths.context))[:, None]
    head = Network(*(np.stack([a] * len(data.seen)) for a in (first, [0], [[1]], centres[:1])))
    return [Network.by_beta([*map(encoder, betas)]), Network.by_beta([head] * len(betas))]


def _regression(
    data: Examples, rng: np.random.Generator, report: Report
) -> tuple[Network, Singles]:
    """The networks where the error out of fold was least, and their predictions there."""
    (count, width), groups = data.inputs.shape, data.layout.groups
    network = Network.random(rng, len(data.seen), width, _HIDDEN, data.rewards.shape[1])
    means, squares = ([np.zeros_like(part) for part in network] for _ in range(2))
    average, best, waited = Network(*map(np.copy, network)), (math.inf, network, data.rewards), 0
    # A group pays in proportion to what chance alone would make it gain.
    power = np.bincount(groups, np.einsum("ij,ij->j", data.inputs, data.inputs) / count)
    costs = (_PENALTY * np.sqrt(power / (count * (1 - 1 / len(data.seen))))).astype(np.float32)
    for stride, batches in zip(range(_STRIDES), data.batches(rng, _BATCH), strict=False):
        for step, rows in enumerate(batches, start=stride * STRIDE + 1):
            slopes = gradient(network, data.inputs[rows], data.rewards[rows], groups, costs)
            rate = _RATE * math.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            for part, slope, mean, square, kept in zip(
                network, slopes, means, squares, average, strict=True
            ):
                mean += 0.1 * (slope - mean)
                square += 0.001 * (slope * slope - square)
                part -= rate * mean / (np.sqrt(square) + 1e-9)
                kept += _FORGETTING * (part - kept)
        predictions = np.empty_like(data.rewards)
        for fold, seen in enumerate(data.seen):
            unseen = np.delete(np.arange(count), seen)
            predictions[unseen] = average.of_fold(fold)(data.inputs[unseen])
        error, waited = float(np.mean((predictions - data.rewards) ** 2)), waited + 1
        if error < best[0]:
            best, waited = (error, Network(*map(np.copy, average)), predictions), 0
        if waited == _PATIENCE:
            break
        report(stride + 1, _STRIDES)
    report(_STRIDES, _STRIDES)
    return best[1:]


def gradient(
    network: Network, inputs: Singles, rewards: Singles, groups: Ints, costs: Singles
) -> Network:
    """By [fold], of the root mean squared error plus Σ cost·log(1 + the norm of a group's weights).

    With the root of the error, one penalty suits any level of noise (Belloni et al., 2011).
    """
    hidden, size = network.hidden(inputs), inputs.shape[1]
    errors = network.output(hidden) - rewards
    errors /= size * np.sqrt((errors**2).sum(axis=(1, 2), keepdims=True) / size + 1e-8)
    inner = errors @ network.second.mT
    inner *= hidden > 0
    sizes = np.einsum("fih,fih->fi", network.first, network.first)
    norms = np.sqrt(np.array([np.bincount(groups, each) for each in sizes], np.float32) + 1e-8)
    pulls = (costs / (norms * (1 + norms)))[:, groups, None] * network.first
    return Network(inputs.mT @ inner + pulls, inner.sum(axis=1), hidden.mT @ errors, errors.sum(1))
