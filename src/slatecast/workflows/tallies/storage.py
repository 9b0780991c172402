"""A tally as a file. docs/tallies.md describes the format."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from slatecast import __version__
from slatecast.errors import InputError
from slatecast.models.archive import Archive, require
from slatecast.packing import class_at, flatten, home_of, pooled, rebuild, unpooled
from slatecast.workflows.tallies.record import Record

_ARCHIVE = Archive(
    "a tally",
    "Write one with `slatecast evaluate --save-tally FILE`. If a later release wrote it, upgrade.",
    format=1,
)

#: All that a file can build. A class may move, but its name here and its fields' names are the
#: format: never change them, and give a new field a default.
_CLASSES = {
    "record": "workflows.tallies.record:Record",
    "part": "workflows.tallies.record:Part",
    "read": "workflows.concluding:Read",
    "fingerprint": "workflows.fingerprint:Fingerprint",
    "tally": "inference.tally:Tally",
    "profile": "data.profile:Profile",
    "spread": "data.profile:Spread",
    # Settings
    "settings": "workflows.tallies.settings:Settings",
    "policy": "workflows.tallies.settings:Described",
    "candidates": "workflows.tallies.settings:Offered",
    "gives": "policies.policy:Gives",
    "spec": "specs:Spec",
    "roles": "data.roles:Roles",
    "metric": "data.roles:Metric",
    "level": "data.roles:Level",
    "field": "data.fields:Field",
    "field kind": "data.fields:Kind",
    "guardrail": "inference.guardrails:Guardrail",
    # Models
    "fitted": "workflows.fitted:Fitted",
    "features": "models.features:Features",
    "vocabulary": "models.encoding:Vocabulary",
    "logger": "models.logger:FittedLogger",
    "logger encoding": "models.logger:LoggerEncoder",
    "SlateModel": "models.rewards.model:SlateModel",
    "SlateEncoder": "models.rewards.encoder:SlateEncoder",
    "Regression": "models.rewards.regression:Regression",
    "FittedEffect": "models.rewards.regression:FittedEffect",
    "Constant": "models.rewards.regressors:Constant",
    "Trees": "models.rewards.regressors:Trees",
    "Perceptron": "models.rewards.regressors:Perceptron",
    "PlainColumns": "models.rewards.regressors:PlainColumns",
    "Family": "models.glm:Family",
    "Bend": "models.rewards.bend:Bend",
    "Effect": "models.rewards.effects:Effect",
    "Part": "models.rewards.slates:Part",
    "PartKind": "models.rewards.slates:PartKind",
    "lips listing": "models.abstractions.given:Listing",
    "lips ready": "models.abstractions.learned:Ready",
    "lips abstraction": "models.abstractions.abstraction:Abstraction",
    "lips trained": "models.abstractions.abstraction:Trained",
    "lips layout": "models.abstractions.layout:Layout",
    "lips network": "models.abstractions.networks:Network",
}
_NAMES = {home: name for name, home in _CLASSES.items()}


def save(record: Record, path: str | os.PathLike[str], inputs: Iterable[str]) -> None:
    arrays: dict[str, Any] = {}
    _ARCHIVE.save(path, {"tally": flatten(record, arrays, _name)}, pooled(arrays), inputs)


def load(path: str | os.PathLike[str]) -> Record:
    def read(described: Any, arrays: Mapping[str, Any]) -> tuple[Record, bool]:
        record = rebuild(described["tally"], unpooled(arrays), _named)
        require(isinstance(record, Record) and record.parts)
        is_whole = record.is_whole()
        require(is_whole or record.version != __version__)
        return record, is_whole

    record, is_whole = _ARCHIVE.load(path, read)
    if not is_whole:
        raise InputError(
            f"{os.fspath(path)!r} was saved by Slatecast {record.version}, and lacks sums that "
            f"{__version__} reads.\nUse that release, or tally the logs again."
        )
    return record


def digest(value: object) -> str:
    arrays: dict[str, Any] = {}
    found = hashlib.sha256(json.dumps(flatten(value, arrays, _name)).encode())
    for array in arrays.values():
        found.update(array.tobytes())
    return found.hexdigest()


def _name(kind: type) -> str:
    return _NAMES[home_of(kind)]


def _named(name: str) -> Any:
    return class_at(_CLASSES[name])
