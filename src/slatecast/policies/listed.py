"""Policies that are given by their slates: one list for each request, or a sampler's draws.

A chance is a share of the draws. The logger's draws include the logged slate, which is one more of
them. With k matches in m other draws, a weight divides by (k + 1) / (m + 1), which is never 0. The
mean of its inverse is (1 − (1 − p)^(m + 1)) / p, so an estimate lacks only what no draw showed.
The mean weight falls short of 1 by that share, for which every interval allows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.data.batch import Batch
from slatecast.data.fields import Field
from slatecast.data.grouping.stream import MOST_SLOTS
from slatecast.data.inputs import Inputs
from slatecast.data.list_table import REPEATED, located
from slatecast.data.slates import Slates
from slatecast.errors import InputError
from slatecast.options import Data
from slatecast.policies.distribution import Distribution, Independent, Odds, Ranking, stratified
from slatecast.policies.policy import Chances, Gives, Policy
from slatecast.policies.rankings.overlap import NEVER
from slatecast.policies.scored import Drawn

#: From one request's candidates and a random generator, to slates of item ids.
Sampler = Callable[[pl.DataFrame, np.random.Generator], Sequence[Sequence[object]]]

_GIVES = frozenset({Gives.SLATE, Gives.PREFIX, Gives.MARGINAL, Gives.FULL})
#: Below the log chance of any slate that can be shown.
_IMPOSSIBLE = -2 * NEVER * MOST_SLOTS


@dataclass(frozen=True)
class Listed(Ranking):
    """Each of a request's slates is as likely as any other."""

    slates: Slates
    #: A hash for each request. Those with the same one have the same draws.
    shared_by: Keys | None

    @property
    def is_fixed(self) -> bool:
        return len(self.slates.candidates) == len(self.slates.counts)

    def marginal(self, shown: Ints) -> Floats:
        return self._shares(self._matches(shown))

    def log_prefix(self, shown: Ints) -> Floats:
        shares = self._shares(np.logical_and.accumulate(self._matches(shown), axis=1))
        return np.log(shares, out=np.full(shares.shape, _IMPOSSIBLE), where=shares > 0)

    def draw(self, keys: Keys, seed: int, draws: int) -> Ints:
        picks = stratified(keys, seed, 1, draws)[:, 0] * self.slates.counts[:, None]
        return self.slates.candidates[self.slates.starts[:, None] + picks.astype(np.int64)]

    def marginals_to(self, depth: int) -> Floats:
        """Requests with one list of candidates have the same slates, in the places they fill."""
        slates, lists = self.slates, self.lists
        cells = slates.candidates * depth + slates.spread(self.places)
        shares = (1 / slates.counts).repeat(slates.counts * cells.shape[1])
        sums = np.bincount(cells.ravel(), shares, len(lists.owner) * depth).reshape(-1, depth)
        filled = np.bincount(
            (self.source * depth + self.places).ravel(), None, len(lists.sizes) * depth
        )
        return np.asarray(sums / filled.reshape(-1, depth).clip(min=1)[lists.owner])

    def beyond(self, logger: Distribution, keys: Keys) -> Floats:
        if isinstance(logger, Independent):
            never = (logger.probabilities[self.slates.candidates] == 0).any(axis=1, keepdims=True)
            return self._shares(never)[:, 0]
        return super().beyond(logger, keys)

    @cached_property
    def _marginals(self) -> Floats:
        """They depend on the batch's places, so they are not kept with shared candidates."""
        return self.marginals_to(self.depth)

    def _matches(self, shown: Ints) -> Mask:
        return np.asarray(self.slates.candidates == self.slates.spread(shown))

    def _shares(self, marks: Mask) -> Floats:
        totals = np.add.reduceat(marks, self.slates.starts, dtype=np.int32)
        return np.asarray(totals / self.slates.counts[:, None])


