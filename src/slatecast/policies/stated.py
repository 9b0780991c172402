"""Policies known only by their probabilities for what was shown."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from slatecast.arrays import Floats
from slatecast.data.batch import Batch
from slatecast.data.fields import Field
from slatecast.policies.policy import Chances, Gives, Policy

_ROUNDING = 1 + 1e-6


class Meaning(StrEnum):
    """What the per-row probabilities of a slate are."""

    INDEPENDENT = "independent"
    CONDITIONAL = "conditional"
    PREFIX = "prefix"
    JOINT = "joint"
    MARGINAL = "marginal"


_GIVES = {
    Meaning.INDEPENDENT: {Gives.SLATE, Gives.PREFIX, Gives.MARGINAL, Gives.INDEPENDENT},
    Meaning.CONDITIONAL: {Gives.SLATE, Gives.PREFIX},
    Meaning.PREFIX: {Gives.SLATE, Gives.PREFIX},
    Meaning.JOINT: {Gives.SLATE},
    Meaning.MARGINAL: {Gives.MARGINAL},
}


@dataclass
class Stated(Chances):
    values: Floats
    meaning: Meaning

    def marginal(self) -> Floats:
        return self.values

    def log_prefix(self) -> Floats:
        logs = np.log(self.values)
        return logs if self._accumulated else _running(np.add, logs)

    def prefix(self) -> Floats:
        return self.values if self._accumulated else _running(np.multiply, self.values)

    def slate(self) -> Floats:
        return self.values[:, -1] if self._accumulated else self.values.prod(axis=1)

    @property
    def _accumulated(self) -> bool:
        return self.meaning in (Meaning.PREFIX, Meaning.JOINT)


class _UniformRanking(Stated):
    def marginal(self) -> Floats:
        return np.broadcast_to(self.values[:, :1], self.values.shape)


def as_stated(chances: Chances, meaning: Meaning, length: int) -> Floats:
    """What a log with this meaning would hold for the policy: the inverse of `Stated`."""
    if length == 1 or meaning in (Meaning.INDEPENDENT, Meaning.MARGINAL):
        return chances.marginal()
    if meaning is Meaning.JOINT:
        return chances.slate()[:, None].repeat(length, axis=1)
    logs = chances.log_prefix()
    return np.exp(np.diff(logs, axis=1, prepend=0) if meaning is Meaning.CONDITIONAL else logs)


def computed(spec: str, on: Callable[[Batch], Chances], meaning: Meaning | None) -> Policy:
    """Probabilities of the shown items, from `on`. Without a meaning, they suit one slot only."""
    reading = meaning or Meaning.INDEPENDENT
    return Policy(spec, frozenset(_GIVES[reading]), on, f"{reading} probabilities", meaning is None)


def column(field: Field, meaning: Meaning | None) -> Policy:
    """Probabilities of the shown items, from the log."""
    reading = meaning or Meaning.INDEPENDENT

    def on(batch: Batch) -> Chances:
        values = batch.numbers(field, keep=False)
        remedy = "Check --propensities, or say what this column means: probability(COLUMN, kind=…)."
        if reading is Meaning.JOINT:
            problem = "a joint probability differs within its request"
            batch.reject(values * _ROUNDING < values.max(axis=1)[:, None], field, problem, remedy)
        if reading is Meaning.PREFIX:
            problem = "a prefix probability is above that of a slot before it"
            ceiling = np.minimum.accumulate(values, axis=1) * _ROUNDING
            batch.reject(values > ceiling, field, problem, remedy)
        return Stated(values, reading)

    return computed(field.text, on, meaning)


def uniform_by_slot(items: Mapping[int, int], meaning: Meaning | None) -> Policy:
    """Uniform over so many items in each slot. The last stands for any slot past it."""
    reading, chances = meaning or Meaning.INDEPENDENT, np.zeros(max(items) + 1)
    chances[list(items)] = 1 / np.array(list(items.values()))

    def on(batch: Batch) -> Chances:
        values = chances.take(batch.slots, mode="clip")
        return Stated(np.broadcast_to(values, batch.index.shape), reading)

    return computed(f"uniform({', '.join(map(str, items.values()))} by slot)", on, meaning)


def uniform(items: int, meaning: Meaning | None) -> Policy:
    """Uniform over so many items: in each slot, or as a ranking without repeats."""
    reading = meaning or Meaning.INDEPENDENT
    ranked = reading not in (Meaning.INDEPENDENT, Meaning.MARGINAL)
    spec = f"uniform({items})"

    def on(batch: Batch) -> Chances:
        if not ranked:
            return Stated(np.broadcast_to(1 / items, batch.index.shape), reading)
        batch.reject(
            np.full(batch.size, batch.length > items),
            batch.roles.slot,
            f"{spec} cannot fill this request's {batch.length} slots without repeats",
            "Give uniform the number of items that could have been shown.",
        )
        left = items - np.arange(batch.length)
        return _UniformRanking(np.broadcast_to(1 / left, batch.index.shape), Meaning.CONDITIONAL)

    policy = computed(spec, on, meaning)
    return (
        replace(policy, gives=policy.gives | {Gives.PREFIX, Gives.MARGINAL}) if ranked else policy
    )


def _running(combine: np.ufunc, values: Floats) -> Floats:
    """`accumulate` over slots, which NumPy does several times slower on slot-major arrays."""
    totals = np.empty_like(values, order="F")
    totals[:, 0] = values[:, 0]
    for slot in range(1, totals.shape[1]):
        combine(totals[:, slot - 1], values[:, slot], out=totals[:, slot])
    return totals
