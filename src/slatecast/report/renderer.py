"""A page as HTML with no script, or as Altair charts."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import TypeVar

import altair as alt
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from slatecast.errors import printable
from slatecast.report import charts, theme
from slatecast.report.blocks import Drawing, Forest, Page, Panels, TableBlock
from slatecast.report.numbers import Number

T = TypeVar("T")

#: These keep the page small enough to mail, whatever the result holds.
_MOST_ROWS, _LONGEST_NAME = 400, 200
#: A list longer than the first shows the second, and folds the rest away.
_LONG, _UNFOLDED = 16, 12


def html(page: Page) -> str:
    return _template().render(page=page)


def altair(page: Page) -> dict[str, alt.TopLevelMixin]:
    return {name: theme.themed(draw()) for name, draw in _drawings(page)}


def _drawings(page: Page) -> Iterator[tuple[str, Drawing]]:
    sections = (*page.sections, *page.aside, *page.audit)
    for block in (block for section in sections for block in section.blocks):
        if isinstance(block, Forest):
            yield block.name, partial(charts.intervals, block)
        elif isinstance(block, Panels):
            yield from ((panel.name, panel.draw) for panel in block.panels)
        elif isinstance(block, TableBlock):
            yield from block.charts.items()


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
        svg=lambda chart: Markup(theme.svg(chart)),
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
