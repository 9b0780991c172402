"""A learned abstraction as a file, and its checks against the log that it is used on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slatecast.archive import Archive, require
from slatecast.codec import Pools
from slatecast.data.roles import Level, Metric
from slatecast.errors import InputError, listed
from slatecast.models.abstractions.abstraction import FOLDS, Abstraction, Ready
from slatecast.models.abstractions.learner import AbstractionLearner, reward_column
from slatecast.models.abstractions.networks import CLASSES, Network
from slatecast.models.features import Features, first_rows
from slatecast.models.learner import Sample
from slatecast.output import Output

_REMEDY = "Train it again with lips(save=…)."
#: The rows on which a loaded abstraction's unit is checked, and the fewest rewards to go by.
CHECKED_ROWS, _FEWEST_REWARDS = 32_768, 10
#: Rewards drift between logs by less than this factor, and units differ by more.
_OTHER_UNIT = 5
_LEVELS = {
    Level.SUM: "a sum of item rewards",
    Level.ANY: "whether any item is rewarded",
    Level.SLATE: "one reward for the slate",
}


@dataclass(frozen=True)
class RewardKind:
    """What the networks of a reward assume of it."""

    level: Level
    #: The geometric mean size of the requests' rewards other than 0. None if there are too few.
    unit: float | None


@dataclass(frozen=True, eq=False)
class SavedAbstraction(Abstraction):
    #: By the reward's name.
    kinds: dict[str, RewardKind]


@dataclass(frozen=True)
class FileLearner(AbstractionLearner):
    """Saves what it learns, or checks what it loaded against the log."""

    @property
    def outputs(self) -> list[Output]:
        return [(self.save, ARCHIVE.file_kind)] if self.save else []

    def fit(self, sample: Sample) -> Ready:
        ready = super().fit(sample)
        kinds = {
            metric.name: RewardKind(metric.level, _unit(sample, metric)) for metric in self.metrics
        }
        if self.save:
            ARCHIVE.save(SavedAbstraction(**vars(ready.abstraction), kinds=kinds), self.save, ())
        learned = self.loaded.kinds if isinstance(self.loaded, SavedAbstraction) else kinds
        for name, kind in kinds.items():
            was = learned[name].unit
            if was and kind.unit and not 1 / _OTHER_UNIT < kind.unit / was < _OTHER_UNIT:
                raise InputError(
                    f"{self.load!r} was learned where {name!r} is typically {was:.3g}, and here it "
                    f"is {kind.unit:.3g}.\nGive the reward in the same unit, or learn anew."
                )
        bare = ready.abstraction
        return replace(ready, abstraction=Abstraction(bare.layout, bare.betas, bare.trained))


def _unit(sample: Sample, metric: Metric) -> float | None:
    parts = (first_rows(frame)[reward_column(metric)] for frame in sample.frames)
    sizes = np.sort(np.abs(np.concatenate([[], *parts])))
    sizes = sizes[sizes > 0]
    return float(np.exp(np.log(sizes).mean())) if len(sizes) >= _FEWEST_REWARDS else None


def load(path: str, features: Features, metrics: Sequence[Metric]) -> SavedAbstraction:
    """Raises unless the file is whole, and suits a log with these columns."""
    abstraction = ARCHIVE.load(path)
    layout = abstraction.layout
    for flag, vocabulary, columns, fields in (
        ("--context", layout.context, features.context_columns, features.context),
        ("--features", layout.features, features.item_columns[1:], features.item[1:]),
    ):
        numeric = {column: f.is_numeric for column, f in zip(columns, fields, strict=True)}
        for column in (*vocabulary.levels, *vocabulary.scales):
            if numeric.get(column) != (column in vocabulary.scales):
                name, kind = (
                    column.partition(":")[2],
                    "numbers" if column in vocabulary.scales else "text",
                )
                raise InputError(
                    f"{path!r} was learned with the column {name!r}, as {kind}.\n"
                    f"Give that with {flag}, or learn a new abstraction."
                )
    if missing := [metric.name for metric in metrics if metric.name not in abstraction.trained]:
        learned = listed(abstraction.trained)
        raise InputError(f"{path!r} was learned for {learned}, not {listed(missing)}.\n{_REMEDY}")
    for metric in metrics:
        if (level := abstraction.kinds[metric.name].level) is not metric.level:
            raise InputError(
                f"{path!r} was learned for {metric.name!r} as {_LEVELS[level]}, and here it is "
                f"{_LEVELS[metric.level]}.\nGive the same reward and --combine, or learn anew."
            )
    return abstraction


def _is_whole(saved: SavedAbstraction) -> bool:
    layout, betas = saved.layout, saved.betas
    require(0 < len(betas) == len(set(betas)) and saved.kinds.keys() == saved.trained.keys())
    for vocabulary in layout.context, layout.features:
        require(all(len(set(each)) == len(each) for each in vocabulary.levels.values()))
        require(
            all(s["deviation"] > 0 and s["low"] <= s["high"] for s in vocabulary.scales.values())
        )
    for trained in saved.trained.values():
        require([*map(len, trained.typical)] == [CLASSES] * len(betas))
        require(np.isfinite([*betas, trained.mean, trained.deviation]).all())
        shapes = Network.shapes(len(layout.groups), trained.encoders.first.shape[-1], CLASSES)
        shapes += Network.shapes(CLASSES + layout.widths.context, trained.heads.first.shape[-1], 1)
        for array, shape in zip((*trained.encoders, *trained.heads), shapes, strict=True):
            require(array.shape == (FOLDS, len(betas), *shape) and np.isfinite(array).all())
    return all(len(set(ids)) == len(ids) for ids in layout.ids)


def _migrated(described: Any, arrays: Pools) -> Any:
    trained = {
        name: reward
        | {
            role: [arrays[f"{number}.{role}.{part}"] for part in Network._fields]
            for role in ("encoders", "heads")
        }
        for number, (name, reward) in enumerate(described["rewards"].items())
    }
    return described | {"trained": trained, "kinds": described["rewards"]}


ARCHIVE = Archive("abstraction", SavedAbstraction, _REMEDY, _migrated, _is_whole)
