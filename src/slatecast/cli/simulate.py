"""`slatecast simulate`."""

import inspect
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slatecast.cli.command import Seed
from slatecast.cli.console import say
from slatecast.errors import InputError
from slatecast.specs import one_of


def simulate(
    world: Annotated[str, Argument(metavar="WORLD", help="shop, search, slates or playlists.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    requests: Annotated[int | None, Option(help="The size of the log.")] = None,
    slots: Annotated[int | None, Option(help="A slate's length, except in the shop.")] = None,
    reward: Annotated[int | None, Option(help="slates: reward 1, 2 or 3.")] = None,
    spread: Annotated[float | None, Option(help="slates: 3 gives weak overlap.")] = None,
    users: Annotated[
        str | None,
        Option(help="search: how they click, such as position, trust, cascade, choice or mixed."),
    ] = None,
    logger: Annotated[str | None, Option(help="search: releases, fixed or softmax.")] = None,
    data: Annotated[Path | None, Option(help="search: a LETOR file of queries.")] = None,
    personalised: Annotated[
        bool, Option("--personalised", help="search: no query repeats.")
    ] = False,
    unlogged: Annotated[
        bool, Option("--unlogged", help="search: production has a signal that is not logged.")
    ] = False,
    devices: Annotated[bool, Option("--devices", help="search: desktops show a grid.")] = False,
    revenue: Annotated[bool, Option("--revenue", help="search: a click earns an amount.")] = False,
    seed: Seed = 0,
    world_seed: Annotated[int, Option(min=0, help="Seeds the world, and so the truth.")] = 0,
) -> None:
    """Write a simulated log, its candidates, and each policy's true value."""
    from slatecast.simulate import WORLDS, files

    build = one_of(world, "WORLD", WORLDS)
    asked: dict[str, object] = {
        "requests": requests,
        "slots": slots,
        "reward": reward,
        "spread": spread,
    }
    asked |= {"users": users, "logger": logger, "data": data, "personalised": personalised}
    asked |= {"unlogged": unlogged, "devices": devices, "revenue": revenue}
    options = {
        name: value for name, value in asked.items() if value is not None and value is not False
    }
    for name in options.keys() - inspect.signature(build).parameters.keys():
        raise InputError(f"The world {world!r} takes no --{name}.")
    files.check_replaceable(output)
    made = build(seed=seed, world_seed=world_seed, **options)
    files.write(made, world, output)
    log, candidates, truth = (output / name for name in (files.LOG, files.CANDIDATES, files.TRUTH))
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
