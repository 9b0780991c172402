"""Gradient ascent on an off-policy estimate of a softmax policy's value, less its error."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax  # type: ignore[import-untyped]

from slatecast.arrays import Floats, Ints

_CHECKS, _STEPS, _BATCH, _MOST_CHECKED, _RATE = 10, 20, 256, 4_096, 0.03
#: The most candidates times terms in one step.
_CELLS = 4_000_000


class PaddedSlates(NamedTuple):
    """Requests, padded to one length and one width. A ranking has one list, else one a slot."""

    #: By [request, context term].
    context: Any
    #: By [request, list, candidate]: its place among the distinct items, or -1.
    offered: Any
    #: The rest are by [request, slot]. The shown candidate's place in its list, or -1.
    choice: Any
    #: Toward the uniform policy, without a cap.
    weight: Any
    reward: Any
    #: The reward model's log odds.
    odds: Any


class Outcomes(NamedTuple):
    """What an estimate is made of, by [request, slot]. All are 0 in a slot that is padding."""

    shown: Any
    weight: Any
    reward: Any
    #: The reward model for the shown item, and its mean under the policy.
    predicted: Any
    expected: Any


class Objective(NamedTuple):
    #: ncis, pi or dr.
    method: str
    cap: float
    #: Whether each item has a reward of its own.
    per_item: bool
    #: Whether only the product of a slate's weights means anything.
    whole: bool
    #: Whether a slot picks among what the slots above it left.
    conditional: bool

    def estimate(self, on: Outcomes) -> tuple[Any, Any]:
        """The estimate, and each request's influence on it (the delta method)."""

        def total(items: Any) -> Any:
            return items.sum(axis=1) if self.per_item else items[:, 0]

        capped = on.weight.clip(max=self.cap)
        slate = (on.weight + 1 - on.shown).prod(axis=1).clip(max=self.cap)
        pseudo_inverse = (capped - on.shown).sum(axis=1) + 1
        by_item = self.per_item and not self.whole
        if self.method == "ncis":
            terms = [slate * total(on.reward), slate, on.shown[:, 0]]
            if by_item:
                terms = [each.sum(axis=1) for each in (capped * on.reward, capped, on.shown)]
            wr, w, n = (term.mean() for term in terms)
            return wr * n / w, (terms[0] * n - terms[1] * wr * n / w + terms[2] * wr) / w
        if self.method == "pi":
            # Uncentred, a policy would gain just by moving toward what was logged.
            values = pseudo_inverse * total(on.reward - on.shown * on.reward.sum() / on.shown.sum())
        else:
            residuals, weight = on.reward - on.predicted, slate if self.whole else pseudo_inverse
            values = total(on.predicted) + (on.expected - on.predicted).sum(axis=1)
            values += (capped * residuals).sum(axis=1) if by_item else weight * total(residuals)
        return values.mean(), values


def ascend(
    how: Objective,
    slates: PaddedSlates,
    items: tuple[Ints, Floats],
    start: tuple[Floats, Floats, float],
    split: tuple[Ints, Ints],
    penalty: float,
    rng: np.random.Generator,
) -> Floats:
    """The change of W that does best on the second part of `split`, having climbed on the first.

    `items` are the codes and numbers of the distinct items. `start` is the reward model's W, the
    size of a step in each coefficient, and the factor that makes a policy of that W.
    """
    training, checking = split
    cells = slates.offered[0].size * start[0].shape[1] * (items[0].shape[1] + 1)
    batch = int(np.clip(_CELLS // cells, 16, _BATCH))
    steps = rng.choice(training, (_CHECKS, _STEPS, batch))
    checked = rng.choice(checking, _MOST_CHECKED * batch // _BATCH)
    if len(checking) <= len(checked):
        checked = np.resize(checking, len(checked))
    error = penalty / np.sqrt(len(training))
    return np.asarray(_climb(how, slates, items, start, steps, checked, error), dtype=np.float64)


@partial(jax.jit, static_argnums=0)
def _climb(
    how: Objective,
    slates: PaddedSlates,
    items: Any,
    start: Any,
    steps: Any,
    checked: Any,
    error: float,
) -> Any:
    model, sizes, sharpness = start
    optimiser = optax.adam(_RATE)

    def loss(change: Any, requests: Any) -> Any:
        some = PaddedSlates(*(part[requests] for part in slates))
        rewards, changes = (_scores(w, items, some) for w in (model, sizes * change))
        outcomes = _outcomes(how, some, sharpness * (rewards + changes), rewards)
        estimate, influences = how.estimate(outcomes)
        return error * jnp.sqrt(jnp.var(influences) + 1e-12) - estimate

    def step(carried: Any, requests: Any) -> tuple[Any, None]:
        change, state = carried
        gradient = jnp.nan_to_num(jax.grad(loss)(change, requests), posinf=0, neginf=0)
        update, state = optimiser.update(gradient, state)
        return (change + update, state), None

    def stage(carried: Any, batches: Any) -> tuple[Any, Any]:
        change, state, best, least = carried
        now = loss(change, checked)
        best, least = jnp.where(now < least, change, best), jnp.fmin(now, least)
        return (*jax.lax.scan(step, (change, state), batches)[0], best, least), None

    none = jnp.zeros_like(model)
    return sizes * jax.lax.scan(stage, (none, optimiser.init(none), none, jnp.inf), steps)[0][2]


def _scores(w: Any, items: Any, some: PaddedSlates) -> Any:
    codes, numbers = (part[some.offered] for part in items)
    by_level = jnp.einsum("rlkcd,rd->rlk", w[codes], some.context)
    return by_level + jnp.einsum("rlkn,rn->rlk", numbers, some.context @ w[: numbers.shape[-1]].T)


def _outcomes(how: Objective, some: PaddedSlates, logits: Any, rewards: Any) -> Outcomes:
    picked = jax.nn.one_hot(some.choice, some.offered.shape[-1])
    left = jnp.broadcast_to(some.offered >= 0, picked.shape)
    if how.conditional:
        left &= picked.cumsum(axis=1) == picked
    chances = jax.nn.softmax(jnp.where(left, logits, -1e9))
    shown = picked.sum(axis=-1)
    weight = some.weight * left.sum(axis=-1) * (chances * picked).sum(axis=-1)
    swapped = (some.odds - (rewards * picked).sum(axis=-1))[..., None] + rewards
    expected = (chances * jax.nn.sigmoid(swapped)).sum(axis=-1)
    parts = weight, some.reward, jax.nn.sigmoid(some.odds), expected
    return Outcomes(shown, *(shown * part for part in parts))
