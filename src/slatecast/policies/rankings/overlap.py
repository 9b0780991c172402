"""Which rankings a Plackett–Luce logger can show."""

import numpy as np

from slatecast.arrays import Floats
from slatecast.data.grouping.runs import offsets_of, spans
from slatecast.data.lists import Ragged

#: A candidate whose log-odds are this far behind another's has no chance in float64.
NEVER = 746.0


def keeps_tiers(lists: Ragged, logger: Floats, logits: Floats, depth: int) -> Floats:
    """For each list, the chance that a ranking by `logits` is one that `logger` can show.

    The logger's candidates fall into tiers, each of which it uses up before the next. A ranking
    does the same when, in every tier, all that lies below (merged into one item) comes too late.
    """
    from slatecast.policies.rankings.marginals import slot_marginals

    order = np.lexsort((-logger, lists.owner))
    logits = logits[order]
    breaks = np.flatnonzero(-np.diff(logger[order]) >= NEVER) + 1
    edges = np.union1d(lists.offsets, breaks)
    starts, ends, owners = edges[:-1], edges[1:], lists.owner[edges[:-1]]
    slots = np.minimum(ends - starts, lists.offsets[owners] + depth - starts)
    below = lists.offsets[owners + 1] - ends
    inside = np.ones(len(lists.sizes))
    for count in np.unique(slots[(slots > 0) & (below > 0)]).tolist():
        tiers = (slots == count) & (below > 0)
        rest = Ragged(offsets_of(below[tiers]), shared=False)
        sizes = (ends - starts)[tiers] + 1
        offsets, merged = offsets_of(sizes), logits[spans(starts[tiers], sizes)]
        merged[offsets[1:] - 1] = rest.log_sum_exp(logits[spans(ends[tiers], below[tiers])])
        early = slot_marginals(merged, offsets, count)[offsets[1:] - 1].sum(axis=1)
        np.multiply.at(inside, owners[tiers], (1 - early).clip(0, 1))
    return inside
