from functools import partial

import polars as pl

from slatecast.simulate import playlists


def test_the_study_writes_its_tables_and_resumes(cli, tmp_path, in_process, monkeypatch):
    small = partial(playlists, cards=12, slots=3)
    monkeypatch.setattr("slatecast.studies.playlists.playlists", small)
    args = "study", "playlists", "-o", tmp_path, "--requests", 200, "--jobs", 1, "--repeats"
    assert "IS on the shuffled log" in cli(*args, 2).out
    first = pl.read_csv(tmp_path / "methods.csv")
    assert first["wrong_pairs"].is_between(0, 66).all()
    assert set(pl.read_csv(tmp_path / "caps.csv")["method"]) == {"CIS", "NCIS"}

    finished = {path: path.stat().st_mtime_ns for path in (tmp_path / "trials").iterdir()}
    assert cli(*args, 2).status == 0
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "trials").iterdir()} == finished
    assert pl.read_csv(tmp_path / "methods.csv").equals(first)
