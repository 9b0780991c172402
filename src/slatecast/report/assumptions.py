"""What an estimate rests on, in plain words, and what is needed to repeat it."""

import re
from collections.abc import Iterator, Mapping, Sequence

from slatecast.report.blocks import Facts, Plain, Section

_WHOLE = "weights whole slates, and assumes nothing about how their items act together."
_ADDITIVE = "assumes that a slate's mean reward is a sum of one part for each slot."
_CASCADE = "assumes that an item's reward does not depend on the slots below it."
_CLASSES = "sorts slates into classes, and assumes that the slates of a class earn alike."
_ESTIMATORS = {
    "auto": "chooses from the log how far to trust a model of the reward and how far to correct "
    "it with weights. It accepts some bias where that removes more noise.",
    "ips": _WHOLE,
    "snips": _WHOLE,
    "beta-ips": _WHOLE,
    "cis": "caps large weights, and assumes that little weight lies above the cap. It errs low.",
    "ncis": "caps large weights, and assumes that what is capped earns like the rest.",
    "mips": "assumes that only the first slots matter.",
    "rips": _CASCADE,
    "pi": _ADDITIVE,
    "pi-cv": _ADDITIVE,
    "slot-ips": "assumes that an item's reward does not depend on what else is in the slate.",
    "dm": "assumes that its model of the reward is right, even for slates that were not shown.",
    "dr": "corrects a model of the reward with weights of whole slates, so the model may be wrong.",
    "pi-dr": "assumes that the errors of its reward model are a sum of one part for each slot.",
    "cascade-dr": _CASCADE,
    "lips": _CLASSES,
    "lips-dr": "sorts slates into classes, and assumes that its model errs alike within a class.",
}
_MOST_LISTED = 100


def assumptions(result: Plain) -> Section:
    lead = "An estimate tells which candidate deserves an A/B test. It does not replace the test."
    return Section("assumptions", "What this rests on", lead, [Facts(list(_assumed(result)))])


def _assumed(result: Plain) -> Iterator[tuple[str, str]]:
    inputs, metric = result["inputs"], result["metrics"][0]
    yield (
        "The probabilities are right",
        "Production's chances of showing each item were estimated from the log, and any error "
        "in them passes into every estimate."
        if inputs.get("estimated_logger")
        else "Production showed items with the chances that were given for it, and nothing "
        "outside the log drove both the slate and the reward.",
    )
    yield (
        "Production explored",
        "It sometimes shows whatever a candidate would. The log says nothing of the rest.",
    )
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
            "No user column was used. If users return, intervals may be too narrow: add --user.",
        )
    )
    if metric["range_source"] == "observed":
        low, high = metric["reward_range"]
        yield (
            "Rewards stay in range",
            f"Unseen values of {metric['name']} lie from {low:g} to {high:g}, as those in the "
            "log do. If they may not, give --reward-range.",
        )
    methods = {each["estimator"]: each["method"] for each in result["estimates"]}
    for place, (spec, method) in enumerate(methods.items()):
        name = re.split(r"[\s(]", spec.strip())[0].lower()
        said = _ESTIMATORS.get(name, "has assumptions of its own, which the manual gives.")
        if "level=item" in (spec + method).replace(" ", ""):
            said += f" It also {_ESTIMATORS['slot-ips']}"
        yield f"{spec}{', which decides' * (place == 0)}", f"This estimator {said}"


def provenance(settings: Plain) -> Section:
    given = [(name, text) for name, value in settings.items() if (text := _written(value))]
    lead = "Options that were left empty are not shown. The page holds no row of the log."
    return Section("repeat", "To repeat it", lead, [Facts(given, is_code=True)])


def _written(value: object) -> str:
    if isinstance(value, Mapping):
        value = [f"{name} = {each}" for name, each in value.items()]
    if isinstance(value, Sequence) and not isinstance(value, str):
        more = f"; and {len(value) - _MOST_LISTED:,} more" if len(value) > _MOST_LISTED else ""
        return "; ".join(map(str, value[:_MOST_LISTED])) + more
    return "" if value is None or value is False else str(value)
