"""Tallying a log that was thinned unevenly, so that some requests stand for several."""

from dataclasses import replace

import numpy as np

from slatecast.data.batch import Batch
from slatecast.data.fields import Field
from slatecast.data.grouping.passes import total
from slatecast.errors import InputError
from slatecast.estimators.plan import Plan
from slatecast.inference.tally import Tally

_MOST_RATES = 100


def tally_thinned(plan: Plan, batch: Batch, weight: Field) -> Tally:
    weights = batch.numbers(weight)[:, 0]
    if len(rates := np.unique(weights).tolist()) > _MOST_RATES:
        raise InputError(
            f"{batch.table.name} has more than {_MOST_RATES} values of pdrop, the most allowed."
            "\nRound them."
        )
    return total(
        replace(Tally.of(plan, batch.take(weights == rate)), stands_for=rate) for rate in rates
    )
