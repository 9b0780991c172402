"""`--logger estimated`: fitting the logger to a log that has no propensities."""

from dataclasses import dataclass, replace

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
from slatecast.workflows.result import Caveat, Result

_SAMPLING = 0x10C6
#: The most slots to train on, and the most options that they may have between them.
_SLOTS, _OPTIONS = 50_000, 1_000_000
_FEWEST = 100


@dataclass
class _Drawn:
    parts: list[Choices]
    items: pl.Series
    #: The most options that a slot had.
    width: int = 1

    def merge(self, other: "_Drawn") -> "_Drawn":
        self.parts += other.parts
        self.width = max(self.width, other.width)
        self.items = self.items.append(other.items).unique().head(MOST_ITEMS + 1)
        return self


class EstimatedLogger:
    """Make it before the log is opened, and `fit` it before `policy` is used."""

    def __init__(self, inputs: Inputs) -> None:
        self._features = Features.of(inputs)
        offered = inputs.candidates
        self._meaning = Meaning.MARGINAL
        if offered:
            self._meaning = Meaning.CONDITIONAL if offered.ranking else Meaning.INDEPENDENT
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
            return _Drawn(parts, pl.Series([]), int(np.max(width)))

        drawn = engines.run(log, draw, "Estimating the logger")
        sample = Choices.joined(drawn.parts) if drawn.parts else None
        clusters = sample.slots.get_column(CLUSTER).unique() if sample else pl.Series([0])
        if not sample or len(clusters) < _FEWEST or (clusters % FOLDS).n_unique() < FOLDS:
            raise InputError(
                f"Estimating the logger needs {_FEWEST} users, or requests without one, in a "
                f"sample of at most {_OPTIONS:,} options.\nGive a longer log or shorter lists of "
                "candidates, or describe the logger with --logger."
            )
        self._fitted = FittedLogger(sample, self._features, known)
        self._rows = _OPTIONS // drawn.width + 1

    def _on(self, batch: Batch) -> Chances:
        # Other models sample the log in batches of any size.
        parts = np.arange(batch.size) * batch.length // self._rows
        some = (batch.take(parts == part) for part in np.unique(parts))
        choices = (Choices.of(each, self._features) for each in some)
        values = np.concatenate([self._fitted.propensities(each) for each in choices])
        return stated.Stated(values.reshape(batch.index.shape), self._meaning)

    def mark(self, result: Result) -> Result:
        """The result, saying that it rests on this fit and how good that is."""
        quality = self._fitted.quality
        note = (
            "Every estimate rests on propensities that were fitted to the log. They are wrong if "
            "the logger used anything beyond the context and features given, and the intervals do "
            "not allow for that. Out of fold, the fit's log loss is {log_loss:.3f} (a uniform "
            "guess: {uniform_log_loss:.3f}), and its calibration error {calibration_error:.1%}."
        ).format(**quality)
        warnings = [Caveat("estimated-logger", None, None, note), *result.warnings]
        return replace(
            result, warnings=warnings, inputs=result.inputs | {"estimated_logger": quality}
        )
