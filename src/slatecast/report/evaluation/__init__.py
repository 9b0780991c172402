"""The page of an evaluation: the decision, the evidence for it, and what it rests on."""

from collections import Counter

from slatecast.report.blocks import Page, Plain
from slatecast.report.evaluation import decision, diagnostics, parts
from slatecast.report.evaluation.assumptions import assumptions
from slatecast.report.evaluation.view import IndexedResult
from slatecast.report.provenance import provenance


def page(result: Plain) -> Page:
    view = IndexedResult(result)
    verdicts = Counter(view.decision["verdicts"].values())
    digits, logged = view.digits(view.metric), view.logged[view.metric]
    sections = [
        decision.lifts(view),
        decision.baselines(view),
        decision.chances(view),
        decision.differences(view),
        decision.guardrails(view),
        parts.segments(view),
        parts.slots(view),
        diagnostics.curve(view),
        diagnostics.agreement(view),
        diagnostics.paths(view),
        diagnostics.weights(view),
        diagnostics.exhibits(view),
        assumptions(result),
        provenance(
            {key: result[key] for key in ("version", "seed")} | result["inputs"] | result["options"]
        ),
    ]
    tone = "worse" if set(verdicts) == {"worse"} else "unclear"
    return Page(
        kind="Offline evaluation",
        headline=view.decision["summary"],
        tone=tone if view.decision["winner"] is None else "better",
        tiles=[
            (
                f"Production's {view.metric} per {view.per}",
                digits.number(logged["value"]),
                digits.span(logged["low"], logged["high"]),
            ),
            (
                "Candidates",
                f"{len(view.ranking):,}",
                ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()),
            ),
            ("Requests logged", f"{result['requests']:,}", f"{result['items']:,} items shown"),
        ],
        notes=view.warnings[None, None],
        sections=[section for section in sections if section.blocks],
    )
