"""The forms that turn a weight and a reward into an estimate."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from slatecast.arrays import Floats
from slatecast.data.fields import Field
from slatecast.estimators.assumptions import Assumption
from slatecast.estimators.rewards import Reward
from slatecast.estimators.sizes import SlotMoments, histogram
from slatecast.estimators.terms import ITEMS, ONE, SHOWN, Term, by_group, by_slot, moments

#: A variance below this share of the mean square is rounding error.
_CONSTANT = 1e-12


@dataclass(frozen=True)
class Exhibit:
    """Something that an estimator shows of itself, such as what its model learned."""

    kind: str
    terms: tuple[Term, ...]
    #: Rows of plain values, from the fitted models and the terms' means on the whole log.
    rows: Callable[..., list[dict[str, Any]]]


@dataclass(frozen=True)
class Reach:
    """For an estimator by exposure: terms that say what the log can show of a policy."""

    #: The share of its exposure that goes to items which production never shows.
    never_shown: Term | None = None
    #: How often production shows an item outside its usual slot. None if the curve is given.
    moved: Term | None = None


@dataclass(frozen=True)
class Allowance:
    """What a combination's interval adds to the jackknife's error."""

    #: Draws of its models' errors, which all policies share.
    draws: Floats
    #: The variance of the bias that may be left.
    bias: float
    #: Whether the estimates' disagreement shows that items affect each other.
    interact: bool
    #: Whether no estimate could show that, however long the log.
    unchecked: bool


@dataclass(frozen=True)
class Estimator:
    terms: tuple[Term, ...]
    #: From the means of the terms, in order.
    value: Callable[..., Floats]
    #: The weight that it rests on, before any cap. None if it has none.
    weight: Term | None
    method: str = ""
    #: For one that accepts bias, others with less. Its interval covers their combination's.
    references: "tuple[Estimator, ...]" = ()
    #: Whether a model stands in where the weights fail.
    modelled: bool = False
    #: The name and value of the setting in which it differs from the other options of a choice.
    knob: tuple[str, float] | None = None
    exhibit: Exhibit | None = None
    #: Whether weight that the sample lacks counts at the estimate itself, and not at 0.
    normalised: bool = False
    #: The weight after its cap, where a rule has to judge what the cap cuts off.
    kept: Term | None = None
    #: Whether weight that the sample lacks counts at something fitted, which may be anything.
    extrapolates: bool = False
    #: The weighted reward alone, where a fitted baseline is added to it.
    unfitted: Term | None = None
    reach: Reach | None = None
    #: For a part of a combination: what may bias it, and draws of its model's own error.
    assumptions: frozenset[Assumption] = frozenset()
    errors: Term | None = None
    #: For a combination.
    allowance: Allowance | None = None

    def named(self, method: str) -> "Estimator":
        return replace(self, method=method)

    def assuming(self, method: str, assumptions: Iterable[Assumption]) -> "Estimator":
        return replace(self, method=method, assumptions=frozenset(assumptions))

    @cached_property
    def weight_terms(self) -> tuple[Term, ...]:
        """The weight, its square, and how many weights a request has."""
        w = self.weight
        return () if w is None else (w, w * w, count(w))

    @cached_property
    def all_terms(self) -> tuple[Term, ...]:
        """What must be tallied for it."""
        terms = [*self.terms, *self.weight_terms]
        terms += [histogram(self.weight)] if self.weight else []
        terms += [SlotMoments.of(self.weight)] if self.weight and self.weight.per_item else []
        terms += filter(None, (self.kept, self.errors))
        terms += (term for reference in self.references for term in reference.all_terms)
        terms += filter(None, (self.reach.never_shown, self.reach.moved)) if self.reach else ()
        terms += self.exhibit.terms if self.exhibit else ()
        return tuple(each for t in terms for each in (t.readout.terms if t.readout else (t,)))

    @cached_property
    def needs(self) -> frozenset[Hashable]:
        return frozenset().union(*(term.needs for term in self.all_terms))


class Rule(Enum):
    """How to choose among estimators once the log is tallied."""

    #: The first that the log allows.
    FIRST = auto()
    #: All of them, each with a share.
    COMBINED = auto()
    #: The cap with the least estimated squared error.
    CAP = auto()
    #: The most biased that agrees with all the less biased ones, which come first.
    SLOPE = auto()


@dataclass(frozen=True)
class Choice:
    options: tuple[Estimator, ...]
    #: A rule, or a function from the fitted models and a policy's name to an option's index.
    rule: Rule | Callable[[Mapping[Any, Any], str], int] = Rule.FIRST
    #: Narrows the options that the log allows, by the fitted models and the longest slate.
    usable: Callable[[Sequence[Estimator], Mapping[Any, Any], int], Sequence[Estimator]] | None = (
        None
    )


def count(w: Term) -> Term:
    return ITEMS if w.per_item else ONE


def mean(term: Term) -> Estimator:
    return Estimator((term,), lambda value: value, None)


def weighted(w: Term, r: Reward) -> Estimator:
    return Estimator((w * r.like(w),), lambda wr: wr, w)


def normalised(w: Term, r: Reward) -> Estimator:
    """Divided by the mean weight."""
    terms = (w * r.like(w), w, count(w))
    return Estimator(terms, lambda wr, w, n: wr * n / w, w, normalised=True)


def normalised_by(w: Term, r: Reward, group: Field) -> Estimator:
    """Normalised in each group. A group with no weight at all gets the pooled mean."""

    def value(wr: Floats, w: Floats, n: Floats) -> Floats:
        means = np.where(w > 0, wr / w, wr.sum(axis=0) / w.sum(axis=0))
        return np.asarray((n * means).sum(axis=0))

    terms = tuple(by_group(t, group) for t in (w * r.like(w), w, count(w)))
    return Estimator(terms, value, w, normalised=True, extrapolates=True)


def normalised_by_slot(w: Term, r: Reward) -> Estimator:
    """Each slot's weights are divided by their mean over the requests that have that slot."""

    def value(wr: Floats, w: Floats, n: Floats) -> Floats:
        return np.asarray(np.where(n > 0, wr * n / w, 0.0).sum(axis=0))

    return Estimator(tuple(map(by_slot, (w * r.item, w, SHOWN))), value, w, normalised=True)


