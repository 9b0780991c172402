"""The terminal, and rows as a plain table on it."""

from collections.abc import Iterable, Mapping

from rich import box
from rich.console import Console
from rich.table import Table

from slatecast.errors import printable
from slatecast.output import silence
from slatecast.report.numbers import brief

#: Wide, so that a long name stays on its line for the next program.
_PIPED_WIDTH = 200


class _Console(Console):
    def on_broken_pipe(self) -> None:
        silence(self.file)  # as in `say`; Rich would exit with status 1


def terminal() -> Console:
    """It reads no markup, so that users' text stays text."""
    console = _Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    return console


def empty_table() -> Table:
    return Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)


def print_table(rows: Iterable[Mapping[str, object]]) -> None:
    table = empty_table()
    for row in rows:
        if not table.columns:
            for heading, value in row.items():
                table.add_column(
                    heading, overflow="fold", justify="left" if isinstance(value, str) else "right"
                )
        table.add_row(*(printable(brief(value)) for value in row.values()))
    terminal().print(table)
