"""Latent IPS: weighting by a slate's class (Kiyohara, Nomura and Saito, 2024)."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from slatecast.estimators.assumptions import CLASSES, Assumption
from slatecast.estimators.dr import model_terms, references
from slatecast.estimators.forms import (
    Choice,
    Estimator,
    baselined,
    doubly_robust,
    normalised,
    weighted,
)
from slatecast.estimators.latent_weights import Latent, Weight, latent_weights
from slatecast.estimators.needs import Setting
from slatecast.estimators.registry import estimator
from slatecast.estimators.rewards import logged
from slatecast.estimators.terms import Term


@estimator(CLASSES)
def lips(
    on: Setting,
    beta: object = None,
    select: object = None,
    by: object = None,
    schedule: object = None,
    draws: object = None,
    save: object = None,
    load: object = None,
) -> Choice:
    latent = latent_weights(
        on, by, draws, beta=beta, select=select, schedule=schedule, save=save, load=load
    )
    r = logged(on.metric)

    def check(w: Term) -> Estimator:
        if w.per_item:
            return normalised(w, r)
        return doubly_robust(w, *latent.model) if latent.model else baselined(w, r)

    def form(w: Weight) -> Estimator:
        plain = weighted(w.term, r)
        if w.control is None:
            return plain
        return replace(plain, terms=(*plain.terms, w.control), value=np.add, normalised=True)

    return _choice(on, "lips", latent, form, check)


@estimator("sorts slates into classes, and assumes that its model errs alike within a class.")
def lips_dr(
    on: Setting,
    beta: object = None,
    select: object = None,
    by: object = None,
    schedule: object = None,
    draws: object = None,
    save: object = None,
    load: object = None,
    model: object = None,
    predictions: object = None,
) -> Choice:
    latent = latent_weights(
        on, by, draws, beta=beta, select=select, schedule=schedule, save=save, load=load
    )
    expected, residual = model_terms(on, model, predictions)
    check = partial(doubly_robust, expected=expected, residual=residual)
    return _choice(on, "lips-dr", latent, lambda w: check(w.term), check)


def _choice(
    on: Setting,
    name: str,
    latent: Latent,
    form: Callable[[Weight], Estimator],
    check: Callable[[Term], Estimator],
) -> Choice:
    """`check` makes an estimator from a weight that owes nothing to the classes."""
    checks, assumed, options = references(on, check), frozenset({Assumption.CLASSES}), []
    for beta, w in latent.weights.items():
        option = replace(form(w), references=checks, assumptions=assumed, exhibit=w.exhibit)
        if beta is not None:
            option = replace(option, knob=("beta", beta), method=f"{name}(beta={beta:g})")
        options.append(option)
    return Choice(tuple(options), latent.rule)
