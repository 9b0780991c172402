"""Which columns of a table of events join it to the log, and which are its rewards."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from slatecast.data.columns.table import Table
from slatecast.data.fields import Field, Kind
from slatecast.data.roles import (
    Level,
    Metric,
    Roles,
    default_names,
    find,
    find_beside,
    find_metrics,
)
from slatecast.errors import InputError, listed


@dataclass(frozen=True)
class EventColumns:
    #: The keys as the log has them, and as the events do. The request is first.
    ours: list[Field]
    theirs: list[Field]
    #: The events' rewards, by the key of the field that each becomes in the log.
    fields: dict[str, Field]
    #: Those that hold one value for a slate, on any number of its rows.
    repeated: set[str]
    per_slate: bool
    #: Whether a slate earns 1 if its events' sum is positive, and otherwise 0.
    any_only: bool


def find_event_columns(
    table: Table,
    log: Table,
    roles: Roles,
    rewards: Sequence[str],
    slate_rewards: Sequence[str],
    combine: Level,
    bounds: tuple[float, float] | None,
) -> tuple[EventColumns, tuple[Metric, ...]]:
    """As `find_metrics`. A reward whose columns the log alone has is read from the log."""
    request = _request(table, log, roles.request)
    ours, theirs = _keys(table, log, replace(roles, request=request))
    if not (rewards or slate_rewards):
        rewards, slate_rewards = _default_rewards(table, theirs)
    by_item = len(ours) > 1
    per_slate = bool(slate_rewards) if by_item else request is roles.request
    if by_item and per_slate:
        ours, theirs = ours[:1], theirs[:1]
        if rewards:
            raise InputError(f"Give the rewards of {table.name} all by item or all by slate.")
    metrics: list[Metric] = []
    fields: dict[str, Field] = {}
    repeated: set[str] = set()
    for text in [*rewards, *slate_rewards] or [""]:
        columns = table.reads(text) if text else ()
        if any(c not in table for c in columns) and all(c in log for c in columns):
            both = ([], [text]) if text in slate_rewards else ([text], [])
            metrics += find_metrics(log, *both, combine, None)
            continue
        repeats = bool(by_item and per_slate and columns)
        # In a table that has no reward column, each row is worth 1.
        own = table.field(text or "1", Kind.MEASURE if repeats else Kind.REWARD, "--reward")
        field = replace(own, text=own.text if text else "events", is_expression=True)
        fields[field.key] = own
        if repeats:
            repeated.add(field.key)
        metrics.append(Metric(field, Level.SLATE if per_slate else combine))
    if not fields:
        raise InputError(f"No reward is read from {table.name}.\nName one of its columns.")
    any_only = per_slate and combine is Level.ANY
    found = EventColumns(ours, theirs, fields, repeated, per_slate, any_only)
    return found, (replace(metrics[0], bounds=bounds), *metrics[1:])


def _keys(table: Table, log: Table, roles: Roles) -> tuple[list[Field], list[Field]]:
    """Those that both tables have, as the log has them and as the events do."""
    ours = {"request": roles.request, "slot": roles.slot, "item": roles.item}
    theirs = {role: find_beside(table, role, field) for role, field in ours.items()}
    if not (ours["request"] and theirs["request"]):
        (table if roles.request else log).missing(
            "no request column, by which --rewards are joined. Name it with --request."
        )
    in_log, in_events = [], []
    for role, own in ours.items():
        if own and (other := theirs[role]):
            whole = own.whole and other.whole
            in_log.append(replace(own, whole=whole))
            in_events.append(replace(other, whole=whole))
    if len(in_log) == 1 and (unused := theirs["item"] or theirs["slot"]):
        log.missing(f"no column to join {unused.text!r} of {table.name} to.")
    return in_log, in_events


def _default_rewards(table: Table, keys: Sequence[Field]) -> tuple[list[str], list[str]]:
    """Of items, and of slates. With neither, each row counts as an event."""
    if rewards := default_names(table, "reward"):
        return rewards, []
    if slate_rewards := default_names(table, "slate-reward"):
        return [], slate_rewards
    taken = {column for key in keys for column in key.columns}
    others = [name for key, name in table.columns.items() if key and key not in taken]
    if found := [name for name in others if _may_say_no_event(table, name)]:
        raise InputError(
            f"{table.name} has no reward column, so each row would count as an event, "
            f"even with a 0 in {listed(found)}.\nName the reward, as in "
            f"--reward {shlex.quote(found[0])}, or count every row with --reward 1."
        )
    return [], []


def _request(events: Table, log: Table, request: Field | None) -> Field | None:
    """The log's key. If the events lack the request's column, they name a default one."""
    if request is None:
        return find(log, "request")
    names = default_names(log, "request")
    names = [name for name in names if name in events] or names
    if all(c in events for c in request.columns) or len(names) != 1 or (*names,) == request.columns:
        return request
    return find(log, "request", names[0])


def _may_say_no_event(table: Table, column: str) -> bool:
    """Whether it holds zeros, and either they are most of it or the rest are ones."""
    zeros = ones = filled = 0
    try:
        for rows in table.chunks([table.field(column, Kind.MEASURE, "--reward")]):
            values = rows.to_series().to_numpy()
            zeros, ones = zeros + (values == 0).sum(), ones + (values == 1).sum()
            filled += (~np.isnan(values)).sum()
    except InputError:  # it is not numbers
        return False
    return bool(zeros and (zeros + ones == filled or 2 * zeros > filled))
