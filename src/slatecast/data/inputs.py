"""The tables of one job, and the fields that its policies and estimators ask of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from slatecast.data.candidates import CandidateTable
from slatecast.data.columns.table import Table
from slatecast.data.fields import Field, Kind
from slatecast.data.grouping.stream import Progress
from slatecast.data.log import Log
from slatecast.data.names import DEFAULTS, PLURALS, fold
from slatecast.data.roles import Roles, is_none
from slatecast.data.selection import select
from slatecast.data.unused_keys import refuse_unused_keys
from slatecast.errors import InputError


@dataclass
class Inputs:
    """Resolves names to fields and remembers them, so that `open` reads just those."""

    table: Table
    roles: Roles
    candidates: CandidateTable | None = None
    context_patterns: Sequence[str] = ()
    feature_patterns: Sequence[str] = ()
    #: The condition that requests must meet.
    where: Field | None = None
    #: How many requests each stands for, in a log that was thinned unevenly.
    weight: Field | None = None
    #: Whether each request gets its own copy of candidates that others have too.
    unshare: bool = False
    #: Whether the user has said what the query is, or that there is none.
    query_named: bool = False
    _logged: list[Field] = field(default_factory=list)
    _constants: list[Field] = field(default_factory=list)
    _offered: list[Field] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.unshare |= bool(self.candidates and self.candidates.query)

    def logged(self, text: str, kind: Kind, flag: str) -> Field:
        """A field of the log, for each shown item."""
        self._logged.append(found := self.table.field(text, kind, flag))
        return found

    def offered(self, text: str, kind: Kind, flag: str) -> Field:
        """A field of the candidates table."""
        self._offered.append(found := self.need_candidates(flag).table.field(text, kind, flag))
        return found

    def group(self, column: str, flag: str) -> Field:
        """A column of the log that splits its requests into groups, as text."""
        found = replace(self.table.field(column, Kind.LABEL, flag), whole=False)
        if self.roles.user and found.key == self.roles.user.key:
            found = self.roles.user
        self._constants.append(found)
        return found

    def need_candidates(self, what: str) -> CandidateTable:
        if self.candidates is None:
            raise InputError(
                f"{what} needs the items that each request could have shown.\n"
                "Give them with --candidates FILE."
            )
        return self.candidates

    @cached_property
    def context(self) -> list[Field]:
        """Features of a request."""
        names = _expand(self.table, self.context_patterns, "--context")
        found = [self.table.feature(name, "--context") for name in names]
        self._constants += found
        return found

    @cached_property
    def features(self) -> list[Field]:
        """Features of a candidate: by default, every column that is not a key or an outcome."""
        spec = self.need_candidates("A model")
        outcomes = {*DEFAULTS["reward"], *PLURALS["reward"], *DEFAULTS["slate-reward"]}
        outcomes.update(column for m in self.roles.metrics for column in m.field.columns)
        others = {column for key in spec.keys for column in key.columns} | {"", *DEFAULTS["user"]}
        if any(map(is_none, self.feature_patterns)):
            return []
        names = _expand(spec.table, self.feature_patterns, "--features")
        if leaked := [name for name in names if fold(name) in outcomes]:
            raise InputError(f"--features: {leaked[0]!r} is a reward, so it cannot predict one.")
        names = names or [
            name
            for key, name in sorted(spec.table.columns.items())
            if key not in outcomes | others and spec.table.is_flat(key)
        ]
        found = [spec.table.feature(name, "--features") for name in names]
        self._offered += found
        return found

    def open(self, progress: Progress | None = None) -> Log:
        _expand(self.table, self.context_patterns, "--context")
        for constant in self._constants:
            self._check_known_before(constant, "Groups and context")
        self.select()
        if self.candidates and not (self.candidates.request or self.query_named):
            features = vars(self).get("features", []) * (not self.feature_patterns)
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
            self._offered,
            self.unshare,
            progress,
        )

    def notes(self) -> list[tuple[str, str]]:
        """What the result should say of how the tables were read, by code. Call this last."""
        return self.table.notes() + (self.candidates.table.notes() if self.candidates else [])

    def select(self) -> None:
        """Apply `where` to the table. It is checked against all the fields asked for so far."""
        if self.where:
            self._check_known_before(self.where, "The columns of --where")
        if self.where and not self.table.condition:
            select(self.table, self.where, self.roles.request)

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
            shares = constant is self.where or constant in self.__dict__.get("context", ())
            repeats = not spec.is_shared and shares
            is_key = any(key and column in key.columns for key in (spec.slot, spec.query))
            holds += [] if repeats or is_key else ["an item feature"]
        return holds


def _expand(table: Table, patterns: Sequence[str], flag: str) -> list[str]:
    names: set[str] = set()
    for pattern in patterns:
        names.update(table.matching(pattern) or [table.field(pattern, Kind.LABEL, flag).text])
    return sorted(names, key=fold)
