"""From `--logger` and `--propensities` to the policy that wrote a log."""

from slatecast.data.inputs import Inputs
from slatecast.errors import InputError
from slatecast.policies.policy import Policy
from slatecast.policies.resolve import MEANINGS, resolve_logger
from slatecast.policies.stated import Meaning
from slatecast.specs import Spec, one_of
from slatecast.workflows.opening import LogOptions


def is_estimated(logger: str | Spec | None) -> bool:
    return str(logger).strip().lower() == "estimated"


def named_meaning(propensities: str | None) -> Meaning | None:
    return None if propensities is None else one_of(propensities, "--propensities", MEANINGS)


def meaning_in(inputs: Inputs, named: Meaning | None) -> Meaning | None:
    """What the user says that the propensities mean, or else what the log's format says."""
    return named or named_meaning(inputs.table.sources[0].meaning)


def training_logger(
    inputs: Inputs, options: LogOptions, logger: str | Spec | None, propensities: str | None
) -> tuple[Policy, Meaning | None]:
    if inputs.weight:
        raise InputError(
            f"{inputs.table.name} was thinned unevenly (pdrop), which training cannot undo.\n"
            "Use a log that keeps every request, or the same share of each kind."
        )
    meaning = meaning_in(inputs, named_meaning(propensities))
    return resolve_logger(inputs, logger, meaning, options.propensity), meaning
