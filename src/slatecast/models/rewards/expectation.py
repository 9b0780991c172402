"""A reward model's mean under a policy: exact where that is affordable, else from drawn slates."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.data.grouping import offsets_of, spans
from slatecast.data.keys import mix
from slatecast.data.profile import Profile
from slatecast.models.learner import Predictions
from slatecast.policies.distribution import Distribution

#: A prediction for each row of: requests, and candidates and slots by [row, item in it].
Predict = Callable[[Ints, Ints, Ints], Floats]

#: The most (request, slot, candidate or draw) cells in a batch.
MOST_CELLS = 1_000_000
#: Exact means are taken up to this many choices for each slot or slate, whatever the log's size,
_FEW = 16
#: and otherwise up to this many predictions in all.
_EXACT_BUDGET = 2_000_000
_MOST_SLATES = 1_024
#: Predictions for each policy. The noise of the draws falls with their total, not their number
#: for each request, so a large log needs few.
_DRAW_BUDGET = 200_000
_FEWEST_DRAWS, _MOST_DRAWS = 2, 256


def distinct(*columns: Ints) -> tuple[Ints, Ints]:
    """One row of each kind, and each row's kind. Rows are told apart by a 64-bit hash."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = mix(keys ^ column.astype(np.uint64))
    kinds, inverse = np.unique(keys, return_inverse=True)
    examples = np.empty(len(kinds), np.int64)
    examples[inverse] = np.arange(len(keys))
    return examples, inverse


@dataclass(frozen=True)
class Method:
    """Chosen from the whole log's profile, so that every batch is treated alike."""

    profile: Profile
    #: Whether the model predicts whole slates, and not items.
    whole: bool
    #: Where all requests share their candidates and have no context: the folds times the slots.
    tables: int | None

    @property
    def _standing(self) -> bool:
        """Whether a few tables of the candidates serve a batch of any size."""
        return self.tables is not None and self.tables * self._choices <= MOST_CELLS

    @property
    def _rows(self) -> int:
        return self.profile.requests if self.whole else self.profile.items

    @property
    def _choices(self) -> int:
        return int(self.profile.widest ** (self.profile.longest if self.whole else 1))

    @property
    def exact(self) -> bool:
        # The chance of a slate with a gap is not known.
        if self.whole and (self._choices > _MOST_SLATES or self.profile.skip is not None):
            return False
        small = self._choices <= _FEW or self._rows * self._choices <= _EXACT_BUDGET
        return small or self._standing

    @property
    def draws(self) -> int:
        return min(max(_DRAW_BUDGET // self._rows, _FEWEST_DRAWS), _MOST_DRAWS)

    @property
    def batch_rows(self) -> int:
        if self._standing:
            return MOST_CELLS
        return MOST_CELLS // (self._choices if self.exact else self.draws) + 1

    def on(self, batch: Batch, predict: Predict, kinds: Ints, seed: int) -> Predictions:
        """Requests of one kind get the same prediction for the same candidates."""
        if not self.exact:
            return _Drawn(batch, predict, kinds, self.whole, self.draws, seed)
        return _SlateTable(batch, predict) if self.whole else ItemTable(batch, predict, kinds)


def _logged(batch: Batch, predict: Predict, whole: bool) -> Floats:
    assert batch.candidates is not None
    requests, shown = np.arange(batch.size), batch.candidates.shown
    if whole:
        return predict(requests, shown, batch.slots)
    cells = requests.repeat(batch.length), shown.reshape(-1, 1), batch.slots.reshape(-1, 1)
    return predict(*cells).reshape(shown.shape)


class ItemTable:
    """Every candidate in every slot, predicted once for all policies."""

    def __init__(self, batch: Batch, predict: Predict, kinds: Ints | None = None) -> None:
        assert batch.candidates is not None
        offered, requests = batch.candidates, np.arange(batch.size).repeat(batch.length)
        source, slots = offered.source.ravel(), batch.slots.ravel()
        cells, inverse = distinct(source, slots, *([] if kinds is None else [kinds[requests]]))
        starts, sizes = offered.lists.offsets[source], offered.lists.sizes[source[cells]]
        self._kinds = inverse.reshape(offered.source.shape)
        self._starts = offsets_of(sizes)[:-1]
        self._shown = self._starts[self._kinds] + offered.shown - starts.reshape(self._kinds.shape)
        self._candidates, owners = spans(starts[cells], sizes), cells.repeat(sizes)
        self._places = offered.places.ravel()[owners]
        self._values = predict(requests[owners], self._candidates[:, None], slots[owners, None])

    def shown(self) -> Floats:
        return self._values[self._shown]

    def expected(self, policy: Distribution) -> Floats:
        chances = policy.chance(self._candidates, self._places)
        means = np.add.reduceat(chances * self._values, self._starts)
        return np.asarray(means[self._kinds].sum(axis=1))


@dataclass
class _SlateTable:
    """Every slate, predicted once for all policies."""

    batch: Batch
    predict: Predict

    def shown(self) -> Floats:
        return _logged(self.batch, self.predict, whole=True)

    @cached_property
    def _table(self) -> tuple[Ints, Floats]:
        """Slates by [choice, request, slot], and their predictions."""
        batch, offered = self.batch, self.batch.candidates
        assert offered is not None
        sizes = offered.lists.sizes[offered.source]
        picks = range(sizes.max())
        choices = np.array(
            list(
                itertools.permutations(picks, batch.length)
                if offered.ranking
                else itertools.product(picks, repeat=batch.length)
            )
        )[:, None]
        # A choice past the end of a request's list stands as its logged slate, worth 0.
        possible = np.asarray((choices < sizes).all(axis=2))
        slates = offered.lists.offsets[offered.source] + choices
        slates = np.where(possible[..., None], slates, offered.shown)
        values, requests = np.zeros(possible.shape), np.nonzero(possible)[1]
        values[possible] = self.predict(requests, slates[possible], batch.slots[requests])
        return slates, values

    def expected(self, policy: Distribution) -> Floats:
        slates, values = self._table
        chances = np.exp([policy.log_prefix(slate)[:, -1] for slate in slates])
        return np.asarray((chances * values).sum(axis=0))


@dataclass
class _Drawn:
    batch: Batch
    predict: Predict
    kinds: Ints
    whole: bool
    draws: int
    seed: int

    def shown(self) -> Floats:
        return _logged(self.batch, self.predict, self.whole)

    def expected(self, policy: Distribution) -> Floats:
        batch = self.batch
        slates = policy.draw(batch.keys, self.seed, self.draws)
        length = batch.length if self.whole else 1
        candidates = slates.reshape(-1, length)
        slots = np.broadcast_to(batch.slots[:, None], slates.shape).reshape(-1, length)
        requests = np.arange(batch.size).repeat(len(candidates) // batch.size)
        some, inverse = distinct(self.kinds[requests], *candidates.T, *slots.T)
        values = self.predict(requests[some], candidates[some], slots[some])[inverse]
        return np.asarray(values.reshape(batch.size, -1).sum(axis=1) / self.draws)
