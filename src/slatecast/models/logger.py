"""A model of the logger: a conditional logit, cross-fitted and then calibrated.

A slot's choice among its options has log-odds that are linear in each option's features, plus an
effect for each item that depends on the slot and the context.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from slatecast.arrays import Floats, Ints, Mask
from slatecast.data.grouping import offsets_of
from slatecast.data.lists import Ragged
from slatecast.models.encoding import BLANK, Vocabulary
from slatecast.models.features import CLUSTER, SLOT, Features
from slatecast.models.folds import held_out, user_folds
from slatecast.models.glm import cross_step
from slatecast.models.ridge import Curvature, Design, Posterior, newton_step

#: Items with an effect of their own. Without candidates, that is the most that a log may show.
MOST_ITEMS = 250
_LEVELS = 30
#: The features' prior variance. They are few, and a logger may follow them closely.
_FREELY = 100.0
#: The other priors start small, as the evidence raises a variance sooner than it lowers one.
_FAINTLY = 0.05
#: The most steps, and the gain in log likelihood for each slot that is worth another.
_STEPS, _GAIN = 20, 2e-3


@dataclass(frozen=True)
class Choices:
    """A row for each slot that was filled. With candidates, one for each option that it had."""

    slots: pl.DataFrame
    options: pl.DataFrame | None = None
    #: How many options each slot had, and which were shown.
    sizes: Ints | None = None
    shown: Mask | None = None


@dataclass(frozen=True)
class LoggerEncoder:
    items: Vocabulary
    features: Vocabulary
    slots: Vocabulary
    context: Vocabulary

    @classmethod
    def of(cls, sample: Choices, features: Features, items: pl.Series) -> "LoggerEncoder":
        options = items.to_frame("item") if sample.options is None else sample.options
        return cls(
            Vocabulary.of(options, ["item"], MOST_ITEMS),
            Vocabulary.of(options, features.item_columns[1:], _LEVELS),
            Vocabulary.of(sample.slots, [SLOT], _LEVELS),
            Vocabulary.of(sample.slots, features.context_columns, _LEVELS),
        )

    def encode(self, choices: Choices) -> "_Options":
        slots, options, (width,) = choices.slots, choices.options, self.items.sizes
        if options is None or choices.sizes is None or choices.shown is None:
            known = np.arange(BLANK + 1, width)  # any slot could show any of the log's items
            sizes, items = np.full(slots.height, len(known)), np.tile(known, slots.height)
            shown = items == self.items.codes(slots).repeat(len(known))
            features = np.empty((len(items), 0))
        else:
            sizes, items, shown = choices.sizes, self.items.codes(options)[:, 0], choices.shown
            features = self.features.encode(options).dense()
        blocks = [each.encode(slots).dense() for each in (self.slots, self.context)]
        blocks = [np.ones((slots.height, 1)), *blocks]
        widths = [features.shape[1], *(width * block.shape[1] for block in blocks)]
        lists = Ragged(offsets_of(sizes), shared=False)
        cells, folds = lists.owner * width + items, user_folds(slots[CLUSTER].to_numpy())
        return _Options(lists, features, np.hstack(blocks), cells, width, widths, shown, folds)


@dataclass(frozen=True)
class _Options:
    lists: Ragged
    #: By [option, column], and by [slot, column].
    features: Floats
    context: Floats
    #: Each option's place in a table by [slot, item], and that table's width.
    cells: Ints
    width: int
    #: Of the groups of coefficients.
    widths: list[int]
    shown: Mask
    #: Of each slot.
    folds: Ints

    def scores(self, coefficients: Floats) -> Floats:
        slopes, effects = np.split(coefficients, self.widths[:1])
        by_item = self.context @ effects.reshape(-1, self.width)
        return np.asarray(self.features @ slopes + by_item.ravel()[self.cells])

    def held_out(self, coefficients: Floats) -> Floats:
        """`coefficients` are by [column, fold]."""
        slopes, effects = np.split(coefficients, self.widths[:1])
        tables = effects.T.reshape(coefficients.shape[1], -1, self.width)
        by_item = held_out(list(tables), self.folds, lambda own, rows: self.context[rows] @ own)
        own = np.take_along_axis(self.features @ slopes, self.folds[self.lists.owner, None], axis=1)
        return np.asarray(own[:, 0] + by_item.ravel()[self.cells])

    def by_item(self, values: Floats) -> Floats:
        table = np.bincount(self.cells, values, len(self.context) * self.width)
        return np.asarray(table.reshape(-1, self.width), np.float64)

    def chances(self, scores: Floats, calibration: Floats | None = None) -> Floats:
        """`calibration` is a log inverse temperature, and the log-odds of a uniform draw."""
        lists = self.lists
        if calibration is None:
            return np.asarray(np.exp(scores - lists.spread(lists.log_sum_exp(scores))))
        chances, epsilon = self.chances(scores * np.exp(calibration[0])), expit(calibration[1])
        return np.asarray((1 - epsilon) * chances + lists.spread(epsilon / lists.sizes))


class _Centred(Design):
    """Each option's columns less their mean in its slot. With the chances as weights, XᵀWX is
    then a conditional logit's curvature. `backward` takes values that sum to 0 in each slot."""

    def __init__(self, options: _Options, coefficients: Floats) -> None:
        self._options, self.chances = options, options.chances(options.scores(coefficients))
        self.groups = np.arange(len(options.widths)).repeat(options.widths)
        self.core = np.arange(options.widths[0])

    def forward(self, coefficients: Floats) -> Floats:
        lists, scores = self._options.lists, self._options.scores(coefficients)
        return scores - lists.spread(lists.sums(self.chances * scores))

    def backward(self, values: Floats) -> Floats:
        options = self._options
        return np.append(values @ options.features, options.context.T @ options.by_item(values))

    def diagonal(self, weights: Floats) -> Floats:
        """0 for the core, whose own is in `gram`."""
        options = self._options
        effects = (options.context**2).T @ options.by_item(weights * (1 - self.chances))
        return np.append(np.zeros(len(self.core)), effects)

    def gram(self, weights: Floats) -> Floats:
        """`weights` are the chances, or 0 in all of a slot."""
        offsets, features = self._options.lists.offsets, self._options.features
        means = sparse.csr_array((weights, np.arange(len(weights)), offsets)) @ features
        return np.asarray(features.T @ (features * weights[:, None]) - means.T @ means)


