"""The commands that call one function of the library, and say what came of it."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import slatecast
from slatecast import options
from slatecast.cli.console import announce, called, say
from slatecast.cli.flags import command
from slatecast.errors import InputError


def _showing(name: str, record: type[options.Options], help: str) -> Callable[..., None]:
    """The command of a function that returns a page."""

    def run(**given: Any) -> None:
        announce(called(name, record, given)._page, given)

    run.__name__, run.__doc__ = name, help
    return command(record)(run)


evaluate = _showing(
    "evaluate",
    options.EvaluateOptions,
    """Rank candidate recommenders from production's log.

    \b
    From clicks alone, and a table of the candidates' scores:
      slatecast evaluate log.csv --logger unknown --candidates scores.csv
        --policy 'v2=top(score_v2)'
    From logged propensities, and a column of probabilities for each candidate:
      slatecast evaluate log.csv --propensities independent --policy 'p_*'
    """,
)
position_bias = _showing(
    "position_bias", options.PositionBiasOptions, "Estimate the attention that each slot gets."
)
plan = _showing(
    "plan", options.PlanOptions, "Compare ways of exploring by their cost and duration."
)
merge = _showing(
    "merge", options.MergeOptions, "Combine saved tallies, without reading their logs again."
)
validate = _showing(
    "validate", options.ValidateOptions, "Check an offline ranking against A/B test results."
)


@command(options.WriteWeightsOptions)
def weights(**given: Any) -> None:
    """Weight the log's rows, to train a model without its bias."""
    done = called("write_weights", options.WriteWeightsOptions, given)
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


@command(options.ScoreOptions)
def score(**given: Any) -> None:
    """Add a learned model's scores to a table of candidates."""
    slatecast.score(**given)
    column = given.get("column", options.ScoreOptions.column)
    say(f"Wrote the candidates to {given['output']}, with their scores in {column!r}.")


def report(
    result: Annotated[
        Path, Argument(metavar="RESULT.json", help="A file that `evaluate --json` wrote.")
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="The page to write. [default: RESULT.html]"),
    ] = None,
) -> None:
    """Draw a saved result as one HTML page."""
    loaded = slatecast.Result.load(result)
    output = output or result.with_suffix(".html")
    try:
        loaded.save_report(output, keep=[str(result)])
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        # Loading checks each value's type, but not that the parts of the file fit together.
        raise InputError(
            f"{str(result)!r} is a damaged result: its parts do not fit together ({error!r:.80}).\n"
            "Write it again with `slatecast evaluate --json FILE`."
        ) from error
    say(f"The report is in {output}")
