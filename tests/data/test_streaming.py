"""Tables that are too large to hold give the same answers, through bounded parts."""

import tempfile
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import evaluate, figures, random_log
from polars.testing import assert_frame_equal

import slatecast as sc
from slatecast.codec import pack, unpack
from slatecast.data.grouping import join, ordering, row_values, runs, spill, stream
from slatecast.data.grouping.runs import Runs, Scattered, Seen
from slatecast.data.grouping.spill import Dealt
from slatecast.data.rewards import events
from slatecast.options import LogOptions
from slatecast.simulate import playlists
from slatecast.workflows.log_inputs import open_inputs

LOG = random_log()
EVENTS = pl.concat([LOG.filter(reward=1).select("request", "slot")] * 2).vstack(
    pl.DataFrame({"request": [-1, -1, -2], "slot": [1, 1, 2]})
)
WORLD = playlists(requests=400, shuffled_requests=0, slots=3, cards=10)


@pytest.fixture
def shrink(monkeypatch):
    def shrink(cells=300):
        monkeypatch.setattr(spill, "PART_CELLS", cells)
        monkeypatch.setattr(spill, "MOST_PARTS", 4)
        monkeypatch.setattr(stream, "CHUNK_ROWS", 1)
        monkeypatch.setattr(events, "HELD_EVENTS", 0)
        monkeypatch.setattr(ordering, "HELD_CELLS", 2_000)
        monkeypatch.setattr(ordering, "MOST_SLOTS", 5)
        monkeypatch.setattr(join, "HELD_CELLS", 2_000)
        monkeypatch.setattr(row_values, "WINDOW_ROWS", 50)

    return shrink


@pytest.fixture
def files(monkeypatch):
    """The temporary files that get opened."""
    opened, real = [], tempfile.TemporaryFile

    def noted(**options):
        opened.append(real(**options))
        return opened[-1]

    monkeypatch.setattr(tempfile, "TemporaryFile", noted)
    return opened


def in_files(frame, folder, rows):
    folder.mkdir()
    for number, part in enumerate(frame.iter_slices(rows)):
        part.write_parquet(folder / f"{number:03}.parquet")
    return folder


def shuffled(frame):
    return frame.sample(fraction=1, shuffle=True, seed=0)


def ranked(log, candidates):
    policy = next(iter(WORLD.policies.values()))
    options = {"candidates": candidates, "logger": WORLD.logger, "estimators": "rips"}
    return figures(sc.evaluate(log, {"new": policy}, **options))


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 999), st.sampled_from([0, 5_000, None]), st.booleans(), st.booleans())
def test_equal_keys_meet_in_one_small_part_whatever_the_estimate(seed, cells, text, sieve):
    rng = np.random.default_rng(seed)
    tables = [
        pl.DataFrame({"key": rng.zipf(1.3, rows) % 500, "row": np.arange(rows)}).with_columns(
            pl.col("key").cast(pl.String if text else pl.Int64),
            note=pl.when(pl.col("row") % 3 > 0).then(pl.format("a text beyond 12 bytes {}", "row")),
        )
        for rows in (600, 1_500)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spill, "PART_CELLS", 200)
        patch.setattr(spill, "MOST_PARTS", 4)
        dealt = Dealt([table.iter_slices(40) for table in tables], ["key"] * 2, cells, sieve)
        parts = [[pl.concat([tables[0].clear(), *chunks]) for chunks in part] for part in dealt]
    keys = [{*ours["key"], *theirs["key"]} for ours, theirs in parts]
    assert sum(map(len, keys)) == len(set().union(*keys))
    assert all(len(k) == 1 or sum(map(len, p)) <= 200 for k, p in zip(keys, parts, strict=True))
    for table, found in zip(tables, zip(*parts, strict=True), strict=True):
        wanted = pl.col("key").is_in(tables[0]["key"].implode()) | (not sieve)
        assert_frame_equal(pl.concat(found).filter(wanted).sort("row"), table.filter(wanted))


def test_values_come_back_exactly_though_stored_in_fewer_bytes(shrink):
    shrink(0)
    reals = [1.0, 255.0, 256.0, 0.5, 0.1, float("nan"), float("inf"), 1e300, None, -1.0]
    wholes = [1, 255, 256, -1, 2**15, 2**31, 2**53 + 1, -(2**63), None, 0]
    blocks = [
        pl.DataFrame({"real": [0.0] * 70 + [real], "whole": [0] * 70 + [whole]})
        for real, whole in zip(reals, wholes, strict=True)
    ]
    stored = spill.Spill()
    for rows in blocks:
        stored.write(rows, np.zeros(len(rows), int))
    assert_frame_equal(pl.concat(stored.read(0)), pl.concat(blocks), check_exact=True)


