"""An abstraction that the user gives: each slate is in one class."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from slatecast.arrays import Floats
from slatecast.codec import Form
from slatecast.data.batch import Batch
from slatecast.models.abstractions import pool
from slatecast.models.abstractions.parts import Function, Parts
from slatecast.models.abstractions.typical_items import typical_items
from slatecast.models.encoding import commonest, places_among
from slatecast.models.features import Features, first_rows, training_frame
from slatecast.models.learner import Learner, Sample
from slatecast.policies.distribution import Distribution, Independent
from slatecast.policies.plackett_luce import PlackettLuce

_LISTED = 100
#: The most items, over all sampled slates, to hold at a time.
_CELLS = 2_000_000


@dataclass(frozen=True)
class ClassListing:
    """The commonest classes, for the result to show."""

    names: list[str]
    typical: list[str]
    seed: int


@dataclass(frozen=True)
class GivenClasses(Learner[ClassListing]):
    by: Parts | Function
    #: The item's id alone, to name typical items.
    features: Features
    draws: int
    rows = 100_000

    def __str__(self) -> str:
        return f"classes by {self.by}, {self.draws} draws"

    @property
    def form(self) -> Form[ClassListing]:
        return Form("lips listing", 1, ClassListing)

    def extract(self, batch: Batch) -> pl.DataFrame:
        owners = np.repeat(np.arange(batch.size), batch.length)
        return self.features.frame(batch).with_columns(name=self.by.names(batch).gather(owners))

    def fit(self, sample: Sample) -> ClassListing:
        frame = training_frame(sample.frames)
        names = first_rows(frame)["name"]
        listed = commonest(names, _LISTED)
        return ClassListing(listed, typical_items(frame, _members(names, listed)), sample.seed)

    def batch_rows(self, fitted: ClassListing) -> int:
        return _CELLS // self.draws

    def members(self, batch: Batch, fitted: ClassListing) -> Floats:
        """Whether each logged slate is in each listed class."""
        return _members(self.by.names(batch), fitted.names)

    def exact(self, batch: Batch, policy: Distribution) -> Floats:
        """The log chance of each logged slate's class, or NaN where that has to be sampled."""
        logs = _exact(self.by, batch, policy) if isinstance(self.by, Parts) else None
        return np.full(batch.size, np.nan) if logs is None else logs

    def sampled_weights(
        self, batch: Batch, logger: Distribution, policy: Distribution, seed: int
    ) -> Floats:
        """The weight of each logged slate's class, from a pool of slates."""
        ours = pool.logger_slates(batch, logger, seed, self.draws)
        slates = np.hstack([ours, pool.policy_slates(batch, policy, seed, self.draws)])
        alike = self.by.alike(batch, slates)
        # Only the slates in the class count, so bring them to the front and drop the rest.
        order = np.argsort(~alike, axis=1, kind="stable")[:, : alike.sum(axis=1).max()]
        kept = np.arange(batch.size)[:, None], order
        below, above = (pool.shares(logger, policy, slates[kept], self.draws) * alike[kept]).sum(2)
        return np.asarray(above / below)


def _members(names: pl.Series, listed: list[str]) -> Floats:
    codes = places_among(names, listed).fill_null(-1)
    return np.asarray(codes.to_numpy()[:, None] == np.arange(len(listed)), dtype=np.float64)


def _exact(by: Parts, batch: Batch, policy: Distribution) -> Floats | None:
    from slatecast.models.abstractions.convolution import log_class_chances

    offered = batch.candidates
    assert offered is not None
    reach = np.array([min(part.slots, batch.length) for part in by.parts])
    if isinstance(policy, Independent):
        chances = policy.probabilities
    elif isinstance(policy, PlackettLuce) and reach.max() == 1 and not offered.places[:, 0].any():
        # The first slot of a ranking depends on no other.
        first = Independent(policy.lists, policy.source, policy.places, policy.key, policy.odds)
        chances = first.probabilities
    else:
        return None
    source, shown = (
        np.array(a[:, : reach.max()], order="C") for a in (policy.source, offered.shown)
    )
    codes, tops = by.codes(offered.lists), sum(part.ordered for part in by.parts)
    return log_class_chances(chances, offered.lists.offsets, source, shown, codes, reach, tops)
