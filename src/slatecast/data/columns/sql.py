"""From an expression's text to its steps. sqlglot parses it, and Polars knows the functions."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl
from sqlglot import Dialect, TokenType, exp, generator, parse_one, parser, tokens
from sqlglot.dialects.dialect import trim_sql
from sqlglot.errors import SqlglotError

from slatecast.data.columns.steps import Expression, Operand, Step, Use
from slatecast.data.names import fold
from slatecast.errors import InputError

_SYNTAX = ("CAST", "TRY_CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM")
_OF_TEXT = re.compile(
    r"(bit_|char_|character_|octet_)?length|concat(_ws)?|(starts|ends)_with|initcap|left|right"
    r"|lower|upper|[lr](pad|trim)|normalize|regexp_\w+|replace|reverse|split_part|string_to_array"
    r"|strpos|strptime|substr|date|to_date|time|timestamp|datetime"
)
_OF_TIME = re.compile(r"date_\w+|strftime|year|quarter|month|week|day\w*|hour|minute|second")
_FUNCTIONS = {
    **dict.fromkeys(["coalesce", "ifnull", "nullif"], Use.ALIKE),
    **dict.fromkeys(["greatest", "least"], Use.ORDERED),
}
_OPERATORS: dict[Use, tuple[type[Any], ...]] = {
    Use.ALIKE: (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In),
    Use.ORDERED: (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between),
    Use.SUM: (exp.Add, exp.Sub),
    Use.NUMBER: (exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg),
    Use.TRUTH: (exp.And, exp.Or, exp.Not),
    Use.TIME: (exp.Extract,),
    Use.TEXT: (
        *(exp.Like, exp.ILike, exp.RegexpLike, exp.RegexpILike, exp.DPipe),
        *(exp.StrPosition, exp.Substring, exp.Trim),
    ),
}
_BARE_DATE = re.compile(r"(19|20)\d\d([-/]\d\d?){1,2}|\d\d?([-/])\d\d?\3\d{2,4}")


def _date(args: list[Any]) -> Any:
    """Polars' own takes only text."""
    return (
        exp.cast(args[0], "date")
        if len(args) == 1
        else exp.Anonymous(this="date", expressions=args)
    )


class _Polars(Dialect):
    """Functions pass through by name, since sqlglot would respell them."""

    class Tokenizer(tokens.Tokenizer):
        IDENTIFIERS = ['"', "`"]  # noqa: RUF012
        KEYWORDS = tokens.Tokenizer.KEYWORDS | {
            "~": TokenType.RLIKE,
            "//": TokenType.DIV,
            "<=>": TokenType.NULLSAFE_EQ,
        }

    class Parser(parser.Parser):
        FUNCTIONS = {"DATE": _date}  # noqa: RUF012
        FUNCTION_PARSERS = {name: parser.Parser.FUNCTION_PARSERS[name] for name in _SYNTAX}  # noqa: RUF012
        NO_PAREN_FUNCTIONS = {}  # noqa: RUF012

    class Generator(generator.Generator):
        SINGLE_STRING_INTERVAL = True
        TRANSFORMS = generator.Generator.TRANSFORMS | {
            exp.Array: lambda self, e: f"[{self.expressions(e, flat=True)}]",
            exp.If: lambda self, e: self.func("IF", e.this, e.args["true"], e.args.get("false")),
            exp.IntDiv: lambda self, e: self.binary(e, "//"),
            exp.RegexpILike: lambda self, e: self.binary(e, "~*"),
            exp.StrPosition: lambda self, e: self.func("STRPOS", e.this, e.args["substr"]),
            exp.Trim: trim_sql,
        }


