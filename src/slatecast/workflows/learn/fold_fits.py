"""What both trainers do: refuse a log that is too small, and join the folds' fits as a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from slatecast.arrays import Floats
from slatecast.data.inputs import Inputs
from slatecast.errors import InputError
from slatecast.models.features import CLUSTER, KEY, SLOT, Features
from slatecast.models.folds import user_folds
from slatecast.models.ranker.basis import Basis
from slatecast.models.ranker.model import QUERY, Model, fingerprint
from slatecast.models.ranker.trees import TreeText

#: The most rows times columns of a matrix.
MOST_CELLS = 30_000_000
_FEWEST_REWARDS, _FEWEST_USERS = 30, 25


@dataclass(frozen=True)
class FoldFit:
    coefficients: Floats
    #: Trees, a user's fitted model, or None.
    added: Any = None


def check_size(inputs: Inputs, rewards: pl.Series, requests: pl.DataFrame) -> None:
    name, metric = inputs.table.name, inputs.roles.metrics[0].name
    unusual = len(rewards) - int(rewards.unique_counts().to_numpy().max())
    if unusual < _FEWEST_REWARDS:
        raise InputError(
            f"{name} has too few rewards to learn from: {unusual} of {len(rewards):,} values of "
            f"{metric!r} differ from the most common one, and it takes {_FEWEST_REWARDS}.\n"
            "Log for longer, or choose a more frequent reward."
        )
    users = requests[CLUSTER].n_unique()
    if users < _FEWEST_USERS or np.ptp(user_folds(requests[CLUSTER].to_numpy())) == 0:
        raise InputError(
            f"{name} has too few users to hold some out: {users}, and it takes {_FEWEST_USERS}.\n"
            "Use more data, or --user none if the requests are independent."
        )


def assembled(
    inputs: Inputs,
    features: Features,
    basis: Basis,
    requests: pl.DataFrame,
    fits: Sequence[FoldFit],
) -> Model:
    offered = inputs.need_candidates("Learning a policy")
    fields = {
        "request": offered.request or inputs.roles.request,
        SLOT: offered.slot,
        **({QUERY: query} if (query := offered.query or inputs.roles.query) else {}),
        **dict(zip(features.item_columns, features.item, strict=True)),
        **dict(zip(features.context_columns, features.context, strict=True)),
    }
    requests, added = requests.sort(KEY), [each.added for each in fits]
    return Model(
        basis,
        {column: field.text if field else column for column, field in fields.items()},
        np.array([each.coefficients for each in fits], np.float32),
        fingerprint(requests[KEY].to_numpy()),
        user_folds(requests[CLUSTER].to_numpy()).astype(np.uint8),
        [each if isinstance(each, TreeText) else None for each in added],
        estimators=[None if isinstance(each, TreeText) else each for each in added],
    )
