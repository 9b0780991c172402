"""What each estimator assumes, in plain words, for a page or a terminal."""

import re
from collections.abc import Iterable

_WHOLE = "weights whole slates, and assumes nothing about how their items act together."
_ADDITIVE = "assumes that a slate's mean reward is a sum of one part for each slot."
_CASCADE = "assumes that an item's reward does not depend on the slots below it."
_ALONE = "assumes that an item's reward does not depend on what else is in the slate."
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
    "slot-ips": _ALONE,
    "dm": "assumes that its model of the reward is right, even for slates that were not shown.",
    "dr": "corrects a model of the reward with weights of whole slates, so the model may be wrong.",
    "pi-dr": "assumes that the errors of its reward model are a sum of one part for each slot.",
    "cascade-dr": _CASCADE,
    "lips": _CLASSES,
    "lips-dr": "sorts slates into classes, and assumes that its model errs alike within a class.",
}
#: The parts that `auto` names in a method.
_PARTS = {
    "slot-snips": _ALONE,
    "prefix-snips": _CASCADE,
    "slot-pi": _ADDITIVE,
    "beta-pi": _ADDITIVE,
    "model": "assumes that what the log seldom shows earns like similar items and slates.",
}


def assumed_by(spec: str, method: str) -> str:
    """The rest of a sentence whose subject is the estimator."""
    name = re.split(r"[\s(]", spec.strip())[0].lower()
    said = _ESTIMATORS.get(name, "has assumptions of its own, which the manual gives.")
    return f"{said} It also {_ALONE}" if "level=item" in (spec + method).replace(" ", "") else said


def assumed_in(methods: Iterable[str]) -> list[str]:
    """A sentence for each part of `auto`'s methods that assumes something."""
    used = {part.strip() for method in methods for part in method.split("+")}
    return [f"{part} {said}" for part, said in _PARTS.items() if part in used]
