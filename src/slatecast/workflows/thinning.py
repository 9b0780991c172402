"""Tallying a log that was thinned unevenly, so that some requests stand for several."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from slatecast import engines
from slatecast.data.batch import Batch
from slatecast.data.fields import Field
from slatecast.data.log import Log
from slatecast.errors import InputError
from slatecast.estimators.plan import Plan
from slatecast.estimators.terms import ONE
from slatecast.inference.tally import Tally

_MOST_RATES = 100


def tally_thinned(plan: Plan, log: Log, weight: Field, most_rows: int | None) -> Tally:
    """Every sum is weighted. The weights have mean 1, so that requests still count as logged."""

    def parts(batch: Batch) -> Iterator[Tally]:
        weights = batch.numbers(weight)[:, 0]
        if len(rates := np.unique(weights)) > _MOST_RATES:
            raise InputError(
                f"{log.table.name} has more than {_MOST_RATES} values of pdrop, the most allowed."
                "\nRound them."
            )
        return (_scaled(Tally.of(plan, batch.take(weights == rate)), rate) for rate in rates)

    tally = engines.run(
        log, lambda batch: reduce(Tally.merge, parts(batch)), "Evaluating", most_rows
    )
    return _scaled(tally, tally.profile.requests / tally.sums[None, ONE.name][""].sum())


def _scaled(tally: Tally, factor: float) -> Tally:
    segments = (sums for column in tally.segments.values() for sums in column.values())
    for groups in (groups for sums in (tally.sums, *segments) for groups in sums.values()):
        groups.update({group: values * factor for group, values in groups.items()})
    return tally
