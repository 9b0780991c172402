"""Keys and shown items are found where a plain search finds them."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slatecast.data.fields import Kind
from slatecast.data.grouping.join import Index
from slatecast.options import LogOptions
from slatecast.workflows.log_inputs import open_inputs

KEYS = st.integers(-5, 20) | st.sampled_from([-(2**63), 2**63 - 1])


@settings(max_examples=60, deadline=None)
@given(st.lists(KEYS, unique=True), st.lists(KEYS), st.sampled_from([pl.Int64, pl.String]))
def test_an_index_gives_each_key_its_place(known, wanted, dtype):
    known_keys, wanted_keys = (pl.Series(e, dtype=pl.Int64).cast(dtype) for e in (known, wanted))
    expected = [known.index(key) if key in known else -1 for key in wanted]
    assert Index(known_keys).find(wanted_keys).tolist() == expected


@pytest.mark.parametrize("by_slot", [False, True])
@pytest.mark.parametrize("sizes", [[8] * 9, [2, 17, 3, 16, 4, 5, 9, 2], [33, 2]])
def test_each_shown_item_is_found_in_its_own_list(sizes, by_slot):
    rng = np.random.default_rng(0)
    rows = [
        (request, slot, item)
        for request, size in enumerate(sizes)
        for slot in (1, 2)[: 1 + by_slot]
        for item in rng.permutation(40)[:size].tolist()
    ]
    offered = pl.DataFrame(rows, ["request", "slot", "item"], orient="row").with_row_index("row")
    log = offered.group_by("request", "slot").head(2 - by_slot).with_columns(reward=0)
    if not by_slot:
        log, offered = log.with_columns(slot=pl.col("row") % 2), offered.drop("slot")
    inputs = open_inputs(LogOptions(log, candidates=offered.reverse()))
    ours, theirs = inputs.logged("row", Kind.NUMBER, ""), inputs.offered("row", Kind.NUMBER, "")
    opened = inputs.open()
    (batch,) = opened.ordering.read(
        lambda groups: [b for g in groups for b in opened.batches(g, 99)]
    )
    found = batch.candidates.lists.numbers(theirs)[batch.candidates.shown]
    np.testing.assert_array_equal(found, batch.numbers(ours))
