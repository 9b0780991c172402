"""A page as tables and paragraphs, in 80 columns."""

import textwrap
from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from slatecast.errors import printable
from slatecast.output import silence
from slatecast.report.blocks import Bullets, Facts, Forest, Note, Page, Section, TableBlock

#: Piped tables are wide, so that a long name stays on its line for the next program.
_PROSE_WIDTH, _PIPED_WIDTH = 80, 200
_COLOURS = {"better": "green", "worse": "red", "unclear": "yellow", "unsupported": "dim"}
_COLOURS |= {"holds": "green", "broken": "red", "moved up": "yellow", "moved down": "yellow"}
_STATES = "Verdict", "Guardrail"


class Terminal(Console):
    """It reads no markup, so that users' text stays text."""

    def __init__(self) -> None:
        super().__init__(markup=False, emoji=False, highlight=False)
        if not self.is_terminal:
            self.width = _PIPED_WIDTH

    def on_broken_pipe(self) -> None:
        silence(self.file)  # the job goes on, where Rich would exit with status 1

    def page(self, page: Page) -> None:
        for number, part in enumerate(page.printed):
            if isinstance(part, Section):
                self._section(part)
            elif part.code:
                self.line()
                self._prose(f"Warning{part.about} [{part.code}]: {part.text}", "yellow")
            elif part.text == page.headline:
                self.line()
                self._prose(part.text, "bold")
            else:
                self.line(number > 0 and not _is_advice(page.printed[number - 1]))
                self._prose(part.text)

    def table(self, rows: Sequence[Mapping[str, object]], words: Sequence[str]) -> None:
        """Where room is short, `words` fold, and an interval stays on its line."""
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        cells = [{name: printable(str(row.get(name, ""))) for name in rows[0]} for row in rows]
        for name in rows[0]:
            is_whole = name not in words and any(" " in row[name] for row in cells)
            table.add_column(
                printable(name),
                justify="left" if name in words or name in _STATES else "right",
                overflow="fold",
                no_wrap=is_whole or name in _STATES,
            )
        for row in cells:
            colours = {name: _COLOURS[row[name]] for name in _STATES if name in row}
            table.add_row(*(Text(cell, colours.get(name, "")) for name, cell in row.items()))
        self.print(table)

    def _section(self, section: Section) -> None:
        notes: list[str] = []
        for block in section.blocks:
            if isinstance(block, Bullets):
                notes += block.points
                continue
            self.line()
            self._prose(getattr(block, "title", "") or section.title, "bold")
            if isinstance(block, Forest):
                self.table([row.cells for row in block.rows], ("Policy", "Baseline", "Segment"))
                notes += [f"{block.measure}.", block.legend]
            elif isinstance(block, TableBlock):
                self.table(block.rows, [next(iter(block.rows[0])), *block.words])
                notes += [block.note]
            elif isinstance(block, Facts):
                for term, code in block.facts:  # code to copy stays on its line
                    self.print(printable(f"{term}: {code}"), soft_wrap=True)
        if section.blocks:
            self._prose(" ".join(filter(None, dict.fromkeys([*notes, section.lead]))), "dim")

    def _prose(self, text: str, style: str | None = None) -> None:
        """A flag or a path is never broken."""
        width = min(self.width, _PROSE_WIDTH)
        lines = textwrap.wrap(
            printable(text), width, break_long_words=False, break_on_hyphens=False
        )
        for line in lines:
            self.print(line, style=style, soft_wrap=True)


def _is_advice(part: Section | Note) -> bool:
    return isinstance(part, Note) and not part.code
