from itertools import product

import numpy as np
import pytest

from slatecast.models.clicks.behaviour import Browsing, Shape
from slatecast.models.clicks.pages import Pages, states

LENGTH, SHAPE = 5, Shape(layouts=2, places=5)
RNG = np.random.default_rng(0)
PAGES = Pages(
    offsets=np.array([0, 5, 10]),
    unit=np.arange(10),
    place=np.tile(np.arange(5), 2),
    known=np.zeros(10),
)
LAYOUT, INDEX = np.arange(10) // 5, RNG.normal(-0.5, 1, 10)
PARAMETERS = RNG.normal(-0.4, 0.5, SHAPE.edges[-1])
AMOUNTS, COUNTS = RNG.uniform(1, 3, (2, 5)), np.array([2.0, 3.0])


def swept(parameters=PARAMETERS, index=INDEX):
    return Browsing(SHAPE, parameters, PAGES, index, LAYOUT).sweep(AMOUNTS, COUNTS)


def test_a_state_counts_clicks_and_the_distance_from_the_last():
    clicks = np.array([0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 0], bool)
    assert states(clicks, np.array([0, 9, 11])).tolist() == [0, 0, 1, 2, 3, 3, 3, 4, 5, 0, 0]


def test_the_sweep_is_the_mean_over_every_pattern_of_clicks():
    browsing, expected = Browsing(SHAPE, PARAMETERS, PAGES, INDEX, LAYOUT), np.zeros((2, LENGTH))
    for page, pattern in product(range(2), product([False, True], repeat=LENGTH)):
        clicks = np.array(pattern)
        state = states(clicks, np.array([0, LENGTH]))
        chances, _ = browsing.chances(page * LENGTH + np.arange(LENGTH), state)
        expected[page] += np.where(clicks, chances, 1 - chances).prod() * clicks
    assert swept()[0] == pytest.approx(expected)


def test_its_slopes_are_those_of_the_total():
    def total(**moved):
        return COUNTS @ (swept(**moved)[0] * AMOUNTS).sum(axis=1)

    def slopes(name, at):
        steps = 1e-6 * np.eye(len(at))
        return [(total(**{name: at + h}) - total(**{name: at - h})) / 2e-6 for h in steps]

    _, by_index, by_parameters = swept()
    assert by_index == pytest.approx(slopes("index", INDEX), abs=1e-6)
    assert by_parameters == pytest.approx(slopes("parameters", PARAMETERS), abs=1e-6)
