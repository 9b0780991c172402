"""`slatecast plan`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import slatecast
from slatecast.cli.command import command
from slatecast.cli.console import announce, paragraph, progress_bar, say
from slatecast.options import PlanOptions

if TYPE_CHECKING:
    from slatecast.workflows.plan import ExplorationPlan


@command(PlanOptions)
def plan(**given: Any) -> None:
    """Compare ways of exploring by their cost and duration."""
    with progress_bar() as progress:
        found = slatecast.plan(progress=progress, **given)
    announce(found, given, lambda: _show(found))


def _show(found: ExplorationPlan) -> None:
    from slatecast.cli.plain import print_table
    from slatecast.report import approaches

    plain = found.to_dict()
    paragraph(approaches.lead(plain))
    say("")
    print_table(approaches.rows(plain))
    paragraph(approaches.note(plain))
    for text in (
        *(each.message for each in found.warnings),
        approaches.today(plain),
        found.summary,
    ):
        paragraph(text, gap=True)
    if steps := approaches.steps(plain):
        say("", *(f"{step}: {code}" for step, code in steps))
