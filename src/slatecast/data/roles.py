"""Which column plays which part in a log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from slatecast.data.columns.table import Table
from slatecast.data.fields import Field, Kind
from slatecast.data.names import DEFAULTS, PLURALS, fold
from slatecast.errors import InputError, listed
from slatecast.options import UNITS

_KINDS = {
    "request": Kind.ID,
    "slot": Kind.SLOT,
    "item": Kind.ID,
    "reward": Kind.REWARD,
    "slate-reward": Kind.MEASURE,
    "propensity": Kind.PROPENSITY,
    "user": Kind.LABEL,
    "query": Kind.LABEL,
}
_OTHERWISE = {
    "reward": ", or give a table of them with --rewards FILE",
    "propensity": ".\nIf none was logged, say how production chose:\n"
    "- It ranked items, and you have their clicks: --logger unknown.\n"
    "- It drew at random: --logger 'uniform(K)', or --logger 'softmax(SCORE)' with --candidates.\n"
    "- As a last resort, --logger estimated fits propensities to the log",
}


class Level(StrEnum):
    """How the rows of a request make up its reward."""

    #: Item rewards, added up.
    SUM = "sum"
    #: Item rewards, of which any may be positive.
    ANY = "any"
    #: One reward for the slate.
    SLATE = "slate"


@dataclass(frozen=True)
class Metric:
    field: Field
    level: Level
    #: The declared bounds of one reward.
    bounds: tuple[float, float] | None = None
    #: Otherwise it is estimated only for `--per` to divide by.
    reported: bool = True

    @property
    def name(self) -> str:
        return self.field.text


@dataclass(frozen=True)
class Roles:
    request: Field | None
    slot: Field | None
    item: Field | None
    user: Field | None
    propensity: Field | None
    metrics: tuple[Metric, ...]
    #: What was asked. Like the item, it is read only beside a candidates table.
    query: Field | None = None

    @property
    def fields(self) -> list[Field]:
        roles = (self.request, self.slot, self.item, self.user, self.propensity, self.query)
        return [field for field in roles if field] + [metric.field for metric in self.metrics]

    @property
    def reported(self) -> list[str]:
        """The names of the deciding metric and the guardrails."""
        return [metric.name for metric in self.metrics if metric.reported]


def is_none(given: str | None) -> bool:
    return given is not None and fold(given) == "none"


def default_names(table: Table, role: str) -> list[str]:
    singular = [name for name in DEFAULTS[role] if name in table]
    return singular or [name for name in PLURALS.get(role, ()) if name in table.lists]


def find(table: Table, role: str, given: str | None = None, flag: str = "") -> Field | None:
    """The field for a role: the one given, else the table's column of a default name."""
    if is_none(given):
        return None
    names = default_names(table, role) if given is None else [given]
    if given is None and role == "query":  # a struct of that name is something else
        names = [name for name in names if table.is_flat(name)]
    if len(names) > 1:
        raise InputError(
            f"{table.name}: the columns {listed(names)} could each be the {role}.\n"
            f"Choose one, as in {flag or f'--{role} '}{names[0]}."
        )
    found = table.field(names[0], _KINDS[role], flag or f"--{role}") if names else None
    return found and replace(found, optional=role == "user")


def find_beside(table: Table, role: str, logged: Field | None, flag: str = "") -> Field | None:
    """A key of another table: by its name in the log, or else by a default one."""
    named = logged and logged.columns and all(column in table for column in logged.columns)
    return find(table, role, logged.text if logged and named else None, flag)


def require(table: Table, role: str, field: Field | None, also: str = "") -> Field:
    if field is None:
        remedy = f"Name yours with --{role}{_OTHERWISE.get(role, '')}.{also}"
        table.missing(f"no {role} column ({listed(DEFAULTS[role])}). {remedy}")
    return field


def find_request(table: Table, given: str | None, slot: Field | None) -> Field | None:
    request = find(table, "request", given)
    if slot and not request and given is None:
        raise InputError(
            f"{table.name} has a slot column, {slot.text!r}, but no request column.\n"
            "Name the column that groups a slate's rows with --request COLUMN, "
            "or let each row stand alone with --request none."
        )
    return request


def find_metrics(
    table: Table,
    rewards: Sequence[str],
    slate_rewards: Sequence[str],
    combine: Level,
    bounds: tuple[float, float] | None,
) -> tuple[Metric, ...]:
    """Item rewards and then slate rewards. The first decides, and `bounds` are its own."""
    if not rewards and not slate_rewards:
        rewards, slate_rewards = (default_names(table, role) for role in ("reward", "slate-reward"))
        if rewards and slate_rewards:
            raise InputError(
                f"{table.name} has both a 'reward' and a 'slate_reward' column.\n"
                "Choose with --reward reward, or --slate-reward slate_reward."
            )
    given = [("reward", text, combine) for text in rewards]
    given += [("slate-reward", text, Level.SLATE) for text in slate_rewards]
    metrics: dict[str, Metric] = {}
    for role, text, level in given or [("reward", "none", combine)]:
        field = require(table, role, find(table, role, text))
        if table.lists_spread and field.columns and table.lists.isdisjoint(field.columns):
            # Beside lists, a single value is the whole slate's.
            level = level if combine is Level.ANY and role == "reward" else Level.SLATE
        if field.text in metrics:
            raise InputError(f"The reward {field.text!r} is given twice. Keep one.")
        metrics[field.text] = Metric(field, level, None if metrics else bounds)
    return tuple(metrics.values())


def find_denominator(metrics: Sequence[Metric], per: str) -> Metric | None:
    """The reward that `--per` names, if it names one."""
    if per in UNITS:
        return None
    found = next((each for each in metrics if fold(each.name) == fold(per)), None)
    if found is None:
        raise InputError(
            f"--per {per!r} is none of the rewards ({listed(each.name for each in metrics)}).\n"
            "Name one of them, or request or item."
        )
    if found is metrics[0]:
        raise InputError(
            f"--per {per!r} would divide the deciding reward by itself.\n"
            "Name the numerator first, as in --reward 'revenue' --per click."
        )
    return found
