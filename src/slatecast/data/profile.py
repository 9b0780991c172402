"""Facts about a whole log, gathered batch by batch."""

from dataclasses import dataclass

import numpy as np

from slatecast.data.batch import Batch
from slatecast.data.grid import Grid
from slatecast.data.roles import Level, Metric


@dataclass(frozen=True)
class Spread:
    """The values of one reward."""

    low: float
    high: float
    binary: bool
    #: Whether any slate's items differ in reward.
    varies_within: bool
    #: Slates of several items that all have the same reward, other than 0.
    repeated: int

    @classmethod
    def of(cls, batch: Batch, metric: Metric) -> "Spread":
        per_item = metric.level is not Level.SLATE
        values = batch.numbers(metric.field) if per_item else batch.reward(metric)[:, None]
        varies = bool((values != values[:, :1]).any())
        return cls(
            low=float(values.min()),
            high=float(values.max()),
            binary=bool(((values == 0) | (values == 1)).all()),
            varies_within=varies,
            repeated=0 if varies or values.shape[1] == 1 else int(np.count_nonzero(values[:, 0])),
        )

    def __add__(self, other: "Spread") -> "Spread":
        return Spread(
            min(self.low, other.low),
            max(self.high, other.high),
            self.binary and other.binary,
            self.varies_within or other.varies_within,
            self.repeated + other.repeated,
        )


@dataclass(frozen=True)
class Profile:
    requests: int
    items: int
    longest: int
    #: The most candidates in one list, or 0 without a candidates table.
    widest: int
    #: The lowest first slot of any request.
    first_slot: int
    #: The highest first slot, and the origin of a row that has it.
    latest_start: tuple[int, int]
    #: The origin of a row that comes after a gap in its request's slots.
    gap: int | None
    rewards: tuple[Spread, ...]
    #: For pages of shelves, whose slots are counted here in the order that they are filled.
    grid: Grid | None = None

    @classmethod
    def of(cls, batch: Batch) -> "Profile":
        slots = batch.turns if batch.grid else batch.slots
        starts = slots[:, 0]
        gap = None
        if (slots[:, -1] - starts >= batch.length).any():
            gap = batch.origin(slots - starts[:, None] > np.arange(batch.length))
        return cls(
            requests=batch.size,
            items=slots.size,
            longest=batch.length,
            widest=int(batch.candidates.lists.sizes.max()) if batch.candidates else 0,
            first_slot=int(starts.min()),
            latest_start=(int(starts.max()), batch.origin(starts == starts.max())),
            gap=gap,
            rewards=tuple(Spread.of(batch, metric) for metric in batch.roles.metrics),
            grid=batch.grid,
        )

    def __add__(self, other: "Profile") -> "Profile":
        return Profile(
            self.requests + other.requests,
            self.items + other.items,
            max(self.longest, other.longest),
            max(self.widest, other.widest),
            min(self.first_slot, other.first_slot),
            max(self.latest_start, other.latest_start, key=lambda start: start[0]),
            other.gap if self.gap is None else self.gap,
            tuple(a + b for a, b in zip(self.rewards, other.rewards, strict=True)),
            self.grid,
        )

    @property
    def skip(self) -> int | None:
        """The origin of a row whose request lacks a slot above it."""
        slot, origin = self.latest_start
        return origin if slot > min(self.first_slot, 1) else self.gap

    @property
    def hole(self) -> int | None:
        """As `skip`, but a later page of results, which starts a whole slate down, lacks none."""
        return self.skip if self.latest_start[0] - self.first_slot < self.longest else self.gap
