import re
from dataclasses import replace

import altair as alt
import pytest

import slatecast as sc
from slatecast.report import theme
from slatecast.report.blocks import Forest, Row

pytestmark = pytest.mark.xdist_group("report")


@pytest.fixture(scope="module")
def charts(full, validation):
    return full.charts() | validation.charts()


def test_the_page_comes_from_the_file_alone_and_holds_no_user(full, html, tmp_path):
    full.save(tmp_path / "result.json")
    loaded = sc.Result.load(tmp_path / "result.json").to_html()

    def text(page):
        return re.sub(r"<[^>]*>", "", page)

    assert text(loaded) == text(html)
    assert "secret-user" not in loaded


def test_each_kind_of_chart_is_valid_vega_lite(charts):
    kinds = {name.split("/")[0]: chart for name, chart in charts.items()}
    assert " ".join(kinds) == (
        "lift baseline guardrail chances differences segments slots agreement path weights classes "
        "scatter ranks"
    )
    for chart in kinds.values():
        assert isinstance(chart, alt.LayerChart)
        assert chart.to_dict(validate=True)["config"]["font"] == theme.CONFIG["font"]
        assert "NaN" not in theme.svg(chart)


def test_a_chart_can_be_restyled_and_saved(charts, tmp_path):
    chart = charts["scatter/snips"]
    chart.configure_axis(gridColor="#123456").save(tmp_path / "chart.svg")
    assert "#123456" in (tmp_path / "chart.svg").read_text("utf-8")
    assert "#123456" not in chart.to_json()


def test_the_ring_marks_the_chosen_setting(full, charts):
    path = full.paths[0]
    ring = charts[f"path/{path.estimator}/{path.policy}"].layer[-1]
    assert [row["at"] for row in ring.data.values] == [path.chosen]


def test_a_result_without_numbers_still_draws(full):
    blank = dict.fromkeys(["value", "low", "high", "lift", "lift_low", "lift_high", "ess"])
    html = replace(full, estimates=[replace(e, **blank) for e in full.estimates]).to_html()
    assert "? to ?" in html
    assert not re.search(r"\b(None|nan|NaN)\b", html)


def test_an_unsupported_candidate_does_not_crush_the_axis():
    rows = [Row("sound", 1, 0.5, 2), Row("wild", 50, -900, None, state="unsupported")]
    forest = Forest("lift", "", rows)
    assert forest.domain == pytest.approx((-0.14, 2.14))
    assert forest.ticks == [0, 0.5, 1, 1.5, 2]


def test_nor_does_a_worst_case_end():
    rows = [Row("winner", 2.7, 1.1, 15.6), Row("twin", 0, -0.2, 0.3), Row("poor", -3.9, -6.7, 202)]
    low, high = Forest("lift", "", rows).domain
    assert low < -6.7
    assert 15.6 < high < 70
    assert Forest("lift", "", rows[2:]).domain[1] > 202


def test_a_validation_with_ties_says_so():
    html = sc.validate({"a": 1, "b": 1}, {"a": 1, "b": 2}).to_html()
    assert "one side gives every policy the same value" in html


def test_a_validation_of_few_policies_says_how_little_it_shows():
    def page(count):
        values = {f"p{place}": place for place in range(count)}
        return sc.validate(values, values)._page()

    (note,) = page(3).notes
    assert "33% of the time" in note.text  # 2 of the 6 orders
    assert page(6).notes == []


def test_many_files_are_named_by_their_ends(full):
    files = [f"logs/part-{number:05}.parquet" for number in range(5_000)]
    page = replace(full, inputs=full.inputs | {"log": [*files, "clicks.csv"]})._page()
    said = dict(page.audit[-1].blocks[0].facts)["log"]
    assert said == f"5,000 files, from {files[0]} to {files[-1]}; clicks.csv"


def test_the_default_says_what_its_methods_assume(full):
    estimates = [replace(each, method="prefix-snips+snips") for each in full.estimates]
    facts = dict(replace(full, estimates=estimates)._page().audit[-2].blocks[0].facts)
    assert "slot, and assumes that an item's reward" in facts["snips, which decides"]
