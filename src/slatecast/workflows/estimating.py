"""`--logger estimated`: fitting the logger to a log that has no propensities."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from slatecast import engines
from slatecast.data.batch import Batch
from slatecast.data.inputs import Inputs
from slatecast.data.log import Log
from slatecast.errors import InputError
from slatecast.models.features import CLUSTER, Features
from slatecast.models.logger import FOLDS, MOST_ITEMS, Choices, FittedLogger
from slatecast.policies import stated
from slatecast.policies.policy import Chances
from slatecast.policies.stated import Meaning

_SAMPLING = 0x10C6
#: The most slots to train on, and the most options that they may have between them.
_SLOTS, _OPTIONS = 50_000, 1_000_000
_FEWEST = 100


@dataclass
class _Drawn:
    parts: list[Choices]
    items: pl.Series

    def merge(self, other: "_Drawn") -> "_Drawn":
        self.parts += other.parts
        self.items = self.items.append(other.items).unique().head(MOST_ITEMS + 1)
        return self


class EstimatedLogger:
    """Make it before the log is opened, and `fit` it or set `fitted` before `policy` is used."""

    def __init__(self, inputs: Inputs) -> None:
        self._features = Features.of(inputs)
        offered = inputs.candidates
        self._meaning = Meaning.MARGINAL
        if offered:
            self._meaning = Meaning.CONDITIONAL if offered.ranking else Meaning.INDEPENDENT
        self.fitted: FittedLogger | None = None
        self.policy = stated.computed("estimated", self._on, self._meaning)

    def fit(self, log: Log, seed: int) -> None:
        height = log.table.height

        def items(batch: Batch) -> _Drawn:
            return _Drawn([], batch.cells(self._features.item[0]).unique())

        known = pl.Series([])
        if not log.candidates:
            known = engines.run(log, items, "Counting items").items
            if len(known) > MOST_ITEMS:
                raise InputError(
                    f"{log.table.name} shows more than {MOST_ITEMS} items, too many to estimate "
                    "the logger from their ids.\nGive what each request could have shown, with "
                    "its features, as --candidates."
                )

        def draw(batch: Batch) -> _Drawn:
            offered = batch.candidates
            width = offered.lists.sizes[offered.source].max(axis=1) if offered else len(known)
            chosen = batch.sample(np.minimum(_SLOTS, _OPTIONS / width) / height, seed ^ _SAMPLING)
            parts = [Choices.of(some, self._features) for some in chosen]
            return _Drawn(parts, pl.Series([]))

        drawn = engines.run(log, draw, "Estimating the logger")
        sample = Choices.joined(drawn.parts) if drawn.parts else None
        clusters = sample.slots.get_column(CLUSTER).unique() if sample else pl.Series([0])
        if not sample or len(clusters) < _FEWEST or (clusters % FOLDS).n_unique() < FOLDS:
            raise InputError(
                f"Estimating the logger needs {_FEWEST} users, or requests without one, in a "
                f"sample of at most {_OPTIONS:,} options.\nGive a longer log or shorter lists of "
                "candidates, or describe the logger with --logger."
            )
        self.fitted = FittedLogger.of(sample, self._features, known)

    def _on(self, batch: Batch) -> Chances:
        fitted, offered = self.fitted, batch.candidates
        assert fitted is not None
        if offered is None:
            known = batch.cells(self._features.item[0]).cast(pl.String).is_in(fitted.items)
            batch.reject(
                ~known.to_numpy().reshape(batch.index.shape),
                self._features.item[0],
                "the logger was estimated on a log that never showed this item",
                "Start a new tally. With --candidates, new items are known by their features.",
            )
        # Other models sample the log in batches of any size.
        width = int(offered.lists.sizes.max()) if offered else len(fitted.items)
        parts = np.arange(batch.size) * batch.length // (_OPTIONS // width + 1)
        some = (batch.take(parts == part) for part in np.unique(parts))
        choices = (Choices.of(each, self._features) for each in some)
        values = np.concatenate([fitted.propensities(each) for each in choices])
        return stated.Stated(values.reshape(batch.index.shape), self._meaning)
