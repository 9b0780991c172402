"""One estimate from several: generalised least squares, under a prior on their biases.

docs/methods.md has the formulas, and tests/inference/test_combination.py a plain version of them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, product
from statistics import NormalDist

import numpy as np

from slatecast.arrays import Floats
from slatecast.estimators.assumptions import Assumption
from slatecast.estimators.forms import Allowance, Estimator, count
from slatecast.estimators.plan import Question
from slatecast.estimators.rewards import logged
from slatecast.estimators.weights import PAIRWISE
from slatecast.inference.health import COLLAPSED, Health
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.scale import Scale

#: For each kind of bias: its least size from each assumption, as a share of what is at stake, and
#: the chances that it is so many times that. The table in docs/methods.md gives the reasons.
_OF_ITEMS = (
    {
        Assumption.ABOVE: 0.035,
        Assumption.BELOW: 0.035,
        Assumption.PAIRS: 0.025,
        Assumption.TRIPLES: 0.015,
        Assumption.COMPETITION: 0.01,
    },
    {1: 0.5, 15: 0.49, 100: 0.01},
)
_OF_CAPS = {Assumption.CAP: 0.1}, {1: 0.5, 10: 0.5}
_OTHERS = (
    {
        Assumption.REWARD_MODEL: 0.02,
        Assumption.CLICK_MODEL: 0.02,
        Assumption.REFILL: 0.08,
        Assumption.SLOPE: 0.25,
        Assumption.CLASSES: 0.5,
        Assumption.PRODUCT: 0.7,
    },
    {1: 0.9, 4: 0.09, 16: 0.01},
)
_KINDS = _OF_ITEMS, _OF_CAPS, _OTHERS
#: At stake beside the lift: this share of the reward's scale.
_FLOOR = 0.05
#: An interval also covers that of an estimate without assumptions, if at most so much noisier.
_AFFORDABLE = 1.7

#: The posterior's share that sets the error, and the chance from which items are said to interact.
_LEVEL, _SURE = 0.95, 0.99
#: A smaller share of the estimate goes unnamed.
_NAMED = 0.25
#: Rounding error, and what keeps the covariance of equal estimates invertible.
_ROUNDING, _JITTER = 1e-12, 1e-6
_NORMAL = NormalDist()


def combine(
    options: Sequence[Estimator], question: Question, jackknife: Jackknife, scale: Scale
) -> Estimator:
    """The options with fixed shares. Its weights and diagnostics are those of the leading one."""
    if len(options) == 1 and not options[0].assumptions:
        return options[0]
    policy, rewards = question.policy, jackknife.mean(logged(question.setting.metric).slate)
    members, healths = _sound(options, policy, jackknife)
    if not members:
        return max(options, key=_assumed)
    lifts = np.array([jackknife.value(member, policy) - rewards for member in members])
    influences = np.array([jackknife.influences(lift) for lift in lifts])
    spread = jackknife.error(rewards) * math.sqrt(jackknife.requests)

    sampling = influences @ influences.T
    own = _own_noise(members, healths, sampling, spread, jackknife.requests)
    noise = sampling + np.diag(own + (_ROUNDING * (spread + abs(rewards[0]) or 1.0)) ** 2)
    models = _model_errors(members, policy, jackknife, np.diag(noise))
    for loadings, draws in models:
        noise = noise + np.outer(loadings, loadings) * np.mean(draws**2)

    is_slate = jackknife.tally.profile.longest > 1
    room = min(abs(np.array([scale.low, scale.high]) * scale.divisor[0] - rewards[0]))
    unit = min(spread, room)
    far = 1 - np.array([health.pooled_ess for health in healths]) / jackknife.requests
    stakes = lifts[:, 0] ** 2 + np.diag(noise) + (_FLOOR * unit * far) ** 2
    stakes = np.sqrt([stakes[_steadiest(member, members)].min() for member in members])
    cuts = np.array([_cut(member, policy, jackknife) for member in members])
    at_stake = dict.fromkeys(Assumption, stakes) | {
        Assumption.CAP: cuts * np.hypot(stakes, unit),
        Assumption.PRODUCT: stakes**2 / (room or math.inf),
    }
    biases = [_bias(members, at_stake, sizes) for sizes, _ in _KINDS]
    biases[0] *= is_slate

    shares, error, interact = _posterior(lifts[:, 0], noise, biases)
    draws = np.zeros(max((len(each) for _, each in models), default=1))
    for loadings, each in models:
        draws += (shares @ loadings) * np.resize(each, len(draws))
    bias = max(error**2 - float(shares @ sampling @ shares + np.mean(draws**2)), 0.0)
    steadiest_first = (j for j in np.argsort(np.diag(noise)) if not members[j].assumptions)
    free = [members[j] for j in steadiest_first if noise[j, j] < (_AFFORDABLE * error) ** 2]
    unchecked = is_slate and all(Assumption.ABOVE in option.assumptions for option in options)
    mixed = _mixed(members, shares, Allowance(draws, bias, interact, unchecked))
    return replace(mixed, references=tuple(free[:1]))


def _sound(
    options: Sequence[Estimator], policy: str, jackknife: Jackknife
) -> tuple[list[Estimator], list[Health]]:
    """Collapsed weights look precise and are not, so they neither add nor refute anything."""
    members, healths, fewest = [], [], min(COLLAPSED, jackknife.requests / 2)
    steadiest = Health.of(max(options, key=_assumed), policy, jackknife)
    for option in options:
        health = Health.of(option, policy, jackknife)
        assert health is not None
        if option.weight is PAIRWISE and steadiest and steadiest.missing:
            continue  # what two slots lack cancels in their product, so its mean would hide that
        has_error = jackknife.error(jackknife.value(option, policy)) < math.inf
        is_steady = option.kept or health.pooled_ess >= fewest
        if has_error and (option.errors or (is_steady and health.missing < 1)):
            members.append(option)
            healths.append(health)
    return members, healths


def _own_noise(
    members: Sequence[Estimator], healths: Sequence[Health], sampling: Floats, spread: float, n: int
) -> Floats:
    """The jackknife cannot see large weights that met no reward, or that never turned up.

    So each gap from the estimate with the mildest weights gets the noise that its weights imply.
    What the jackknife does see of it counts twice, as it is too rough to cancel noise by.
    """
    is_model, is_capped = np.array([[bool(m.errors), bool(m.kept)] for m in members]).T
    ess = np.array([max(health.pooled_ess, 1.0) for health in healths])
    # A model stands in for the slates that the log lacks, but not for the items.
    lacking = np.where(is_model, [h.absent for h in healths], [h.missing for h in healths])
    heavy = np.where(is_model, 0, 1 / ess - 1 / n)
    implied = (lacking / np.maximum(1 - lacking, _JITTER)) ** 2
    implied += np.where(is_capped, heavy.min(), heavy)
    base = min(range(len(members)), key=lambda j: (implied[j], -len(members[j].assumptions)))
    seen = np.maximum(np.diag(sampling) - 2 * sampling[base] + sampling[base, base], 0)
    return np.asarray(np.maximum(spread**2 * (implied - implied[base]), seen) - seen * is_model)


def _model_errors(
    members: Sequence[Estimator], policy: str, jackknife: Jackknife, noise: Floats
) -> list[tuple[Floats, Floats]]:
    """For each model, how much of its error each member has, and draws of that error.

    All come from the same rewards, so a noisier estimate shares the error of the best model.
    """
    terms = {member.errors.name: member.errors for member in members if member.errors}
    draws = {name: jackknife.mean(term, policy) for name, term in terms.items()}
    variances = {name: float(np.mean(each**2)) for name, each in draws.items()}
    names = [member.errors.name if member.errors else "" for member in members]
    total = noise + [variances.get(name, 0.0) for name in names]
    found = []
    for place, name in enumerate(sorted(variances, key=lambda name: total[names.index(name)])):
        shared = total / (total + variances[name]) * (place == 0)
        found.append((np.where(np.array(names) == name, 1.0, shared), draws[name]))
    return found


def _assumed(member: Estimator) -> int:
    return len(member.assumptions - {Assumption.CAP})


def _steadiest(member: Estimator, members: Sequence[Estimator]) -> list[int]:
    """Those that assume most, capped or not. For a model's estimate, of those by the same model."""
    kin = {j: _assumed(m) for j, m in enumerate(members) if member.errors in (None, m.errors)}
    return [j for j in kin if kin[j] == max(kin.values())]


