"""The items that mark out each class."""

import numpy as np
import polars as pl

from slatecast.arrays import Floats
from slatecast.models.features import PLACE

_NAMED, _COMMONEST = 3, 500


def typical_items(frame: pl.DataFrame, members: Floats) -> list[str]:
    """For each class, the items that its slates show most in excess of all slates.

    `frame` is a training frame, and `members` each request's share in each class.
    """
    from scipy.sparse import csr_array

    items = frame["item"].cast(pl.String)
    common = items.value_counts().sort("count", "item", descending=[True, False])["item"]
    names = common.head(_COMMONEST).to_list()
    codes = items.cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int64)
    cells = codes.fill_null(len(names)).to_numpy(), np.cumsum(frame[PLACE].to_numpy() == 0) - 1
    shows = csr_array((np.ones(frame.height), cells), (len(names) + 1, len(members)))[:-1]
    excess = (shows @ members - np.outer(shows.sum(axis=1), members.mean(axis=0))).round(6).T
    best = np.argsort(-excess, axis=1, kind="stable")[:, :_NAMED]
    return [
        ", ".join(names[item] for item in some if gains[item] > 0)
        for some, gains in zip(best, excess, strict=True)
    ]
