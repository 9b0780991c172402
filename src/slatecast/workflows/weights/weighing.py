"""Choosing the kind of weight for a log's rows, and its cap."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slatecast import engines
from slatecast.arrays import Floats
from slatecast.data.batch import Batch
from slatecast.data.column import Column
from slatecast.data.profile import Profile
from slatecast.data.roles import Level
from slatecast.data.stream import Progress
from slatecast.errors import InputError
from slatecast.estimators.forms import Choice, Estimator, Rule, normalised
from slatecast.estimators.needs import Setting
from slatecast.estimators.plan import Plan, Question
from slatecast.estimators.rewards import logged
from slatecast.estimators.sizes import CAPS, gridded
from slatecast.estimators.terms import Term, View
from slatecast.estimators.training import EXPLORED, STEP, no_exploration
from slatecast.estimators.weights import PREFIX, SLATE, SLOT, capped
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.selection import select
from slatecast.inference.tally import Tally
from slatecast.options import LogOptions
from slatecast.policies.policy import Gives
from slatecast.workflows.opening import check_whole
from slatecast.workflows.weights.stores import Store

TARGET = "target"
#: Prefix weights are used while they keep this share of the rows.
_HOLDS_UP = 0.1
_LOW_MEAN, _LOW_ESS = 0.5, 0.01


@dataclass(frozen=True)
class Weighing:
    """What was done to the weights."""

    policy: str
    #: "slot weight", "prefix weight", "step weight" or "slate weight".
    kind: str
    cap: float
    #: The mean of the capped weights, by which they are divided.
    mean: float
    rows: int
    #: The effective sample size after the cap, as a share of the rows.
    effective_share: float
    warnings: list[str]
    #: Whether uniform's number of items came from the propensities, as the same for every request.
    implied: bool = False


@np.errstate(all="ignore")
def weigh(
    on: Setting, options: LogOptions, cap: float | None, store: Store, progress: Progress | None
) -> Weighing:
    """Put the uncapped weights in the store, and settle how to cap and divide them."""
    for weight in _sources(on):
        question = Question(TARGET, "weights", on, _caps(weight, on, cap))
        plan = _Weighted(
            on.inputs,
            on.logger,
            {TARGET: on.policy},
            [question],
            weight=weight,
            column=store.while_tallying,
        )
        jackknife = _tallied(plan, options, progress)
        knob = select(plan, question, jackknife).knob
        assert knob is not None
        store.complete(plan.weights)
        weighing = _measured(on, weight, knob[1], jackknife.tally.profile.items, store)
        if weighing.mean > _LOW_MEAN and weighing.effective_share > _HOLDS_UP:
            break
    return weighing


def _sources(on: Setting) -> list[Term]:
    """The weights to try in turn. The last is used if none holds up."""
    if on.metric.level is not Level.SUM:
        return [SLATE]
    if on.both_give(Gives.MARGINAL):
        return [SLOT]
    return [PREFIX, STEP] if on.both_give(Gives.PREFIX) else [SLATE]


def _caps(weight: Term, on: Setting, given: float | None) -> Choice:
    """NCIS at each cap."""

    def option(cap: float, cut: Term) -> Estimator:
        ncis = normalised(cut, logged(on.metric))
        return replace(ncis, weight=weight, knob=("cap", cap), kept=cut)

    if given is not None:
        return Choice((option(given, capped(weight, given)),))
    return Choice(tuple(option(cap, gridded(weight, cap)) for cap in CAPS), Rule.CAP)


@dataclass(kw_only=True)
class _Weighted(Plan):
    """Keeps each row's weight while the log is tallied, so that it is computed once."""

    weight: Term
    column: Column | None

    def terms(self, batch: Batch, profile: Profile) -> Iterator[tuple[str | None, Term, View]]:
        for owner, term, view in super().terms(batch, profile):
            yield owner, term, view
        yield None, EXPLORED, view
        if self.column:
            self.column.put_batch(batch, view[self.weight])

    def weights(self, batch: Batch) -> Floats:
        view = View(batch, self.logger, self.policies, {})
        view.turn_to(TARGET)
        return view[self.weight]


def _tallied(plan: _Weighted, options: LogOptions, progress: Progress | None) -> Jackknife:
    with closing(plan.inputs.open(progress)) as opened:
        tally = engines.run(opened, partial(Tally.of, plan), "Weighing")
    plan.check(tally.profile)
    check_whole(options, plan.inputs, tally.profile)
    jackknife = Jackknife(tally)
    if not jackknife.whole(EXPLORED):
        raise no_exploration(plan.inputs.table.name, 0, tally.profile.requests)
    return jackknife


def _measured(on: Setting, weight: Term, cap: float, rows: int, store: Store) -> Weighing:
    table, spec = on.inputs.table, on.policy.spec
    total, squares = store.sums(cap)
    mean, share = float(total / rows), float(total**2 / squares / rows)
    if not 0 < mean < math.inf:
        raise InputError(
            f"{spec} would show none of what {table.name} holds, or its weights "
            "overflow.\nGive a --policy that is closer to the logger, or a finite --cap."
        )
    said = [*table.joined.notes().values()] if table.joined else []
    if mean < _LOW_MEAN:
        said.append(
            f"The capped weights average {mean:.2g}, not 1: the log holds little of what "
            f"{spec} would show, so much of the logger's bias remains."
        )
    if share < _LOW_ESS:
        said.append(
            f"The weights leave {share * rows:,.0f} effective rows of {rows:,}. "
            "A lower --cap trades some of that noise for bias."
        )
    return Weighing(spec, weight.name, cap, mean, rows, share, said)
