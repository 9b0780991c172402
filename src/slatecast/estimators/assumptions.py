"""What estimators assume: in words for a report, and as sources of bias for `auto`."""

from enum import Enum, auto

#: The rest of a sentence whose subject is an estimator.
WHOLE = "weights whole slates, and assumes nothing about how their items act together."
ADDITIVE = "assumes that a slate's mean reward is a sum of one part for each slot."
CASCADE = "assumes that an item's reward does not depend on the slots below it."
ALONE = "assumes that an item's reward does not depend on what else is in the slate."
CLASSES = "sorts slates into classes, and assumes that the slates of a class earn alike."


class Assumption(Enum):
    """Each may fail, and so bias every estimate that rests on it."""

    #: An item's reward does not depend on the items above it, or on those below.
    ABOVE = auto()
    BELOW = auto()
    #: Changes to two slots add up, and so do changes to three or more.
    PAIRS = auto()
    TRIPLES = auto()
    #: Nor do they multiply, as in a bundle that sells only if every item pleases.
    PRODUCT = auto()
    #: What a ranking puts in one slot is still there for the next.
    REFILL = auto()
    #: What a cap cuts off earns like the rest.
    CAP = auto()
    #: Items compete as the click model has it.
    COMPETITION = auto()
    #: A model neither overstates nor understates how much slates differ.
    SLOPE = auto()
    #: The reward model, or the click model, is right about each item.
    REWARD_MODEL = auto()
    CLICK_MODEL = auto()
    #: The slates of one of LIPS's classes earn alike.
    CLASSES = auto()


#: What is assumed by the weights of pairs of slots, of prefixes, of each slot for the slate's sum
#: of item rewards, and of each slot for its own reward or a slate's single one.
BY_PAIRS = frozenset({Assumption.TRIPLES})
BY_PREFIXES = BY_PAIRS | {Assumption.BELOW}
BY_SUMS = BY_PAIRS | {Assumption.PAIRS}
BY_SLOTS = BY_SUMS | {Assumption.ABOVE, Assumption.BELOW}
