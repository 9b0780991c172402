"""The search for effects: add those that the residuals show, refit, and drop those that fade."""

from dataclasses import dataclass, replace

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.models.structured.columns import Columns
from slatecast.models.structured.effects import Effect, alone, basics, candidates, refinements
from slatecast.models.structured.evidence import Judge
from slatecast.models.structured.regression import Link, Regression, stale
from slatecast.models.structured.slates import Kind, Matrix, Part, Slates, squared

_ROUNDS, _ADDED = 4, 10
#: The log Bayes factor that admits an effect, and the degrees of freedom that keep it.
_EVIDENCE, _FADED = 3.0, 0.1
#: The most coefficients: in all, for the categorical columns alone, and in dense columns.
_MOST, _MOST_LEVELS, _MOST_DENSE = 1_600, 800, 20_000_000
#: The most values that one effect may add to the design.
_MOST_VALUES = 5_000_000


@dataclass(frozen=True)
class Chosen:
    effect: Effect
    #: The columns that have coefficients. The log says little or nothing of the others.
    kept: Ints
    block: Matrix
    variance: float
    coefficients: Floats
    #: Where its columns were in the last fit, or -1.
    places: Ints


def search(slates: Slates, y: Floats, link: Link) -> tuple[list[Chosen], Regression]:
    """The effects are in the order of the regression's groups."""
    start = np.log(y.mean() / (1 - y.mean())) if link.logistic else 0.0
    intercept = Effect(Part(Kind.ONE))
    chosen = [replace(_choose(slates, intercept, 100.0), coefficients=np.array([start]))]
    strengths = _strengths(slates, y)
    chosen += [_choose(slates, effect, 0.01) for effect in basics(slates, strengths)]
    lasting = {each.effect for each in chosen}
    chosen, fit = _refit(chosen, lasting, y, link, None)
    tried = set(lasting)
    possible, judge = candidates(slates, strengths), Judge(slates, link.slope(fit.fitted))
    for _ in range(_ROUNDS):
        if stale(judge.weights, weights := link.slope(fit.fitted)):
            judge = Judge(slates, weights)
        offered = possible + [e for c in chosen for e in refinements(slates, c.effect)]
        added = _telling(judge, [e for e in offered if e not in tried], chosen, fit)
        if not added:
            break
        tried |= {each.effect for each in added}
        chosen, fit = _refit(chosen + added, lasting, y, link, fit)
        assert fit.freedom is not None
        chosen = [
            c
            for c, free in zip(chosen, fit.freedom, strict=True)
            if free > _FADED or c.effect in lasting
        ]
    return _refit(chosen, lasting, y, link, fit)


def _choose(slates: Slates, effect: Effect, variance: float) -> Chosen:
    block = effect.columns(slates)
    squares = np.asarray(np.ones(block.shape[0]) @ squared(block))
    levels = effect.left.kind is Kind.CODE and len(effect.parts) == 1
    most = _MOST_LEVELS // max(len(slates.items.sizes), 2) + 1 if levels else len(squares)
    kept = np.sort(np.argsort(-squares, kind="stable")[: min(np.count_nonzero(squares), most)])
    block = block if len(kept) == len(squares) else block[:, kept]
    return Chosen(effect, kept, block, variance, np.zeros(len(kept)), np.full(len(kept), -1))


def _refit(
    chosen: list[Chosen], lasting: set[Effect], y: Floats, link: Link, last: Regression | None
) -> tuple[list[Chosen], Regression]:
    chosen = sorted(
        (c for c in chosen if len(c.kept)), key=lambda c: not isinstance(c.block, np.ndarray)
    )
    sizes = [len(each.kept) for each in chosen]
    curvature = last.curvature if last else None
    fit = Regression(
        Columns.of([each.block for each in chosen]),
        y,
        link,
        np.arange(len(chosen)).repeat(sizes),
        np.array([each.variance for each in chosen]),
        np.concatenate([each.coefficients for each in chosen]),
        last.noise if last else 1.0,
        curvature=curvature and replace(curvature, places=np.hstack([c.places for c in chosen])),
    )
    for _ in range(1 + link.logistic):
        fit = fit.improved(np.array([each.effect in lasting for each in chosen]))
    places = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    return [
        replace(each, variance=variance, coefficients=fit.coefficients[own], places=own)
        for each, variance, own in zip(chosen, fit.variances, places, strict=True)
    ], fit


def _telling(
    judge: Judge, offered: list[Effect], chosen: list[Chosen], fit: Regression
) -> list[Chosen]:
    """The best effects that fit the budget. Each is judged on what those before it leave."""
    weights, residuals = judge.weights, fit.y - fit.fitted
    evidence = {effect: judge(effect, residuals, fit.noise).strength for effect in offered}
    added: list[Chosen] = []
    for effect in sorted(offered, key=lambda effect: -evidence[effect]):
        if evidence[effect] < _EVIDENCE or len(added) == _ADDED:
            break
        strength, variance, size = judge(effect, residuals, fit.noise)
        room = _MOST - sum(len(each.kept) for each in chosen + added)
        dense = sum(c.block.size for c in chosen + added if isinstance(c.block, np.ndarray))
        if strength < _EVIDENCE or size > min(_MOST_VALUES, _MOST_DENSE - dense):
            continue
        if len((new := _choose(judge.slates, effect, variance)).kept) > room:
            continue
        added.append(new)
        block = new.block
        precision = np.asarray(weights @ squared(block)) + fit.noise / variance
        change = np.asarray(block @ (np.asarray(residuals @ block) / precision))
        change -= weights @ change / weights.sum()
        residuals = residuals - weights * change * (residuals @ change) / (
            weights @ change**2 + 1e-12
        )
    return added


def _strengths(slates: Slates, y: Floats) -> Floats:
    """The evidence that each slot matters. It grows as the variance that the slot explains."""
    if not slates.whole:
        return np.bincount(slates.places, y * y) / np.bincount(slates.places) * len(y)
    judge, residuals = Judge(slates, np.ones(len(y))), y - y.mean()
    factors = [
        [judge(effect, residuals, y.var()).strength for effect in alone(slates, slot)]
        for slot in range(slates.slots)
    ]
    return np.asarray(np.clip(factors, 0, None).sum(axis=1))
