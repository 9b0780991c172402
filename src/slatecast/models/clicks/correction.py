"""Weights and targets that give each shown item the clicks that it would get in an average slot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from slatecast.arrays import Floats
from slatecast.data.batch import Batch
from slatecast.models.clicks.curves import relative
from slatecast.models.clicks.learner import ClickLearner
from slatecast.models.clicks.model import ClickModel, FittedUnits
from slatecast.models.clicks.sample import PLACED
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
        logged, _ = clicks.affordable(sample)
        model = clicks.trained(sample, logged)
        appeal = expit(FittedUnits(model, logged.units).index)[logged.pages.unit]
        count, usual = np.count_nonzero(logged.rewards), float(np.average(appeal, 0, logged.counts))
        # Too much correction costs more than too little, so a fitted curve counts only as far as
        # it is two standard errors from flat.
        _, curve, errors = np.transpose([*relative(model.curves.of())])
        sure = 1 - 2 * np.linalg.norm(errors) / (np.linalg.norm(np.log(curve)) + 1e-12)
        enough = count / (count + _EVEN_CLICKS)
        shares = enough * (1.0 if clicks.known else max(float(sure), 0.0)), enough
        return cls(clicks, model, count / len(logged.rewards), usual, shares)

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
        logged = self.clicks.described(batch, self.model, is_valued=False)
        units = FittedUnits(self.model, logged.units)
        browsing = units.browsing(logged.pages)
        chance = browsing.clicks()
        shown = (
            logged.units[PLACED].to_numpy()[:, 0] if units.placed is None else units.placed.sum(1)
        )
        found = [chance.ravel().clip(1e-12, 0.99), browsing.appeal, shown[logged.pages.unit]]
        chance, appeal, shown = np.reshape(found, (3, *chance.shape))[:, logged.page[:, 0]]
        return chance, appeal, shown
