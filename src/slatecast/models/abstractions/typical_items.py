"""The items that mark out each class."""

import numpy as np
import polars as pl

from slatecast.arrays import Floats
from slatecast.models.encoding import commonest, places_among
from slatecast.models.features import request_numbers

_NAMED, _COMMONEST = 3, 500


def typical_items(frame: pl.DataFrame, members: Floats) -> list[str]:
    """For each class, the items that its slates show most in excess of all slates.

    `frame` is a training frame, and `members` each request's share in each class.
    """
    from scipy.sparse import csr_array

    names = commonest(frame["item"], _COMMONEST)
    codes = places_among(frame["item"], names)
    cells = codes.fill_null(len(names)).to_numpy(), request_numbers(frame)
    shows = csr_array((np.ones(frame.height), cells), (len(names) + 1, len(members)))[:-1]
    excess = (shows @ members - np.outer(shows.sum(axis=1), members.mean(axis=0))).round(6).T
    best = np.argsort(-excess, axis=1, kind="stable")[:, :_NAMED]
    return [
        ", ".join(names[item] for item in some if gains[item] > 0)
        for some, gains in zip(best, excess, strict=True)
    ]
