"""A page as HTML with no script, or as Altair charts."""

from collections.abc import Sequence
from functools import cache
from typing import TypeVar

import altair as alt
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from slatecast.errors import printable
from slatecast.report import charts, theme
from slatecast.report.blocks import ChartPanel, Forest, Page, Panels, TableBlock
from slatecast.report.wording import Number

T = TypeVar("T")

#: These keep the page small enough to mail, whatever the result holds.
_MOST_ROWS, _LONGEST_NAME = 400, 200
#: A list longer than the first shows the second, and folds the rest away.
_LONG, _UNFOLDED = 16, 12


def html(page: Page) -> str:
    return _template().render(page=page)


def altair(page: Page) -> dict[str, alt.TopLevelMixin]:
    drawn = {}
    sections = (*page.sections, *page.aside, *page.audit)
    for block in (block for section in sections for block in section.blocks):
        if isinstance(block, Forest):
            drawn[block.name] = charts.intervals(block)
        elif isinstance(block, Panels):
            drawn |= {panel.name: _drawn(panel) for panel in block.panels}
        elif isinstance(block, TableBlock) and block.chart:
            drawn[block.chart.name] = _drawn(block.chart)
    return {name: theme.themed(chart) for name, chart in drawn.items()}


def _drawn(panel: ChartPanel) -> alt.TopLevelMixin:
    chart: alt.TopLevelMixin = getattr(charts, panel.name.partition("/")[0])(panel.data)
    return chart


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("slatecast.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Control characters are spelt out, so that a name cannot reorder the text around it.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(most_rows=_MOST_ROWS)
    environment.filters.update(
        svg=lambda panel: Markup(theme.svg(_drawn(panel))),
        kind=lambda block: type(block).__name__,
        name=lambda text: text if len(text) <= _LONGEST_NAME else f"{text[:_LONGEST_NAME]}…",
        folded=_folded,
        place=_place,
    )
    return environment.get_template("page.html")


def _folded(rows: Sequence[T]) -> tuple[Sequence[T], Sequence[T]]:
    """The rows that show at once, and the rest. A group is kept whole where that is short."""
    groups = [getattr(row, "group", None) for row in rows]
    cut = len(rows) if len(rows) <= _LONG else _UNFOLDED
    starts = (n for n in range(cut, min(len(rows), _LONG + 1)) if groups[n] != groups[n - 1])
    cut = next(starts, cut)
    return rows[:cut], rows[cut:]


def _place(value: Number, domain: tuple[float, float], otherwise: float = 0) -> float:
    """Where a value lies along an axis, from 0 to 100."""
    if value is None:
        return otherwise
    return round(min(max(100 * (value - domain[0]) / (domain[1] - domain[0]), 0), 100), 1)
