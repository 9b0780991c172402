"""`--logger estimated`: a learner whose fit gives the propensities that a log lacks."""

import numpy as np
import polars as pl

from slatecast.codec import Form
from slatecast.data.batch import Batch
from slatecast.data.grouping import spans
from slatecast.data.inputs import Inputs
from slatecast.data.profile import Profile
from slatecast.errors import InputError
from slatecast.models.features import CLUSTER, Features, first_requests, packed, training_frame
from slatecast.models.folds import FOLDS
from slatecast.models.learner import Learner, Sample
from slatecast.models.logger import MOST_ITEMS, Choices, FittedLogger
from slatecast.policies import stated
from slatecast.policies.policy import Chances
from slatecast.policies.stated import Meaning

#: The most options that the sample's slots may have between them.
_MOST_OPTIONS = 1_000_000
_FEWEST_USERS = 100
_OPTIONS, _SHOWN = "options", "shown"


class EstimatedLogger(Learner[FittedLogger]):
    """Make it before the log is opened. Its `policy` works once it is fitted or reused."""

    rows = 50_000

    @property
    def form(self) -> Form[FittedLogger]:
        return Form("estimated logger", 1, FittedLogger)

    def __init__(self, inputs: Inputs) -> None:
        self._features, self._name = Features.of(inputs), inputs.table.name
        self._meaning = Meaning.MARGINAL
        if offered := inputs.candidates:
            self._meaning = Meaning.CONDITIONAL if offered.ranking else Meaning.INDEPENDENT
        self.fitted: FittedLogger | None = None
        self.policy = stated.computed("estimated", self._on, self._meaning)

    def __str__(self) -> str:
        return "estimated logger"

    def sampled(self, batch: Batch, height: int, seed: int) -> list[pl.DataFrame]:
        """Without candidates, also a frame of one column, of every item in the batch."""
        if (offered := batch.candidates) is None:
            items = batch.cells(self._features.item[0]).unique().head(MOST_ITEMS + 1)
            return [items.to_frame(), *super().sampled(batch, height, seed)]
        rows = np.minimum(
            self.rows, _MOST_OPTIONS / offered.lists.sizes[offered.source].max(axis=1)
        )
        return [self.extract(some) for some in batch.sample(rows / height, seed)]

    def extract(self, batch: Batch) -> pl.DataFrame:
        choices = self._choices(batch)
        if choices.options is None or choices.sizes is None:
            return choices.slots
        options = choices.options.with_columns(pl.Series(_SHOWN, choices.shown))
        return choices.slots.with_columns(packed(options, choices.sizes).alias(_OPTIONS))

    def fit(self, sample: Sample) -> FittedLogger:
        seen = [frame.to_series() for frame in sample.frames if frame.width == 1]
        items = pl.concat(seen).unique() if seen else pl.Series([])
        if len(items) > MOST_ITEMS:
            raise InputError(
                f"{self._name} shows more than {MOST_ITEMS} items, too many to estimate the logger "
                "from their ids.\nGive what each request could have shown, with its features, as "
                "--candidates."
            )
        frames = [frame for frame in sample.frames if frame.width > 1]
        slots = training_frame(frames) if frames else None
        if slots is not None and seen:
            length = sample.profile.items / sample.profile.requests
            slots = first_requests(slots, int(_MOST_OPTIONS / len(items) / length) + 1)
        users = pl.Series([0]) if slots is None else slots[CLUSTER].unique()
        if slots is None or len(users) < _FEWEST_USERS or (users % FOLDS).n_unique() < FOLDS:
            raise InputError(
                f"Estimating the logger needs {_FEWEST_USERS} users, or requests without one, in a "
                f"sample of at most {_MOST_OPTIONS:,} options.\nGive a longer log or shorter lists "
                "of candidates, or describe the logger with --logger."
            )
        choices = Choices(slots)
        if not seen:
            options = slots[_OPTIONS].explode().struct.unnest()
            sizes = slots[_OPTIONS].list.len().to_numpy().astype(np.int64)
            choices = Choices(slots, options, sizes, options[_SHOWN].to_numpy())
        self.fitted = FittedLogger.of(choices, self._features, items)
        return self.fitted

    def reused(self, fitted: FittedLogger, first: Profile, now: Profile) -> FittedLogger:
        self.fitted = fitted
        return fitted

    def _choices(self, batch: Batch) -> Choices:
        slots = self._features.frame(batch)
        if (offered := batch.candidates) is None:
            return Choices(slots)
        source, shown = offered.source.ravel(), offered.shown.ravel()
        sizes = offered.lists.sizes[source]
        entries = spans(offered.lists.offsets[source], sizes)
        owners = np.repeat(np.arange(len(sizes)), sizes)
        left = np.ones(len(entries), dtype=bool)
        for back in range(1, batch.length if offered.ranking else 0):  # those shown above are gone
            left &= (owners % batch.length < back) | (entries != shown[owners - back])
        entries, owners = entries[left], owners[left]
        options = self._features.candidates(offered.lists, entries)
        return Choices(slots, options, np.bincount(owners), entries == shown[owners])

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
        width = int(offered.lists.sizes.max()) if offered else len(fitted.items)
        parts = np.arange(batch.size) * batch.length // (_MOST_OPTIONS // width + 1)
        choices = (self._choices(batch.take(parts == part)) for part in np.unique(parts))
        values = np.concatenate([fitted.propensities(each) for each in choices])
        return stated.Stated(values.reshape(batch.index.shape), self._meaning)
