"""Timing whole processes, for the benchmarks beside this file."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
SLATECAST = [sys.executable, "-m", "slatecast"]


@dataclass(frozen=True)
class Timing:
    seconds: float
    mebibytes: int
    output: str
    cpu_seconds: float


def run(command):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise SystemExit(f"Failed: {command}")
        output.seek(0)
        return Timing(
            seconds, usage.ru_maxrss // 1024, output.read(), usage.ru_utime + usage.ru_stime
        )


def in_a_process(function, *args):
    """Call `function` elsewhere: Linux counts a parent's peak memory toward its children's."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))
