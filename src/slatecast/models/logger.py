"""An estimate of the logger: a conditional logit, cross-fitted and then calibrated.

A slot's choice among its options has log-odds that are linear in each option's features, plus an
effect for each item that depends on the slot and the context.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import expit

from slatecast.arrays import Floats, Ints, Mask
from slatecast.data.batch import Batch
from slatecast.data.grouping import offsets_of, spans
from slatecast.data.lists import Ragged
from slatecast.models.features import BLANK, CLUSTER, ORDER, SLOT, Features, Vocabulary, user_folds

FOLDS = 4
#: Items with an effect of their own. Without candidates, that is the most that a log may show.
MOST_ITEMS = 250
_LEVELS = 30
_PENALTIES = (1_000.0, 100.0, 10.0, 1.0, 0.1)
_LIGHT = 0.01
_SIZE, _SHOWN = "options", "shown"


@dataclass(frozen=True)
class Choices:
    """A row for each slot that was filled, and for each option that it had, slot after slot."""

    slots: pl.DataFrame
    options: pl.DataFrame | None

    @classmethod
    def of(cls, batch: Batch, features: Features) -> "Choices":
        slots = features.frame(batch)
        if (offered := batch.candidates) is None:
            return cls(slots, None)
        source, shown = offered.source.ravel(), offered.shown.ravel()
        sizes = offered.lists.sizes[source]
        entries = spans(offered.lists.offsets[source], sizes)
        owners = np.repeat(np.arange(len(sizes)), sizes)
        left = np.ones(len(entries), dtype=bool)
        for back in range(1, batch.length if offered.ranking else 0):  # those shown above are gone
            left &= (owners % batch.length < back) | (entries != shown[owners - back])
        entries, owners = entries[left], owners[left]
        options = features.candidates(offered.lists, entries).with_columns(
            *slots.select(ORDER)[owners], pl.Series(_SHOWN, entries == shown[owners])
        )
        return cls(slots.with_columns(pl.Series(_SIZE, np.bincount(owners))), options)

    @classmethod
    def joined(cls, parts: Sequence["Choices"]) -> "Choices":
        """In an order that does not depend on the batches."""
        options = [part.options for part in parts if part.options is not None]
        return cls(
            pl.concat(part.slots for part in parts).sort(ORDER),
            pl.concat(options).sort(ORDER, maintain_order=True) if options else None,
        )


@dataclass(frozen=True)
class _Design:
    lists: Ragged
    #: By [slot, column]. The first `plain` columns are a constant and the slot's indicators.
    context: Floats
    plain: int
    features: Floats
    items: Ints
    width: int
    shown: Mask
    folds: Ints

    def take(self, slots: Mask) -> "_Design":
        options = slots[self.lists.owner]
        return replace(
            self,
            lists=Ragged(offsets_of(self.lists.sizes[slots]), shared=False),
            context=self.context[slots],
            features=self.features[options],
            items=self.items[options],
            shown=self.shown[options],
            folds=self.folds[slots],
        )

    def scores(self, weights: Floats) -> Floats:
        slopes, effects = np.split(weights, [self.features.shape[1]])
        by_item = self.context @ effects.reshape(-1, self.width)
        return np.asarray(self.features @ slopes + by_item[self.lists.owner, self.items])

    def held_out(self, by_fold: Sequence[Floats]) -> Floats:
        """Scores, by the weights of each slot's own fold."""
        scores = np.empty(len(self.items))
        for fold, weights in enumerate(by_fold):
            own = self.folds == fold
            scores[own[self.lists.owner]] = self.take(own).scores(weights)
        return scores

    def log_chances(self, scores: Floats) -> Floats:
        return scores - self.lists.spread(self.lists.log_sum_exp(scores))

    def fit(self, penalty: float) -> Floats:
        """`penalty` shrinks the items' effects. Slopes are few, and need next to none."""
        slopes, cells = self.features.shape[1], self.lists.owner * self.width + self.items
        by_column = np.full(self.context.shape[1], penalty)
        by_column[: self.plain] = penalty if slopes else min(penalty, 1)
        ridge = np.r_[np.full(slopes, _LIGHT), by_column.repeat(self.width)]
        # Dividing by about the curvature lets L-BFGS finish in a few dozen steps.
        curvature = ((self.context**2).sum(axis=0) / self.width).repeat(self.width)
        scale = (np.r_[np.full(slopes, len(self.context)), curvature] + ridge) ** -0.5

        def loss(scaled: Floats) -> tuple[float, Floats]:
            logs = self.log_chances(self.scores(weights := scaled * scale))
            errors = np.exp(logs) - self.shown
            by_item = np.bincount(cells, errors, len(self.context) * self.width)
            effects = self.context.T @ by_item.reshape(-1, self.width)
            slope = np.r_[errors @ self.features, effects.ravel()] + ridge * weights
            return float(ridge @ weights**2 / 2 - logs[self.shown].sum()), slope * scale

        options = {"maxiter": 100, "ftol": 1e-7}
        found = minimize(loss, np.zeros_like(ridge), jac=True, method="L-BFGS-B", options=options)  # type: ignore[call-overload]
        return np.asarray(found.x * scale)


