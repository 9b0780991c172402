"""`slatecast learn`."""

import json
import shlex
from pathlib import Path
from typing import Any

import slatecast
from slatecast.cli.console import announce, called, say
from slatecast.cli.flags import command
from slatecast.options import EvaluateOptions, LearnOptions, pairs, several
from slatecast.output import FileKind, check_outputs, local, writing
from slatecast.urls import redacted

_HEADING = "# The options with which learn valued its scores"
_CONFIG = FileKind.beginning("the options that `learn` wrote", _HEADING.encode())


@command(LearnOptions)
def learn(**given: Any) -> None:
    """Train a ranker, and evaluate it on held-out users."""
    config = local(given["output"]) / "evaluate.toml"
    if config.exists():
        check_outputs([(config, _CONFIG)])
    learned = called("learn", LearnOptions, given)
    with writing(config, kind=_CONFIG) as draft:
        _write_options(draft, given | _as_valued(learned.result))
    announce(learned.result._page, given)
    if given.get("json") != "-":
        boosted = sum(map(bool, learned.model.trees))
        kind = f"has trees in {boosted} of its {len(learned.model.trees)} folds"
        say(
            f"The model {kind if boosted else 'is linear'}. It is in {given['output']}, with the "
            "out-of-fold scores. To evaluate them again:",
            shlex.join(["slatecast", "evaluate", "--config", str(config)]),
        )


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


def _write_options(path: Path, given: dict[str, Any]) -> None:
    lines = [_HEADING]
    for name, flag in EvaluateOptions.flags().items():
        if values := [*map(redacted, several(given.get(name)))]:
            # TOML writes texts and lists of them as JSON does.
            text = json.dumps(values if values[1:] else values[0], ensure_ascii=False)
            lines.append(f"{flag.spellings(name)[0].lstrip('-')} = {text}")
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
