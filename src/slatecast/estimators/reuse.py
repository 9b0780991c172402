"""The noise in a sampler's draws, where many requests share them.

Draws that are a request's own add noise which the jackknife sees. Where n requests share m draws,
those are a second sample, whose variance is at most n / m times the requests' own. A sketch
(Alon et al., 1999) adds up n² / m over the queries, in any order and on any number of days.
"""

import numpy as np

from slatecast.arrays import Floats
from slatecast.estimators.terms import Layout, Term
from slatecast.policies.listed import Listed
from slatecast.policies.policy import Chances

#: The sketch is then within about 6%.
_CELLS = 512


def _sketch(policy: Chances) -> Floats:
    draws = policy.distribution
    assert isinstance(draws, Listed)
    assert draws.shared_by is not None
    signs = np.where(draws.shared_by >> np.uint64(63), 1.0, -1.0)
    cells = (draws.shared_by % np.uint64(_CELLS)).astype(np.int64)
    return np.bincount(cells, signs / np.sqrt(draws.slates.counts), _CELLS).astype(np.float64)


OF_LOGGER = Term(
    "reuse of the logger's draws", lambda v: _sketch(v.logger), personal=False, layout=Layout.POOLED
)
OF_POLICY = Term("reuse of draws", lambda v: _sketch(v.policy), layout=Layout.POOLED)
