"""The page of an evaluation: the decision, the evidence for it, and what it rests on."""

from collections import Counter
from collections.abc import Iterator

from slatecast.report.blocks import Page, Plain
from slatecast.report.evaluation import decision, diagnostics, parts
from slatecast.report.evaluation.assumptions import assumptions
from slatecast.report.evaluation.view import IndexedResult
from slatecast.report.provenance import provenance


def page(result: Plain) -> Page:
    view = IndexedResult(result)
    tone = "worse" if set(view.decision["verdicts"].values()) == {"worse"} else "unclear"
    settings = {key: result[key] for key in ("version", "seed")} | result["inputs"]
    return Page(
        kind="Offline evaluation",
        headline=view.decision["summary"],
        tone=tone if view.decision["winner"] is None else "better",
        tiles=[*_tiles(view)],
        notes=view.warnings[None, None],
        sections=[decision.lifts(view)],
        aside=[decision.assumed(view), diagnostics.curve(view)],
        audit=[
            decision.baselines(view),
            decision.guardrails(view),
            decision.chances(view),
            decision.differences(view),
            parts.segments(view),
            parts.slots(view),
            diagnostics.agreement(view),
            diagnostics.paths(view),
            diagnostics.weights(view),
            diagnostics.exhibits(view),
            assumptions(result),
            provenance(settings | result["options"]),
        ],
    )


def _tiles(view: IndexedResult) -> Iterator[tuple[str, str, str]]:
    result, digits, logged = view.result, view.digits(view.metric), view.logged[view.metric]
    yield (
        f"Production's {view.metric} per {view.per}",
        digits.number(logged["value"]),
        digits.span(logged["low"], logged["high"]),
    )
    yield "Requests logged", f"{result['requests']:,}", f"{result['items']:,} items shown"
    if lead := next((b for b in result["baseline"] if b["policy"] == view.leaders[0]), None):
        yield (
            f"Lead of {lead['policy']} over its baseline",
            digits.number(lead["value"], "+"),
            f"{digits.span(lead['low'], lead['high'], '+')}, over {lead['baseline']}",
        )
    if test := result["ab_test"]:
        yield (
            f"An A/B test with {test['power']:.0%} power needs",
            f"{test['requests_per_arm']:,} requests in each arm",
            f"{test['requests_per_arm_at_low']:,} if the lift is at its low end",
        )
    else:
        verdicts = Counter(view.decision["verdicts"].values()).items()
        yield "Candidates", f"{len(view.ranking):,}", ", ".join(f"{n} {v}" for v, n in verdicts)
