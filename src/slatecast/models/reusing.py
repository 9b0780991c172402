"""The inputs of a job whose models were fitted to an earlier log."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from slatecast.data.inputs import Inputs


@dataclass(kw_only=True)
class Reusing(Inputs):
    #: By the learner's name.
    models: Mapping[str, Any]
