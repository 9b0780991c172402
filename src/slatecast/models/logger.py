"""A model of the logger: a conditional logit, cross-fitted and then calibrated.

A slot's choice among its options has log-odds that are linear in each option's features, plus an
effect for each item, which for the commonest also depends on the slot and the context.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from slatecast.arrays import Floats, Ints, Mask
from slatecast.data.grouping.runs import offsets_of
from slatecast.data.lists import Ragged
from slatecast.models.encoding import UNSEEN, Vocabulary
from slatecast.models.features import CLUSTER, SLOT, Features
from slatecast.models.folds import FOLDS, held_out, user_folds
from slatecast.models.glm import cross_step
from slatecast.models.ridge import Curvature, Design, Posterior, newton_step

#: The items whose effects depend on the slot and the context.
_COMMONEST = 250
_LEVELS = 30
#: The features' prior variance. They are few, and a logger may follow them closely.
_FREELY = 100.0
#: The other priors start small, as the evidence raises a variance sooner than it lowers one.
_FAINTLY = 0.05
#: The most steps, and the gain in log likelihood for each slot that is worth another.
_STEPS, _GAIN = 20, 2e-3


@dataclass(frozen=True)
class Choices:
    """A row for each slot that was filled, and the options that it had."""

    slots: pl.DataFrame
    #: Their ids and features.
    items: pl.DataFrame
    #: How many options each slot had.
    sizes: Ints
    #: Each option's row among the items, and whether it was shown.
    rows: Ints
    shown: Mask


@dataclass(frozen=True)
class LoggerEncoder:
    items: Vocabulary
    features: Vocabulary
    slots: Vocabulary
    context: Vocabulary

    @classmethod
    def of(cls, sample: Choices, features: Features) -> "LoggerEncoder":
        ids = pl.concat([sample.items.select("item"), sample.slots.select("item")])
        return cls(
            Vocabulary.of(ids, ["item"]),
            Vocabulary.of(sample.items, features.item_columns[1:], _LEVELS),
            Vocabulary.of(sample.slots, [SLOT], _LEVELS),
            Vocabulary.of(sample.slots, features.context_columns, _LEVELS),
        )

    def encode(self, choices: Choices) -> "_Offered":
        slots, (count,) = choices.slots, self.items.sizes
        items, width = self.items.codes(choices.items)[choices.rows, 0], min(count, _COMMONEST)
        features = self.features.encode(choices.items).dense().take(choices.rows, axis=0)
        blocks = [each.encode(slots).dense() for each in (self.slots, self.context)]
        widths = [features.shape[1], count, *(width * block.shape[1] for block in blocks)]
        lists, folds = (
            Ragged(offsets_of(choices.sizes), False),
            user_folds(slots[CLUSTER].to_numpy()),
        )
        cells = lists.owner * width + np.where(items < width, items, UNSEEN)
        context = np.hstack(blocks)
        return _Offered(lists, features, context, items, cells, width, widths, choices.shown, folds)


@dataclass(frozen=True)
class _Offered:
    lists: Ragged
    #: By [option, column], and by [slot, column].
    features: Floats
    context: Floats
    items: Ints
    #: Each option's place in a table by [slot, common item], and that table's width.
    cells: Ints
    width: int
    #: Of the groups of coefficients.
    widths: list[int]
    shown: Mask
    #: Of each slot.
    folds: Ints

    def scores(self, coefficients: Floats) -> Floats:
        slopes, own, effects = np.split(coefficients, np.cumsum(self.widths[:2]))
        by_item = self.context @ effects.reshape(-1, self.width)
        return np.asarray(self.features @ slopes + own[self.items] + by_item.ravel()[self.cells])

    def held_out(self, coefficients: Floats) -> Floats:
        """`coefficients` are by [column, fold]."""
        slopes, own, effects = np.split(coefficients, np.cumsum(self.widths[:2]))
        tables, folds = effects.T.reshape(FOLDS, -1, self.width), self.folds[self.lists.owner]
        by_item = held_out(list(tables), self.folds, lambda table, rows: self.context[rows] @ table)
        linear = np.take_along_axis(self.features @ slopes, folds[:, None], axis=1)[:, 0]
        return np.asarray(linear + own[self.items, folds] + by_item.ravel()[self.cells])

    def effect_sums(self, values: Floats, context: Floats) -> Floats:
        """For each of the items' coefficients, the sum of the values times its column."""
        cells = np.bincount(self.cells, values, len(context) * self.width).reshape(-1, self.width)
        return np.append(np.bincount(self.items, values, self.widths[1]), context.T @ cells)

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

    def __init__(self, options: _Offered, coefficients: Floats) -> None:
        self._options, self.chances = options, options.chances(options.scores(coefficients))
        self.groups = np.arange(len(options.widths)).repeat(options.widths)
        self.core = np.arange(options.widths[0])

    def forward(self, coefficients: Floats) -> Floats:
        lists, scores = self._options.lists, self._options.scores(coefficients)
        return scores - lists.spread(lists.sums(self.chances * scores))

    def backward(self, values: Floats) -> Floats:
        options = self._options
        return np.append(values @ options.features, options.effect_sums(values, options.context))

    def diagonal(self, weights: Floats) -> Floats:
        """0 for the core, whose own is in `gram`."""
        options = self._options
        effects = options.effect_sums(weights * (1 - self.chances), options.context**2)
        return np.append(np.zeros(len(self.core)), effects)

    def gram(self, weights: Floats) -> Floats:
        """`weights` are the chances, or 0 in all of a slot."""
        offsets, features = self._options.lists.offsets, self._options.features
        means = sparse.csr_array((weights, np.arange(len(weights)), offsets)) @ features
        return np.asarray(features.T @ (features * weights[:, None]) - means.T @ means)


def _cross_fit(options: _Offered) -> Floats:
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
    def of(cls, sample: Choices, features: Features) -> "FittedLogger":
        encoder = LoggerEncoder.of(sample, features)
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
