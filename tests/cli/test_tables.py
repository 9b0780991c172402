from inference.worlds import draw

import slatecast as sc
from slatecast.cli.tables import show


def shown(capsys, log, **options):
    show(sc.evaluate(log, ["new"], propensities="independent", **options))
    return " ".join(capsys.readouterr().out.split())


def test_columns_that_were_passed_over_are_asked_for(capsys):
    log = draw(0, requests=200, slots=2, new=0)
    assert "name --" not in shown(capsys, log)
    text = shown(capsys, log.rename({"request": "page", "slot": "place", "user": "reader"}))
    assert "name --request and --slot" in text
    assert "name --user" in text


def test_what_the_default_assumed_is_said(capsys):
    assert "assumes" not in shown(capsys, draw(0, new=-0.9))
    assert "slot-snips assumes" in shown(capsys, draw(0, -7, slots=8, new=3))


def test_many_files_are_counted(capsys, tmp_path):
    draw(0, new=0).write_parquet(tmp_path / "log", partition_by="country")
    assert "2,000 requests in 3 files" in shown(capsys, tmp_path / "log")
