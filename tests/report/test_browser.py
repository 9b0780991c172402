"""The pages in Chromium. `visit` fails any test whose page logs an error or makes a request."""

from dataclasses import replace

import polars as pl
import pytest

import slatecast as sc
from slatecast.simulate import search, shop
from slatecast.workflows.result import Caveat

pytestmark = pytest.mark.xdist_group("report")

SECTIONS = (
    "lift assumed baseline guardrails chances differences segments slots agreement paths weights "
    "exhibits assumptions repeat"
)


def overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")


def test_every_section_is_drawn_in_order(visit, html):
    page = visit(html)
    assert page.locator("section").evaluate_all("all => all.map(s => s.id)") == SECTIONS.split()
    for section in ("paths", "weights", "exhibits"):
        chart = page.locator(f"#{section} svg").first
        assert chart.bounding_box()["width"] > 200
        assert chart.locator(".role-mark path").count() > 2


def test_the_first_screen_has_the_decision_and_each_verdict(visit, html, full):
    page = visit(html)
    assert page.locator("h1").inner_text() == full.decision.summary
    assert page.locator("#lift .state").all_inner_texts() == list(full.decision.verdicts.values())
    first = page.locator("#lift .row").first.bounding_box()
    assert first["y"] + first["height"] < page.viewport_size["height"]


def test_bars_stand_where_the_axis_says(visit, html, full):
    page = visit(html)

    def centre(locator):
        box = locator.bounding_box()
        return box["x"] + box["width"] / 2

    ticks = page.locator("#lift .scale span").all()
    (a, left), (b, right) = ((float(t.inner_text()), centre(t)) for t in (ticks[0], ticks[-1]))
    best = next(e for e in full.estimates if e.policy == full.decision.ranking[0])
    bar = page.locator("#lift .plot i").first.bounding_box()
    drawn = [bar["x"], centre(page.locator("#lift .plot b").first), bar["x"] + bar["width"]]
    ends = best.lift_low, best.lift, best.lift_high
    assert drawn == pytest.approx([left + (right - left) * (x - a) / (b - a) for x in ends], abs=2)


def test_a_warning_stands_in_its_candidates_row_or_once_for_several(visit, full):
    first, second, third = full.decision.ranking[:3]
    warnings = [
        Caveat("own", second, "snips", "It alone has 3."),
        Caveat("shared", first, "snips", "It has 9%."),
        Caveat("shared", third, "snips", "It has 12%."),
    ]
    page = visit(replace(full, warnings=warnings).to_html())
    assert "It alone has 3." in page.locator("#lift .row").nth(1).inner_text()
    assert page.locator("#lift .warning").all_inner_texts()[1:] == [
        f"shared For each of {first} and {third}: It has 9\N{EN DASH}12%."
    ]


def test_a_search_logs_decision_fits_one_screen(visit):
    world = search()
    options = {"candidates": world.candidates, "logger": world.logger}
    result = sc.evaluate(world.log, world.policies, **options)
    page = visit(html := result.to_html(), 1_280)
    assert f"{result.ab_test.requests_per_arm:,} requests in each arm" in page.inner_text("header")
    assert "changed slots" in page.inner_text("#assumed")
    for part in ("#lift", "#assumed", "#curve svg"):
        box = page.locator(part).bounding_box()
        assert box["y"] + box["height"] < page.viewport_size["height"]
    assert overflow(visit(html, 340)) == 0


def test_the_curve_and_the_plan_fit_a_phone(visit):
    world = search(requests=2_000)
    plan = sc.plan(world.log, "top(ranker_1)", candidates=world.candidates, traffic=1_000)
    for found in (sc.position_bias(world.log), plan):
        page = visit(found.to_html(), 340)
        assert page.locator("h1").inner_text() == found.summary
        assert page.locator(".first svg").bounding_box()["width"] > 200
        hidden = page.locator(".scroll").evaluate_all(
            "all => all.map(t => t.scrollWidth - t.clientWidth)"
        )
        assert {overflow(page), *hidden} == {0}


def test_hostile_names_stay_text(visit, html, validation, hostile):
    for drawn in (html, validation.to_html()):
        page = visit(drawn)
        assert page.locator("script, img, u, [onerror]").count() == 0
        assert all(name in page.locator("main").inner_text() for name in hostile)
    assert "1. <script>" in page.locator("svg").nth(1).text_content()


def test_nothing_runs_off_a_phone(visit, html, validation):
    assert [overflow(visit(drawn, 340)) for drawn in (html, validation.to_html())] == [0, 0]


def test_charts_follow_a_dark_page_but_print_dark_on_white(visit, html):
    page = visit(html, color_scheme="dark")
    label = page.locator("svg text").first

    def ink():
        fill = label.evaluate("text => getComputedStyle(text).fill")
        return int(fill.removeprefix("rgb(").split(",")[0])

    assert ink() > 200
    page.emulate_media(media="print")
    assert ink() < 60


@pytest.mark.parametrize("count", [1, 100])
def test_all_candidates_are_listed_and_printed(visit, count):
    mixes = {
        f"c{n}": pl.col("propensity") + n / 100 * (pl.col("p_premium") - pl.col("propensity"))
        for n in range(count)
    }
    log = shop(requests=200).log.with_columns(**mixes)
    html = sc.evaluate(log, list(mixes), propensities="independent", estimators="pi").to_html()
    assert len(html.encode()) < 3e6
    page = visit(html)
    assert page.locator("#lift .row:visible").count() == min(count, 12)
    assert page.locator("#chances").count() == (count > 1)
    page.emulate_media(media="print")
    assert page.locator("#lift").bounding_box()["height"] > 30 * count
    assert page.locator("#lift .row").count() == count


def test_a_notebook_shows_the_page_and_keeps_its_own_look(visit, full):
    page = visit(f"<meta charset='utf-8'><h1>Notebook</h1>{full._repr_html_()}")
    assert page.frame_locator("iframe").locator("h1").inner_text() == full.decision.summary
    assert page.locator("h1").evaluate("h => getComputedStyle(h).fontSize") == "32px"
