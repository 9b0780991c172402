import runpy

from numba import config

from slatecast.policies.rankings.compiler import entry


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path, monkeypatch):
    # A file stands where each of Numba's folders would go, which stops even the superuser.
    (blocked := tmp_path / "__pycache__").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(blocked))
    monkeypatch.setenv("HOME", str(blocked))
    monkeypatch.setattr(config, "CACHE_DIR", "")
    (source := tmp_path / "kernel.py").write_text("def double(x):\n    return 2 * x\n")
    kernel = entry(runpy.run_path(str(source))["double"])
    assert kernel(21) == 42
    assert kernel.stats.cache_path is None
