"""A result's charts. Users' names are only ever data: never a field, a scale or an expression.

Channels are built from their classes: Altair is far slower with a bare string.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt

from slatecast.errors import printable
from slatecast.report.blocks import Forest, Plain
from slatecast.report.theme import ACCENT, FAINT, INK, LEAST_WEIGHT, MUTED, WARM, series
from slatecast.report.wording import PLACES

#: In pixels. With its axes, each chart fits a phone.
_WIDTH, _HEIGHT, _LARGE, _LINE = 236, 150, 280, 20
#: More labels than this would overlap, or run for pages.
_MOST_LABELS = 100


def intervals(forest: Forest) -> alt.TopLevelMixin:
    low, high = forest.domain
    rows = [
        {
            "label": printable(" · ".join(filter(None, [row.group, row.label]))),
            "value": row.value,
            "low": row.low,
            "high": row.high,
            "from": low if row.low is None else row.low,
            "to": high if row.high is None else row.high,
            "state": row.state,
        }
        for row in forest.rows
    ]
    base, labels = _listed(rows)
    x = alt.X("from:Q", title=printable(forest.measure)).scale(domain=[low, high], nice=False)
    x = x.axis(values=forest.ticks)
    return alt.layer(
        _chart([{"from": forest.at}]).mark_rule(color=INK, strokeDash=[3, 3]).encode(x),
        base.mark_rule(color=ACCENT, strokeWidth=2, clip=True).encode(x, x2=alt.X2("to:Q")),
        base.mark_circle(color=ACCENT, size=70, opacity=1, clip=True).encode(
            x=alt.X("value:Q"), tooltip=_tips("label:N", "value:Q", "low:Q", "high:Q")
        ),
        labels,
        base.mark_text(align="left", dx=8, x="width", color=INK).encode(text=alt.Text("state:N")),
    ).properties(width=400, height=alt.Step(_LINE), title=printable(forest.title))


def chances(by_policy: Mapping[str, Sequence[float]]) -> alt.TopLevelMixin:
    base, labels = _listed(
        [
            {"label": printable(policy), **dict(zip(PLACES, shares, strict=False))}
            for policy, shares in by_policy.items()
        ]
    )
    bars = (
        base.transform_fold(list(PLACES), as_=["place", "chance"])
        .mark_bar(stroke=INK, strokeWidth=0.5)
        .encode(
            alt.X("chance:Q", title="Chance of the place")
            .axis(format="%", tickCount=5)
            .scale(domain=[0, 1]),
            alt.Color("place:N").scale(domain=PLACES, range=[ACCENT, "#8fc1e0", FAINT]),
            alt.Order("place:N"),
        )
    )
    return alt.layer(bars, labels).properties(width=400, height=alt.Step(_LINE))


def path(knob_path: Plain) -> alt.TopLevelMixin:
    """It also has what `production` earned."""
    knob, logged = knob_path["knob"], knob_path["production"]
    rows = [
        {"at": point["at"]} | {key: point["estimate"][key] for key in ("value", "low", "high")}
        for point in knob_path["points"]
    ]
    kind: Any = "log" if all(row["at"] > 0 for row in rows) else "symlog"
    x = alt.X("at:Q", title=knob, scale={"type": kind, "nice": False, "padding": 14})
    ticks = [row["at"] for row in rows][:: 1 + len(rows) // 7]
    base = _chart(rows).encode(x := x.axis(values=ticks, format=".3~g", grid=False))
    y = alt.Y("value:Q", title="Estimate", scale={"zero": False}, axis={"tickCount": 4})
    chosen = _chart([row for row in rows if row["at"] == knob_path["chosen"]]).encode(x, y)
    ring = chosen.mark_point(color=INK, size=190, strokeWidth=1.5, opacity=1)
    return _small(*_curve(base, y), _level("value", logged), ring)


def attention(slots: Sequence[Plain]) -> alt.TopLevelMixin:
    """A page of shelves has a line for each."""
    along = "slot" if not slots or slots[0].get("card") is None else "card"
    x = alt.X(
        f"{along}:Q", title=along.title(), scale={"zero": False, "nice": False, "padding": 12}
    )
    base = _chart(slots).encode(x.axis(tickMinStep=1, format="d", grid=False))
    if along == "card":
        base = base.encode(color=alt.Color("shelf:N", title="Shelf"))
    y = alt.Y("attention:Q", title="Attention", axis={"format": "%", "tickCount": 4})
    return _small(*_curve(base, y))


def weights(histogram: Plain) -> alt.TopLevelMixin:
    bins = zip(histogram["edges"], histogram["requests"], histogram["weight"], strict=True)
    rows = [
        {"from": start, "to": 2 * start, "at": start * 2**0.5, "requests": count, "weight": weight}
        for edge, count, weight in bins
        for start in [max(edge, LEAST_WEIGHT)]
    ]
    # At least this range, so that even weights look even.
    low, high = min([0.25, *(row["from"] for row in rows)]), max([8, *(row["to"] for row in rows)])
    ticks = [(2.0 if high / low <= 64 else 10.0) ** power for power in range(-5, 13)]
    x = alt.X("from:Q", title="Weight", scale={"type": "log", "domain": [low, high], "nice": False})
    y = alt.Y("requests:Q", title="Share", axis={"format": "%", "tickCount": 4})
    return _small(
        _chart(rows)
        .mark_rect(color=ACCENT, opacity=0.45, stroke="white")
        .encode(
            x.axis(values=ticks, format=".3~g", grid=False), y, x2=alt.X2("to:Q"), y2=alt.Y2Datum(0)
        ),
        _chart(rows)
        .mark_line(color=INK, strokeWidth=1.5, point={"color": INK, "size": 16})
        .encode(x=alt.X("at:Q"), y=alt.Y("weight:Q")),
    )


def classes(rows: Sequence[Plain]) -> alt.TopLevelMixin:
    ticks = {"tickCount": 4}
    dots = (
        _chart(rows)
        .mark_circle(color=ACCENT, opacity=0.55)
        .encode(
            alt.X("mean_reward:Q", title="Mean reward", scale={"zero": False}, axis=ticks),
            alt.Y("weight:Q", title="Weight", axis=ticks),
            alt.Size("share:Q", legend=None, scale={"range": [10, 110]}),
            tooltip=_tips("class:N", "typical_items:N"),
        )
    )
    return _small(_level("weight", 1), dots)


def scatter(rows: Sequence[Plain]) -> alt.TopLevelMixin:
    """`rows` are as `ranks` takes them."""
    look: Any = {"scale": {"zero": False, "padding": 16, "nice": False}, "axis": {"tickCount": 4}}
    base = _chart(rows).encode(
        alt.X("offline:Q", title="Offline estimate", **look),
        alt.Y("online:Q", title="Online result", **look),
        tooltip=_tips("label:N", "offline:Q", "online:Q"),
    )
    numbers = base.mark_text(color=INK, dy=-10).encode(text=alt.Text("online_rank:Q"))
    dots = base.mark_circle(color=ACCENT, size=55, opacity=0.85)
    return _small(dots, *[numbers] * (len(rows) <= 20)).properties(width=_LARGE, height=_LARGE)


def ranks(rows: Sequence[Plain]) -> alt.TopLevelMixin:
    """Each row has a `label`, and `offline` and `online` values, ranks and lines."""
    y = alt.Y("offline_line:Q", axis=None).scale(domain=[len(rows) + 0.5, 0.5], nice=False)
    base, gap = _chart(rows), 120
    moved = alt.when(alt.datum.offline_line != alt.datum.online_line)
    layers = [
        base.mark_rule(strokeWidth=1.5, opacity=0.8).encode(
            y,
            x=alt.value(0),
            x2=alt.value(gap),
            y2=alt.Y2("online_line:Q"),
            color=moved.then(alt.value(WARM)).otherwise(alt.value(ACCENT)),
        ),
        _chart([{"text": "Offline", "x": 0}, {"text": "Online", "x": gap}])
        .mark_text(y=-10, color=MUTED)
        .encode(alt.X("x:Q", scale=None, axis=None), text=alt.Text("text:N")),
        base.mark_text(x=-6, align="right", color=INK).encode(y, text=alt.Text("offline_rank:Q")),
        base.mark_text(x=gap + 6, align="left", color=INK, limit=180).encode(
            y=alt.Y("online_line:Q"), text=alt.Text("label:N")
        ),
    ]
    height = min(max(_LARGE, 14 * len(rows)), 14 * _MOST_LABELS)
    chart = alt.layer(*layers[: 4 if len(rows) <= _MOST_LABELS else 2])
    return chart.properties(width=gap, height=height, view={"stroke": None})


def cost(plan: Plain) -> alt.TopLevelMixin:
    """An approach that needs no requests, or too many, has no place on the axis."""
    rows = [
        {
            "name": printable(each["name"]),
            "time": each["requests"] / (plan["traffic"] or 1),
            "cost": each["cost"],
            "chosen": each == plan["recommended"],
        }
        for each in (*plan["approaches"], plan["ab_test"])
        if each["requests"]
    ]
    colour, shape, _ = series("name", [*dict.fromkeys(row["name"] for row in rows)])
    colour = colour.legend(orient="bottom", direction="vertical", labelLimit=240)
    x = alt.X("time:Q", title="Days" if plan["traffic"] else "New requests")
    base = _chart(rows).encode(
        x.scale(type="log", nice=False, padding=16).axis(
            format="~g" if plan["traffic"] else "~s", tickCount=3
        ),
        alt.Y("cost:Q", title="Reward given up", scale={"padding": 12}).axis(
            format="~%", tickCount=5
        ),
    )
    chart = alt.layer(
        base.mark_line(strokeWidth=1.5).encode(colour),
        base.mark_point(filled=True, size=60, opacity=1).encode(colour, shape),
        base.transform_filter("datum.chosen").mark_point(color=INK, size=260, opacity=1),
    )
    return chart.properties(width=230, height=180)


def _curve(base: alt.Chart, y: alt.Y) -> tuple[alt.Chart, alt.Chart]:
    """Intervals, and a line through their estimates."""
    bars = base.mark_rule(color=ACCENT, opacity=0.3, strokeWidth=6)
    line = base.mark_line(color=ACCENT, strokeWidth=1.5, point={"color": ACCENT})
    return bars.encode(y=alt.Y("low:Q"), y2=alt.Y2("high:Q")), line.encode(y)


def _level(field: str, at: float | None) -> alt.Chart:
    rule = _chart([{field: at}]).mark_rule(color=MUTED, strokeDash=[4, 3])
    level: alt.Chart = rule.encode(y=alt.Y(f"{field}:Q"))
    return level


def _chart(rows: Sequence[Plain]) -> alt.Chart:
    return alt.Chart(alt.InlineData(values=list(rows)))


def _tips(*fields: str) -> list[alt.Tooltip]:
    return [alt.Tooltip(field) for field in fields]


def _listed(rows: Sequence[Plain]) -> tuple[alt.Chart, alt.Chart]:
    """A line for each row, and the layer that labels them."""
    base = _chart([{**row, "line": n} for n, row in enumerate(rows)])
    base = base.encode(alt.Y("line:O", axis=None))
    return base, base.mark_text(align="right", x=-8, limit=320, color=INK).encode(
        text=alt.Text("label:N")
    )


def _small(*layers: alt.Chart) -> alt.TopLevelMixin:
    return alt.layer(*layers).properties(width=_WIDTH, height=_HEIGHT)
