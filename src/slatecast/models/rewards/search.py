"""The search for effects: add those that the residuals show, refit, and drop those that fade."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.models.encoding import Matrix
from slatecast.models.glm import Family, Glm
from slatecast.models.matrix import MOST_CORE, FeatureMatrix, squared
from slatecast.models.rewards.effects import Effect, alone, basics, candidates, refinements
from slatecast.models.rewards.evidence import Judge
from slatecast.models.rewards.slates import EncodedSlates, Factor, FactorKind
from slatecast.models.ridge import Posterior, is_stale

_ROUNDS, _ADDED = 4, 10
#: Of the priors, in each step. With columns outside the core, each takes several passes.
_UPDATES, _WIDE_UPDATES = 5, 2
#: The log Bayes factor that admits an effect, and the degrees of freedom that keep it.
_EVIDENCE, _FADED = 3.0, 0.1
#: The most values that one effect may add to the design, and that all may add.
_MOST_ADDED, _MOST_VALUES = 5_000_000, 20_000_000


@dataclass(frozen=True)
class Chosen:
    effect: Effect
    #: The columns that have coefficients. The log says little or nothing of the others.
    kept: Ints
    block: Matrix
    prior: float
    coefficients: Floats
    #: Whether it is fitted whatever the evidence.
    lasting: bool = False


@dataclass(frozen=True)
class Selected:
    """Some effects, and the regression whose groups they are."""

    chosen: list[Chosen]
    matrix: FeatureMatrix
    glm: Glm
    posterior: Posterior
    fitted: Floats


def search(slates: EncodedSlates, y: Floats, family: Family) -> Selected:
    start = 0.0 if family is Family.NORMAL else np.log(y.mean() / (1 - y.mean()))
    intercept = _choose(slates, Effect(Factor(FactorKind.ONE)), 100.0)
    strengths = _strengths(slates, y)
    chosen = [replace(intercept, coefficients=np.array([start]))]
    chosen += [_choose(slates, effect, 0.01) for effect in basics(slates, strengths)]
    tried, possible = {each.effect for each in chosen}, candidates(slates, strengths)
    fit = _refit([replace(c, lasting=True) for c in chosen if len(c.kept)], y, family, 1.0)
    chosen, judge = fit.chosen, Judge(slates, family.slope(fit.fitted))
    for _ in range(_ROUNDS):
        if is_stale(judge.weights, weights := family.slope(fit.fitted)):
            judge = Judge(slates, weights)
        offered = possible + [e for c in chosen for e in refinements(slates, c.effect)]
        if not (added := _telling(judge, [e for e in offered if e not in tried], chosen, fit)):
            break
        tried |= {each.effect for each in added}
        fit = _refit(chosen + added, y, family, fit.posterior.noise)
        freedom = np.bincount(fit.matrix.groups, fit.posterior.freedom)
        chosen = [c for c, f in zip(fit.chosen, freedom, strict=True) if f > _FADED or c.lasting]
    noise, same = fit.posterior.noise, fit.glm if len(chosen) == len(fit.chosen) else None
    del fit  # its matrix is as large as the next
    return _refit(chosen, y, family, noise, same)


def _choose(slates: EncodedSlates, effect: Effect, prior: float) -> Chosen:
    """Where most values are seen once, as a search's documents are, those would pass for noise."""
    block = effect.columns(slates)
    counts = (
        np.count_nonzero(block, axis=0) if isinstance(block, np.ndarray) else block.count_nonzero(0)
    )
    kept = np.flatnonzero(counts > (2 * np.sum(counts == 1) > counts.sum()))
    block = block if len(kept) == block.shape[1] else block[:, kept]
    return Chosen(effect, kept, block, prior, np.zeros(len(kept)))


def _refit(
    chosen: list[Chosen], y: Floats, family: Family, noise: float, glm: Glm | None = None
) -> Selected:
    """A `glm` of the same effects has their products already."""
    glm = glm or Glm(FeatureMatrix([each.block for each in chosen]), y, family)
    matrix = cast(FeatureMatrix, glm.design)
    coefficients = np.concatenate([each.coefficients for each in chosen])
    start = Posterior(
        coefficients,
        np.zeros_like(coefficients),
        np.zeros_like(coefficients),
        priors=np.array([each.prior for each in chosen]),
        fixed=np.arange(len(chosen)) == 0,
        lasting=np.array([each.lasting for each in chosen]),
        noise=noise,
    )
    updates = _UPDATES if len(matrix.core) == len(coefficients) else _WIDE_UPDATES
    found = glm.fit(1 if family is Family.NORMAL else 2, start, updates)
    parts = zip(chosen, found.priors, matrix.split(found.coefficients), strict=True)
    chosen = [replace(each, prior=prior, coefficients=own) for each, prior, own in parts]
    return Selected(chosen, matrix, glm, found, family.mean(glm.index(found.coefficients)))


def _telling(
    judge: Judge, offered: list[Effect], chosen: list[Chosen], fit: Selected
) -> list[Chosen]:
    """The best effects that fit the budget. Each is judged on what those before it leave."""
    weights, residuals, noise = judge.weights, fit.glm.y - fit.fitted, fit.posterior.noise
    evidence = {effect: judge(effect, residuals, noise).strength for effect in offered}
    added: list[Chosen] = []
    for effect in sorted(offered, key=lambda effect: -evidence[effect]):
        if evidence[effect] < _EVIDENCE or len(added) == _ADDED:
            break
        strength, variance, size = judge(effect, residuals, noise)
        blocks = [each.block for each in chosen + added]
        room = _MOST_VALUES - sum(each.block.size for each in chosen + added if not each.lasting)
        if strength < _EVIDENCE or size > min(room, _MOST_ADDED):
            continue
        block = (new := _choose(judge.slates, effect, variance)).block
        dense = sum(each.shape[1] for each in (*blocks, block) if isinstance(each, np.ndarray))
        if dense > MOST_CORE or not len(new.kept):
            continue
        added.append(new)
        precision = np.asarray(weights @ squared(block)) + noise / variance
        change = np.asarray(block @ (np.asarray(residuals @ block) / precision))
        change -= weights @ change / weights.sum()
        length = (residuals @ change) / (weights @ change**2 + 1e-12)
        residuals = residuals - length * weights * change
    return added


def _strengths(slates: EncodedSlates, y: Floats) -> Floats:
    """The evidence that each slot matters. It grows as the variance that the slot explains."""
    if not slates.whole:
        return np.bincount(slates.places, y * y) / np.bincount(slates.places) * len(y)
    judge, residuals = Judge(slates, np.ones(len(y))), y - y.mean()
    factors = [
        [judge(effect, residuals, y.var()).strength for effect in alone(slates, slot)]
        for slot in range(slates.slots)
    ]
    return np.asarray(np.clip(factors, 0, None).sum(axis=1))
