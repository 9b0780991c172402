"""`slatecast weights`."""

from typing import Any

import slatecast
from slatecast.cli.command import command
from slatecast.cli.console import progress_bar, say
from slatecast.options import WriteWeightsOptions


@command(WriteWeightsOptions)
def weights(**given: Any) -> None:
    """Weight the log's rows, to train a model without its bias."""
    with progress_bar() as progress:
        done = slatecast.write_weights(progress=progress, **given)
    added = (
        f"its {done.kind} toward {done.policy}, capped at {done.cap:g} and scaled to a mean of 1"
        if done.corrected is None
        else "a weight for classifiers and rankers, and a debiased reward for regressors. Use one "
        f"or the other: each takes out {done.corrected:.0%} of the position bias"
    )
    say(
        f"Wrote {done.rows:,} rows to {given['output']}, each with {added}. "
        f"The effective sample size is {100 * done.effective_share:.3g}% of the log."
    )
    for message in done.warnings:
        say(f"Warning: {message}", aside=True)
