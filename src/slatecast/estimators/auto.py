"""The default estimator. docs/auto.md says how it works, and how well."""

from collections.abc import Sequence
from dataclasses import replace

from slatecast.data.roles import Level
from slatecast.estimators.forms import Choice, Estimator, Reading, Rule, baselined, normalised
from slatecast.estimators.needs import Setting
from slatecast.estimators.registry import estimator
from slatecast.estimators.rewards import logged
from slatecast.estimators.shrinking import SLIGHT, effective, toward
from slatecast.estimators.structured import Corrected
from slatecast.estimators.terms import derive
from slatecast.estimators.weighting import pi_cv, snips
from slatecast.estimators.weights import CONTROLS, PREFIX, SLOT, has_cheap_pseudo_inverse
from slatecast.policies.policy import Gives

#: With this share of the requests effective, a policy is too near the logger to gain by a model.
_NEAR = 0.95
#: An assumption about slates is expected to miss by this share of the lift.
_BIAS = 0.2


@estimator
def auto(on: Setting) -> Choice:
    """The steadiest estimate that the input allows, moved toward unbiased ones as they firm up."""
    corrected = Corrected(on) if Gives.FULL in on.policy.gives else None

    def compose(allowed: Sequence[Estimator], reading: Reading) -> Estimator:
        ladder = [option for option in allowed if not option.modelled]
        model = corrected and reading.fitted[corrected.learner]
        if corrected and model and effective(ladder[0], reading)[0] < _NEAR * reading.requests:
            return corrected.conclude([option.method for option in allowed], reading, model)
        return _blended(on, ladder, reading)

    modelled = corrected.rungs.values() if corrected else ()
    return Choice((*_ladder(on), *modelled), Rule.SOUNDEST, compose)


def _ladder(on: Setting) -> list[Estimator]:
    """Weighting estimators, from the fewest assumptions to the steadiest weights."""
    r, ladder = logged(on.metric), [snips(on).named("snips")]
    if not on.both_give(Gives.MARGINAL):
        ladder.append(normalised(PREFIX, r).named("prefix-snips"))
    if has_cheap_pseudo_inverse(on):
        ladder.append(pi_cv(on).named("pi-cv"))
    if on.metric.level is not Level.SUM and Gives.INDEPENDENT not in on.logger.gives:
        summed = derive(
            "summed slot weights", lambda x: 1 + x.sum(axis=1), CONTROLS, per_item=False
        )
        ladder.append(baselined(summed, r).named("slot-pi"))
    return [*ladder, normalised(SLOT, r).named("slot-snips")]


def _blended(on: Setting, ladder: Sequence[Estimator], reading: Reading) -> Estimator:
    """Its interval covers that of the first rung whose weights hold up."""
    soundest = reading.pick(ladder)
    if soundest is ladder[0]:
        return soundest
    current, *rungs = reversed(ladder)
    baseline = reading.mean(logged(on.metric).slate)
    spread, lift = (
        reading.error(baseline) * reading.requests**0.5,
        reading.value(current) - baseline,
    )
    bias, shares = _BIAS * (lift[0] ** 2 + reading.error(lift) ** 2) ** 0.5, {current.method: 1.0}
    for rung in rungs:
        current, shrunk = toward(current, rung, reading, bias=bias, spread=spread)
        taken = float(shrunk.shares[0])
        if taken > 1 - SLIGHT:
            current, taken = rung, 1.0
        shares = {name: share * (1 - taken) for name, share in shares.items()} | {
            rung.method: taken
        }
    used = {name: share for name, share in shares.items() if share}
    if list(used) == [soundest.method]:
        return soundest
    method = "+".join(sorted(used, key=lambda name: -used[name])[:2])
    return replace(
        soundest, terms=current.terms, value=current.value, method=method, witness=soundest
    )
