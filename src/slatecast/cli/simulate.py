"""`slatecast simulate`."""

import inspect
import shlex
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from slatecast.cli.console import say
from slatecast.cli.flags import Seed
from slatecast.errors import InputError
from slatecast.options import Panel
from slatecast.specs import one_of

_first = partial(Option, rich_help_panel=Panel.FIRST.value)
_slates = partial(Option, rich_help_panel="The slates world")
_search = partial(Option, rich_help_panel="The search world")


def simulate(
    context: Context,
    world: Annotated[
        str,
        Argument(
            metavar="WORLD",
            help="shop, search, slates or playlists.",
            rich_help_panel=Panel.FIRST.value,
        ),
    ],
    output: Annotated[Path, _first("--output", "-o", metavar="DIR", help="The folder to write.")],
    requests: Annotated[int | None, _first(help="The size of the log.")] = None,
    slots: Annotated[int | None, Option(help="A slate's length, except in the shop.")] = None,
    reward: Annotated[int | None, _slates(help="Reward 1, 2 or 3.")] = None,
    spread: Annotated[
        float | None,
        _slates(help="How far the candidates are from the logger. 3 gives weak overlap."),
    ] = None,
    users: Annotated[
        str | None,
        _search(help="How they click, such as position, trust, cascade, choice or mixed."),
    ] = None,
    logger: Annotated[str | None, _search(help="releases, fixed or softmax.")] = None,
    data: Annotated[Path | None, _search(help="A LETOR file of queries.")] = None,
    personalised: Annotated[bool, _search("--personalised", help="No query repeats.")] = False,
    unlogged: Annotated[
        bool, _search("--unlogged", help="Production has a signal that is not logged.")
    ] = False,
    devices: Annotated[bool, _search("--devices", help="Desktops show a grid.")] = False,
    revenue: Annotated[bool, _search("--revenue", help="A click earns an amount.")] = False,
    seed: Seed = 0,
    world_seed: Annotated[int, Option(min=0, help="Seeds the world, and so the truth.")] = 0,
) -> None:
    """Write a simulated log, with each policy's true value."""
    from slatecast.simulate import WORLDS, folder

    build = one_of(world, "WORLD", WORLDS)
    given = {k: v for k, v in context.params.items() if v is not None and v is not False}
    options = {name: value for name, value in given.items() if name not in ("world", "output")}
    for name in options.keys() - inspect.signature(build).parameters.keys():
        raise InputError(f"The world {world!r} takes no --{name}.")
    folder.check_replaceable(output)
    made = build(**options)
    folder.write(made, world, output)
    log, candidates, truth = (
        output / name for name in (folder.LOG, folder.CANDIDATES, folder.TRUTH)
    )
    parts = [
        ["slatecast", "evaluate", str(log), "--candidates", str(candidates)],
        [
            "--logger",
            made.logger,
            *["--propensities", made.propensities] * ("propensity" in made.log),
        ],
        *(
            ["--context", name]
            for name in {"x_*" if c.startswith("x_") else c for c in made.context}
        ),
        *(["--policy", f"{name}={spec}"] for name, spec in made.policies.items()),
    ]
    say(f"The true values are in {shlex.quote(str(truth))}. To estimate them from the log:", "")
    say(*" \\\n  ".join(map(shlex.join, parts)).split("\n"))
