"""What each estimator assumes, in plain words, for a page or a terminal."""

import re
from collections.abc import Iterable

from slatecast.estimators.assumptions import ADDITIVE, ALONE, CASCADE, CLASSES
from slatecast.estimators.clicks import CLICK_MODEL
from slatecast.estimators.corrected_model import REWARD_MODEL
from slatecast.estimators.registry import ASSUMPTIONS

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
