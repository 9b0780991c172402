"""From the options that describe a log to its tables and roles."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from slatecast.data.candidates import CandidateTable
from slatecast.data.event_columns import find_event_columns
from slatecast.data.expressions import parse_sql
from slatecast.data.fields import Field, Kind
from slatecast.data.inputs import Inputs
from slatecast.data.names import fold
from slatecast.data.passes import count
from slatecast.data.profile import Profile
from slatecast.data.readers.formats import Data, open_sources
from slatecast.data.rewards import Events
from slatecast.data.roles import (
    Level,
    Metric,
    Roles,
    default_names,
    find,
    find_metrics,
    find_request,
    is_none,
)
from slatecast.data.shapes import spread_lists
from slatecast.data.table import Table
from slatecast.engines.spark.reading import is_frame, spark_sources
from slatecast.engines.spark.session import session
from slatecast.errors import InputError, listed
from slatecast.specs import Spec, number, one_of

#: How many slates must repeat one reward on all their rows before that looks deliberate.
_SUSPICIOUS = 5
_ENGINES = {"local": False, "spark": True}
_SEARCHED = re.compile(r'array_contains\(\s*"?([^,"]+)', re.IGNORECASE)


@dataclass(frozen=True)
class LogOptions:
    """Each is the flag of the same name."""

    request: str | Sequence[str] | None = None
    slot: str | None = None
    item: str | None = None
    user: str | None = None
    propensity: str | None = None
    reward: str | Sequence[str] = ()
    slate_reward: str | Sequence[str] = ()
    decides: str | None = None
    combine: str | None = None
    reward_range: tuple[float, float] | None = None
    context: str | Sequence[str] = ()
    features: str | Sequence[str] = ()
    format: str | None = None
    where: str | None = None

    def __post_init__(self) -> None:
        for option in fields(self):
            value, many = getattr(self, option.name), "Sequence" in str(option.type)
            texts = value if many and isinstance(value, list | tuple) else [value]
            is_text = value is None or all(isinstance(text, str | Spec) for text in texts)
            if not is_text and option.name != "reward_range":
                raise InputError(
                    f"{option.name} takes text{', or a list of texts' * many}, such as a column's "
                    f"name or a SQL expression, not this {type(value).__name__}."
                )

    def open(
        self,
        log: Data,
        candidates: Data | None,
        rewards: Data | None = None,
        engine: str | None = "local",
        needs_reward: bool = True,
    ) -> Inputs:
        """Without an `engine`, it is Spark if any table is a Spark frame."""
        spark = _session(engine, [log, candidates, rewards])
        table = self._spread(self._table(log, "the log", spark, self.format))
        offered = None if candidates is None else self._candidates(candidates, spark)
        if spark:
            from slatecast.engines.spark.cluster import attach

            attach(spark, [table, *filter(None, [offered])])
        roles = self._roles(table, offered)
        events = None if rewards is None else self._table(rewards, "the rewards table", spark)
        metrics = self._metrics(table, events, roles, needs_reward)
        roles = replace(roles, metrics=self._deciding_first(metrics))
        spec = None
        if offered:
            spec, roles = CandidateTable.beside(offered, table, roles)
        context, features = several(self.context), several(self.features)
        return Inputs(table, roles, spec, context, features, self._where(table), _weight(table))

    @property
    def _request(self) -> str | None:
        return ",".join(several(self.request)) or None

    def _candidates(self, data: Data, spark: Any) -> Table:
        table = self._table(data, "the candidates table", spark)
        anchor = self._list(table, "item", self.item if str(self.item) in table else None)
        if not anchor:
            return table
        spread = spread_lists(table.sources, anchor, slot=False, request=False)
        return Table(spread, lists_spread=True)

    def _roles(self, table: Table, offered: Table | None) -> Roles:
        """All but the metrics, which may come from a table that is joined by these."""
        slot = find(table, "slot", self.slot)
        return Roles(
            request=find_request(table, self._request, slot),
            slot=slot,
            item=find(table, "item", self.item),
            user=find(table, "user", self.user),
            propensity=find(table, "propensity", self._logged_propensity(table, offered)),
            metrics=(),
        )

    def _metrics(
        self, table: Table, events: Table | None, roles: Roles, needs_reward: bool
    ) -> tuple[Metric, ...]:
        """It joins any events to the table."""
        rewards, slate_rewards = several(self.reward), several(self.slate_reward)
        combine = one_of(self.combine or "sum", "--combine", {"sum": Level.SUM, "any": Level.ANY})
        if events:
            columns, metrics = find_event_columns(
                events, table, roles, rewards, slate_rewards, combine, self._bounds()
            )
            table.joined = Events(events, table, columns)
            return metrics
        has_default = default_names(table, "reward") or default_names(table, "slate-reward")
        if not (needs_reward or rewards or slate_rewards or has_default):
            rewards = ["0.5"]  # 0 would be a click that never comes, which calls for a low cap
        return find_metrics(table, rewards, slate_rewards, combine, self._bounds())

    def _deciding_first(self, metrics: tuple[Metric, ...]) -> tuple[Metric, ...]:
        if self.decides is None:
            return metrics
        first = next((each for each in metrics if fold(each.name) == fold(self.decides)), None)
        if first is None:
            raise InputError(
                f"--decides {self.decides!r} is none of the rewards "
                f"({listed(each.name for each in metrics)}).\nName one of them."
            )
        others = (replace(each, bounds=None) for each in metrics if each is not first)
        return replace(first, bounds=metrics[0].bounds), *others

    def _table(self, data: Data, label: str, spark: Any, file_format: str | None = None) -> Table:
        named = self.request, self.slot, self.item, self.propensity, self.reward, self.slate_reward
        texts = [text for given in named for text in several(given)]
        names = texts + re.findall(r"[^\W\d]\w*", " ".join(texts))
        sources = spark_sources(data, label, file_format, spark)
        return Table(sources or open_sources(data, label, file_format, names))

    def _spread(self, table: Table) -> Table:
        """A log that has a row for each request, with lists, as a row for each item."""
        if not table.lists:
            return table
        rewards = several(self.reward)
        searched = {fold(c) for text in rewards for c in _SEARCHED.findall(text)}
        given = [("item", self.item), ("propensity", self.propensity), ("slot", self.slot)]
        given += [("reward", text) for text in rewards] or [("reward", None)]
        anchors = (self._list(table, role, text) for role, text in given)
        anchor = next((name for name in anchors if name and name not in searched), None)
        if anchor is None:
            return table
        slot = self.slot is None and not default_names(table, "slot")
        unnamed = self._request is None and not default_names(table, "request")
        if unnamed and table.sources[0].traced:
            raise InputError(
                f"{table.name} has lists but no request column, and Spark's rows have no order by "
                "which to number them.\nAdd a column of ids, or name one with --request."
            )
        return Table(
            spread_lists(table.sources, anchor, slot, unnamed, searched), lists_spread=True
        )

    @staticmethod
    def _list(table: Table, role: str, given: str | None) -> str | None:
        """The column of lists that plays this role, if one does."""
        names = default_names(table, role) if given is None else table.reads(given)
        return next((name for name in names if name in table.lists and not is_none(given)), None)

    def _where(self, table: Table) -> Field | None:
        if self.where is None:
            return None
        if self.where not in table and parse_sql(self.where) is None:
            raise InputError(
                f"--where {self.where!r} is not a SQL condition.\n"
                "Write one like \"market = 'de' AND day >= '2024-01-31'\"."
            )
        return table.field(self.where, Kind.CONDITION, "--where")

    def check_whole(self, inputs: Inputs, profile: Profile) -> None:
        """Refuse what only the whole log shows to be misread."""
        if inputs.table.joined:
            inputs.table.joined.check()
        if (offered := inputs.candidates) and offered.slot and profile.widest == 1:
            raise InputError(
                f"{offered.table.name}, column {offered.slot.text!r}: read as the slot, it leaves "
                "one candidate for each, so no policy has a choice.\nList every item that each "
                "slot could have shown. If the slate is a ranking, drop or rename this column."
            )
        for metric, spread in zip(inputs.roles.metrics, profile.rewards, strict=True):
            repeats = not spread.varies_within and spread.repeated >= _SUSPICIOUS
            if repeats and spread.low < spread.high and self.combine is None:
                raise InputError(
                    f"{inputs.table.name}, column {metric.name!r}: the reward differs between "
                    "requests but never within one, so it may be the slate's reward.\n"
                    "If it is, name it with --slate-reward. If each item earned it, "
                    "pass --combine sum."
                )

    def _logged_propensity(self, log: Table, offered: Table | None) -> str | None:
        """The named propensity may be a column of the candidates alone."""
        columns = log.reads(self.propensity) if self.propensity else ()
        if offered and any(name not in log and name in offered for name in columns):
            return "none"
        return self.propensity

    def _bounds(self) -> tuple[float, float] | None:
        if self.reward_range is None:
            return None
        given = self.reward_range if isinstance(self.reward_range, Iterable) else ()
        ends = [number(end, "--reward-range", "finite", math.isfinite) for end in given]
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise InputError("--reward-range takes LOW and HIGH, with LOW below HIGH.")
        return ends[0], ends[1]


def _session(engine: str | None, tables: Sequence[Data]) -> Any:
    """Spark's, if the job runs there."""
    frames = [data for data in tables if is_frame(data)]
    on_spark = bool(frames) if engine is None else one_of(engine, "--engine", _ENGINES)
    if not on_spark:
        return None
    return frames[0].sparkSession if frames else session()


def _weight(table: Table) -> Field | None:
    """The column of how many requests each stands for, if they differ."""
    if (column := table.sources[0].weight) is None:
        return None
    field = table.field(column, Kind.REWARD, "pdrop")
    weights = count(table, [field], lambda runs: dict.fromkeys(runs.rows[field.key].unique(), 1))
    return field if len(weights) > 1 else None


def several(given: str | Spec | Sequence[str | Spec] | None) -> list[str]:
    """One value or many, as a list of texts."""
    return [str(given)] if isinstance(given, str | Spec) else [str(each) for each in given or ()]
