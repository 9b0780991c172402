"""Every option, declared once.

A field here is a keyword of the library, a flag of the command, a key of `--config`, and an entry
in the result and in a saved tally. `Flag` says how it is spelt, described and checked.
"""

import inspect
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from enum import Enum, auto
from functools import wraps
from typing import (
    Annotated,
    Any,
    ParamSpec,
    Self,
    TypeAlias,
    TypeVar,
    cast,
    dataclass_transform,
    get_type_hints,
)

from slatecast.errors import InputError, naming_options, nearest
from slatecast.specs import Spec, confidence, number, one_of, optional_cap, random_seed

#: Paths, folders, globs, URLs, or a Polars, pandas, Arrow or Spark frame.
Data: TypeAlias = Any
File: TypeAlias = str | os.PathLike[str]
Texts: TypeAlias = str | Sequence[str]
#: Names and specs, or texts as on the command line: `NAME`, `NAME=SPEC` or a glob of columns.
Policies: TypeAlias = Mapping[str, str | Spec] | Iterable[str] | str
Guardrails: TypeAlias = Texts | Mapping[str, str]
#: It is called with a stage, the work done and its total.
Progress: TypeAlias = Callable[[str, int, int], None]

#: What `--per` takes, besides a reward.
UNITS = "request", "item"


class Panel(Enum):
    """The headings of `--help`, in order."""

    FIRST = "Start here"
    COLUMNS = "The log's columns"
    REWARDS = "Other rewards"
    READING = "Reading"
    MODELS = "Estimators and models"
    VERDICT = "The verdict"
    TALLIES = "Daily jobs"
    OTHER = "Other options"


class Scope(Enum):
    """What an option bears on. The result records all but the first."""

    #: Where things are read from, computed or written.
    RUN = auto()
    #: How one log spells things. The logs of a tally may differ in it.
    SPELLING = auto()
    #: The sums themselves. All the logs of a tally share it.
    SUMS = auto()
    #: How the sums are read. Tallies share it too, but `merge` may set it anew.
    VERDICT = auto()


def _as_given(value: object) -> object:
    # An iterator would be empty the second time that it is read.
    return [*value] if isinstance(value, Iterator) else value


def _reward_range(value: object) -> tuple[float, float]:
    given = value if isinstance(value, Iterable) else ()
    ends = [number(end, "--reward-range", "finite", math.isfinite) for end in given]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError("--reward-range takes LOW and HIGH, with LOW below HIGH.")
    return ends[0], ends[1]


def _unit(value: object) -> str:
    text = str(value).strip()
    return text.lower() if text.lower() in UNITS else text


def _ranker(value: object) -> object:
    """The library also takes a scikit-learn or LightGBM model."""
    if hasattr(value, "fit") and not isinstance(value, type):
        return value
    if not isinstance(value, str):
        raise InputError("model takes auto, linear, trees, or an object such as LGBMRanker().")
    return one_of(value, "--model", {name: name for name in ("auto", "linear", "trees")})


def _penalty(value: object) -> float:
    return number(value, "--penalty", "0 or more", lambda p: 0 <= p < math.inf)


@dataclass(frozen=True)
class Flag:
    """A field without one is a keyword of the library alone."""

    panel: Panel
    #: A word for each value that it takes, and none for a switch. `a|b` lists its only choices.
    metavar: str
    help: str
    scope: Scope = Scope.SUMS
    #: Whether it may be repeated.
    many: bool = False
    #: Checks a value, and returns it as it is kept. By default a value must be text.
    check: Callable[[Any], object] | None = None
    #: Where it is not `--the-field-name`. A name without dashes is an argument.
    spelt: tuple[str, ...] = ()
    #: Whether the command needs it, though the library does not.
    required: bool = False

    def spellings(self, name: str) -> tuple[str, ...]:
        return self.spelt or (f"--{name.replace('_', '-')}",)

    def checked(self, name: str, value: object) -> object:
        if self.check:
            return self.check(value)
        if not self.metavar:
            return bool(value)
        if "|" in self.metavar:
            return one_of(value, self.spellings(name)[0], {c: c for c in self.metavar.split("|")})
        many = self.many or "," in self.metavar
        texts = value if many and isinstance(value, list | tuple) else [value]
        if not all(isinstance(text, str | Spec) for text in texts):
            raise InputError(
                f"{name} takes text{', or a list of texts' * many}, such as a column's "
                f"name or a SQL expression, not this {type(value).__name__}."
            )
        return value


