"""The inputs of a job whose models were fitted to an earlier log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from slatecast.data.fields import Field
from slatecast.data.inputs import Inputs


@dataclass(kw_only=True)
class Reusing(Inputs):
    """Models get the columns that they were fitted to, read as numbers or text as they were then.

    So it does not matter what else a glob matches in this log, or what its values look like.
    """

    #: By the learner's name.
    models: Mapping[str, Any]
    known_context: Sequence[Field]
    known_features: Sequence[Field]

    @cached_property
    def context(self) -> list[Field]:
        flag = "--context, which the tally's models read"
        found = [self.table.field(each.text, each.kind, flag) for each in self.known_context]
        self._constants += found
        return found

    @cached_property
    def features(self) -> list[Field]:
        self.need_candidates("A model")
        flag = "--features, which the tally's models read"
        return [self.offered(each.text, each.kind, flag) for each in self.known_features]
