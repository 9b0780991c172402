"""From a sample of the log to a click model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from slatecast.arrays import Mask
from slatecast.data.batch import Batch
from slatecast.data.inputs import Inputs
from slatecast.data.roles import Metric
from slatecast.models.clicks.budget import Budget
from slatecast.models.clicks.curves import KnownCurve
from slatecast.models.clicks.describer import Describer
from slatecast.models.clicks.placements import PlacementCounter, Placements
from slatecast.models.clicks.sample import VALUED, ClickSample
from slatecast.models.features import Features
from slatecast.models.learner import Learner, Sample
from slatecast.policies.distribution import Ranking
from slatecast.policies.policy import Gives, Policy

if TYPE_CHECKING:
    from slatecast.models.clicks.model import ClickModel

#: The most rows of the log in the sample, and the most rows times columns.
_MOST_ROWS, _MOST_CELLS = 2**22, 60_000_000


@dataclass(frozen=True)
class ClickLearner(Learner["ClickModel"]):
    """It holds hashes of queries, and production changes, so a tally never keeps the model."""

    features: Features
    metric: Metric
    known: KnownCurve | None
    counter: PlacementCounter | None
    #: These are the same for all of a job's learners.
    logger: Policy = field(compare=False)
    policies: Mapping[str, Policy] = field(compare=False)
    rows: int = field(compare=False)
    budget: Budget = field(compare=False, default_factory=Budget)

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        metric: Metric,
        known: KnownCurve | None,
        logger: Policy,
        policies: Mapping[str, Policy],
    ) -> "ClickLearner":
        features, is_full = Features.of(inputs), Gives.FULL in logger.gives
        counter = PlacementCounter.of(inputs, logger)
        # In an order that owes nothing to their names.
        ordered = sorted(policies.items(), key=lambda named: named[1].spec)
        rankings = {name: policy for name, policy in ordered if policy.is_ranking}
        width = len(features.context) + len(features.item) + len(rankings) + (18 if is_full else 4)
        rows = min(_MOST_ROWS, _MOST_CELLS // width)
        return cls(features, metric, known, counter, logger, rankings, rows)

    def __str__(self) -> str:
        return f"clicks({self.metric.name})"

    @property
    def rests_on(self) -> Sequence[PlacementCounter]:
        return [self.counter] if self.counter else []

    def describer(self, batch: Batch, model: "ClickModel | None" = None) -> Describer:
        """With a `model`, the requests may be any. Without, they are of its sample."""

        def ranking(policy: Policy) -> Ranking:
            found = policy.once(batch).distribution
            assert isinstance(found, Ranking)
            return found

        rankings = {name: ranking(policy) for name, policy in self.policies.items()}
        logger = ranking(self.logger) if Gives.FULL in self.logger.gives else None
        known = np.log(self.known.on(batch)) if self.known else np.zeros(batch.index.shape)
        last = model.placements.last if model and model.placements else 2**64 - 1
        return Describer(batch, self.features, logger, rankings, known, batch.keys > last)

    def described(self, batch: Batch, model: "ClickModel", is_valued: bool) -> ClickSample:
        """Any requests, for the fitted model. `is_valued` asks for the policies' pages too."""
        rewards = batch.numbers(self.metric.field)
        found = self.describer(batch, model).sample(rewards, np.full(batch.size, is_valued))
        places = found.pages.place.clip(max=model.shape.places - 1)
        return replace(found, pages=replace(found.pages, place=places))

    def last_key(self, height: int) -> int:
        return min(int(self.rows / height * 2**64), int(self.budget.fitted.last))

    def extract(self, batch: Batch) -> pl.DataFrame:
        is_valued = (batch.keys <= self.budget.valued.last) & bool(self.policies)
        part = self.describer(batch).sample(batch.numbers(self.metric.field), is_valued)
        self.budget.spend(part)
        self.budget.settle(after=0.3)
        return part.packed()

    def fit(self, sample: Sample) -> "ClickModel":
        logged, valued = self.affordable(sample)
        model = self.trained(sample, logged)
        share = len(logged.page) / sample.profile.requests
        return replace(model, share=share, valued=valued)

    def affordable(self, sample: Sample) -> tuple[ClickSample, ClickSample | None]:
        """The requests to fit to, and those to value under the policies, if there are any."""
        parts, budget = [*map(ClickSample.unpacked, sample.frames)], Budget()
        sample.frames.clear()  # the fit needs the memory
        for part in parts:
            budget.spend(part)
        budget.settle()
        for number, part in enumerate(parts):
            is_valued = part.requests[VALUED].to_numpy() & (part.keys <= budget.valued.last)
            page = np.where(is_valued[:, None], part.page, part.page[:, :1])
            part = replace(part, page=page, requests=part.requests.with_columns(valued=is_valued))
            parts[number] = part.take(part.keys <= budget.fitted.last)
        whole = ClickSample.joined(parts)
        parts.clear()
        is_valued = whole.requests[VALUED].to_numpy()
        return whole.logged, whole.take(is_valued) if is_valued.any() else None

    def trained(
        self, sample: Sample, logged: ClickSample, some: Mask | None = None
    ) -> "ClickModel":
        """On the logged requests, or on `some` of them."""
        from slatecast.models.clicks.training import train

        placements = None
        if self.counter:
            placements = sample.fitted[self.counter]
        elif Gives.FULL not in self.logger.gives:
            placements = Placements.of(logged.shown, int(logged.keys.max()))
        width = sample.profile.grid.width if sample.profile.grid else None
        report = sample.reporter("Fitting the click model")
        logged = logged if some is None else logged.take(some)
        return train(logged, placements, width, bool(self.known), report)
