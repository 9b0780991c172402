"""Weights and targets that give each shown item the clicks that it would get in an average slot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit

from slatecast.arrays import Floats
from slatecast.data.batch import Batch
from slatecast.data.keys import GOLDEN, mix
from slatecast.models.clicks.behaviour import Pages
from slatecast.models.clicks.learner import ClickLearner, table
from slatecast.models.clicks.model import ClickModel, FittedUnits, relative
from slatecast.models.clicks.sample import ClickSample
from slatecast.models.clicks.units import ITEM, OWN, PLACED, QUERY
from slatecast.models.features import KEY
from slatecast.models.learner import Sample

#: With this many clicks, a correction removes about as much bias as it adds noise.
_EVEN_CLICKS = 1_000
#: The most that an item counts for being seldom shown, beside one that always is.
_MOST_SELECTION = 10.0


@dataclass(frozen=True)
class Correction:
    clicks: ClickLearner
    model: ClickModel
    #: The mean chance of a click, and the mean appeal, of the shown items.
    rate: float
    appeal: float
    #: How much of the bias it takes out, from 0 to 1: that of attention, and that of selection.
    shares: Sequence[float]

    @classmethod
    def of(cls, clicks: ClickLearner, sample: Sample) -> "Correction":
        units, shown, slates = (table(sample, name) for name in ("units", "shown", "slates"))
        model = clicks.trained(sample, ClickSample.of(units, shown, slates))
        counted = units.unique("unit").join(shown.group_by("unit").len(), "unit").sort("unit")
        appeal = np.average(expit(FittedUnits(model, counted).index), weights=counted["len"])
        count = np.count_nonzero(shown["reward"].to_numpy())
        # Too much correction costs more than too little, so a fitted curve counts only as far as
        # it is two standard errors from flat.
        _, curve, errors = np.transpose([*relative(model.curves.of())])
        sure = 1 - 2 * np.linalg.norm(errors) / (np.linalg.norm(np.log(curve)) + 1e-12)
        enough = count / (count + _EVEN_CLICKS)
        shares = enough * (1.0 if clicks.known else max(float(sure), 0.0)), enough
        return cls(clicks, model, count / shown.height, float(appeal), shares)

    def on(self, batch: Batch) -> tuple[Floats, Floats]:
        """Targets and weights, by [request, slot]."""
        share, reward = self.shares[0], batch.numbers(self.clicks.metric.field)
        chance, appeal, shown = self._read(batch)
        fair = np.minimum(appeal * self.rate / self.appeal, 0.99)
        wanted = chance * (fair / chance) ** share
        # As `chance` is to `wanted`, so are the clicks to their weighted share.
        shift = np.where(reward != 0, wanted / chance, (1 - wanted) / (1 - chance))
        looks = self.model.attention(self.clicks.features.requests(batch), batch.places) / self.rate
        selection = shown.clip(1 / _MOST_SELECTION) ** -self.shares[1]
        target = reward * wanted / chance
        if self.model.amounts:
            by_place, filled = self.model.amounts.parameters, self.model.curves.sums.sum(axis=0)
            by_place = np.exp(share * (np.average(by_place, weights=filled) - by_place))
            target *= by_place[batch.places.clip(max=len(by_place) - 1)]
        return target, shift * looks**share * selection

    def _read(self, batch: Batch) -> tuple[Floats, Floats, Floats]:
        """Each item's chance of a click on its page, its appeal, and its chance of being shown.

        The first is not given the clicks above. If it were, LambdaRank would never see an item at
        the foot of a cascade lose to one above it.
        """
        model, known, describer = self.model, self.clicks.known, self.clicks.describer(batch)
        places, rows = batch.places.clip(max=model.shape.places - 1), np.arange(batch.size)
        logs = np.log(known.on(batch)) if known else np.zeros(places.shape)
        keys = describer.keys(rows[:, None], describer.shown) * GOLDEN + places.astype(np.uint64)
        # A request that the placements have not counted adds its own slate to them.
        is_new = batch.keys > np.uint64(model.placements.last if model.placements else 2**64 - 1)
        _, first, page = np.unique(mix(keys + logs.view(np.uint64)).sum(1) + is_new, True, True)
        units = describer.frame(first.repeat(batch.length), describer.shown[first].ravel())
        fitted, every = FittedUnits(model, units), np.arange(units.height)
        offsets = np.arange(len(first) + 1) * batch.length
        browsing = fitted.browsing(
            Pages(offsets, every, places[first].ravel(), logs[first].ravel())
        )
        chance = browsing.clicks()
        found = np.stack([chance.ravel().clip(1e-12, 0.99), browsing.appeal, self._shown(units)])
        chance, appeal, shown = found.reshape(3, *chance.shape)[:, page]
        return chance, appeal, shown

    def _shown(self, units: pl.DataFrame) -> Floats:
        if (placements := self.model.placements) is None:
            return np.asarray(units[PLACED].to_numpy()[:, 0])
        query, item, own, key = (units[name].to_numpy() for name in (QUERY, ITEM, OWN, KEY))
        return np.asarray(placements.chances(query, item, own, key, self.model.shape.places).sum(1))