def _file(panel: Panel, help: str, metavar: str = "FILE", **more: Any) -> Flag:
    return Flag(panel, metavar, help, Scope.RUN, check=_as_given, **more)


_Class = TypeVar("_Class")


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
def _record(cls: type[_Class]) -> type[_Class]:
    # It holds frames, which do not compare, and URLs, whose credentials must not be shown.
    return dataclass(frozen=True, eq=False, repr=False, kw_only=True)(cls)


@_record
class Options:
    """None stands for the default, and every value is checked when the record is made."""

    def __post_init__(self) -> None:
        flags = self.flags()
        for option in fields(self):
            name, value = option.name, getattr(self, option.name)
            if value is None and option.default is not MISSING:
                object.__setattr__(self, name, option.default)
            elif name in flags:
                object.__setattr__(self, name, flags[name].checked(name, value))

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        notes = ((each.name, getattr(each.type, "__metadata__", ())) for each in fields(cls))
        return {name: found[0] for name, found in notes if found}

    @classmethod
    def of(cls, other: "Options", **changes: Any) -> Self:
        """With what it has in common with another command's record."""
        names = {each.name for each in fields(cls) if each.init} & {f.name for f in fields(other)}
        return cls(**{name: getattr(other, name) for name in names} | changes)

    def recorded(self) -> dict[str, Any]:
        """Those that a result records."""
        flags = self.flags().items()
        return {name: getattr(self, name) for name, flag in flags if flag.scope is not Scope.RUN}

    @classmethod
    def by_flag(cls, recorded: Mapping[str, Any], *scopes: Scope) -> dict[str, Any]:
        """Recorded options of these scopes. One that is newer than the record has its default."""
        defaults = {each.name: each.default for each in fields(cls)}
        return {
            flag.spellings(name)[0]: recorded.get(name, defaults[name])
            for name, flag in cls.flags().items()
            if flag.scope in scopes
        }


