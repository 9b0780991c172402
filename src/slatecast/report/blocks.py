"""What a page is made of, for a browser or a terminal. Its text is escaped when it is drawn."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median_low
from typing import Any

from slatecast.report.wording import Number

#: Part of a result file, as `json` reads it.
Plain = Mapping[str, Any]
#: An axis reaches at most so many times a middling interval, or the largest estimate.
_FAR = 4


@dataclass(frozen=True)
class Note:
    text: str
    #: A warning's code. Without one, the note is advice.
    code: str = ""
    #: Whom it concerns, where its place does not show that.
    about: str = ""


@dataclass(frozen=True)
class Row:
    label: str
    value: Number
    #: None where the interval is open.
    low: Number
    high: Number
    #: The value and the interval, in words.
    figure: str = ""
    span: str = ""
    detail: str = ""
    #: A verdict, or a guardrail's state.
    state: str = ""
    group: str = ""
    notes: Sequence[Note] = ()
    is_winner: bool = False
    #: The row in a terminal, by heading.
    cells: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Forest:
    """Intervals on one axis. On the page they are rows of text, so that names wrap."""

    name: str
    #: What the axis measures.
    measure: str
    rows: Sequence[Row]
    #: What the line stands for, and where it is.
    reference: str = "production"
    at: float = 0.0
    title: str = ""
    #: What holds for several rows.
    notes: Sequence[Note] = ()
    #: What the headings of the rows' cells mean.
    legend: str = ""

    @property
    def domain(self) -> tuple[float, float]:
        """An unsupported row or a far end may run off the axis, so as not to crush the others."""
        rows = [row for row in self.rows if row.state != "unsupported"] or self.rows
        ends = [self.at, *(x for r in rows for x in (r.value, r.low, r.high) if x is not None)]
        spans = [r.high - r.low for r in rows if r.low is not None and r.high is not None]
        values = [abs(r.value - self.at) for r in rows if r.value is not None]
        far = _FAR * max([median_low(spans), *values]) if spans else 0
        far = min(far or math.inf, 1e300)
        low, high = max(min(ends), self.at - far, -1e300), min(max(ends), self.at + far, 1e300)
        margin = 0.07 * ((high - low if high - low > 1e-300 else 0) or abs(high) or 1.0)
        return low - margin, high + margin

    @property
    def ticks(self) -> list[float]:
        low, high = self.domain
        unit = 10.0 ** math.floor(math.log10((high - low) / 5))
        step = next(unit * k for k in (1, 2, 5, 10) if unit * k * 5.01 >= high - low)
        return [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]


@dataclass(frozen=True)
class BarCell:
    """A cell with a bar behind its text."""

    text: str
    length: float


@dataclass(frozen=True)
class ChartPanel:
    #: Up to any slash, it names the function of `charts` that draws `data`.
    name: str
    data: Any
    title: str = ""
    caption: str = ""


@dataclass(frozen=True)
class TableBlock:
    #: Each maps headings to cells. The first cell names the row.
    rows: Sequence[Mapping[str, str | BarCell]]
    title: str = ""
    #: Columns of words, which are set left and may wrap.
    words: Sequence[str] = ()
    note: str = ""
    #: The same as a chart, for the library.
    chart: ChartPanel | None = None


@dataclass(frozen=True)
class Panels:
    """Small charts, each narrow enough for a phone."""

    panels: Sequence[ChartPanel]
    #: How many the page draws, as each takes time. The library gives them all.
    most: int = 6


@dataclass(frozen=True)
class Facts:
    """Pairs of a term and what is to be said of it."""

    facts: Sequence[tuple[str, str]]
    is_code: bool = False


@dataclass(frozen=True)
class Bullets:
    points: Sequence[str]


Block = Forest | TableBlock | Panels | Facts | Bullets


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    lead: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    kind: str
    headline: str
    #: "better", "worse" or "unclear".
    tone: str
    #: A label, a figure and its detail.
    tiles: Sequence[tuple[str, str, str]]
    notes: Sequence[Note]
    #: What a terminal shows, in order.
    printed: Sequence[Section | Note]
    #: The first screen: these, with the next beside them.
    sections: Sequence[Section]
    aside: Sequence[Section] = ()
    #: What an analyst checks, below it.
    audit: Sequence[Section] = ()