def test_a_small_table_stays_off_the_disk_though_it_was_thought_large(files):
    (part,) = Dealt([LOG.iter_slices(100), []], ["request"] * 2, 10**10)
    assert ([rows.height for rows in part[0]], [*part[1]], files) == ([LOG.height], [], [])


@pytest.mark.parametrize("ids", [[5, -3, 5, 0, -3], [2**62, -(2**62), 2**62, 0, -(2**62)]])
def test_runs_are_gathered_however_far_apart_ids_are(ids):
    runs = Runs.gathered(pl.DataFrame({"id": ids}), "id")
    found = sorted(rows.tolist() for rows in np.split(runs.order, runs.offsets[1:-1]))
    assert found == [[0, 2], [1, 4], [3]]


def test_a_key_is_recognised_after_it_went_to_disk(shrink, monkeypatch, files):
    shrink()
    monkeypatch.setattr(runs, "_HELD_KEYS", 100)
    seen = Seen()
    for ids in pl.DataFrame({"id": range(2_000)}).iter_slices(70):
        seen.add(ids["id"])
    seen.check()
    seen.add(pl.Series([1_000]))
    with pytest.raises(Scattered):
        seen.check()
    assert files


@pytest.mark.parametrize("rows", [37, 500])
def test_tables_in_one_order_are_merged_without_a_file(rows, shrink, files, tmp_path):
    order = shuffled(WORLD.log.select("request").unique(maintain_order=True))
    log, candidates = (
        order.join(table, on="request", maintain_order="left_right")
        for table in (WORLD.log.filter(pl.col("request").hash() % 4 > 0), WORLD.candidates)
    )
    expected = ranked(log, candidates)
    shrink()
    found = ranked(in_files(log, tmp_path / "a", rows), in_files(candidates, tmp_path / "b", 333))
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    assert not files


@pytest.mark.parametrize(
    "disorder",
    [
        lambda log, offered: (log, offered.reverse()),
        lambda log, offered: (log, pl.concat([offered[10:], offered[:10]])),
        lambda log, offered: (log, pl.concat([offered[3:], offered[:3]])),
        lambda log, offered: (pl.concat([log[:2], log[3:], log[2:3]]), offered),
        lambda log, offered: (shuffled(log), shuffled(offered)),
    ],
)
@pytest.mark.parametrize("rows", [1_000, 4_000])
def test_any_other_order_gives_the_same_answer(disorder, rows, shrink, files, tmp_path):
    expected = ranked(WORLD.log, WORLD.candidates)
    shrink(1_000)
    log, offered = disorder(WORLD.log, WORLD.candidates)
    found = ranked(in_files(log, tmp_path / "a", 200), in_files(offered, tmp_path / "b", rows))
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    assert all(file.closed for file in files)


def test_a_request_without_candidates_is_named_in_a_large_log(shrink, tmp_path):
    shrink()
    offered = WORLD.candidates.filter(pl.col("request") != WORLD.log["request"][600])
    with pytest.raises(sc.InputError, match=r"row 1, .* this request is missing from"):
        ranked(in_files(WORLD.log, tmp_path / "a", 100), offered)


def test_candidates_that_were_not_logged_are_not_spilled(shrink, files):
    log = WORLD.log.head(30)
    expected = ranked(log, WORLD.candidates)
    shrink(2_000)
    np.testing.assert_allclose(ranked(log, shuffled(WORLD.candidates)), expected, rtol=1e-9)
    assert not files


def test_a_huge_request_is_refused_without_being_held(shrink, monkeypatch, tmp_path):
    shrink(3_000)
    huge = LOG.sample(12_000, with_replacement=True, seed=0).with_columns(request=-1)
    log = shuffled(pl.concat([LOG, huge], how="vertical_relaxed"))
    held, gathered = [], Runs.gathered
    monkeypatch.setattr(Runs, "gathered", lambda r, k: held.append(len(r)) or gathered(r, k))
    with pytest.raises(sc.InputError, match="more than 1,000 rows"):
        evaluate(in_files(log, tmp_path / "log", 1_000))
    assert 0 < max(held) < 5_000
    found = evaluate(tmp_path / "log", "ips", where="request >= 0")
    np.testing.assert_allclose(figures(found), figures(evaluate(LOG, "ips")), rtol=1e-9)


