"""`slatecast position-bias`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import slatecast
from slatecast.cli.command import command
from slatecast.cli.console import announce, paragraph, progress_bar, say
from slatecast.options import PositionBiasOptions

if TYPE_CHECKING:
    from slatecast.workflows.position_bias import PositionBias


@command(PositionBiasOptions)
def position_bias(**given: Any) -> None:
    """Estimate the attention that each slot gets."""
    with progress_bar() as progress:
        found = slatecast.position_bias(progress=progress, **given)
    announce(found, given, lambda: _show(found))


def _show(found: PositionBias) -> None:
    from slatecast.cli.plain import print_table
    from slatecast.report.phrases import ATTENTION, attention_rows, habit_notes, habit_rows

    plain = found.to_dict()
    say(f"{found.requests:,} requests. Intervals are {100 * found.level:g}%.", "")
    print_table(attention_rows(plain["slots"]))
    paragraph(ATTENTION)
    for each in plain["contexts"]:
        say("", f"Where {each['column']} = {each['label']}")
        print_table(attention_rows(each["slots"]))
    say("")
    print_table(habit_rows(plain))
    for text in habit_notes(plain):
        paragraph(text)
    warnings = [each.message for each in found.warnings if each.message != found.summary]
    for text in (*warnings, found.summary):
        paragraph(text, gap=True)
