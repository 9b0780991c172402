"""Fitting the click model to a million searches, beside CLAX.

Each is a whole process, from a Parquet file. The likelihood is an item's, given the clicks above
it, on searches that neither saw.
"""

import argparse
import json
import tempfile
from contextlib import closing
from pathlib import Path

from processes import HERE, SLATECAST, header, in_a_process, row, run

#: CLAX's model, batch size and learning rate. Its manual has batches of 512.
SETTINGS = ("ubm", 16_384, 0.1), ("ubm", 4_096, 0.03)


def write(folder, requests):
    from slatecast.simulate import search

    for seed, (name, size) in enumerate({"log": requests, "held-out": 100_000}.items()):
        search(size, seed=seed, world_seed=1_000).log.write_parquet(folder / f"{name}.parquet")


def likelihood(folder):
    """The library has no call for this, so it uses the model's own parts."""
    import numpy as np
    import polars as pl

    from slatecast.data.keys import stable_hash
    from slatecast.models.clicks.learner import ClickLearner
    from slatecast.models.clicks.model import FittedUnits
    from slatecast.models.clicks.pages import Pages, states
    from slatecast.options import LogOptions
    from slatecast.policies.policy import unknown_logger
    from slatecast.workflows.log_inputs import open_inputs
    from slatecast.workflows.sampling_pass import fit

    inputs = open_inputs(LogOptions(folder / "log.parquet"))
    inputs.places = True
    inputs.read_query()
    learner = ClickLearner.of(inputs, inputs.roles.metrics[0], None, unknown_logger(), {})
    with closing(inputs.open()) as log:
        model = fit(log, [learner], 0, lambda profile: None)[learner]
    test = pl.read_parquet(folder / "held-out.parquet")
    units = {name: stable_hash(test[name].cast(pl.Int64)) for name in ("query", "item")}
    units = pl.DataFrame(units).with_columns(pl.lit(-1).alias("own place"), new=False)
    place, clicks, rows = (
        test["slot"].to_numpy() - 1,
        test["reward"].to_numpy() > 0,
        np.arange(len(test)),
    )
    pages = Pages(np.append(np.flatnonzero(place == 0), len(test)), rows, place, 0.0 * rows)
    chances, _ = (
        FittedUnits(model, units).browsing(pages).chances(rows, states(clicks, pages.offsets))
    )
    return np.log(np.where(clicks, chances, 1 - chances)).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clax", help="a Python that has clax-models")
    parser.add_argument("--requests", type=int, default=1_000_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        in_a_process(write, folder, given.requests)
        command = [*SLATECAST, "position-bias", folder / "log.parquet"]
        ours = [run(command) for _ in range(2)][-1]
        header("Fit", "Seconds", "Beside Slatecast", "MiB", "Held-out log likelihood")
        row(
            "Slatecast",
            f"{ours.seconds:.1f}",
            "1×",
            ours.mebibytes,
            f"{in_a_process(likelihood, folder):.5f}",
        )
        for model, size, rate in SETTINGS if given.clax else ():
            files = folder / "log.parquet", folder / "held-out.parquet"
            theirs = run([given.clax, HERE / "peers/clicks.py", *files, model, size, rate])
            found = json.loads(theirs.output.splitlines()[-1])["likelihood"]
            label, ratio = (
                f"CLAX {model.upper()}, batches of {size:,}, rate {rate}",
                theirs.seconds / ours.seconds,
            )
            row(label, f"{theirs.seconds:.1f}", f"{ratio:.1f}×", theirs.mebibytes, f"{found:.5f}")


if __name__ == "__main__":
    main()
