"""The page of `plan`."""

from functools import partial

import altair as alt

from slatecast.errors import printable
from slatecast.report import approaches
from slatecast.report.blocks import (
    ChartPanel,
    Facts,
    Note,
    Page,
    Panels,
    Plain,
    Section,
    TableBlock,
)
from slatecast.report.provenance import provenance
from slatecast.report.theme import INK, series


def page(plan: Plain) -> Page:
    chosen, steps = plan["recommended"], approaches.steps(plan)
    caption = (
        "Each line is one way of exploring, at several rates. The ring marks the recommendation."
    )
    chart = ChartPanel("cost", "", "", partial(cost_against_time, plan))
    table = TableBlock(approaches.rows(plan), note=approaches.note(plan))
    recorded = "version", "inputs", "lift", "budget", "traffic", "level"
    return Page(
        kind="Exploration plan",
        headline=plan["summary"],
        tone="unclear" if chosen == plan["ab_test"] else "better",
        tiles=[
            ("Reward given up", f"{chosen['cost']:z.1%}", "while it runs"),
            ("New requests", f"{chosen['requests']:,}", f"{plan['requests']:,} are logged"),
            ("An A/B test would need", f"{plan['ab_test']['requests']:,}", "requests in all"),
        ],
        notes=[
            Note(approaches.today(plan)),
            *(Note(each["message"], each["code"]) for each in plan["warnings"]),
        ],
        sections=[
            *([Section("steps", "What to do", "", [Facts(steps, is_code=True)])] if steps else []),
            Section("approaches", "Approaches", approaches.lead(plan), [table]),
        ],
        aside=[Section("cost", "Cost against time", caption, [Panels([chart])])],
        audit=[provenance({key: plan[key] for key in recorded})],
    )


def cost_against_time(plan: Plain) -> alt.TopLevelMixin:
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
    base = alt.Chart(alt.InlineData(values=rows)).encode(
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
