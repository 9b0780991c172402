"""One thread for BLAS while a job runs, as its idle threads would spin against the engine's."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field


@dataclass
class _Jobs:
    """The limit is the whole process's, so the last job to end lifts it."""

    running: int = 0
    limits: ExitStack = field(default_factory=ExitStack)


_JOBS, _LOCK = _Jobs(), threading.Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """It holds for the libraries that are loaded by now."""
    with _LOCK:
        if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
            from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

            _JOBS.limits.enter_context(threadpool_limits(1, "blas"))
        _JOBS.running += 1
    try:
        yield
    finally:
        with _LOCK:
            _JOBS.running -= 1
            if not _JOBS.running:
                _JOBS.limits.close()
