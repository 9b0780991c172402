"""Which columns of a table of events join it to the log, and which are its rewards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from slatecast.data.columns.table import Table
from slatecast.data.fields import Field, Kind, columns_of
from slatecast.data.names import fold
from slatecast.data.rewards.flags import refuse_flags
from slatecast.data.roles import (
    Level,
    Metric,
    Roles,
    default_names,
    find,
    find_beside,
    find_metrics,
)
from slatecast.errors import InputError
from slatecast.options import LogOptions, several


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
    #: Whether the events of one key count once, by their highest reward.
    once: bool


def find_event_columns(
    table: Table, log: Table, roles: Roles, options: LogOptions
) -> tuple[EventColumns, tuple[Metric, ...]]:
    """As `find_metrics`. A reward whose columns the log alone has is read from the log."""
    rewards, slate_rewards = several(options.reward), several(options.slate_reward)
    combine, named = Level(options.combine or "sum"), _named(options)
    request = _request(table, log, roles.request, "request" in named)
    ours, theirs = _keys(table, log, replace(roles, request=request), named)
    if not (rewards or slate_rewards):
        rewards, slate_rewards = _default_rewards(table, theirs, log)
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
    found = EventColumns(
        ours, theirs, fields, repeated, per_slate, any_only, options.repeats == "once"
    )
    return found, (replace(metrics[0], bounds=options.reward_range), *metrics[1:])


def _named(options: LogOptions) -> dict[str, str]:
    """The events' columns that the user has named, by role."""
    named = {}
    for text in several(options.rewards_column):
        role, _, column = text.partition("=")
        if fold(role) not in ("request", "slot", "item") or not column or fold(role) in named:
            raise InputError(
                f"--rewards-column takes request, slot or item, each once, not {text!r}.\n"
                "Name the column of the rewards table, as in --rewards-column item=sku."
            )
        named[fold(role)] = column.strip()
    return named


def _keys(
    table: Table, log: Table, roles: Roles, named: dict[str, str]
) -> tuple[list[Field], list[Field]]:
    """Those that both tables have, as the log has them and as the events do."""
    ours = {"request": roles.request, "slot": roles.slot, "item": roles.item}
    theirs = {
        role: find(table, role, named[role], "--rewards-column")
        if role in named
        else find_beside(table, role, field, f"--rewards-column {role}=")
        for role, field in ours.items()
    }
    if not (ours["request"] and theirs["request"]):
        flag = "--rewards-column request=COLUMN" if roles.request else "--request"
        (table if roles.request else log).missing(
            f"no request column, by which --rewards are joined. Name it with {flag}."
        )
    in_log, in_events = [], []
    for role, own in ours.items():
        if own and (other := theirs[role]):
            whole = own.whole and other.whole
            in_log.append(replace(own, whole=whole))
            in_events.append(replace(other, whole=whole, optional=True))
    for role, other in theirs.items():
        if other and not ours[role] and (len(in_log) == 1 or role in named):
            log.missing(
                f"no column to join {other.text!r} of {table.name} to. Name it with --{role}."
            )
    return in_log, in_events


def _default_rewards(
    table: Table, keys: Sequence[Field], log: Table
) -> tuple[list[str], list[str]]:
    """Of items, and of slates. With neither, each row counts as an event."""
    if rewards := default_names(table, "reward"):
        return rewards, []
    if slate_rewards := default_names(table, "slate-reward"):
        return [], slate_rewards
    taken = columns_of(keys)
    refuse_flags(table, [name for name in table.columns if name and name not in taken], log)
    return [], []


def _request(events: Table, log: Table, request: Field | None, is_named: bool) -> Field | None:
    """The log's key. If the events lack the request's column, they name a default one."""
    if request is None:
        return find(log, "request")
    if is_named:
        return request
    names = default_names(log, "request")
    names = [name for name in names if name in events] or names
    if all(c in events for c in request.columns) or len(names) != 1 or (*names,) == request.columns:
        return request
    return find(log, "request", names[0])
