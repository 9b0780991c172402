"""From `--logger` and `--propensities` to the policy that wrote a log."""

from slatecast.data.inputs import Inputs
from slatecast.errors import InputError
from slatecast.options import LogOptions
from slatecast.policies.policy import Policy
from slatecast.policies.resolve import resolve_logger
from slatecast.policies.stated import Meaning
from slatecast.specs import Spec


def is_estimated(logger: str | Spec | None) -> bool:
    return str(logger).strip().lower() == "estimated"


def meaning_in(inputs: Inputs, options: LogOptions) -> Meaning | None:
    """What the user says that the propensities mean, or else what the log's format says."""
    named = options.propensities or inputs.table.sources[0].meaning
    return Meaning(named) if named else None


def training_logger(inputs: Inputs, options: LogOptions) -> tuple[Policy, Meaning | None]:
    if inputs.weight:
        raise InputError(
            f"{inputs.table.name} was thinned unevenly (pdrop), which training cannot undo.\n"
            "Use a log that keeps every request, or the same share of each kind."
        )
    meaning = meaning_in(inputs, options)
    return resolve_logger(inputs, options.logger, meaning, options.propensity), meaning
