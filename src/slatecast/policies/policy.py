"""What every policy is to the layers after this one."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from slatecast.arrays import Floats
from slatecast.data.batch import Batch
from slatecast.policies.distribution import Distribution


class Gives(Enum):
    """What is known about a policy, for slates of several slots."""

    SLATE = auto()
    PREFIX = auto()
    MARGINAL = auto()
    #: Its slots are drawn separately.
    INDEPENDENT = auto()
    #: It is uniform over its candidates.
    UNIFORM = auto()
    #: The chance of every candidate, shown or not.
    FULL = auto()


class Chances:
    """A policy's probabilities for the slates of one batch. Arrays are by [request, slot].

    With one slot, all three are the same number, and any of them may be asked for.
    """

    #: For a policy that is known in full.
    distribution: Distribution | None = None

    def marginal(self) -> Floats:
        """The chance of each shown item in its slot."""
        raise NotImplementedError

    def log_prefix(self) -> Floats:
        """The log chance of the slate down to each slot."""
        raise NotImplementedError

    def log_slate(self) -> Floats:
        return self.log_prefix()[:, -1]


@dataclass(frozen=True)
class Policy:
    #: How the user gave it.
    spec: str
    gives: frozenset[Gives]
    on: Callable[[Batch], Chances]
    #: How its probabilities are stated, for messages.
    source: str
    #: It rests on per-row probabilities whose meaning was not given, so it suits one slot only.
    unexplained: bool = False


def log_product(probabilities: Floats) -> Floats:
    """The log of each row's product, with one log a row unless the product underflows."""
    products = probabilities.prod(axis=1)
    logs: Floats = np.log(products)
    if (tiny := products < 1e-290).any():
        logs[tiny] = np.log(probabilities[tiny]).sum(axis=1)
    return logs


def running_sum(values: Floats) -> Floats:
    """`cumsum` over slots, which NumPy does several times slower on slot-major arrays."""
    sums = values.copy(order="K")
    for slot in range(1, sums.shape[1]):
        sums[:, slot] += sums[:, slot - 1]
    return sums
