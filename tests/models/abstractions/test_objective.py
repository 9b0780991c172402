import jax
import numpy as np
import pytest
from scipy.special import log_softmax

from slatecast.models.abstractions.inputs import SlateInputs
from slatecast.models.abstractions.networks import Networks, loss


def forward(network, inputs):
    hidden = np.maximum(np.concatenate(inputs) @ network.first + network.first_bias, 0)
    return hidden @ network.second + network.second_bias


def test_the_objective_is_the_published_one():
    """On a slate of a known item, an unknown one with a feature, and an empty slot."""
    x, features, reward, beta = np.array([0.5, -1.0]), np.array([0.3, -0.7, 0.0]), 0.8, 3.0
    slates = SlateInputs(x[None], np.array([[2, 0, -1]]), features[None, :, None])
    total = features.sum(keepdims=True) / 3**0.5
    inputs = [x, [0, 0, 1, 1, 0, 0, 0, 0, 0], features, total, x * total]
    networks = Networks.random(np.random.default_rng(0), 1, slates, sum(map(len, inputs)))
    networks = jax.tree.map(lambda a: 3 * a[0], networks)

    logs = log_softmax(forward(networks.encoder, inputs))
    latent = [np.eye(100)[np.searchsorted(np.exp(logs).cumsum(), 0.6)], x]
    decoded = forward(networks.decoder, latent).reshape(3, 4)
    likelihood = log_softmax(decoded[0, :3])[2] + log_softmax(decoded[1, :3])[0]
    likelihood -= (decoded[1, 3] - features[1]) ** 2 / 2
    error = (reward - forward(networks.head, latent)[0]) ** 2
    divergence = np.exp(logs) @ (logs - log_softmax(forward(networks.prior, [x])))

    ours = jax.jit(loss)(networks, slates, np.array([reward]), np.array([0.6]), beta)
    assert -ours == pytest.approx(likelihood - 100 * error - beta * divergence, rel=1e-4)
