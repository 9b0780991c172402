"""Specs such as `softmax(score, temperature=2)`: parsed, never evaluated."""

import inspect
import math
import os
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Number
from typing import Any, TypeVar

from slatecast.errors import InputError, listed

T = TypeVar("T")

_CALL = re.compile(r"\s*([A-Za-z][\w-]*)\s*(?:\((.*)\))?\s*", re.DOTALL)
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[][(),]""")
_KEYWORD = re.compile(r"([A-Za-z_]\w*)\s*=(.*)", re.DOTALL)
_LABELLED = re.compile(r"""('[^']*'|"[^"]*"|[\w.+-]+)\s*=(.*)""", re.DOTALL)


@dataclass(frozen=True)
class Spec:
    """A policy or an estimator, by name and arguments."""

    name: str
    args: tuple[object, ...] = ()
    options: Mapping[str, object] = field(default_factory=dict)

    def __str__(self) -> str:
        parts = [_describe(arg) for arg in self.args]
        parts += [f"{key}={_describe(value)}" for key, value in self.options.items()]
        return f"{self.name}({', '.join(parts)})" if parts else self.name

    def build(self, builder: Callable[..., T], *leading: object) -> T:
        """Call `builder` with `leading` and then this spec's arguments."""
        signature = inspect.signature(builder)
        try:
            signature.bind(*leading, *self.args, **self.options)
        except TypeError as error:
            takes = listed(list(signature.parameters)[len(leading) :]) or "no arguments"
            raise InputError(f"{str(self)!r}: {error}.\n{self.name} takes {takes}.") from None
        return builder(*leading, *self.args, **self.options)


def softmax(
    scores: str | Callable[..., object], temperature: float = 1, epsilon: float = 0
) -> Spec:
    """Softmax in each slot, or a Plackett–Luce ranking.

    `scores` is a column of the candidates table, or a function from a frame of candidates to
    their scores. `epsilon` is the chance of a uniform draw.
    """
    return Spec("softmax", (scores,), {"temperature": temperature, "epsilon": epsilon})


def top(scores: str | Callable[..., object], epsilon: float = 0) -> Spec:
    """The highest scores, with ties shared equally. The arguments are as for `softmax`."""
    return Spec("top", (scores,), {"epsilon": epsilon})


def shuffle(scores: str | Callable[..., object], top: int, rate: float = 1) -> Spec:
    """Sort by the score. With chance `rate`, put the best `top` items in a random order."""
    return Spec("shuffle", (scores,), {"top": top, "rate": rate})


def swap(scores: str | Callable[..., object], rate: float) -> Spec:
    """Sort by the score, pair neighbouring places, and swap each pair with chance `rate`."""
    return Spec("swap", (scores,), {"rate": rate})


def explore(scores: str | Callable[..., object], slots: int | Iterable[int], rate: float) -> Spec:
    """Sort by the score. With chance `rate`, each of these slots draws an item that is not shown.

    The first slot is 1.
    """
    named = tuple(slots) if isinstance(slots, Iterable) and not isinstance(slots, str) else slots
    return Spec("explore", (scores,), {"slots": named, "rate": rate})


def lists(slates: object) -> Spec:
    """A policy that is given by its slates.

    `slates` is a path or a frame with `request` or `query`, `slot` and `item`, and for a sampler
    `draw`. Or it is a function from one request's candidates and a NumPy generator to many slates.
    """
    return Spec("lists", (f"'{slates}'" if isinstance(slates, str) else slates,))


def uniform(items: int | None = None) -> Spec:
    """Uniform over so many items, or else over the candidates."""
    return Spec("uniform", () if items is None else (items,))


def probability(column: str, kind: str | None = None) -> Spec:
    """A column of probabilities. `kind` gives it another meaning than the propensities have."""
    return Spec("probability", (column,), {} if kind is None else {"kind": kind})


