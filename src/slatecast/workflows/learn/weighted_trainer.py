"""Training on the shown items, weighted by the logger's propensities."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from slatecast.arrays import Mask
from slatecast.data.batch import Batch
from slatecast.data.inputs import Inputs
from slatecast.data.profile import Profile
from slatecast.data.roles import Level, Metric
from slatecast.errors import InputError
from slatecast.estimators.needs import Setting
from slatecast.estimators.plan import check_meaning
from slatecast.estimators.terms import ONE, Term, View
from slatecast.estimators.training_terms import EXPLORED, STEP, no_exploration
from slatecast.estimators.weights import SLATE, SLOT
from slatecast.models import features as columns
from slatecast.models.features import (
    CLUSTER,
    Features,
    first_requests,
    first_rows,
    packed,
    request_numbers,
    row_rewards,
    training_frame,
)
from slatecast.models.folds import cross_fit, user_folds, validation_rows
from slatecast.models.learner import Learner, Sample
from slatecast.models.ranker.basis import Basis, distinct_rows
from slatecast.models.ranker.model import Model
from slatecast.models.ranker.own_model import fit_own
from slatecast.models.ranker.regression import LEAST_EVIDENCE, Rows, regress, sharpness
from slatecast.models.ranker.trees import ListedRows, boost
from slatecast.options import TrainOptions
from slatecast.policies.policy import Gives, Policy
from slatecast.policies.resolve import resolve_policies
from slatecast.workflows.learn.fold_fits import MOST_CELLS, FoldFit, assembled, check_size
from slatecast.workflows.learn.policy_gradient import CLIMBS, MOST_OFFERED, Climb
from slatecast.workflows.log_inputs import check_whole

_MOST_ROWS, _FEWEST_EXPLORED = 500_000, 30


@dataclass(frozen=True, eq=False)
class WeightedTrainer(Learner[Model]):
    setting: Setting
    options: TrainOptions
    features: Features
    weight: Term
    rows: int

    @classmethod
    def of(cls, inputs: Inputs, options: TrainOptions, logger: Policy) -> "WeightedTrainer":
        offered, climbs = inputs.need_candidates("Learning a policy"), options.method in CLIMBS
        policies = resolve_policies(inputs, {"uniform": "uniform()"}, None)
        # A climb needs the policy's chances in closed form, which a ranking's marginals lack.
        sources = [(Gives.MARGINAL, SLOT), (Gives.PREFIX, STEP)]
        sources = sources[::-1] if climbs and offered.ranking else sources
        weight = next((term for gives, term in sources if gives in logger.gives), SLATE)
        if not logger.gives and options.method != "unweighted":
            raise InputError(
                f"--method {options.method!r} needs the logger's propensities, which are unknown.\n"
                "Leave it out, to use a click model."
            )
        if weight is SLATE and options.method == "pi":
            raise InputError(
                "--method 'pi' needs a probability for each slot, and joint ones give only the "
                "slate's.\nUse another method, or describe the logger in full with --logger."
            )
        width = offered.table.height / (inputs.table.height if offered.request else 1)
        rows = min(_MOST_ROWS, int(MOST_OFFERED / width) + 1) if climbs and width else _MOST_ROWS
        setting = Setting(inputs, logger, policies["uniform"], inputs.roles.metrics[0])
        return cls(setting, options, Features.of(inputs), weight if logger.gives else ONE, rows)

    def check(self, profile: Profile) -> None:
        inputs = self.setting.inputs
        check_meaning(inputs, [self.setting.logger], profile)
        if refusal := self.setting.refusal(self.weight.needs, profile):
            problem = f"learn needs {refusal.reason}"
            remedy = "Log each slot's propensity, or describe the logger in full with --logger."
            if refusal.origin is not None:
                inputs.table.reject(refusal.origin, inputs.roles.slot, problem, remedy)
            raise InputError(f"{problem}.\n{remedy}")

    @property
    def metric(self) -> Metric:
        return self.setting.metric

    def extract(self, batch: Batch) -> pl.DataFrame:
        view = View(batch, self.setting.logger, {"": self.setting.policy}, {})
        view.turn_to("")
        values = {
            "reward": row_rewards(batch, self.metric),
            "weight": view[self.weight].clip(max=1e30),
            "explored": view[ONE if self.weight is ONE else EXPLORED],
        }
        shape = batch.index.shape
        frame = self.features.frame(batch).with_columns(
            pl.Series(name, np.broadcast_to(value.reshape(batch.size, -1), shape).ravel())
            for name, value in values.items()
        )
        return frame.with_columns(self._lists(batch)) if self.options.method in CLIMBS else frame

    def _lists(self, batch: Batch) -> list[pl.Series]:
        """Each list of candidates, on the first row that picks from it, and each row's pick."""
        assert batch.candidates is not None
        offered = batch.candidates.unshared()
        lists, source = offered.lists, offered.source.ravel()
        firsts = pl.Series(source).set(pl.Series(np.diff(source, prepend=-1) == 0), None)
        choice = offered.shown.ravel() - lists.offsets[source]
        every = packed(self.features.candidates(lists), lists.sizes)
        return [every.gather(firsts).alias("offered"), pl.Series("choice", choice)]

    def fit(self, sample: Sample) -> Model:
        inputs, options = self.setting.inputs, self.options
        check_whole(self.options, inputs, sample.profile)
        assert inputs.candidates is not None
        shown = training_frame(sample.frames)
        requests = first_rows(shown)
        basis = Basis.of(self.features, shown, requests, inputs.candidates.ranking)
        is_linear = options.model == "linear" or options.method in CLIMBS
        width = max(basis.shape[1], 0 if is_linear else basis.plain(shown.head(1)).shape[1])
        # Requests are in the order of their hashes, so the first ones are a random sample.
        requests = requests.head(MOST_CELLS // width * requests.height // shown.height)
        request = request_numbers(shown := first_requests(shown, requests.height))
        per_item, explored = self.metric.level is Level.SUM, int(requests["explored"].sum())
        if explored < min(_FEWEST_EXPLORED, requests.height):
            raise no_exploration(inputs.table.name, explored, requests.height)
        check_size(inputs, (shown if per_item else requests)["reward"], requests)

        items, item = distinct_rows(shown.select(columns.SLOT, *self.features.item_columns))
        weight = None if options.method == "unweighted" else shown["weight"].to_numpy()
        bases = basis.item.matrix(items), basis.contexts(requests)
        rows = Rows(basis, *bases, item, request, shown["reward"].to_numpy(), per_item, weight)
        clusters = requests[CLUSTER].to_numpy()
        folds, checking = user_folds(clusters), validation_rows(clusters)
        climb = Climb(options, self.weight, shown, rows) if options.method in CLIMBS else None
        x = None if is_linear else basis.plain(shown)

        def scorer(fold: int, seen: Mask) -> FoldFit:
            fitted, added = regress(training := rows.take(seen), options.cap), None
            if x is not None:
                on = ListedRows(x[seen[request]], fitted.y, fitted.weight, training.request)
                if not isinstance(options.model, str):
                    return FoldFit(np.zeros(basis.shape), fit_own(options.model, on, sample.seed))
            if fitted.evidence <= LEAST_EVIDENCE:
                return FoldFit(np.zeros(basis.shape))
            scale = sharpness(training.scores(fitted.coefficients))
            if x is not None:
                margin = -np.inf if options.model == "trees" else 1.0
                added = boost(on, fitted.odds, checking[on.lists], sample.seed + fold, margin)
            change = climb.change(seen, checking, [sample.seed, fold]) if climb else 0.0
            telling = (fitted.coefficients + change) * basis.telling[:, None]
            return FoldFit(scale * telling, added and added.times(scale))

        fits = cross_fit(folds, scorer, sample.reporter("Training"))
        return assembled(inputs, self.features, basis, requests, fits)
