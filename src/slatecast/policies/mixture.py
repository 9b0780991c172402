"""The logger of a pooled log: each request was served by one of several policies.

Dividing by the mixture, and not by the policy that happened to serve, is the balanced estimator
of Agarwal et al. (2017). It stays unbiased where only some of the policies show an item.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from slatecast.arrays import Floats
from slatecast.data.batch import Batch
from slatecast.data.columns.table import ORIGIN
from slatecast.data.fields import Field
from slatecast.data.grouping.passes import count
from slatecast.data.grouping.runs import Runs
from slatecast.data.inputs import Inputs
from slatecast.data.names import fold
from slatecast.errors import listed
from slatecast.policies.policy import Chances, Gives, Policy


@dataclass
class _Mixed(Chances):
    parts: Sequence[Chances]
    shares: Sequence[float]

    def marginal(self) -> Floats:
        return np.asarray(np.tensordot(self.shares, [part.marginal() for part in self.parts], 1))

    def log_prefix(self) -> Floats:
        return self._log_mean(lambda part: part.log_prefix())

    def log_slate(self) -> Floats:
        return self._log_mean(lambda part: part.log_slate())

    def _log_mean(self, logs: Callable[[Chances], Floats]) -> Floats:
        terms = [logs(p) + np.log(s) for p, s in zip(self.parts, self.shares, strict=True)]
        return np.asarray(np.logaddexp.reduce(terms))


def mixture(parts: Sequence[Policy], shares: Sequence[float]) -> Policy:
    # The slots of a mixture are not independent, even if those of each part are.
    gives = frozenset({Gives.SLATE, Gives.PREFIX, Gives.MARGINAL}).intersection(
        *(part.gives for part in parts)
    )

    def on(batch: Batch) -> Chances:
        mixed = _Mixed([part.on(batch) for part in parts], shares)
        impossible = (
            mixed.marginal() == 0 if Gives.MARGINAL in gives else mixed.log_slate() == -np.inf
        )
        problem = "no policy of the logger's mixture could have shown this"
        batch.reject(impossible, None, problem, "Give every policy that the log was pooled from.")
        return mixed

    unexplained = any(part.unexplained for part in parts)
    return Policy("mixture", gives, on, "a mixture of loggers", unexplained)


def held_to_own(mixed: Policy, checked: Mapping[str, Policy], by: Field) -> Policy:
    """Also runs each of the `checked` parts on the requests that it served."""

    def on(batch: Batch) -> Chances:
        labels = batch.per_request(by).cast(pl.String)
        for label in labels.unique():
            checked[fold(label)].on(batch.take((labels == label).to_numpy()))
        return mixed.on(batch)

    return replace(mixed, on=on)


def served(inputs: Inputs, by: Field, names: Sequence[str]) -> list[int]:
    """How many requests each name has in the column `by`."""
    table = inputs.table

    def requests(runs: Runs) -> dict[str, int]:
        labels = runs.rows.get_column(by.key).cast(pl.String).fill_null("None")
        if others := [label for label in labels.unique() if fold(label) not in names]:
            problem = f"this is none of the mixture's policies, {listed(names)}"
            remedy = "Name each for its value here: mixture(VALUE=SPEC, VALUE=SPEC, by=COLUMN)."
            table.reject(runs.rows.filter(labels.is_in(others))[ORIGIN][0], by, problem, remedy)
        found = labels.gather(runs.at(runs.offsets[:-1])).value_counts().rows()
        return {name: sum(n for label, n in found if fold(label) == name) for name in names}

    counts = count(table, [by], requests, inputs.roles.request)
    return [counts[name] for name in names]
