"""The chance of a click in each slot given the clicks above it, and so a ranking's value.

    chance = attention(slot) · after(slot, state) · (trust + (1 − trust)·appeal) · crowding

Crowding is a power of 1 + the pull (attention × appeal) of the items above, and another of those
below. docs/methods.md says which published models this contains.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from slatecast.arrays import Floats, Ints
from slatecast.models.clicks.pages import NEXT, STATES, Pages
from slatecast.models.encoding import Sparse

#: The powers of crowding: from above before a click, from above after one, and from below.
POWERS = 3


class Parameters(NamedTuple):
    """Views of a vector of parameters, which are logs or logits, or of a matrix's rows."""

    #: By [layout, place], by [place, state], and by place.
    attention: Floats
    after: Floats
    trust: Floats
    powers: Floats
    #: The click rate of each period.
    drift: Floats


@dataclass(frozen=True)
class Shape:
    """Where each part of a behaviour lies in one vector of parameters."""

    #: Contexts, such as devices, that have curves of their own.
    layouts: int
    places: int
    #: The cards on a shelf, for a page of shelves.
    width: int | None = None
    periods: int = 0

    @property
    def axes(self) -> Ints:
        """By [axis, place]: how far down a list it is, or its shelf and its card."""
        places = np.arange(self.places)
        return np.array(np.divmod(places, self.width) if self.width else [places])

    @property
    def edges(self) -> Ints:
        sizes = self.layouts * self.places, self.places * STATES, self.places, POWERS
        return np.cumsum([*sizes, 1 + self.periods])

    def split(self, vector: Floats) -> Parameters:
        attention, after, *others = np.split(vector, self.edges[:-1])
        rest = vector.shape[1:]
        attention = attention.reshape(self.layouts, self.places, *rest)
        return Parameters(attention, after.reshape(self.places, STATES, *rest), *others)


class Browsing:
    """Some pages as users read them. Each unit has a logit of appeal, its `index`, and a layout."""

    def __init__(
        self, shape: Shape, parameters: Floats, pages: Pages, index: Floats, layout: Ints
    ) -> None:
        attention, after, trust, self._powers, drift = shape.split(parameters)
        self._shape, self._pages, self._after = shape, pages, np.exp(after)
        self._curve = layout[pages.unit] * shape.places + pages.place
        self._looks = np.exp(attention.ravel()[self._curve] + pages.known + drift[pages.period])
        self.appeal, self.trust = expit(index)[pages.unit], expit(trust)[pages.place]
        self._taken = self.trust + (1 - self.trust) * self.appeal
        self._above, self._below = map(np.log1p, pages.around(self._looks * self.appeal))
        #: Attention with crowding, before a click and after one.
        self._crowded = self._looks * np.exp(
            self._powers[:2, None] * self._above + self._powers[2] * self._below
        )

    def attention(self, items: Ints, state: Ints) -> Floats:
        """All that multiplies the item's own part. `items` and `state` are broadcast."""
        looks = np.where(state > 0, self._crowded[1][items], self._crowded[0][items])
        return np.asarray(looks * self._after[self._pages.place[items], state])

    def chances(self, items: Ints, state: Ints) -> tuple[Floats, Floats]:
        """The chance of a click, bent to stay below 1, and its log's slope in the unbent one's."""
        product = np.minimum(self.attention(items, state) * self._taken[items], 4.0)
        slope = 1 / (1 + np.square(np.square(np.square(product))))
        return product * np.sqrt(np.sqrt(np.sqrt(slope))) + 1e-12, slope

    @cached_property
    def by_index(self) -> Floats:
        """The slope of each item's log chance in its own index."""
        return (1 - self.trust) * self.appeal * (1 - self.appeal) / self._taken

    @cached_property
    def by_trust(self) -> Floats:
        """The same in the logit of its slot's trust."""
        return self.trust * (1 - self.trust) * (1 - self.appeal) / self._taken

    def by_parameters(self, items: Ints, state: Ints, by_trust: Floats) -> Sparse:
        """The slopes of the log chances, by [row, parameter], with the pulls held as they are."""
        after, trust, powers, drift, size = self._shape.edges
        place, ones = self._pages.place[items], np.ones(len(items))
        entries = [
            (self._curve[items], ones),
            (after + place * STATES + state, ones),
            (trust + place, by_trust[items]),
            (powers + np.minimum(state, 1), self._above[items]),
            (np.full(len(items), powers + 2), self._below[items]),
        ]
        if isinstance(period := self._pages.period, np.ndarray):
            entries.append((drift + period[items], ones))
        columns, values = zip(*entries, strict=True)
        indices = np.stack(columns, axis=1, dtype=np.int32).ravel()
        starts = np.arange(len(items) + 1, dtype=np.int32) * len(entries)
        return sparse.csr_array(
            (np.column_stack(values).ravel(), indices, starts), (len(items), size)
        )

    def clicks(self) -> Floats:
        """For pages of one length: each item's chance of a click over all states."""
        return np.array([click.sum(axis=0) for click, _, _ in self._downward()]).T

    def _downward(self) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each slot, by [state, page]: the chance of the state and a click, and `chances`."""
        starts, moves = self._pages.offsets[:-1], np.eye(STATES)
        reach = moves[:, :1]
        for slot in range(self._pages.offsets[1]):
            chance, bend = self.chances(starts + slot, np.arange(STATES)[:, None])
            yield (click := reach * chance), chance, bend
            reach = moves[:, NEXT[1]] @ click + moves[:, NEXT[0]] @ (reach - click)

    def sweep(self, amounts: Floats, counts: Floats) -> tuple[Floats, Floats, Floats]:
        """For pages of one length, with what a click earns by [page, slot].

        Returns each item's chance of a click over all states, and the slopes of the total reward of
        `counts` of each page: in each item's index, and in the parameters.
        """
        clicks, chance, bend = zip(*self._downward(), strict=True)
        slopes, onward = np.empty((STATES, *amounts.shape)), np.zeros((STATES, len(amounts)))
        for slot in reversed(range(len(clicks))):
            gain = amounts[:, slot] + onward[NEXT[1]] - onward[NEXT[0]]
            slopes[..., slot] = clicks[slot] * gain * bend[slot] * counts
            onward = onward[NEXT[0]] + chance[slot] * gain
        totals = np.array([click.sum(axis=0) for click in clicks]).T
        return totals, *self._chained(slopes.reshape(STATES, -1))

    def _chained(self, slopes: Floats) -> tuple[Floats, Floats]:
        """From slopes in the log chances, by [state, item], to those in indexes and parameters."""
        total, place, shape = slopes.sum(axis=0), self._pages.place, self._shape
        before, since = slopes[0], total - slopes[0]
        from_above = (self._powers[0] * before + self._powers[1] * since) * np.exp(-self._above)
        from_below = self._powers[2] * total * np.exp(-self._below)
        by_pull = self._pages.around(from_above)[1] + self._pages.around(from_below)[0]
        by_pull *= self._looks * self.appeal
        parameters = [
            np.bincount(self._curve, total + by_pull, shape.layouts * shape.places),
            np.column_stack([np.bincount(place, each, shape.places) for each in slopes]).ravel(),
            np.bincount(place, total * self.by_trust, shape.places),
            np.array([before @ self._above, since @ self._above, total @ self._below]),
            np.bincount(
                np.broadcast_to(self._pages.period, len(place)), total + by_pull, 1 + shape.periods
            ),
        ]
        return total * self.by_index + by_pull * (1 - self.appeal), np.concatenate(parameters)
