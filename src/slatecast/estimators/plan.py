"""Everything that one pass over a log is to estimate."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from slatecast.data.batch import Batch
from slatecast.data.fields import Field
from slatecast.data.inputs import Inputs
from slatecast.data.profile import Profile
from slatecast.data.roles import Metric
from slatecast.errors import InputError
from slatecast.estimators import reuse
from slatecast.estimators.forms import Choice, Estimator
from slatecast.estimators.ips import for_one_slot
from slatecast.estimators.needs import Need, Setting
from slatecast.estimators.registry import build
from slatecast.estimators.rewards import logged
from slatecast.estimators.terms import HAS_SHELF, ITEMS, ONE, SHOWN, Term, View, by_shelf, by_slot
from slatecast.estimators.weights import BEYOND
from slatecast.models.learner import KeptModel, Learner
from slatecast.policies.baselines import Baseline
from slatecast.policies.policy import UNKNOWN_LOGGER, Gives, Policy
from slatecast.specs import Spec

_ALTERNATIVES = ("snips", "ips", "pi", "rips", "slot-ips", "ncis(level=item)")
_MEANINGS = """Say which with --propensities:
  independent  each slot is drawn separately
  conditional  each is conditional on the slots above
  prefix       the chance of the slate down to this slot
  joint        the whole slate's chance, repeated on its rows
  marginal     the chance of this item in this slot"""


@dataclass(frozen=True)
class Question:
    """One estimator, for one policy and one metric."""

    policy: str
    spec: str
    setting: Setting
    choice: Choice

    def allowed(self, profile: Profile) -> list[Estimator]:
        """The options that a log of this profile allows. If there are none, raises why."""
        options = self.choice.options
        allowed = [o for o in options if not self.setting.refusal(o.needs, profile)]
        return allowed or self._refuse(profile)

    def for_slots(self, profile: Profile) -> Estimator:
        """The one option of a question about each slot. If the log rules it out, raises why."""
        (option,) = self.choice.options
        if profile.skip is not None:
            raise InputError(
                "--by-slot needs every slot of a slate, and some requests skip one.\n"
                "Let each row stand alone with --request none, and give --by the slot column."
            )
        if refusal := self.setting.refusal(option.needs, profile):
            raise InputError(
                f"--by-slot cannot split {self.policy!r}: it needs {refusal.reason}.\n"
                "Leave it out, or log a reward and a probability for each item."
            )
        return option

    def _refuse(self, profile: Profile) -> NoReturn:
        setting = self.setting
        refusal = setting.refusal(self.choice.options[0].needs, profile)
        assert refusal is not None
        working = [
            spec
            for spec in _ALTERNATIVES
            if not setting.refusal(build(spec, setting).options[0].needs, profile)
        ]
        if not setting.refusal(frozenset({Need.FULL}), profile):
            working += ["dm"] * (setting.logger.spec != UNKNOWN_LOGGER)
        if not setting.refusal(frozenset({Need.RANKING}), profile):
            working += ["auto", "pbm", "click-dr"]
        problem = f"{self.spec} cannot evaluate {self.policy!r}: it needs {refusal.reason}"
        remedy = (
            f"These work on this input: {', '.join(working)}."
            if working
            else "Give those, or log the propensities."
            if setting.logger.spec == UNKNOWN_LOGGER
            else "No estimator works on this input. Log whole slates with conditional "
            "propensities, or describe the policies in full with --candidates."
        )
        if refusal.origin is not None:
            setting.inputs.table.reject(refusal.origin, setting.inputs.roles.slot, problem, remedy)
        raise InputError(f"{problem}.\n{remedy}")


def check_meaning(inputs: Inputs, policies: Sequence[Policy], profile: Profile) -> None:
    if profile.longest > 1 and any(policy.unexplained for policy in policies):
        raise InputError(
            f"{inputs.table.name} has slates of several slots, where a row's probability "
            f"can mean five things.\n{_MEANINGS}"
        )


def slot_terms(question: Question, profile: Profile) -> dict[str, Term]:
    """What to tally for each slot, or each shelf, by the name of the term that it stands for."""
    split, present = (by_shelf, HAS_SHELF) if profile.grid else (by_slot, by_slot(SHOWN))
    reward, own = logged(question.setting.metric), question.for_slots(profile).all_terms
    shared = {ONE.name: present, ITEMS.name: split(SHOWN), reward.slate.name: split(reward.item)}
    return shared | {term.name: split(term) for term in own if term.per_item}


def _learners(questions: Sequence[Question]) -> list[Learner[Any]]:
    needs = (n for q in questions for option in q.choice.options for n in option.needs)
    return sorted({need for need in needs if isinstance(need, Learner)}, key=str)


@dataclass
class Plan:
    inputs: Inputs
    logger: Policy
    policies: Mapping[str, Policy]
    questions: Sequence[Question]
    fitted: dict[Learner[Any], Any] = field(default_factory=dict)
    #: The columns to give segments by.
    segments: Sequence[Field] = ()
    #: The questions to answer for each slot.
    slot_questions: Sequence[Question] = ()
    #: By the name of the candidate that must beat it.
    baselines: Mapping[str, Baseline] = field(default_factory=dict)
    #: For each baseline that is not a candidate, and each metric, as any may be a denominator.
    baseline_questions: Sequence[Question] = ()
    _checked: dict[object, dict[str, list[Term]]] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        logger: Policy,
        policies: Mapping[str, Policy],
        specs: Sequence[str | Spec],
        segments: Sequence[Field] = (),
        slots: bool = False,
        baselines: Mapping[str, Baseline] | None = None,
        kept: Mapping[str, KeptModel] | None = None,
        position_bias: str | None = None,
    ) -> "Plan":
        def ask(name: str, policy: Policy, metric: Metric, spec: str | Spec) -> Question:
            setting = Setting(inputs, logger, policy, metric, kept or {}, evaluated, position_bias)
            return Question(name, str(spec), setting, build(spec, setting))

        metrics, baselines = inputs.roles.metrics, baselines or {}
        others = {b.name: b.policy for b in baselines.values() if b.name not in policies}
        evaluated = {**policies, **others}
        questions = [
            ask(name, policy, metric, spec)
            for metric in metrics
            for spec in specs
            for name, policy in policies.items()
        ]
        slot_questions = [
            Question(q.policy, "--by-slot", q.setting, Choice((for_one_slot(q.setting),)))
            for q in (questions[: len(policies)] if slots else [])
        ]
        also = [ask(*other, metric, specs[0]) for metric in metrics for other in others.items()]
        learners = _learners([*questions, *also])
        ready = {each: each.ready for each in learners if each.ready is not None}
        return cls(
            inputs, logger, policies, questions, ready, segments, slot_questions, baselines, also
        )

    @property
    def learners(self) -> list[Learner[Any]]:
        """Those that have to be fitted."""
        questions = [*self.questions, *self.baseline_questions]
        return [each for each in _learners(questions) if each.ready is None]

    @property
    def evaluated(self) -> dict[str, Policy]:
        """The candidates, and then the other baselines."""
        return {**self.policies, **{q.policy: q.setting.policy for q in self.baseline_questions}}

    def narrow(self, profile: Profile) -> set[Learner[Any]]:
        """Single items make no list, so `auto` reads no click model. Returns what needs no fit."""

        def narrowed(question: Question) -> Question:
            if profile.longest > 1 or not (choice := question.choice).usable:
                return question
            options = tuple(option for option in choice.options if not option.reach)
            return replace(question, choice=replace(choice, options=options))

        before, self._checked = set(self.learners), {}
        self.questions = [*map(narrowed, self.questions)]
        self.baseline_questions = [*map(narrowed, self.baseline_questions)]
        return before.difference(self.learners)

    def check(self, profile: Profile) -> dict[str, list[Term]]:
        """Each policy's terms on a log of this profile. Raises if a question has no answer."""
        # Every batch asks, and only these facts of its profile matter.
        facts = profile.longest, profile.widest, profile.skip is None, profile.hole is None
        if facts not in self._checked:
            self._checked[facts] = self._wanted(profile)
        return self._checked[facts]

    def _wanted(self, profile: Profile) -> dict[str, list[Term]]:
        check_meaning(self.inputs, [self.logger, *self.evaluated.values()], profile)
        common = [ONE, ITEMS, *(logged(metric).slate for metric in self.inputs.roles.metrics)]
        common += [reuse.OF_LOGGER] * (Gives.REUSED in self.logger.gives)
        # Draws cannot show that a slate is impossible.
        is_exact = self.logger.gives & {Gives.FULL, Gives.DRAWN} == {Gives.FULL}
        terms = {
            name: common
            + [BEYOND] * (is_exact and Gives.FULL in policy.gives)
            + [reuse.OF_POLICY] * (Gives.REUSED in policy.gives)
            for name, policy in self.evaluated.items()
        }
        for question in (*self.questions, *self.baseline_questions):
            for option in question.allowed(profile):
                terms[question.policy] += option.all_terms
        for question in self.slot_questions:
            terms[question.policy] += slot_terms(question, profile).values()
        return terms

    def view(self, batch: Batch) -> View:
        return View(batch, self.logger, self.evaluated, self.fitted)

    def terms(self, view: View, profile: Profile) -> Iterator[tuple[str | None, Term]]:
        """Each term once, with the policy that it belongs to. The view is turned to that policy."""
        wanted = self.check(profile)
        done: set[tuple[str | None, str]] = set()
        for name, terms in wanted.items():
            view.turn_to(name)
            for term in terms:
                owner = name if term.personal else None
                if (owner, term.name) not in done and Need.SAMPLE not in term.needs:
                    done.add((owner, term.name))
                    yield owner, term
