"""From what users type to policies."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from slatecast.data.fields import Kind
from slatecast.data.inputs import Inputs
from slatecast.data.names import fold
from slatecast.data.roles import find, is_none, require
from slatecast.errors import InputError, nearest
from slatecast.options import Policies
from slatecast.policies import listed, mixture, rules, scored, stated
from slatecast.policies.logger_checks import verified
from slatecast.policies.policy import UNKNOWN_LOGGER, Policy, unknown_logger
from slatecast.policies.stated import Meaning
from slatecast.specs import Spec, count, labelled, number, one_of, parse
from slatecast.urls import redacted

MOST_POLICIES = 1_000
MEANINGS = {str(meaning): meaning for meaning in Meaning}


def resolve_policies(
    inputs: Inputs, given: Policies | Spec, meaning: Meaning | None, flag: str = "--policy"
) -> dict[str, Policy]:
    if not isinstance(given, Iterable | Spec):
        raise InputError("policies must map names to specs, or list columns.")
    named = list(given.items() if isinstance(given, Mapping) else _named(inputs, given))
    if not named:
        raise InputError(
            "There is no policy to evaluate.\nName one, as in --policy 'v2=top(score)'."
        )
    if len(named) > MOST_POLICIES:
        raise InputError(f"{len(named):,} policies are too many: the limit is {MOST_POLICIES:,}.")
    policies: dict[str, Policy] = {}
    for name, spec in named:
        if (name := redacted(str(name))) in policies or name == "":
            raise InputError(
                f"Each policy needs a name of its own, and {name!r} is blank or taken."
            )
        policies[name] = _SpecReader(inputs, meaning, flag, Kind.PROBABILITY).policy(spec)
    return policies


def resolve_logger(
    inputs: Inputs, given: str | Spec | None, meaning: Meaning | None, column: str | None
) -> Policy:
    """`column` is what the user called the propensity, if anything."""
    reader = _SpecReader(inputs, meaning, "--logger", Kind.PROPENSITY)
    logged, offered = inputs.roles.propensity, inputs.candidates
    if fold(str(given)) == UNKNOWN_LOGGER:
        return unknown_logger()
    if given is None and offered:
        if (column is None or is_none(column)) and (default := find(offered.table, "propensity")):
            given = default.text
        elif column is not None and not is_none(column) and reader.is_offered(column):
            given = column
    if given is None:
        return stated.column(require(inputs.table, "propensity", logged), meaning)
    spec = given if isinstance(given, Spec) else parse(str(given))
    if spec and spec.name == "mixture" and str(given) not in inputs.table:
        return replace(_mixture(reader, spec), spec=redacted(str(given)))
    return verified(reader.policy(given), logged, meaning)


def greedy(inputs: Inputs, score: object, epsilon: float) -> Policy:
    """The `top` of a logger's score. Nobody typed it, so a masked score is no reason to refuse."""
    rule = replace(rules.top(epsilon), masks=False)
    return _SpecReader(inputs, None, "--logger", Kind.PROBABILITY).by_score("top", score, rule)


def _mixture(reader: "_SpecReader", spec: Spec) -> Policy:
    inputs, options = reader.inputs, dict(spec.options)
    by, ratio = options.pop("by", None), options.pop("shares", None)
    given = [*map(labelled, spec.args), *options.items()]
    # One of the policies may give no chance to what another showed.
    part = replace(reader, kind=Kind.PROBABILITY).policy
    parts = {
        fold(name): part(each if isinstance(each, Spec) else str(each)) for name, each in given
    }
    if len(parts) < max(len(given), 2) or (by is None) == (ratio is None):
        raise InputError(
            "mixture takes two or more different policies, and how the requests were divided:\n"
            "  mixture(old=p_old, new=p_new, by=COLUMN)  the column says 'old' or 'new'\n"
            "  mixture(p_old, p_new, shares=3:1)"
        )
    if by is None:
        rule = "a number above 0 for each policy, as in 3:1"
        if len(texts := str(ratio).split(":")) != len(parts):
            raise InputError(f"shares must be {rule}, not {str(ratio)!r}.")
        sizes = [number(text, "shares", rule, lambda n: 0 < n < math.inf) for text in texts]
    else:
        column = inputs.group(str(by), "mixture's by")
        sizes = [*mixture.served(inputs, column, list(parts))]
    mixed = mixture.mixture(list(parts.values()), [size / sum(sizes) for size in sizes])
    if by is None:
        return mixed
    logged = inputs.roles.propensity
    checked = {name: verified(each, logged, reader.meaning) for name, each in parts.items()}
    return mixture.held_to_own(mixed, checked, column)


def _named(inputs: Inputs, given: Iterable[str] | str | Spec) -> Iterator[tuple[str, str | Spec]]:
    tables = [inputs.table, *([inputs.candidates.table] if inputs.candidates else [])]
    taken = {column for field in inputs.roles.fields for column in field.columns}
    for text in [given] if isinstance(given, str | Spec) else given:
        if not isinstance(text, str):
            yield str(text), text
            continue
        name, equals, spec = (part.strip() for part in text.partition("="))
        if any(text in table for table in tables):
            yield text.strip(), text
        elif equals and "(" not in name:
            yield name, spec
        elif "(" not in text and any(mark in text for mark in "*?["):
            found = {fold(c): c for table in tables for c in table.matching(text)}
            if not (free := [column for key, column in found.items() if key not in taken]):
                tables[-1].missing(f"no column matches --policy {text!r}.")
            yield from zip(free, free, strict=True)
        else:
            yield text.strip(), text


