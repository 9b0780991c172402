"""From the options that describe a log to its tables and roles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from slatecast.data.candidates import CandidateTable
from slatecast.data.inputs import Inputs
from slatecast.data.profile import Profile
from slatecast.data.roles import Level, Roles, find, find_metrics, find_request
from slatecast.data.sources import Data, open_sources
from slatecast.data.table import Table
from slatecast.errors import InputError
from slatecast.specs import Spec, number, one_of

#: How many slates must repeat one reward on all their rows before that looks deliberate.
_SUSPICIOUS = 5


@dataclass(frozen=True)
class LogOptions:
    """Each is the flag of the same name."""

    request: str | None = None
    slot: str | None = None
    item: str | None = None
    user: str | None = None
    propensity: str | None = None
    reward: str | Sequence[str] = ()
    slate_reward: str | Sequence[str] = ()
    combine: str | None = None
    reward_range: tuple[float, float] | None = None
    context: str | Sequence[str] = ()
    features: str | Sequence[str] = ()
    format: str | None = None

    def open(self, log: Data, candidates: Data | None) -> Inputs:
        table = Table(open_sources(log, "the log", self.format))
        offered = None
        if candidates is not None:
            offered = Table(open_sources(candidates, "the candidates table"))
        slot = find(table, "slot", self.slot)
        combine = one_of(self.combine or "sum", "--combine", {"sum": Level.SUM, "any": Level.ANY})
        roles = Roles(
            request=find_request(table, self.request, slot),
            slot=slot,
            item=find(table, "item", self.item),
            user=find(table, "user", self.user),
            propensity=find(table, "propensity", self._logged_propensity(table, offered)),
            metrics=find_metrics(
                table, several(self.reward), several(self.slate_reward), combine, self._bounds()
            ),
        )
        spec = None
        if offered:
            spec, roles = CandidateTable.beside(offered, table, roles)
        return Inputs(table, roles, spec, several(self.context), several(self.features))

    def check_rewards(self, inputs: Inputs, profile: Profile) -> None:
        """Refuse what only the whole log shows to be misread."""
        if (offered := inputs.candidates) and offered.slot and profile.widest == 1:
            raise InputError(
                f"{offered.table.name}, column {offered.slot.text!r}: read as the slot, it leaves "
                "one candidate for each, so no policy has a choice.\nList every item that each "
                "slot could have shown. If the slate is a ranking, drop or rename this column."
            )
        for metric, spread in zip(inputs.roles.metrics, profile.rewards, strict=True):
            repeats = not spread.varies_within and spread.repeated >= _SUSPICIOUS
            if repeats and spread.low < spread.high and self.combine is None:
                raise InputError(
                    f"{inputs.table.name}, column {metric.name!r}: the reward differs between "
                    "requests but never within one, so it may be the slate's reward.\n"
                    "If it is, name it with --slate-reward. If each item earned it, "
                    "pass --combine sum."
                )

    def _logged_propensity(self, log: Table, offered: Table | None) -> str | None:
        """The named propensity may be a column of the candidates alone."""
        columns = log.reads(self.propensity) if self.propensity else ()
        if offered and any(name not in log and name in offered for name in columns):
            return "none"
        return self.propensity

    def _bounds(self) -> tuple[float, float] | None:
        if self.reward_range is None:
            return None
        ends = [number(end, "--reward-range", "finite", math.isfinite) for end in self.reward_range]
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise InputError("--reward-range takes LOW and HIGH, with LOW below HIGH.")
        return ends[0], ends[1]


def several(given: str | Spec | Sequence[str | Spec] | None) -> list[str]:
    """One value or many, as a list of texts."""
    return [str(given)] if isinstance(given, str | Spec) else [str(each) for each in given or ()]
