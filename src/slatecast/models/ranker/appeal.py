"""What a click model makes of every candidate, shown or not: the targets for a ranker."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import expit

from slatecast.arrays import Floats, Ints, Mask
from slatecast.data.batch import Batch
from slatecast.data.grouping.runs import spans
from slatecast.data.keys import uniforms
from slatecast.models.clicks.learner import ClickLearner
from slatecast.models.clicks.model import FittedUnits
from slatecast.models.clicks.pages import states
from slatecast.models.clicks.placements import pair_keys
from slatecast.models.clicks.sample import QUERY, UNIT, packed_table
from slatecast.models.features import KEY
from slatecast.models.learner import Sample
from slatecast.models.ranker.regression import LEAST_EVIDENCE

#: Columns beside those of a unit: its item's id, and how many candidates it stands for.
ID, WEIGHT = "id", "weight"
#: Of a long list, this many candidates for each slot are drawn.
_DRAWN = 3
#: The least that the model's word on a candidate counts, beside the usual number of looks at one.
_IMPUTED = 0.1


def with_candidates(clicks: ClickLearner, batch: Batch) -> pl.DataFrame:
    """What the click model samples, and one more table: the units that could have been shown."""
    describer, offered = clicks.describer(batch), batch.candidates
    assert offered is not None
    order = np.argsort(batch.keys)
    # Of the requests with one query, context and list, that of the least key stands for all.
    asked = pair_keys(describer.situations, offered.source[:, 0].astype(np.uint64))
    _, firsts, alike = np.unique(asked[order], True, True)
    firsts = order[firsts]
    lists = offered.source[firsts, 0]
    sizes = offered.lists.sizes[lists]
    counts = np.minimum(sizes, _DRAWN * batch.length)
    strides = (sizes / counts).repeat(counts)
    turns = spans(0 * counts, counts) + uniforms(describer.situations[firsts], 0, 1).repeat(counts)
    drawn = offered.lists.offsets[lists].repeat(counts) + (turns * strides).astype(np.int64)
    requests = np.append(firsts[alike].repeat(batch.length), firsts.repeat(counts))
    entries = np.append(describer.shown[order], drawn)
    units, numbers = describer.units(requests, entries)
    kept = np.unique(numbers, return_index=True)[1]
    units = units.with_columns(
        offered.lists.column(offered.lists.item).gather(entries[kept]).alias(ID),
        pl.Series(WEIGHT, np.append(np.ones(batch.index.size), strides)[kept]),
        pl.Series(KEY, batch.keys[requests[kept]]),
    )
    return clicks.extract(batch).with_columns(units.to_struct("offered").implode())


@dataclass(frozen=True)
class Appeal:
    """Of each unit, as a share of the most that one could earn when looked at."""

    #: The click model's mean.
    mean: Floats
    #: With the residuals added back, so that a ranker can find what the model's form cannot hold.
    target: Floats
    weight: Floats
    #: Whether its query recurs among the requests that the model saw.
    recurs: Mask


class AppealSample:
    def __init__(self, clicks: ClickLearner, sample: Sample) -> None:
        self._clicks, self._sample = clicks, sample
        offered = pl.concat([packed_table(frame, "offered") for frame in sample.frames])
        self.logged, _ = clicks.affordable(sample)
        least = offered.with_columns(pl.min(KEY, WEIGHT).over(UNIT)).unique(UNIT)
        #: Those of one list share the key of a request, and so are adjacent and in random order.
        self.units = least.filter(pl.col(KEY) <= self.logged.keys.max()).sort(KEY, UNIT)

    @cached_property
    def _unit(self) -> Ints:
        """Of each item of the logged pages."""
        order = np.argsort(keys := self.units[UNIT].to_numpy())
        found = order[np.searchsorted(keys[order], self.logged.units[UNIT].to_numpy())]
        return np.asarray(found[self.logged.pages.unit])

    def appeal(self, requests: Mask) -> Appeal | None:
        """From a click model of these requests alone. None if it finds all items alike."""
        logged, model = self.logged, self._clicks.trained(self._sample, self.logged, requests)
        fitted, size = FittedUnits(model, self.units), self.units.height
        worth = fitted.amounts(np.arange(size), 0)
        mean = expit(fitted.index) * worth

        pages = replace(logged.pages, unit=self._unit).take(logged.page[requests, 0])
        unit, reward = pages.unit, logged.rewards[requests.repeat(logged.lengths)]
        state = states(reward != 0, pages.offsets)
        chances = fitted.browsing(pages).chances(np.arange(len(unit)), state)[0]
        expected = chances * fitted.amounts(pages.unit, pages.place)
        looks = np.bincount(unit, expected, size) / (mean + 1e-300)
        recurs = model.encoder.queries.codes(self.units[QUERY].to_numpy()) >= 0
        # Units that are shown often have effects of their own in the model, and count alike. Of a
        # unit that is shown once only the residual is news, and it counts by its looks.
        repeats = 1 - np.count_nonzero(looks) / len(unit)
        # The intercept's block is first, and that of the queries is third from last.
        evidence = max(
            np.delete(fit.evidence, [0, -3]).max() for fit in (model.clicks, model.amounts) if fit
        )
        # Only effects can show that an item suits one context and not another.
        if evidence <= LEAST_EVIDENCE and (repeats > 0.5 or not self._clicks.features.context):
            return None
        usual = np.average(looks, weights=(weight := self.units[WEIGHT].to_numpy())) + 1e-300
        looks = looks.clip(usual * max(repeats**2, _IMPUTED))
        target = mean + np.bincount(unit, reward - expected, size) / looks
        most = worth.max() or 1.0
        return Appeal(mean / most, target / most, weight * looks ** (1 - repeats), recurs)
