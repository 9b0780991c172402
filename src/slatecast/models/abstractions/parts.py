"""What `by=` says of a slate: histograms, the top slots' attributes, or a user's function."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from slatecast.arrays import Ints, Mask
from slatecast.data.batch import Batch
from slatecast.data.fields import Field, Kind
from slatecast.data.grouping.stream import MOST_SLOTS
from slatecast.data.inputs import Inputs
from slatecast.data.lists import Lists
from slatecast.data.names import fold
from slatecast.errors import InputError
from slatecast.models.features import Features
from slatecast.specs import Spec, count, number, parse

_BY = "lips(by=…)"


@dataclass(frozen=True)
class Attribute:
    """One attribute of the first `slots` items: in order, or as a histogram."""

    attribute: Field
    slots: int
    ordered: bool
    edges: tuple[float, ...]

    def values(self, lists: Lists) -> pl.Series:
        """Each candidate's attribute, as text."""
        values = lists.column(self.attribute)
        if self.edges:
            edges = [f"{edge:.15g}" for edge in self.edges]
            bands = [f"<{edges[0]}", *map("{}–{}".format, edges, edges[1:]), f"≥{edges[-1]}"]
            numbers = values.to_numpy()
            band = np.searchsorted(self.edges, numbers, side="right")
            return pl.Series([*bands, "(blank)"]).gather(np.where(np.isnan(numbers), -1, band))
        if values.dtype.is_float():
            values = (values + 0.0).fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        return values.cast(pl.String).fill_null("(blank)")


@dataclass(frozen=True)
class Parts:
    #: The ordered ones first.
    parts: tuple[Attribute, ...]

    def __str__(self) -> str:
        return "; ".join(
            f"{'top' if p.ordered else 'histogram'}({p.attribute.key}, {p.slots}, {p.edges})"
            for p in self.parts
        )

    def codes(self, lists: Lists) -> Ints:
        """Attributes as numbers, by [part, candidate]."""

        def compute() -> Ints:
            ranks = [part.values(lists).rank("dense").to_numpy() for part in self.parts]
            return np.array(ranks, dtype=np.int64)

        return lists.once(self, compute)

    def alike(self, batch: Batch, slates: Ints) -> Mask:
        """Which slates are in the logged one's class, by [request, slate]."""
        assert batch.candidates is not None
        alike = np.ones(slates.shape[:2], dtype=bool)
        for part, codes in zip(self.parts, self.codes(batch.candidates.lists), strict=True):
            drawn = codes[slates[..., : part.slots]]
            logged = codes[batch.candidates.shown[:, None, : part.slots]]
            if not part.ordered:
                drawn, logged = np.sort(drawn), np.sort(logged)
            alike &= (drawn == logged).all(axis=2)
        return alike

    def names(self, batch: Batch) -> pl.Series:
        """The class of each logged slate."""
        assert batch.candidates is not None
        names = []
        for part in self.parts:
            shown = batch.candidates.shown[:, : part.slots]
            values = part.values(batch.candidates.lists).gather(shown.ravel())
            rows = values.reshape(shown.shape).arr
            names.append(rows.join(", ") if part.ordered else rows.sort().arr.join(" + "))
        return pl.select(pl.concat_str(names, separator="; ")).to_series()


@dataclass(frozen=True)
class Function:
    """From a frame with a row for each slate to their classes."""

    function: Callable[[pl.DataFrame], Any]
    features: Features = field(repr=False)

    def alike(self, batch: Batch, slates: Ints) -> Mask:
        assert batch.candidates is not None
        # In one call, so that the function may number its classes afresh each time.
        slates = np.concatenate([batch.candidates.shown[:, None], slates], axis=1)
        codes = self._call(batch, slates).rank("dense").to_numpy().reshape(slates.shape[:2])
        return np.asarray(codes[:, 1:] == codes[:, :1])

    def names(self, batch: Batch) -> pl.Series:
        assert batch.candidates is not None
        return self._call(batch, batch.candidates.shown[:, None]).cast(pl.String)

    def _call(self, batch: Batch, slates: Ints) -> pl.Series:
        assert batch.candidates is not None
        lists, flat = batch.candidates.lists, slates.reshape(-1, batch.length)
        owners = np.repeat(np.arange(batch.size), slates.shape[1])
        columns = {f.text: batch.per_request(f).gather(owners) for f in self.features.context}
        for each in self.features.item:
            columns[each.text] = lists.column(each).gather(flat.ravel()).reshape(flat.shape)
        returned = self.function(pl.DataFrame(columns))
        try:
            classes = pl.Series(returned)
        except (TypeError, ValueError):
            classes = pl.Series([])
        nested = classes.dtype.is_nested() or classes.dtype.is_object()
        if len(classes) != len(flat) or nested or classes.null_count():
            raise InputError(
                f"The function in {_BY} got {len(flat)} slates, and did not return a class for "
                "each.\nReturn one number or text for each row, with no blanks."
            )
        return classes


def read(inputs: Inputs, by: object) -> Parts | Function:
    if callable(by):
        return Function(by, Features.of(inputs))
    parts = [_part(inputs, each) for each in several(by, "by")]
    return Parts(tuple(sorted(parts, key=lambda part: not part.ordered)))


def several(given: object, name: str) -> list[object]:
    """One value or many: a sequence, or the text `(a, b)`."""
    values = list(given) if isinstance(given, list | tuple | np.ndarray) else [given]
    if isinstance(given, str) and (spec := parse(f"all{given}")) and given.startswith("("):
        values = [] if spec.options else list(spec.args)
    if not values:
        raise InputError(f"{name} takes one value, or several as {name}=(a, b), not {given!r}.")
    return values


def _part(inputs: Inputs, given: object) -> Attribute:
    spec = given if isinstance(given, Spec) else parse(str(given))
    if spec is None or spec.name not in ("histogram", "top"):
        raise InputError(
            f"{_BY}: {str(given)!r} is not an abstraction.\nUse histogram(COLUMN) or "
            "top(COLUMN, slots=2), or several of them in brackets."
        )
    return spec.build(_top if spec.name == "top" else _histogram, inputs)


def _histogram(
    inputs: Inputs, column: object, slots: object = MOST_SLOTS, edges: object = None
) -> Attribute:
    offered, text = inputs.need_candidates(_BY), str(column)
    if len(text) > 1 and text[0] == text[-1] == "'":
        text = text[1:-1]
    given = [] if edges is None else several(edges, "edges")
    cuts = tuple(sorted({number(edge, "edges", "numbers", math.isfinite) for edge in given}))
    if not cuts and fold(text) in offered.item.columns:
        attribute = offered.item
    else:
        kind = Kind.LABEL if text in offered.table and not cuts else Kind.MEASURE
        attribute = inputs.offered(text, kind, _BY)
    return Attribute(attribute, min(count(slots, "slots"), MOST_SLOTS), False, cuts)


def _top(inputs: Inputs, column: object, slots: object = 1, edges: object = None) -> Attribute:
    return replace(_histogram(inputs, column, slots, edges), ordered=True)
