"""A weight for each row of a log, to train any model without the logger's bias."""

import math
import os
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from slatecast import engines
from slatecast.arrays import Floats
from slatecast.data.batch import Batch
from slatecast.data.inputs import Inputs
from slatecast.data.log import Progress
from slatecast.data.profile import Profile
from slatecast.data.roles import Level
from slatecast.data.sources import Data, reading
from slatecast.errors import InputError
from slatecast.estimators.forms import Choice, Estimator, Rule, normalised
from slatecast.estimators.needs import Need, Setting
from slatecast.estimators.plan import Plan, Question
from slatecast.estimators.rewards import logged
from slatecast.estimators.sizes import CAPS, gridded
from slatecast.estimators.terms import Term, View
from slatecast.estimators.weights import PREFIX, SLATE, SLOT, capped
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.selection import select
from slatecast.inference.tally import Tally
from slatecast.output import paths_among, writing
from slatecast.policies.implied import implied_uniform
from slatecast.policies.policy import Gives, Policy
from slatecast.policies.resolve import MEANINGS, resolve_logger, resolve_policies
from slatecast.policies.stated import Meaning, Stated
from slatecast.specs import Spec, number, one_of
from slatecast.workflows.opening import LogOptions
from slatecast.workflows.rewriting import Column, format_of, write

_TARGET = "target"
#: A logger that was surer than this of a slate did not explore.
_SURE = 0.999
#: Prefix weights are used while they keep this share of the rows.
_HOLDS_UP = 0.1
_LOW_MEAN, _LOW_ESS = 0.5, 0.01


def _step(view: View) -> Floats:
    ratios = view.policy.log_prefix() - view.once("prefix", view.logger.log_prefix)
    return np.nan_to_num(np.exp(np.diff(ratios, axis=1, prepend=0)))


def _explored(view: View) -> Floats:
    logger = view.logger
    chances = logger.values if isinstance(logger, Stated) else np.exp(logger.log_slate())[:, None]
    return np.asarray(chances.min(axis=1) < _SURE, dtype=np.float64)


#: The ratio for each slot, given the slots above it as they were logged.
STEP = Term("step weight", _step, frozenset({Need.PREFIX}), per_item=True)
#: Whether the logger might have shown something else.
EXPLORED = Term("explored", _explored, personal=False)


def no_exploration(name: str, explored: int, requests: int) -> InputError:
    return InputError(
        f"{name} has no exploration to speak of: the logger might have shown something else in "
        f"{explored:,} of {requests:,} requests, so the log cannot say what other items would earn."
        "\nServe with some randomness, such as epsilon=0.05, and log its propensities."
    )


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

    def apply(self, uncapped: pl.Series) -> pl.Series:
        return uncapped.clip(upper_bound=self.cap) / self.mean


def weights(log: Data, policy: str | Spec = "uniform", **options: Any) -> Any:
    """The log with a `weight` column: capped, of mean 1, and toward `policy`.

    The keywords are the flags of `slatecast weights`: `cap`, `column`, `engine`, and those of
    `evaluate` that describe a log. Returns a Spark frame where Spark reads the log, and otherwise a
    Polars one: for a log that may not fit in memory, use `write_weights`.
    """
    with closing(_Job(log, policy, **options)) as job, reading(job.inputs.table.name):
        weighing = job.weigh()
        frame = job.added(weighing)
    for message in weighing.warnings:
        warnings.warn(message, stacklevel=2)
    return frame


def write_weights(
    log: Data, output: str | os.PathLike[str], policy: str | Spec = "uniform", **options: Any
) -> Weighing:
    """As `weights`, streamed to a CSV, TSV, Parquet or JSON Lines file.

    Where Spark reads the log it writes the output too, as a new folder of Parquet files.
    """
    with closing(_Job(log, policy, **options)) as job:
        if job.frame:
            from slatecast.engines.spark.columns import write_parquet

            weighing = job.weigh()
            write_parquet(job.added(weighing), output)
            return weighing
        format_of(output)
        given = paths_among(log, options.get("candidates"), options.get("rewards"))
        with writing(output, [*files(job.inputs), *given]) as draft:
            weighing = job.weigh()
            write(job.column, draft, id_columns(job.inputs), weighing.apply)
    return weighing


