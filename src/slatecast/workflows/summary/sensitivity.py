"""How strong a signal that an estimated logger lacks must be to overturn a verdict.

The model is a confounding function (Robins, 1999). Given the context, a slate earns at most Λ times
as much, and at least 1/Λ, where production chose it as where it did not. A candidate's value is
then within a factor of Λ of what is estimated, whatever the estimator. Production's is known.
"""

from collections.abc import Iterator, Sequence

from slatecast.inference.evidence import CandidateEvidence
from slatecast.workflows.result import Caveat, Sensitivity


def sensitivities(ranking: Sequence[CandidateEvidence], quantile: float) -> Iterator[Sensitivity]:
    for each in ranking:
        if (verdict := each.against_production(quantile)) in ("better", "worse"):
            answer = each.answer
            logged, ends = answer.value.value - answer.lift.value, answer.lift.interval(quantile)
            shift = min(ends, key=abs)
            less, more = sorted((logged, logged + shift))
            factor = more / less if answer.scale.low >= 0 and less > 0 else None
            yield Sensitivity(each.policy, verdict, abs(shift), factor)


def caveat(found: Sensitivity) -> Caveat:
    size = f"{found.shift:.3g}" if found.factor is None else f"{found.factor - 1:.1%}"
    where = ["where production chose them", "elsewhere"]
    first, second = where if found.verdict == "better" else reversed(where)
    message = (
        f"To overturn the verdict {found.verdict!r}, an unlogged signal would have to make this "
        f"policy's slates earn at least {size} more {first} than {second}."
    )
    return Caveat("unlogged-signal", found.policy, None, message)
