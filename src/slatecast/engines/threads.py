"""One thread for BLAS while a job runs, as its idle threads would spin against the engine's."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

#: The limit is the whole process's, so the last job to end lifts it.
_JOBS, _LIMITS, _LOCK = set[object](), ExitStack(), threading.Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """It holds for the libraries that are loaded by now."""
    with _LOCK:
        if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
            from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

            _LIMITS.enter_context(threadpool_limits(1, "blas"))
        _JOBS.add(job := object())
    try:
        yield
    finally:
        with _LOCK:
            _JOBS.remove(job)
            if not _JOBS:
                _LIMITS.close()
