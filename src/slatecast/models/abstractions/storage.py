"""A learned abstraction as a file, and its checks against the log that it is used on."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from slatecast.data.roles import Level, Metric
from slatecast.errors import InputError, listed
from slatecast.models.abstractions.abstraction import FOLDS, Abstraction, Trained
from slatecast.models.abstractions.layout import Layout
from slatecast.models.abstractions.learned import Learned, Ready, reward_column
from slatecast.models.abstractions.networks import CLASSES, Network
from slatecast.models.archive import Archive, require
from slatecast.models.encoding import Vocabulary
from slatecast.models.features import Features, first_rows
from slatecast.models.learner import Sample

_NETWORKS = "encoders", "heads"
_REMEDY = "Train it again with lips(save=…)."
_ARCHIVE = Archive("an abstraction", _REMEDY, format=1)
#: The rows on which a loaded abstraction's unit is checked, and the fewest rewards to go by.
CHECKED_ROWS, _FEWEST_REWARDS = 32_768, 10
#: Rewards drift between logs by less than this factor, and units differ by more.
_OTHER_UNIT = 5
_LEVELS = {
    Level.SUM: "a sum of item rewards",
    Level.ANY: "whether any item is rewarded",
    Level.SLATE: "one reward for the slate",
}


class Kind(NamedTuple):
    """What the networks of a reward assume of it."""

    level: Level
    #: The geometric mean size of the requests' rewards other than 0. None if there are too few.
    unit: float | None


@dataclass(frozen=True, eq=False)
class Saved(Abstraction):
    #: By the reward's name.
    kinds: dict[str, Kind]


@dataclass(frozen=True)
class Stored(Learned):
    """Saves what it learns, or checks what it loaded against the log."""

    def fit(self, sample: Sample) -> Ready:
        ready = super().fit(sample)
        kinds = {metric.name: Kind(metric.level, _unit(sample, metric)) for metric in self.metrics}
        if self.save:
            save(Saved(**vars(ready.abstraction), kinds=kinds), self.save, self.protected)
        learned = self.loaded.kinds if isinstance(self.loaded, Saved) else kinds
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


def save(abstraction: Saved, path: str, inputs: Iterable[str]) -> None:
    rewards = {}
    arrays: dict[str, Any] = {}
    for number, (name, trained) in enumerate(abstraction.trained.items()):
        rewards[name] = {key: getattr(trained, key) for key in ("mean", "deviation", "typical")}
        rewards[name] |= abstraction.kinds[name]._asdict()
        for role in _NETWORKS:
            parts = getattr(trained, role)._asdict()
            arrays |= {f"{number}.{role}.{part}": array for part, array in parts.items()}
    layout = asdict(abstraction.layout)
    described = {"betas": abstraction.betas, "layout": layout, "rewards": rewards}
    _ARCHIVE.save(path, described, arrays, inputs)


def load(path: str, features: Features, metrics: Sequence[Metric]) -> Saved:
    """Raises unless the file is whole, and suits a log with these columns."""
    abstraction = _ARCHIVE.load(path, _read)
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


def _read(described: Any, arrays: Mapping[str, Any]) -> Saved:
    layout, betas = _layout(**described["layout"]), tuple(map(_number, described["betas"]))
    require(0 < len(betas) == len(set(betas)))
    trained, kinds = {}, {}
    for number, (name, reward) in enumerate(described["rewards"].items()):
        encoders, heads = (
            Network(*(arrays[f"{number}.{role}.{part}"] for part in Network._fields))
            for role in _NETWORKS
        )
        _check(encoders, (FOLDS, len(betas)), len(layout.groups), CLASSES)
        _check(heads, (FOLDS, len(betas)), CLASSES + layout.context_width, 1)
        typical, unit = list(map(_texts, reward["typical"])), reward["unit"]
        require(list(map(len, typical)) == [CLASSES] * len(betas))
        scale = _number(reward["mean"]), _number(reward["deviation"])
        trained[name] = Trained(encoders, heads, *scale, typical)
        kinds[name] = Kind(Level(reward["level"]), None if unit is None else _number(unit))
    return Saved(layout, betas, trained, kinds)


def _layout(context: Any, features: Any, ids: Any) -> Layout:
    vocabularies = Vocabulary(**context), Vocabulary(**features)
    for levels in (*ids, *(each for v in vocabularies for each in v.levels.values())):
        require(len(set(_texts(levels))) == len(levels))
    for scale in (each for v in vocabularies for each in v.scales.values()):
        _, deviation, low, high = (_number(scale[k]) for k in ("mean", "deviation", "low", "high"))
        require(deviation > 0 and low <= high and isinstance(scale["blanks"], bool))
    return Layout(*vocabularies, ids)


def _check(network: Network, leading: tuple[int, ...], inputs: int, outputs: int) -> None:
    for array, shape in zip(network, Network.shapes(inputs, outputs), strict=True):
        require(array.shape == leading + shape and array.dtype.kind == "f")
        require(np.isfinite(array).all())


def _number(value: Any) -> float:
    require(math.isfinite(value))
    return float(value)


def _texts(values: Any) -> list[str]:
    require(isinstance(values, list) and all(isinstance(each, str) for each in values))
    return list(values)
