"""A tally with all that it takes to merge it, and to conclude from it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

from slatecast.errors import InputError, listed
from slatecast.inference.tally import Tally
from slatecast.workflows.concluding import Read, conclude
from slatecast.workflows.fingerprint import Fingerprint, overlaps
from slatecast.workflows.fitted import Fitted
from slatecast.workflows.result import Result
from slatecast.workflows.tallies.settings import Settings

MOST_LOGS = 10_000


@dataclass(frozen=True)
class Part:
    """One run's log."""

    read: Read
    where: str | None
    fingerprint: Fingerprint


@dataclass(frozen=True)
class Record:
    settings: Settings
    fitted: Fitted
    #: Of `fitted`, as it was first saved.
    models_digest: str
    parts: list[Part]
    tally: Tally
    #: The release that wrote it.
    version: str

    @property
    def fingerprint(self) -> Fingerprint:
        return reduce(add, (part.fingerprint for part in self.parts))

    def is_whole(self) -> bool:
        """Whether it has every model and sum that this release's estimators read."""
        plan = self.settings.plan(self.fitted.models)
        return all(str(learner) in self.fitted.models for learner in plan.learners) and all(
            (policy if term.personal else None, term.name) in self.tally.sums
            for policy, terms in plan.check(self.tally.profile).items()
            for term in terms
        )

    def conclude(self) -> Result:
        settings, fitted = self.settings, self.fitted
        plan = settings.plan(fitted.models)
        plan.check(self.tally.profile)
        plan.fitted = fitted.concluding(plan, self.tally.profile)
        options, conditions = settings.options, dict.fromkeys(part.where for part in self.parts)
        if len(conditions) > 1:
            options = options | {"where": " OR ".join(f"({each})" for each in conditions)}
        reads = [part.read for part in self.parts]
        result = conclude(
            plan, self.tally, reads, options, settings.seed, settings.guardrails, fitted.logger
        )
        said = {"logs_tallied": len(self.parts)}
        if fitted.logger or any(learner.rows for learner in plan.learners):
            said["requests_fitted_to"] = fitted.profile.requests
        return replace(result, inputs=result.inputs | said)


def merged(records: Iterable[tuple[str, Record]]) -> Record:
    """Their sum, which takes the place of the first. Each comes with a name for messages."""
    name, whole = next(records := iter(records))
    parts, seen = [*whole.parts], whole.fingerprint
    names, owners = [name], [0] * len(parts)
    for name, other in records:
        whole.settings.check_same(other.settings, names[0], name)
        _check_alike(whole, other, names[0], name)
        parts += other.parts
        owners += [len(names)] * len(other.parts)
        names.append(name)
        if len(parts) > MOST_LOGS:
            raise InputError(
                f"A tally holds at most {MOST_LOGS:,} logs.\nTally a longer span at a time."
            )
        theirs = other.fingerprint
        if whole.settings.roles.user is None and seen.meets(theirs):
            # Rows without ids are bucketed by their content, so each day would fill the same
            # buckets alike, and more days would never narrow an interval.
            other.tally.shuffle(theirs.digest)
        whole.tally.merge(other.tally)
        seen += theirs
    for inner, outer in overlaps([part.fingerprint for part in parts], owners):
        _refuse_twice(parts[inner], names[owners[inner]], parts[outer], names[owners[outer]])
    return replace(whole, parts=parts)


def _check_alike(whole: Record, other: Record, ours: str, theirs: str) -> None:
    if whole.models_digest != other.models_digest:
        raise InputError(
            f"{ours} and {theirs} rest on models that were fitted apart, so their sums do not add "
            f"up.\nTally the later log again with --models-from {ours}."
        )
    first, second = (min(each.tally.profile.first_slot, 1) for each in (whole, other))
    if first != second:
        raise InputError(
            f"{ours} counts slots from {first}, but {theirs} from {second}.\n"
            "Number them alike in every log."
        )


def _refuse_twice(inner: Part, ours: str, outer: Part, theirs: str) -> None:
    remedy = "Leave one out. `slatecast merge TALLY` gives the result of a tally as it stands."
    if not inner.fingerprint.has_ids:
        remedy += "\nIf they are different logs with the very same rows, give them request ids."
    raise InputError(
        f"The requests of {listed(inner.read.log, 3)}, in {ours}, are already in {theirs}, from "
        f"{listed(outer.read.log, 3)}, and would count twice.\n{remedy}"
    )
