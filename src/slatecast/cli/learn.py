"""`slatecast learn`."""

import shlex
from typing import Any

import slatecast
from slatecast.cli.command import command
from slatecast.cli.console import announce, progress_bar
from slatecast.errors import printable
from slatecast.options import EvaluateOptions, LearnOptions, pairs, several
from slatecast.urls import redacted


@command(LearnOptions)
def learn(**given: Any) -> None:
    """Train a scoring policy on the log, and value it on held-out users."""
    with progress_bar() as progress:
        result = slatecast.learn(progress=progress, **given).result
    announce(result, given.get("json"), given.get("report"))
    if given.get("json") != "-":
        said = f"The model and the out-of-fold scores are in {given['output']}. To value them:"
        print(printable(said), printable(_evaluate_command(given, result)), sep="\n")


def _evaluate_command(given: dict[str, Any], result: "slatecast.Result") -> str:
    used = result.options
    again = given | {
        "log": result.inputs["log"] if "numbered" in result.inputs else given["log"],
        "candidates": result.inputs["candidates"],
        "policies": pairs(used["policies"]),
        **{name: used[name] for name in ("request", "features", "format")},
        "json": None,
        "report": None,
    }
    words = ["slatecast", "evaluate", *again.pop("log")]
    for name, flag in EvaluateOptions.flags().items():
        values, spelling = several(again.get(name)), flag.spellings(name)[0]
        if flag.many:
            words += [word for value in values for word in (spelling, value)]
        elif values:
            words += [spelling, *values]
    return shlex.join(map(redacted, words))
