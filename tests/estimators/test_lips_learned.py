import itertools
import json

import numpy as np
import polars as pl
import pytest
from logs import products, rankings, softmax

import slatecast as sc
from slatecast.data.keys import stable_hash
from slatecast.models.abstractions import objective, training
from slatecast.models.abstractions.abstraction import FOLDS
from slatecast.models.abstractions.abstraction_file import ARCHIVE
from slatecast.models.folds import user_folds

pytestmark = pytest.mark.usefixtures("short_training")

OLD, NEW = np.array([[0.6, 0.2, -0.2, -0.6], [-0.8, -0.3, 0.3, 0.8]])
ITEMS = pl.DataFrame({"item": range(4), "old": OLD, "new": NEW})
SLOTS = pl.concat(ITEMS.with_columns(slot=slot) for slot in range(3))
LOGGER, POLICY = (products([softmax(scores)] * 3) for scores in (OLD, NEW))
LIPS = "lips(beta=(10, 0.1))"


def mean_reward(slate):
    return 0.1 + 0.1 * slate[0] + 0.5 * (slate[0] >= 2 and slate[1] >= 2)


def draw(loggers, requests, reward):
    rng, rows = np.random.default_rng(0), []
    for request in range(requests):
        logger = loggers[request % len(loggers)]
        slate = list(logger)[rng.choice(len(logger), p=list(logger.values()))]
        earned = float(reward(slate, rng))
        rows += [(request, slot, item, earned) for slot, item in enumerate(slate)]
    return pl.DataFrame(rows, ["request", "slot", "item", "slate_reward"], orient="row")


LOG = draw([LOGGER], 1_001, lambda slate, rng: rng.normal(mean_reward(slate), 0.1))
TRUTH = sum(chance * mean_reward(slate) for slate, chance in POLICY.items())


def evaluate(estimators, log=LOG, candidates=SLOTS, **options):
    policies = {"new": "softmax(new)", "same": "softmax(old)"}
    options = {"candidates": candidates, "logger": "softmax(old)", "features": "new"} | options
    return sc.evaluate(log, policies, estimators=estimators, **options)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("lips") / "classes.npz"
    return path, evaluate(sc.estimator("lips", beta=[10, 0.1], save=path))


def test_it_finds_a_value_far_from_the_logged_mean(saved):
    result = saved[1]
    estimate = result.estimates[0]
    assert TRUTH - result.logged.value > 0.3
    assert estimate.value == pytest.approx(TRUTH, abs=0.03)
    assert estimate.low < TRUTH < estimate.high


def test_the_path_runs_from_fine_to_coarse_classes(saved):
    fine, coarse = saved[1].paths[0].points
    assert (fine.at, coarse.at) == (0.1, 10)
    assert fine.estimate.ess < coarse.estimate.ess


def test_the_logger_gets_the_logged_mean_at_every_beta(saved):
    for point in saved[1].paths[1].points:
        assert point.estimate.value == pytest.approx(saved[1].logged.value, rel=1e-12)
        assert point.estimate.mean_weight == 1


def test_the_classes_hold_every_request_and_its_reward(saved):
    classes = pl.DataFrame(saved[1].exhibits[0].rows)
    best = classes.filter(pl.col("share") > 0.005).sort("mean_reward").row(-1, named=True)
    assert classes["share"].sum() == pytest.approx(1, abs=1e-4)
    assert classes["share"].dot(classes["mean_reward"]) == pytest.approx(
        saved[1].logged.value, 1e-3
    )
    assert best["weight"] > 2
    assert best["typical_items"].startswith("3")


def test_the_estimate_follows_the_unit_and_not_the_order_of_rows(saved):
    log = LOG.with_columns(pl.col("slate_reward") * 1e4 - 7).sample(
        fraction=1, shuffle=True, seed=1
    )
    ours, theirs = saved[1].estimates[0], evaluate(LIPS, log).estimates[0]
    assert theirs.value == pytest.approx(ours.value * 1e4 - 7, rel=1e-6)


def test_a_loaded_abstraction_gives_the_same_answer_in_any_batches(saved, monkeypatch):
    monkeypatch.setattr("slatecast.engines.local.BATCH_ROWS", 700)
    loaded = evaluate(f"lips(load={saved[0]})")
    assert loaded.estimates[0].value == pytest.approx(saved[1].estimates[0].value, rel=1e-6)
    alone = evaluate(f"lips(load={saved[0]})", LOG.head(3))
    assert alone.estimates[1].value == pytest.approx(LOG["slate_reward"][0])


def test_sampled_marginals_match_enumerated_ones(saved):
    abstraction = ARCHIVE.load(saved[0])
    trained, layout = abstraction.trained["slate_reward"], abstraction.layout
    slates = np.array(list(LOGGER))
    items = layout.items(ITEMS.select("item", pl.col("new").alias("item:new")))
    every = items.slates(np.empty((len(slates), 0), np.float32), slates)
    weights = []
    for fold in range(4):
        classes = trained.classes(every, np.full(len(slates), fold))[:, 0].astype(float)
        above, below = (np.array(list(p.values())) @ classes for p in (POLICY, LOGGER))
        weights.append(classes @ (above / np.maximum(below, 1e-300)))
    shown = np.ravel_multi_index(LOG["item"].to_numpy().reshape(-1, 3).T, (4, 4, 4))
    exact = np.array(weights)[user_folds(stable_hash(LOG["request"].unique().sort()), FOLDS), shown]
    sampled = saved[1].paths[0].points[0].estimate
    assert sampled.mean_weight == pytest.approx(exact.mean(), rel=0.02)
    assert sampled.ess == pytest.approx(exact.sum() ** 2 / (exact @ exact), rel=0.15)


