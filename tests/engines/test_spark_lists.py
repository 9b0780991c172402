"""Lists, shelves and ratios on Spark give the local result."""

import numpy as np
import polars as pl
import pytest
from logs import figures

import slatecast as sc

pytestmark = [pytest.mark.xdist_group("spark"), pytest.mark.filterwarnings("ignore::FutureWarning")]

REQUESTS = 200


def pages(seed, **sizes):
    """Two shelves of two cards, from six items."""
    items = np.random.default_rng(seed).random((*sizes.values(), 6)).argsort(axis=-1)[..., :4]
    places = np.indices((*sizes.values(), 2, 2)).reshape(len(sizes) + 2, -1)
    return pl.DataFrame(
        dict(zip([*sizes, "shelf", "card", "item"], [*places, items.ravel()], strict=True))
    )


LOG = pages(0, request=REQUESTS).with_columns(
    query=pl.col("request") % 3, reward=pl.col("item") * pl.col("card"), click="card"
)
DRAWS, NEW, BY_QUERY = (
    pages(1, request=REQUESTS, draw=20),
    pages(2, request=REQUESTS),
    pages(3, query=3),
)


def evaluate(table, new=NEW):
    policies = {"new": sc.lists(table(new)), "by query": sc.lists(table(BY_QUERY))}
    options = {"slot": "shelf,card", "per": "click", "estimators": ["slot-ips", "rips"]}
    return sc.evaluate(table(LOG), policies, logger=sc.lists(table(DRAWS)), **options)


def test_several_frames_of_lists_join_the_log(frame, monkeypatch):
    monkeypatch.setattr("slatecast.engines.spark.cluster.PART_CELLS", 30_000)
    assert figures(evaluate(frame)) == pytest.approx(figures(evaluate(lambda rows: rows)))


def test_a_fault_in_a_frame_of_lists_is_named(frame):
    with pytest.raises(sc.InputError, match=r"the lists.*its list has this item twice"):
        evaluate(frame, NEW.with_columns(pl.col("item") % 3))
