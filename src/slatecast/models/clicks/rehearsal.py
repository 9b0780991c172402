"""A sample of requests, valued by the click model under each candidate and way of exploring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.data.lists import Candidates
from slatecast.models.clicks.learner import ClickLearner
from slatecast.models.clicks.model import ClickModel, FittedUnits
from slatecast.models.clicks.pages import Pages
from slatecast.policies.perturbations import Perturbation
from slatecast.policies.policy import Policy
from slatecast.policies.sorted_ranking import SortedRanking

#: Slates for each request and way of exploring.
_DRAWS = 2


@dataclass(frozen=True)
class Rehearsal:
    """Figures are totals over the requests, less those of production's plain sort."""

    #: A row for each request and item that some slate shows. `unit` is equal for equal rows.
    units: pl.DataFrame
    #: Each row's chances by [row, logger, place]: as logged, sorted, and each way of exploring.
    placed: Floats
    #: By [row, fit, candidate]: the slope of the lift in the row's index of clicks, and of amounts.
    by_index: Floats
    #: By [request, candidate].
    lifts: Floats
    #: By [parameter, candidate], for clicks and for amounts.
    by_parameters: Floats
    by_amounts: Floats
    #: By [policy, draw]: the reward given up, and then draws of its error. After the loggers come
    #: the candidates.
    costs: Floats
    #: By place: the clicks that the model expects of the logged slates.
    clicks: Floats
    #: Over the logged clicks: the squared errors of the amounts, and the squared amounts.
    misfit: Floats

    @classmethod
    def joined(cls, parts: Sequence["Rehearsal"]) -> "Rehearsal":
        units, *arrays = zip(*(vars(part).values() for part in parts), strict=True)
        rows, totals = map(np.concatenate, arrays[:3]), (np.sum(each, 0) for each in arrays[3:])
        return cls(pl.concat(units), *rows, *totals)


def rehearse(
    learner: ClickLearner,
    model: ClickModel,
    batch: Batch,
    candidates: Sequence[str],
    production: Policy,
    ways: Sequence[Perturbation],
    seed: int,
) -> Rehearsal:
    batch = batch.relisted(Candidates.unshared)
    offered = batch.candidates
    assert offered is not None
    describer = learner.describer(batch, model)
    plain = production.on(batch).distribution
    assert isinstance(plain, SortedRanking)
    exploring = [replace(plain, perturbation=way) for way in ways]
    # Each is by [request, draw, slot].
    loggers = [offered.shown[:, None], plain.draw(batch.keys, seed, 1)]
    loggers += [each.draw(batch.keys, seed, _DRAWS) for each in exploring]
    proposed = [describer.policies[name].draw(batch.keys, seed, 1) for name in candidates]

    entries = np.unique(np.concatenate(loggers + proposed, axis=1))
    requests = offered.lists.owner[entries]
    distinct, numbers = describer.units(requests, entries)
    frame = distinct[numbers]
    units, places = FittedUnits(model, frame), batch.places.clip(max=model.shape.places - 1)

    def pages(slates: Ints) -> Pages:
        draws = slates.shape[1]
        place, known = places.repeat(draws, axis=0), describer.known.repeat(draws, axis=0)
        return Pages.of(np.searchsorted(entries, slates).reshape(place.shape), place, known)

    def total(slates: Ints) -> Floats:
        draws = slates.shape[1]
        rewards, errors = units.swept(pages(slates), np.full(batch.size * draws, 1 / draws))
        return np.append(rewards.sum() / draws, errors)

    def slopes(slates: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        shown, ones = pages(slates), np.ones(batch.size)
        amounts = units.amounts(shown.unit, shown.place).reshape(places.shape)
        clicks, by_index, by_parameters = units.browsing(shown).sweep(amounts, ones)
        earned = (clicks * (amounts - model.floor)).ravel()
        by_row = [np.bincount(shown.unit, each, len(entries)) for each in (by_index, earned)]
        by_place = np.bincount(shown.place, earned, model.shape.places).astype(np.float64)
        return np.column_stack(by_row), (clicks * amounts).sum(axis=1), by_parameters, by_place

    chances = [offered.shown[requests] == entries[:, None]]
    for each in (plain, *exploring):
        chances.append(each.chance(entries[:, None], offered.places[requests]))
    placed = np.zeros((len(entries), len(chances), model.shape.places))
    np.put_along_axis(placed, places[requests, None], np.stack(chances, axis=1), axis=2)
    by_index, lifts, by_parameters, by_amounts = (
        np.stack(theirs, axis=-1) - ours[..., None]
        for ours, *theirs in zip(*map(slopes, (loggers[1], *proposed)), strict=True)
    )
    totals = np.array([*map(total, loggers + proposed)])
    rewards = batch.numbers(learner.metric.field).ravel()
    logged = pages(loggers[0])
    amounts = units.amounts(logged.unit, logged.place)[rewards != 0]
    clicks, above = units.browsing(logged).clicks(), amounts - model.floor
    return Rehearsal(
        frame,
        placed,
        by_index,
        lifts,
        by_parameters,
        by_amounts,
        totals[1] - totals,
        np.bincount(logged.place, clicks.ravel(), model.shape.places).astype(np.float64),
        np.array([np.sum((rewards[rewards != 0] - amounts) ** 2), above @ above]),
    )
