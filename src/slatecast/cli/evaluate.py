"""`slatecast evaluate`."""

from typing import Any

import slatecast
from slatecast.cli.command import command
from slatecast.cli.console import announce, progress_bar
from slatecast.options import EvaluateOptions


@command(EvaluateOptions)
def evaluate(**given: Any) -> None:
    """Rank candidate recommenders from production's log.

    \b
    From clicks alone, and a table of the candidates' scores:
      slatecast evaluate log.csv --logger unknown --candidates scores.csv
        --policy 'v2=top(score_v2)'
    From logged propensities, and a column of probabilities for each candidate:
      slatecast evaluate log.csv --propensities independent --policy 'p_*'
    """
    with progress_bar() as progress:
        result = slatecast.evaluate(progress=progress, **given)
    announce(result, given)
