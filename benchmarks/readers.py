"""Each reader beside Polars reading the same file.

Slatecast's side reads and checks every column that a job uses. Both sides run in one process,
in turns, and are timed by the CPU that they use.
"""

import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from processes import arguments, header, row

from slatecast.data.fields import Kind
from slatecast.options import LogOptions
from slatecast.workflows.log_inputs import open_inputs

SLOTS = 8


def log(rows):
    rng = np.random.default_rng(0)
    request = np.arange(rows) // SLOTS
    return pl.DataFrame(
        {
            "request": request,
            "user": request // 5,
            "slot": np.arange(rows) % SLOTS,
            "item": rng.integers(1_000, size=rows),
            "reward": rng.integers(2, size=rows),
            "propensity": rng.uniform(0.01, 1, rows),
            "new": rng.random(rows),
        }
    )


def lists(rows):
    return rows.drop("slot").group_by("request", "user", maintain_order=True).agg(pl.all())


def write_dsjson(rows, path):
    context = {"User": {"id": "a"}, "_multi": [{"Item": {"id": n}} for n in range(3)]}
    with path.open("w") as file:
        for number, (cost, p) in enumerate(rows.select(-pl.col("reward"), "propensity").rows()):
            event = {"_label_cost": cost, "_label_probability": p, "_label_Action": 2}
            event |= {"EventId": f"{number:032x}", "a": [2, 1, 3], "c": context}
            print(json.dumps(event | {"p": [p, (1 - p) / 2, (1 - p) / 2]}), file=file)


def read_all_keys(path):
    """By default Polars takes the keys of the first 100 lines, and drops any others."""
    return pl.read_ndjson(path, infer_schema_length=None)


#: Each file's share of the rows, its writer, and the ways that Polars reads it.
FILES = {
    "log.parquet": (1, pl.DataFrame.write_parquet, pl.read_parquet),
    "lists.parquet": (1, lambda rows, path: lists(rows).write_parquet(path), pl.read_parquet),
    "log.arrow": (1, lambda rows, path: rows.write_ipc(path, compression="lz4"), pl.read_ipc),
    "log.csv": (1, pl.DataFrame.write_csv, pl.read_csv),
    "semicolons.csv": (
        1,
        lambda rows, path: rows.write_csv(path, separator=";", decimal_comma=True),
        lambda path: pl.read_csv(path, separator=";", decimal_comma=True),
    ),
    "log.jsonl": (0.25, pl.DataFrame.write_ndjson, read_all_keys, pl.read_ndjson),
    "lists.jsonl": (
        0.25,
        lambda rows, path: lists(rows).write_ndjson(path),
        read_all_keys,
        pl.read_ndjson,
    ),
    "log.dsjson": (0.05, write_dsjson, read_all_keys, pl.read_ndjson),
    "log.xlsx": (0.02, pl.DataFrame.write_excel, pl.read_excel),
}


def read(path):
    inputs = open_inputs(LogOptions(path))
    policy = inputs.logged("new" if "new" in inputs.table else "uniform", Kind.PROBABILITY, "")
    return sum(rows.height for rows in inputs.table.chunks([*inputs.roles.fields, policy]))


def seconds(reader, path):
    start = time.process_time()
    reader(path)
    return time.process_time() - start


def main():
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    header("File", "Rows", "Slatecast", "Polars", "Ratio", "Ratio, if Polars drops late keys")
    with tempfile.TemporaryDirectory() as folder:
        for name, (share, write, *readers) in FILES.items():
            write(log(int(options.rows * share)), path := Path(folder, name))
            rows = read(path)
            rounds = [[seconds(r, path) for r in (read, *readers)] for _ in range(options.repeats)]
            ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
            ratios = [f"{ours / each:.1f}×" for each in theirs] + [""]
            row(name, f"{rows:,}", f"{ours:.2f} s", f"{theirs[0]:.2f} s", *ratios[:2])


if __name__ == "__main__":
    main()
