"""`--logger estimated`: a learner whose fit gives the propensities that a log lacks."""

import sys

import numpy as np
import polars as pl

from slatecast.arrays import Ints, Mask
from slatecast.codec import Form
from slatecast.data.batch import Batch
from slatecast.data.grouping.runs import spans
from slatecast.data.inputs import Inputs
from slatecast.data.keys import uniforms
from slatecast.data.profile import Profile
from slatecast.errors import InputError
from slatecast.models.encoding import places_among
from slatecast.models.features import CLUSTER, KEY, PLACE, Features, packed, training_frame
from slatecast.models.folds import FOLDS
from slatecast.models.learner import Learner, Sample
from slatecast.models.logger import Choices, FittedLogger
from slatecast.policies import stated
from slatecast.policies.policy import Chances
from slatecast.policies.stated import Meaning

#: The most options that the sample's slots may have between them.
_MOST_OPTIONS = 1_000_000
#: The most that a log without candidates may show.
_MOST_ITEMS = 10_000
_FEWEST_USERS = 100
_DRAWING = 0x10C7  # keeps these draws apart from other uses of a request's key
_OPTIONS, _SHOWN = "options", "shown"
FORM: Form[FittedLogger] = Form("estimated logger", 1, FittedLogger)


class EstimatedLogger(Learner[FittedLogger]):
    """Make it before the log is opened. Its `policy` works once it is fitted or reused."""

    rows = 50_000

    @property
    def form(self) -> Form[FittedLogger]:
        return FORM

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
        if batch.candidates is None:
            items = batch.cells(self._features.item[0]).unique().head(_MOST_ITEMS + 1)
            return [items.to_frame("item"), *super().sampled(batch, height, seed)]
        most = _MOST_OPTIONS // min(height, self.rows)
        return [self._packed(some, most) for some in batch.sample(self.rows / height, seed)]

    def extract(self, batch: Batch) -> pl.DataFrame:
        return self._features.frame(batch)

    def _packed(self, batch: Batch, most: int) -> pl.DataFrame:
        choices = self._among_candidates(batch, most)
        options = choices.items[choices.rows].with_columns(pl.Series(_SHOWN, choices.shown))
        return choices.slots.with_columns(packed(options, choices.sizes).alias(_OPTIONS))

    def fit(self, sample: Sample) -> FittedLogger:
        seen = [frame for frame in sample.frames if frame.width == 1]
        items = pl.concat(seen).unique().sort("item") if seen else pl.DataFrame()
        if items.height > _MOST_ITEMS:
            raise InputError(
                f"{self._name} shows more than {_MOST_ITEMS:,} items, too many to estimate the "
                "logger from their ids.\nGive what each request could have shown, with its "
                "features, as --candidates."
            )
        frames = [frame for frame in sample.frames if frame.width > 1]
        slots = training_frame(frames) if frames else None
        users = pl.Series([0]) if slots is None else slots[CLUSTER].unique()
        if slots is None or len(users) < _FEWEST_USERS or (users % FOLDS).n_unique() < FOLDS:
            raise InputError(
                f"Estimating the logger needs {_FEWEST_USERS} users, or requests without one, in a "
                f"sample of {self.rows:,} rows.\nGive a longer log, or describe the logger with "
                "--logger."
            )
        if seen:
            choices = _among_items(slots, items, _MOST_OPTIONS // slots.height)
        else:
            options = slots[_OPTIONS].explode().struct.unnest()
            sizes, rows = slots[_OPTIONS].list.len().cast(pl.Int64), np.arange(options.height)
            choices = Choices(slots, options, sizes.to_numpy(), rows, options[_SHOWN].to_numpy())
        self.fitted = FittedLogger.of(choices, self._features)
        return self.fitted

    def reused(self, fitted: FittedLogger, first: Profile, now: Profile) -> FittedLogger:
        self.fitted = fitted
        return fitted

    def _among_candidates(self, batch: Batch, most: int = sys.maxsize) -> Choices:
        offered, slots = batch.candidates, self._features.frame(batch)
        assert offered is not None
        source, shown = offered.source.ravel(), offered.shown.ravel()
        starts, sizes = offered.lists.offsets[source], offered.lists.sizes[source]
        owners, entries, chosen = _options(slots, starts, sizes, shown, most)
        left = np.ones(len(entries), dtype=bool)
        for back in range(1, batch.length if offered.ranking else 0):  # those shown above are gone
            left &= (owners % batch.length < back) | (entries != shown[owners - back])
        # Many slots share a candidate, and it is encoded once.
        used = np.bincount(entries) > 0
        items = self._features.candidates(offered.lists, np.flatnonzero(used))
        rows = (used.cumsum() - 1)[entries[left]]
        return Choices(slots, items, np.bincount(owners[left]), rows, chosen[left])

    def _choices(self, batch: Batch, fitted: FittedLogger) -> Choices:
        if batch.candidates is not None:
            return self._among_candidates(batch)
        known = batch.cells(self._features.item[0]).cast(pl.String).is_in(fitted.items)
        batch.reject(
            ~known.to_numpy().reshape(batch.index.shape),
            self._features.item[0],
            "the logger was estimated on a log that never showed this item",
            "Start a new tally. With --candidates, new items are known by their features.",
        )
        return _among_items(self._features.frame(batch), pl.DataFrame({"item": fitted.items}))

    def _on(self, batch: Batch) -> Chances:
        fitted, offered = self.fitted, batch.candidates
        assert fitted is not None
        width = int(offered.lists.sizes.max()) if offered else len(fitted.items)
        parts = np.arange(batch.size) * batch.length // (_MOST_OPTIONS // width + 1)
        choices = (self._choices(batch.take(parts == part), fitted) for part in np.unique(parts))
        values = np.concatenate([fitted.propensities(each) for each in choices])
        return stated.Stated(values.reshape(batch.index.shape), self._meaning)


def _among_items(slots: pl.DataFrame, items: pl.DataFrame, most: int = sys.maxsize) -> Choices:
    """Without candidates, any slot could show any of the log's items."""
    shown = places_among(slots["item"], items["item"].cast(pl.String).to_list()).to_numpy()
    sizes = np.full(slots.height, items.height)
    owners, rows, chosen = _options(slots, np.zeros_like(sizes), sizes, shown, most)
    return Choices(slots, items, np.bincount(owners), rows, chosen)


def _options(
    slots: pl.DataFrame, starts: Ints, sizes: Ints, shown: Ints, most: int
) -> tuple[Ints, Ints, Mask]:
    """Each option's slot and entry, and whether it was shown.

    A list of more than `most` is cut to the shown item and uniform draws, among which a
    conditional logit has the same coefficients (McFadden, 1978).
    """
    kept, cut = np.minimum(sizes, most), sizes > most
    owners, entries = np.arange(len(kept)).repeat(kept), spans(starts, kept)
    chosen = entries == shown[owners]
    if cut.any():
        keys = slots[KEY].to_numpy() + slots[PLACE].to_numpy().astype(np.uint64)
        draws = starts[cut, None] + uniforms(keys[cut], _DRAWING, most) * sizes[cut, None]
        entries[cut[owners]] = np.column_stack([shown[cut], draws[:, 1:]]).ravel()
        chosen[cut[owners]] = np.tile(np.arange(most) == 0, cut.sum())
    return owners, entries, chosen
