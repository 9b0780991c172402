"""The policy that each candidate must beat, besides production."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from slatecast.data.inputs import Inputs
from slatecast.data.names import fold
from slatecast.errors import InputError
from slatecast.options import Policies
from slatecast.policies.policy import Policy
from slatecast.policies.resolve import greedy, resolve_policies
from slatecast.policies.stated import Meaning
from slatecast.specs import Spec


@dataclass(frozen=True)
class Baseline:
    #: It may be one of the candidates.
    name: str
    policy: Policy
    #: Whether it is the `top` of the score around which production explores.
    is_greedy: bool


def resolve_baselines(
    inputs: Inputs,
    given: Policies | Spec | None,
    logger: Policy,
    candidates: Mapping[str, Policy],
    meaning: Meaning | None,
) -> dict[str, Baseline]:
    """By the candidate's name. Unless one is `given`, only `top` candidates may have one."""
    if given is not None:
        name, policy = _given(inputs, given, candidates, meaning)
        return dict.fromkeys(candidates, Baseline(name, policy, _is_top_of(logger, policy)))
    if logger.score is None or logger.top_epsilon == 0:
        return {}
    # At production's own epsilon, the baseline would be production.
    epsilons = {policy.top_epsilon for policy in candidates.values()} - {logger.top_epsilon}
    by_epsilon = {e: _default(inputs, logger, e, candidates) for e in epsilons if e is not None}
    return {
        name: by_epsilon[policy.top_epsilon]
        for name, policy in candidates.items()
        if policy.top_epsilon is not None and policy.top_epsilon in by_epsilon
    }


def _given(
    inputs: Inputs,
    given: Policies | Spec,
    candidates: Mapping[str, Policy],
    meaning: Meaning | None,
) -> tuple[str, Policy]:
    if isinstance(given, str) and given.strip() in candidates:
        return given.strip(), candidates[given.strip()]
    found = resolve_policies(inputs, given, meaning, "--baseline")
    if len(found) > 1:
        raise InputError(f"--baseline names {len(found):,} policies.\nName one.")
    ((name, policy),) = found.items()
    if name in candidates and candidates[name].spec != policy.spec:
        raise InputError(
            f"--baseline and --policy give the name {name!r} to different policies.\nRename one."
        )
    return name, policy


def _default(
    inputs: Inputs, logger: Policy, epsilon: float, candidates: Mapping[str, Policy]
) -> Baseline:
    for name, policy in candidates.items():
        if policy.top_epsilon == epsilon and _is_top_of(logger, policy):
            return Baseline(name, policy, is_greedy=True)
    spec = Spec("top", (logger.score,), {"epsilon": epsilon} if epsilon else {})
    name = str(spec)
    while name in candidates:  # two scoring functions may have one name
        name += "'"
    policy = replace(greedy(inputs, logger.score, epsilon), spec=str(spec))
    return Baseline(name, policy, is_greedy=True)


def _is_top_of(logger: Policy, policy: Policy) -> bool:
    ours, theirs = (fold(s) if isinstance(s, str) else s for s in (logger.score, policy.score))
    return policy.top_epsilon is not None and ours == theirs