@_record
class LogOptions(Options):
    """The tables, and how to read them."""

    log: Annotated[
        Data,
        _file(
            Panel.FIRST,
            "Files, folders, globs or URLs: CSV, Parquet, JSON, Arrow or Excel.",
            "LOG",
            many=True,
            spelt=("log",),
        ),
    ] = field(kw_only=False)
    candidates: Annotated[
        Data | None, _file(Panel.FIRST, "The items that could have been shown, with their scores.")
    ] = None
    propensities: Annotated[
        str | None,
        Flag(
            Panel.FIRST,
            "independent|conditional|prefix|joint|marginal",
            "What logged probabilities mean: slots drawn separately, each given the slots above, "
            "the slate down to this slot, the whole slate, or this item in this slot.",
        ),
    ] = None
    logger: Annotated[
        str | Spec | None,
        Flag(
            Panel.FIRST,
            "SPEC",
            "How production chose: 'unknown' if it logged no propensities, a spec as for a "
            "policy, a mixture(…) of several, or 'estimated'. "
            "[default: the propensity column]",
        ),
    ] = None

    request: Annotated[
        Texts | None,
        Flag(
            Panel.COLUMNS,
            "COLUMN[,…]",
            "The id that a slate's rows share, or 'none' if each row stands alone. "
            "[default: request or request_id]",
        ),
    ] = None
    slot: Annotated[
        str | None,
        Flag(
            Panel.COLUMNS,
            "COLUMN[,…]",
            "The order in the slate, from 0 or 1. For a page of shelves, two columns: shelf,card. "
            "[default: slot, position or rank]",
            check=lambda given: ",".join(several(given)),
        ),
    ] = None
    item: Annotated[
        str | None,
        Flag(
            Panel.COLUMNS,
            "COLUMN",
            "The id of the shown item. [default: item, item_id or action]",
            Scope.SPELLING,
        ),
    ] = None
    user: Annotated[
        str | None,
        Flag(
            Panel.COLUMNS,
            "COLUMN",
            "Intervals then allow for users who return. [default: user or user_id]",
        ),
    ] = None
    query: Annotated[
        str | None,
        Flag(
            Panel.COLUMNS,
            "COLUMN",
            "What was asked. The candidates may be keyed by it. [default: query]",
        ),
    ] = None
    propensity: Annotated[
        str | None,
        Flag(
            Panel.COLUMNS,
            "SQL",
            "The chance that production showed this item here: a column or an expression. "
            "[default: propensity, propensity_score or pscore]",
            Scope.SPELLING,
        ),
    ] = None
    reward: Annotated[
        Texts,
        Flag(
            Panel.COLUMNS,
            "SQL",
            "Each item's reward, such as a click. The first decides; more are guardrails. "
            "[default: reward]",
            many=True,
        ),
    ] = ()

    slate_reward: Annotated[
        Texts,
        Flag(
            Panel.REWARDS,
            "SQL",
            "One reward for the whole slate, never summed.",
            Scope.SPELLING,  # a tally compares the metrics that these three resolve to
            many=True,
        ),
    ] = ()
    decides: Annotated[
        str | None,
        Flag(
            Panel.REWARDS, "REWARD", "The reward that decides. [default: the first]", Scope.SPELLING
        ),
    ] = None
    combine: Annotated[
        str | None,
        Flag(
            Panel.REWARDS,
            "sum|any",
            "How item rewards make the slate's. [default: sum]",
            Scope.SPELLING,
        ),
    ] = None
    reward_range: Annotated[
        tuple[float, float] | None,
        Flag(
            Panel.REWARDS,
            "LOW HIGH",
            "The bounds of one reward. [default: 0 1, or as observed]",
            check=_reward_range,
        ),
    ] = None
    rewards: Annotated[
        Data | None,
        _file(Panel.REWARDS, "Reward events, joined to the log by key. No event means 0."),
    ] = None
    rewards_column: Annotated[
        Texts | Mapping[str, str],
        Flag(
            Panel.REWARDS,
            "ROLE=COLUMN",
            "A key's column in --rewards, where it differs from the log's, as in item=sku.",
            Scope.SPELLING,
            many=True,
            check=lambda given: pairs(given),
        ),
    ] = ()
    repeats: Annotated[
        str, Flag(Panel.REWARDS, "sum|once", "How events with the same key count.")
    ] = "sum"

    where: Annotated[
        str | None, Flag(Panel.READING, "SQL", "Use only the requests that meet this condition.")
    ] = None
    padding: Annotated[
        str | int | None,
        Flag(
            Panel.READING,
            "ID",
            "An item id that only fills lists to one length.",
            Scope.SPELLING,
            check=str,
        ),
    ] = None
    format: Annotated[
        str | None,
        Flag(
            Panel.READING,
            "FORMAT",
            "csv, tsv, parquet, jsonl, arrow, excel or dsjson. [default: by ending]",
            Scope.SPELLING,
        ),
    ] = None
    engine: Annotated[
        str | None,
        Flag(Panel.READING, "local|spark", "Where the work runs. [default: local]", Scope.RUN),
    ] = None

    context: Annotated[
        Texts, Flag(Panel.MODELS, "COLUMN", "Features of a request. Takes globs.", many=True)
    ] = ()
    features: Annotated[
        Texts,
        Flag(
            Panel.MODELS,
            "COLUMN",
            "Features of a candidate, or 'none'. [default: all columns]",
            many=True,
        ),
    ] = ()
    position_bias: Annotated[
        str | Sequence[float] | None,
        Flag(
            Panel.MODELS,
            "P,P,…",
            "The chance that each slot is looked at, as in 1,0.6,0.4, or a column of them. "
            "[default: fitted to the log]",
            check=lambda given: ",".join(several(given)),
        ),
    ] = None
    seed: Annotated[int, Flag(Panel.OTHER, "N", "Seeds whatever is random.", check=random_seed)] = 0
    progress: Progress | None = None


