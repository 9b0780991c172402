"""What every world takes and returns."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from slatecast.arrays import Floats
from slatecast.errors import InputError

PRODUCTION = "production"


@dataclass(frozen=True, eq=False)
class Population:
    """The candidates of some queries, on which to judge a trained ranker."""

    candidates: pl.DataFrame
    appeal: Floats
    """Each candidate's chance of a click once it is looked at."""
    value: Callable[[Floats], float]
    """From a score for each candidate to the exact mean reward of sorting by it."""


@dataclass(frozen=True, eq=False)
class Simulation:
    """One log from a simulated world, what is needed to evaluate it, and the true answers."""

    log: pl.DataFrame
    """One row per shown item."""
    candidates: pl.DataFrame
    """One row per item that could have been shown, with every policy's score."""
    truth: dict[str, float]
    """Mean reward per request over the whole population, by policy. "production" is the logger."""
    truth_error: dict[str, float]
    """The standard error of each true value: 0 where it is exact."""
    policies: dict[str, str]
    """The spec of each candidate policy, on the candidates table."""
    logger: str
    """The spec of the logging policy."""
    propensities: str
    """What the log's `propensity` column means."""
    context: list[str]
    """The log's context columns."""
    features: list[str]
    """The item features in the candidates table."""
    shuffled: pl.DataFrame | None = None
    """A second log, of uniformly random rankings."""
    seen: Population | None = None
    """The queries that the log draws from, each as often as it does."""
    unseen: Population | None = None
    """Other queries of the same kind, equally often."""


def check_count(name: str, value: int, least: int, most: int | None = None) -> None:
    whole = hasattr(value, "__index__") and not isinstance(value, bool)
    if not whole or value < least or (most is not None and value > most):
        allowed = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number {allowed}, not {value!r}.")


def check_draw(requests: int, seed: int, world_seed: int) -> None:
    check_count("requests", requests, 1)
    check_count("seed", seed, 0)
    check_count("world_seed", world_seed, 0)
