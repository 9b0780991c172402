"""`slatecast demo`."""

import slatecast
from slatecast.cli import flags
from slatecast.cli.console import deliver, progress_bar


def demo(seed: flags.Seed = 0, json: flags.Json = None) -> None:
    """Evaluate a simulated shop's log, and show the estimates beside the truth."""
    from slatecast.simulate import shop

    world = shop(seed=seed)
    if str(json) != "-":
        print("A simulated shop shows four products on each page. Which recommender is best?")
        print("Slatecast sees only production's log. The simulator knows the truth.\n")
    with progress_bar() as progress:
        result = slatecast.evaluate(
            world.log,
            {name: f"p_{name}" for name in world.policies},
            propensities=world.propensities,
            seed=seed,
            progress=progress,
        )
    deliver(result, json, world.truth)
