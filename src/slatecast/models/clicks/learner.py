"""From a sample of the log to a click model."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from slatecast.arrays import Keys
from slatecast.data.batch import Batch
from slatecast.data.grouping import spans
from slatecast.data.inputs import Inputs
from slatecast.data.keys import uniforms
from slatecast.data.roles import Metric
from slatecast.models.clicks.curves import KnownCurve
from slatecast.models.clicks.periods import clock
from slatecast.models.clicks.placements import PlacementCounter, lowest_keys
from slatecast.models.features import CLUSTER, KEY, Features
from slatecast.models.learner import Learner, Sample
from slatecast.policies.distribution import Ranking
from slatecast.policies.policy import Gives, Policy

if TYPE_CHECKING:
    from slatecast.models.clicks.model import ClickModel, Valued
    from slatecast.models.clicks.sample import ClickSample
    from slatecast.models.clicks.units import Describer

#: The most rows of the log in the sample, and the most rows times columns.
_MOST_ROWS, _MOST_CELLS = 2**22, 60_000_000
#: Candidates times places, in one batch.
_BATCH_CELLS = 4_000_000
_VALUING = 0xC11C  # keeps the choice of requests apart from other uses of the seed


def table(sample: Sample, name: str) -> pl.DataFrame:
    """One of those that each frame holds in its only row."""
    parts: list[pl.DataFrame] = [frame[name][0].struct.unnest() for frame in sample.frames]
    return pl.concat(parts)


@dataclass(frozen=True)
class ClickLearner(Learner["ClickModel"]):
    """It holds hashes of queries, and production changes, so a tally never keeps the model."""

    features: Features
    metric: Metric
    known: KnownCurve | None
    #: Counts where production puts each item, unless `logger` is known in full.
    counter: PlacementCounter | None
    #: These are the same for all of a job's learners.
    logger: Policy = field(compare=False)
    policies: Mapping[str, Policy] = field(compare=False)
    rows: int = field(compare=False)
    #: Whether the job estimates groups of the log, which need all their requests valued.
    has_groups: bool = field(compare=False)
    #: The most candidates that a batch of any size can have.
    offered: float = field(compare=False)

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
        counter = None if is_full else PlacementCounter(None if inputs.roles.query else features)
        # In an order that owes nothing to their names.
        ordered = sorted(policies.items(), key=lambda named: named[1].spec)
        rankings = {name: policy for name, policy in ordered if policy.is_ranking}
        width = len(features.context) + len(features.item) + len(rankings) + (18 if is_full else 4)
        rows = min(_MOST_ROWS, _MOST_CELLS // width)
        spec = inputs.candidates
        offered = math.inf if inputs.unshare or not spec or spec.request else spec.table.height
        return cls(
            features, metric, known, counter, logger, rankings, rows, inputs.has_groups, offered
        )

    def __str__(self) -> str:
        return f"clicks({self.metric.name})"

    @property
    def rests_on(self) -> Sequence[PlacementCounter]:
        return [self.counter] if self.counter else []

    def valued(self, model: "ClickModel", batch: Batch) -> "Valued":
        """The logged slates, and one slate from each policy for a share of requests.

        More would not pay: slates differ far less in their mean reward than rewards do.
        """
        chosen = np.flatnonzero(uniforms(batch.keys, model.seed ^ _VALUING, 1) < model.share)
        describer = self.describer(batch)
        slates = {
            name: policy.draw(batch.keys, model.seed, 1)[chosen, 0]
            for name, policy in describer.policies.items()
        }
        describer = replace(describer, wanted=[*slates.values()])
        return model.value(describer, chosen, slates, self.known.on(batch) if self.known else None)

    def describer(self, batch: Batch) -> "Describer":
        from slatecast.models.clicks.units import Describer

        def ranking(policy: Policy) -> Ranking:
            found = policy.once(batch).distribution
            assert isinstance(found, Ranking)
            return found

        rankings = {name: ranking(policy) for name, policy in self.policies.items()}
        logger = None if self.counter else ranking(self.logger)
        return Describer(batch, self.features, logger, rankings)

    def sampled(self, batch: Batch, height: int, seed: int) -> list[pl.DataFrame]:
        return [*map(self.extract, lowest_keys(batch, self.rows / height))]

    def extract(self, batch: Batch) -> pl.DataFrame:
        return self.described(self.describer(batch))

    def described(self, describer: "Describer") -> pl.DataFrame:
        """One row, of three tables: each unit is described once, however often it was shown."""
        batch, rows = describer.batch, np.arange(describer.batch.size)
        keys = describer.keys(rows[:, None], describer.shown).ravel()
        firsts = pl.Series(keys).arg_unique().to_numpy().astype(np.int64)
        units = describer.frame(firsts // batch.length, describer.shown.ravel()[firsts])
        units = units.with_columns(unit=keys[firsts])
        shown = {
            "unit": keys,
            "place": batch.places.ravel().astype(np.int32),
            "reward": batch.numbers(self.metric.field).ravel(),
        }
        shown |= {"known": np.log(self.known.on(batch)).ravel()} if self.known else {}
        slates = describer.requests.select(KEY, CLUSTER, "query").with_columns(
            length=batch.length, releases=self._releases(batch), clock=clock(batch)
        )
        tables = {"units": units, "shown": pl.DataFrame(shown), "slates": slates}
        return pl.DataFrame([table.to_struct(name).implode() for name, table in tables.items()])

    def _releases(self, batch: Batch) -> Keys:
        """For each request, a bit for each feature whose best items it shows in order."""
        found = np.zeros(batch.size, np.uint64)
        if (offered := batch.candidates) is None or not self.counter:
            return found
        lists = offered.lists
        for number, feature in enumerate(self.features.item):
            if lists.rows[feature.key].dtype.is_float():
                scores = lists.numbers(feature)
                placed = scores[offered.shown]
                fits = np.flatnonzero((placed[:, :-1] >= placed[:, 1:]).all(axis=1))
                # A score that mostly ties says little of the order.
                falls = (placed[fits, :-1] > placed[fits, 1:]).sum(axis=1)
                fits = fits[2 * falls >= batch.length - 1]
                last, same = np.unique(offered.shown[fits, -1], return_inverse=True)
                sizes = lists.sizes[lists.owner[last]]
                rivals = scores[spans(lists.offsets[lists.owner[last]], sizes)]
                above = np.bincount(
                    np.arange(len(last)).repeat(sizes),
                    rivals > scores[last].repeat(sizes),
                    len(last),
                )
                found[fits[above[same] < batch.length]] |= np.uint64(1 << number % 64)
        return found

    def fit(self, sample: Sample) -> "ClickModel":
        from slatecast.models.clicks.sample import ClickSample

        taken = ClickSample.of(*(table(sample, name) for name in ("units", "shown", "slates")))
        sample.frames.clear()  # the fit needs the memory
        return self.trained(sample, taken)

    def trained(self, sample: Sample, taken: "ClickSample") -> "ClickModel":
        """On the sample's requests, or some of them."""
        from slatecast.models.clicks.training import train

        placements = sample.fitted[self.counter] if self.counter else None
        places = placements.counts.shape[1] if placements else taken.places
        width = sample.profile.grid.width if sample.profile.grid else None
        report = sample.reporter("Fitting the click model")
        model = train(taken, placements, places, width, bool(self.known), report)
        share = 1.0 if self.has_groups else min(taken.slates.height / sample.profile.requests, 1.0)
        return replace(model, widest=max(sample.profile.widest, 1), seed=sample.seed, share=share)

    def batch_rows(self, fitted: "ClickModel") -> int:
        most = _BATCH_CELLS // min(len(self.policies) + 1, 64)
        return sys.maxsize if self.offered <= most else max(most // fitted.widest * 8, 1_000)
