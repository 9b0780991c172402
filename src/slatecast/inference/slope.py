"""SLOPE: choosing a setting by the agreement of intervals (Su et al., 2020)."""

import math
from collections.abc import Sequence

from slatecast.estimators.forms import Estimator
from slatecast.inference.jackknife import Jackknife


def slope(options: Sequence[Estimator], policy: str, jackknife: Jackknife) -> Estimator:
    """`options` run from least to most biased."""
    replicates = [jackknife.value(option, policy) for option in options]
    values = [float(each[0]) for each in replicates]
    widths = [jackknife.quantile(0.95) * jackknife.error(each) for each in replicates]
    agreeing = [
        option
        for j, option in enumerate(options)
        if all(
            abs(values[j] - values[i]) <= widths[j] + (math.sqrt(6) - 1) * widths[i]
            for i in range(j)
        )
    ]
    return agreeing[-1]