@_record
class OutputOptions(Options):
    json: Annotated[
        File | None, _file(Panel.FIRST, "Write the result as JSON. '-': standard output.")
    ] = None
    report: Annotated[
        File | None, _file(Panel.FIRST, "Write the result as one HTML page, with charts.")
    ] = None


@_record
class DocumentOptions(OutputOptions):
    """Of a job that gives intervals."""

    level: Annotated[
        float, Flag(Panel.VERDICT, "P", "The confidence level.", Scope.VERDICT, check=confidence)
    ] = 0.95


@_record
class ResultOptions(DocumentOptions):
    """How a policy is valued."""

    estimators: Annotated[
        str | Spec | Sequence[str | Spec],
        Flag(
            Panel.MODELS,
            "SPEC",
            "Such as ips, snips, ncis(cap=100), pi, slot-ips or dr. The first one decides.",
            many=True,
            check=_as_given,
            spelt=("--estimator",),
        ),
    ] = "auto"

    @property
    def estimator_specs(self) -> list[str | Spec]:
        """Each once, in order."""
        given = [self.estimators] if isinstance(self.estimators, str | Spec) else self.estimators
        return [*{str(spec): spec for spec in given or ["auto"]}.values()]


@_record
class EvaluateOptions(ResultOptions, LogOptions):
    policies: Annotated[
        Policies,
        Flag(
            Panel.FIRST,
            "NAME[=SPEC]",
            "A candidate to evaluate: 'v2=top(score)' sorts by a score in --candidates. Also "
            "softmax(score), uniform(34), a column of probabilities, or a glob of such columns.",
            many=True,
            check=_as_given,
            spelt=("--policy",),
        ),
    ] = field(kw_only=False)

    baseline: Annotated[
        str | Spec | None,
        Flag(Panel.VERDICT, "NAME[=SPEC]", "The policy that a winner must beat."),
    ] = None
    guardrails: Annotated[
        Guardrails,
        Flag(
            Panel.VERDICT,
            "METRIC=RULE",
            "Which way is good for a reward after the first, and the harm allowed, as in "
            "'skips=lower(margin=2%)'.",
            Scope.VERDICT,
            many=True,
            check=_as_given,
            spelt=("--guardrail",),
        ),
    ] = ()
    sequential: Annotated[
        bool,
        Flag(
            Panel.VERDICT,
            "",
            "Verdicts that hold however often you look. --add-to implies it.",
            Scope.VERDICT,
        ),
    ] = False
    per: Annotated[
        str,
        Flag(
            Panel.VERDICT,
            "UNIT",
            "What a value is divided by: request, item, or a reward, as for revenue per click.",
            Scope.VERDICT,
            check=_unit,
        ),
    ] = "request"
    by: Annotated[
        Texts, Flag(Panel.VERDICT, "COLUMN", "Also give results for each of its values.", many=True)
    ] = ()
    by_slot: Annotated[bool, Flag(Panel.VERDICT, "", "Also give results for each slot.")] = False

    save_tally: Annotated[
        File | None,
        _file(
            Panel.TALLIES, "Write a tally: the log's sums and fitted models, to add later logs to."
        ),
    ] = None
    add_to: Annotated[
        File | None,
        _file(
            Panel.TALLIES,
            "Add the log to this tally, and give the result for all its logs. "
            "The sum replaces the file, unless --save-tally names another.",
            "TALLY",
        ),
    ] = None
    models_from: Annotated[
        File | None,
        _file(
            Panel.TALLIES,
            "Use this tally's fitted models on the log alone, so that the two can be merged.",
            "TALLY",
        ),
    ] = None


