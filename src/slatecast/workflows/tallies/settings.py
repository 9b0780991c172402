"""What a tally answers: enough to plan its questions again without the log, and to compare."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
import polars as pl

from slatecast.data.batch import Batch
from slatecast.data.candidates import CandidateTable
from slatecast.data.columns.expressions import parse_sql
from slatecast.data.columns.table import Table
from slatecast.data.fields import Field
from slatecast.data.inputs import Inputs
from slatecast.data.readers.source import scanned
from slatecast.data.roles import Roles
from slatecast.errors import InputError
from slatecast.estimators.plan import Plan
from slatecast.inference.guardrails import Guardrail, Guardrails, resolve_guardrails
from slatecast.models.reusing import Reusing
from slatecast.options import EvaluateOptions, Scope
from slatecast.policies.baselines import Baseline
from slatecast.policies.policy import Gives, Policy
from slatecast.specs import Spec
from slatecast.urls import redacted
from slatecast.workflows.evaluation import Evaluation

#: Those that only say how to read the sums.
_READINGS = "--level", "--per", "--guardrail"
_MOST_NAMED = 5


@dataclass(frozen=True)
class Described:
    """A policy, without the means to compute it."""

    spec: str
    gives: frozenset[Gives]
    source: str
    unexplained: bool

    @classmethod
    def of(cls, policy: Policy) -> "Described":
        return cls(policy.spec, policy.gives, policy.source, policy.unexplained)

    @property
    def policy(self) -> Policy:
        return Policy(self.spec, self.gives, _never, self.source, self.unexplained)


@dataclass(frozen=True)
class Offered:
    """The candidates table's column names, and its request, slot and item."""

    columns: list[str]
    keys: tuple[Field | None, Field | None, Field]


@dataclass(frozen=True)
class Settings:
    #: The names of the log's columns.
    columns: list[str]
    roles: Roles
    offered: Offered | None
    #: What the models read.
    context: list[Field]
    features: list[Field]
    logger: Described
    policies: dict[str, Described]
    estimators: list[str | Spec]
    segments: list[Field]
    guardrails: dict[str, Guardrail]
    seed: int
    #: As the result records them.
    options: dict[str, Any]
    #: By candidate: its baseline's name, that policy, and whether it is production's own score.
    baselines: dict[str, tuple[str, Described, bool]] = field(default_factory=dict)

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Settings":
        plan, inputs = evaluation.plan, evaluation.plan.inputs
        offered, logger = None, Described.of(plan.logger)
        if isinstance(given := evaluation.options.logger, Spec):
            logger = replace(logger, spec=_written(given))
        if spec := inputs.candidates:
            offered = Offered([*spec.table.columns.values()], (spec.request, spec.slot, spec.item))
        return cls(
            [*inputs.table.columns.values()],
            inputs.roles,
            offered,
            # Both are resolved only if a model asks for them.
            vars(inputs).get("context", []),
            vars(inputs).get("features", []),
            logger,
            {name: Described.of(policy) for name, policy in plan.policies.items()},
            [_plain(spec) for spec in evaluation.options.estimator_specs],
            [*plan.segments],
            evaluation.guardrails,
            evaluation.options.seed,
            json.loads(json.dumps(evaluation.recorded, default=str)),
            {of: (b.name, Described.of(b.policy), b.is_greedy) for of, b in plan.baselines.items()},
        )

    def reusing(self, inputs: Inputs, models: Mapping[str, Any]) -> Inputs:
        known: dict[str, Any] = {"known_context": self.context, "known_features": self.features}
        return Reusing(**vars(inputs), models=models, **known)

    def plan(self, models: Mapping[str, Any]) -> Plan:
        """One that can conclude from a tally, but cannot make one."""
        table = self.offered
        offered = CandidateTable(_Gone(table.columns), *table.keys) if table else None
        patterns = self.options["features"]
        inputs = Inputs(_Gone(self.columns), self.roles, offered, feature_patterns=patterns or ())
        return Plan.of(
            self.reusing(inputs, models),
            self.logger.policy,
            {name: each.policy for name, each in self.policies.items()},
            self.estimators,
            self.segments,
            self.options["by_slot"],
            {
                of: Baseline(name, p.policy, greedy)
                for of, (name, p, greedy) in self.baselines.items()
            },
        )

    def read_as(self, guardrails: Guardrails | None, **options: object) -> "Settings":
        """With those of the settings that leave the sums alone, where they are not None."""
        metrics, rules = [metric.name for metric in self.roles.metrics], self.guardrails
        if guardrails is not None:
            rules = resolve_guardrails(guardrails, metrics)
        given = {name: value for name, value in options.items() if value is not None}
        given["guardrails"] = {metric: str(rule) for metric, rule in rules.items()}
        return replace(self, guardrails=rules, options=self.options | given)

    def check_same(self, other: "Settings", ours: str, theirs: str) -> None:
        """`ours` and `theirs` name the two in the error."""
        a, b = self._by_flag(), other._by_flag()
        flags = [flag for flag in a | b if _compared(flag, a) != _compared(flag, b)]
        if not flags:
            return
        lines = [
            f"  {flag}: {a.get(flag) or 'none'} in {ours}, but {b.get(flag) or 'none'} in {theirs}"
            for flag in flags[:_MOST_NAMED]
        ]
        lines += [f"  and {len(flags) - _MOST_NAMED} more"] * (len(flags) > _MOST_NAMED)
        remedy = "Give every log the same settings, or start a new tally for the new ones."
        if set(flags) <= set(_READINGS):
            remedy = f"Give them alike, or set them anew with `slatecast merge {flags[0]} …`."
        raise InputError(
            "\n".join([f"The settings of {ours} and {theirs} differ:", *lines, remedy])
        )

    def _by_flag(self) -> dict[str, object]:
        """As resolved, so that naming a default makes no difference."""
        roles, options, offered = self.roles, self.options, self.offered
        metrics = (f"{metric.name} ({metric.level})" for metric in roles.metrics)
        keys = offered.keys if offered else ()
        recorded = EvaluateOptions.by_flag(options, Scope.SUMS, Scope.VERDICT)
        return recorded | {
            "--policy": None,
            "--sequential": None,
            **{f"--policy {name}": each.spec for name, each in self.policies.items()},
            "--logger": self.logger.spec,
            "--estimator": ", ".join(map(_written, self.estimators)),
            "--candidates": keys and "keyed by " + ", ".join(map(_column, filter(None, keys))),
            "--request": _column(roles.request),
            "--slot": _column(roles.slot),
            "--user": _column(roles.user),
            "--reward": ", ".join(metrics),
            "--reward-range": roles.metrics[0].bounds,
            "--context": _patterns(options["context"]),
            "--features": _patterns(options["features"]),
            "--by": ", ".join(sorted(column.text for column in self.segments)),
            "--by-slot": options["by_slot"] and "given",
            "--seed": str(self.seed),
            "--guardrail": ", ".join(f"{name}={rule}" for name, rule in self.guardrails.items()),
        }


