"""`slatecast learn`."""

import shlex
from typing import Any

import slatecast
from slatecast.cli.command import command
from slatecast.cli.console import announce, progress_bar, say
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
        say(said, _evaluate_command(given | _as_valued(result)))


def _as_valued(result: "slatecast.Result") -> dict[str, Any]:
    """The options in which valuing the scores again differs from learning them."""
    used = result.options
    return {
        **({"log": result.inputs["log"]} if "numbered" in result.inputs else {}),
        **{name: used[name] for name in ("request", "features", "format")},
        "candidates": result.inputs["candidates"],
        "policies": pairs(used["policies"]),
        "json": None,
        "report": None,
    }


def _evaluate_command(given: dict[str, Any]) -> str:
    words = ["slatecast", "evaluate", *given["log"]]
    for name, flag in EvaluateOptions.flags().items():
        values, spelling = several(given.get(name)), flag.spellings(name)[0]
        if name == "log":
            continue
        if flag.many:
            words += [word for value in values for word in (spelling, value)]
        elif values:
            words += [spelling, *values]
    return shlex.join(map(redacted, words))
