"""A tally with all that it takes to merge it, and to conclude from it.

Its fields, and theirs, are the file's schema: docs/formats.md. A new one needs a default.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from slatecast.errors import InputError, listed
from slatecast.estimators.forms import Estimator
from slatecast.estimators.plan import Plan, Question
from slatecast.inference.tally import Tally
from slatecast.models.learner import KeptModel
from slatecast.version import __version__
from slatecast.workflows.fingerprint import Fingerprint
from slatecast.workflows.result import Result
from slatecast.workflows.summary.caveats import Read
from slatecast.workflows.summary.conclusion import conclude
from slatecast.workflows.tallies.settings import Settings

MOST_LOGS = 10_000


@dataclass(frozen=True)
class TalliedLog:
    read: Read
    where: str | None
    fingerprint: Fingerprint
    #: How many of the files that were read are the log itself.
    files: int = 1


@dataclass(frozen=True)
class Record:
    #: The release that wrote it.
    version: str
    settings: Settings
    #: By the learner's name.
    models: dict[str, KeptModel]
    #: A hash of the models that its line of tallies began with, or "" if there were none.
    lineage: str
    parts: list[TalliedLog]
    tally: Tally

    def conclude(self) -> Result:
        settings, plan = self.settings, self._plan()
        options, conditions = settings.options, dict.fromkeys(part.where for part in self.parts)
        options = options | {"sequential": options.get("sequential") or len(self.parts) > 1}
        if len(conditions) > 1:
            options["where"] = " OR ".join(f"({each})" for each in conditions)
        reads, logger = [part.read for part in self.parts], None
        if kept := self.models.get("estimated logger"):
            logger = kept.model.data["quality"]
        result = conclude(
            plan, self.tally, reads, options, options["seed"], settings.guardrails, logger
        )
        said = {"logs_tallied": len(self.parts)}
        if self.models:
            said["requests_fitted_to"] = max(m.profile.requests for m in self.models.values())
        return replace(result, inputs=result.inputs | said)

    def _plan(self) -> Plan:
        """Without the estimators whose sums some log lacks, as an earlier release tallied it."""
        whole, profile = self.settings.plan(self.models), self.tally.profile
        whole.check(profile)
        questions = [*map(self._summed, whole.questions)]
        if lacking := [each.spec for each in questions if not each.choice.options]:
            raise InputError(
                f"The tally, from Slatecast {self.version}, lacks sums that {lacking[0]} reads in "
                f"{__version__}.\nUse that release, or tally the logs again."
            )
        baselines = [q for q in map(self._summed, whole.baseline_questions) if q.choice.options]
        plan = replace(whole, questions=questions, baseline_questions=baselines)
        plan.fitted |= dict.fromkeys(whole.learners)
        for learner in plan.learners:
            if (kept := self.models.get(str(learner))) and (form := learner.form):
                read = form.read if form.reads(kept.model) else learner.remnant
                plan.fitted[learner] = learner.concluding(read(kept.model), kept.profile, profile)
        return plan

    def _summed(self, question: Question) -> Question:
        def is_summed(option: Estimator) -> bool:
            keys = ((question.policy if t.personal else None, t.name) for t in option.all_terms)
            return all(key in self.tally.sums for key in keys)

        options = tuple(filter(is_summed, question.allowed(self.tally.profile)))
        return replace(question, choice=replace(question.choice, options=options))


def merged(records: Iterable[tuple[str, Record]]) -> Record:
    """Their sum, which takes the place of the first. Each comes with a name for messages."""
    first, whole = next(records := iter(records))
    parts, models = [(first, part) for part in whole.parts], dict(whole.models)
    forms = {str(each): each.form for each in whole.settings.plan(whole.models).learners}
    if "estimated logger" in models:
        from slatecast.models.estimated_logger import FORM

        forms["estimated logger"] = FORM
    for name, other in records:
        whole.settings.check_same(other.settings, first, name)
        _check_alike(whole, other, first, name)
        if len(parts) + len(other.parts) > MOST_LOGS:
            raise InputError(
                f"A tally holds at most {MOST_LOGS:,} logs.\nTally a longer span at a time."
            )
        alike = [_compare(name, part, parts) for part in other.parts]
        if whole.settings.roles.user is None and any(alike):
            # Rows without ids are bucketed by their content, so each day would fill the same
            # buckets alike, and more days would never narrow an interval.
            other.tally.shuffle(other.parts[0].fingerprint.digest)
        _add(whole.tally, other.tally)
        parts += [(name, part) for part in other.parts]
        # A model that was fitted anew takes the place of one whose form is gone.
        for key, kept in other.models.items():
            form = forms.get(key)
            if key not in models or (form and not form.reads(models[key].model)):
                models[key] = kept
        settings = replace(
            whole.settings.with_options(guardrails=other.settings.options["guardrails"]),
            baselines=whole.settings.baselines or other.settings.baselines,
            context=(whole if whole.models else other).settings.context,
            features=(whole if whole.models else other).settings.features,
        )
        whole = replace(whole, settings=settings, lineage=whole.lineage or other.lineage)
    return replace(whole, models=models, parts=[part for _, part in parts])


def _add(ours: Tally, theirs: Tally) -> None:
    """A sum that one of them lacks would pass for a sum over both, and is dropped."""
    partial = ours.sums.keys() ^ theirs.sums.keys()
    ours.merge(theirs)
    for sums in (ours.sums, *(each for by in ours.segments.values() for each in by.values())):
        for key in partial:
            sums.pop(key, None)


def _check_alike(whole: Record, other: Record, ours: str, theirs: str) -> None:
    if whole.lineage and other.lineage and whole.lineage != other.lineage:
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


def _compare(name: str, new: TalliedLog, earlier: list[tuple[str, TalliedLog]]) -> bool:
    """Raises if it overlaps an earlier log. Returns whether any has requests just like its own."""
    ours, is_alike = new.fingerprint, False
    hashes = set(ours.hashes.tolist())
    for owner, old in earlier:
        if hashes.isdisjoint(old.fingerprint.hashes.tolist()):
            continue
        is_alike = is_alike or bool(np.isin(ours.rewarded, old.fingerprint.rewarded).any())
        if share := ours.overlap(old.fingerprint):
            remedy = (
                "Give a log of only the new requests, or leave one out. "
                "`slatecast merge TALLY` gives the result of a tally as it stands."
            )
            if not ours.has_ids:
                remedy += "\nIf they are different logs with the same rows, give them request ids."
            raise InputError(
                f"Requests of {listed(new.read.log, 3)}, in {name}, are already in {owner}, from "
                f"{listed(old.read.log, 3)}, and would count twice: about {min(share, 1):.0%} of "
                f"the smaller log.\n{remedy}"
            )
    return is_alike
