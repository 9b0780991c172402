"""Effects: products of the parts of a slate, with a coefficient for each column of the product."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from slatecast.arrays import Floats
from slatecast.models.encoding import Matrix, Sparse
from slatecast.models.rewards.slates import COMMON_CODES, EncodedSlates, Part, PartKind

_ONE, _CONTEXT = Part(PartKind.ONE), Part(PartKind.CONTEXT)
#: The most columns in a product, seen or not.
_WIDEST = 100_000
#: Slots with effects of their own, and those among them whose pairs are tried.
_SINGLED, _PAIRED = 24, 12
#: Up to so many numeric columns, each is also tried alone.
_FEW = 4
#: A slot matters in full with this share of the strongest's evidence, and in part for lack of any.
_MATTERS, _DOUBT = 0.1, 2.0


class Effect(NamedTuple):
    """The columns of `left`, or of its pairs with `other`, each times every column of `right`."""

    left: Part
    right: Part = _ONE
    other: Part | None = None

    def factors(self, slates: EncodedSlates) -> tuple[Matrix, Floats]:
        left, right = slates.matrix(self.left), slates.matrix(self.right)
        assert isinstance(right, np.ndarray)
        if self.other is None:
            return left, right
        other = slates.matrix(self.other)
        assert not isinstance(left, np.ndarray)
        assert not isinstance(other, np.ndarray)
        return _pairs(left, other), right

    def columns(self, slates: EncodedSlates) -> Matrix:
        left, right = self.factors(slates)
        if self.right == _ONE:
            return left
        if isinstance(left, np.ndarray):
            return products(left, right)
        width, rows = right.shape[1], np.arange(len(right)).repeat(np.diff(left.indptr))
        values, places = (
            left.data[:, None] * right[rows],
            left.indices[:, None] * width + np.arange(width),
        )
        shape = len(right), left.shape[1] * width
        return sparse.csr_array((values.ravel(), places.ravel(), left.indptr * width), shape)

    @property
    def parts(self) -> list[Part]:
        return [part for part in self if part and part != _ONE]


def products(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ik->ijk", left, right)).reshape(len(left), -1)


def _pairs(first: Sparse, second: Sparse) -> Sparse:
    """Each entry of `first` with the first entry in its row of `second`, where that has one."""
    filled, counts = np.diff(second.indptr) > 0, np.diff(first.indptr)
    kept, counts = filled.repeat(counts), counts * filled
    others = second.indices[second.indptr[:-1].repeat(counts)]
    columns = first.indices[kept].astype(np.int64) * second.shape[1] + others
    shape = len(counts), first.shape[1] * second.shape[1]
    return sparse.csr_array((first.data[kept], columns, np.append(0, counts.cumsum())), shape)


def basics(slates: EncodedSlates, strengths: Floats) -> list[Effect]:
    """Effects that are always fitted, so that a log too small to show them leaves doubt.

    `strengths` is the evidence that each slot matters, as a log Bayes factor.
    """
    every, _, likely = _pools(strengths)
    items = _item_parts(slates, likely if slates.whole else every)
    parts = [Part(PartKind.SLOT, every), _CONTEXT, *items]
    return [Effect(part) for part in parts if _width(slates, part)]


def alone(slates: EncodedSlates, slot: int) -> list[Effect]:
    """The effects of the item in one slot."""
    parts = _item_parts(slates, tuple(np.eye(slates.slots)[slot].tolist()))
    return [Effect(part) for part in parts if _width(slates, part)]


def _pools(strengths: Floats) -> list[tuple[float, ...]]:
    """Ways for slots to share an effect: equally, by strength, or among those that may matter."""
    top = strengths.max()
    sizes = np.sqrt((strengths + 1) / (top + 1))
    likely = np.minimum((strengths + _DOUBT) / (_MATTERS * top + _DOUBT), 1)
    return [tuple(pool.round(1).tolist()) for pool in (np.ones_like(sizes), sizes, likely)]


def candidates(slates: EncodedSlates, strengths: Floats) -> list[Effect]:
    """Effects that the residuals may show."""
    effects = dict.fromkeys(_candidates(slates, strengths))
    return [e for e in effects if 0 < np.prod([_width(slates, p) for p in e.parts]) <= _WIDEST]


def _candidates(slates: EncodedSlates, strengths: Floats) -> Iterator[Effect]:
    every, single = (1.0,) * slates.slots, [tuple(row) for row in np.eye(slates.slots).tolist()]
    ranked = np.argsort(-strengths, kind="stable") if slates.slots > 1 else np.arange(0)
    groups = _groups(slates)
    yield from map(Effect, groups)
    for place in _pools(strengths) + [single[slot] for slot in ranked[: _SINGLED * slates.whole]]:
        parts = _item_parts(slates, place)
        numbers = [part for part in parts if part.kind is not PartKind.CODE]
        yield from map(Effect, parts)
        codes = [part for part in parts if part.kind is PartKind.CODE]
        yield from (Effect(code, other=group) for code in codes for group in groups)
        yield from (
            Effect(part, _CONTEXT)
            for part in parts
            if part.kind is not PartKind.LEADS or part.column is not None
        )
        if slates.whole and place not in single:
            continue
        yield from (Effect(code, by) for code in codes for by in numbers)
    numbers = [part for part in _item_parts(slates, every) if part.kind is not PartKind.CODE]
    yield Effect(numbers[0], numbers[0])
    if slates.slots > 1 and not slates.whole:
        slot = Part(PartKind.SLOT, every)
        yield from (Effect(slot, by) for by in (*numbers, _CONTEXT))
        for part in _item_parts(slates, every):
            yield from [Effect(part, other=slot)] * (part.kind is PartKind.CODE)
            yield Effect(part._replace(above=True))
    for a, b in itertools.combinations(sorted(ranked[: _PAIRED * slates.whole]), 2):
        first, second = (_item_parts(slates, single[slot]) for slot in (a, b))
        for left, right in zip(first, second, strict=True):
            if left.kind is PartKind.CODE:
                yield Effect(left, other=right)
            elif left.kind is PartKind.NUMBERS:
                yield Effect(left, right)


def refinements(slates: EncodedSlates, effect: Effect) -> list[Effect]:
    """Where a pair of items matters, its effect may vary with their numbers."""
    if not (effect.other and effect.other.gains and slates.whole) or effect.right != _ONE:
        return []
    parts = (p for end in (effect.left, effect.other) for p in _item_parts(slates, end.gains))
    return [
        effect._replace(right=part)
        for part in parts
        if part.kind is PartKind.LEADS and part.column is not None
    ]


def plain(slates: EncodedSlates) -> list[Effect]:
    """Each column as it is, for a regressor that finds its own products."""
    every = (1.0,) * slates.slots
    places = [tuple(row) for row in np.eye(slates.slots).tolist()] if slates.whole else [every]
    items = [p for at in places for p in _item_parts(slates, at) if p.kind is not PartKind.LEADS]
    sums = [Part(PartKind.NUMBERS, (slates.slots**-0.5,) * slates.slots)] * slates.whole
    parts = [_CONTEXT, *_groups(slates), Part(PartKind.SLOT, every), *items, *sums]
    return [Effect(part) for part in parts if _width(slates, part)]


def _groups(slates: EncodedSlates) -> list[Part]:
    sizes = enumerate(slates.context.sizes)
    return [Part(PartKind.GROUP, column=column) for column, size in sizes if size > COMMON_CODES]


def _item_parts(slates: EncodedSlates, gains: tuple[float, ...]) -> list[Part]:
    count = slates.items.leads.shape[1]
    parts = [Part(PartKind.CODE, gains, column) for column in range(len(slates.items.sizes))]
    leads = range(count) if count <= _FEW else [None]
    return [*parts, Part(PartKind.NUMBERS, gains), *(Part(PartKind.LEADS, gains, j) for j in leads)]


def _width(slates: EncodedSlates, part: Part) -> int:
    items = slates.items
    if part.kind is PartKind.CODE:
        return items.sizes[part.column or 0]
    if part.kind is PartKind.GROUP:
        return slates.context.sizes[part.column or 0]
    widths: dict[PartKind, int] = {
        PartKind.CONTEXT: slates.matrix(_CONTEXT).shape[1],
        PartKind.SLOT: slates.slots,
        PartKind.NUMBERS: items.numbers.shape[1],
        PartKind.LEADS: 2 * (items.leads.shape[1] if part.column is None else 1),
    }
    return widths[part.kind]
