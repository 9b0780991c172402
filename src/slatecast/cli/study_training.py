"""`slatecast study training`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from slatecast.cli import flags
from slatecast.cli.study import Folder, Jobs, conduct


def training(
    output: Folder = Path("study-training"),
    repeats: Annotated[int, Option(min=2, help="How many worlds to draw, with a log each.")] = 20,
    requests: Annotated[int, Option(min=2_000, help="The size of production's log.")] = 10_000,
    seed: flags.Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Which data trains the best recommender: debiased, shuffled or raw?"""
    from slatecast.report.study_charts import training_figures
    from slatecast.studies.training import study

    conduct(lambda runner: study(runner, repeats, requests, seed), training_figures, output, jobs)
