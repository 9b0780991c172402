"""A tally made on Spark is one that the local engine could have made."""

import polars as pl
import pytest
from logs import evaluate, figures, random_log

import slatecast as sc

pytestmark = [pytest.mark.xdist_group("spark"), pytest.mark.filterwarnings("ignore::FutureWarning")]


def test_spark_adds_to_a_local_tally_and_knows_its_log(frame, tmp_path):
    log, tally = random_log(), tmp_path / "tally.npz"
    first, second = log.filter(pl.col("request") < 150), log.filter(pl.col("request") >= 150)
    evaluate(first, save_tally=tally)
    with pytest.raises(sc.InputError, match="count twice"):
        evaluate(frame(first.sample(fraction=1, shuffle=True, seed=0)), add_to=tally)
    found = evaluate(frame(second), add_to=tally)
    assert figures(found) == pytest.approx(figures(evaluate(log)), rel=1e-9)
