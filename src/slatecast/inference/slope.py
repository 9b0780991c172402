"""SLOPE: choosing a setting by the agreement of intervals (Su et al., 2020)."""

import math
from collections.abc import Sequence

from slatecast.estimators.forms import Estimator
from slatecast.inference.health import Health
from slatecast.inference.jackknife import Jackknife


def slope(options: Sequence[Estimator], policy: str, jackknife: Jackknife) -> Estimator:
    """`options` run from least to most biased.

    They share one log's noise, which says nothing of their biases and would hide them. So the
    half-widths are those of each option's difference from the last.
    """
    values = [jackknife.value(option, policy) for option in options]
    widths = [jackknife.quantile(0.95) * jackknife.error(value - values[-1]) for value in values]
    healths = [Health.of(option, policy, jackknife) for option in options]
    unseen = [health.missing if health else 0.0 for health in healths]
    return options[agreeing([float(value[0]) for value in values], widths, unseen)]


def agreeing(values: Sequence[float], widths: Sequence[float], unseen: Sequence[float]) -> int:
    """The last setting that agrees with all before it. `widths` are half-widths.

    Where large weights never turned up, an interval is narrow around a wrong value. So a setting
    takes no part if more than a tenth of its weight is `unseen`, unless none does better.
    """
    known = [j for j, value in enumerate(values) if math.isfinite(value)] or [len(values) - 1]
    allowed = max(0.1, min(unseen[j] for j in known))
    sound = [j for j in known if unseen[j] <= allowed]
    return max(
        j
        for j in sound
        if all(
            abs(values[j] - values[i]) <= widths[j] + (math.sqrt(6) - 1) * widths[i]
            for i in sound
            if i < j
        )
    )
