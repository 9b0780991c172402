"""Curves of attention: the one that `--position-bias` gives, and those that are fitted."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from slatecast.arrays import Floats, Mask
from slatecast.data.batch import Batch
from slatecast.data.fields import Field, Kind
from slatecast.data.inputs import Inputs
from slatecast.errors import InputError
from slatecast.specs import number

_FLAG = "--position-bias"
_NUMBERS = re.compile(
    r"[\[(]?\s*((?:[-+\d.e]+|nan|inf)(?:\s*[,;\s]\s*(?:[-+\d.e]+|nan|inf))*)[,\s]*[\])]?", re.I
)


@dataclass(frozen=True)
class KnownCurve:
    """Either numbers for the slots in turn, or a column of the log."""

    values: tuple[float, ...] = ()
    column: Field | None = None

    @classmethod
    def of(cls, given: str, inputs: Inputs) -> "KnownCurve":
        listed = None if given in inputs.table else _NUMBERS.fullmatch(given.strip())
        if listed is None:
            return cls(column=inputs.logged(given, Kind.NUMBER, _FLAG))
        name, rule = f"Each slot's attention in {_FLAG}", "a number above 0"
        texts = re.split(r"[,;\s]+", listed[1])
        return cls(tuple(number(text, name, rule, lambda x: 0 < x < math.inf) for text in texts))

    def __str__(self) -> str:
        return self.column.text if self.column else ",".join(map(repr, self.values))

    def on(self, batch: Batch) -> Floats:
        """By [request, slot]."""
        if self.column:
            values = batch.numbers(self.column)
            problem = "the chance that a slot is looked at must be above 0"
            batch.reject(~(values > 0), self.column, problem, f"Correct it, or leave out {_FLAG}.")
            return values
        places = batch.places
        if (needed := int(places.max()) + 1) > len(self.values):
            raise InputError(
                f"{_FLAG} is too short: it has {len(self.values)} values, and {batch.table.name} "
                f"has {needed} slots or more.\n"
                "Give one for each slot, or leave it out to fit the curve."
            )
        return np.array(self.values)[places]


@dataclass(frozen=True)
class Curves:
    """By [layout, place]: the items shown, their total attention, and draws of its error."""

    filled: Floats
    sums: Floats
    errors: Floats

    @property
    def attention(self) -> Floats:
        """A layout that never filled a place has the mean of all layouts there."""
        usual = (self.sums.sum(axis=0) + 1e-9) / (self.filled.sum(axis=0) + 1e-6)
        return np.asarray((self.sums + 1e-3 * usual) / (self.filled + 1e-3))

    def of(self, layouts: Mask | slice = slice(None)) -> Floats:
        """The three side by side, by [place, part], for one request of these layouts."""
        parts = np.dstack([self.filled, self.sums, self.errors])[layouts].sum(axis=0)
        return np.asarray(parts / max(parts[:, 0].max(), 1))


def relative(parts: Floats) -> Iterator[tuple[int, float, float]]:
    """From `Curves.of`: each place, its attention beside the first's, and its log's error."""
    places = np.flatnonzero(parts[:, 0])
    attention, draws = parts[places, 1] / parts[places, 0], parts[places, 2:] / parts[places, 1:2]
    errors = np.sqrt(np.mean((draws - draws[0]) ** 2, axis=1))
    return zip(places.tolist(), (attention / attention[0]).tolist(), errors.tolist(), strict=True)
