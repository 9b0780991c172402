"""Choosing the kind of weight for a log's rows, and its cap."""

import math
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from slatecast import engines
from slatecast.data.batch import Batch
from slatecast.data.profile import Profile
from slatecast.data.roles import Level
from slatecast.errors import InputError
from slatecast.estimators.forms import Choice, Estimator, Rule, normalised
from slatecast.estimators.needs import Pairing, Setting
from slatecast.estimators.plan import Plan, Question, check_meaning
from slatecast.estimators.rewards import logged
from slatecast.estimators.sizes import CAPS, gridded
from slatecast.estimators.terms import Term, View
from slatecast.estimators.training_terms import EXPLORED, STEP, no_exploration
from slatecast.estimators.weights import PREFIX, SLATE, SLOT
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.selection import select, usual_cap
from slatecast.inference.tally import Tally
from slatecast.options import WeightsOptions
from slatecast.policies.policy import Gives
from slatecast.workflows.log_inputs import check_whole
from slatecast.workflows.weights.weight_column import WeightColumns

TARGET = "target"
#: Prefix weights are used while they keep this share of the rows.
_HOLDS_UP = 0.1
_LOW_MEAN, _LOW_ESS = 0.5, 0.01


@dataclass(frozen=True)
class WeightSummary:
    """What was done to the weights."""

    policy: str
    #: "slot weight", "prefix weight", "step weight", "slate weight" or "click weight".
    kind: str
    cap: float
    #: The mean of the capped weights, by which they are divided.
    mean: float
    rows: int
    #: The effective sample size after the cap, as a share of the rows.
    effective_share: float
    warnings: list[str]
    #: For click weights, the share of the position bias that they take out.
    corrected: float | None = None

    @classmethod
    def of(
        cls, policy: str, kind: str, cap: float, rows: int, columns: WeightColumns
    ) -> "WeightSummary":
        (total, squares), events = columns.sums(cap), columns.inputs.table.joined
        mean, share = float(total / rows), float(total**2 / squares / rows)
        return cls(
            policy, kind, cap, mean, rows, share, [*events.notes().values()] if events else []
        )


@np.errstate(all="ignore")
def weigh(on: Pairing, options: WeightsOptions, column: WeightColumns) -> WeightSummary:
    """Put the uncapped weights in the column, and settle how to cap and divide them."""
    for weight in _choices(on, options):
        cap, rows = _read(on, weight, options, column)
        summary = _summary(on, weight, cap, rows, column)
        if summary.mean > _LOW_MEAN and summary.effective_share > _HOLDS_UP:
            break
    return summary


def _choices(on: Pairing, options: WeightsOptions) -> list[Term]:
    """The weights to try in turn. The last is used if none holds up."""
    metrics = on.inputs.roles.metrics
    if options.combine == "any" or (metrics and metrics[0].level is not Level.SUM):
        return [SLATE]
    if on.both_give(Gives.MARGINAL):
        return [SLOT]
    return [PREFIX, STEP] if on.both_give(Gives.PREFIX) else [SLATE]


@dataclass
class _Totals:
    profile: Profile
    explored: float
    #: Only where the rewards are to choose the cap.
    tally: Tally | None

    def merge(self, other: "_Totals") -> "_Totals":
        tally = self.tally and other.tally and self.tally.merge(other.tally)
        return _Totals(self.profile + other.profile, self.explored + other.explored, tally)


def _read(
    on: Pairing, weight: Term, options: WeightsOptions, column: WeightColumns
) -> tuple[float, int]:
    """Fill the column. Returns the cap, and the number of rows."""
    inputs, filled = on.inputs, column.while_reading
    plan = _caps(on, weight) if inputs.roles.metrics and options.cap is None else None

    def view_of(batch: Batch) -> View:
        view = View(batch, on.logger, {TARGET: on.policy}, {})
        view.turn_to(TARGET)
        return view

    def job(batch: Batch) -> _Totals:
        with np.errstate(all="ignore"):
            view = view_of(batch)
            _check(on, weight, profile := view.once(Profile, lambda: Profile.of(batch)))
            tally = Tally.of(plan, batch, view) if plan else None
            for each in filled:
                each.put_batch(batch, view[weight])
            return _Totals(profile, float(view[EXPLORED].sum()), tally)

    with closing(inputs.open(options.progress)) as log:
        totals = engines.run(log, job, "Weighing")
    _check(on, weight, profile := totals.profile)
    check_whole(options, inputs, profile)
    if not totals.explored:
        raise no_exploration(inputs.table.name, 0, profile.requests)
    column.complete(lambda batch: view_of(batch)[weight])
    if plan and totals.tally:
        knob = select(plan, plan.questions[0], Jackknife(totals.tally)).knob
        assert knob is not None
        return knob[1], profile.items
    usual = min(CAPS, key=lambda cap: abs(math.log(cap / usual_cap(profile.requests))))
    return options.cap or usual, profile.items


def _check(on: Pairing, weight: Term, profile: Profile) -> None:
    check_meaning(on.inputs, [on.logger, on.policy], profile)
    if refusal := on.refusal(weight.needs, profile):
        problem = f"a {weight.name} needs {refusal.reason}"
        remedy = (
            "Log whole slates with conditional propensities, or give --candidates and --logger."
        )
        if refusal.origin is not None:
            on.inputs.table.reject(refusal.origin, on.inputs.roles.slot, problem, remedy)
        raise InputError(f"{on.inputs.table.name}: {problem}.\n{remedy}")


def _caps(on: Pairing, weight: Term) -> Plan:
    """NCIS of the first reward, at each cap."""
    setting = Setting(on.inputs, on.logger, on.policy, on.inputs.roles.metrics[0])

    def option(cap: float) -> Estimator:
        ncis = normalised(cut := gridded(weight, cap), logged(setting.metric))
        return replace(ncis, weight=weight, knob=("cap", cap), kept=cut)

    question = Question(TARGET, "weights", setting, Choice(tuple(map(option, CAPS)), Rule.CAP))
    return Plan(on.inputs, on.logger, {TARGET: on.policy}, [question])


def _summary(
    on: Pairing, weight: Term, cap: float, rows: int, column: WeightColumns
) -> WeightSummary:
    table, spec = on.inputs.table, on.policy.spec
    summary = WeightSummary.of(spec, weight.name, cap, rows, column)
    mean, share, said = summary.mean, summary.effective_share, summary.warnings
    if not 0 < mean < math.inf:
        raise InputError(
            f"{spec} would show none of what {table.name} holds, or its weights "
            "overflow.\nGive a --policy that is closer to the logger, or a finite --cap."
        )
    if mean < _LOW_MEAN:
        said.append(
            f"The capped weights average {mean:.2g}, not 1: the log holds little of what "
            f"{spec} would show, so much of the logger's bias remains."
        )
    if share < _LOW_ESS:
        said.append(
            f"The effective sample size is only {share * rows:,.0f} of {rows:,} rows. "
            "A lower --cap trades some of that noise for bias."
        )
    return summary
