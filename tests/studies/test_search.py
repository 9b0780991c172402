import polars as pl


def test_the_study_writes_its_tables(cli, tmp_path, in_process):
    flags = "--logs", "releases", "--users", "cascade", "--worlds", 1, "--requests", 3_000
    assert cli("study", "search", "-o", tmp_path, *flags).status == 0
    errors = dict(pl.read_csv(tmp_path / "summary.csv").select("estimator", "rmse").rows())
    assert errors["auto"] < errors["pbm"]
    assert (tmp_path / "errors.svg").exists()
