"""The default estimator. docs/auto.md says how it works, and how well."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slatecast.arrays import Floats
from slatecast.data.roles import Level
from slatecast.errors import InputError
from slatecast.estimators.clicks import Clicks, by_clicks
from slatecast.estimators.corrected_model import Corrected
from slatecast.estimators.exposure import Exposure
from slatecast.estimators.forms import Choice, Estimator, Reading, Rule, baselined, normalised
from slatecast.estimators.ips import snips
from slatecast.estimators.needs import Setting
from slatecast.estimators.registry import estimator
from slatecast.estimators.rewards import logged
from slatecast.estimators.shrinkage import effective, mattering, toward
from slatecast.estimators.terms import Term, by_slot, derive
from slatecast.estimators.weights import (
    CONTROLS,
    PAIRWISE,
    PREFIX,
    SLOT,
    has_cheap_pseudo_inverse,
    pseudo_inverse,
)
from slatecast.policies.policy import UNKNOWN_LOGGER, Gives

#: With this share of the requests effective, a policy is too near the logger to gain by a model.
_NEAR = 0.95
#: An assumption about slates is expected to miss by this share of the lift.
_BIAS = 0.1
#: Pairs of slots are expected to account for this share of such a miss.
_OF_PAIRS = 0.5
#: Weights give way to a click model below this effective share of the requests, or this mean.
_HEAVY, _LACKING = 0.25, 0.9
_SLOT_PI = "slot-pi"


@estimator(
    "chooses from the log how far to trust a model of the reward and how far to correct it with "
    "weights. It accepts some bias where that removes more noise."
)
def auto(on: Setting) -> Choice:
    """The steadiest estimate that the input allows, moved toward unbiased ones as they firm up."""
    if on.logger.spec == UNKNOWN_LOGGER:
        return by_clicks(on)
    corrected = Corrected(on) if Gives.FULL in on.policy.gives else None
    clicks = Clicks(Exposure(on)) if on.is_ranking and on.has_item_rewards else None

    def compose(allowed: Sequence[Estimator], reading: Reading) -> Estimator:
        ladder = [option for option in allowed if not option.modelled]
        reads = clicks and reading.longest > 1 and any(option.reach for option in allowed)
        # A baseline's error cancels only against that of the same method.
        if clicks and reads and (on.is_baseline or all(_is_heavy(w, reading) for w in ladder)):
            return clicks.conclude(reading)
        model = corrected and reading.fitted[corrected.learner]
        near = ladder and effective(ladder[0], reading)[0] >= _NEAR * reading.requests
        if corrected and model and not near:
            return corrected.conclude([option.method for option in allowed], reading, model)
        if not ladder:
            raise InputError(
                "A slate's reward needs the slate's probability or a model, and this log gives "
                "only marginals and is too small for a model.\nLog conditional propensities."
            )
        return _blended(on, ladder, reading)

    modelled = corrected.options if corrected else ()
    modelled = [*modelled, clicks.option] if clicks else modelled
    return Choice((*_ladder(on), *modelled), Rule.SOUNDEST, compose)


def _is_heavy(rung: Estimator, reading: Reading) -> bool:
    ess, mean = effective(rung, reading)
    return mean < _LACKING or ess < _HEAVY * reading.requests


def _ladder(on: Setting) -> list[Estimator]:
    """Weighting estimators, from the fewest assumptions to the steadiest weights."""
    r, ladder = logged(on.metric), [snips(on).named("snips")]
    items, independent = on.metric.level is Level.SUM, Gives.INDEPENDENT in on.logger.gives
    if on.both_give(Gives.INDEPENDENT):
        ladder.append(baselined(PAIRWISE, r).named("pairwise"))
    if items and not on.both_give(Gives.MARGINAL):
        ladder.append(normalised(PREFIX, r).named("prefix-snips"))
    if has_cheap_pseudo_inverse(on) and (items or not independent):
        ladder.append(baselined(pseudo_inverse(on), r).named("beta-pi"))
    if items:
        return [*ladder, normalised(SLOT, r).named("slot-snips")]
    return [*ladder, _slot_pi(r.slate)] if independent else ladder


def _slot_pi(r: Term) -> Estimator:
    """The logged mean plus each slot's own lift: the pseudo-inverse, for independent slots."""
    summed = derive("summed slot weights", lambda x: 1 + x.sum(axis=1), CONTROLS, per_item=False)
    products = derive(f"controls times {r.name}", lambda x, r: x * r[:, None], CONTROLS, r)

    def value(r: Floats, products: Floats, controls: Floats) -> Floats:
        return np.asarray(r + _slot_lifts(r, products, controls).sum(axis=0))

    terms = r, by_slot(products), by_slot(CONTROLS)
    return Estimator(terms, value, summed, _SLOT_PI, normalised=True)


def _slot_lifts(r: Floats, products: Floats, controls: Floats) -> Floats:
    """Of changing one slot alone, by normalised weights. A slot without any weight gives none."""
    return np.where(controls > -1, (products - controls * r) / (1 + controls), 0.0)


def _sifted(slot_pi: Estimator, reading: Reading) -> Estimator:
    """With each slot's lift counted by the chance that the slot matters."""
    lifts = _slot_lifts(*map(reading.mean, slot_pi.terms))
    noise = np.array([reading.error(lift) for lift in lifts]) ** 2
    chances, known = np.ones(len(lifts)), (noise > 0) & (noise < np.inf)
    if known.any():
        chances[known] = mattering(lifts[known, 0], noise[known])
    return replace(slot_pi, value=lambda r, *means: r + chances @ _slot_lifts(r, *means))


def _blended(on: Setting, ladder: Sequence[Estimator], reading: Reading) -> Estimator:
    """Its interval covers that of the first rung whose weights hold up."""
    # Where pairs matter, so may triples, and pairwise weights then overshoot. They only check.
    soundest = reading.pick([rung for rung in ladder if rung.weight is not PAIRWISE])
    if soundest is ladder[0] and soundest.method != _SLOT_PI:
        return soundest
    current, *rungs = reversed(ladder)
    current = _sifted(current, reading) if current.method == _SLOT_PI else current
    baseline = reading.mean(logged(on.metric).slate)
    spread = reading.error(baseline) * math.sqrt(reading.requests)
    lift = reading.value(current) - baseline
    bias, shares = _BIAS * math.hypot(lift[0], reading.error(lift)), {current.method: 1.0}
    for rung in rungs:
        expected = bias * (_OF_PAIRS if rung.weight is PAIRWISE else 1.0)
        current, taken, _ = toward(current, rung, reading, expected, spread)
        shares = {name: share * (1 - taken) for name, share in shares.items()}
        shares |= {rung.method: taken} if taken else {}
    if current is soundest:
        return soundest
    method = "+".join(sorted(shares, key=lambda name: -shares[name])[:2])
    return replace(
        soundest,
        terms=current.terms,
        value=current.value,
        method=method,
        unbiased_reference=soundest,
    )
