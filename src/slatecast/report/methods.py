"""What each estimator assumes, in plain words, for a page or a terminal."""

import re
from collections.abc import Iterable

from slatecast.estimators.assumptions import ADDITIVE, ALONE, CASCADE, CLASSES
from slatecast.estimators.clicks import CLICK_MODEL
from slatecast.estimators.corrected_model import REWARD_MODEL
from slatecast.estimators.registry import ASSUMPTIONS

#: The parts that `auto` names in a method.
_PARTS = {
    "slot-snips": ALONE,
    "conditional-snips": ALONE,
    "prefix-snips": CASCADE,
    "cascade-dr": CASCADE,
    "lips": CLASSES,
    "first-order": "assumes that changes to a ranking's slots add up.",
    "slot-pi": ADDITIVE,
    "beta-pi": ADDITIVE,
    "pairwise": "assumes that a slate's items affect each other only in pairs.",
    CLICK_MODEL: "assumes that items changed slots for reasons that had nothing to do with "
    "the user.",
    REWARD_MODEL: "assumes that what the log seldom shows earns like similar items and slates.",
}


def assumed_by(spec: str, method: str) -> str:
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