def baselined(w: Term, r: Reward) -> Estimator:
    """b + mean(w·(r − b)), with the b that makes its variance least."""

    def value(wr: Floats, w: Floats, wwr: Floats, ww: Floats) -> Floats:
        variance = ww - w * w
        b = np.where(variance > _CONSTANT * ww, (wwr - wr * w) / variance, 0.0)
        return b + wr - b * w

    terms = w * r.slate, w, w * (w * r.slate), w * w
    return Estimator(terms, value, w, normalised=True, extrapolates=True, unfitted=terms[0])


def controlled(w: Term, r: Reward, controls: Term) -> Estimator:
    """mean(w·r), less its least-squares fit on per-slot controls of mean 0."""

    def value(wr: Floats, x: Floats, products: Floats) -> Floats:
        if not np.isfinite(products).all():
            return wr * np.nan
        covariance = products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:])
        variances = np.diag(covariance)[1:]
        varies = variances > _CONSTANT * (1 + np.diag(products)[2:])
        scale = np.where(varies, 1 / np.sqrt(variances), 0.0)
        correlation = covariance[1:, 1:] * np.outer(scale, scale)
        c = scale * np.linalg.lstsq(correlation, scale * covariance[1:, 0], rcond=1e-9)[0]
        return np.asarray(wr - c @ x)

    wr = w * r.slate
    terms = wr, by_slot(controls), moments(wr, controls)
    return Estimator(terms, value, w, extrapolates=True, unfitted=wr)


def doubly_robust(w: Term, expected: Term, residual: Reward) -> Estimator:
    """A model's mean under the policy, plus its weighted errors."""
    return Estimator((expected, w * residual.like(w)), np.add, w, modelled=True)