class _Gone(Table):
    """Stands in for a table of which only the column names are left."""

    def __init__(self, columns: list[str]) -> None:
        nothing = pl.LazyFrame(schema=dict.fromkeys(columns, pl.String))
        super().__init__([scanned("The tallied log", nothing)])

    def reject(self, origin: int, field: Field | None, problem: str, remedy: str) -> NoReturn:
        raise InputError(f"In these logs taken together, {problem}.\n{remedy}")


def objects(given: object) -> Iterator[object]:
    """The functions and models in some specs."""
    if isinstance(given, Spec):
        given = [given.args, given.options]
    if isinstance(given, Mapping | list | tuple):
        for each in given.values() if isinstance(given, Mapping) else given:
            yield from objects(each)
    elif callable(given) or hasattr(given, "fit"):
        yield given


def _plain(value: Any) -> Any:
    """A spec, with its arguments as plain data."""
    if isinstance(value, Spec):
        options = {key: _plain(each) for key, each in value.options.items()}
        return Spec(value.name, _plain(value.args), options)
    if isinstance(value, list | tuple | np.ndarray):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    return value if value is None or isinstance(value, int | float) else redacted(str(value))


def _written(value: object) -> str:
    """In full, where a spec's own text abridges a list or another spec."""
    if isinstance(value, Spec):
        options = {key: _written(each) for key, each in value.options.items()}
        return str(Spec(value.name, tuple(map(_written, value.args)), options))
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_written, value))})"
    return str(value)


def _compared(flag: str, settings: Mapping[str, object]) -> object:
    value = settings.get(flag)
    if flag != "--where" or value is None:
        return value
    # A condition may pick the day, but not another column.
    condition = parse_sql(str(value))
    columns = [value] if condition is None else condition.meta.root_names()
    return re.sub(r"\d+", "0", str(value)), columns


def _column(field: Field | None) -> str:
    return ",".join(field.columns) if field else ""


def _patterns(given: str | list[str] | None) -> str:
    return given if isinstance(given, str) else ", ".join(sorted(given or ()))


def _never(batch: Batch) -> NoReturn:
    raise AssertionError("a described policy has no log to read")
