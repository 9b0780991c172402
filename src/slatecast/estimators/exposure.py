"""Weights by exposure: the attention that a policy gives an item, over what the logger did."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.data.keys import factorised
from slatecast.estimators.needs import Need, Setting
from slatecast.estimators.terms import Term, View
from slatecast.models.clicks.curves import KnownCurve
from slatecast.models.clicks.learner import ClickLearner
from slatecast.models.clicks.placements import (
    PlacementCounter,
    Placements,
    item_keys,
    slate_keys,
)
from slatecast.policies.distribution import Ranking
from slatecast.policies.policy import Chances, Gives

if TYPE_CHECKING:
    from slatecast.models.clicks.model import ClickModel


@dataclass(frozen=True)
class Exposure:
    """Arrays of chances are by [request, shown item, slot]."""

    on: Setting

    @cached_property
    def known(self) -> KnownCurve | None:
        given = self.on.position_bias
        return None if given is None else KnownCurve.of(given, self.on.inputs)

    @cached_property
    def learner(self) -> ClickLearner:
        on = self.on
        return ClickLearner.of(on.inputs, on.metric, self.known, on.logger, on.policies)

    def weight(self, window: float = np.inf) -> Term:
        """Both exposures count only slots within `window` of where the policy puts the item."""

        def weight(view: View) -> Floats:
            attention, slots = view[self.attention], view.batch.slots
            if window >= slots.max():
                return self._exposure(view, view.policy) / view.once(
                    ("exposure", self._name), lambda: self._exposure(view, view.logger)
                )
            moved = _placed(view, view.policy) * attention[:, None]
            logged = view.once(
                ("placed", self._name), lambda: self._logged(view) * attention[:, None]
            )
            near = 1.0 * (np.abs(slots[:, :, None] - slots[:, None]) <= window)
            return np.asarray(np.where(near, moved / (logged @ near), 0).sum(axis=2))

        counted = {self._counter} if self._counter else set()
        name = f"exposure weight({window:g}) [{self._name}]"
        return Term(name, weight, self.attention.needs | counted, per_item=True)

    def overall(self, weight: Term) -> Term:
        """A request's weights, averaged by attention. Its mean is the exposure that the log has."""

        def mean(view: View) -> Floats:
            attention = view[self.attention]
            total = view.once(("attention", self._name), lambda: attention.sum(axis=1))
            return np.asarray(np.einsum("ij,ij->i", view[weight], attention) / total)

        return Term(f"mean {weight.name}", mean, weight.needs | self.attention.needs)

    @cached_property
    def attention(self) -> Term:
        def attention(view: View) -> Floats:
            if self.known:
                return self.known.on(view.batch)
            model: ClickModel = view.fitted[self.learner]
            return model.attention(self.learner.features.requests(view.batch), view.batch.places)

        needs = frozenset({Need.RANKING} if self.known else {Need.RANKING, self.learner})
        return Term(f"attention [{self._name}]", attention, needs, per_item=True, personal=False)

    @property
    def _name(self) -> str:
        return "given" if self.known else str(self.learner)

    @cached_property
    def _counter(self) -> PlacementCounter | None:
        return PlacementCounter.of(self.on.inputs, self.on.logger)

    def _exposure(self, view: View, policy: Chances) -> Floats:
        """Of each shown item."""
        ranking, attention = policy.distribution, view[self.attention]
        if policy is view.logger and Gives.FULL not in self.on.logger.gives:
            return np.asarray(np.einsum("rsp,rp->rs", self._logged(view), attention))
        assert isinstance(ranking, Ranking)
        assert view.batch.candidates is not None
        curves = view.once(("curves", self._name), lambda: _by_place(attention, ranking))
        return ranking.exposure(view.batch.candidates.shown, curves)

    def _logged(self, view: View) -> Floats:
        batch = view.batch
        if Gives.FULL in self.on.logger.gives:
            return _placed(view, view.logger)
        if self._counter is None:
            return np.broadcast_to(np.eye(batch.length), (*batch.index.shape, batch.length))
        placements: Placements = view.fitted[self._counter]
        is_new = batch.keys > np.uint64(placements.last)
        firsts, numbers = factorised(slate_keys(batch) + is_new)
        places, items = batch.places[firsts], item_keys(batch)[firsts].ravel()
        rows = firsts.repeat(batch.length)
        queries, is_new = batch.queries[rows], is_new[rows]
        chances = placements.chances(queries, items, places.ravel(), is_new, int(places.max()) + 1)
        return _at(chances.reshape(*places.shape, -1), places)[numbers]


def _placed(view: View, policy: Chances) -> Floats:
    ranking, offered = policy.distribution, view.batch.candidates
    assert isinstance(ranking, Ranking)
    assert offered is not None
    return _at(ranking.slot_marginals()[offered.shown], offered.places)


def _by_place(attention: Floats, ranking: Ranking) -> Floats:
    """By [request, place], with 0 where a request skips one. Or by place, if all are the same."""
    curves = np.zeros((len(attention), ranking.depth))
    np.put_along_axis(curves, ranking.places, attention, axis=1)
    return curves[0] if (curves == curves[0]).all() else curves


def _at(chances: Floats, places: Ints) -> Floats:
    """From [request, item, place] to the request's own slots, which may skip some places."""
    if chances.shape[2] == places.shape[1]:
        return chances
    return np.take_along_axis(chances, places[:, None], axis=2)
