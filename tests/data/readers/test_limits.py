"""Files past the limits are refused within a cap on memory."""

import gzip
import os
import subprocess
import sys

import pytest

#: Half of what the long line would take.
CAP = 512 << 20
SCRIPT = f"""
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({CAP}, {CAP}))
import slatecast as sc
for path in sys.argv[1:]:
    try:
        sc.evaluate(path, "new")
    except sc.InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts mapped memory as data")
def test_a_long_line_and_deep_nesting(tmp_path):
    long = gzip.compress(b"1" * (CAP // 64)) * 128
    files = {
        "long.csv.gz": gzip.compress(b"reward,propensity,new\n") + long,
        "long.jsonl.gz": gzip.compress(b'{"reward": ') + long,
        "deep.jsonl": b'{"reward": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    # Each thread's stack counts toward the cap.
    env = os.environ | {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", SCRIPT, *files]
    run = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stderr
    assert (run.stdout.count("more than 16 MiB"), run.stdout.count("more than 64 deep")) == (2, 1)