def steps_of(text: str) -> Expression | None:
    try:
        tree: Any = parse_one(text, dialect=_Polars)
    except (SqlglotError, RecursionError) as error:
        if RecursionError in (type(error), type(error.__context__)):
            raise InputError(
                f"The expression {text[:40]!r}… has too many brackets inside each other.\n"
                "Add its inner part to the table as a column."
            ) from None
        return None
    # SQL reads a misspelt two-word name, `click rate`, as `click AS rate`.
    if isinstance(tree, exp.Alias) and isinstance(tree.this, exp.Column):
        return None
    for node in tree.walk():
        node.comments = None
    root = exp.Paren(this=tree.unalias().unnest())
    is_column = isinstance(root.this, exp.Column)
    operations = [node for node in root.bfs() if node is root.this or _is_operation(node)]
    for node in operations:
        _refuse_bare_date(node)
    steps: list[Step] = []
    try:
        for node in reversed(operations):
            result = exp.column("result")
            is_text = isinstance(node, exp.Cast) and _cast_use(node) is Use.TEXT
            result.meta["operand"] = Operand("", "…", step=len(steps), cast_to_text=is_text)
            node.replace(result)
            steps.append(_step(exp.Paren(this=node)))
    except (pl.exceptions.PolarsError, ValueError):
        return None
    return Expression(steps, is_column)


def without_values(text: str, columns: Collection[str]) -> str:
    """With '…' for each value that one of these columns is compared with, and no comments."""
    tree = parse_one(text, dialect=_Polars)
    for comparison in [*_comparisons(tree, columns)]:
        for listing in comparison.find_all(exp.In):  # lists of any length read alike
            listing.set("expressions", listing.expressions[:1])
        for value in [*comparison.find_all(exp.Literal)]:
            value.replace(exp.Literal.string("…"))
    return tree.sql(_Polars, comments=False)


