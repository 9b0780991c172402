from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.fixture
def in_process(monkeypatch):
    """Trials run here, where all is imported. The league's test starts real workers."""
    pool = "slatecast.studies.runner.ProcessPoolExecutor"
    monkeypatch.setattr(pool, lambda jobs, context: ThreadPoolExecutor(1))
