"""The tables of one job, and the fields that its policies and estimators ask of them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from slatecast.data.candidates import CandidateTable
from slatecast.data.columns.table import Table
from slatecast.data.fields import Field, Kind, columns_of
from slatecast.data.list_table import ListTable
from slatecast.data.log import Log
from slatecast.data.names import DEFAULTS, PLURALS, fold
from slatecast.data.outcomes import find_outcomes
from slatecast.data.roles import Roles, find, is_none
from slatecast.data.selection import selected
from slatecast.data.unused_keys import refuse_unused_keys
from slatecast.errors import InputError
from slatecast.options import Data, Progress


@dataclass
class Inputs:
    """A job states here which columns it needs, and `open` reads just those."""

    table: Table
    roles: Roles
    candidates: CandidateTable | None = None
    context_patterns: Sequence[str] = ()
    feature_patterns: Sequence[str] = ()
    #: How many requests each stands for, in a log that was thinned unevenly.
    weight: Field | None = None
    #: Set by a policy whose scores depend on the request, though the candidates may not.
    unshare: bool = False
    #: Whether the user has said what the query is, or that there is none.
    query_named: bool = False
    #: Set by a job that reads `Batch.places` and may have no candidates.
    places: bool = False
    #: Whether the job splits its requests into groups.
    has_groups: bool = False
    #: What models read, once one has asked. Given from the start, they are an earlier log's: so it
    #: does not matter what else a glob matches in this one, or what its values look like.
    context: list[Field] | None = None
    features: list[Field] | None = None
    #: Opens a table of lists, on the job's engine.
    opener: Callable[[Data], Table] | None = None
    #: Those that have been opened: by their path, or by the identity of their frame.
    lists: dict[str | int, ListTable] = field(default_factory=dict)
    #: The columns that were kept out of the default features, each with the reason.
    _outcomes: dict[str, str] = field(default_factory=dict)
    _logged: list[Field] = field(default_factory=list)
    _constants: list[Field] = field(default_factory=list)
    _offered: list[Field] = field(default_factory=list)

    def __getstate__(self) -> dict[str, object]:
        """A cluster gets no means to open tables, as that holds the driver's session."""
        return vars(self) | {"opener": None}

    def where(self, condition: Field) -> "Inputs":
        """With only the requests that meet the condition."""
        self._check_known_before(condition, "The columns of --where")
        return replace(self, table=selected(self.table, condition, self.roles.request))

    @property
    def constants(self) -> list[Field]:
        """The groups and context that the job reads."""
        return [*self._constants]

    @property
    def shown_fields(self) -> list[Field]:
        """What it reads of each item, in the log and among the candidates, beyond the roles."""
        return [*self._logged, *self._offered]

    @property
    def other_tables(self) -> list[Table]:
        """The candidates and the lists."""
        return [each.table for each in (self.candidates, *self.lists.values()) if each]

    @property
    def files(self) -> list[str]:
        """Those that a result names, and that no output may replace."""
        return [name for table in (self.table, *self.other_tables) for name in table.files]

    @property
    def shares_candidates(self) -> bool:
        """Whether one set of lists serves all requests."""
        return bool(self.candidates and self.candidates.is_shared and not self.unshare)

    def logged(self, text: str, kind: Kind, flag: str) -> Field:
        """A field of the log, for each shown item."""
        self._logged.append(found := self.table.field(text, kind, flag))
        return found

    def offered(self, text: str, kind: Kind, flag: str) -> Field:
        """A field of the candidates table."""
        found = self.need_candidates(flag).table.field(text, kind, flag)
        self._offered.append(found := replace(found, optional=kind is Kind.MEASURE))
        return found

    def group(self, column: str, flag: str) -> Field:
        """A column of the log that splits its requests into groups, as text."""
        found = replace(self.table.field(column, Kind.LABEL, flag), whole=False)
        if self.roles.user and found.key == self.roles.user.key:
            found = self.roles.user
        self._constants.append(found)
        self.has_groups = True
        return found

    def need_candidates(self, what: str) -> CandidateTable:
        if self.candidates is None:
            raise InputError(
                f"{what} needs the items that each request could have shown.\n"
                "Give them with --candidates FILE."
            )
        return self.candidates

    def read_query(self) -> None:
        """Without candidates, the default column of queries counts only for a job that asks."""
        if not self.query_named:
            self.roles = replace(self.roles, query=find(self.table, "query"))

    def read_lists(self, data: Data, is_logger: bool) -> tuple[int, ListTable]:
        """Have the job read a table of lists. Also returns its place in `Batch.slates`."""
        assert self.opener is not None
        self.read_query()
        if (
            key := os.fspath(data) if isinstance(data, str | os.PathLike) else id(data)
        ) not in self.lists:
            self.lists[key] = ListTable.beside(self.opener(data), self.table, self.roles, is_logger)
        found = self.lists[key]
        if offered := self.candidates:
            # Requests share a list of candidates only if they also share their slates.
            is_own = found.request or found.is_pooled or (found.query and not offered.query)
            self.unshare |= bool(is_own or found.slot.is_grid or not offered.ranking)
        return [*self.lists].index(key), found

    def read_context(self) -> list[Field]:
        """Have the job read the features of a request."""
        if self.context is None:
            names = _expand(self.table, self.context_patterns, "--context")
            self.context = [self.table.feature(name, "--context") for name in names]
        flag = "--context, which the tally's models read"
        self.context = [self.table.field(each.text, each.kind, flag) for each in self.context]
        self._constants += self.context
        return self.context

    def read_features(self) -> list[Field]:
        """Have the job read the features of a candidate."""
        spec = self.need_candidates("A model")
        known = self._chosen_features(spec) if self.features is None else self.features
        flag = "--features, which the tally's models read"
        self.features = [self.offered(each.text, each.kind, flag) for each in known]
        return self.features

    def _chosen_features(self, spec: CandidateTable) -> list[Field]:
        """By default, every column that is not a key or an outcome."""
        if any(map(is_none, self.feature_patterns)):
            return []
        table = spec.table
        rewards = {*DEFAULTS["reward"], *PLURALS["reward"], *DEFAULTS["slate-reward"]}
        rewards |= columns_of(metric.field for metric in self.roles.metrics)
        if names := _expand(table, self.feature_patterns, "--features"):
            if leaked := [name for name in names if fold(name) in rewards]:
                raise InputError(
                    f"--features: {leaked[0]!r} is a reward, so it cannot predict one."
                )
            return [table.feature(name, "--features") for name in names]
        free = table.columns.keys() - columns_of(spec.keys) - {"", *DEFAULTS["user"]}
        names = [table.columns[key] for key in sorted(free - rewards) if table.is_flat(key)]
        found = [table.feature(name, "--features") for name in names]
        # A policy's scores were known before the slate was chosen.
        unknown = [each for each in found if each.columns[0] not in columns_of(self._offered)]
        self._outcomes = {table.columns[key]: "it is a reward" for key in sorted(free & rewards)}
        self._outcomes |= find_outcomes(self.table, self.roles, spec, unknown)
        return [each for each in found if each.text not in self._outcomes]

    def open(self, progress: Progress | None = None) -> Log:
        _expand(self.table, self.context_patterns, "--context")
        for constant in self._constants:
            self._check_known_before(constant, "Groups and context")
        if self.table.condition:  # by now it is known which columns are policies
            self._check_known_before(self.table.condition, "The columns of --where")
        if self.candidates and not (self.candidates.request or self.query_named):
            features = [] if self.feature_patterns else self.features or []
            used = [field for field in self._offered if field not in features]
            refuse_unused_keys(self.table, self.roles, self.candidates, used)
        if self.weight and self.weight not in self._logged:
            raise InputError(
                f"{self.table.name} was thinned unevenly (pdrop), which only evaluate allows for."
                "\nUse a part of it that has one pdrop."
            )
        return Log(
            self.table,
            self.roles,
            self._logged,
            list(dict.fromkeys(self._constants)),
            self.candidates,
            list(dict.fromkeys(self._offered)),
            self.unshare,
            self.places,
            progress,
            [*self.lists.values()],
        )

    def notes(self) -> list[tuple[str, str]]:
        """What the result should say of how the tables were read, by code. Call this last."""
        tables = self.table, *self.other_tables
        return [note for table in tables for note in table.notes()] + self.outcome_notes()

    def outcome_notes(self) -> list[tuple[str, str]]:
        remedy = "If it was known before the slate was chosen, list it with --features."
        return [
            ("outcome-column", f"The candidates' {name!r} is not a feature, as {why}. {remedy}")
            for name, why in self._outcomes.items()
        ]

    def _check_known_before(self, constant: Field, what: str) -> None:
        for column in constant.columns:
            if holds := self._holds(constant, column):
                raise InputError(
                    f"{self.table.name}, column {self.table.columns[column]!r}: it holds "
                    f"{holds[0]}.\n{what} must be known before the slate was chosen: "
                    "use another column."
                )

    def _holds(self, constant: Field, column: str) -> list[str]:
        """What a column holds that came of the slate."""
        roles = self.roles
        holders = [("the item", roles.item), ("a probability", roles.propensity)]
        holders += [
            ("a probability", logged)
            for logged in self._logged
            if len(logged.columns) == 1 and logged is not self.weight
        ]
        holders += [("a reward", metric.field) for metric in roles.metrics]
        holds = [what for what, held in holders if held and column in held.columns]
        holds += ["a reward"] * (column in DEFAULTS["reward"] + DEFAULTS["slate-reward"])
        holds += ["a probability"] * (column in DEFAULTS["propensity"])
        holds += [each.outcomes[column] for each in self.table.sources if column in each.outcomes]
        if (spec := self.candidates) and column in spec.table:
            # A table keyed by request may repeat the request's own features.
            shares = constant.kind is Kind.CONDITION or constant in (self.context or ())
            repeats = not spec.is_shared and shares
            is_key = any(key and column in key.columns for key in (spec.slot, spec.query))
            holds += [] if repeats or is_key else ["an item feature"]
        return holds


def _expand(table: Table, patterns: Sequence[str], flag: str) -> list[str]:
    names: set[str] = set()
    for pattern in patterns:
        names.update(table.matching(pattern) or [table.field(pattern, Kind.LABEL, flag).text])
    return sorted(names, key=fold)
