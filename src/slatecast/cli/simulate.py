"""`slatecast simulate`."""

import inspect
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slatecast.cli.command import Seed, shared
from slatecast.cli.console import say
from slatecast.errors import InputError
from slatecast.options import LearnOptions
from slatecast.specs import one_of


def simulate(
    world: Annotated[str, Argument(metavar="WORLD", help="shop, slates or playlists.")],
    output: Annotated[Path, shared("output", LearnOptions)],
    requests: Annotated[int | None, Option(help="The size of the log.")] = None,
    slots: Annotated[int | None, Option(help="slates and playlists: a slate's length.")] = None,
    reward: Annotated[int | None, Option(help="slates: reward 1, 2 or 3.")] = None,
    spread: Annotated[float | None, Option(help="slates: 3 gives weak overlap.")] = None,
    seed: Seed = 0,
    world_seed: Annotated[int, Option(min=0, help="Seeds the world, and so the truth.")] = 0,
) -> None:
    """Write a simulated log, its candidates, and each policy's true value."""
    from slatecast.simulate import WORLDS, files

    build = one_of(world, "WORLD", WORLDS)
    asked = {"requests": requests, "slots": slots, "reward": reward, "spread": spread}
    options = {name: value for name, value in asked.items() if value is not None}
    for name in options.keys() - inspect.signature(build).parameters.keys():
        raise InputError(f"The world {world!r} takes no --{name}.")
    files.check_replaceable(output)
    made = build(seed=seed, world_seed=world_seed, **options)
    files.write(made, world, output)
    log, candidates, truth = (output / name for name in (files.LOG, files.CANDIDATES, files.TRUTH))
    parts = [
        ["slatecast", "evaluate", str(log), "--candidates", str(candidates)],
        ["--logger", made.logger, "--propensities", made.propensities, "--context", "x_*"],
        *(["--policy", f"{name}={spec}"] for name, spec in made.policies.items()),
    ]
    say(f"The true values are in {shlex.quote(str(truth))}. To estimate them from the log:", "")
    say(*" \\\n  ".join(map(shlex.join, parts)).split("\n"))
