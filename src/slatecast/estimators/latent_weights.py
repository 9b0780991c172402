"""The weights of a slate's class, under an abstraction that is given or learned."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from slatecast.arrays import Floats
from slatecast.errors import InputError
from slatecast.estimators.forms import Exhibit, Rule
from slatecast.estimators.needs import Need, Setting
from slatecast.estimators.rewards import Reward, logged
from slatecast.estimators.terms import Layout, Term, View
from slatecast.models.abstractions import parts, pas_if
from slatecast.models.abstractions.abstraction import Classified, Weights
from slatecast.models.abstractions.given_classes import GivenClasses
from slatecast.models.abstractions.learner import AbstractionLearner
from slatecast.models.features import Features
from slatecast.policies.distribution import Distribution
from slatecast.policies.policy import Chances, Gives
from slatecast.specs import count, number, one_of

BETAS = (0.01, 0.1, 1.0, 10.0)
MOST_BETAS = 16
#: With fewer draws, a ratio of sampled marginals is biased by more than a few percent.
FEWEST_DRAWS, MOST_DRAWS = 8, 4_096
#: Slates to draw from each policy for a request. A given class is hit less often than a soft one.
_LEARNED_DRAWS, _GIVEN_DRAWS = 32, 128
_NEEDS = frozenset({Need.FULL, Need.SLATE})
#: The result leaves out classes with a smaller share of the requests.
_SMALLEST = 1e-6


@dataclass(frozen=True)
class Weight:
    term: Term
    exhibit: Exhibit
    #: A control variate for the weight times the reward.
    control: Term | None = None


@dataclass(frozen=True)
class Latent:
    """The weights of one abstraction: one for each β, or a single one."""

    weights: Mapping[float | None, Weight]
    rule: Rule | Callable[[Mapping[Any, Any], str], int] = Rule.FIRST
    #: A learned abstraction's own reward model: its mean under the policy, and its residuals.
    model: tuple[Term, Reward] | None = None


def latent_weights(on: Setting, by: object, draws: object, **learning: object) -> Latent:
    offered = on.inputs.need_candidates("lips")
    if Gives.FULL not in on.logger.gives:
        raise InputError(
            f"lips needs the logger's chance of every candidate, and has only {on.logger.source}.\n"
            "Add a propensity column to the candidates table, or give --logger 'softmax(COLUMN)'."
        )
    if draws is None:
        draws = _LEARNED_DRAWS if by is None else _GIVEN_DRAWS
    draws = count(draws, "draws", FEWEST_DRAWS, MOST_DRAWS)
    if by is None:
        return _learned(on, draws, **learning)
    if unused := [name for name, value in learning.items() if value is not None]:
        raise InputError(f"lips(by=…) learns nothing, so it takes no {unused[0]}. Leave one out.")
    ids = Features((), (offered.item,))
    return _given(on, GivenClasses(parts.read(on.inputs, by), ids, draws))


def _given(on: Setting, given: GivenClasses) -> Latent:
    def weight(view: View) -> Floats:
        logger, policy = _full(view.logger), _full(view.policy)
        below = view.once((given, "logger"), lambda: given.exact(view.batch, logger))
        weights = np.exp(given.exact(view.batch, policy) - below)
        if (left := np.isnan(weights)).any():
            weights[left] = given.sampled_weights(
                view.batch, logger, policy, view.fitted[given].seed
            )[left]
        return weights

    def members(view: View) -> Floats:
        return view.once(given, lambda: given.members(view.batch, view.fitted[given]))

    w = Term(f"latent weight[{given}]", weight, _NEEDS | {given})
    exhibit = _classes(
        on,
        w,
        members,
        lambda view: members(view) * view[w][:, None],
        lambda fitted: (fitted[given].names, fitted[given].typical),
    )
    return Latent({None: Weight(w, exhibit)})


def _learned(on: Setting, draws: int, select: object, **options: object) -> Latent:
    learner, metric = _learner(on, draws, **options), on.metric.name
    needs: frozenset[Hashable] = _NEEDS | {learner}
    rule = Latent.rule
    if one_of(select or "slope", "select", {"slope": True, "pas-if": False, "pas_if": False}):
        rule = Rule.SLOPE
    elif len(learner.betas) > 1:
        slates = pas_if.Alternatives(learner, on.logger)
        selection = pas_if.Selection(slates, on.policy, on.metric)
        needs |= {selection}

        def rule(fitted: Mapping[Any, Any], policy: str) -> int:
            return int(fitted[selection])

    def classified(view: View) -> Classified:
        ready = view.fitted[learner]
        model = ready.abstraction.layout, ready.abstraction.trained[metric], learner.features
        classify = partial(Classified, *model, view.batch, _full(view.logger), ready.seed, draws)
        return view.once((learner, metric), classify)

    def weights(view: View) -> Weights:
        key, policy = (learner, metric), _full(view.policy)
        return view.once(key, lambda: classified(view).weights(policy), personal=True)

    def at(index: int) -> Weight:
        def labels(fitted: Mapping[Any, Any]) -> tuple[list[str], list[str]]:
            typical = fitted[learner].abstraction.trained[metric].typical[index]
            return [str(z + 1) for z in range(len(typical))], typical

        w = Term(f"latent weight {index}{name}", lambda view: weights(view).total[:, index], needs)
        exhibit = _classes(
            on,
            w,
            lambda view: classified(view).logged[:, index],
            lambda view: weights(view).by_class[:, index],
            labels,
        )
        control = Term(
            f"control {index}{name}", lambda view: weights(view).control[:, index], needs
        )
        return Weight(w, exhibit, control)

    name = f"[{learner}, {metric}]"
    predicted = Term(
        f"head{name}", lambda view: classified(view).predicted[:, 0], needs, personal=False
    )
    expected = Term(
        f"expected head{name}", lambda view: view[predicted] + weights(view).lift[:, 0], needs
    )
    model = expected, logged(on.metric) - Reward(predicted, predicted)
    return Latent({beta: at(index) for index, beta in enumerate(learner.betas)}, rule, model)


def _learner(
    on: Setting, draws: int, beta: object, schedule: object, save: object, load: object
) -> AbstractionLearner:
    features, metrics = Features.of(on.inputs), on.inputs.roles.metrics
    given = BETAS if beta is None else parts.several(beta, "beta")
    betas = sorted({number(b, "beta", "from 0 to 1e6", lambda b: 0 <= b <= 1e6) for b in given})
    if len(betas) > MOST_BETAS:
        raise InputError(f"{len(betas)} values of beta are too many: the limit is {MOST_BETAS}.")
    training = one_of(schedule or "fast", "schedule", {"fast": "fast", "published": "published"})
    settings = features, metrics, tuple(betas), training, draws, _path(save)
    if save is load is None:
        return AbstractionLearner(*settings)
    from slatecast.models.abstractions import abstraction_file

    learner = abstraction_file.FileLearner(*settings, typed=str(load or save))
    if (path := _path(load)) is None:
        return learner
    if not (beta is schedule is save is None):
        raise InputError("lips(load=…) trains nothing: leave out beta, schedule and save.")
    learner = replace(learner, load=path)
    if kept := on.kept.get(str(learner)):  # the file may be gone
        return replace(learner, betas=learner.form.read(kept.model).abstraction.betas)
    loaded = abstraction_file.load(path, features, metrics)
    return replace(learner, betas=loaded.betas, loaded=loaded, rows=abstraction_file.CHECKED_ROWS)


def _classes(
    on: Setting,
    w: Term,
    members: Callable[[View], Floats],
    weights: Callable[[View], Floats],
    labels: Callable[[Mapping[Any, Any]], tuple[list[str], list[str]]],
) -> Exhibit:
    """`members` and their `weights` are by [request, class]; `labels` are names and items."""
    r = logged(on.metric).slate

    def sums(view: View) -> Floats:
        return np.stack([members(view).sum(axis=0), view[r] @ members(view), weights(view).sum(0)])

    def rows(fitted: Mapping[Any, Any], means: Floats) -> list[dict[str, Any]]:
        return [
            {
                "class": name,
                "share": share,
                "mean_reward": reward / share,
                "weight": weight / share if np.isfinite(weight / share) else None,
                "typical_items": items,
            }
            for name, items, share, reward, weight in zip(
                *labels(fitted), *means.tolist(), strict=True
            )
            if share >= _SMALLEST
        ]

    term = Term(f"classes({w.name},{r.name})", sums, w.needs, layout=Layout.POOLED)
    return Exhibit("classes", (term,), rows)


def _full(chances: Chances) -> Distribution:
    assert chances.distribution is not None
    return chances.distribution


def _path(given: object) -> str | None:
    if given is None:
        return None
    if not (text := str(given).strip("'\"")):
        raise InputError("save and load each take a file's name, as in lips(save=classes.npz).")
    return str(Path(text).expanduser())