class _Job:
    def __init__(
        self,
        log: Data,
        policy: str | Spec,
        *,
        candidates: Data | None = None,
        rewards: Data | None = None,
        logger: str | Spec | None = None,
        propensities: str | None = None,
        cap: float | None = None,
        column: str = "weight",
        engine: str | None = None,
        progress: Progress | None = None,
        **roles: Any,
    ) -> None:
        self.options, self.policy, self.progress = LogOptions(**roles), policy, progress
        self.cap = None if cap is None else number(cap, "--cap", "above 0", lambda c: c > 0)
        if self.options.where is not None:
            raise InputError(
                "weights keeps every row, so it takes no where=.\nFilter the log first."
            )
        self.inputs = self.options.open(log, candidates, rewards, engine, needs_reward=False)
        self.logger, self.meaning = logger_of(self.inputs, self.options, logger, propensities)
        self.column = Column(column, self.inputs.table)
        #: The log, if Spark reads it. The weights then stay on the cluster too.
        self.frame = None
        if self.inputs.table.cluster:
            from slatecast.engines.spark.columns import pinned

            self.frame = pinned(self.inputs.table)

    def close(self) -> None:
        self.column.close()

    def weigh(self) -> Weighing:
        """Put the uncapped weights in the column, and settle how to cap and divide them."""
        inputs, policy = self.inputs, self.policy
        implied = str(policy) == "uniform" and not (inputs.candidates or "uniform" in inputs.table)
        if implied:
            target = implied_uniform(inputs, self.meaning)
        else:
            named = {_TARGET: policy} if isinstance(policy, Spec) else [policy]
            target, *others = resolve_policies(inputs, named, self.meaning).values()
            if others:
                raise InputError(f"--policy {policy!r} matches several columns. Name one.")
        setting = Setting(inputs, self.logger, target, inputs.roles.metrics[0])
        for weight in _sources(setting):
            question = Question(_TARGET, "weights", setting, self._caps(weight, setting))
            plan = Plan(inputs, self.logger, {_TARGET: target}, [question])
            weighing = self._weigh(plan, weight)
            if weighing.mean > _LOW_MEAN and weighing.effective_share > _HOLDS_UP:
                break
        return replace(weighing, implied=implied)

    def added(self, weighing: Weighing) -> Any:
        """The log with its weights, as a frame."""
        if self.frame:
            return self._values.beside(self.frame, self.column.name, weighing.cap, weighing.mean)
        return self.column.added(weighing.apply, id_columns(self.inputs)).collect()

    def _caps(self, w: Term, on: Setting) -> Choice:
        """NCIS at each cap."""

        def option(cap: float, cut: Term) -> Estimator:
            ncis = normalised(cut, logged(on.metric))
            return replace(ncis, weight=w, knob=("cap", cap), kept=cut)

        if self.cap is not None:
            return Choice((option(self.cap, capped(w, self.cap)),))
        return Choice(tuple(option(cap, gridded(w, cap)) for cap in CAPS), Rule.CAP)

    @np.errstate(all="ignore")
    def _weigh(self, plan: Plan, weight: Term) -> Weighing:
        inputs, question = self.inputs, plan.questions[0]
        kept_here = None if inputs.table.cluster else self.column
        keeping = _Keeping(**vars(plan), weight=weight, column=kept_here)
        with closing(inputs.open(self.progress)) as opened:
            tally = engines.run(opened, partial(Tally.of, keeping), "Weighing")
        plan.check(tally.profile)
        self.options.check_whole(inputs, tally.profile)
        jackknife = Jackknife(tally)
        if not jackknife.whole(EXPLORED):
            raise no_exploration(inputs.table.name, 0, tally.profile.requests)
        chosen = select(plan, question, jackknife)
        assert chosen.knob is not None
        cap, rows, spec = chosen.knob[1], tally.profile.items, question.setting.policy.spec
        if inputs.table.cluster:
            self._compute_on_spark(plan, weight)
        sums = (self._values if self.frame else self.column).sums(cap)
        mean, share = float(sums[0] / rows), float(sums[0] ** 2 / sums[1] / rows)
        if not 0 < mean < math.inf:
            raise InputError(
                f"{spec} would show none of what {inputs.table.name} holds, or its weights "
                "overflow.\nGive a --policy that is closer to the logger, or a finite --cap."
            )
        said = [*inputs.table.joined.notes().values()] if inputs.table.joined else []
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

    def _compute_on_spark(self, plan: Plan, weight: Term) -> None:
        from slatecast.engines.spark.columns import Values

        def compute(batch: Batch) -> Floats:
            view = View(batch, plan.logger, plan.policies, {})
            view.turn_to(_TARGET)
            return view[weight]

        self._values = Values(self.inputs.open(), compute)
        for origins, values in () if self.frame else self._values:
            self.column.put(origins, values)


@dataclass(kw_only=True)
class _Keeping(Plan):
    """Keeps each row's weight while the log is tallied, so that it is computed once."""

    weight: Term
    column: Column | None

    def terms(self, batch: Batch, profile: Profile) -> Iterator[tuple[str | None, Term, View]]:
        for owner, term, view in super().terms(batch, profile):
            yield owner, term, view
        yield None, EXPLORED, view
        if self.column:
            self.column.put_batch(batch, view[self.weight])


def _sources(on: Setting) -> list[Term]:
    """The weights to try in turn. The last is used if none holds up."""
    if on.metric.level is not Level.SUM:
        return [SLATE]
    if on.both_give(Gives.MARGINAL):
        return [SLOT]
    return [PREFIX, STEP] if on.both_give(Gives.PREFIX) else [SLATE]


def logger_of(
    inputs: Inputs, options: LogOptions, logger: str | Spec | None, propensities: str | None
) -> tuple[Policy, Meaning | None]:
    if inputs.weight:
        raise InputError(
            f"{inputs.table.name} was thinned unevenly (pdrop), which training cannot undo.\n"
            "Use a log that keeps every request, or the same share of each kind."
        )
    said = propensities or inputs.table.sources[0].meaning
    meaning = None if said is None else one_of(said, "--propensities", MEANINGS)
    return resolve_logger(inputs, logger, meaning, options.propensity), meaning


def id_columns(inputs: Inputs) -> set[str]:
    roles = inputs.roles
    ids = [roles.request, roles.item, roles.user]
    ids += [inputs.candidates.request, inputs.candidates.item] if inputs.candidates else []
    return {column for field in ids if field for column in field.columns}


def files(inputs: Inputs) -> list[str]:
    tables = [inputs.table, *([inputs.candidates.table] if inputs.candidates else [])]
    tables += [inputs.table.joined.table] if inputs.table.joined else []
    return [source.name for table in tables for source in table.sources]