@_record
class PositionBiasOptions(DocumentOptions, LogOptions):
    position_bias: None = field(default=None, init=False)


def _share(flag: str) -> Callable[[object], float]:
    def check(value: object) -> float:
        text, rule = str(value).strip(), "a share above 0 and below 1, such as 2% or 0.02"
        whole = 100 if text.endswith("%") else 1
        return number(text.removesuffix("%"), flag, rule, lambda x: 0 < x < whole) / whole

    return check


def _traffic(value: object) -> float:
    return number(value, "--traffic", "a number above 0", lambda n: 0 < n < math.inf)


@_record
class PlanOptions(DocumentOptions, LogOptions):
    policies: Annotated[Policies, EvaluateOptions.flags()["policies"]] = field(kw_only=False)
    score: Annotated[
        str | None,
        Flag(
            Panel.FIRST,
            "COLUMN",
            "The candidates' column by which production sorts. "
            "[default: that of --logger, or else the logged order]",
        ),
    ] = None
    lift: Annotated[
        float | str,
        Flag(Panel.FIRST, "SHARE", "The smallest lift worth detecting.", check=_share("--lift")),
    ] = 0.02
    budget: Annotated[
        float | str,
        Flag(
            Panel.FIRST,
            "SHARE",
            "The most reward that exploring may cost.",
            check=_share("--budget"),
        ),
    ] = 0.02
    traffic: Annotated[
        float | None,
        Flag(Panel.FIRST, "N", "Requests a day, to give times in days.", check=_traffic),
    ] = None
    engine: str = field(default="local", init=False)


_CAP = Flag(
    Panel.MODELS, "N", "The largest weight. [default: chosen from the log]", check=optional_cap
)
_COLUMN = Flag(Panel.OTHER, "NAME", "The name of the new column.")
_OUTPUT = "--output", "-o"


@_record
class WeightsOptions(LogOptions):
    policy: Annotated[
        str | Spec | None,
        Flag(
            Panel.FIRST,
            "SPEC",
            "The policy whose log the weighted one should resemble. "
            "[default: equal attention for a ranking's items, and otherwise uniform]",
        ),
    ] = field(default=None, kw_only=False)
    cap: Annotated[float | None, _CAP] = None
    column: Annotated[str, _COLUMN] = "weight"
    target: Annotated[
        str, Flag(Panel.OTHER, "NAME", "The name of a ranking's new column for regressors.")
    ] = "debiased_reward"

    #: It has no flag here, as every row is kept.
    where: str | None = None


@_record
class _Written(LogOptions):
    """A base of its own, so that `output` comes before `policy`."""

    output: Annotated[
        File, _file(Panel.FIRST, "The file to write, in the format of its ending.", spelt=_OUTPUT)
    ] = field(kw_only=False)


@_record
class WriteWeightsOptions(WeightsOptions, _Written):
    pass


@_record
class TrainOptions(LogOptions):
    candidates: Annotated[Data, _file(Panel.FIRST, "The items that a request could show.")] = field(
        kw_only=False
    )
    method: Annotated[
        str,
        Flag(
            Panel.MODELS,
            "NAME",
            "How to remove the logger's bias: clicks (a click model), regression (weighted), "
            "unweighted, or an estimate to maximise: ncis, pi or dr.",
        ),
    ] = "auto"
    model: Annotated[
        Any,
        Flag(
            Panel.MODELS,
            "NAME",
            "linear, or trees on top of that. auto picks on held-out users.",
            check=_ranker,
        ),
    ] = "auto"
    cap: Annotated[float | None, _CAP] = None
    penalty: Annotated[
        float,
        Flag(
            Panel.MODELS,
            "N",
            "Standard errors to take off the estimate that is maximised.",
            check=_penalty,
        ),
    ] = 1.0
    engine: str = field(default="local", init=False)


