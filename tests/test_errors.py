"""Hints name flags on the command line, and keywords in the library."""

import polars as pl
import pytest
from logs import random_log

import slatecast as sc
from slatecast.errors import naming_options, worded

KEYWORDS = {"--logger": "logger", "--policy": "policies", "--by-slot": "by_slot", "--per": "per"}
CLICKS = pl.DataFrame({"search": [1, 1], "pos": [1, 2], "item": ["a", "b"], "clicked": [1, 0]})


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("Pass --logger unknown if so.", 'Pass logger="unknown" if so.'),
        ("Use --policy 'v2=top(a b)' --per click.", 'Use policies="v2=top(a b)", per="click".'),
        ("Give --logger lists('FILE') too.", "Give logger=\"lists('FILE')\" too."),
        ("Name --policy COLUMN, or not.", "Name policies=COLUMN, or not."),
        ("--by-slot needs --logger and --per.", "`by_slot=` needs `logger=` and `per=`."),
        ("The log's 'a --per b' or a--per.csv", "The log's 'a --per b' or a--per.csv"),
        ("Run `slatecast merge --per item` --now", "Run `slatecast merge --per item` --now"),
    ],
)
def test_flags_become_keywords(flags, keywords):
    with naming_options(KEYWORDS):
        assert worded(flags) == keywords
    assert worded(flags) == flags


def test_an_error_is_worded_for_its_reader(cli, tmp_path):
    random_log().drop("propensity").write_csv(path := tmp_path / "log.csv")
    with pytest.raises(sc.InputError, match='logger="unknown"') as error:
        sc.evaluate(path, "new")
    assert " --" not in str(error.value)
    assert "--logger unknown" in cli("evaluate", path, "--policy", "new").err


def test_the_first_error_asks_for_every_column_that_was_not_found():
    with pytest.raises(sc.InputError, match="name them too: `request=`, `slot=`, `user=`"):
        sc.evaluate(CLICKS, "new")


def test_rankings_without_propensities_are_not_read_row_by_row():
    scores = pl.DataFrame({"item": ["a", "b"], "score": [-1.0, 2.0]})
    given = {"candidates": scores, "logger": "unknown", "reward": "clicked"}
    with pytest.raises(sc.InputError, match=r'request=COLUMN, slot=COLUMN.*request="none"'):
        sc.evaluate(CLICKS, "top(score)", **given)
    assert sc.evaluate(CLICKS, "top(score)", request="none", **given).requests == 2
    with pytest.raises(sc.InputError, match=r"scores to sort by, give 'top\(score\)'"):
        sc.evaluate(CLICKS, "score", request="search", slot="pos", **given)
