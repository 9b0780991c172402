"""Open Bandit Pipeline's feedback dictionaries."""

import numpy as np
import pytest
from logs import values

import slatecast as sc
from slatecast.data.readers.obp import convert


def test_a_feedback_dictionary_with_an_action_distribution():
    rng, n = np.random.default_rng(0), 200
    new = rng.dirichlet(np.ones(4), (n, 3)).transpose(0, 2, 1)
    shown, position, reward = rng.integers(4, size=n), rng.integers(3, size=n), rng.random(n)
    feedback = {"n_rounds": n, "action": shown, "position": position, "reward": reward}
    feedback |= {
        "pscore": np.full(n, 0.25),
        "context": rng.random((n, 2)),
        "action_context": np.eye(4),
    }
    found = values(sc.evaluate(feedback, {"new": new}, estimators=["ips", "dm"]))
    assert found["ips"] == pytest.approx(np.mean(new[np.arange(n), shown, position] * 4 * reward))
    assert found["dm"] == pytest.approx(0.5, abs=0.1)
    with pytest.raises(sc.InputError, match="200 logged actions"):
        sc.evaluate(feedback, {"new": new[1:]})


def test_a_slate_feedback_dictionary():
    feedback = {"n_rounds": 2, "slate_id": [0, 0, 1, 1], "position": [0, 1, 0, 1]}
    feedback |= {"action": [0, 1, 1, 0], "reward": [1, 0, 0, 1], "pscore": [0.1] * 4}
    feedback |= {"pscore_cascade": [0.5, 0.1, 0.5, 0.1], "context": np.ones((2, 3))}
    new = {"new": np.array([0.5, 0.3, 0.4, 0.2])}
    result = sc.evaluate(feedback, new, propensities="prefix", estimators="rips")
    assert values(result)["rips"] == pytest.approx((1 + 2) / 2)
    with pytest.raises(sc.InputError, match="pscore_cascade"):
        sc.evaluate(feedback, new)


def test_independent_slots():
    feedback = {"n_rounds": 2, "slate_id": [0, 0, 1, 1], "position": [0, 1, 0, 1]}
    feedback |= {"action": [0, 0, 1, 0], "reward": [1, 0, 0, 1], "pscore": [0.125] * 4}
    new, options = {"new": np.array([0.5, 0.5, 0.25, 0.75])}, {"propensities": "independent"}
    with pytest.raises(sc.InputError, match=r"(?s)no 'pscore_item_position'.*one of 'joint'"):
        sc.evaluate(feedback, new, **options)
    feedback |= {"pscore_item_position": [0.5, 0.25, 0.5, 0.25]}
    found = values(sc.evaluate(feedback, new, estimators=["ips", "pi"], **options))
    assert found == pytest.approx({"ips": (1 * 2 + 0.5 * 3) / 2, "pi": (2 + 2.5) / 2})


def test_features_that_only_repeat_the_action_are_left_out():
    features = np.hstack([np.eye(300), np.arange(300)[:, None]])
    feedback = {"action": [0], "reward": [1], "pscore": [0.5], "action_context": features}
    table = convert(feedback, np.full((1, 300, 1), 1 / 300), None).candidates.collect()
    assert [name for name in table.columns if name.startswith("a_")] == ["a_300"]
    assert table["a_300"].to_list() == list(range(300))
