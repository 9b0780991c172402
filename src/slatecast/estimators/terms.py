"""Terms: named quantities of a request, which are computed once and added up by an engine."""

import operator
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, TypeVar

import numpy as np

from slatecast.arrays import Floats
from slatecast.data.batch import Batch
from slatecast.data.fields import CARDS, Field
from slatecast.models.learner import Learner
from slatecast.policies.policy import Chances, Policy

T = TypeVar("T")


class Layout(Enum):
    """How a term is tallied, and so the shape of its mean. The last axis is the replicates'."""

    #: Summed over the slots: [replicate].
    TOTAL = auto()
    #: [slot, replicate].
    BY_SLOT = auto()
    #: [group, replicate].
    BY_GROUP = auto()
    #: [bin, replicate], by the term's `bins`, as far as the last bin that is used.
    BY_SIZE = auto()
    #: The term is a sum over the batch already, and has no replicates.
    POOLED = auto()


@dataclass(frozen=True)
class Readout:
    """How to get a term's mean from the means of others, which are tallied in its place."""

    terms: tuple["Term", ...]
    mean: Callable[..., Floats]


@dataclass(frozen=True, eq=False)
class Term:
    #: Terms of one name are the same term.
    name: str
    compute: Callable[["View"], Floats]
    #: Its `Need`s, and the `Learner`s that must be fitted for it.
    needs: frozenset[Hashable] = frozenset()
    #: Whether it has a value for each [request, slot], and not for each [request].
    per_item: bool = False
    #: Whether it depends on the policy. Other terms are shared by all policies.
    personal: bool = True
    layout: Layout = Layout.TOTAL
    group: Field | None = None
    bins: "Term | None" = None
    readout: Readout | None = None
    #: The two terms of a product.
    factors: "tuple[Term, Term] | None" = None

    def __mul__(self, other: "Term") -> "Term":
        return Term(
            f"({self.name}*{other.name})",
            lambda view: view[self] * view[other],
            self.needs | other.needs,
            self.per_item,
            self.personal or other.personal,
            factors=(self, other),
        )

    def __sub__(self, other: "Term") -> "Term":
        return derive(f"({self.name}-{other.name})", operator.sub, self, other)


def derive(
    name: str, function: Callable[..., Floats], *parts: Term, per_item: bool | None = None
) -> Term:
    """A function of other terms' values."""
    return Term(
        name,
        lambda view: function(*(view[part] for part in parts)),
        frozenset().union(*(part.needs for part in parts)),
        parts[0].per_item if per_item is None else per_item,
        any(part.personal for part in parts),
    )


def by_slot(term: Term) -> Term:
    return replace(derive(f"{term.name} by slot", np.asarray, term), layout=Layout.BY_SLOT)


def by_shelf(term: Term) -> Term:
    """Summed over each shelf's cards, by the shelf's own number."""

    def sums(view: "View") -> Floats:
        shelves, size = view.batch.slots // CARDS, view.batch.size
        count = int(shelves.max()) + 1
        cells = (np.arange(size)[:, None] * count + shelves).ravel()
        return np.asarray(np.bincount(cells, view[term].ravel(), size * count).reshape(size, count))

    return replace(by_slot(term), name=f"{term.name} by shelf", compute=sums)


def by_group(term: Term, group: Field) -> Term:
    grouped = derive(f"{term.name} by {group.key}", np.asarray, term)
    return replace(grouped, layout=Layout.BY_GROUP, group=group)


def moments(outcome: Term, controls: Term) -> Term:
    """The mean products of (1, outcome, the control of each slot), for least squares."""

    def products(y: Floats, x: Floats) -> Floats:
        columns = np.vstack([np.ones_like(y), y, x.T])
        return np.asarray(columns @ columns.T)

    term = derive(f"moments({outcome.name},{controls.name})", products, outcome, controls)
    return replace(term, layout=Layout.POOLED)


ONE = Term("1", lambda view: np.ones(view.batch.size), personal=False)
ITEMS = Term(
    "items", lambda view: np.full(view.batch.size, 1.0 * view.batch.length), personal=False
)
SHOWN = Term("shown", lambda view: np.ones(view.batch.index.shape), per_item=True, personal=False)
HAS_SHELF = replace(derive("has shelf", np.sign, by_shelf(SHOWN)), layout=Layout.BY_SLOT)


class View:
    """One batch under the logger and, in turn, each policy."""

    def __init__(
        self,
        batch: Batch,
        logger: Policy,
        policies: Mapping[str, Policy],
        fitted: Mapping[Learner[Any], Any],
    ) -> None:
        self.batch: Batch = batch
        self.policies = policies
        self.fitted = fitted
        self.logger = logger.once(batch)
        self._shared: dict[Hashable, Any] = {}
        self._own: dict[Hashable, Any] = {}
        self.name = ""
        self.policy: Chances = self.logger

    def turn_to(self, name: str) -> None:
        """Only one policy's arrays are kept at a time, so that they stay in the cache."""
        self._own = {}
        self.name, self.policy = name, self.policies[name].once(self.batch, keep=False)

    def once(self, key: Hashable, compute: Callable[[], T], personal: bool = False) -> T:
        kept = self._own if personal else self._shared
        if key not in kept:
            kept[key] = compute()
        value: T = kept[key]
        return value

    def total(self, term: Term) -> Floats:
        """A term for each request, summed over the slots if it has them."""

        def add() -> Floats:
            if self.batch.length == 1:
                return self[term][:, 0]
            if term.factors:  # twice as fast as forming the product first
                return np.asarray(np.einsum("ij,ij->i", *(self[part] for part in term.factors)))
            return np.asarray(self[term].sum(axis=1))

        return self.once(("total", term.name), add, term.personal) if term.per_item else self[term]

    def __getitem__(self, term: Term) -> Floats:
        return self.once(term.name, lambda: term.compute(self), term.personal)