def _cut(member: Estimator, policy: str, jackknife: Jackknife) -> float:
    """The share of its weight that a cap cuts off."""
    if (kept := member.kept) is None:
        return 0.0
    return abs(1 - float(jackknife.whole(kept, policy) / jackknife.whole(count(kept))))


def _bias(
    members: Sequence[Estimator],
    stakes: Mapping[Assumption, Floats],
    sizes: Mapping[Assumption, float],
) -> Floats:
    """The biases' covariance. Those who share an assumption share its failure."""
    rests = np.array([[each in member.assumptions for member in members] for each in sizes])
    loadings = rests * [size * stakes[each] for each, size in sizes.items()]
    return np.asarray(loadings.T @ loadings)


def _posterior(
    lifts: Floats, noise: Floats, biases: Sequence[Floats]
) -> tuple[Floats, float, bool]:
    """Each estimate's share, the error of their sum, and whether items interact."""
    times = np.array([*product(*(each for _, each in _KINDS))], dtype=np.float64)
    priors = np.array([*product(*(each.values() for _, each in _KINDS))]).prod(axis=1)
    totals = noise + np.tensordot(times**2, np.array(biases), 1)
    # The same for all, or two equal estimates would count as evidence for the smallest biases.
    totals += np.diag(_JITTER * np.diag(noise) + _ROUNDING * np.diag(totals[-1]))
    precisions = np.linalg.inv(totals)
    variances = 1 / precisions.sum(axis=(1, 2))
    shares = precisions.sum(axis=2) * variances[:, None]
    means = shares @ lifts
    misfits = np.einsum("ki,kij,kj->k", *(gaps := lifts - means[:, None], precisions, gaps))
    logs = np.log(priors) - (misfits + np.linalg.slogdet(totals)[1] - np.log(variances)) / 2
    chances = np.exp(logs - logs.max())
    chances /= chances.sum()
    error = _error(chances, means - chances @ means, np.sqrt(variances))
    return chances @ shares, error, bool(chances[times[:, 0] > 1].sum() > _SURE)


