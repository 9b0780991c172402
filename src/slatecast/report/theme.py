"""How every chart looks. Series differ in shape and dash as well as in colour."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import vl_convert

#: page.css swaps these for its own, which is how a drawn chart follows a dark page.
INK, MUTED, FAINT, ACCENT, WARM = "#1f2430", "#6b7280", "#e5e7eb", "#0072b2", "#d55e00"
#: Where a histogram draws the bin of every weight below 2⁻⁹.
LEAST_WEIGHT = 2.0**-10
#: Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = ACCENT, WARM, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", INK, MUTED, "#8c510a"
_SHAPES = (
    *("circle", "square", "triangle-up", "diamond", "cross"),
    *("triangle-down", "triangle-left", "triangle-right", "wedge"),
)
_DASHES = [1, 0], [6, 3], [2, 2], [8, 3, 2, 3], [4, 4], [10, 3], [1, 3], [6, 2, 1, 2], [3, 1]

CONFIG: dict[str, Any] = {
    "font": "Helvetica, Arial, sans-serif",
    "background": "white",
    "padding": 12,
    "view": {"stroke": FAINT},
    "axis": {
        "gridColor": FAINT,
        "domainColor": MUTED,
        "tickColor": MUTED,
        "labelColor": INK,
        "labelFlush": False,
        "labelFontSize": 11,
        "titleColor": INK,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
    },
    "header": {"labelFontSize": 12, "labelFontWeight": "bold", "labelColor": INK, "title": None},
    "legend": {
        "labelFontSize": 12,
        "labelColor": INK,
        "title": None,
        "symbolSize": 140,
        "symbolStrokeWidth": 0,
    },
    "title": {
        "anchor": "start",
        "fontSize": 16,
        "color": INK,
        "subtitleColor": MUTED,
        "offset": 14,
    },
}


def series(field: str, names: Sequence[str]) -> tuple[alt.Color, alt.Shape, alt.StrokeDash]:
    """Channels that tell up to nine series apart. The first is solid, in the accent colour."""

    def scale(looks: Sequence[Any]) -> alt.Scale:
        return alt.Scale(domain=list(names), range=list(looks[: len(names)]))

    return (
        alt.Color(field, type="nominal", scale=scale(_COLOURS)),
        alt.Shape(field, type="nominal", scale=scale(_SHAPES)),
        alt.StrokeDash(field, type="nominal", scale=scale(_DASHES)),
    )


def themed(chart: alt.TopLevelMixin) -> alt.TopLevelMixin:
    """A copy that carries this look, which `configure_axis` and the like then change."""
    dressed: alt.TopLevelMixin = chart.copy(deep=False)
    dressed.config = alt.Config.from_dict(CONFIG, validate=False)
    return dressed


def svg(chart: alt.TopLevelMixin) -> str:
    # The tests check the schema. Here it would cost more than the drawing.
    specification = chart.to_dict(validate=False) | {"config": CONFIG}
    return vl_convert.vegalite_to_svg(specification, allowed_base_urls=[])
