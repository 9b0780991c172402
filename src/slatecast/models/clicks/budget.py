"""How many requests a click model can afford: those of the lowest keys, while their costs fit.

Work follows the distinct units and pages, so a log that repeats itself gives a larger sample.
"""

from dataclasses import dataclass, field

import numpy as np

from slatecast.arrays import Floats, Ints, Keys
from slatecast.data.keys import factorised
from slatecast.models.clicks.sample import UNIT, VALUED, ClickSample

#: For the fit: the most units times their columns, or the most items on logged pages.
_MOST_CELLS, _MOST_ITEMS = 25_000_000, 1_800_000
#: About how many columns a fit adds to those that describe a unit.
_ADDED = 60
#: For the lifts: the most items on all pages, unless that leaves fewer than so many for a policy.
#: More would not pay, as pages differ far less in their mean reward than rewards do.
_MOST_VALUED, _FEWEST_VALUED = 1_200_000, 50_000
_LAST = np.uint64(2**64 - 1)


@dataclass
class _Ceiling:
    """The last key that is affordable.

    Any part of a log gives one at or above the whole log's. So batches may lower it in any order,
    on any thread or executor, and the requests above it need never be described.
    """

    last: np.uint64 = _LAST
    _parts: list[tuple[Keys, Keys, Floats]] = field(default_factory=list)
    _added: float = 0.0

    def add(self, things: Keys, firsts: Keys, costs: Floats) -> None:
        """Each thing comes with the lowest key that needs it, and its share of the budget."""
        needed = firsts < self.last
        self._parts.append((things[needed], firsts[needed], costs[needed]))
        self._added += costs[needed].sum()

    def settle(self, after: float) -> None:
        if self._added < after:
            return
        things, firsts, costs = map(np.concatenate, zip(*self._parts[:], strict=True))
        kept, numbers = factorised(things)
        order = (firsts := _lowest(firsts, numbers, len(kept))).argsort()
        things, firsts, costs = things[kept[order]], firsts[order], costs[kept[order]]
        if (end := int(np.searchsorted(costs.cumsum(), 1.0))) < len(costs):
            self.last = min(self.last, max(firsts[end], firsts[0]))
        end = int(np.searchsorted(firsts, self.last, side="right"))
        self._parts, self._added = [(things[:end], firsts[:end], costs[:end])], 0.0


@dataclass(frozen=True)
class Budget:
    fitted: _Ceiling = field(default_factory=_Ceiling)
    valued: _Ceiling = field(default_factory=_Ceiling)

    def spend(self, part: ClickSample) -> None:
        pages, (keys, units) = part.pages, (part.keys, part.units)
        firsts = _lowest(keys, part.page[:, 0], len(part.page_keys))
        self.fitted.add(part.page_keys, firsts, pages.sizes / _MOST_ITEMS)
        firsts = _lowest(firsts.repeat(pages.sizes), pages.unit, units.height)
        cost = np.full(units.height, (units.width + _ADDED) / _MOST_CELLS)
        self.fitted.add(units[UNIT].to_numpy(), firsts, cost)
        is_valued, columns = part.requests[VALUED].to_numpy(), part.page.shape[1]
        page = part.page[is_valued].ravel()
        firsts = _lowest(keys[is_valued].repeat(columns), page, len(part.page_keys))
        most = max(_MOST_VALUED, _FEWEST_VALUED * columns)
        self.valued.add(part.page_keys, firsts, pages.sizes / most)

    def settle(self, after: float = 0.0) -> None:
        """Lower the ceilings, if this share of the budget has come in since the last time."""
        self.fitted.settle(after)
        self.valued.settle(after)


def _lowest(keys: Keys, groups: Ints, count: int) -> Keys:
    lowest = np.full(count, _LAST)
    np.minimum.at(lowest, groups, keys)
    return lowest
