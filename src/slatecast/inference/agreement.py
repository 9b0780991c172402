"""How well an offline order of policies agrees with the online one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np


@dataclass(frozen=True)
class Agreement:
    estimator: str
    #: Kendall's τ-b. None when either side gives every policy the same value.
    kendall_tau: float | None
    #: Its interval over policies like these. None for fewer than five.
    tau_low: float | None
    tau_high: float | None
    #: The chance of a τ this far from 0, if the orders were unrelated.
    p_value: float | None
    spearman: float | None
    top_pick: str
    #: The best online value, less the top pick's.
    regret: float
    #: Each as [the one ahead offline, the one ahead online].
    wrong_pairs: list[list[str]]
    offline: dict[str, float | None]


def agreement(
    estimator: str, offline: Mapping[str, float | None], online: Mapping[str, float], level: float
) -> Agreement:
    """`offline` has every policy of `online`. One without a value ranks last."""
    from scipy import stats

    names = sorted(online)
    ours = stats.rankdata([-math.inf if (v := offline[name]) is None else v for name in names])
    theirs = np.array([online[name] for name in names])
    tau = low = high = p_value = spearman = None
    if np.ptp(ours) and np.ptp(theirs):
        kendall = stats.kendalltau(ours, theirs)
        tau, p_value = float(kendall.statistic), float(kendall.pvalue)
        spearman = float(np.corrcoef(ours, stats.rankdata(theirs))[0, 1])
        low, high = _interval(tau, len(names), level)
    # Of policies that tie offline, the worst counts: offline gave no reason to avoid it.
    pick = int(np.lexsort((theirs, -ours))[0])
    ahead, behind = np.nonzero((ours[:, None] > ours) & (theirs[:, None] < theirs))
    return Agreement(
        estimator=estimator,
        kendall_tau=tau,
        tau_low=low,
        tau_high=high,
        p_value=p_value if p_value is None or math.isfinite(p_value) else None,
        spearman=spearman,
        top_pick=names[pick],
        regret=float(theirs.max() - theirs[pick]),
        wrong_pairs=[[names[a], names[b]] for a, b in zip(ahead, behind, strict=True)],
        offline={name: offline[name] for name in names},
    )


def _interval(tau: float, policies: int, level: float) -> tuple[float | None, float | None]:
    """atanh(τ) is about normal, with variance 0.437 / (n − 4) (Fieller et al., 1957)."""
    if policies < 5:
        return None, None
    # Half a swapped pair, so that a perfect order among a few is not taken as certain.
    edge = 1 - 1 / math.comb(policies, 2)
    centre = math.atanh(max(-edge, min(edge, tau)))
    half_width = NormalDist().inv_cdf((1 + level) / 2) * math.sqrt(0.437 / (policies - 4))
    return min(math.tanh(centre - half_width), tau), max(math.tanh(centre + half_width), tau)
