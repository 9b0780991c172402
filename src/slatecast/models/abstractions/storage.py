"""A learned abstraction as one .npz file: arrays, and a JSON description."""

import json
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from slatecast.data.roles import Metric
from slatecast.errors import InputError, listed
from slatecast.models.abstractions.abstraction import FOLDS, Abstraction, Trained
from slatecast.models.abstractions.layout import Layout
from slatecast.models.abstractions.networks import CLASSES, Network
from slatecast.models.features import Features, Vocabulary
from slatecast.output import writing

FORMAT = 1
_NETWORKS = "encoders", "heads"
_MOST_BYTES = 2**31


def save(abstraction: Abstraction, path: str, inputs: Iterable[str]) -> None:
    rewards = {}
    arrays: dict[str, Any] = {}
    for number, (name, trained) in enumerate(abstraction.trained.items()):
        rewards[name] = {key: getattr(trained, key) for key in ("mean", "deviation", "typical")}
        for role in _NETWORKS:
            parts = getattr(trained, role)._asdict()
            arrays |= {f"{number}.{role}.{part}": array for part, array in parts.items()}
    described = {
        "format": FORMAT,
        "betas": abstraction.betas,
        "layout": asdict(abstraction.layout),
        "rewards": rewards,
    }
    arrays["description"] = np.frombuffer(json.dumps(described).encode(), np.uint8)
    with writing(path, inputs) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def load(path: str, features: Features, metrics: Sequence[Metric]) -> Abstraction:
    """Raises unless the file is whole, and suits a log with these columns."""
    remedy = "Train it again with lips(save=…)."
    try:
        abstraction = _read(path)
    except OSError as error:
        raise InputError(f"{path!r} cannot be read: {error.strerror or error}.") from None
    except (ValueError, TypeError, LookupError, AttributeError, EOFError, zipfile.BadZipFile):
        problem = f"is not an abstraction in format {FORMAT}, or is damaged"
        raise InputError(f"{path!r} {problem}.\n{remedy}") from None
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
        raise InputError(f"{path!r} was learned for {learned}, not {listed(missing)}.\n{remedy}")
    return abstraction


def _read(path: str) -> Abstraction:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
            raise ValueError
    with np.load(path, allow_pickle=False) as arrays:
        described = json.loads(arrays["description"].tobytes())
        if described["format"] != FORMAT:
            raise ValueError
        layout = Layout(**described["layout"])
        vocabularies = {k: Vocabulary(**getattr(layout, k)) for k in ("context", "features")}
        layout = replace(layout, **vocabularies)  # type: ignore[arg-type]
        betas, trained = tuple(map(float, described["betas"])), {}
        for number, (name, rest) in enumerate(described["rewards"].items()):
            encoders, heads = (
                Network(*(arrays[f"{number}.{role}.{part}"] for part in Network._fields))
                for role in _NETWORKS
            )
            _check(encoders, (FOLDS, len(betas)), len(layout.groups), CLASSES)
            _check(heads, (FOLDS, len(betas)), CLASSES + layout.context_width, 1)
            trained[name] = Trained(encoders, heads, **rest)
    return Abstraction(layout, betas, trained)


def _check(network: Network, leading: tuple[int, ...], inputs: int, outputs: int) -> None:
    for array, shape in zip(network, Network.shapes(inputs, outputs), strict=True):
        if array.shape != leading + shape or not np.isfinite(array).all():
            raise ValueError
