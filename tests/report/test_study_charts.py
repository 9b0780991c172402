from xml.etree import ElementTree

import polars as pl

from slatecast.report import study_charts, theme

CELLS = pl.DataFrame(
    {"data": "<b>&", "spread": 1.0, "reward": 2, "slots": slots, "method": method, "beta": slots}
    | {"sweep": "slots", "mse": mse, "mse_error": 2 * mse, "squared_bias": 0.0, "variance": mse}
    for slots in (4, 6)
    for method, mse in [("PI", 0.5), ("auto", 0.01)]
)


def marks(chart, role):
    drawn = ElementTree.fromstring(theme.svg(chart))
    return [each for each in drawn.iter() if each.get("aria-roledescription") == role]


def test_every_figure_draws_and_keeps_names_as_text():
    bins = CELLS.select("data", "spread", weight_from=pl.Series([0.0, 1, 2, 4]), share=0.25)
    tables = {"cells": CELLS, "sweeps": CELLS, "beta": CELLS.drop("method"), "weights": bins}
    figures = study_charts.slate_figures(tables)
    assert set(figures) == {"errors", "bias-variance", "sweep-slots", "beta", "weights"}
    for chart in figures.values():
        chart.to_dict(validate=True)
        drawn = theme.svg(chart)
        assert "<b>&" in "".join(ElementTree.fromstring(drawn).itertext())
        assert "NaN" not in drawn


def test_methods_differ_without_colour():
    chart = study_charts.sweep(CELLS, "slots")
    assert len({point.get("d") for point in marks(chart, "point")}) == 2
    assert len({line.get("stroke-dasharray") for line in marks(chart, "line mark")}) == 2
    (legend,) = marks(chart, "legend")
    assert {"auto", "PI"} <= set(legend.itertext())


def test_the_playlist_and_training_figures_draw_a_point_for_each_row():
    wrong = {"method": ["CIS", "NCIS"], "wrong_pairs": [9.0, 4.0], "wrong_pairs_error": 1.0}
    gains = {"context": "all", "data": ["a", "b"], "gain_over_raw": [0.1, 0], "gain_error": 0.01}
    tables = {
        "methods": pl.DataFrame(wrong),
        "caps": pl.DataFrame(wrong | {"cap": 10.0}),
        "training": pl.DataFrame(gains),
    }
    figures = study_charts.playlist_figures(tables) | study_charts.training_figures(tables)
    assert set(figures) == set(tables)
    for chart in figures.values():
        chart.to_dict(validate=True)
        assert len(marks(chart, "circle") + marks(chart, "point")) == 2
