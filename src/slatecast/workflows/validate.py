"""Did the offline order agree with the A/B tests?"""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import polars as pl

from slatecast.data.columns.table import ORIGIN, Table
from slatecast.data.fields import Kind
from slatecast.data.readers.formats import open_sources
from slatecast.errors import InputError, listed
from slatecast.inference.agreement import Agreement, agreement
from slatecast.options import Data, ValidateOptions, keywords
from slatecast.policies.resolve import MOST_POLICIES
from slatecast.version import __version__
from slatecast.workflows.document import SCHEMA, Document, json_kind
from slatecast.workflows.result import Result

#: The name under which an online table may list the logger.
PRODUCTION = "production"

_Values = dict[str, float | None]


@dataclass(frozen=True)
class Validation(Document):
    KIND = json_kind("a Slatecast validation", "online")
    _LAYOUT = "validation_page"

    #: One for each estimator. The first is the one that decided.
    estimators: list[Agreement]
    online: dict[str, float]
    #: Policies that only one side has, and that are left out of the comparison.
    offline_only: list[str]
    online_only: list[str]
    level: float
    inputs: list[str]
    version: str = __version__

    @property
    def kendall_tau(self) -> float | None:
        return self.estimators[0].kendall_tau

    @property
    def best(self) -> Agreement:
        """The estimator with the highest τ, and then the least regret."""
        return max(
            self.estimators,
            key=lambda each: (-2 if each.kendall_tau is None else each.kendall_tau, -each.regret),
        )

    def to_dict(self) -> dict[str, Any]:
        first = asdict(self.estimators[0])
        return {"schema": SCHEMA, **first, "best_estimator": self.best.estimator, **asdict(self)}


@keywords(ValidateOptions)
def validate(options: ValidateOptions) -> Validation:
    """Compare the offline and online orders of the policies that both have.

    Each is a table with the columns `policy` and `value`, or a mapping from policy to value.
    Either may be a result, or its file. Each estimator of an offline result is compared, and the
    first of an online one counts.
    """
    level, inputs = options.level, list[str]()
    by_estimator, logged = _side(options.offline, "offline", inputs)
    first, *_ = _side(options.online, "online", inputs)[0].values()
    earned = {policy: value for policy, value in first.items() if value is not None}
    if PRODUCTION in earned:
        by_estimator = {name: logged | values for name, values in by_estimator.items()}
    estimated = next(iter(by_estimator.values()), {})
    both = {policy: value for policy, value in earned.items() if policy in estimated}
    if len(both) < 2:
        raise InputError(
            f"An order needs two policies, and the two sides share {len(both)}.\n"
            f"Offline has {listed(estimated)}; online has {listed(earned)}. Name them alike."
        )
    validation = Validation(
        estimators=[agreement(name, values, both, level) for name, values in by_estimator.items()],
        online=both,
        offline_only=sorted(estimated.keys() - both.keys()),
        online_only=sorted(earned.keys() - both.keys()),
        level=level,
        inputs=inputs,
    )
    validation.publish(options.json, options.report)
    return validation


def _side(given: Result | Data, name: str, inputs: list[str]) -> tuple[dict[str, _Values], _Values]:
    """The policies' values by estimator, and production's if a result has it."""
    if isinstance(given, str | os.PathLike) and _is_result(Path(given)):
        inputs.append(os.fspath(given))
        given = Result.load(given)
    if not isinstance(given, Result):
        return {name: dict(_values(given, f"the {name} table", inputs))}, {}
    by_estimator: dict[str, _Values] = {}
    for each in given.estimates:
        if each.metric == given.metrics[0].name:
            by_estimator.setdefault(each.estimator, {})[each.policy] = each.value
    return by_estimator, {PRODUCTION: given.logged.value}


def _is_result(path: Path) -> bool:
    """A table may end in .json too. One that cannot be read is left to the readers to explain."""
    with suppress(OSError):
        return path.suffix.lower() == ".json" and b'"schema"' in path.read_bytes()
    return False


def _values(data: Data, label: str, inputs: list[str]) -> dict[str, float]:
    """Adds the files that it reads to `inputs`."""
    if isinstance(data, Mapping) and set(data) != {"policy", "value"}:
        values = pl.Series(list(data.values()), strict=False)
        data = pl.DataFrame({"policy": list(map(str, data)), "value": values})
    table = Table(open_sources(data, label))
    inputs += table.files
    for column in ("policy", "value"):
        if column not in table:
            table.missing(
                f"no column {column!r}. Call the policies' names 'policy', and what each earned "
                "'value', where higher is better."
            )
    policy = table.field("policy", Kind.ID, "validate")
    value = table.field("value", Kind.NUMBER, "validate")
    found: dict[str, float] = {}
    for chunk in table.chunks([policy, value]):
        for name, number, origin in chunk.select(policy.key, value.key, ORIGIN).iter_rows():
            if str(name) in found:
                table.reject(origin, policy, "this policy is listed twice", "Keep one value.")
            if len(found) > MOST_POLICIES:
                raise InputError(f"{table.name} lists more than {MOST_POLICIES:,} policies.")
            found[str(name)] = number
    return found
