"""From the options that describe a log to its tables and roles."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from slatecast.data.candidates import CandidateTable
from slatecast.data.columns.expressions import parse_sql
from slatecast.data.columns.table import Table
from slatecast.data.fields import Field, Kind
from slatecast.data.inputs import Inputs
from slatecast.data.names import fold
from slatecast.data.profile import Profile
from slatecast.data.readers.formats import open_sources
from slatecast.data.rewards.event_columns import EventColumns, find_event_columns
from slatecast.data.rewards.events import Events
from slatecast.data.roles import (
    Level,
    Metric,
    Roles,
    default_names,
    find,
    find_beside,
    find_metrics,
    find_request,
    is_none,
    require,
)
from slatecast.data.shapes import spread_lists
from slatecast.engines.spark.reading import is_frame, spark_sources
from slatecast.engines.spark.session import session
from slatecast.errors import InputError, listed
from slatecast.options import UNITS, Data, EvaluateOptions, LogOptions, several

#: How many slates must repeat one reward on all their rows before that looks deliberate.
_SUSPICIOUS = 5
_SEARCHED = re.compile(r'array_contains\(\s*"?([^,"]+)', re.IGNORECASE)


def open_inputs(options: LogOptions, needs_reward: bool = True) -> Inputs:
    """Without an `engine`, it is Spark if any table is a Spark frame."""
    log, candidates, rewards = options.log, options.candidates, options.rewards
    spark = _session(options.engine, [log, candidates, rewards])
    table = _spread(options, _table(options, log, "the log", spark, options.format))
    if options.padding is not None:
        item = require(table, "item", find(table, "item", options.item))
        table = replace(table, padding=(item, str(options.padding)))
    if spark:
        from slatecast.engines.spark.cluster import Spark

        table = Spark(spark).attached(table)
    beside = partial(_beside, options, table, spark)
    offered = None if candidates is None else beside(candidates, "the candidates table")
    roles = _roles(options, table, offered)
    events = None if rewards is None else _table(options, rewards, "the rewards table", spark)
    columns, metrics = _rewards(options, table, events, roles, needs_reward)
    if events and columns:
        table = replace(table, joined=Events(events, table, columns))
    roles = replace(roles, metrics=_deciding_first(options, metrics))
    spec = None
    if offered:
        spec, roles = CandidateTable.beside(offered, table, roles, not is_none(options.query))
    context, features = several(options.context), several(options.features)
    named = options.query is not None
    inputs = Inputs(table, roles, spec, context, features, _weight(table), query_named=named)
    inputs.opener = partial(beside, label="the lists", are_slates=True)
    return inputs if options.where is None else inputs.where(_condition(options.where, table))


def _request(options: LogOptions) -> str | None:
    return ",".join(several(options.request)) or None


def _beside(
    options: LogOptions, log: Table, spark: Any, data: Data, label: str, are_slates: bool = False
) -> Table:
    """A table of items, read as the log is. A row may hold a whole list."""
    table = _table(options, data, label, spark)
    item, filler = log.padding or (None, None)
    if anchor := _list(table, "item", options.item if str(options.item) in table else None):
        slot = are_slates and not find_beside(table, "slot", find(log, "slot", options.slot))
        spread = spread_lists(table.sources, anchor, slot, request=False, padding=filler)
        table = Table(spread, lists_spread=True)
    if filler is not None and (item := find_beside(table, "item", item)):
        table = replace(table, padding=(item, filler))
    return log.cluster.attached(table) if log.cluster else table


def _roles(options: LogOptions, table: Table, offered: Table | None) -> Roles:
    """All but the metrics, which may come from a table that is joined by these."""
    slot = find(table, "slot", options.slot)
    return Roles(
        request=find_request(table, _request(options), slot),
        slot=slot,
        item=find(table, "item", options.item),
        user=find(table, "user", options.user),
        propensity=find(table, "propensity", _logged_propensity(options, table, offered)),
        metrics=(),
        query=find(table, "query", options.query) if offered or options.query else None,
    )


def _rewards(
    options: LogOptions, log: Table, events: Table | None, roles: Roles, needs_reward: bool
) -> tuple[EventColumns | None, tuple[Metric, ...]]:
    """With any that `--per` names, as an item's reward unless it is listed as the slate's."""

    def found(named: LogOptions) -> tuple[EventColumns | None, tuple[Metric, ...]]:
        if events is None:
            return None, _metrics(named, log, roles, needs_reward)
        return find_event_columns(events, log, roles, named)

    columns, metrics = found(options)
    per = options.per if isinstance(options, EvaluateOptions) else "request"
    if per in UNITS or fold(per) in (fold(each.name) for each in metrics):
        return columns, metrics
    table = events if events and all(c in events for c in events.reads(per)) else log
    name = table.field(per, Kind.REWARD, "--per, which takes request, item or a reward").text
    if columns is None:
        more = find_metrics(log, [name], [], Level(options.combine or "sum"), None)
    else:
        flag = "slate_reward" if several(options.slate_reward) else "reward"
        # The default reward of a table of events is 1 for each.
        given = [each.text for each in columns.fields.values()]
        given = several(getattr(options, flag)) or given
        both, more = found(replace(options, **{flag: [*given, name]}))  # type: ignore[arg-type]
        assert both is not None
        columns = replace(both, fields=both.fields | columns.fields)
    added = next(each for each in more if each.name == name)
    return columns, (*metrics, replace(added, reported=False))


def _metrics(
    options: LogOptions, table: Table, roles: Roles, needs_reward: bool
) -> tuple[Metric, ...]:
    """Of a log that holds its own rewards."""
    if options.rewards_column or options.repeats != "sum":
        raise InputError(
            "--rewards-column and --repeats describe a table of events.\n"
            "Give it with --rewards FILE, or leave them out."
        )
    rewards, slate_rewards = several(options.reward), several(options.slate_reward)
    combine = Level(options.combine or "sum")
    has_default = default_names(table, "reward") or default_names(table, "slate-reward")
    if not (rewards or slate_rewards or has_default):
        if not needs_reward:
            return ()
        # A log that calls its reward something else does so with the others too.
        others = [
            f"--{role}"
            for role in ("request", "slot", "item", "user")
            if not getattr(roles, role) and getattr(options, role) is None
        ]
        also = f"\nIf the log has these columns, name them too: {', '.join(others)}." * bool(others)
        require(table, "reward", None, also)
    return find_metrics(table, rewards, slate_rewards, combine, options.reward_range)


def _deciding_first(options: LogOptions, metrics: tuple[Metric, ...]) -> tuple[Metric, ...]:
    if options.decides is None:
        return metrics
    first = next((each for each in metrics if fold(each.name) == fold(options.decides)), None)
    if first is None:
        raise InputError(
            f"--decides {options.decides!r} is none of the rewards "
            f"({listed(each.name for each in metrics)}).\nName one of them."
        )
    others = (replace(each, bounds=None) for each in metrics if each is not first)
    return replace(first, bounds=metrics[0].bounds), *others


def _table(
    options: LogOptions, data: Data, label: str, spark: Any, file_format: str | None = None
) -> Table:
    roles = "request", "slot", "item", "user", "query", "propensity", "reward", "slate_reward"
    texts = [text for role in roles for text in several(getattr(options, role))]
    names = texts + re.findall(r"[^\W\d]\w*", " ".join(texts))
    sources = spark_sources(data, label, file_format, spark)
    return Table(sources or open_sources(data, label, file_format, names))


def _spread(options: LogOptions, table: Table) -> Table:
    """A log that has a row for each request, with lists, as a row for each item."""
    if not table.lists:
        return table
    rewards = several(options.reward)
    searched = {fold(c) for text in rewards for c in _SEARCHED.findall(text)}
    given = [("item", options.item), ("propensity", options.propensity), ("slot", options.slot)]
    given += [("reward", text) for text in rewards] or [("reward", None)]
    anchors = (_list(table, role, text) for role, text in given)
    anchor = next((name for name in anchors if name and name not in searched), None)
    if anchor is None:
        return table
    slot = options.slot is None and not default_names(table, "slot")
    unnamed = _request(options) is None and not default_names(table, "request")
    if unnamed and table.sources[0].traced:
        raise InputError(
            f"{table.name} has lists but no request column, and Spark's rows have no order by "
            "which to number them.\nAdd a column of ids, or name one with --request."
        )
    padding = None if options.padding is None else str(options.padding)
    spread = spread_lists(table.sources, anchor, slot, unnamed, searched, padding)
    return Table(spread, lists_spread=True)


def _list(table: Table, role: str, given: str | None) -> str | None:
    """The column of lists that plays this role, if one does."""
    names = default_names(table, role) if given is None else table.reads(given)
    return next((name for name in names if name in table.lists and not is_none(given)), None)


def _condition(where: str, table: Table) -> Field:
    if not (where in table or where.isidentifier() or parse_sql(where)):
        raise InputError(
            f"--where {where!r} is not a SQL condition.\n"
            "Write one like \"market = 'de' AND day >= '2024-01-31'\"."
        )
    return table.field(where, Kind.CONDITION, "--where")


def check_whole(options: LogOptions, inputs: Inputs, profile: Profile) -> None:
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
        if repeats and spread.low < spread.high and options.combine is None:
            raise InputError(
                f"{inputs.table.name}, column {metric.name!r}: the reward differs between "
                "requests but never within one, so it may be the slate's reward.\n"
                "If it is, name it with --slate-reward. If each item earned it, "
                "pass --combine sum."
            )


def _logged_propensity(options: LogOptions, log: Table, offered: Table | None) -> str | None:
    """The named propensity may be a column of the candidates alone."""
    columns = log.reads(options.propensity) if options.propensity else ()
    if offered and any(name not in log and name in offered for name in columns):
        return "none"
    return options.propensity


def _session(engine: str | None, tables: Sequence[Data]) -> Any:
    """Spark's, if the job runs there."""
    frames = [data for data in tables if is_frame(data)]
    on_spark = bool(frames) if engine is None else engine == "spark"
    if not on_spark:
        return None
    return frames[0].sparkSession if frames else session()


def _weight(table: Table) -> Field | None:
    """The column of how many requests each stands for, if they differ."""
    column = table.sources[0].weight
    differ = len({weight for source in table.sources for weight in source.weights}) > 1
    return table.field(column, Kind.REWARD, "pdrop") if column and differ else None
