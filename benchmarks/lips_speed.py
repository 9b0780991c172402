"""The whole `evaluate --estimator lips` command on one core, beside scikit-learn's MLP."""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from processes import SLATECAST, header, row, run

# Only the fit is timed, without starting Python or importing.
MLP = """
import time, warnings, numpy as np
from sklearn.neural_network import MLPRegressor
warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
x, y = rng.normal(size=(4000, 100)), rng.normal(size=4000)
model = MLPRegressor(hidden_layer_sizes=(100,), batch_size=32, max_iter=200, n_iter_no_change=200)
start = time.process_time()
assert model.fit(x, y).n_iter_ == 200
print(time.process_time() - start)
"""


def simulate(folder, requests):
    folder = Path(folder, str(requests))
    run([*SLATECAST, "simulate", "slates", "-o", folder, "--requests", requests])
    return folder


def lips(folder, policies):
    """CPU seconds, and peak MiB."""
    command = [*SLATECAST, "evaluate", folder / "log.parquet", "--estimator", "lips"]
    command += ["--candidates", folder / "candidates.parquet", "--context", "x_*"]
    command += ["--logger", "softmax(negated_score, epsilon=0.1)"]
    for policy in range(policies):
        command += ["--policy", f"p{policy}=top(score, epsilon={0.3 + policy / 20})"]
    job = run(command)
    return job.cpu_seconds, job.mebibytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--requests", type=int, nargs="*", default=[40_000, 400_000])
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as scratch:
        small = simulate(scratch, 4_000)
        _, peak = lips(small, 1)  # fills Numba's cache; JAX compiles in every run
        rounds = [
            (float(run([sys.executable, "-c", MLP]).output), lips(small, 1)[0], lips(small, 12)[0])
            for _ in range(arguments.repeats)
        ]
        mlp, one, twelve = map(statistics.median, zip(*rounds, strict=True))
        header("Job", "CPU seconds", "Ratio", "Peak MiB")
        row("MLPRegressor, 200 epochs", f"{mlp:.1f}", "", "")
        row("4,000 requests", f"{one:.1f}", f"{one / mlp:.2f} × the MLP", peak)
        row("12 candidates", f"{twelve:.1f}", f"{twelve / one:.2f} × one", "")
        for requests in arguments.requests:
            seconds, peak = lips(simulate(scratch, requests), 1)
            row(f"{requests:,} requests", f"{seconds:.1f}", f"{seconds / one:.1f} × 4,000", peak)


if __name__ == "__main__":
    main()
