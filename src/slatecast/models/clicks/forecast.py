"""The error that each lift would have, once the click model is fitted to a log not yet collected.

The model is linearised about today's fit. A lift with slopes g then has the variance gᵀP⁻¹g, where
P is the priors' precision plus the information that the new log would hold. Each click is taken at
its mean chance over the clicks above it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import expit

from slatecast.arrays import Floats, Ints, Keys
from slatecast.models.clicks import priors
from slatecast.models.clicks.fit import Block, Fit
from slatecast.models.clicks.model import ClickModel, FittedUnits
from slatecast.models.clicks.placements import summarised
from slatecast.models.clicks.rehearsal import Rehearsal
from slatecast.models.clicks.sample import PLACED, UNIT
from slatecast.models.encoding import Sparse, indicators

#: The features that are kept, by how much of appeal they may explain.
_MOST_COLUMNS = 80
#: Effects with a smaller variance are not worth their work.
_NONE = 1e-6
#: Real intervals also allow for crowding, earlier clicks and a wrong form. This is how much wider
#: that made them in simulated worlds, other than those of benchmarks/plan.py.
_WIDER = 1.15


@dataclass(frozen=True)
class _GroupEffect:
    """One for each group of the rows before it: the units, or the groups of the last effect."""

    #: By [group, row].
    members: Sparse
    #: How many of the sampled requests have each group.
    requests: Floats
    variance: float

    def precision(self, growth: float) -> Floats:
        """Of the prior, in a log so many times the sample.

        A group that the sample met once stands for many that each turn up once. Their effects
        average out, as one effect would that had a narrower prior.
        """
        copies = self.requests * growth / (1 + growth * (self.requests - 1))
        return copies / self.variance


@dataclass(frozen=True)
class _Information:
    """The sample's information, and the lifts' slopes. Coefficients have standard normal priors."""

    #: By [coefficient, coefficient], and by [coefficient, candidate].
    information: Floats
    slopes: Floats
    #: For each unit's own effect: its information, that shared with each coefficient, its slopes.
    units: Floats
    effects: Sequence[_GroupEffect]
    #: The last coefficients are learned only within units, and this is their information there.
    within: Floats

    def variances(self, growth: float) -> Floats:
        """Effects nest and have diagonal blocks, so each kind is eliminated in closed form."""
        size = len(self.information)
        precision, slopes = np.eye(size) + growth * self.information, self.slopes
        rows, variances = self.units, np.zeros(slopes.shape[1])
        for effect in self.effects:
            rows, prior = np.asarray(effect.members @ rows), effect.precision(growth)
            own, shared, moves = growth * rows[:, :1], rows[:, 1 : size + 1], rows[:, size + 1 :]
            inverse = 1 / (own + prior[:, None])
            scaled = shared * (growth * inverse)
            variances += inverse[:, 0] @ moves**2
            precision, slopes = precision - growth * scaled.T @ shared, slopes - scaled.T @ moves
            rows = rows * (prior[:, None] * inverse)
        free = size - len(self.within)
        fitted = np.linalg.solve(precision[:free, :free], slopes[:free])
        left = slopes[free:] - precision[free:, :free] @ fitted
        apart = np.linalg.solve(np.eye(len(left)) + growth * self.within, left)
        return np.asarray(variances + (slopes[:free] * fitted).sum(0) + (left * apart).sum(0))


class Forecast:
    def __init__(self, model: ClickModel, rehearsal: Rehearsal) -> None:
        self._model, self._rehearsal = model, rehearsal
        firsts, members = _grouped(rehearsal.units[UNIT].to_numpy())
        self._frame = rehearsal.units.drop(UNIT)[firsts]
        self._requests: Floats = members.sum(axis=1)
        self._placed, self._by_index = (
            np.asarray(members @ each.reshape(len(each), -1)).reshape(-1, *each.shape[1:])
            for each in (rehearsal.placed, rehearsal.by_index)
        )
        self._encoded = model.encoder.encode(self._frame, model.placements)
        self._appeal = expit(FittedUnits(model, self._frame).index)[:, None]

    @property
    def costs(self) -> Floats:
        """As the rehearsal's, for one request."""
        return self._rehearsal.costs / len(self._rehearsal.lifts)

    def as_logged(self) -> Callable[[float], Floats]:
        """From a number of requests to each lift's standard error, if production goes on as is."""
        return self._errors(self._placed[:, 0], self._encoded.blocks)

    def exploring(self, way: int, rate: float) -> Callable[[float], Floats]:
        """The same for a declared logger, which takes one way at this share of its full rate."""
        placed = (1 - rate) * self._placed[:, 1] + rate * self._placed[:, 2 + way]
        summary = pl.Series(PLACED, summarised(placed / self._requests[:, None]))
        encoder = replace(self._model.encoder, insight=1.0)
        return self._errors(placed, encoder.encode(self._frame.with_columns(summary), None).blocks)

    def _errors(self, placed: Floats, blocks: Sequence[Block]) -> Callable[[float], Floats]:
        regressions, lifts = self._regressions(placed, blocks), self._rehearsal.lifts

        def errors(requests: float) -> Floats:
            fitted = sum(each.variances(requests / len(lifts)) for each in regressions)
            variance = fitted / len(lifts) ** 2 + lifts.var(axis=0) / requests
            return np.asarray(_WIDER * np.sqrt(variance))

        return errors

    def _regressions(self, placed: Floats, blocks: Sequence[Block]) -> list[_Information]:
        """Arrays are by [unit, place]."""
        model, rehearsal, appeal = self._model, self._rehearsal, self._appeal
        shape, layout = model.shape, self._encoded.layout
        trust = expit(shape.split(model.clicks.parameters).trust)
        taken = trust + (1 - trust) * appeal
        looks = rehearsal.clicks / ((self._placed[:, 0] * taken).sum(axis=0) + 1e-12)
        chance = (looks * taken).clip(max=0.95)
        repeats = bool(self._requests[self._requests > 1].sum() > self._requests.sum() / 2)
        prior = priors.of_clicks(shape, model.encoder.levels, model.is_known, is_within=repeats)
        basis = np.hstack([*prior.bases, prior.within])
        attention, _, blind, *_ = shape.split(basis)
        used = np.asarray(attention.any(axis=(0, 1)) | blind.any(axis=0))
        by_trust = trust * (1 - trust) * (1 - appeal) / taken
        clicks = self._regression(
            model.clicks,
            blocks,
            placed * chance / (1 - chance),
            (1 - trust) * appeal * (1 - appeal) / taken,
            lambda k: attention[:, k, used][layout] + by_trust[:, k, None] * blind[k, used],
            self._by_index[:, 0],
            basis[:, used].T @ rehearsal.by_parameters,
            int(used[len(used) - prior.within.shape[1] :].sum()),
        )
        if model.amounts is None:
            return [clicks]
        (curve,) = priors.of_amounts(shape).bases
        squared_errors, squares = rehearsal.misfit + 1e-12
        amounts = self._regression(
            model.amounts,
            blocks,
            placed * chance * squares / squared_errors,
            np.ones_like(chance),
            lambda k: np.tile(curve[k], (len(chance), 1)),
            self._by_index[:, 1],
            curve.T @ rehearsal.by_amounts,
        )
        return [clicks, amounts]

    def _regression(
        self,
        fitted: Fit,
        blocks: Sequence[Block],
        weights: Floats,
        by_index: Floats,
        by_shared: Callable[[int], Floats],
        unit_slopes: Floats,
        shared_slopes: Floats,
        within: int = 0,
    ) -> _Information:
        """`weights` is each cell's information on its log mean, which has the next two slopes."""
        features, own = _features(blocks, fitted.variances), (weights * by_index**2).sum(axis=1)
        size, repeats = len(shared_slopes), self._requests > 1
        crossed, (shared, inside) = np.zeros((len(own), size)), np.zeros((2, size, size))
        for place, weight in enumerate(weights.T):
            moves = by_shared(place)
            crossed += (weight * by_index[:, place])[:, None] * moves
            shared += moves.T * weight @ moves
            inside += moves.T * (weight * repeats) @ moves
        inside -= crossed.T * (repeats / (own + 1e-12)) @ crossed
        with_units = np.hstack([own[:, None] * features, crossed])
        upper = features.T @ with_units
        return _Information(
            np.vstack([upper, np.hstack([upper[:, features.shape[1] :].T, shared])]),
            np.vstack([features.T @ unit_slopes, shared_slopes]),
            np.column_stack([own, with_units, unit_slopes]),
            self._effects(fitted.variances[-2:]),
            inside[size - within :, size - within :],
        )

    def _effects(self, variances: Floats) -> list[_GroupEffect]:
        """Of pairs and then items. A query's own effect all but cancels in a lift."""
        effects, rows, requests = [], np.arange(self._frame.height), self._requests
        kinds = self._model.encoder.effect_keys(self._frame)[-2:]
        for (_, keys), variance in zip(kinds, variances, strict=True):
            firsts, members = _grouped(keys[rows])
            rows, requests = rows[firsts], np.asarray(members @ requests)
            effects.append(_GroupEffect(members, requests, float(variance)))
        return effects if effects[-1].variance > _NONE else effects[:-1]


def _grouped(keys: Keys) -> tuple[Ints, Sparse]:
    """The first row of each distinct key, and the keys' rows by [key, row]."""
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, indicators(codes, len(firsts)).T.tocsr()


def _features(blocks: Sequence[Block], variances: Floats) -> Floats:
    """By [unit, column], each scaled by its prior."""
    scaled = (
        sparse.csc_array(block.columns) * variance**0.5
        for block, variance in zip(blocks, variances, strict=True)
        if block.keys is None
    )
    columns = sparse.hstack([*scaled], format="csc")
    sizes = columns.power(2).sum(axis=0)
    return np.asarray(columns[:, np.argsort(-sizes, stable=True)[:_MOST_COLUMNS]].toarray())