def _cross_fit(options: _Options) -> Floats:
    """Coefficients by [column, fold]."""
    design = _Centred(options, np.zeros(sum(options.widths)))
    start, loss = Posterior.before(design, design.chances), np.inf
    fixed = np.arange(len(start.priors)) == 0
    posterior = replace(
        start, priors=np.where(fixed, _FREELY, _FAINTLY * start.priors), fixed=fixed
    )
    for _ in range(_STEPS):
        curvature = Curvature.of(design, design.chances)
        last, loss = loss, -np.log(design.chances[options.shown] + 1e-300).mean()
        if abs(last - loss) < _GAIN:
            break
        posterior = newton_step(posterior, curvature, options.shown - design.chances)
        design = _Centred(options, posterior.coefficients)
    else:
        curvature = Curvature.of(design, design.chances)
    folds = options.folds[options.lists.owner]
    return cross_step(posterior, curvature, options.shown - design.chances, folds)


@dataclass(frozen=True)
class FittedLogger:
    encoder: LoggerEncoder
    #: By [column, fold].
    coefficients: Floats
    calibration: Floats
    quality: dict[str, float]

    @classmethod
    def of(cls, sample: Choices, features: Features, items: pl.Series) -> "FittedLogger":
        encoder = LoggerEncoder.of(sample, features, items)
        options = encoder.encode(sample)
        scores = options.held_out(coefficients := _cross_fit(options))

        def loss(calibration: Floats) -> float:
            return float(-np.log(options.chances(scores, calibration)[options.shown]).mean())

        found = minimize(loss, np.array([0.0, -4.0]), bounds=[(-3, 3), (-12, 3)], method="L-BFGS-B")
        chances, slots = options.chances(scores, found.x), len(options.context)
        # Bins double in width of chance, as a weight's error is the chance's relative error.
        gaps = np.bincount(
            (-np.log2(chances)).astype(np.int64).clip(0, 30), options.shown - chances
        )
        quality = {
            "slots": slots,
            "log_loss": loss(found.x),
            "uniform_log_loss": float(np.log(options.lists.sizes).mean()),
            "calibration_error": float(np.abs(gaps).sum() / 2 / slots),
        }
        return cls(encoder, coefficients, found.x, quality)

    @property
    def items(self) -> list[str]:
        """Those with an effect of their own. Without candidates, no other has a chance."""
        return self.encoder.items.levels["item"]

    def propensities(self, choices: Choices) -> Floats:
        options = self.encoder.encode(choices)
        return options.chances(options.held_out(self.coefficients), self.calibration)[options.shown]
