"""How much attention each slot gets, and how users read the list."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from slatecast.arrays import Floats
from slatecast.data.roles import Level
from slatecast.errors import InputError, worded
from slatecast.inference.diagnostics import ONE_ORDER
from slatecast.models.clicks.curves import relative
from slatecast.models.clicks.learner import ClickLearner
from slatecast.options import PositionBiasOptions, keywords
from slatecast.output import check_outputs
from slatecast.policies.policy import unknown_logger
from slatecast.policies.resolve import resolve_logger
from slatecast.report.wording import slot_name
from slatecast.urls import redacted
from slatecast.version import __version__
from slatecast.workflows.document import Document, json_kind
from slatecast.workflows.log_inputs import check_whole, open_inputs
from slatecast.workflows.logging_policy import is_estimated, meaning_in
from slatecast.workflows.result import Caveat
from slatecast.workflows.sampling_pass import fit

if TYPE_CHECKING:
    from slatecast.data.profile import Profile
    from slatecast.models.clicks.model import ClickModel

#: A blind click counts as found once it is surely this share of the first slot's clicks.
_NOTABLE_TRUST = 0.1


@dataclass(frozen=True)
class SlotAttention:
    #: As the log numbers it. On a page of shelves it counts from 1, as if all were full.
    slot: int
    #: Beside that of the first slot.
    attention: float
    low: float
    high: float
    shelf: int | None = None
    card: int | None = None


@dataclass(frozen=True)
class ContextCurve:
    column: str
    label: str
    slots: list[SlotAttention]


@dataclass(frozen=True)
class Habit:
    #: "after-click", "trust" or "competition".
    name: str
    #: What `value` measures.
    measure: str
    value: float
    low: float
    high: float
    #: Whether the log shows it clearly.
    found: bool


@dataclass(frozen=True)
class PositionBias(Document):
    KIND = json_kind("a Slatecast position-bias result", "behaviour")
    _LAYOUT = "position_bias_page"

    requests: int
    #: Whether the log can tell attention from appeal. If not, the intervals span what is plausible.
    identified: bool
    summary: str
    slots: list[SlotAttention]
    contexts: list[ContextCurve]
    behaviour: list[Habit]
    warnings: list[Caveat]
    level: float
    inputs: list[str]
    version: str = __version__

    @property
    def curve(self) -> list[float]:
        """As `position_bias=` takes it. A slot that the log never filled has 1."""
        known = {each.slot: each.attention for each in self.slots}
        return [known.get(slot, 1.0) for slot in range(min(*known, 1), max(known) + 1)]


@keywords(PositionBiasOptions)
def position_bias(options: PositionBiasOptions) -> PositionBias:
    """Fit the attention that each slot gets, with intervals, and say how users read the list.

    It is learned from the same item turning up in different slots for one query. The keywords
    describe the log as they do for `evaluate`; it needs no propensities and no candidates.
    """
    inputs = open_inputs(options)
    check_outputs(PositionBias.outputs(options.json, options.report), inputs.files)
    metric, offered = inputs.roles.metrics[0], inputs.candidates
    if metric.level is not Level.SUM or inputs.roles.slot is None or (offered and offered.slot):
        raise InputError(
            "position-bias needs rankings, with a slot and a reward for each shown item.\n"
            "Name them with --slot and --reward. Any --candidates must have no slot column."
        )
    inputs.places, logger = True, unknown_logger()
    inputs.read_query()
    if options.logger is not None and not is_estimated(options.logger):
        meaning = meaning_in(inputs, options)
        logger = resolve_logger(inputs, options.logger, meaning, options.propensity)
    learner, profiles = ClickLearner.of(inputs, metric, None, logger, {}), list["Profile"]()
    with closing(inputs.open(options.progress)) as log:
        model = fit(log, [learner], options.seed, profiles.append)[learner]
    check_whole(options, inputs, profile := profiles[-1])
    if not model.scale or model.first_clicks > 0.99:
        which = "hardly any" if model.scale else "every"
        raise InputError(
            f"{inputs.table.name}, column {metric.name!r}: {which} reward is 0, so there are no "
            "clicks to learn from.\nName the column of clicks with --reward."
        )
    quantile = NormalDist().inv_cdf((1 + options.level) / 2)
    slots = _slots(model.curves.of(), profile, quantile)
    habits, is_identified = list(_habits(model, quantile)), model.is_identified
    notes = [*inputs.notes(), *[("one-order", ONE_ORDER)] * (not is_identified)]
    found = PositionBias(
        requests=profile.requests,
        identified=is_identified,
        summary=_summary(slots, habits) if is_identified else worded(ONE_ORDER),
        slots=slots,
        contexts=list(_contexts(model, profile, quantile)),
        behaviour=habits,
        warnings=[Caveat(code, None, None, redacted(message)) for code, message in notes],
        level=options.level,
        inputs=[*map(redacted, inputs.files)],
    )
    found.publish(options.json, options.report)
    return found


def _slots(parts: Floats, profile: "Profile", quantile: float) -> list[SlotAttention]:
    grid = profile.grid
    first = 1 if grid else min(profile.first_slot, 1)
    return [
        SlotAttention(
            first + place, *_around(value, quantile * error), *(grid.cell(place) if grid else ())
        )
        for place, value, error in relative(parts)
    ]


def _contexts(model: "ClickModel", profile: "Profile", quantile: float) -> Iterator[ContextCurve]:
    encoder = model.encoder
    for (name, labels), levels in zip(encoder.layouts.items(), encoder.levels.T, strict=True):
        for number, label in enumerate(labels, 1):
            slots = _slots(model.curves.of(levels == number), profile, quantile)
            yield ContextCurve(name.removeprefix("context:"), label, slots)


def _habits(model: "ClickModel", quantile: float) -> Iterator[Habit]:
    fitted, filled = model.clicks, model.curves.filled.sum(axis=0)
    # The first column is the estimate, and the others are draws of its error.
    parameters = np.column_stack([fitted.parameters, fitted.parameter_errors])
    attention, after, trust, powers, _ = model.shape.split(parameters)
    first = int(np.flatnonzero(filled)[0])

    def factor(logs: Floats) -> tuple[float, float, float]:
        return _around(math.exp(logs[0]), quantile * math.sqrt(np.mean(logs[1:] ** 2)))

    if filled[first + 1 :].any():
        below = np.average(after[first + 1 :, 1:4].mean(axis=1), 0, filled[first + 1 :])
        value, low, high = factor(below)
        measure = "How much an earlier click multiplies the chance of a later one"
        yield Habit("after-click", measure, value, low, high, not low <= 1 <= high)
    value, low, high = factor(attention[0, first] + trust[first])
    measure = "The chance of a click on an irrelevant item in the first slot"
    yield Habit("trust", measure, value, low, high, low > _NOTABLE_TRUST * model.first_clicks)
    value, low, high = factor(powers[-1] * math.log(2))
    measure = "How much attractive items below multiply the chance of a click"
    yield Habit("competition", measure, value, low, high, high < 1)


def _around(value: float, log_reach: float) -> tuple[float, float, float]:
    return value, value * math.exp(-log_reach), value * math.exp(min(log_reach, 50))


def _summary(slots: list[SlotAttention], habits: list[Habit]) -> str:
    first, last = slots[0], slots[-1]
    ours, theirs = slot_name(asdict(last)).capitalize(), slot_name(asdict(first))
    said = [f"{ours} gets {last.attention:.0%} of the attention of {theirs}."]
    for habit in (each for each in habits if each.found):
        if habit.name == "after-click":
            said.append(f"After a click, users click {'less' if habit.value < 1 else 'more'}.")
        elif habit.name == "trust":
            said.append("Users click top slots even when the item is irrelevant (trust bias).")
        else:
            said.append("Items compete for a click.")
    return " ".join(said)
