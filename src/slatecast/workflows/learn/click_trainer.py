"""Training on rankings: each fold's click model gives the targets, for every candidate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy.special import logit

from slatecast.arrays import Floats, Ints, Mask
from slatecast.data.batch import Batch
from slatecast.data.inputs import Inputs
from slatecast.data.keys import GOLDEN
from slatecast.models.clicks.learner import ClickLearner
from slatecast.models.clicks.placements import pair_keys
from slatecast.models.clicks.sample import ITEM, QUERY
from slatecast.models.encoding import KeyIndex
from slatecast.models.features import CLUSTER, KEY, SLOT
from slatecast.models.folds import cross_fit, user_folds
from slatecast.models.glm import Family, Glm
from slatecast.models.learner import Learner, Sample
from slatecast.models.ranker.appeal import ID, Appeal, AppealSample, with_candidates
from slatecast.models.ranker.basis import Basis, distinct_rows
from slatecast.models.ranker.model import Memory, Model
from slatecast.models.ranker.own_model import fit_own
from slatecast.models.ranker.regression import Bilinear, Rows, sharpness
from slatecast.models.ranker.trees import ListedRows, boost
from slatecast.options import TrainOptions
from slatecast.workflows.click_log import reads_as_clicks
from slatecast.workflows.learn.fold_fits import MOST_CELLS, FoldFit, assembled, check_size
from slatecast.workflows.log_inputs import check_whole

#: With fewer queries, trees are checked on held-out lists instead.
_FEWEST_QUERIES = 50


@dataclass(frozen=True, eq=False)
class ClickTrainer(Learner[Model | None]):
    """It gives None for a log whose rewards turn out not to be clicks."""

    inputs: Inputs
    options: TrainOptions
    clicks: ClickLearner

    @property
    def rests_on(self) -> Sequence[Learner[Any]]:
        return self.clicks.rests_on

    def last_key(self, height: int) -> int:
        # Lists that requests share take little room, however many requests there are.
        offered = self.inputs.need_candidates("Learning a policy")
        return self.clicks.last_key(
            height * (8 if offered.request or self.clicks.features.context else 2)
        )

    def extract(self, batch: Batch) -> pl.DataFrame:
        return with_candidates(self.clicks, batch)

    def fit(self, sample: Sample) -> Model | None:
        if not reads_as_clicks(sample.profile, self.clicks.logger):
            return None
        check_whole(self.options, self.inputs, sample.profile)
        offered = AppealSample(self.clicks, sample)
        logged = offered.logged
        check_size(self.inputs, pl.Series(logged.rewards), logged.requests)
        candidates = _Units(self.clicks, offered.units, self.inputs.roles.query is not None)

        def scorer(fold: int, seen: Mask) -> tuple[FoldFit, Floats]:
            return candidates.fit(offered.appeal(seen), self.options.model, fold, sample.seed)

        folds = user_folds(logged.requests[CLUSTER].to_numpy())
        fits, effects = zip(*cross_fit(folds, scorer, sample.reporter("Training")), strict=True)
        model = assembled(
            self.inputs, self.clicks.features, candidates.basis, logged.requests, fits
        )
        if not (kept := np.any(effects, axis=0)).any():
            return model
        pairs = KeyIndex(candidates.pairs.known[kept])
        return replace(model, memory=Memory(pairs, np.array(effects, np.float32)[:, kept]))


class _Units:
    """The sample's units, encoded once for all folds."""

    def __init__(self, clicks: ClickLearner, units: pl.DataFrame, has_queries: bool) -> None:
        features, keys = clicks.features, units[ITEM].to_numpy()
        keys = pair_keys(units[QUERY].to_numpy() * np.uint64(has_queries), keys)
        # An item of one query has a single target, which a term of its own would simply copy.
        is_shared = pl.col(QUERY).n_unique().over(ITEM) > 1
        units = units.with_columns(pl.when(is_shared).then(ID).alias(ITEM), pl.lit(1).alias(SLOT))
        self.basis = basis = Basis.of(features, units, units.unique(KEY), ranking=True)
        size = MOST_CELLS // max(basis.shape[1], basis.plain(units.head(1)).shape[1])
        units, keys = units.head(size), keys[:size]
        lists = units[KEY].rle_id().to_numpy().astype(np.int64)
        items, item = distinct_rows(units.select(SLOT, *features.item_columns))
        contexts = basis.contexts(units.filter(units[KEY].is_first_distinct()))
        y = np.zeros(len(item))
        self._rows = Rows(basis, basis.item.matrix(items), contexts, item, lists, y, True, None)
        self._design = Bilinear(self._rows, np.arange(len(item)))
        self._x = basis.plain(units)
        self._parts = user_folds(
            units[QUERY if units[QUERY].n_unique() >= _FEWEST_QUERIES else KEY].to_numpy() * GOLDEN
        )
        self.pairs = KeyIndex.of(keys)
        self._pair = self.pairs.codes(keys)

    def fit(
        self, appeal: Appeal | None, model: object, fold: int, seed: int
    ) -> tuple[FoldFit, Floats]:
        """With the effect of each of `pairs`."""
        size, pairs, shape = len(self._x), len(self.pairs.known), self.basis.shape
        if appeal is None:
            return FoldFit(np.zeros(shape)), np.zeros(pairs)
        weight = appeal.weight[:size] / appeal.weight[:size].mean()
        on = ListedRows(self._x, appeal.target[:size], weight, self._rows.request)
        if not isinstance(model, str):
            return FoldFit(np.zeros(shape), fit_own(model, on, seed)), np.zeros(pairs)
        level = logit(np.clip(np.mean(weight * on.y), 1e-6, 1 - 1e-6))
        glm = Glm(self._design, on.y, Family.QUASI_BINOMIAL, level, weights=on.weight)
        coefficients = glm.fit().coefficients
        odds, trees = glm.index(coefficients), None
        scores = self._rows.scores(coefficients := coefficients.reshape(shape))
        known = logit(appeal.mean[:size].clip(1e-9, 1 - 1e-9))
        if model != "linear":
            # How good a whole list is has no bearing on its order.
            odds += _means(known - odds, on.lists)[on.lists]
            # These targets are smooth, and trees seldom harm them: they go only if they clearly do.
            margin = -np.inf if model == "trees" else -1.0
            trees = boost(on, odds, self._parts == fold, seed + fold, margin)
        scores += trees(on.x) if trees else 0.0
        missed = known - scores
        missed -= _means(missed, on.lists)[on.lists]
        effects = _means(missed * appeal.recurs[:size], self._pair)
        scale = sharpness(scores + effects[self._pair])
        telling = coefficients * self.basis.telling[:, None]
        return FoldFit(scale * telling, trees and trees.times(scale)), scale * effects


def _means(values: Floats, groups: Ints) -> Floats:
    return np.asarray(np.bincount(groups, values) / np.bincount(groups))
