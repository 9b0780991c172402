import jax
import numpy as np
import pytest
from scipy.special import log_softmax

from slatecast.models.abstractions.inputs import Widths
from slatecast.models.abstractions.networks import Network
from slatecast.models.abstractions.objective import Networks, loss
from slatecast.models.abstractions.training import gradient


def forward(network, inputs):
    hidden = np.maximum(np.concatenate(inputs) @ network.first + network.first_bias, 0)
    return hidden @ network.second + network.second_bias


def test_the_objective_is_the_published_one():
    """On a slate of a known item, an unknown one with a feature, and an empty slot."""
    x, features, reward, beta = np.array([0.5, -1.0]), np.array([0.3, -0.7, 0.0]), 0.8, 3.0
    widths = Widths(context=2, slots=3, ids=3, features=1)
    total = features.sum(keepdims=True) / 3**0.5
    inputs = [x, [0, 0, 1, 1, 0, 0, 0, 0, 0], features, total, x * total]
    networks = Networks.random(np.random.default_rng(0), 1, widths, sum(map(len, inputs)))
    networks = jax.tree.map(lambda a: 3 * a[0], networks)

    logs = log_softmax(forward(networks.encoder, inputs))
    latent = [np.eye(100)[np.searchsorted(np.exp(logs).cumsum(), 0.6)], x]
    decoded = forward(networks.decoder, latent).reshape(3, 4)
    likelihood = log_softmax(decoded[0, :3])[2] + log_softmax(decoded[1, :3])[0]
    likelihood -= (decoded[1, 3] - features[1]) ** 2 / 2
    error = (reward - forward(networks.head, latent)[0]) ** 2
    divergence = np.exp(logs) @ (logs - log_softmax(forward(networks.prior, [x])))

    slates = np.concatenate(inputs)[None]
    ours = jax.jit(loss, static_argnums=1)(
        networks, widths, slates, np.array([reward]), np.array([0.6]), beta
    )
    assert -ours == pytest.approx(likelihood - 100 * error - beta * divergence, rel=1e-4)


def test_the_regressions_gradient_is_the_one_that_jax_finds():
    rng, groups, costs = np.random.default_rng(0), np.array([0, 1, 1, 2, 0]), np.array([1, 2, 0.5])
    network = Network.random(rng, 2, 5, 7, 3)
    inputs, rewards = rng.normal(size=(2, 20, 5)), rng.normal(size=(2, 20, 3))

    def penalised(network):
        errors = ((network(inputs) - rewards) ** 2).sum(axis=2).mean(axis=1) ** 0.5
        norms = ((network.first**2).sum(axis=2) @ np.eye(3)[groups]) ** 0.5
        return errors.sum() + (jax.numpy.log1p(norms) @ costs).sum()

    expected = jax.jit(jax.grad(penalised))(network)
    for ours, theirs in zip(
        gradient(network, inputs, rewards, groups, costs), expected, strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
