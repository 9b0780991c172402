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
from slatecast.data.fields import Field
from slatecast.data.inputs import Inputs
from slatecast.data.log import Progress
from slatecast.data.profile import Profile
from slatecast.data.roles import Level, require
from slatecast.data.sources import Data, reading
from slatecast.data.table import Table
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
from slatecast.output import writing
from slatecast.policies.policy import Gives, Policy
from slatecast.policies.resolve import MEANINGS, resolve_logger, resolve_policies
from slatecast.policies.stated import Meaning, Stated, uniform, uniform_by_slot
from slatecast.specs import Spec, number, one_of
from slatecast.workflows.opening import LogOptions
from slatecast.workflows.rewriting import Column, format_of, write

_TARGET = "target"
#: A logger that was surer than this of a slate did not explore.
_SURE = 0.999
#: Prefix weights are used while they keep this share of the rows.
_HOLDS_UP = 0.1
_LOW_MEAN, _LOW_ESS = 0.5, 0.01
_DOUBLINGS = 1_024
#: Slots with higher numbers are counted as this one.
_LAST_SLOT = 1_000
#: Slots differ in their number of items if one is so many standard errors from them all.
_CLEARLY = 3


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


def weights(log: Data, policy: str | Spec = "uniform", **options: Any) -> pl.DataFrame:
    """The log with a `weight` column: capped, of mean 1, and toward `policy`.

    The keywords are the flags of `slatecast weights`: `cap`, `column`, and those of `evaluate`
    that describe a log. For a log that may not fit in memory, use `write_weights`.
    """
    with closing(_Job(log, policy, **options)) as job, reading(job.inputs.table.name):
        weighing = job.weigh()
        frame = job.column.added(weighing.apply, id_columns(job.inputs)).collect()
    for message in weighing.warnings:
        warnings.warn(message, stacklevel=2)
    return frame


def write_weights(
    log: Data, output: str | os.PathLike[str], policy: str | Spec = "uniform", **options: Any
) -> Weighing:
    """As `weights`, streamed to a CSV, TSV, Parquet or JSON Lines file."""
    format_of(output)
    with closing(_Job(log, policy, **options)) as job, writing(output, files(job.inputs)) as draft:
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
        progress: Progress | None = None,
        **roles: Any,
    ) -> None:
        self.options, self.policy, self.progress = LogOptions(**roles), policy, progress
        self.cap = None if cap is None else number(cap, "--cap", "above 0", lambda c: c > 0)
        if self.options.where is not None:
            raise InputError(
                "weights keeps every row, so it takes no where=.\nFilter the log first."
            )
        self.inputs = self.options.open(log, candidates, rewards)
        self.logger, self.meaning = logger_of(self.inputs, self.options, logger, propensities)
        self.column = Column(column, self.inputs.table)

    def close(self) -> None:
        self.column.close()

    def weigh(self) -> Weighing:
        """Put the uncapped weights in the column, and settle how to cap and divide them."""
        inputs, policy = self.inputs, self.policy
        implied = str(policy) == "uniform" and not (inputs.candidates or "uniform" in inputs.table)
        if implied:
            target = _implied_uniform(inputs, self.meaning)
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
        keeping = _Keeping(**vars(plan), weight=weight, column=self.column)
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
        sums = np.zeros(2)
        for values in self.column.windows():
            sums += (kept := np.minimum(values, cap)).sum(), kept @ kept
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


@dataclass(kw_only=True)
class _Keeping(Plan):
    """Keeps each row's weight while the log is tallied, so that it is computed once."""

    weight: Term
    column: Column

    def terms(self, batch: Batch, profile: Profile) -> Iterator[tuple[str | None, Term, View]]:
        for owner, term, view in super().terms(batch, profile):
            yield owner, term, view
        yield None, EXPLORED, view
        self.column.put_batch(batch, view[self.weight])


def _sources(on: Setting) -> list[Term]:
    """The weights to try in turn. The last is used if none holds up."""
    if on.metric.level is not Level.SUM:
        return [SLATE]
    if on.both_give(Gives.MARGINAL):
        return [SLOT]
    return [PREFIX, STEP] if on.both_give(Gives.PREFIX) else [SLATE]


def _implied_uniform(inputs: Inputs, meaning: Meaning | None) -> Policy:
    """Uniform over as many items as the propensities imply: in each slot, if the slots differ."""
    slot, field = inputs.roles.slot, require(inputs.table, "propensity", inputs.roles.propensity)
    # A CSV file is parsed in full only to check its rows, which the next pass does anyway.
    unchecked = Table(
        [
            replace(source, separator=None, stream=None) if source.separator else source
            for source in inputs.table.sources
        ]
    )
    try:
        bins = _inverses(unchecked, field, slot)
    except InputError:  # a blank line, or a fault to describe in full
        bins = _inverses(inputs.table, field, slot)
    if meaning in (Meaning.CONDITIONAL, Meaning.PREFIX, Meaning.JOINT):
        items, _ = _items(bins[min(bins)])
        if meaning is Meaning.JOINT:  # it counted slates
            items = items ** (1 / len(bins)) + (len(bins) - 1) / 2
        return uniform(max(round(items), len(bins)), meaning)
    pooled, _ = _items(np.sum(list(bins.values()), axis=0))
    own = {place: _items(each) for place, each in bins.items()}
    if all(abs(items - round(pooled)) < _CLEARLY * error + 0.5 for items, error in own.values()):
        return uniform(round(pooled), meaning)
    return uniform_by_slot({place: round(items) for place, (items, _) in own.items()}, meaning)


def _items(bins: Floats) -> tuple[float, float]:
    """The mean of 1 / propensity, which is unbiased for the number of items, and its error.

    Terms are cut at √n times the answer, so that one absurd propensity cannot decide it.
    """
    counts, sums = bins[:, bins[0] > 0]
    rows, items = counts.sum(), 1.0
    for _ in range(200):
        cut = np.minimum(sums / counts, items * max(math.sqrt(rows), 10))
        items, before = float(counts @ cut / rows), items
        if items == before:
            break
    return items, float(np.hypot.reduce(np.sqrt(counts) * np.abs(cut - items)) / rows)


def _inverses(table: Table, propensity: Field, slot: Field | None) -> dict[int, Floats]:
    """For each slot, the count and the sum of 1 / propensity in each doubling."""
    bins = np.zeros((2, (_LAST_SLOT + 1) * _DOUBLINGS))
    used = 0
    for rows in table.chunks([propensity, *([slot] if slot else [])]):
        inverse = 1 / rows[propensity.key].to_numpy().clip(1e-290, 1)
        cells = (inverse.view(np.int64) >> 52) - 1_023
        if slot:
            cells += rows[slot.key].to_numpy().clip(max=_LAST_SLOT).astype(np.int64) * _DOUBLINGS
        counts = np.bincount(cells)
        bins[:, : len(counts)] += counts, np.bincount(cells, inverse)
        used = max(used, len(counts))
    slots = bins.reshape(2, -1, _DOUBLINGS)[:, : used // _DOUBLINGS + 1].swapaxes(0, 1)
    return {place: each for place, each in enumerate(slots) if each.any()}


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
