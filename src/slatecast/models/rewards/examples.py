"""What a regressor is trained on, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from slatecast.arrays import Floats, Mask
from slatecast.models.features import Encoded

#: Plain data, unless it wraps an object of the user's.
Predictor = Callable[[Encoded], Floats]


@dataclass(frozen=True)
class Examples:
    x: Encoded
    y: Floats
    #: The rows of about a fifth of the users, for a regressor that validates.
    held: Mask
    #: Sets of categorical columns that hold one feature in different slots.
    pools: Sequence[range]
    #: Shared by all folds: settings that are too costly to search for in each.
    settled: dict[str, float]
