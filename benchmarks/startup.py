"""Starting up, beside importing NumPy and Polars. Fails if anything takes longer."""

import resource
import statistics
import sys

from processes import SLATECAST, arguments, header, row, run

FLOOR = "import numpy, polars"
JOBS = {
    FLOOR: [sys.executable, "-c", FLOOR],
    "import slatecast": [sys.executable, "-c", "import slatecast"],
    **{
        f"slatecast {words}": [*SLATECAST, *words.split()]
        for words in ("--help", "--version", "evaluate --help", "study slates --help")
    },
}


def times(command):
    """Wall and CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    wall = run(command).seconds
    return wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    repeats = arguments(__doc__).parse_args().repeats
    rounds = [{name: times(job) for name, job in JOBS.items()} for _ in range(repeats + 1)][1:]
    wall, cpu = (
        {name: statistics.median(each[name][kind] for each in rounds) for name in JOBS}
        for kind in (0, 1)
    )
    header("Process", "Time", "Ratio", "CPU", "Ratio")
    for name in JOBS:
        cells = ((f"{1e3 * of[name]:.0f} ms", f"{of[name] / of[FLOOR]:.2f}×") for of in (wall, cpu))
        row(f"`{name}`", *(cell for pair in cells for cell in pair))
    sys.exit(max(wall.values()) > wall[FLOOR])
