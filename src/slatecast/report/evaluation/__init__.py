"""The page of an evaluation: the decision, the evidence for it, and what it rests on."""

from collections import Counter
from collections.abc import Iterator, Mapping

from slatecast.report.blocks import Note, Page, Plain
from slatecast.report.evaluation import assumptions, decision, diagnostics, parts
from slatecast.report.evaluation.indexed_result import IndexedResult
from slatecast.report.provenance import settings


def page(result: Plain, truth: Mapping[str, float] | None = None) -> Page:
    """The terminal sets a simulated world's `truth` beside the values."""
    view = IndexedResult(result)
    tone = "worse" if set(view.decision["verdicts"].values()) == {"worse"} else "unclear"
    made = {key: result[key] for key in ("version", "seed")} | result["inputs"] | result["options"]
    lifts, baselines = decision.lifts(view), decision.baselines(view)
    guardrails, segments, slots = decision.guardrails(view), parts.segments(view), parts.slots(view)
    return Page(
        kind="Offline evaluation",
        headline=view.decision["summary"],
        tone=tone if view.decision["winner"] is None else "better",
        tiles=[*_tiles(view)],
        notes=view.notes(None, None),
        sections=[lifts],
        aside=[assumptions.in_brief(view), diagnostics.curve(view)],
        audit=[
            baselines,
            guardrails,
            decision.chances(view),
            decision.differences(view),
            segments,
            slots,
            diagnostics.agreement(view),
            diagnostics.paths(view),
            diagnostics.weights(view),
            diagnostics.exhibits(view),
            assumptions.in_full(result),
            settings(made),
        ],
        printed=[
            *map(Note, _reading(result)),
            *(diagnostics.values(view, estimator, truth or {}) for estimator in view.estimators),
            *(segments, slots, guardrails, lifts, baselines),
            *(note for _, note in view.merged(result["warnings"])),
            *map(Note, _conclusion(result)),
        ],
    )


def _reading(result: Plain) -> Iterator[str]:
    user, count = result["inputs"]["clustered_by"], len(result["inputs"]["log"])
    clusters, files = f", clustered by {user}" * bool(user), f" in {count:,} files" * (count > 2)
    yield f"{result['requests']:,} requests{files}, {result['items']:,} items shown{clusters}."
    # Columns of other names are passed over, and either reading would make intervals too narrow.
    if assumptions.is_row_by_row(result):
        yield "Each row is read as a request. If rows form slates, name --request and --slot."
    if not user:
        yield "Requests are taken as independent. If users return, name --user."


def _conclusion(result: Plain) -> Iterator[str]:
    yield result["decision"]["summary"]
    if test := result["ab_test"]:
        yield (
            f"To confirm it with {test['power']:.0%} power, an A/B test needs about "
            f"{test['requests_per_arm']:,} requests in each arm, or "
            f"{test['requests_per_arm_at_low']:,} if the lift is at the low end of its interval."
        )


def _tiles(view: IndexedResult) -> Iterator[tuple[str, str, str]]:
    result, digits, logged = view.result, view.digits[view.metric], view.logged[view.metric]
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
