import numpy as np
import pytest
from logs import evaluate

import slatecast as sc
from slatecast.simulate import shop

ONLINE = {"a": 1.0, "b": 2.0, "c": 3.0, "d": 5.0}


def test_one_swap_at_the_top():
    found = sc.validate({"a": 1, "b": 2, "c": 9, "d": 4, "e": 0}, ONLINE | {"f": 1})
    (each,) = found.estimators
    assert (each.kendall_tau, each.spearman) == pytest.approx((4 / 6, 0.8))
    assert (each.top_pick, each.regret, each.wrong_pairs) == ("c", 2, [["c", "d"]])
    assert (found.offline_only, found.online_only) == (["e"], ["f"])
    assert each.tau_low is None


def test_a_tie_earns_no_credit():
    (each,) = sc.validate(dict.fromkeys(ONLINE, 1), ONLINE).estimators
    assert (each.kendall_tau, each.regret) == (None, 4)


def test_the_interval_covers_the_tau_of_the_population():
    rng, covered = np.random.default_rng(0), 0
    tau = 2 / np.pi * np.arcsin(0.8)  # for normal values of correlation 0.8
    for _ in range(150):
        ours, theirs = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 12).T
        (each,) = sc.validate(dict(enumerate(ours)), dict(enumerate(theirs))).estimators
        covered += each.tau_low <= tau <= each.tau_high
    assert 135 <= covered < 150


def test_a_result_file_shows_which_estimator_agreed_best(cli, tmp_path):
    world = shop(requests=5_000)
    policies = {name: f"p_{name}" for name in world.policies}
    evaluate(world.log, ["cis(cap=0.3)", "slot-ips"], policies).save(tmp_path / "result.json")
    online = tmp_path / "online.csv"
    online.write_text("Policy;Value\n" + "".join(f"{k};{v}\n" for k, v in world.truth.items()))
    args = "validate", tmp_path / "result.json", "--online", online
    assert "slot-ips agreed best" in cli(*args).out
    found = cli(*args, "--json", "-").json
    assert found["kendall_tau"] == found["estimators"][0]["kendall_tau"]
    assert "production" in found["online"]
    assert cli(*args, "--json", online).status == 2


def test_the_online_side_may_be_a_result_of_a_random_test():
    log = {"reward": [1, 0], "propensity": 0.5, "a": [0.9, 0.1], "b": [0.2, 0.8]}
    found = sc.validate({"a": 1, "b": 2}, sc.evaluate(log, ["a", "b"], estimators="ips"))
    assert found.online == pytest.approx({"a": 0.9, "b": 0.2})
    assert found.best.regret == pytest.approx(0.7)


def test_a_json_file_may_be_a_table_or_a_result_on_either_side(tmp_path):
    log = {"reward": [1, 0], "propensity": 0.5, "a": [0.9, 0.1], "b": [0.2, 0.8]}
    sc.evaluate(log, ["a", "b"], estimators="ips", json=(result := tmp_path / "result.json"))
    rows = '[{"policy": "a", "value": 1}, {"policy": "b", "value": 3}]'
    (table := tmp_path / "table.json").write_text(rows)
    assert sc.validate(table, result).best.regret == pytest.approx(0.7)
    assert sc.validate(result, table).best.regret == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("policy,value\na,1\na,2\n", "listed twice"),
        ("policy,value\na,1\nb,\n", "blank"),
        ("policy,ctr\na,1\nb,2\n", "no column 'value'"),
        ("policy,value\na,1\nz,2\n", "share 1"),
        ("variant,ctr\na,1\nb,2\n", "Call the policies' names 'policy'"),
    ],
)
def test_a_bad_table_is_named(tmp_path, text, words):
    (tmp_path / "offline.csv").write_text(text)
    with pytest.raises(sc.InputError, match=words):
        sc.validate(tmp_path / "offline.csv", ONLINE)
