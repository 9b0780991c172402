import gc
import json
from dataclasses import dataclass

import pytest
from hypothesis import settings

from slatecast.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# As the command does: imports make millions of objects, and searching them finds no garbage.
gc.set_threshold(100_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `--dist loadgroup`, a file's tests share a process, its fits and compiled code."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))


@pytest.fixture(scope="module")
def short_training():
    """For LIPS, where how well it learns is not the point."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("slatecast.models.abstractions.training._STRIDES", 6)
        yield


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process."""

    def run(*args):
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        return Run(stop.value.code or 0, *capsys.readouterr())

    return run
