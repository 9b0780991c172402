"""One slot of a tally, as if it were a log of one-item slates."""

from collections.abc import Sequence

from slatecast.estimators.forms import Estimator
from slatecast.estimators.plan import Question, slot_terms
from slatecast.estimators.rewards import logged
from slatecast.estimators.terms import ITEMS, ONE, SHOWN, by_slot
from slatecast.inference.tally import Sums, Tally


def slot_sums(tally: Tally, chosen: Sequence[tuple[Question, Estimator]], place: int) -> Sums:
    """`place` counts from 0."""
    sums: Sums = {}
    for question, estimator in chosen:
        reward = logged(question.setting.metric)
        sources = [(ONE, SHOWN), (ITEMS, SHOWN), (reward.slate, reward.item)]
        for term, source in sources + [(term, term) for term in slot_terms(estimator)]:
            owner = question.policy if term.personal else None
            sums[owner, term.name] = {"": tally.sums[owner, by_slot(source).name][""][place]}
    return sums
