import numpy as np
import pytest
from inference.worlds import RATE, draw
from scipy import stats

import slatecast as sc
from slatecast.inference.sequential import level_of_one_look


def boundary(level, requests):
    return stats.norm.ppf((1 + level_of_one_look(level, requests)) / 2)


@pytest.mark.parametrize("requests", [10, 3_000, 10**9])
@pytest.mark.parametrize("level", [0.8, 0.95, 0.9999])
def test_the_boundary_is_where_the_mixture_of_likelihood_ratios_reaches_its_bar(level, requests):
    """Under a normal prior for the mean, the sum of the rewards is normal with more variance."""
    total = boundary(level, requests) * requests**0.5
    spreads = np.sqrt(requests + requests**2 / 10.0 ** np.arange(1, 8))
    ratio = stats.norm.pdf(total, scale=spreads).mean() / stats.norm.pdf(total, scale=requests**0.5)
    assert ratio == pytest.approx(1 / (1 - level), rel=1e-4)


@pytest.mark.parametrize("planned", [500, 50_000, 50_000_000])
def test_a_random_walk_seldom_crosses_it_and_a_drift_soon_does(planned):
    looks = np.arange(1, 101)
    bar = np.array([boundary(0.95, look * planned // 40) for look in looks])
    noise = np.random.default_rng(0).normal(size=(4_000, 100)).cumsum(axis=1) / looks**0.5
    assert (noise > 1.96).any(axis=1).mean() > 0.15
    assert (np.abs(noise) > bar).any(axis=1).mean() < 0.05
    # One look at the 40th has a power of 80%.
    assert (noise + 2.8 * (looks / 40) ** 0.5 > bar).any(axis=1).mean() > 0.8


@pytest.mark.parametrize("seed", [5, 11, 15])
def test_daily_looks_at_an_equal_candidate_name_no_winner(seed):
    """Of the first 30 seeds, these are the ones whose daily looks mislead."""
    log = draw(seed, requests=4_000, rate=0 * RATE + 0.2, new=0.5)
    days = [log.head(200 * day) for day in range(1, 21)]
    misleading = [day for day in days if sc.evaluate(day, ["new"]).decision.winner]
    assert misleading
    assert not any(sc.evaluate(day, ["new"], sequential=True).decision.winner for day in misleading)


def test_only_verdicts_change_and_adding_to_a_tally_implies_it(tmp_path):
    log, tally = draw(1, requests=20_000, new=-0.5), tmp_path / "tally.npz"
    heads = (log.head(requests) for requests in range(400, 20_000, 50))
    head = next(head for head in heads if sc.evaluate(head, ["new"]).decision.winner)
    once, often = (sc.evaluate(head, ["new"], sequential=each) for each in (False, True))
    assert often.estimates == once.estimates
    assert often.decision.verdicts == {"new": "unclear"}
    sc.evaluate(head.head(200), ["new"], save_tally=tally)
    added = sc.evaluate(head.slice(200), ["new"], add_to=tally)
    assert added.decision.verdicts == sc.merge([tally]).decision.verdicts == {"new": "unclear"}
    assert sc.evaluate(log, ["new"], sequential=True).decision.winner == "new"
