"""The estimates for each segment and each slot of a log."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from slatecast.errors import listed
from slatecast.estimators.plan import Plan
from slatecast.inference.diagnostics import collapsed
from slatecast.inference.estimates import Answer, answer, production
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.scale import scales_of
from slatecast.inference.slots import slot_sums
from slatecast.inference.tally import Tally
from slatecast.workflows.result import Caveat, Segment, Slot
from slatecast.workflows.summary.measures import Measures, choices
from slatecast.workflows.summary.rows import estimate, interval

_MOST_NAMED = 20
_PLURALS = {"segment": "segments", "slot": "slots", "shelf": "shelves"}


def breakdown(
    plan: Plan, tally: Tally, chosen: Sequence[Answer], level: float, per: str
) -> tuple[list[Segment], list[Slot], list[Caveat]]:
    """`chosen` has the first estimator's answers on the whole log, for every metric."""
    segments = list(_segments(plan, tally, chosen, level, per))
    slots = list(_slots(plan, tally, level))
    parts = {
        "segment": [(f"{each.column} = {each.label}", failed) for each, failed in segments],
        "shelf" if tally.profile.grid else "slot": [
            (str(each.slot), failed) for each, failed in slots
        ],
    }
    caveats = list(_collapses(chosen[: len(plan.policies)], parts))
    return [each for each, _ in segments], [each for each, _ in slots], caveats


def _segments(
    plan: Plan, tally: Tally, chosen: Sequence[Answer], level: float, per: str
) -> Iterator[tuple[Segment, set[str]]]:
    """By the methods chosen on the whole log, so that segments can be compared with it."""
    for column, labels in tally.segments.items():
        for label in sorted(labels):
            part = Jackknife(tally, tally.segment(column, label))
            measures, quantile = Measures(plan, part, per), part.quantile(level)
            logged = {m.name: interval(figure, quantile) for m, figure in measures.logged.items()}
            answers = measures.answers(each for whole in chosen for each in choices(whole))
            estimates = [estimate(each, quantile) for each in answers]
            yield Segment(column, label, part.requests, logged, estimates), _failed(answers, part)


def _slots(plan: Plan, tally: Tally, level: float) -> Iterator[tuple[Slot, set[str]]]:
    chosen = [(q, q.for_slots(tally.profile)) for q in plan.slot_questions]
    for number, sums in slot_sums(tally, plan.slot_questions):
        part, metric = Jackknife(tally, sums), chosen[0][0].setting.metric
        scale, quantile = scales_of(plan, part, per_item=False)[metric], part.quantile(level)
        answers = [answer(*each, part, scale) for each in chosen]
        estimates = [estimate(each, quantile) for each in answers]
        logged = interval(production(metric, part, scale), quantile)
        slot = Slot(number, part.requests, logged, estimates)
        yield slot, _failed(answers, part)


def _failed(answers: Iterable[Answer], part: Jackknife) -> set[str]:
    return {each.policy for each in answers if collapsed(each, part.requests)}


def _collapses(
    deciding: Sequence[Answer], parts: Mapping[str, Sequence[tuple[str, set[str]]]]
) -> Iterator[Caveat]:
    """`parts` has each segment's and slot's name, and the policies that collapse in it."""
    for kind, named in parts.items():
        for each in deciding:
            if names := [name for name, failed in named if each.policy in failed]:
                message = (
                    f"The weights cannot judge this policy in {len(names)} of {len(named)} "
                    f"{_PLURALS[kind]}: {listed(names, _MOST_NAMED)}. "
                    "Do not act on its figures there."
                )
                yield Caveat(f"collapsed-{kind}", each.policy, each.question.spec, message)
