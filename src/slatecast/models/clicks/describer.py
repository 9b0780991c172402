"""From a batch to the click model's units and pages."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.data.batch import Batch
from slatecast.data.columns.table import ORIGIN
from slatecast.data.grouping.runs import numbered
from slatecast.data.keys import GOLDEN, content_hash, factorised, mix, row_hashes, stable_hash
from slatecast.models.clicks.pages import Pages
from slatecast.models.clicks.placements import item_keys, pair_keys, summarised
from slatecast.models.clicks.sample import (
    CLOCK,
    EXPOSURE,
    ITEM,
    NEW,
    OFF_PAGE,
    OWN,
    PLACED,
    QUERY,
    RANKS,
    UNIT,
    VALUED,
    ClickSample,
)
from slatecast.models.features import CLUSTER, KEY, Features
from slatecast.policies.distribution import Ranking
from slatecast.policies.sorted_ranking import ranks_within

_DRAWING = 0xC11C  # keeps the policies' slates apart from other random numbers
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Describer:
    """An entry is a candidate of the batch, or without any, one of its rows."""

    batch: Batch
    features: Features
    #: The logger, if it is known in full, and the policies.
    logger: Ranking | None
    policies: Mapping[str, Ranking]
    #: By [request, slot]: the log of the attention that the user gave, or 0.
    known: Floats
    #: The requests that the placements have not counted, and that add their own slates to them.
    is_new: Mask

    @cached_property
    def requests(self) -> pl.DataFrame:
        """Without a query column, requests with the same context and candidates are one query."""
        batch, offered = self.batch, self.batch.candidates
        requests, queries = self.features.requests(batch), batch.queries
        if batch.roles.query is None:
            queries = self._hashed(requests.drop(KEY, CLUSTER)) * GOLDEN
            if offered and offered.lists.table is not batch.table:
                queries += offered.lists.once(self.features, self._list_keys)[offered.source[:, 0]]
            elif offered:  # they include what was shown, so only the lists tell what was asked
                items = stable_hash(offered.lists.column(offered.lists.item))
                queries += sum(items[s.candidates[s.starts]].sum(axis=1) for s in batch.slates)
        return requests.with_columns(pl.Series(QUERY, queries))

    def _hashed(self, context: pl.DataFrame) -> Keys:
        return content_hash(context) if context.width else np.zeros_like(self.batch.keys)

    def _list_keys(self) -> Keys:
        assert self.batch.candidates is not None
        lists = self.batch.candidates.lists
        items = stable_hash(lists.column(lists.item)) | np.uint64(1)
        keys = np.add.reduceat(items, starts := lists.offsets[:-1])
        for field in self.features.item[1:]:
            is_number = lists.rows[field.key].dtype.is_float()
            values = (
                lists.numbers(field).view(np.uint64)
                if is_number
                else stable_hash(lists.column(field))
            )
            keys = mix(keys) + np.add.reduceat(values * items, starts)
        return keys

    @cached_property
    def shown(self) -> Ints:
        """Entries by [request, slot]."""
        offered, index = self.batch.candidates, self.batch.index
        return offered.shown if offered else np.arange(index.size).reshape(index.shape)

    @cached_property
    def situations(self) -> Keys:
        """A hash of all about a request that its items' appeal may depend on."""
        context = self._hashed(self.requests.drop(KEY, CLUSTER, QUERY))
        keys = pair_keys(self.requests[QUERY].to_numpy(), context)
        if self.is_new.any():
            keys += row_hashes(item_keys(self.batch) + self._settings[:, None]) * self.is_new
        return keys

    @cached_property
    def _settings(self) -> Keys:
        """A hash of each request's places, and of the attention that they get."""
        return row_hashes(mix(self.batch.places.view(np.uint64) + self.known.view(np.uint64)))

    def units(self, requests: Ints, entries: Ints) -> tuple[pl.DataFrame, Ints]:
        """The distinct units among these entries of these requests, and the number of each."""
        used, entry = numbered(entries)
        described, hashes = self._entries(used)
        # Without the mix, a query and an item could swap their ids and keep their key.
        keys = pair_keys(self.situations[requests], mix(hashes)[entry])
        firsts, numbers = factorised(keys)
        requests, entries = requests[firsts], entries[firsts]
        own = np.full(len(firsts), -1, np.int32)
        for shown, places in zip(self.shown.T, self.batch.places.T, strict=True):
            np.copyto(own, places[requests], "unsafe", where=shown[requests] == entries)
        ours = pl.DataFrame({OWN: own, NEW: self.is_new[requests], UNIT: keys[firsts]})
        theirs = self.requests.drop(KEY, CLUSTER)[requests]
        return theirs.hstack([*described[entry[firsts]], *ours]), numbers

    def _entries(self, used: Ints) -> tuple[pl.DataFrame, Keys]:
        """With a hash of each."""
        if (offered := self.batch.candidates) is None:
            return pl.DataFrame({ITEM: (keys := item_keys(self.batch).ravel()[used])}), keys
        lists, frame = offered.lists, self.features.candidates(offered.lists, used)
        # A policy's exposure stands for its score, whatever that is and whatever its scale.
        curve = (1.0 + np.arange(offered.places.max() + 1)) ** -0.5
        exposures = (policy.exposure(used, curve) for policy in self.policies.values())
        frame = frame.hstack([pl.Series(f"{EXPOSURE} {n}", x) for n, x in enumerate(exposures)])
        keys, columns = content_hash(frame), [pl.Series(ITEM, stable_hash(frame[ITEM]))]
        scores = [each for each in self.features.item if lists.rows[each.key].dtype.is_float()]
        if self.logger is not None:
            placed = summarised(self.logger.slot_marginals()[used])
            keys += mix(placed[:, 1].view(np.uint64))
            columns.append(pl.Series(PLACED, placed))
        elif scores:
            ranks, length = np.empty((len(used), len(scores)), np.uint8), self.batch.length
            for column, score in zip(ranks.T, scores, strict=True):
                found = ranks_within(length, lists.numbers(score), lists, used)
                column[:] = np.where(found < length, found, OFF_PAGE).clip(max=OFF_PAGE)
                keys = keys * GOLDEN + column
            columns.append(pl.Series(RANKS, ranks))
        return frame.with_columns(columns), keys

    def sample(self, rewards: Floats, is_valued: Mask) -> ClickSample:
        """The logged pages, and for the marked requests one page from each policy."""
        batch, offered, valued = self.batch, self.batch.candidates, np.flatnonzero(is_valued)
        lists = offered.source[:, 0].astype(np.uint64) if offered else np.uint64(0)
        cases = mix(self.situations + self._settings) + lists
        slates = self.shown.astype(np.uint64) if offered else item_keys(batch)
        logged, page = factorised(mix(cases) + row_hashes(slates))
        rows, entries = [logged], [self.shown[logged]]
        page = page[:, None].repeat(1 + len(self.policies), axis=1)
        alike = factorised(cases[valued])
        for column, policy in enumerate(self.policies.values() if len(valued) else (), 1):
            each = np.arange(len(valued))
            firsts, numbers = alike if policy.is_fixed else (each, each)
            page[valued, column] = sum(map(len, rows)) + numbers
            rows.append(valued[firsts])
            entries.append(policy.draw(batch.keys, _DRAWING, 1)[rows[-1], 0])
        owners = np.concatenate(rows)
        units, unit = self.units(owners.repeat(batch.length), np.concatenate(entries).ravel())
        unit = unit.reshape(-1, batch.length)
        kept, numbers = factorised(
            keys := row_hashes(units[UNIT].to_numpy()[unit]) + self._settings[owners]
        )
        places, known = batch.places[owners[kept]], self.known[owners[kept]]
        columns = pl.Series(VALUED, is_valued), pl.Series(CLOCK, self._clock())
        requests = self.requests.select(KEY, CLUSTER, QUERY).hstack([*columns])
        # Single precision halves the memory of the sample.
        units = units.with_columns(pl.col(pl.Float64).clip(-_LARGEST, _LARGEST).cast(pl.Float32))
        pages = Pages.of(unit[kept], places, known)
        return ClickSample(units, pages, keys[kept], requests, numbers[page], rewards.ravel())

    def _clock(self) -> Ints:
        """Requests come in the order of their ids if those are whole numbers, else of the rows."""
        batch = self.batch
        ids = batch.per_request(batch.roles.request) if batch.roles.request else None
        if ids is None or not ids.dtype.is_integer():
            ids = batch.rows[ORIGIN].gather(batch.index[:, 0])
        return ids.cast(pl.Int64, wrap_numerical=True).to_numpy()
