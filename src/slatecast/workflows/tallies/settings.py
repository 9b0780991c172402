"""What a tally answers: enough to plan its questions again without the log, and to compare."""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, NotRequired, TypedDict

from slatecast.data.batch import Batch
from slatecast.data.candidates import CandidateTable
from slatecast.data.columns.expressions import parse_sql
from slatecast.data.columns.table import Table
from slatecast.data.fields import Field
from slatecast.data.inputs import Inputs
from slatecast.data.roles import Roles
from slatecast.errors import InputError
from slatecast.estimators.plan import Plan
from slatecast.inference.guardrails import Guardrail, resolve_guardrails
from slatecast.models.learner import KeptModel
from slatecast.options import EvaluateOptions, Scope, several
from slatecast.policies.baselines import Baseline
from slatecast.policies.policy import Gives, Policy
from slatecast.urls import redacted
from slatecast.workflows.pipeline import Evaluation, id_columns
from slatecast.workflows.tallies.ids import without_ids

_MOST_NAMED = 5
_LISTS = re.compile(r"""\blists\(\s*('[^']*'|"[^"]*"|[^()]*)\s*\)""")


@dataclass(frozen=True)
class PolicyDescription:
    """A policy, without the means to compute it."""

    spec: str
    gives: list[str]
    source: str
    unexplained: bool

    @classmethod
    def of(cls, policy: Policy) -> "PolicyDescription":
        gives = sorted(each.name.lower() for each in policy.gives)
        return cls(redacted(policy.spec), gives, policy.source, policy.unexplained)

    @property
    def policy(self) -> Policy:
        gives = frozenset(Gives[name.upper()] for name in self.gives)
        return Policy(self.spec, gives, _never, self.source, self.unexplained)


class CandidateKeys(TypedDict):
    request: Field | None
    query: NotRequired[Field | None]
    slot: Field | None
    item: Field


@dataclass(frozen=True)
class CandidateColumns:
    columns: list[str]
    keys: CandidateKeys


@dataclass(frozen=True)
class Settings:
    #: The names of the log's columns.
    columns: list[str]
    roles: Roles
    candidates: CandidateColumns | None
    #: What the models read.
    context: list[Field]
    features: list[Field]
    logger: PolicyDescription
    policies: dict[str, PolicyDescription]
    #: As the result records them.
    options: dict[str, Any]
    #: By candidate: its baseline's name, that policy, and whether it is production's own score.
    baselines: dict[str, tuple[str, PolicyDescription, bool]] = field(default_factory=dict)

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Settings":
        plan, inputs, describe = evaluation.plan, evaluation.plan.inputs, PolicyDescription.of
        candidates = None
        if spec := inputs.candidates:
            keys = CandidateKeys(
                request=spec.request, query=spec.query, slot=spec.slot, item=spec.item
            )
            candidates = CandidateColumns([*spec.table.columns.values()], keys)
        return cls(
            [*inputs.table.columns.values()],
            inputs.roles,
            candidates,
            # Both are resolved only if a model asks for them.
            inputs.context or [],
            inputs.features or [],
            describe(plan.logger),
            {name: describe(policy) for name, policy in plan.policies.items()},
            json.loads(json.dumps(evaluation.recorded, default=str)),
            {of: (b.name, describe(b.policy), b.is_greedy) for of, b in plan.baselines.items()},
        )

    @property
    def guardrails(self) -> dict[str, Guardrail]:
        return resolve_guardrails(self.options["guardrails"], self.roles.reported)

    def plan(self, models: dict[str, KeptModel]) -> Plan:
        """One that can conclude from a tally, but cannot make one."""
        options, offered = self.options, None
        if self.candidates:
            table = Table((), header=("The candidates", self.candidates.columns))
            offered = CandidateTable(table, **self.candidates.keys)
        inputs = Inputs(
            Table((), header=("These logs taken together", self.columns)),
            self.roles,
            offered,
            feature_patterns=several(options["features"]),
            context=self.context,
            features=self.features,
        )
        return Plan.of(
            inputs,
            self.logger.policy,
            {name: each.policy for name, each in self.policies.items()},
            options["estimators"],
            [inputs.group(column, "--by") for column in options["by"]],
            options["by_slot"],
            {of: Baseline(name, p.policy, own) for of, (name, p, own) in self.baselines.items()},
            models,
            options.get("position_bias"),
        )

    def with_options(self, **changes: object) -> "Settings":
        changed = replace(self, options=self.options | changes)
        rules = {metric: str(rule) for metric, rule in changed.guardrails.items()}
        where = without_ids(changed.options["where"], id_columns(self.roles))
        return replace(self, options=changed.options | {"guardrails": rules, "where": where})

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
        if set(flags) <= EvaluateOptions.by_flag({}, Scope.VERDICT).keys():
            remedy = f"Give them alike, or set them anew with `slatecast merge {flags[0]} …`."
        raise InputError(
            "\n".join([f"The settings of {ours} and {theirs} differ:", *lines, remedy])
        )

    def _by_flag(self) -> dict[str, object]:
        """As resolved, so that naming a default makes no difference."""
        roles, options = self.roles, self.options
        metrics = (f"{metric.name} ({metric.level})" for metric in roles.metrics)
        keys = self.candidates.keys.values() if self.candidates else ()
        named = (key for key in keys if isinstance(key, Field))
        return EvaluateOptions.by_flag(options, Scope.SUMS, Scope.VERDICT) | {
            "--policy": None,
            "--sequential": None,  # several logs imply it
            **{f"--policy {name}": each.spec for name, each in self.policies.items()},
            "--logger": self.logger.spec,
            "--estimator": ", ".join(options["estimators"]),
            "--candidates": self.candidates and "keyed by " + ", ".join(map(_column, named)),
            "--request": _column(roles.request),
            "--slot": _column(roles.slot),
            "--user": _column(roles.user),
            "--reward": ", ".join(metrics),
            "--reward-range": roles.metrics[0].bounds,
            **{
                f"--{name}": ", ".join(sorted(several(options[name])))
                for name in ("context", "features", "by")
            },
            "--by-slot": options["by_slot"] and "given",
            "--seed": str(options["seed"]),
            "--guardrail": ", ".join(f"{name}={rule}" for name, rule in self.guardrails.items()),
        }


def _compared(flag: str, settings: dict[str, object]) -> object:
    value = settings.get(flag)
    if flag == "--guardrail":  # format 1 wrote this rule where none was given
        return str(value).replace("=higher(margin=0)", "=none")
    if flag.startswith(("--policy", "--logger", "--baseline")):  # each log may have its own lists
        return _LISTS.sub("lists", str(value))
    if flag != "--where" or value is None:
        return value
    # A condition may pick the day, but not another column.
    condition = parse_sql(str(value))
    columns = [value] if condition is None else condition.columns
    return re.sub(r"\d+", "0", str(value)), columns


def _column(field: Field | None) -> str:
    return ",".join(field.columns) if field else ""


def _never(batch: Batch) -> NoReturn:
    raise AssertionError("a described policy has no log to read")
