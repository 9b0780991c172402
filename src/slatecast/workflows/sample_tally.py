"""The sums of the terms for which a click model's sample stands for the whole log."""

from dataclasses import replace

import numpy as np

from slatecast.data.profile import Profile
from slatecast.engines.threads import one_blas_thread
from slatecast.estimators.clicks import SampleView
from slatecast.estimators.needs import Need
from slatecast.estimators.plan import Plan
from slatecast.inference.tally import BUCKETS, Sums, add_up
from slatecast.models.clicks.learner import ClickLearner
from slatecast.models.features import CLUSTER


def tally_samples(plan: Plan, profile: Profile) -> Sums:
    """The plan's models then let go of their samples, which no later pass needs."""
    sums: Sums = {}
    for learner in (each for each in plan.learners if isinstance(each, ClickLearner)):
        from slatecast.models.clicks.lifts import Lifts

        sample = plan.fitted[learner].valued
        plan.fitted[learner] = model = replace(plan.fitted[learner], valued=None)
        wanted = {
            (name if term.personal else None, term.name): (name, term)
            for name, terms in plan.check(profile).items()
            for term in terms
            if term.needs >= {learner, Need.SAMPLE}
        }
        if not wanted:
            continue
        with one_blas_thread():
            view = SampleView(learner, model, Lifts.of(model, sample))
        buckets = (sample.requests[CLUSTER].to_numpy() % np.uint64(BUCKETS)).astype(np.int64)
        for key, (name, term) in wanted.items():
            view.turn_to(name)
            sums[key] = {
                "": add_up(term, view, buckets, BUCKETS)[""] * (profile.requests / len(buckets))
            }
    return sums
