"""The flags that commands share."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

Logs = Annotated[
    list[str],
    Argument(
        metavar="LOG", help="Files, folders, globs or URLs: CSV, Parquet, JSON, Arrow or Excel."
    ),
]
Candidates = Annotated[
    str | None,
    Option(metavar="FILE", help="The items that could have been shown, with their scores."),
]
Rewards = Annotated[
    str | None,
    Option(metavar="FILE", help="Reward events, joined to the log by key. No event means 0."),
]
Where = Annotated[
    str | None,
    Option(metavar="SQL", help="Use only the requests that meet this condition."),
]
Logger = Annotated[
    str | None,
    Option(
        metavar="SPEC",
        help="The logging policy, a mixture(…) of several, or 'estimated'. "
        "[default: the propensity column]",
    ),
]
Propensities = Annotated[
    str | None,
    Option(
        metavar="MEANING",
        help="What a slate's per-row probabilities are: "
        "independent, conditional, prefix, joint or marginal.",
    ),
]
Request = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Groups a slate's rows, or a,b. 'none': each row stands alone."),
]
Slot = Annotated[str | None, Option(metavar="COLUMN", help="The order in the slate, from 0 or 1.")]
Item = Annotated[str | None, Option(metavar="COLUMN", help="The id of the shown item.")]
User = Annotated[
    str | None, Option(metavar="COLUMN", help="A user's requests count as one cluster.")
]
Propensity = Annotated[
    str | None,
    Option(metavar="SQL", help="The logger's chance of this item: a column or an expression."),
]
Reward = Annotated[
    list[str] | None,
    Option(metavar="SQL", help="Each item's reward. The first decides; more are guardrails."),
]
SlateReward = Annotated[
    list[str] | None,
    Option(metavar="SQL", help="One reward for the whole slate, never summed. Repeatable."),
]


def _first_given(context: typer.Context, named: str | None) -> str | None:
    """Flags are read in the order typed, before any that were not, and then those of --config."""
    kinds = "reward", "slate_reward"
    if named or not all(context.params.get(kind) for kind in kinds):
        return named
    typed = [
        k
        for k in context.params
        if getattr(context.get_parameter_source(k), "name", "") == "COMMANDLINE"
    ]
    order = [key for key in (*(context.default_map or ()), *typed) if key in kinds]
    return str(context.params[order[0]][0])


Decides = Annotated[
    str | None,
    Option(
        metavar="REWARD",
        callback=_first_given,
        help="The reward that decides. [default: the first]",
    ),
]
Combine = Annotated[
    str | None,
    Option(metavar="sum|any", help="How item rewards make the slate's. [default: sum]"),
]
RewardRange = Annotated[
    tuple[float, float] | None,
    Option(metavar="LOW HIGH", help="The bounds of one reward. [default: 0 1, or as observed]"),
]
Context = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Features of a request, for models. Repeatable; takes globs."),
]
Features = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Features of a candidate, or 'none'. [default: all columns]"),
]
Format = Annotated[
    str | None,
    Option(
        "--format",
        metavar="FORMAT",
        help="csv, tsv, parquet, jsonl, arrow, excel or dsjson. [default: by ending]",
    ),
]
Seed = Annotated[int, Option(min=0, help="Seeds whatever is random.")]
Json = Annotated[
    Path | None,
    Option("--json", metavar="FILE", help="Write the result as JSON. '-': standard output."),
]
Report = Annotated[
    Path | None, Option(metavar="FILE", help="Write the result as one HTML page, with charts.")
]
SaveTally = Annotated[
    str | None,
    Option(metavar="FILE", help="Write the sums and fitted models, to add later logs to."),
]
#: Text, as a `Path` would spoil the URL of a folder that Spark is to write.
OutputTable = Annotated[
    str, Option("--output", "-o", metavar="FILE", help="Its ending says in which format.")
]
OutputFolder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")]
Column = Annotated[str, Option(metavar="NAME", help="The name of the new column.")]
Cap = Annotated[float | None, Option(help="The largest weight. [default: chosen from the log]")]
Level = Annotated[float, Option(help="The confidence level.")]
Engine = Annotated[
    str | None, Option(metavar="local|spark", help="Where the work runs. [default: local]")
]
Offered = Annotated[str, Option(metavar="FILE", help="The items that a request could show.")]
