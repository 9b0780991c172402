"""What was fitted to one log, and how it changes for use on others."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from slatecast.data.profile import Profile
from slatecast.estimators.plan import Plan
from slatecast.models.learner import Learner

if TYPE_CHECKING:
    from slatecast.models.logger import FittedLogger


@dataclass(frozen=True)
class Fitted:
    #: By the learner's name.
    models: dict[str, Any]
    logger: "FittedLogger | None"
    #: Of that log.
    profile: Profile

    def tallying(self, learner: Learner[Any], profile: Profile) -> Any:
        """For the terms of a log of this profile."""
        return learner.reused(self.models.get(str(learner), self.logger), self.profile, profile)

    def concluding(self, plan: Plan, profile: Profile) -> dict[Learner[Any], Any]:
        """For conclusions from logs of this profile in all."""
        return {
            each: each.concluding(self.models[str(each)], self.profile, profile)
            for each in plan.learners
        }
