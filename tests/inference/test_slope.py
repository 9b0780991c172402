import math

import pytest

from slatecast.inference.slope import agreeing

REACH = 0.5 + (math.sqrt(6) - 1) * 2


@pytest.mark.parametrize(("gap", "chosen"), [(REACH - 1e-9, 1), (REACH + 1e-9, 0)])
def test_settings_agree_up_to_the_published_distance(gap, chosen):
    assert agreeing([0, gap], [2, 0.5], [0, 0]) == chosen


def test_the_last_must_agree_with_all_before_it():
    assert agreeing([0, 2, 4], [1, 1, 1], [0, 0, 0]) == 1


def test_a_later_setting_may_agree_where_an_earlier_one_did_not():
    assert agreeing([0, 3, 1.5], [1, 1, 1], [0, 0, 0]) == 2


def test_a_narrow_interval_whose_weights_never_turned_up_has_no_say():
    values, widths = [0.01, 0.5, 0.52], [0.001, 0.05, 0.01]
    assert agreeing(values, widths, [0, 0, 0]) == 0
    assert agreeing(values, widths, [0.97, 0, 0]) == 2


def test_where_all_lack_weight_the_one_that_lacks_least_is_taken():
    assert agreeing([1, 2, 3], [0, 0, 0], [0.9, 0.5, 0.7]) == 1


def test_settings_without_a_value_are_passed_over():
    assert agreeing([math.nan, 1, 1], [math.inf, 1, 1], [1, 0, 0]) == 2
    assert agreeing([math.nan, math.nan], [math.inf] * 2, [1, 1]) == 1