@pytest.mark.parametrize(
    ("events", "options"),
    [
        (EVENTS, {}),
        (EVENTS, {"where": "request > 50"}),
        (EVENTS.drop("slot"), {"combine": "any"}),
        (EVENTS.with_columns(paid=pl.col("request").abs() / 7), {"slate_reward": "paid"}),
        (pl.concat([EVENTS, *[EVENTS[:1]] * 900]), {}),
    ],
)
def test_events_that_are_too_many_to_hold(events, options, shrink, files, tmp_path):
    log = in_files(shuffled(LOG.drop("reward")), tmp_path / "log", 250)
    expected = evaluate(log, "ips", rewards=events, **options)
    shrink(100)
    found = evaluate(log, "ips", rewards=in_files(shuffled(events), tmp_path / "e", 90), **options)
    np.testing.assert_allclose(figures(found), figures(expected), rtol=1e-9)
    assert found.warnings[0].message.startswith(f"3 of the {len(events):,} events")
    assert files


def test_faults_in_events_that_are_too_many_to_hold(shrink):
    shrink()
    log = LOG.drop("reward").with_columns(item=7)
    with pytest.raises(sc.InputError, match="would count twice"):
        evaluate(log, rewards=EVENTS.select("request", item=7))
    with pytest.raises(sc.InputError, match="match no logged request and slot"):
        evaluate(log, rewards=EVENTS.with_columns(pl.col("request") + 10**6))


def test_a_log_that_changes_its_order_gets_no_rewards_of_other_rows(shrink):
    shrink()
    inputs = open_inputs(LogOptions(LOG.drop("reward"), rewards=EVENTS))
    events = inputs.table.joined
    (cells,) = inputs.table.cells(events.keys)
    with pytest.raises(sc.InputError, match="in another order"):
        events.join(replace(cells, raw={name: each.reverse() for name, each in cells.raw.items()}))


def test_matches_are_gathered_from_other_processes():
    table = open_inputs(LogOptions(LOG.drop("reward"), rewards=EVENTS)).table
    events = table.joined
    (cells,) = table.cells(events.keys)
    parts = []
    for some in range(3):
        events.join(cells.filter(cells.origins % 3 == some))
        parts.append(unpack(pack(events.take_matches())))
    with pytest.raises(sc.InputError, match="match no logged"):
        events.check()
    for part in parts * 2:
        events.absorb(part)
    events.check()
    assert events.notes()["unmatched-rewards"].startswith("3 of the")
    parts[0].origins += 1
    with pytest.raises(sc.InputError, match="would count twice"):
        events.absorb(parts[0])
    events.reset_matches()
    events.absorb(parts[0])


@pytest.fixture
def wide():
    lists = LOG.group_by("request", maintain_order=True).agg("reward", "propensity", "new")
    return pl.concat([lists.drop("request")] * 3)


def test_lists_without_ids_are_numbered_through_the_disk(wide, shrink, files, tmp_path):
    expected = figures(evaluate(wide, "ips"))
    shrink(100)
    found = evaluate(in_files(shuffled(wide), tmp_path / "log", 130), "ips")
    np.testing.assert_allclose(figures(found), expected, rtol=1e-9)
    assert found.requests == len(wide)
    assert files


def test_a_table_of_lists_can_be_sent_to_a_cluster(wide, shrink):
    shipping = pytest.importorskip("pyspark.cloudpickle")
    shrink(100)
    inputs = open_inputs(LogOptions(wide))
    there = shipping.loads(shipping.dumps(inputs.table))
    fields = inputs.roles.fields
    assert_frame_equal(pl.concat(there.chunks(fields)), pl.concat(inputs.table.chunks(fields)))


@pytest.mark.parametrize("with_candidates", [False, True])
def test_ragged_slates_fill_their_batches_as_even_ones_do(monkeypatch, tmp_path, with_candidates):
    monkeypatch.setattr(stream, "CHUNK_ROWS", 200)

    def batches(lengths):
        request = np.repeat(np.arange(len(lengths)), lengths)
        rows = pl.DataFrame({"request": request, "reward": 0.0})
        rows = rows.with_columns(slot=pl.int_range(pl.len()).over("request"))
        rows = rows.with_columns(item="slot")
        files = in_files(rows, tmp_path / str(len(set(lengths))), 200)
        inputs = open_inputs(LogOptions(files, candidates=files if with_candidates else None))
        log = inputs.open(None)
        return log.ordering.read(lambda groups: [b for g in groups for b in log.batches(g, 10**6)])

    even, ragged = batches([3] * 3_000), batches([1, 2, 3, 4, 5] * 600)
    assert sum(batch.size for batch in ragged) == 3_000
    assert len(ragged) < 1.5 * len(even)
