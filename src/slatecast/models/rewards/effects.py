"""Effects: products of the parts of a slate, with a coefficient for each column of the product."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from slatecast.arrays import Floats
from slatecast.models.encoding import COMMON_CODES, Matrix, Sparse
from slatecast.models.rewards.slates import EncodedSlates, Factor, FactorKind

_ONE, _CONTEXT = Factor(FactorKind.ONE), Factor(FactorKind.CONTEXT)
_OF_REQUESTS = {FactorKind.CONTEXT, FactorKind.GROUP}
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

    left: Factor
    right: Factor = _ONE
    other: Factor | None = None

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
        values = right.take(rows, axis=0)
        values *= left.data[:, None]
        places = left.indices.astype(np.int32)[:, None] * width + np.arange(width, dtype=np.int32)
        starts, shape = left.indptr.astype(np.int32) * width, (len(right), left.shape[1] * width)
        return sparse.csr_array((values.ravel(), places.ravel(), starts), shape)

    @property
    def parts(self) -> list[Factor]:
        return [part for part in self if part and part != _ONE]

    @property
    def reads_items(self) -> bool:
        return any(part.kind not in _OF_REQUESTS for part in self.parts)

    def profile(self, slates: EncodedSlates) -> Floats | None:
        """If it is a sum over single items: what one counts for in each slot, and above a row."""
        kinds, gains = {part.kind for part in self.parts}, [p.gains for p in self.parts if p.gains]
        if not gains or (len(gains) > 1 and (slates.whole or self.other)):
            return None
        if kinds & _OF_REQUESTS and slates.items.requests is None:
            return None
        return np.eye(slates.slots + 1)[-1] if self.left.above else np.append(np.prod(gains, 0), 0)

    @property
    def anywhere(self) -> "Effect":
        """The same for `EncodedSlates.by_item`."""
        left, right = (p._replace(gains=(1.0,), above=False) if p.gains else p for p in self[:2])
        return Effect(left, right, self.other)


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
    parts = [Factor(FactorKind.SLOT, every), _CONTEXT, *items, *_repeats(slates) * slates.whole]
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
    yield from map(Effect, groups + _repeats(slates))
    for place in _pools(strengths) + [single[slot] for slot in ranked[: _SINGLED * slates.whole]]:
        parts = _item_parts(slates, place)
        numbers = [part for part in parts if part.kind is not FactorKind.CODE]
        yield from map(Effect, parts)
        codes = [part for part in parts if part.kind is FactorKind.CODE]
        yield from (Effect(code, other=group) for code in codes for group in groups)
        yield from (
            Effect(part, _CONTEXT)
            for part in parts
            if part.kind is not FactorKind.LEADS or part.column is not None
        )
        if slates.whole and place not in single:
            continue
        yield from (Effect(code, by) for code in codes for by in numbers)
    numbers = [part for part in _item_parts(slates, every) if part.kind is not FactorKind.CODE]
    yield Effect(numbers[0], numbers[0])
    if slates.slots > 1 and not slates.whole:
        slot = Factor(FactorKind.SLOT, every)
        yield from (Effect(slot, by) for by in (*numbers, _CONTEXT))
        for part in _item_parts(slates, every):
            yield from [Effect(part, other=slot)] * (part.kind is FactorKind.CODE)
            yield Effect(part._replace(above=True))
    for a, b in itertools.combinations(sorted(ranked[: _PAIRED * slates.whole]), 2):
        first, second = (_item_parts(slates, single[slot]) for slot in (a, b))
        for left, right in zip(first, second, strict=True):
            if left.kind is FactorKind.CODE:
                yield Effect(left, other=right)
            elif left.kind is FactorKind.NUMBERS:
                yield Effect(left, right)


def refinements(slates: EncodedSlates, effect: Effect) -> list[Effect]:
    """Where a pair of items matters, its effect may vary with their numbers."""
    if not (effect.other and effect.other.gains and slates.whole) or effect.right != _ONE:
        return []
    parts = (p for end in (effect.left, effect.other) for p in _item_parts(slates, end.gains))
    return [
        effect._replace(right=part)
        for part in parts
        if part.kind is FactorKind.LEADS and part.column is not None
    ]


def plain(slates: EncodedSlates) -> list[Effect]:
    """Each column as it is, for a regressor that finds its own products."""
    every = (1.0,) * slates.slots
    places = [tuple(row) for row in np.eye(slates.slots).tolist()] if slates.whole else [every]
    items = [p for at in places for p in _item_parts(slates, at) if p.kind is not FactorKind.LEADS]
    sums = [Factor(FactorKind.NUMBERS, (slates.slots**-0.5,) * slates.slots)] * slates.whole
    parts = [_CONTEXT, *_groups(slates), Factor(FactorKind.SLOT, every), *items, *sums]
    return [Effect(part) for part in parts if _width(slates, part)]


def _groups(slates: EncodedSlates) -> list[Factor]:
    sizes = enumerate(slates.context.sizes)
    return [
        Factor(FactorKind.GROUP, column=column) for column, size in sizes if size > COMMON_CODES
    ]


def _repeats(slates: EncodedSlates) -> list[Factor]:
    columns = range(len(slates.items.sizes) if slates.slots > 1 else 0)
    return [Factor(FactorKind.REPEATS, column=column) for column in columns]


def _item_parts(slates: EncodedSlates, gains: tuple[float, ...]) -> list[Factor]:
    count = slates.items.leads.shape[1]
    parts = [Factor(FactorKind.CODE, gains, column) for column in range(len(slates.items.sizes))]
    leads = range(count) if count <= _FEW else [None]
    return [
        *parts,
        Factor(FactorKind.NUMBERS, gains),
        *(Factor(FactorKind.LEADS, gains, j) for j in leads),
    ]


def _width(slates: EncodedSlates, part: Factor) -> int:
    items = slates.items
    if part.kind is FactorKind.CODE:
        return items.sizes[part.column or 0]
    if part.kind is FactorKind.GROUP:
        return slates.context.sizes[part.column or 0]
    widths: dict[FactorKind, int] = {
        FactorKind.CONTEXT: slates.matrix(_CONTEXT).shape[1],
        FactorKind.SLOT: slates.slots,
        FactorKind.NUMBERS: items.numbers.shape[1],
        FactorKind.LEADS: 2 * (items.leads.shape[1] if part.column is None else 1),
        FactorKind.REPEATS: 1 if slates.whole else 2,
    }
    return widths[part.kind]
