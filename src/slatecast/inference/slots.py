"""One slot or one shelf of a tally, as if it were a log of its own."""

from collections.abc import Iterator, Sequence

from slatecast.estimators.plan import Question, slot_terms
from slatecast.estimators.terms import ONE
from slatecast.inference.tally import Sums, Tally


def slot_sums(tally: Tally, questions: Sequence[Question]) -> Iterator[tuple[int, Sums]]:
    """Each with its number in the log."""
    tallied = {
        (owner, name): tally.sums[owner, term.name][""]
        for question in questions
        for name, term in slot_terms(question, tally.profile).items()
        for owner in [question.policy if term.personal else None]
    }
    first = 0 if tally.profile.grid else tally.profile.first_slot
    for place, requests in enumerate(tallied.get((None, ONE.name), ())):
        if requests.any():
            yield first + place, {key: {"": sums[place]} for key, sums in tallied.items()}
