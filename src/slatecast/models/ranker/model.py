"""A trained scoring policy, and its file: arrays and a JSON description."""

import operator
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slatecast.archive import Archive
from slatecast.arrays import Floats, Ints, Keys
from slatecast.data.columns.parsing import parse_ids, parse_labels, parse_numbers
from slatecast.data.keys import stable_hash
from slatecast.data.names import fold
from slatecast.errors import InputError
from slatecast.models.clicks.placements import pair_keys
from slatecast.models.encoding import KeyIndex
from slatecast.models.features import SLOT
from slatecast.models.folds import FOLDS
from slatecast.models.ranker.basis import PLACED, Basis
from slatecast.models.ranker.own_model import predicted
from slatecast.models.ranker.trees import TreeText

FILE, QUERY = "model.npz", "query"
_CHUNK_CELLS = 2_000_000


def fingerprint(keys: Keys) -> NDArray[np.uint32]:
    return (keys >> np.uint64(32)).astype(np.uint32)


@dataclass(frozen=True)
class Memory:
    """What the log taught of single items of the queries that recur, beyond their features."""

    pairs: KeyIndex
    #: By [fold, pair].
    effects: NDArray[np.float32]

    def of(self, frame: pl.DataFrame, has_queries: bool) -> Floats:
        """By [fold, row]."""
        items = stable_hash(frame["item"])
        queries = stable_hash(frame[QUERY]) if has_queries else np.zeros_like(items)
        codes = self.pairs.codes(pair_keys(queries, items))
        return np.asarray(self.effects[:, codes] * (codes >= 0), np.float64)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Scores a frame with a row for each candidate, so `sc.top(model)` is a policy.

    It holds a fit for each fold of the users. A request that it was trained on gets the fit that
    never saw its user, and any other request gets their mean.
    """

    basis: Basis
    #: The user's name for each column of the basis, and for "request" and any "query".
    names: dict[str, str]
    #: By [fold, item term, context term].
    coefficients: NDArray[np.float32]
    #: A sorted 32-bit hash of each training request, and its fold.
    requests: NDArray[np.uint32]
    folds: NDArray[np.uint8]
    #: What each fold adds to its linear score.
    trees: list[TreeText | None] = field(default_factory=lambda: [None] * FOLDS)
    memory: Memory | None = None
    #: Each fold's fitted copy of a user's model that is not LightGBM's. It cannot be saved.
    estimators: list[Any] = field(default_factory=lambda: [None] * FOLDS)
    #: As a policy it is told each request's id and query, though the candidates may lack them.
    reads_requests: ClassVar[bool] = True

    def __call__(self, candidates: Any) -> Floats:
        frame = candidates if isinstance(candidates, pl.DataFrame) else pl.DataFrame(candidates)
        given = {fold(name): frame[name] for name in frame.columns}
        columns = {SLOT: pl.repeat(None, frame.height, dtype=pl.String, eager=True)}
        for column, numeric in self.columns.items():
            columns[column] = self._read(given, column, numeric)
        if (query := given.get(fold(self.names.get(QUERY, "")))) is not None:
            columns[QUERY] = parse_labels(query)
        request = given.get(fold(self.names["request"]))
        folds = np.full(frame.height, FOLDS) if request is None else self.fold_of(request)
        return self.score(pl.DataFrame(columns), folds)

    @property
    def columns(self) -> dict[str, bool]:
        """The columns that a score depends on, and whether each is numeric."""
        vocabularies = self.basis.item.vocabulary, self.basis.context.vocabulary
        kinds = {c: c in v.scales for v in vocabularies for c in (*v.levels, *v.scales)}
        unread = {PLACED} if PLACED in kinds else {SLOT}
        return {column: numeric for column, numeric in kinds.items() if column not in unread}

    def fold_of(self, requests: pl.Series) -> Ints:
        """`FOLDS` for a new request."""
        prints = fingerprint(stable_hash(parse_labels(requests)))
        places = np.searchsorted(self.requests, prints).clip(max=len(self.requests) - 1)
        return np.where(self.requests[places] == prints, self.folds[places], FOLDS).astype(np.int64)

    def score(self, frame: pl.DataFrame, folds: Ints) -> Floats:
        """`frame` has the basis's own column names."""
        scores, step = np.zeros(frame.height), _CHUNK_CELLS // max(self.basis.shape[1], 100)
        for number in range(FOLDS + 1):
            own = np.flatnonzero(folds == number)
            used = [number] if number < FOLDS else [*range(FOLDS)]
            for start in range(0, len(own), step):
                some = own[start : start + step]
                scores[some] = self._mean_score(frame[some], used)
        return scores

    def _mean_score(self, rows: pl.DataFrame, folds: list[int]) -> Floats:
        by_context = self.basis.item.matrix(rows) @ self.coefficients[folds].mean(axis=0)
        scores: Floats = (by_context * self.basis.contexts(rows)).sum(axis=1).astype(np.float64)
        if parts := [part for n in folds if (part := self._added(n))]:
            x = self.basis.plain(rows)
            scores += sum(part(x) for part in parts) / len(folds)
        if self.memory and (QUERY in rows or QUERY not in self.names):
            scores += self.memory.of(rows, QUERY in self.names)[folds].mean(axis=0)
        return scores

    def _added(self, fold: int) -> Callable[[Floats], Floats] | None:
        own = self.estimators[fold]
        return self.trees[fold] if own is None else partial(predicted, own)

    @property
    def flat_folds(self) -> int:
        """How many score all items alike."""
        parts = [self.coefficients, *([self.memory.effects] if self.memory else [])]
        return sum(not (any(p[n].any() for p in parts) or self._added(n)) for n in range(FOLDS))

    def save(self, path: str | os.PathLike[str], inputs: Iterable[str] = ()) -> None:
        if own := [each for each in self.estimators if each is not None]:
            raise InputError(
                f"A {type(own[0]).__name__} cannot be saved without pickle.\n"
                "Use a LightGBM model, or keep this one in memory."
            )
        ARCHIVE.save(self, path, inputs)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Model":
        """From the folder that `learn` wrote, or from its model.npz."""
        return ARCHIVE.load(Path(path, FILE) if Path(path).is_dir() else path)

    def _read(self, given: dict[str, pl.Series], column: str, numeric: bool) -> pl.Series:
        name = self.names[column]
        if (values := given.get(fold(name))) is None:
            flag = "context" if column.startswith("context:") else "features"
            raise InputError(
                f"The model needs the column {name!r}.\n"
                f"Add it to the frame, or in `evaluate` name it with {flag}=."
            )
        if not numeric:
            return (parse_ids if column == "item" else parse_labels)(values, False)
        numbers, unparsed = parse_numbers(values)
        if unparsed.any():
            raise InputError(
                f"The model needs numbers in {name!r}, not {values.filter(unparsed)[0]!r}."
            )
        return numbers

    def __repr__(self) -> str:
        return f"Model({', '.join(self.names[column] for column in self.columns)})"


def _is_whole(model: Model) -> bool:
    basis, w, memory = model.basis, model.coefficients, model.memory
    blank = basis.plain(pl.DataFrame({column: [None] for column in (SLOT, *model.columns)}))
    return bool(
        w.shape == (FOLDS, len(basis.item.groups), len(basis.centre)) == (FOLDS, *basis.shape)
        and np.isfinite(w).all()
        and 0 < len(model.requests) == len(model.folds)
        and {"request", *model.columns} <= set(model.names)
        and len(model.trees) == FOLDS
        and all(np.isfinite(trees(blank)).all() for trees in model.trees if trees)
        and (not memory or memory.effects.shape == (FOLDS, len(memory.pairs.known)))
        and model.estimators == [None] * FOLDS
    )


#: Format 1 had the fields without a default, with each array as a member of its name.
ARCHIVE = Archive("model", Model, "Train it again with `slatecast learn`.", operator.or_, _is_whole)
