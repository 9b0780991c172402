"""False winners and the cost of looking often: 100 looks at a growing log.

    python benchmarks/sequential.py [--runs 1000] [--seed 1]

Each look runs the product's own jackknife, intervals and decision, on a tally whose sums are drawn
directly, which spares reading 100,000 logs. Production shows two items equally often, and the
candidate prefers the second.
"""

import argparse
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.stats import norm

from slatecast.estimators.rewards import logged
from slatecast.estimators.terms import ITEMS, ONE
from slatecast.estimators.weights import SLATE
from slatecast.inference.decision import decide, verdict_quantile
from slatecast.inference.diagnostics import obstacle
from slatecast.inference.estimates import answer
from slatecast.inference.evidence import CandidateEvidence
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.scale import scales_of
from slatecast.inference.tally import BUCKETS
from slatecast.options import EvaluateOptions
from slatecast.workflows.log_inputs import open_inputs
from slatecast.workflows.pipeline import Evaluation

LOOKS, RATE = 100, 0.2
#: The four kinds of request: either item, without and with a click.
WEIGHT, CLICK = np.array([0.4, 0.4, 1.6, 1.6]), np.array([0.0, 1.0, 0.0, 1.0])


def chances(gap):
    """Of the four kinds, when the second item's click rate is `gap` above the first's."""
    first, second = RATE - gap / 2, RATE + gap / 2
    return np.array([1 - first, first, 1 - second, second]) / 2


def gap_for(planned):
    """The gap at which one look at so many requests has a power of 80%."""
    gap = 0.0
    for _ in range(20):
        p = chances(gap)
        influence = WEIGHT * (CLICK - p @ (WEIGHT * CLICK)) - (CLICK - RATE)
        error = np.sqrt(p @ influence**2 / planned)
        gap = (norm.ppf(0.975) + norm.ppf(0.8)) * error / ((WEIGHT[2] - 1) / 2)
    return gap


def template():
    log = pl.DataFrame({"request": range(4), "reward": CLICK, "propensity": 0.5, "new": WEIGHT / 2})
    options = EvaluateOptions(log=log, policies="new", estimators="snips")
    evaluation = Evaluation.planned(open_inputs(options), options)
    return evaluation.plan, evaluation.tally().tally


def has_winner(plan, tally, counts, sequential):
    """`counts` has the requests of each kind in each bucket."""
    (question,), r = plan.questions, logged(plan.inputs.roles.metrics[0]).slate
    terms = {ONE: WEIGHT**0, ITEMS: WEIGHT**0, r: CLICK}
    terms |= {SLATE: WEIGHT, SLATE * SLATE: WEIGHT**2, SLATE * r: WEIGHT * CLICK}
    sums = {("new" if t.personal else None, t.name): {"": counts @ v} for t, v in terms.items()}
    jackknife = Jackknife(replace(tally, sums=sums))
    (scale,) = scales_of(plan, jackknife, per_item=False).values()
    found = answer(question, question.choice.options[0], jackknife, scale)
    candidates = [CandidateEvidence(found, obstacle(found, jackknife.requests))]
    quantiles = (verdict_quantile(jackknife, 0.95, 1, each) for each in sequential)
    return [decide(candidates, jackknife, each, 0).winner is not None for each in quantiles]


def first_wins(plan, tally, rng, planned, gap):
    """The first look that names a winner, without and with `--sequential`."""
    cells, counts = np.tile(chances(gap) / BUCKETS, BUCKETS), np.zeros((BUCKETS, 4))
    first = np.full(2, np.inf)
    for look in range(1, LOOKS + 1):
        counts += rng.multinomial(planned * 4 // LOOKS, cells).reshape(counts.shape)
        first = np.where(
            has_winner(plan, tally, counts, (False, True)), first.clip(max=look), first
        )
        if np.isfinite(first).all():
            break
    return first


def row(planned, runs, seed):
    plan, tally, rng = *template(), np.random.default_rng([seed, planned])
    with np.errstate(all="ignore"):
        equal, better = (
            np.array([first_wins(plan, tally, rng, planned, gap) for _ in range(runs)])
            for gap in (0.0, gap_for(planned))
        )
    plain, sequential = np.isfinite(equal).mean(axis=0)
    needed = np.quantile(better[:, 1], [0.5, 0.8], method="higher") * 4 / LOOKS
    return f"| {planned:,} | {plain:.1%} | {sequential:.1%} | {needed[0]:.2f} | {needed[1]:.2f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--planned", type=int, nargs="+", default=[2_000, 1_000_000])
    given = parser.parse_args()
    print("| Planned | False winners | With --sequential | Half found by | 80% found by |")
    print("|---|---|---|---|---|")
    for planned in given.planned:
        print(row(planned, given.runs, given.seed), flush=True)
