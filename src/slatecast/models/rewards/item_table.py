"""The exact mean under a policy of a model of each item's reward."""

from collections.abc import Callable

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.data.grouping.runs import offsets_of, spans
from slatecast.data.keys import factorised, mix, row_hashes
from slatecast.policies.distribution import Distribution

#: From requests, candidates, and cells of the batch's [request, slot]: a prediction for each.
Predict = Callable[[Ints, Ints, Ints], Floats]


def kinds_of(*columns: Ints) -> tuple[Ints, Ints]:
    """One row of each kind, and each row's kind. Rows are told apart by a 64-bit hash."""
    return factorised(row_hashes(mix(np.column_stack(columns).astype(np.uint64))))


class ItemTable:
    """Every candidate in every slot, predicted once for all policies and requests of one kind."""

    def __init__(self, batch: Batch, predict: Predict, kinds: Ints | None = None) -> None:
        assert batch.candidates is not None
        offered, requests = batch.candidates, np.arange(batch.size).repeat(batch.length)
        source, slots = offered.source.ravel(), batch.slots.ravel()
        cells, inverse = kinds_of(source, slots, *([] if kinds is None else [kinds[requests]]))
        starts, sizes = offered.lists.offsets[source], offered.lists.sizes[source[cells]]
        self._kinds = inverse.reshape(offered.source.shape)
        self._starts = offsets_of(sizes)[:-1]
        self._shown = self._starts[self._kinds] + offered.shown - starts.reshape(self._kinds.shape)
        self._candidates, owners = spans(starts[cells], sizes), cells.repeat(sizes)
        self._places = offered.places.ravel()[owners]
        self._values = predict(requests[owners], self._candidates, owners)

    def shown(self) -> Floats:
        return self._values[self._shown]

    def expected(self, policy: Distribution) -> Floats:
        chances = policy.chance(self._candidates, self._places)
        means = np.add.reduceat(chances * self._values, self._starts)
        return np.asarray(means[self._kinds].sum(axis=1))
