"""What was fitted to one log, and how it changes for use on others."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from slatecast.data.profile import Profile
from slatecast.estimators.plan import Plan
from slatecast.models.learner import Learner
from slatecast.models.structured.learner import Structured

if TYPE_CHECKING:
    from slatecast.models.logger import FittedLogger

#: `auto` caps weights at the root of the log's size, and cannot know how many logs will be merged.
#: This many is within a factor of 4 of the right cap, for 2 logs to a year of days.
_LIKELY_LOGS = 30


@dataclass(frozen=True)
class Fitted:
    #: By the learner's name.
    models: dict[str, Any]
    logger: "FittedLogger | None"
    #: Of that log.
    profile: Profile

    def tallying(self, learner: Learner[Any], profile: Profile) -> Any:
        """For the terms of a log of this profile."""
        model = self.models[str(learner)]
        if isinstance(learner, Structured) and model:
            size = max(self.profile.requests, profile.requests)
            draws = math.ceil(model.draws * self.profile.requests / size)  # no more in all
            return replace(model, draws=draws, requests=_LIKELY_LOGS * size)
        return learner.reused(model, profile)

    def concluding(self, plan: Plan, profile: Profile) -> dict[Learner[Any], Any]:
        """For conclusions from logs of this profile in all."""
        models = {learner: self.models[str(learner)] for learner in plan.learners}
        share = min(self.profile.requests / profile.requests, 1)
        for learner, model in models.items():
            if isinstance(learner, Structured) and model:
                # A model of a slate's reward knows nothing of more slots, nor of its error there.
                is_outgrown = model.whole and profile.longest > self.profile.longest
                models[learner] = (
                    None if is_outgrown else replace(model, trained=model.trained * share)
                )
        return models
