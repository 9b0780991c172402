"""An expression as steps of one operation each.

A step's operands are cast to the types that it needs before Polars runs it. Steps also keep a long
sum cheap: Polars takes 30 s to plan one of 1,000 terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import polars as pl


class Use(Enum):
    """What an operation needs of some operands."""

    ANY = auto()
    NUMBER = auto()
    TRUTH = auto()
    TEXT = auto()
    TIME = auto()
    #: Numbers, or times that are shifted or subtracted.
    SUM = auto()
    #: Values of one type, which can be equal.
    ALIKE = auto()
    #: Values of one type, which has an order.
    ORDERED = auto()


@dataclass(frozen=True)
class Operand:
    """A column, the result of an earlier step, or else a constant."""

    #: Its name in the step, and how the user wrote it.
    name: str
    text: str
    column: bool = False
    step: int | None = None
    constant: str | int | float | None = None
    #: Whether the user has said that it is text, whatever it looks like.
    cast_to_text: bool = False


@dataclass(frozen=True)
class Step:
    operation: pl.Expr
    operands: Sequence[tuple[Use, Sequence[Operand]]] = ()


@dataclass(frozen=True)
class Expression:
    #: The last gives its value.
    steps: Sequence[Step]
    #: Whether it is only a column's name, in quotes or brackets.
    is_column: bool = False

    @property
    def columns(self) -> list[str]:
        groups = (group for step in self.steps for _, group in step.operands)
        return [*{each.text: 0 for group in groups for each in group if each.column}]
