"""Starting up, beside importing NumPy and Polars. Fails if anything takes longer."""

import sys

from processes import SLATECAST, arguments, header, row, side_by_side

FLOOR = "import numpy, polars"
JOBS = {
    FLOOR: [sys.executable, "-c", FLOOR],
    "import slatecast": [sys.executable, "-c", "import slatecast"],
    **{
        f"slatecast {words}": [*SLATECAST, *words.split()]
        for words in ("--help", "--version", "evaluate --help", "study slates --help")
    },
}


if __name__ == "__main__":
    repeats = arguments(__doc__).parse_args().repeats
    timings = dict(zip(JOBS, side_by_side(JOBS.values(), repeats), strict=True))
    wall = {name: each.seconds for name, each in timings.items()}
    cpu = {name: each.cpu_seconds for name, each in timings.items()}
    header("Process", "Time", "Ratio", "CPU", "Ratio")
    for name in JOBS:
        cells = ((f"{1e3 * of[name]:.0f} ms", f"{of[name] / of[FLOOR]:.2f}×") for of in (wall, cpu))
        row(f"`{name}`", *(cell for pair in cells for cell in pair))
    sys.exit(max(wall.values()) > wall[FLOOR])