@dataclass(frozen=True)
class _SpecReader:
    inputs: Inputs
    meaning: Meaning | None
    flag: str
    #: How a column of the log is checked.
    kind: Kind

    def policy(self, given: str | Spec) -> Policy:
        builders: dict[str, Callable[..., Policy]] = {
            "probability": self.probability,
            "uniform": self.uniform,
            "softmax": self.softmax,
            "top": self.top,
            "shuffle": self.shuffle,
            "swap": self.swap,
            "explore": self.explore,
            "lists": self.lists,
        }
        if not isinstance(given, str | Spec):
            raise InputError(
                f"A policy cannot be a {type(given).__name__}.\n"
                "Give a column's name, or wrap a scoring function in sc.softmax or sc.top."
            )
        spec = given if isinstance(given, Spec) else parse(given)
        offered = self.inputs.candidates
        is_column = isinstance(given, str) and (
            given in self.inputs.table or (offered and given in offered.table)
        )
        if is_column or spec is None or spec.name not in builders:
            return self.probability(str(given))
        return replace(spec.build(builders[spec.name]), spec=redacted(str(given)))

    def lists(self, slates: object) -> Policy:
        is_logger = self.flag == "--logger"
        if callable(slates):
            return listed.from_sampler(self.inputs, slates, is_logger)
        is_quoted = isinstance(slates, str) and slates[:1] in "'\"" and slates.endswith(slates[:1])
        return listed.from_table(self.inputs, str(slates)[1:-1] if is_quoted else slates, is_logger)

    def is_offered(self, text: str) -> bool:
        """Whether a column or an expression belongs to the candidates table."""
        if self.inputs.candidates is None:
            return False
        table = self.inputs.candidates.table
        columns = table.reads(text)
        return bool(columns) and all(column in table for column in columns)

    def probability(self, column: str, kind: object = None) -> Policy:
        offered, log = self.inputs.candidates, self.inputs.table
        in_log = all(name in log for name in log.reads(column))
        if offered and kind is None and (self.is_offered(column) or not in_log):
            scores = scored.from_probabilities(
                self.inputs.offered(column, Kind.PROBABILITY, self.flag)
            )
            policy = scored.scored(column, scores, rules.PROBABILITIES, offered.ranking)
            return replace(policy, score=column)
        if (
            not in_log
            and column.isidentifier()
            and self.flag == "--policy"
            and not nearest(column, log.columns)
        ):
            log.missing(
                f"no column {column!r} for --policy. If it is a score, give its table with "
                f"--candidates FILE --policy 'top({column})'."
            )
        meaning = self.meaning if kind is None else one_of(kind, "kind", MEANINGS)
        if meaning is None and offered and not offered.ranking and self.kind is Kind.PROBABILITY:
            meaning = Meaning.INDEPENDENT
        return stated.column(self.inputs.logged(column, self.kind, self.flag), meaning)

    def uniform(self, items: object = None) -> Policy:
        size = None if items is None else count(items, "uniform's number of items")
        offered = self.inputs.candidates
        if size and (not offered or (offered.ranking and self.meaning is Meaning.INDEPENDENT)):
            return stated.uniform(size, self.meaning)
        ranking = self.inputs.need_candidates("uniform, without a number of items,").ranking
        return scored.scored("uniform", scored.equal(size), rules.softmax(), ranking, uniform=True)

    def softmax(self, column: object, temperature: object = 1, epsilon: object = 0) -> Policy:
        return self.by_score("softmax", column, rules.softmax(temperature, epsilon))

    def top(self, column: object, epsilon: object = 0) -> Policy:
        rule = rules.top(epsilon)
        return replace(self.by_score("top", column, rule), top_epsilon=rule.epsilon)

    def shuffle(self, column: object, top: object, rate: object = 1) -> Policy:
        return self.by_score("shuffle", column, rules.shuffle(top, rate))

    def swap(self, column: object, rate: object) -> Policy:
        return self.by_score("swap", column, rules.swap(rate))

    def explore(self, column: object, slots: object, rate: object) -> Policy:
        return self.by_score("explore", column, rules.explore(slots, rate))

    def by_score(self, name: str, source: object, rule: rules.ScoreRule) -> Policy:
        inputs = self.inputs
        offered = inputs.need_candidates(f"{name}(…)")
        if callable(source):
            asked = inputs.read_context()
            if getattr(source, "reads_requests", False):
                asked = [*asked, *filter(None, (inputs.roles.request, inputs.roles.query))]
            inputs.unshare |= bool(asked)
            scores = scored.from_function(source, [*offered.keys, *inputs.read_features()], asked)
        else:
            scores = scored.from_column(inputs.offered(str(source), Kind.SCORE, self.flag))
        return replace(scored.scored(name, scores, rule, offered.ranking), score=source)
