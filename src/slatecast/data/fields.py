"""What a job reads from a table, and the values that each kind of field may hold."""

import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Mask

#: Probabilities computed in float32 can pass 1 by a rounding error.
_ONE = 1 + 1e-6
LARGEST = 1e100  # squares and their sums stay finite
LAST_SLOT = 1_000_000
#: Shelves and cards are numbered below this.
CARDS = 1_000


class Kind(StrEnum):
    ID = "id"
    #: Text that may be blank: a user, a group or a categorical feature.
    LABEL = "label"
    SLOT = "slot"
    REWARD = "reward"
    #: A number that may be blank: a feature, or a slate reward given on one row.
    MEASURE = "measure"
    PROPENSITY = "propensity"
    PROBABILITY = "probability"
    #: A blank is -inf, and that means never to be shown.
    SCORE = "score"
    NUMBER = "number"
    #: 1 where true, 0 where false, and blank where unknown.
    CONDITION = "condition"


@dataclass(frozen=True)
class Field:
    """A column, or a SQL expression of columns, read as one kind of value."""

    text: str
    kind: Kind
    #: The columns that it reads, by their folded names.
    columns: tuple[str, ...]
    is_expression: bool = False
    #: Ids that are whole numbers in every source are kept as such, which is faster.
    whole: bool = False
    #: Whether it may be blank whatever its kind. So then is -inf, and a label for nobody.
    optional: bool = field(default=False, compare=False)

    @property
    def key(self) -> str:
        """Its column's name in a checked chunk."""
        return f"{self.kind}:{self.text if self.is_expression else ','.join(self.columns)}"

    @property
    def is_numeric(self) -> bool:
        return self.kind not in (Kind.ID, Kind.LABEL)

    @property
    def is_grid(self) -> bool:
        """Whether it is a slot that is given by its shelf and its card."""
        return self.kind is Kind.SLOT and len(self.columns) == 2 and not self.is_expression


def columns_of(fields: Iterable[Field | None]) -> set[str]:
    return {column for each in fields if each for column in each.columns}


_Rule = tuple[Callable[[Floats], Mask], str, str]
_LOGS = "If these are log-probabilities, give the expression 'exp({column})'."
_SCORES = "If these are scores to sort by, give 'top({column})'."
_PERCENT = "If these are percentages, give the expression '{column} / 100'."
_FINITE: _Rule = (
    lambda v: np.abs(v) > LARGEST,
    "the {kind} is infinite, or beyond 1e100",
    "Correct it in the export.",
)
_FILLED: _Rule = (np.isnan, "the {kind} is blank or NaN", "Every row needs one: fill it in.")
_NEGATIVE: _Rule = (lambda v: v < 0, "the {kind} is negative", _LOGS)
_ABOVE_ONE: _Rule = (lambda v: v > _ONE, "the {kind} is above 1", _PERCENT)
_RULES: dict[Kind, list[_Rule]] = {
    Kind.SLOT: [
        _FILLED,
        (
            lambda v: (v < 0) | (v > LAST_SLOT) | (v != np.floor(v)),
            "the slot is not a whole number from 0 to 1,000,000",
            "Number the slots from 0 or 1, or name another column with --slot.",
        ),
    ],
    Kind.REWARD: [
        (np.isnan, _FILLED[1], "If a blank means 0, give the expression 'coalesce({column}, 0)'."),
        _FINITE,
    ],
    Kind.MEASURE: [(_FINITE[0], "the value is infinite, or beyond 1e100", _FINITE[2])],
    Kind.PROPENSITY: [
        _FILLED,
        _NEGATIVE,
        _ABOVE_ONE,
        (
            lambda v: v < sys.float_info.min,
            "the propensity is zero",
            "A shown item had some chance of being shown. Export it with more digits.",
        ),
    ],
    Kind.PROBABILITY: [
        _FILLED,
        *(
            (breaks, problem, f"{_SCORES} {remedy}")
            for breaks, problem, remedy in (_NEGATIVE, _ABOVE_ONE)
        ),
    ],
    Kind.SCORE: [
        (
            np.isnan,
            "the score is NaN",
            "If that means never, give the score as '{column} + 0', where NaN is a blank.",
        ),
        (lambda v: v > LARGEST, _FINITE[1], _FINITE[2]),
    ],
    Kind.NUMBER: [_FILLED, _FINITE],
    Kind.CONDITION: [
        (
            lambda v: (v < 0) | (v > 1) | (v * (1 - v) > 0),
            "it is neither true nor false",
            "Give --where a comparison, as in \"market = 'de'\".",
        )
    ],
}


def faults(field: Field, values: pl.Series) -> Iterator[tuple[Mask, str, str]]:
    """For each rule of their kind that `values` break: the rows, the problem and its remedy."""
    if field.kind is Kind.ID and values.null_count() and not field.optional:
        yield values.is_null().to_numpy(), "the id is blank", _FILLED[2]
    if not field.is_numeric or values.is_empty():
        return
    numbers = values.to_numpy()
    if field.optional and field.kind is Kind.SLOT:
        numbers = np.where(np.isnan(numbers), 0, numbers)
    # Most rules bound a range, so the extremes settle them. A NaN spreads to both.
    extremes = np.array([numbers.min(), numbers.max()])
    fractions = field.kind is Kind.SLOT and (numbers != np.floor(numbers)).any()
    bounded = not fractions and not np.isnan(extremes[0])
    column = field.text if field.text.isidentifier() else f'"{field.text}"'
    column = f"({field.text})" if field.is_expression else column
    for breaks, problem, remedy in _RULES[field.kind]:
        if breaks(extremes if bounded else numbers).any():
            quoted = re.sub(
                r"'([^']*{column}[^']*)'", lambda m: shlex.quote(m[1].format(column=column)), remedy
            )
            yield breaks(numbers), problem.format(kind=field.kind), quoted
