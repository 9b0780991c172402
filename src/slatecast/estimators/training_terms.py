"""Terms that only training uses."""

import numpy as np

from slatecast.arrays import Floats
from slatecast.errors import InputError
from slatecast.estimators.needs import Need
from slatecast.estimators.terms import Term, View
from slatecast.policies.stated import Stated

#: A logger that was surer than this of a slate did not explore.
_SURE = 0.999


def _step(view: View) -> Floats:
    ratios = view.policy.log_prefix() - view.once("log prefix", view.logger.log_prefix)
    return np.nan_to_num(np.exp(np.diff(ratios, axis=1, prepend=0)))


def _explored(view: View) -> Floats:
    logger = view.logger
    chances = logger.values if isinstance(logger, Stated) else np.exp(logger.log_slate())[:, None]
    return np.asarray(chances.min(axis=1) < _SURE, dtype=np.float64)


#: The ratio for each slot, given the slots above it as they were logged.
STEP = Term("step weight", _step, frozenset({Need.PREFIX}), per_item=True)
#: Whether the logger might have shown something else.
EXPLORED = Term("explored", _explored, personal=False)


def no_exploration(name: str, explored: int, requests: int) -> InputError:
    return InputError(
        f"{name} has no exploration to speak of: the logger might have shown something else in "
        f"{explored:,} of {requests:,} requests, so the log cannot say what other items would earn."
        "\nServe with some randomness, such as epsilon=0.05, and log its propensities. "
        "For a ranking with clicks, --logger unknown needs neither."
    )
