"""Rows as a plain table."""

from collections.abc import Iterable, Mapping

from rich import box
from rich.console import Console
from rich.table import Table

from slatecast.errors import printable

_PIPED_WIDTH = 200


def print_table(rows: Iterable[Mapping[str, object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        if not table.columns:
            for heading, value in row.items():
                table.add_column(
                    heading, overflow="fold", justify="left" if isinstance(value, str) else "right"
                )
        table.add_row(*map(_cell, row.values()))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    console.print(table)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.3g}"
    return "" if value is None else printable(str(value))
