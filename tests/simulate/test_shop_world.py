import polars as pl
import pytest

from slatecast.simulate import shop


@pytest.mark.parametrize("world_seed", range(10))
def test_candidates_are_clearly_better_a_little_better_equal_and_worse(world_seed):
    truth = shop(requests=1, world_seed=world_seed).truth
    lift = {name: value / truth["production"] - 1 for name, value in truth.items()}
    assert lift["personalised"] > 0.25
    assert 0.03 < lift["recently_viewed"] < 0.12
    assert abs(lift["retrained"]) < 0.02
    assert lift["premium"] < -0.05


def test_truth_matches_reweighted_clicks():
    logs = [shop(requests=50_000, seed=seed).log for seed in range(8)]
    for name, value in shop(requests=1).truth.items():
        weight = 1 if name == "production" else pl.col(f"p_{name}") / pl.col("propensity")
        means = pl.Series([log.select(weight * pl.col("reward")).sum().item() for log in logs])
        assert means.mean() / 50_000 == pytest.approx(value, rel=0.015)


def test_logged_probabilities_follow_from_the_scores():
    simulation = shop(requests=300)
    columns = {"production": "propensity"} | {name: f"p_{name}" for name in simulation.policies}
    for name, column in columns.items():
        odds = pl.col(f"score_{name}").exp()
        chance = 0.9 * odds / odds.sum().over("request", "slot") + 0.1 / 8
        rows = simulation.log.join(
            simulation.candidates.with_columns(chance=chance), on=["request", "slot", "item"]
        )
        assert rows[column].to_numpy() == pytest.approx(rows["chance"].to_numpy(), rel=1e-12)


def test_each_product_has_one_slot_category_and_price():
    products = shop(requests=5).candidates.select("slot", "item", "category", "price").unique()
    assert products.height == products["item"].n_unique() == 32
    assert products.filter(item="teapot")["category"].item() == "kitchen"
