"""What an estimate rests on, in plain words."""

import re
from collections.abc import Iterable, Iterator

from slatecast.estimators.assumptions import ADDITIVE, ALONE, CASCADE, CLASSES
from slatecast.estimators.clicks import CLICK_MODEL
from slatecast.estimators.corrected_model import REWARD_MODEL
from slatecast.estimators.registry import ASSUMPTIONS
from slatecast.report.blocks import Bullets, Facts, Plain, Section
from slatecast.report.evaluation.indexed_result import IndexedResult

#: The parts that `auto` names in a method: what each is, and what it assumes.
_PARTS = {
    CLICK_MODEL: "corrects clicks for position bias, and assumes that items changed slots for "
    "reasons unrelated to the user.",
    REWARD_MODEL: "assumes that rarely shown items and slates earn like similar ones.",
    "slot-snips": f"weights each slot on its own, and {ALONE}",
    "conditional-snips": f"weights each slot given those above it, and {ALONE}",
    "prefix-snips": f"weights the slate down to each slot, and {CASCADE}",
    "cascade-dr": f"corrects a reward model slot by slot, and {CASCADE}",
    "lips": CLASSES,
    "first-order": "weights a change to one slot at a time, and assumes that such changes add up.",
    "slot-pi": f"is a normalised pseudoinverse estimator, and {ADDITIVE}",
    "beta-pi": f"is the pseudoinverse estimator with a baseline, and {ADDITIVE}",
    "pairwise": "weights pairs of slots, and assumes that items affect each other only in pairs.",
}


def _assumed_by(spec: str, method: str) -> str:
    """The rest of a sentence whose subject is the estimator."""
    name = re.split(r"[\s(]", spec.strip())[0].lower()
    said = ASSUMPTIONS.get(name, "is not known to this version.")
    return f"{said} It also {ALONE}" if "level=item" in (spec + method).replace(" ", "") else said


def assumed_in(methods: Iterable[str]) -> list[str]:
    """A sentence for each part of `auto`'s methods that assumes something."""
    used = {part.strip() for method in methods for part in method.split("+")}
    return [
        f"{'The ' * part.endswith('model')}{part} {said}"
        for part, said in _PARTS.items()
        if part in used
    ]


def is_row_by_row(result: Plain) -> bool:
    return result["items"] == result["requests"] and not result["options"].get("request")


def in_brief(view: IndexedResult) -> Section:
    inputs, points = view.result["inputs"], []
    if inputs.get("estimated_logger"):
        points.append("Production used nothing beyond the given context and features.")
    elif view.result["options"].get("logger") != "unknown":
        points.append("Production's propensities are right.")
    if view.result["options"].get("position_bias"):
        points.append("The position bias that was given is right.")
    methods = [each["method"] for each in view.ranked(view.metric)]
    if view.estimator == "auto":
        points += assumed_in(methods)
    else:
        points.append(f"{view.estimator} {_assumed_by(view.estimator, methods[0])}")
    points.append("Users and items stay as they were in the log.")
    if not inputs["clustered_by"]:
        points.append("Requests are independent: no user column was used.")
    return Section("assumed", "What the verdict assumes", "", [Bullets(points)])


def in_full(result: Plain) -> Section:
    lead = "An estimate tells which candidate deserves an A/B test. It does not replace the test."
    return Section("assumptions", "What this rests on", lead, [Facts(list(_assumed(result)))])


def _assumed(result: Plain) -> Iterator[tuple[str, str]]:
    inputs, metric = result["inputs"], result["metrics"][0]
    yield from _of_production(result)
    yield (
        "The future is like the log",
        "Users, items and tastes stay as they were. Novelty, habit and other slow effects of "
        "a new recommender are not measured.",
    )
    yield (
        ("Users are independent", f"Requests with the same {user!r} count as one cluster.")
        if (user := inputs["clustered_by"])
        else (
            "Requests are independent",
            "No user column was used. If users return, intervals may be too narrow: name one.",
        )
    )
    if is_row_by_row(result):
        yield "Each row is a request", "If rows form slates, name their request and slot columns."
    if metric["range_source"] == "observed":
        low, high = metric["reward_range"]
        yield (
            "Rewards stay in range",
            f"Unseen values of {metric['name']} lie from {low:g} to {high:g}, as those in the "
            "log do. If they may not, give the reward range.",
        )
    methods: dict[str, list[str]] = {}
    for each in result["estimates"]:
        methods.setdefault(each["estimator"], []).append(each["method"])
    for place, (spec, used) in enumerate(methods.items()):
        said = f"This estimator {_assumed_by(spec, used[-1])}"
        here = (
            f"Here, {part[0].lower()}{part[1:]}"
            for part in assumed_in(m for m in used if m != spec)
        )
        yield f"{spec}{', which decides' * (place == 0)}", " ".join([said, *here])


def _of_production(result: Plain) -> Iterator[tuple[str, str]]:
    if result["options"].get("logger") == "unknown":
        yield (
            "Order changes were unrelated to users",
            "Where one query's items came in different orders, as under two releases, the users "
            "who saw each were alike. Items that were never shown are judged by their features.",
        )
        return
    yield (
        "The propensities are right",
        "Production's chances of showing each item were estimated from the log, and any error "
        "in them passes into every estimate."
        if result["inputs"].get("estimated_logger")
        else "Production showed items with the chances that were given for it, and nothing "
        "outside the log drove both the slate and the reward.",
    )
    yield (
        "Production explored",
        "It sometimes shows whatever a candidate would. The log says nothing of the rest.",
    )