@dataclass(frozen=True)
class FittedLogger:
    """No request's propensities come from a fit that saw its user."""

    encoding: "_Encoding"
    #: For each fold.
    weights: list[Floats]
    #: As `_calibrated` takes it.
    setting: Floats
    quality: dict[str, float]

    @classmethod
    def of(cls, sample: Choices, features: Features, items: pl.Series) -> "FittedLogger":
        encoding = _Encoding.of(sample, features, items)
        design = encoding.design(sample)
        trained, held = design.take(design.folds != 0), design.take(design.folds == 0)
        best, penalty = -np.inf, _PENALTIES[0]
        for lighter in _PENALTIES:
            found = held.log_chances(held.scores(trained.fit(lighter)))[held.shown].sum()
            if found < best:
                break
            best, penalty = found, lighter
        weights = [design.take(design.folds != fold).fit(penalty) for fold in range(FOLDS)]
        scores = design.held_out(weights)

        def loss(setting: Floats) -> float:
            return float(-np.log(_calibrated(design, scores, setting)[design.shown]).mean())

        bounds = [(-3, 3), (-12, 3)]
        setting = minimize(loss, np.array([0.0, -4.0]), bounds=bounds, method="L-BFGS-B").x
        chances = _calibrated(design, scores, setting)
        # Bins double in width of chance, as a weight's error is the chance's relative error.
        bins = (-np.log2(chances)).astype(np.int64).clip(0, 30)
        quality = {
            "slots": len(design.context),
            "log_loss": loss(setting),
            "uniform_log_loss": float(np.log(design.lists.sizes).mean()),
            "calibration_error": float(
                np.abs(np.bincount(bins, design.shown - chances)).sum() / 2 / len(design.context)
            ),
        }
        return cls(encoding, weights, setting, quality)

    @property
    def items(self) -> list[str]:
        """Those with an effect of their own. Without candidates, no other has a chance."""
        return self.encoding.items.levels["item"]

    def propensities(self, choices: Choices) -> Floats:
        design = self.encoding.design(choices)
        return _calibrated(design, design.held_out(self.weights), self.setting)[design.shown]


@dataclass(frozen=True)
class _Encoding:
    items: Vocabulary
    features: Vocabulary
    slots: Vocabulary
    context: Vocabulary

    @classmethod
    def of(cls, sample: Choices, features: Features, items: pl.Series) -> "_Encoding":
        options = items.to_frame("item") if sample.options is None else sample.options
        slots = sample.slots.with_columns(pl.col(SLOT).cast(pl.String))
        return cls(
            Vocabulary.of(options, ["item"], MOST_ITEMS),
            Vocabulary.of(options, features.item_columns[1:], _LEVELS),
            Vocabulary.of(slots, [SLOT], _LEVELS),
            Vocabulary.of(slots, features.context_columns, _LEVELS),
        )

    def design(self, choices: Choices) -> _Design:
        slots, options, (width,) = choices.slots, choices.options, self.items.sizes
        if options is None:  # every slot could have shown any of the log's items
            known = np.arange(BLANK + 1, width)
            sizes, items = np.full(slots.height, len(known)), np.tile(known, slots.height)
            shown = items == self.items.encode(slots).codes.repeat(len(known))
            features = np.empty((len(items), 0))
        else:
            sizes, items = slots[_SIZE].to_numpy(), self.items.encode(options).codes[:, 0]
            shown, features = options[_SHOWN].to_numpy(), _dense(self.features, options)
        plain = np.c_[np.ones(slots.height), _dense(self.slots, slots)]
        context = np.c_[plain, _dense(self.context, slots)]
        folds = user_folds(slots[CLUSTER].to_numpy(), FOLDS)
        lists = Ragged(offsets_of(sizes), shared=False)
        return _Design(lists, context, plain.shape[1], features, items, width, shown, folds)


def _calibrated(design: _Design, scores: Floats, setting: Floats) -> Floats:
    """`setting` is the log of an inverse temperature, and the log-odds of a uniform draw."""
    lists, epsilon = design.lists, expit(setting[1])
    chances = np.exp(design.log_chances(scores * np.exp(setting[0])))
    return np.asarray((1 - epsilon) * chances + lists.spread(epsilon / lists.sizes))


def _dense(vocabulary: Vocabulary, frame: pl.DataFrame) -> Floats:
    encoded = vocabulary.encode(frame)
    columns = zip(encoded.codes.T, vocabulary.sizes, strict=True)
    return np.hstack([encoded.numbers, *(np.eye(size)[codes, BLANK:] for codes, size in columns)])