def names_values(text: str, columns: Collection[str]) -> bool:
    """Whether it singles out values of these columns, as `user % 2 = 0` or `request < 9` do not."""

    def singles_out(part: Any) -> bool:
        is_number = part.find(exp.Mod, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
        return any(value.is_string or not is_number for value in part.find_all(exp.Literal))

    return any(map(singles_out, _comparisons(parse_one(text, dialect=_Polars), columns)))


def _comparisons(tree: Any, columns: Collection[str]) -> Iterator[Any]:
    """Around each use of these columns, the largest part with no AND, OR or THEN above it."""
    for part in [*tree.find_all(exp.Column)]:
        if fold(".".join(name.name for name in part.parts)) in columns:
            while part.parent and not isinstance(part.parent, exp.Connector | exp.If):
                part = part.parent
            yield part


def _is_operation(node: Any) -> bool:
    if isinstance(node, exp.Interval):  # Polars can add a month only where it is spelt out
        return not isinstance(node.parent, exp.Add | exp.Sub)
    is_part = isinstance(node, exp.Paren | exp.Array) or node.arg_key == "ifs"
    kinds = exp.Binary | exp.Unary | exp.Func | exp.In | exp.Between | exp.Bracket
    return isinstance(node, kinds) and not is_part and not node.is_number


def _refuse_bare_date(node: Any) -> None:
    is_whole = not isinstance(node.parent, exp.Sub | exp.Div | exp.Add | exp.Mul)
    compared = is_whole and node.find_ancestor(exp.Predicate, exp.Cast)
    written = (
        node.sql().replace(" ", "")
        if compared and isinstance(node, exp.Sub | exp.Div) and len([*node.walk()]) <= 5
        else ""
    )
    if _BARE_DATE.fullmatch(written):
        raise InputError(
            f"{written} is arithmetic in SQL, and no date.\n"
            "Write a date in single quotes, as '2024-01-31'."
        )


def _step(holder: Any) -> Step:
    """Its operands are named in turn, so Polars meets none of the user's names."""
    operands: list[tuple[Use, list[Operand]]] = []
    count = 0

    def named(node: Any, use: Use) -> Iterator[Operand]:
        nonlocal count
        if operand := _operand(node := node.unnest(), use):
            node.replace(exp.column(name := f"_{(count := count + 1)}")).meta["named"] = True
            yield replace(operand, name=name)

    for use, nodes in [*_uses(holder.this)]:
        operands.append((use, [each for node in nodes if node for each in named(node, use)]))
    rest = [column for column in holder.find_all(exp.Column) if "named" not in column.meta]
    operands.append((Use.ANY, [each for node in rest for each in named(node, Use.ANY)]))
    for number in holder.find_all(exp.Literal):
        # Polars reads 1.0 as a decimal, and rounds 1.0 / 34 to 7 places. 1.0e0 is a float.
        if number.is_number and not number.name.isdigit():
            number.set("this", f"{float(number.name):.17e}")
    operation = pl.sql_expr(holder.this.sql(_Polars))
    if isinstance(holder.this, exp.Div):  # as in SQL, so that coalesce can replace it
        operation = pl.when(operation.is_finite()).then(operation)
    return Step(operation, [(use, group) for use, group in operands if group])


def _operand(node: Any, use: Use) -> Operand | None:
    """None for a constant that stays as it was written."""
    if isinstance(node, exp.Column):
        name = ".".join(part.name for part in node.parts)
        operand: Operand = node.meta.get("operand") or Operand("", name, column=True)
        return operand
    if use in (Use.ANY, Use.TEXT, Use.TRUTH):
        return None
    if node.is_string or isinstance(node, exp.Boolean):
        return Operand("", node.sql(), constant=node.this)
    if node.is_number and use is not Use.NUMBER:
        text = node.sql()
        is_whole = re.fullmatch(r"-?\d{1,38}", text)
        return Operand("", text, constant=int(text) if is_whole else float(text))
    return None


def _uses(node: Any) -> Iterator[tuple[Use, Sequence[Any]]]:
    if isinstance(node, exp.In):  # a blank equals nothing
        node.set("expressions", [each for each in node.expressions if each != exp.Null()])
    parts = [*node.iter_expressions()]
    match node:
        case exp.Case():
            tests = [each.this for each in node.args["ifs"]]
            yield (Use.ALIKE, [node.this, *tests]) if node.this else (Use.TRUTH, tests)
            results = [each.args["true"] for each in node.args["ifs"]]
            yield Use.ALIKE, [*results, node.args.get("default")]
        case exp.If():
            yield Use.TRUTH, parts[:1]
            yield Use.ALIKE, parts[1:]
        case exp.Is() if isinstance(node.expression, exp.Boolean):
            yield Use.TRUTH, parts[:1]
        case exp.Cast() if not isinstance(node, exp.TryCast):
            yield _cast_use(node), [node.this]
        case exp.Anonymous():
            yield from _function_uses(node.name.lower(), node.expressions)
        case exp.Add() | exp.Sub() if any(isinstance(part, exp.Interval) for part in parts):
            yield Use.TIME, parts
        case _:
            yield from ((use, parts) for use, of in _OPERATORS.items() if isinstance(node, of))


def _cast_use(cast: Any) -> Use:
    types = exp.DataType
    if cast.is_type(*types.TEXT_TYPES, "time"):
        return Use.TEXT
    if cast.is_type(*types.TEMPORAL_TYPES):
        return Use.TIME
    return Use.NUMBER if cast.is_type(*types.NUMERIC_TYPES, "boolean") else Use.ANY


def _function_uses(name: str, given: Sequence[Any]) -> Iterator[tuple[Use, Sequence[Any]]]:
    columns = [each for each in given if isinstance(each.unnest(), exp.Column)]
    if name in _FUNCTIONS:
        yield _FUNCTIONS[name], given
    elif name in ("timestamp", "datetime") and len(given) == 1:
        yield Use.TIME, given
    elif _OF_TIME.fullmatch(name):
        yield Use.TIME, columns
    elif _OF_TEXT.fullmatch(name):
        yield Use.TEXT, given if name.startswith("concat") else given[:1]
    elif not name.startswith("array_"):
        yield Use.NUMBER, columns
