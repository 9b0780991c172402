"""The result of an evaluation, and its JSON form."""

import json
import os
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import polars as pl

from slatecast.codec import convert
from slatecast.errors import InputError, worded
from slatecast.inference.decision import Decision
from slatecast.inference.evidence import Verdict
from slatecast.workflows.document import SCHEMA, Document, json_kind

_REMEDY = "Write one with `slatecast evaluate --json FILE`."


@dataclass(frozen=True)
class Interval:
    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Estimate:
    policy: str
    metric: str
    #: The spec as it was given.
    estimator: str
    #: What was computed, with any choices that the log settled.
    method: str
    value: float | None
    low: float | None
    high: float | None
    #: The value less production's.
    lift: float | None
    lift_low: float | None
    lift_high: float | None
    ess: float | None
    mean_weight: float | None
    #: The share of all weight on the heaviest 1% of requests. None for a part of the log.
    tail_weight: float | None
    #: The share of the policy that the sample seems not to have seen, from the mean weight.
    missing_weight: float | None
    #: The share of the policy that the logger can never show, where both are known in full.
    no_overlap: float | None
    #: By a click model: the share of its exposure that goes to items never shown for their query.
    never_shown: float | None = None


@dataclass(frozen=True)
class Difference:
    """One policy's value less another's, by the deciding metric and estimator."""

    policy: str
    other: str
    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class BaselineComparison:
    """A candidate's value less its baseline's, by the deciding metric and estimator."""

    policy: str
    baseline: str
    value: float | None
    low: float | None
    high: float | None
    verdict: Verdict
    baseline_value: float | None
    #: The baseline's own lift, where it is the `top` of the score around which production explores.
    from_exploring_less: float | None


@dataclass(frozen=True)
class Sensitivity:
    """The least effect of an unlogged signal on a policy's reward that overturns its verdict."""

    policy: str
    verdict: Verdict
    #: In the unit of the values, and as a ratio. None where rewards can be negative.
    shift: float
    factor: float | None


@dataclass(frozen=True)
class Segment:
    column: str
    #: The column's value, as text. A blank is "".
    label: str
    requests: int
    #: What production earned, by metric.
    logged: dict[str, Interval]
    estimates: list[Estimate]


@dataclass(frozen=True)
class Slot:
    #: As the log numbers it.
    slot: int
    #: How many have this slot. Values are means over these.
    requests: int
    logged: Interval
    estimates: list[Estimate]


@dataclass(frozen=True)
class WeightHistogram:
    """A histogram of the magnitudes of the weights, before any cap."""

    policy: str
    estimator: str
    #: Each bin's lower edge, which is half the next one's. A first edge of 0 stands for 2⁻¹⁰.
    edges: list[float]
    #: Each bin's share of the requests, and of the weight.
    requests: list[float]
    weight: list[float]


@dataclass(frozen=True)
class Point:
    at: float
    #: The policy's place among the candidates, from 1, with all of them at this setting.
    rank: int | None
    estimate: Estimate


@dataclass(frozen=True)
class KnobPath:
    """An estimator at each value of a setting that was chosen from the log."""

    policy: str
    metric: str
    estimator: str
    #: The setting's name, such as "cap".
    knob: str
    chosen: float
    points: list[Point]


@dataclass(frozen=True)
class ExhibitTable:
    """A table that an estimator shows of itself."""

    policy: str
    metric: str
    estimator: str
    kind: str
    rows: list[dict[str, Any]]


@dataclass(frozen=True)
class Caveat:
    code: str
    policy: str | None
    estimator: str | None
    message: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", worded(self.message))


@dataclass(frozen=True)
class MetricSummary:
    name: str
    logged: Interval
    reward_range: list[float]
    #: "declared", "binary" or "observed".
    range_source: str
    #: The unit of its values. Where this is null, it is the option `per`.
    per: str | None = None


@dataclass(frozen=True)
class ABTest:
    """The size of a test of the winner against production, two-sided at the result's level."""

    policy: str
    #: The chance that it confirms the winner, if rewards vary in both arms as they do in the log.
    power: float
    #: If the lift is as estimated.
    requests_per_arm: int
    #: If the lift is at the low end of its interval. The best of several tends to be overestimated.
    requests_per_arm_at_low: int


@dataclass(frozen=True, repr=False)
class Result(Document):
    KIND = json_kind("a Slatecast result", "estimates")
    _LAYOUT = "evaluation"

    requests: int
    items: int
    #: What production earned on the first metric.
    logged: Interval
    estimates: list[Estimate]
    decision: Decision
    differences: list[Difference]
    warnings: list[Caveat]
    metrics: list[MetricSummary]
    segments: list[Segment]
    slots: list[Slot]
    paths: list[KnobPath]
    weights: list[WeightHistogram]
    exhibits: list[ExhibitTable]
    inputs: dict[str, Any]
    options: dict[str, Any]
    seed: int
    version: str
    baseline: list[BaselineComparison] = field(default_factory=list)
    #: In place of `slots`, for pages of shelves. Each `slot` is a shelf.
    shelves: list[Slot] = field(default_factory=list)
    #: Under an estimated logger, for each verdict of better or worse.
    sensitivity: list[Sensitivity] = field(default_factory=list)
    #: What would confirm the winner. Null if there is none.
    ab_test: ABTest | None = None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Result":
        """Read what `save` or `--json` wrote. Raises `InputError` for anything else."""
        name = repr(os.fspath(path))
        try:
            saved = json.loads(Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error.strerror or error}.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not JSON, or is cut short: {error}.\n{_REMEDY}") from None
        return cls.from_dict(saved, name)

    @classmethod
    def from_dict(cls, saved: object, name: str = "The dictionary") -> "Result":
        """The inverse of `to_dict`. `name` is for messages."""
        if not isinstance(saved, dict) or "schema" not in saved:
            raise InputError(f"{name} is not a Slatecast result: it has no schema.\n{_REMEDY}")
        if saved["schema"] != SCHEMA:
            raise InputError(
                f"{name} has schema {repr(saved['schema'])[:40]}, and this version reads {SCHEMA}."
                "\nUpgrade Slatecast, or evaluate the log again."
            )
        try:
            return convert(json.loads(json.dumps(saved, allow_nan=False)), cls)
        except (ValueError, TypeError) as error:
            raise InputError(f"{name} is a damaged result: {error}.\n{_REMEDY}") from None

    @property
    def table(self) -> pl.DataFrame:
        """The estimates, one a row."""
        schema = {f.name: pl.String if f.type is str else pl.Float64 for f in fields(Estimate)}
        return pl.DataFrame([asdict(estimate) for estimate in self.estimates], schema=schema)

    def resting_on(self, *files: str | os.PathLike[str]) -> "Result":
        """The same, with more files that saving it must never replace."""
        more = [name for file in files if (name := os.fspath(file)) not in self._files_read()]
        return replace(self, inputs=self.inputs | {"other_files": [*self._other_files, *more]})

    @property
    def _other_files(self) -> list[str]:
        return list(self.inputs.get("other_files", ()))

    def _files_read(self) -> list[str]:
        return [*self.inputs["log"], *self.inputs["candidates"], *self._other_files]

    def __repr__(self) -> str:
        return f"{self.decision.summary}\n{self.table}"