def estimator(name: str, **options: object) -> Spec:
    """An estimator whose options may be objects, as in `estimator("dr", model=Ridge())`."""
    return Spec(_canonical(name), (), options)


def parse(text: str) -> Spec | None:
    """Read `name` or `name(arguments)`. Anything else gives None."""
    call = _CALL.fullmatch(text)
    parts = _split(call[2] or "") if call else None
    if call is None or parts is None:
        return None
    args: list[object] = []
    options: dict[str, object] = {}
    for part in parts:
        if not (keyword := _KEYWORD.fullmatch(part)):
            args.append(part)
        elif keyword[1].lower() in options:
            raise InputError(f"{text!r} gives {keyword[1]} twice. Keep one.")
        else:
            options[keyword[1].lower()] = keyword[2].strip()
    return Spec(_canonical(call[1]), tuple(args), options)


def labelled(argument: object) -> tuple[str, object]:
    """Split `1=SPEC` or `"prod-v2"=SPEC`, which `parse` leaves whole as they may be SQL."""
    if not (isinstance(argument, str) and (found := _LABELLED.fullmatch(argument))):
        return str(argument), argument
    return found[1][1:-1] if found[1][0] in "'\"" else found[1], found[2].strip()


def number(value: object, name: str, rule: str, holds: Callable[[float], bool]) -> float:
    """An argument as a number that obeys `rule`."""
    try:
        parsed = float(str(value))
    except ValueError:
        parsed = math.nan
    if math.isnan(parsed) or not holds(parsed):
        raise InputError(f"{name} must be {rule}, not {str(value)!r}.")
    return parsed


def count(value: object, name: str, least: int = 1, most: float = math.inf) -> int:
    rule = f"a whole number from {least}" + (f" to {most:,}" if most < math.inf else "")
    return int(number(value, name, rule, lambda n: least <= n <= most and n.is_integer()))


def confidence(value: object) -> float:
    return number(value, "--level", "between 0 and 1, such as 0.95", lambda p: 0 < p < 1 - 1e-9)


def random_seed(value: object) -> int:
    # Arguments are read as floats, which would round a larger one.
    rule = "a whole number from 0"
    return int(number(value, "--seed", rule, lambda n: 0 <= n < 2**53 and n.is_integer()))


def optional_cap(value: object) -> float | None:
    return None if value is None else number(value, "--cap", "above 0", lambda cap: cap > 0)


def one_of(value: object, name: str, choices: Mapping[str, T]) -> T:
    """The choice that an argument names, in any letter case."""
    word = str(value).strip(" '\"").lower()
    if word not in choices:
        raise InputError(f"{name} must be one of {listed(choices)}, not {str(value)!r}.")
    return choices[word]


def _canonical(name: str) -> str:
    return name.lower().replace("_", "-")


def _split(arguments: str) -> list[str] | None:
    """Split at the commas outside brackets and quotes. None if the brackets don't pair up."""
    depth, start, parts = 0, 0, []
    for token in _TOKEN.finditer(arguments):
        depth += {"(": 1, "[": 1, ")": -1, "]": -1}.get(token[0], 0)
        if depth < 0:
            return None
        if token[0] == "," and depth == 0:
            parts.append(arguments[start : token.start()])
            start = token.end()
    parts.append(arguments[start:])
    return None if depth else [part.strip() for part in parts if part.strip()]


def _describe(value: Any) -> str:
    if value is None or isinstance(value, str | Number | Spec | os.PathLike):
        return str(value)
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1:
        return f"({', '.join(map(_describe, value))})"
    if hasattr(value, "fit") and not isinstance(value, type):
        text = " ".join(repr(value).split())
        # scikit-learn abridges a long description, which must still tell two models apart.
        if "..." in text and hasattr(value, "get_params"):
            return f"{type(value).__name__}#{zlib.crc32(repr(value.get_params()).encode()):08x}"
        return text
    return str(getattr(value, "__name__", type(value).__name__))