def _error(chances: Floats, means: Floats, errors: Floats) -> float:
    """That of a normal with the same central interval as this mixture of normals."""
    z, parts = _NORMAL.inv_cdf((1 + _LEVEL) / 2), np.stack([chances, means, errors], 1).tolist()
    low, high = z * float(errors.min()), float((np.abs(means) + z * errors).max())
    while high > low * (1 + _ROUNDING):
        half = math.sqrt(low * high)
        held = sum(
            p * (_NORMAL.cdf((half - m) / e) - _NORMAL.cdf((-half - m) / e)) for p, m, e in parts
        )
        low, high = (low, half) if held > _LEVEL else (half, high)
    return high / z


def _mixed(members: Sequence[Estimator], shares: Floats, allowance: Allowance) -> Estimator:
    names = np.array([member.method or str(j) for j, member in enumerate(members)])
    by_name = {name: round(shares[names == name].sum(), 6) for name in names.tolist()}
    first, *others = sorted(by_name, key=lambda name: -by_name[name])
    lead = int(np.argmax(names == first))
    ends = [0, *accumulate(len(member.terms) for member in members)]

    def value(*means: Floats) -> Floats:
        values = np.array([m.value(*means[ends[j] : ends[j + 1]]) for j, m in enumerate(members)])
        gaps = values - values[lead]  # in a segment, a lesser member may have no weight at all
        return np.asarray(values[lead] + shares @ np.where(np.isfinite(gaps), gaps, 0.0))

    return replace(
        members[lead],
        terms=tuple(term for member in members for term in member.terms),
        value=value,
        method=" + ".join([first, *(name for name in others[:1] if by_name[name] > _NAMED)]),
        allowance=allowance,
    )
