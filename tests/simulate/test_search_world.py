import numpy as np
import polars as pl
import pytest

import slatecast as sc
from slatecast.simulate import browsing, search

APPEAL, ATTENTION = np.array([[0.5, 0.2, 0.7, 0.3]]), np.array([[1, 0.6, 0.5, 0.2]])


def page(size=1):
    return browsing.Results(*(x.repeat(size, axis=0) for x in (APPEAL, ATTENTION, APPEAL > 0.25)))


@pytest.mark.parametrize("name", browsing.BEHAVIOURS)
def test_clicks_average_to_the_exact_means(name):
    behaviour = browsing.behaviour(name, rng := np.random.default_rng(0))
    clicks = behaviour.clicks(page(40_000), rng)
    assert clicks.mean(axis=0) == pytest.approx(behaviour.means(page())[0], abs=0.01)


def test_a_cascade_is_the_textbook_s():
    stop = np.random.default_rng(0).uniform(0.5, 0.9)
    means = browsing.behaviour("cascade", np.random.default_rng(0)).means(page())[0]
    reading = np.append(1, np.cumprod(1 - stop * APPEAL[0, :-1])) * ATTENTION[0] ** 0.5
    assert means == pytest.approx(reading * APPEAL[0])


def test_a_choice_is_one_item_at_most():
    behaviour = browsing.behaviour("choice", rng := np.random.default_rng(0))
    assert behaviour.clicks(page(1_000), rng).sum(axis=1).max() == 1
    means = behaviour.means(page())[0]
    assert means / means[0] == pytest.approx((APPEAL * ATTENTION)[0] / 0.5)


@pytest.mark.parametrize(
    "options",
    [{}, {"logger": "softmax"}, {"revenue": True, "devices": True}, {"personalised": True}],
    ids=str,
)
def test_the_log_earns_production_s_true_value(options):
    made = search(users="position", **options)
    earned = made.log.group_by("request").agg(pl.col("reward").sum())["reward"]
    assert earned.mean() == pytest.approx(made.truth["production"], abs=3 * earned.std() / 141)
    assert (made.log["query"].n_unique() == 20_000) == ("personalised" in options)


def test_an_unlogged_signal_is_in_no_column():
    assert not any("release" in name for name in search(10, unlogged=True).candidates.columns)


@pytest.mark.parametrize("by_id", [True, False])
def test_a_letor_file_gives_the_queries(tmp_path, cli, by_id):
    rng, path = np.random.default_rng(0), tmp_path / "rank.train"
    rows = (f"{n % 3} {f'qid:{n // 6} ' * by_id}1:{rng.random()} 3:{n % 3}" for n in range(60))
    path.write_text("\n".join(rows))
    (tmp_path / "rank.train.query").write_text("6\n" * 10)
    run = cli("simulate", "search", "--data", path, "--requests", 500, "-o", tmp_path / "out")
    assert "--logger unknown" in run.out
    assert pl.read_parquet(tmp_path / "out/candidates.parquet").height == 60


def test_another_file_is_refused(tmp_path):
    (path := tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(sc.InputError, match="LETOR"):
        search(data=path)


def test_a_population_values_scores_as_the_world_does_and_unseen_queries_stay_out():
    world = search(500, users="cascade", unseen=40)
    scores = world.seen.candidates["ranker_1"].to_numpy()
    assert world.seen.value(scores) == pytest.approx(world.truth["ranker_1"])
    asked = world.unseen.candidates["query"]
    assert asked.n_unique() == 40
    assert not asked.is_in(world.log["query"].implode()).any()
    assert world.unseen.value(world.unseen.appeal) > world.unseen.value(-world.unseen.appeal)
