"""`slatecast validate`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import slatecast
from slatecast.cli.command import command
from slatecast.cli.console import announce, paragraph, say
from slatecast.errors import listed
from slatecast.options import ValidateOptions

if TYPE_CHECKING:
    from slatecast.workflows.validate import Validation

_MOST_PAIRS = 15


@command(ValidateOptions)
def validate(**given: Any) -> None:
    """Check an offline ranking against A/B test results."""
    validation = slatecast.validate(**given)
    announce(validation, given, lambda: _show(validation))


def _show(validation: Validation) -> None:
    from slatecast.cli.plain import print_table
    from slatecast.report.phrases import TAU_AND_REGRET, agreements, reservations

    say(f"{len(validation.online)} policies, ranked offline and online.", "")
    print_table(agreements(validation.to_dict()))
    first = validation.estimators[0]
    lines = list(TAU_AND_REGRET)
    if first.wrong_pairs:
        pairs = (f"{ahead} above {behind}" for ahead, behind in first.wrong_pairs)
        lines.append(f"Wrongly ordered by {first.estimator}: {listed(pairs, _MOST_PAIRS)}.")
    lines += reservations(validation.to_dict())
    if len(validation.estimators) > 1:
        lines.append(f"{validation.best.estimator} agreed best with the A/B tests.")
    say("")
    for line in lines:
        paragraph(line)