@_record
class LearnOptions(TrainOptions, ResultOptions):
    output: Annotated[
        File | None, _file(Panel.FIRST, "The folder to write.", "DIR", spelt=_OUTPUT, required=True)
    ] = field(default=None, kw_only=False)
    column: Annotated[str, _COLUMN] = "learned"
    policy: Annotated[
        str | Spec | None,
        Flag(Panel.MODELS, "SPEC", "How the scores would be served. [default: top(learned)]"),
    ] = None


@_record
class ScoreOptions(Options):
    model: Annotated[
        Any, _file(Panel.FIRST, "The folder that `learn` wrote.", "MODEL", spelt=("model",))
    ] = field(kw_only=False)
    candidates: Annotated[Data, TrainOptions.flags()["candidates"]] = field(kw_only=False)
    output: Annotated[File, _Written.flags()["output"]] = field(kw_only=False)
    requests: Annotated[
        Data | None,
        _file(
            Panel.FIRST,
            "A log, or any table of requests, with the context. [default: the candidates]",
            many=True,
        ),
    ] = None
    column: Annotated[str, _COLUMN] = "learned"


def _anew(name: str) -> Flag:
    flag = EvaluateOptions.flags()[name]
    return replace(flag, help=flag.help + " [default: the tallies']")


@_record
class MergeOptions(OutputOptions):
    tallies: Annotated[
        File | Iterable[File],
        _file(Panel.FIRST, "Saved tallies, or globs.", "TALLY", many=True, spelt=("tallies",)),
    ] = field(kw_only=False)
    save_tally: Annotated[File | None, _file(Panel.TALLIES, "Write their sum as one tally.")] = None
    per: Annotated[str | None, _anew("per")] = None
    guardrails: Annotated[Guardrails | None, _anew("guardrails")] = None
    level: Annotated[float | None, _anew("level")] = None


@_record
class ValidateOptions(DocumentOptions):
    offline: Annotated[
        Data,
        _file(
            Panel.FIRST, "A result, or a table of policy and value.", "OFFLINE", spelt=("offline",)
        ),
    ] = field(kw_only=False)
    online: Annotated[Data, _file(Panel.FIRST, "A table of policy and value, from A/B tests.")] = (
        field(kw_only=False)
    )


_Keywords = ParamSpec("_Keywords")
_Record = TypeVar("_Record", bound=Options)
_Returned = TypeVar("_Returned")


def keywords(
    record: Callable[_Keywords, _Record],
) -> Callable[[Callable[[_Record], _Returned]], Callable[_Keywords, _Returned]]:
    """Turn a function of a record into a function of its fields, for editors and `help` too."""
    fields = inspect.signature(record).parameters
    flags = EvaluateOptions.flags() | cast(type[Options], record).flags()
    spelt = {each: name for name, flag in flags.items() for each in flag.spellings(name)}

    def decorate(run: Callable[[_Record], _Returned]) -> Callable[_Keywords, _Returned]:
        @wraps(run, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
        def called(*args: _Keywords.args, **given: _Keywords.kwargs) -> _Returned:
            for name in given.keys() - fields.keys():
                raise TypeError(f"{run.__name__}() has no keyword {name!r}.{nearest(name, fields)}")
            with naming_options(spelt):
                return run(record(*args, **given))

        types = get_type_hints(record)  # without their flags
        bare = [each.replace(annotation=types[name]) for name, each in fields.items()]
        vars(called)["__signature__"] = inspect.signature(run).replace(parameters=bare)
        return called

    return decorate


def several(given: object) -> list[str]:
    """One value or many, as a list of texts."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [] if given is None else [str(given)]
    return [str(each) for each in given]


def pairs(given: object) -> list[str]:
    """As `several`, with a mapping's entries as `KEY=VALUE`."""
    if isinstance(given, Mapping):
        return [f"{key}={value}" for key, value in given.items()]
    return several(given)
