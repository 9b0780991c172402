"""What is plausible before any click is seen. docs/methods.md has a table of these.

A prior is a mean and a basis: a parameter vector is the mean plus the basis times standard normals.
"""

from dataclasses import dataclass

import numpy as np

from slatecast.arrays import Floats, Ints, Mask
from slatecast.models.clicks.behaviour import POWERS, Shape
from slatecast.models.clicks.pages import STATES

#: Attention falls as slot^-steepness. Each pair is a mean and a standard deviation.
_STEEPNESS = 0.7, 0.45
#: Only the product of attention and appeal is identified, so the first slot's is set. It is above
#: 1 to leave room for crowding.
FIRST_SLOT = 1.3
#: How far a slot's log attention may lie off that line, as on a grid, and how many slots may.
_BUMP, _BUMPY_SLOTS = 0.25, 24
#: The logit of a blind click in the first slot, and how fast it falls with the slot's log.
_TRUST, _TRUST_FALL = (-3.5, 1.2), (0.7, 0.4)
#: Where appeal averages less, blind clicks are rarer in proportion, or they would be all clicks.
USUAL_APPEAL = 0.15
#: What a click does to the log chance of the next, and how much more the details of a state do.
_AFTER, _AFTER_DETAIL = 2.0, 0.5
_CROWDING = 0.3
#: The log of a period's click rate.
_DRIFT = 0.3
#: Production may know of appeal what no column holds. This is how much appeal's logit may follow
#: where it puts an item: by the slot's log, by single slots, and for being left out.
_INSIGHT, _INSIGHT_BUMP, _LEFT_OUT = 0.6, 0.07, 0.4
#: How much all the items that it never showed may differ further from what the rest imply.
NEVER_SHOWN = 0.1
INTERCEPT = 3.0


@dataclass(frozen=True)
class Prior:
    mean: Floats
    #: By [parameter, column]. The first is held as it is, and the evidence scales each other one.
    bases: list[Floats]
    #: A basis that is learned only from one item in different surroundings. Between items,
    #: they would take the place of the effects, which are shrunken and so never quite fit.
    within: Floats
    #: Which columns of all these count at most 0.
    negative: Mask


def of_clicks(shape: Shape, levels: Ints, is_known: bool, is_within: bool = False) -> Prior:
    """`levels` is each layout's contexts. `is_within` puts all that it can in `within`."""
    logs = np.log1p(shape.axes).sum(axis=0)
    mean = np.zeros(shape.edges[-1])
    attention, _, trust, *_ = shape.split(mean)
    attention += np.log(FIRST_SLOT) - (0 if is_known else _STEEPNESS[0] * logs)
    trust += -np.inf if is_known else _TRUST[0] - _TRUST_FALL[0] * logs
    state = np.arange(STATES)
    details = np.array([(state > 0) & (state % 3 == n) for n in range(3)] + [state > 3])
    after = np.vstack([_AFTER * (state > 0), _AFTER_DETAIL * details])
    slopes = (
        _AFTER_DETAIL * np.vstack([state > 0, details])[:, None] * (logs - logs.mean())[:, None]
    )
    curves = _curves(shape.axes)[: 0 if is_known else None]
    drift = np.eye(shape.periods)
    shared = [
        _columns(shape, 1, after[:, None]),
        _columns(shape, 1, slopes),
        _columns(shape, 4, np.pad(_DRIFT * (drift - 1 / max(shape.periods, 1)), ((0, 0), (1, 0)))),
    ]
    trusting = np.array([np.full_like(logs, _TRUST[1]), _TRUST_FALL[1] * logs])
    by_slot = _columns(shape, 0, curves[:, None]), _columns(shape, 2, trusting)
    moving = np.hstack([*by_slot, _columns(shape, 3, _CROWDING * np.eye(POWERS))])
    between, within = np.split(moving, [0 if is_within else moving.shape[1]], axis=1)
    by_context = [
        np.hstack([_columns(shape, 0, curves[:, None] * (of == n)[:, None]) for n in np.unique(of)])
        for of in levels.T
        if not is_known
    ]
    bases = [np.hstack([between, *shared]), *by_context]
    # A good item beside another may show that the whole list is good, but draws no clicks to it.
    powers = shape.split(np.hstack([*bases, within])).powers
    return Prior(mean, bases, within, np.asarray(powers.any(axis=0)))


def of_amounts(shape: Shape) -> Prior:
    """What a click earns may depend on its slot too."""
    curves, zeros = _curves(shape.axes).T, np.zeros(shape.places)
    return Prior(zeros, [curves], curves[:, :0], np.zeros(curves.shape[1], bool))


def insight(summary: Floats, places: int) -> Floats:
    """Columns for appeal, from where production puts an item (Mundlak, 1978).

    With them the curve is learned only from one item in different slots. An item that is left out
    counts as a little below the last slot.
    """
    shown, logs, single = summary[:, 0], summary[:, 1], summary[:, 3 : 3 + places]
    height = shown * np.log(places + 3) - logs
    return np.column_stack([_INSIGHT * height, _LEFT_OUT * (1 - shown), _INSIGHT_BUMP * single])


def _curves(axes: Ints) -> Floats:
    """By [column, place]: along each axis, the steepness and each later slot's bump."""
    later = (np.arange(1, min(axis.max() + 1, _BUMPY_SLOTS))[:, None] == axis for axis in axes)
    return np.vstack([_STEEPNESS[1] * np.log1p(axes), *(_BUMP * each for each in later)])


def _columns(shape: Shape, part: int, values: Floats) -> Floats:
    """A basis that moves one part of the parameters. The first axis of `values` is its columns."""
    basis = np.zeros((shape.edges[-1], len(values)))
    shape.split(basis)[part][...] = np.moveaxis(values, 0, -1)
    return basis
