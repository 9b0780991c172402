"""Slates that a policy is given by: one for each request of a batch, or many draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slatecast.arrays import Ints, Mask
from slatecast.data.grouping.runs import offsets_of


@dataclass(frozen=True)
class Slates:
    #: How many each request has. They lie end to end.
    counts: Ints
    #: By [slate, slot], for the slots that its request has in the log.
    candidates: Ints

    @cached_property
    def starts(self) -> Ints:
        return offsets_of(self.counts)[:-1]

    def spread(self, by_request: Ints) -> Ints:
        """Each request's row, for each of its slates."""
        return by_request.repeat(self.counts, axis=0)

    def take(self, requests: Mask) -> "Slates":
        return Slates(self.counts[requests], self.candidates[requests.repeat(self.counts)])

    def including(self, shown: Ints) -> "Slates":
        """With one more slate for each request."""
        return Slates(self.counts + 1, np.insert(self.candidates, self.starts, shown, axis=0))

    def repeats(self) -> Mask:
        """Marks the slots whose item also stands above them."""
        marks = np.zeros(self.candidates.shape, dtype=bool)
        if (np.diff(np.sort(self.candidates, axis=1), axis=1) == 0).any():
            order = np.argsort(self.candidates, axis=1, kind="stable")
            same = np.diff(np.take_along_axis(self.candidates, order, axis=1), axis=1) == 0
            np.put_along_axis(marks, order[:, 1:], same, axis=1)
        return marks
