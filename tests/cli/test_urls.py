import tomllib

import pytest

from slatecast.cli.learn import _write_options

URL = "s3://key:hunter2/x@lake/out"
LOG = "item,reward,propensity,new\na,1,0.5,0.5\nb,0,0.5,0.5\n"
EVALUATE = ["evaluate", "log.csv", "--policy", "new", "--estimator", "ips"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(LOG)


@pytest.mark.parametrize(
    "args",
    [
        [*EVALUATE, "--json", URL],
        ["weights", "log.csv", "-o", f"{URL}.csv"],
        ["learn", "log.csv", "--candidates", "log.csv", "-o", URL],
        ["simulate", "shop", "--requests", "10", "-o", URL],
        ["study", "training", "-o", URL],
    ],
)
def test_an_output_may_not_be_a_url(cli, tmp_path, args):
    run = cli(*args)
    assert (run.status, [path.name for path in tmp_path.iterdir()]) == (2, ["log.csv"])
    assert "'s3://***@lake/out" in run.err
    assert "is a URL" in run.err


def test_the_options_that_learn_writes_hide_credentials(tmp_path):
    _write_options(path := tmp_path / "job.toml", {"log": [URL], "rewards": "https://host/a?sig=x"})
    written = tomllib.loads(path.read_text())
    assert written == {"log": "s3://***@lake/out", "rewards": "https://host/a?***"}


@pytest.mark.parametrize("args", [[URL], ["report", "a.json", URL], ["report", URL]])
def test_usage_errors_hide_credentials(cli, args):
    run = cli(*args)
    assert run.status == 2
    assert "***@lake" in run.err
    assert "hunter2" not in run.out + run.err