def from_table(inputs: Inputs, data: Data, is_logger: bool) -> Policy:
    number, spec = inputs.read_lists(data, is_logger)
    if spec.draw and spec.request:
        gives = _GIVES | {Gives.DRAWN}
        return Policy("lists", gives, lambda batch: _on(batch, batch.slates[number]), "draws")
    if spec.draw:

        def on(batch: Batch) -> Chances:
            queries = batch.queries if spec.query else np.zeros_like(batch.keys)
            return _on(batch, batch.slates[number], queries)

        return Policy("lists", _GIVES | {Gives.DRAWN, Gives.REUSED}, on, "draws")
    if inputs.candidates and not inputs.candidates.ranking:
        gives = _GIVES | {Gives.INDEPENDENT}
        return Policy("lists", gives, lambda batch: _by_slot(batch, batch.slates[number]), "lists")
    return Policy("lists", _GIVES, lambda batch: _on(batch, batch.slates[number]), "lists")


def from_sampler(inputs: Inputs, sampler: Sampler, is_logger: bool) -> Policy:
    keys = inputs.need_candidates("A function that draws slates").keys
    offered, context = [*keys, *inputs.read_features()], inputs.read_context()
    inputs.unshare = True

    def on(batch: Batch) -> Chances:
        assert batch.candidates is not None
        slates = batch.once(on, lambda: _drawn(batch, sampler, offered, context, is_logger))
        return _on(batch, slates.including(batch.candidates.shown) if is_logger else slates)

    return Policy("lists", _GIVES | {Gives.DRAWN}, on, "draws")


def _on(batch: Batch, slates: Slates, shared_by: Keys | None = None) -> Chances:
    offered = batch.candidates
    assert offered is not None
    listed = Listed(offered.lists, offered.source, offered.places, None, slates, shared_by)
    return Drawn(listed, offered.shown)


def _by_slot(batch: Batch, slates: Slates) -> Chances:
    """One list is a sure choice in each slot."""
    offered = batch.candidates
    assert offered is not None
    logits = np.full(len(offered.lists.order), -2 * NEVER)
    logits[slates.candidates] = 0
    sure = Independent(offered.lists, offered.source, offered.places, None, Odds(logits))
    return Drawn(sure, offered.shown)


def _drawn(
    batch: Batch, sampler: Sampler, fields: Sequence[Field], context: Sequence[Field], role: int
) -> Slates:
    """Seeded by the request and the `role`, so that a candidate's draws are not the logger's."""
    offered = batch.candidates
    assert offered is not None
    offered = offered.unshared()  # each request's candidates are then adjacent
    lists, parts = offered.lists, []
    edges = np.append(lists.offsets[offered.source[:, 0]], len(lists.order))
    owners = np.arange(batch.size).repeat(np.diff(edges))
    columns = {field.text: batch.per_request(field).gather(owners) for field in context}
    frame = pl.DataFrame(columns | {field.text: lists.column(field) for field in fields})
    for request, key in enumerate(batch.keys.tolist()):
        own = frame[int(edges[request]) : int(edges[request + 1])]
        drawn = sampler(own, np.random.default_rng([key, role]))
        parts.append(_cut(drawn, offered.places[request]))
    counts, items = np.array([len(part) for part in parts]), np.concatenate(parts)
    ids = items.ravel().tolist() if items.dtype == object else items.ravel()
    cells = np.arange(items.size).reshape(items.shape)
    assert batch.candidates is not None
    slates = located(batch.candidates, counts, pl.Series(ids), cells)
    faults = [(slates.candidates < 0, "that is not among its candidates", "Return their ids.")]
    faults += [(slates.repeats(), "twice", REPEATED)] if offered.ranking else []
    for marks, problem, remedy in faults:
        batch.reject(
            np.logical_or.reduceat(marks.any(axis=1), slates.starts),
            batch.roles.request,
            f"for this request, the function drew a slate with an item {problem}",
            remedy,
        )
    return slates


def _cut(drawn: Sequence[Sequence[object]], places: Ints) -> np.ndarray:
    """By [draw, slot]."""
    depth = int(places[-1]) + 1
    try:
        slates = np.asarray(drawn if isinstance(drawn, np.ndarray) else [s[:depth] for s in drawn])
    except (TypeError, ValueError, IndexError):
        slates = np.empty(0)
    if slates.ndim != 2 or not len(slates) or slates.shape[1] < depth:
        raise InputError(
            f"A function that draws slates must return a list of them, each of at least {depth} "
            "item ids, as the log fills so many slots.\nCall your sampler in a loop, 200 times."
        )
    return slates[:, places]
