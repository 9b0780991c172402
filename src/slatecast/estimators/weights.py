"""The weights that move a logged reward to another policy."""

import numpy as np

from slatecast.arrays import Floats
from slatecast.estimators.needs import Need, Setting
from slatecast.estimators.terms import Term, View, derive
from slatecast.policies.distribution import Ranking
from slatecast.policies.policy import Gives

#: Over a logger's chance as large as this, a policy's that underflows is a weight below 1e-200.
_SMALLEST = 1e-100


def _slot(view: View) -> Floats:
    return view.policy.marginal() / view.once("marginal", view.logger.marginal)


def _prefix(view: View) -> Floats:
    if _has_room(view):
        return view.policy.prefix() / view.once("prefix", view.logger.prefix)
    return np.exp(view.policy.log_prefix() - view.once("log prefix", view.logger.log_prefix))


def _slate(view: View) -> Floats:
    if view.batch.length == 1:
        return view[SLOT][:, 0]
    if _has_room(view):
        return view.policy.slate() / view.once("slate", view.logger.slate)
    return np.exp(view.policy.log_slate() - view.once("log slate", view.logger.log_slate))


def _has_room(view: View) -> bool:
    """Whether the chances can be divided, which is several times faster than taking logs."""
    return view.once("room", lambda: bool(view.once("slate", view.logger.slate).min() > _SMALLEST))


def _pairwise(view: View) -> Floats:
    """With x the slots' weights less 1, 1 + Σx + ((Σx)² − Σx²) / 2, from sums that others share."""
    x = view.total(SLOT) - view.batch.length
    return np.asarray(x * (x / 2 + 2) - view.total(SLOT * SLOT) / 2 + (1 + view.batch.length / 2))


def _conditional(prefixes: Floats) -> Floats:
    """0 below a slot that the policy never fills so, where the mean weight then shows a lack."""
    ratios = prefixes.copy(order="K")
    np.divide(prefixes[:, 1:], prefixes[:, :-1], out=ratios[:, 1:], where=prefixes[:, :-1] > 0)
    return ratios


def _beyond(view: View) -> Floats:
    policy, logger = view.policy.distribution, view.logger.distribution
    assert policy is not None
    assert logger is not None
    return policy.beyond(logger, view.batch.keys)


#: The ratio of the marginals in each slot.
SLOT = Term("slot weight", _slot, frozenset({Need.MARGINAL}), per_item=True)
#: The ratio for the slate down to each slot.
PREFIX = Term("prefix weight", _prefix, frozenset({Need.PREFIX}), per_item=True)
#: The ratio for the whole slate.
SLATE = Term("slate weight", _slate, frozenset({Need.SLATE}))
#: For independent slots, the slate's weight without its products of three slots or more. It is
#: unbiased when the mean reward is a sum over pairs of slots.
PAIRWISE = Term("pairwise weight", _pairwise, SLOT.needs | SLATE.needs)
#: Each slot's weight less 1, which has mean 0.
CONTROLS = derive("controls", lambda w: w - 1, SLOT)
#: The ratio in each slot, given the slots above.
CONDITIONAL = derive("conditional weight", _conditional, PREFIX)
#: The policy's chance of a slate that the logger can never show. Both must be known in full.
BEYOND = Term("beyond the logger", _beyond)


def first_order(w: Term) -> Term:
    """The slate's weight without its products of slots, as if one slot changed at a time."""
    name = "first-order weight" if w is CONDITIONAL else f"first-order {w.name}"
    return Term(name, lambda view: view.total(w) - (view.batch.length - 1), w.needs)


def first_slots(count: int) -> Term:
    def weight(prefixes: Floats) -> Floats:
        return prefixes[:, min(count, prefixes.shape[1]) - 1]

    return derive(f"weight of {count} slots", weight, PREFIX, per_item=False)


def capped(weight: Term, cap: float) -> Term:
    return derive(f"min({weight.name},{cap!r})", lambda w: np.minimum(w, cap), weight)


def pseudo_inverse(setting: Setting) -> Term:
    """Unbiased when the mean reward is a sum over slots (Swaminathan et al., 2017)."""

    def weight(view: View) -> Floats:
        if Gives.INDEPENDENT in setting.logger.gives or view.batch.length == 1:
            return np.asarray(view[SLOT].sum(axis=1) - (view.batch.length - 1))
        if Gives.UNIFORM in setting.logger.gives:
            return _under_uniform_ranking(view)
        return view.once("pseudo-inverse", lambda: _under_ranking(view))[view.name]

    return Term("pseudo-inverse weight", weight, frozenset({Need.PSEUDO_INVERSE}))


def _under_uniform_ranking(view: View) -> Floats:
    from slatecast.policies.rankings.pseudo_inverse import uniform_pseudo_inverse_weights

    policy, candidates = view.policy.distribution, view.batch.candidates
    assert isinstance(policy, Ranking)
    assert candidates is not None
    chances = policy.marginal_and_inclusion(candidates.shown)
    return uniform_pseudo_inverse_weights(policy.sizes[:, 0], *chances)


def _under_ranking(view: View) -> dict[str, Floats]:
    """For all policies at once, as they share the costly inverse."""
    from slatecast.policies.rankings.pseudo_inverse import pseudo_inverse_weights

    logger, candidates = view.logger.distribution, view.batch.candidates
    assert isinstance(logger, Ranking)
    odds = logger.as_odds()
    assert odds is not None
    assert candidates is not None
    targets = {
        name: ranking.slot_marginals()
        for name, policy in view.policies.items()
        if isinstance(ranking := policy.on(view.batch).distribution, Ranking)
    }
    weights = pseudo_inverse_weights(
        odds.logits,
        odds.epsilon,
        logger.lists.offsets,
        logger.source[:, 0],
        candidates.shown,
        list(targets.values()),
        odds.pools,
    )
    return dict(zip(targets, weights, strict=True))


def has_cheap_pseudo_inverse(on: Setting) -> bool:
    """For other rankings it inverts a matrix for each request."""
    return on.inputs.shares_candidates or bool(on.logger.gives & {Gives.INDEPENDENT, Gives.UNIFORM})
