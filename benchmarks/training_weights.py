"""`slatecast weights` beside reading and rewriting the file, as the log grows tenfold."""

import sys
import tempfile
from pathlib import Path

from processes import SLATECAST, arguments, header, in_a_process, row, side_by_side

WORLDS = {"shop": (4, "--propensities", "independent"), "search": (8, "--logger", "unknown")}


def write(path, world, requests):
    from slatecast import simulate

    log = simulate.WORLDS[world](requests=requests).log
    log.write_csv(path) if path.suffix == ".csv" else log.write_parquet(path)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--requests", type=int, nargs="+", default=[250_000, 2_500_000])
    parser.add_argument("--formats", nargs="+", default=["parquet", "csv"])
    parser.add_argument("--world", choices=WORLDS, default="shop")
    given = parser.parse_args()
    slots, *flags = WORLDS[given.world]
    header("Format", "Rows", "Read and rewrite", "weights", "Ratio")
    for form in given.formats:
        for requests in given.requests:
            with tempfile.TemporaryDirectory() as folder:
                log, out = (Path(folder, f"{name}.{form}") for name in ("log", "out"))
                in_a_process(write, log, given.world, requests)
                copy = (
                    f"import polars, sys; polars.read_{form}(sys.argv[1]).write_{form}(sys.argv[2])"
                )
                commands = [
                    [sys.executable, "-c", copy, log, out],
                    [*SLATECAST, "weights", log, "-o", out, *flags],
                ]
                floor, ours = timings = side_by_side(commands, given.repeats)
            cells = (f"{t.seconds:.2f} s, {t.mebibytes} MiB" for t in timings)
            row(form, f"{slots * requests:,}", *cells, f"{ours.seconds / floor.seconds:.1f}")