def test_no_request_trains_its_own_encoder(monkeypatch):
    seen, real = [], training.fast
    monkeypatch.setattr(training, "fast", lambda d, *rest: seen.append(d) or real(d, *rest))
    noise = draw([LOGGER], 1_001, lambda slate, rng: rng.random() < 0.3)
    result = evaluate(LIPS, noise)
    assert np.bincount(np.concatenate(seen[0].seen)).tolist() == [3] * 1_001
    assert result.estimates[0].value == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize("spec", ["lips(load={}, select=pas-if)", "lips-dr(load={})"])
def test_other_ways_to_use_the_classes_find_the_value(saved, spec):
    assert evaluate(spec.format(saved[0])).estimates[0].value == pytest.approx(TRUTH, abs=0.03)


def test_ragged_rankings_with_binary_rewards():
    loggers, policies = ([rankings(scores, k) for k in (2, 3)] for scores in (OLD, NEW))
    log = draw(loggers, 1_023, lambda slate, rng: rng.random() < mean_reward(slate))
    truth = sum(p * mean_reward(s) for s, p in itertools.chain(*(p.items() for p in policies))) / 2
    result = evaluate(LIPS, log, ITEMS)
    assert truth - result.logged.value > 0.2
    assert result.estimates[0].value == pytest.approx(truth, abs=0.08)
    assert result.estimates[1].value == pytest.approx(result.logged.value, rel=1e-12)


def test_features_stand_in_for_ids_that_never_repeat():
    offered = SLOTS.join(LOG.select("request").unique(), how="cross")
    log, offered = (t.with_columns(pl.col("item") + pl.col("request") * 4) for t in (LOG, offered))
    assert evaluate(LIPS, log, offered).estimates[0].value == pytest.approx(TRUTH, abs=0.04)


def test_a_constant_reward_is_the_estimate():
    assert evaluate(LIPS, LOG.with_columns(slate_reward=3.0)).estimates[0].value == pytest.approx(3)


def test_the_published_schedule_takes_its_epochs_and_reports_them(monkeypatch):
    monkeypatch.setattr(objective, "FIRST_EPOCHS", 4)
    monkeypatch.setattr(objective, "LATER_EPOCHS", 2)
    stages = []
    result = evaluate(
        "lips(beta=(10, 0.1), schedule=published)", progress=lambda *s: stages.append(s)
    )
    learning = [stage[1:] for stage in stages if stage[0] == "Learning the abstraction"]
    assert learning == [(0, 1), (1, 3), (2, 3), (3, 3)]  # 50 steps of 32 are two epochs
    assert result.estimates[0].value == pytest.approx(result.logged.value, abs=0.02)


def test_saving_never_replaces_an_input(tmp_path):
    LOG.write_parquet(path := tmp_path / "log.parquet")
    with pytest.raises(sc.InputError, match="one of the inputs"):
        evaluate(f"lips(beta=(10, 0.1), save={path})", path)
    assert pl.read_parquet(path).equals(LOG)


def test_loading_refuses_what_does_not_fit(saved, tmp_path):
    (cut := tmp_path / "cut.npz").write_bytes(saved[0].read_bytes()[:5_000])
    np.savez(other := tmp_path / "other.npz", description=np.frombuffer(b'{"format": 3}', "u1"))
    for path, options, message in (
        (cut, {}, "damaged"),
        (other, {}, "format 3"),
        (tmp_path / "none.npz", {}, "cannot be read"),
        (saved[0], {"features": "old"}, "column 'new'"),
        (saved[0], {"slate_reward": "slate_reward * 2"}, "learned for 'slate_reward'"),
    ):
        with pytest.raises(sc.InputError, match=message):
            evaluate(f"lips(load={path})", **options)


def test_loading_refuses_another_unit_or_level(saved):
    spec = f"lips(load={saved[0]})"
    with pytest.raises(sc.InputError, match="same unit"):
        evaluate(spec, LOG.with_columns(pl.col("slate_reward") / 60))
    with pytest.raises(sc.InputError, match="as one reward for the slate, and here it is whether"):
        evaluate(spec, reward="slate_reward", combine="any")


def test_loading_refuses_a_damaged_archive(saved, tmp_path):
    whole = saved[0].read_bytes()
    entry, shape = whole.rfind(b"PK\x01\x02"), whole.find(b"'shape': (")
    # The zip's method, twice; its flag of encryption; its version; and an array's header.
    for place, byte in (
        (entry + 10, 99),
        (entry + 10, 8),
        (entry + 8, 1),
        (entry + 6, 200),
        (shape + 9, 32),
    ):
        (path := tmp_path / "bad.npz").write_bytes(
            whole[:place] + bytes([byte]) + whole[place + 1 :]
        )
        with pytest.raises(sc.InputError, match="damaged"):
            evaluate(f"lips(load={path})")


@pytest.mark.parametrize(
    "damage",
    [
        lambda d: d["trained"]["slate_reward"].update(typical=[]),
        lambda d: d["trained"]["slate_reward"].update(mean=None),
        lambda d: d["layout"]["features"]["scales"]["item:new"].pop("low"),
        lambda d: d["layout"].update(ids=[[7] * len(slot) for slot in d["layout"]["ids"]]),
    ],
)
def test_loading_refuses_a_damaged_description(saved, tmp_path, damage):
    with np.load(saved[0]) as file:
        arrays = dict(file)
    described = json.loads(arrays["description"].tobytes())
    damage(described["abstraction"])
    arrays["description"] = np.frombuffer(json.dumps(described).encode(), "u1")
    np.savez(path := tmp_path / "bad.npz", **arrays)
    with pytest.raises(sc.InputError, match="damaged"):
        evaluate(f"lips(load={path})")
