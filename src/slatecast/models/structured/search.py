"""The search for effects: add those that the residuals show, refit, and drop those that fade."""

from dataclasses import dataclass, replace

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.models.structured.effects import Effect, alone, basics, candidates, refinements
from slatecast.models.structured.regression import Columns, Link, Regression
from slatecast.models.structured.slates import Kind, Matrix, Part, Slates

_ROUNDS, _ADDED = 4, 10
#: The log Bayes factor that admits an effect, and the degrees of freedom that keep it.
_EVIDENCE, _FADED = 3.0, 0.1
#: The most coefficients: in all, for the categorical columns alone, and in dense columns.
_MOST, _MOST_LEVELS, _MOST_DENSE = 1_600, 800, 20_000_000
#: The most values that one effect may add to the design.
_MOST_VALUES = 5_000_000
#: Up to so many dense columns are made orthogonal to be judged. Others are taken to be so.
_ROTATED = 48
#: Prior variances to try, as multiples of a typical coefficient's squared standard error.
_RATIOS = 2.0 ** np.arange(-5, 12)[:, None]


@dataclass(frozen=True)
class Chosen:
    effect: Effect
    #: The columns that have coefficients. The log says little or nothing of the others.
    kept: Ints
    block: Matrix
    variance: float
    coefficients: Floats


def search(slates: Slates, y: Floats, link: Link) -> tuple[list[Chosen], Regression]:
    """The effects are in the order of the regression's groups."""
    start = np.log(y.mean() / (1 - y.mean())) if link.logistic else 0.0
    intercept = Effect(Part(Kind.ONE))
    chosen = [replace(_choose(slates, intercept, 100.0), coefficients=np.array([start]))]
    strengths = _strengths(slates, y)
    chosen += [_choose(slates, effect, 0.01) for effect in basics(slates, strengths)]
    lasting = {each.effect for each in chosen}
    chosen, fit = _refit(chosen, lasting, y, link, 1.0)
    tried = set(lasting)
    for _ in range(_ROUNDS):
        offered = candidates(slates, strengths) + [
            e for c in chosen for e in refinements(slates, c.effect)
        ]
        added = _telling(slates, [e for e in offered if e not in tried], chosen, fit)
        if not added:
            break
        tried |= {each.effect for each in added}
        chosen, fit = _refit(chosen + added, lasting, y, link, fit.noise)
        assert fit.freedom is not None
        chosen = [
            c
            for c, free in zip(chosen, fit.freedom, strict=True)
            if free > _FADED or c.effect in lasting
        ]
    return _refit(chosen, lasting, y, link, fit.noise)


def _choose(slates: Slates, effect: Effect, variance: float) -> Chosen:
    block = effect.columns(slates)
    squares = np.asarray(np.ones(block.shape[0]) @ (block * block))
    levels = effect.left.kind is Kind.CODE and len(effect.parts) == 1
    most = _MOST_LEVELS // max(len(slates.items.sizes), 2) + 1 if levels else len(squares)
    kept = np.sort(np.argsort(-squares, kind="stable")[: min(np.count_nonzero(squares), most)])
    return Chosen(effect, kept, block[:, kept], variance, np.zeros(len(kept)))


def _refit(
    chosen: list[Chosen], lasting: set[Effect], y: Floats, link: Link, noise: float
) -> tuple[list[Chosen], Regression]:
    chosen = sorted(
        (c for c in chosen if len(c.kept)), key=lambda c: not isinstance(c.block, np.ndarray)
    )
    sizes = [len(each.kept) for each in chosen]
    fit = Regression(
        Columns.of([each.block for each in chosen]),
        y,
        link,
        np.arange(len(chosen)).repeat(sizes),
        np.array([each.variance for each in chosen]),
        np.concatenate([each.coefficients for each in chosen]),
        noise,
    )
    for _ in range(1 + link.logistic):
        fit = fit.improved(np.array([each.effect in lasting for each in chosen]))
    found = zip(chosen, fit.variances, np.split(fit.coefficients, np.cumsum(sizes)), strict=False)
    return [replace(each, variance=v, coefficients=c) for each, v, c in found], fit


def _telling(
    slates: Slates, offered: list[Effect], chosen: list[Chosen], fit: Regression
) -> list[Chosen]:
    """The best effects that fit the budget. Each is judged on what those before it leave."""
    weights = fit.link.slope(fit.fitted) / fit.noise
    residuals = (fit.y - fit.fitted) / fit.noise
    evidence = {effect: _evidence(slates, effect, residuals, weights)[0] for effect in offered}
    added: list[Chosen] = []
    for effect in sorted(offered, key=lambda effect: -evidence[effect]):
        if evidence[effect] < _EVIDENCE or len(added) == _ADDED:
            break
        strength, variance, size = _evidence(slates, effect, residuals, weights)
        room = _MOST - sum(len(each.kept) for each in chosen + added)
        dense = sum(c.block.size for c in chosen + added if isinstance(c.block, np.ndarray))
        if strength < _EVIDENCE or size > min(_MOST_VALUES, _MOST_DENSE - dense):
            continue
        if len((new := _choose(slates, effect, variance)).kept) > room:
            continue
        added.append(new)
        block = new.block
        precision = np.asarray(weights @ (block * block)) + 1 / variance
        change = np.asarray(block @ (np.asarray(residuals @ block) / precision))
        change -= weights @ change / weights.sum()
        residuals = residuals - weights * change * (residuals @ change) / (
            weights @ change**2 + 1e-12
        )
    return added


def _evidence(
    slates: Slates, effect: Effect, residuals: Floats, weights: Floats
) -> tuple[float, float, int]:
    """The best log Bayes factor, the variance that gives it, and the size of the columns."""
    left, right = effect.factors(slates)
    scores = np.asarray(left.T @ (right * residuals[:, None])).ravel()
    if isinstance(left, np.ndarray) and len(scores) <= _ROTATED:
        columns = np.asarray(effect.columns(slates)) * np.sqrt(weights)[:, None]
        information, axes = np.linalg.eigh(columns.T @ columns)
        scores = scores @ axes
    else:
        information = np.asarray((left * left).T @ (right * right * weights[:, None])).ravel()
    if not (seen := information > 1e-9 * information.max()).any():
        return 0.0, 0.0, 0
    scores, information = scores[seen], information[seen]
    variances = _RATIOS / information.mean()
    spreads = 1 + variances * information
    factors = (variances * scores**2 / spreads - np.log(spreads)).sum(axis=1) / 2
    return float(factors.max()), float(variances[factors.argmax(), 0]), left.size * right.shape[1]


def _strengths(slates: Slates, y: Floats) -> Floats:
    """The evidence that each slot matters. It grows as the variance that the slot explains."""
    if not slates.whole:
        return np.bincount(slates.places, y * y) / np.bincount(slates.places) * len(y)
    residuals, weights = (y - y.mean()) / y.var(), np.full(len(y), 1 / y.var())
    factors = [
        [_evidence(slates, effect, residuals, weights)[0] for effect in alone(slates, slot)]
        for slot in range(slates.slots)
    ]
    return np.asarray(np.clip(factors, 0, None).sum(axis=1))
