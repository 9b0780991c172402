"""From a log to a model with a fit for each fold of its users."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Mask
from slatecast.data.batch import Batch
from slatecast.data.inputs import Inputs
from slatecast.data.profile import Profile
from slatecast.data.roles import Level, Metric
from slatecast.errors import InputError
from slatecast.estimators.needs import Setting
from slatecast.estimators.plan import check_meaning
from slatecast.estimators.terms import Term, View
from slatecast.estimators.training_terms import EXPLORED, STEP, no_exploration
from slatecast.estimators.weights import SLATE, SLOT
from slatecast.models import features as columns
from slatecast.models.features import (
    CLUSTER,
    KEY,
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
from slatecast.models.ranker.basis import Basis, distinct
from slatecast.models.ranker.model import Model, fingerprint
from slatecast.models.ranker.regression import Rows, regress
from slatecast.options import TrainOptions
from slatecast.policies.policy import Gives, Policy
from slatecast.policies.resolve import resolve_policies
from slatecast.specs import one_of
from slatecast.workflows.learn.policy_gradient import MOST_OFFERED, Climb, sharpness
from slatecast.workflows.log_inputs import check_whole, open_inputs
from slatecast.workflows.logging_policy import is_estimated, training_logger
from slatecast.workflows.sampling_pass import fit

#: The methods that are a regression, and those that go on to climb an estimate.
_FITS, _CLIMBS = ("regression", "unweighted"), ("ncis", "pi", "dr")
_MOST_ROWS, _MOST_CELLS = 500_000, 30_000_000
_FEWEST_REWARDS, _FEWEST_EXPLORED, _FEWEST_USERS = 30, 30, 25
#: The log Bayes factor below which a fold's fit is taken for noise, and scores all items alike.
#: Folds train on each other, so without this they would confirm each other's luck.
_EVIDENCE = 3.0


def trained(options: TrainOptions) -> Model:
    method = one_of(options.method, "--method", {name: name for name in (*_FITS, *_CLIMBS)})
    options, estimated = replace(options, method=method), None
    if is_estimated(options.logger):
        from slatecast.models.estimated_logger import EstimatedLogger

        inputs = open_inputs(replace(options, propensity="none"))
        inputs.need_candidates("Learning a policy")
        logger = (estimated := EstimatedLogger(inputs)).policy
    else:
        logger, _ = training_logger(inputs := open_inputs(options), options)
    trainer = _trainer(inputs, options, logger)

    def check(profile: Profile) -> None:
        check_meaning(inputs, [logger], profile)
        if refusal := trainer.setting.refusal(trainer.weight.needs, profile):
            problem = f"learn needs {refusal.reason}"
            remedy = "Log each slot's propensity, or describe the logger in full with --logger."
            if refusal.origin is not None:
                inputs.table.reject(refusal.origin, inputs.roles.slot, problem, remedy)
            raise InputError(f"{problem}.\n{remedy}")

    with closing(inputs.open(options.progress)) as log:
        if estimated:  # the trainer's weights need it
            fit(log, [estimated], options.seed, check)
        model: Model = fit(log, [trainer], options.seed, check)[trainer]
    return model


def _trainer(inputs: Inputs, options: TrainOptions, logger: Policy) -> "_Trainer":
    offered, climbs = inputs.need_candidates("Learning a policy"), options.method in _CLIMBS
    policies = resolve_policies(inputs, {"uniform": "uniform()"}, None)
    # A climb needs the policy's chances in closed form, which a ranking's marginals lack.
    sources = [(Gives.MARGINAL, SLOT), (Gives.PREFIX, STEP)]
    sources = sources[::-1] if climbs and offered.ranking else sources
    weight = next((term for gives, term in sources if gives in logger.gives), SLATE)
    if weight is SLATE and options.method == "pi":
        raise InputError(
            "--method pi needs a probability for each slot, and joint ones give only the slate's."
            "\nUse regression, ncis or dr, or describe the logger in full with --logger."
        )
    width = offered.table.height / (inputs.table.height if offered.request else 1)
    rows = min(_MOST_ROWS, int(MOST_OFFERED / width) + 1) if climbs and width else _MOST_ROWS
    setting = Setting(inputs, logger, policies["uniform"], inputs.roles.metrics[0])
    return _Trainer(setting, options, Features.of(inputs), weight, rows)


@dataclass(frozen=True, eq=False)
class _Trainer(Learner[Model]):
    setting: Setting
    options: TrainOptions
    features: Features
    weight: Term
    rows: int

    @property
    def metric(self) -> Metric:
        return self.setting.metric

    def extract(self, batch: Batch) -> pl.DataFrame:
        view = View(batch, self.setting.logger, {"": self.setting.policy}, {})
        view.turn_to("")
        values = {
            "reward": row_rewards(batch, self.metric),
            "weight": view[self.weight].clip(max=1e30),
            "explored": view[EXPLORED],
        }
        shape = batch.index.shape
        frame = self.features.frame(batch).with_columns(
            pl.Series(name, np.broadcast_to(value.reshape(batch.size, -1), shape).ravel())
            for name, value in values.items()
        )
        return frame.with_columns(self._lists(batch)) if self.options.method in _CLIMBS else frame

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
        # Requests are in the order of their hashes, so the first ones are a random sample.
        requests = requests.head(_MOST_CELLS // basis.shape[1] * requests.height // shown.height)
        request = request_numbers(shown := first_requests(shown, requests.height))
        per_item = self.metric.level is Level.SUM
        _check(inputs, shown if per_item else requests, requests)

        items, item = distinct(shown.select(columns.SLOT, *self.features.item_columns))
        weight = None if options.method == "unweighted" else shown["weight"].to_numpy()
        bases = basis.item.matrix(items), basis.contexts(requests)
        rows = Rows(basis, *bases, item, request, shown["reward"].to_numpy(), per_item, weight)
        clusters = requests[CLUSTER].to_numpy()
        folds, checking = user_folds(clusters), validation_rows(clusters)
        climb = Climb(options, self.weight, shown, rows) if options.method in _CLIMBS else None

        def scorer(fold: int, seen: Mask) -> Floats:
            fitted = regress(training := rows.take(seen), options.cap)
            if fitted.evidence <= _EVIDENCE:
                return np.zeros(basis.shape)
            change = climb.change(seen, checking, [sample.seed, fold]) if climb else 0.0
            telling = (fitted.coefficients + change) * basis.telling[:, None]
            return sharpness(training, fitted) * telling

        coefficients = np.array(cross_fit(folds, scorer, sample.reporter("Training")), np.float32)
        prints = fingerprint(requests[KEY].to_numpy())
        return Model(basis, self._names(), coefficients, prints, folds.astype(np.uint8))

    def _names(self) -> dict[str, str]:
        features, inputs = self.features, self.setting.inputs
        assert inputs.candidates is not None
        fields = {
            "request": inputs.candidates.request or inputs.roles.request,
            columns.SLOT: inputs.candidates.slot,
            **dict(zip(features.item_columns, features.item, strict=True)),
            **dict(zip(features.context_columns, features.context, strict=True)),
        }
        return {column: field.text if field else column for column, field in fields.items()}


def _check(inputs: Inputs, rewarded: pl.DataFrame, requests: pl.DataFrame) -> None:
    name, metric = inputs.table.name, inputs.roles.metrics[0].name
    unusual = rewarded.height - int(rewarded["reward"].unique_counts().to_numpy().max())
    explored, users = int(requests["explored"].sum()), requests[CLUSTER].n_unique()
    if explored < min(_FEWEST_EXPLORED, requests.height):
        raise no_exploration(name, explored, requests.height)
    if unusual < _FEWEST_REWARDS:
        raise InputError(
            f"{name} has too few rewards to learn from: {unusual} of {rewarded.height:,} values of "
            f"{metric!r} differ from the most common one, and it takes {_FEWEST_REWARDS}.\n"
            "Log for longer, or choose a more frequent reward."
        )
    if users < _FEWEST_USERS or np.ptp(user_folds(requests[CLUSTER].to_numpy())) == 0:
        raise InputError(
            f"{name} has too few users to hold some out: {users}, and it takes {_FEWEST_USERS}.\n"
            "Use more data, or --user none if the requests are independent."
        )
