"""One evaluation, step by step: plan, fit, tally, conclude."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from slatecast import engines
from slatecast.data.batch import Batch
from slatecast.data.fields import Field
from slatecast.data.inputs import Inputs
from slatecast.data.names import DEFAULTS
from slatecast.data.roles import Roles, find_denominator
from slatecast.errors import InputError
from slatecast.estimators.needs import Need
from slatecast.estimators.plan import Plan
from slatecast.inference.guardrails import Guardrail, resolve_guardrails
from slatecast.inference.tally import Sums, Tally
from slatecast.models.learner import KeptModel
from slatecast.options import EvaluateOptions, several
from slatecast.output import Output
from slatecast.policies.baselines import resolve_baselines
from slatecast.policies.policy import UNKNOWN_LOGGER
from slatecast.policies.resolve import resolve_logger, resolve_policies
from slatecast.workflows.fingerprint import Fingerprint
from slatecast.workflows.log_inputs import check_whole
from slatecast.workflows.logging_policy import is_estimated, meaning_in
from slatecast.workflows.result import Result
from slatecast.workflows.sample_tally import tally_samples
from slatecast.workflows.sampling_pass import Samples, SamplingPass
from slatecast.workflows.summary.caveats import Read
from slatecast.workflows.summary.conclusion import conclude
from slatecast.workflows.thinned_tally import tally_thinned

if TYPE_CHECKING:
    from slatecast.models.estimated_logger import EstimatedLogger


@dataclass
class Tallied:
    tally: Tally
    fingerprint: Fingerprint | None
    samples: Samples | None = None

    def merge(self, other: "Tallied") -> "Tallied":
        self.tally.merge(other.tally)
        if self.fingerprint and other.fingerprint:
            self.fingerprint += other.fingerprint
        if self.samples and other.samples:
            self.samples.merge(other.samples)
        return self


@dataclass(frozen=True)
class Evaluation:
    plan: Plan
    estimated: "EstimatedLogger | None"
    options: EvaluateOptions
    guardrails: dict[str, Guardrail]
    #: The options as resolved, which the result records.
    recorded: dict[str, Any]
    #: For a tally that is to be saved: the models of an earlier one, which new fits join.
    kept: dict[str, KeptModel] | None

    @classmethod
    def planned(
        cls, inputs: Inputs, options: EvaluateOptions, kept: dict[str, KeptModel] | None = None
    ) -> "Evaluation":
        meaning, estimated = meaning_in(inputs, options), None
        if inputs.weight:
            inputs.weight = inputs.logged(inputs.weight.text, inputs.weight.kind, "pdrop")
        rules = resolve_guardrails(options.guardrails, inputs.roles.reported)
        denominator = find_denominator(inputs.roles.metrics, options.per)
        if is_estimated(options.logger):
            from slatecast.models.estimated_logger import EstimatedLogger

            logger = (estimated := EstimatedLogger(inputs)).policy
        else:
            logger = resolve_logger(inputs, options.logger, meaning, options.propensity)
        if logger.spec == UNKNOWN_LOGGER and not (inputs.roles.request or options.request):
            # Read row by row, a log of rankings would credit items with their slots' attention.
            inputs.table.missing(
                "no request or slot column, which a log without propensities needs to correct "
                "for position bias.\nName them with --request COLUMN --slot COLUMN. "
                "If each request showed one item, pass --request none."
            )
        policies = resolve_policies(inputs, options.policies, meaning)
        segments = {
            (found := _segments(inputs, column)).key: found for column in several(options.by)
        }
        plan = Plan.of(
            inputs,
            logger,
            policies,
            options.estimator_specs,
            [*segments.values()],
            options.by_slot,
            resolve_baselines(inputs, options.baseline, logger, policies, meaning),
            kept,
            None if options.position_bias is None else str(options.position_bias),
        )
        recorded = options.recorded() | {
            "policies": {name: policy.spec for name, policy in policies.items()},
            "logger": logger.spec,
            "estimators": [str(spec) for spec in options.estimator_specs],
            "propensities": meaning,
            "per": denominator.name if denominator else options.per,
            "guardrails": {metric: str(rule) for metric, rule in rules.items()},
            "by": [column.text for column in plan.segments],
        }
        return cls(plan, estimated, options, rules, recorded, kept)

    def __getstate__(self) -> dict[str, object]:
        """A cluster gets no options, as they may hold the driver's frames."""
        return vars(self) | {"options": None}

    @property
    def outputs(self) -> list[Output]:
        """The files that it writes, but for a tally."""
        saved = (output for learner in self.plan.learners for output in learner.outputs)
        return [*Result.outputs(self.options.json, self.options.report), *saved]

    def tally(self) -> Tallied:
        """Read the log, to fit the models and to add it up. One pass does both, if it can."""
        plan, learners = self.plan, [*filter(None, [self.estimated]), *self.plan.learners]
        with closing(plan.inputs.open(self.options.progress)) as log:
            sampling = SamplingPass(log, learners, self.options.seed, plan.check, self.kept)
            if self.estimated or self._has_fitted_terms:
                sums, most_rows = self._fit(sampling, sampling.run())
                tallied = engines.run(log, self._tallied, "Evaluating", most_rows)
            else:
                job = partial(self._tallied, sampling=sampling if learners else None)
                tallied = engines.run(log, job, "Evaluating")
                sums = self._fit(sampling, tallied.samples)[0] if tallied.samples else {}
        tallied.tally.sums = sums | tallied.tally.sums
        plan.check(tallied.tally.profile)
        check_whole(self.options, plan.inputs, tallied.tally.profile)
        if self.estimated and self.estimated.fitted:
            tallied.tally.logger_rows = int(self.estimated.fitted.quality["slots"])
        return tallied

    @property
    def _has_fitted_terms(self) -> bool:
        """Whether any term of a batch needs a model that is yet to be fitted."""
        plan, learners = self.plan, set(self.plan.learners)
        return any(
            Need.SAMPLE not in term.needs and term.needs & learners
            for question in (*plan.questions, *plan.baseline_questions)
            for option in question.choice.options
            for term in option.all_terms
        )

    def _tallied(self, batch: Batch, sampling: SamplingPass | None = None) -> Tallied:
        plan, weight = self.plan, self.plan.inputs.weight
        return Tallied(
            tally_thinned(plan, batch, weight) if weight else Tally.of(plan, batch),
            None if self.kept is None else Fingerprint.of(batch),
            sampling.draw(batch) if sampling else None,
        )

    def _fit(self, sampling: SamplingPass, samples: Samples) -> tuple[Sums, int | None]:
        """Returns the sums that the samples give, and the most rows for a batch of the models'."""
        plan, fitted = self.plan, sampling.fit(samples, self.plan.narrow)
        most_rows = min((each.batch_rows(model) for each, model in fitted.items()), default=None)
        plan.fitted |= {learner: fitted[learner] for learner in plan.learners}
        return tally_samples(plan, samples.profile), most_rows

    def conclude(self, tally: Tally) -> Result:
        reads, seed = [Read.of(self.plan.inputs)], self.options.seed
        logger = self.estimated.fitted if self.estimated else None
        quality = logger.quality if logger else None
        return conclude(self.plan, tally, reads, self.recorded, seed, self.guardrails, quality)


def id_columns(roles: Roles) -> set[str]:
    """Those that hold the ids of users or requests."""
    named = (name for role in (roles.user, roles.request) if role for name in role.columns)
    return {*named, *DEFAULTS["user"], *DEFAULTS["request"]}


def _segments(inputs: Inputs, column: str) -> Field:
    found = inputs.group(column, "--by")
    if not id_columns(inputs.roles).isdisjoint(found.columns):
        raise InputError(
            f"--by {column!r} holds the ids of users or requests, and a result never does.\n"
            "Choose a column with a few values, such as a country or a device."
        )
    return found
