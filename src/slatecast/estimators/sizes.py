"""Weights sorted by size: a histogram of them, and a whole grid of caps for the price of two."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slatecast.arrays import Floats
from slatecast.estimators.terms import Layout, Readout, Term, View, derive

#: The caps to choose from. They are powers of 2, so that a weight's exponent is its bin.
CAPS = [2.0**power for power in range(21)]

# A float's leading bits are its exponent, and the next two split each doubling in four.
_EXPONENT, _QUARTERS = 52, 50
_FIRST, _LAST = (int(np.float64(end).view(np.int64)) >> _QUARTERS for end in (2.0**-10, 2.0**40))
#: The lower edges of `histogram`. The first bin also holds all below it, and the last all above.
EDGES: Floats = (np.arange(_FIRST, _LAST + 1) << _QUARTERS).view(np.float64)


def histogram(w: Term) -> Term:
    """Requests by the magnitude of their weight. Item weights are averaged over the slate."""

    def count(view: View) -> Floats:
        sizes = np.abs(view.total(w))
        if w.per_item:
            sizes /= view.batch.length
        bins = sizes.clip(EDGES[0], EDGES[-1], out=sizes).view(np.int64)
        bins >>= _QUARTERS
        return np.bincount(bins, minlength=_LAST + 1)[_FIRST : _LAST + 1].astype(np.float64)

    return Term(f"histogram({w.name})", count, w.needs, personal=w.personal, layout=Layout.POOLED)


@dataclass(frozen=True, eq=False, kw_only=True)
class SlotMoments(Term):
    """The sums of 1, w and w² for an item weight, by [power, slot, a single bucket]."""

    weight: Term

    @classmethod
    def of(cls, w: Term) -> "SlotMoments":
        def sums(view: View) -> Floats:
            counts = np.full(view.batch.length, 1.0 * view.batch.size)
            powers = counts, np.einsum("ij->j", view[w]), np.einsum("ij,ij->j", view[w], view[w])
            return np.array(powers)[..., None]

        return cls(f"moments of {w.name}", sums, w.needs, layout=Layout.POOLED, weight=w)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Capped(Term):
    weight: Term
    cap: float

    def __mul__(self, other: Term) -> Term:
        readout = _readout(self.weight, self.cap, self.weight * other, other)
        return replace(Term.__mul__(self, other), readout=readout)


def gridded(w: Term, cap: float) -> Term:
    """min(w, cap) for one of `CAPS`. It and its products are read from sums that all caps share."""
    plain: dict[str, Any] = vars(derive(f"grid({w.name},{cap!r})", lambda w: np.minimum(w, cap), w))
    readout = _readout(w, cap, w, derive(f"ones({w.name})", np.ones_like, w))
    return _Capped(**{**plain, "readout": readout}, weight=w, cap=cap)


def _readout(w: Term, cap: float, weighted: Term, plain: Term) -> Readout:
    """The mean of `weighted` where the weight is below the cap, and of cap·`plain` elsewhere."""
    cut, bins = CAPS.index(cap) + 1, derive(f"bin({w.name})", _doublings, w)

    def by_size(term: Term) -> Term:
        sized = derive(f"{term.name} by {bins.name}", lambda values, _: values, term, bins)
        return replace(sized, layout=Layout.BY_SIZE, bins=bins)

    return Readout(
        (by_size(weighted), by_size(plain)),
        lambda below, above: below[:cut].sum(axis=0) + cap * above[cut:].sum(axis=0),
    )


def _doublings(weights: Floats) -> Any:
    """How many of `CAPS` each weight reaches."""
    return ((weights.view(np.int64) >> _EXPONENT) - 1022).clip(0, len(CAPS))
