"""A trained scoring policy, and its file: arrays and a JSON description."""

import operator
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slatecast.archive import Archive
from slatecast.arrays import Floats, Ints, Keys
from slatecast.data.columns.parsing import parse_ids, parse_labels, parse_numbers
from slatecast.data.keys import stable_hash
from slatecast.data.names import fold
from slatecast.errors import InputError
from slatecast.models.features import SLOT
from slatecast.models.folds import FOLDS
from slatecast.models.ranker.basis import PLACED, Basis

FILE = "model.npz"
_CHUNK_CELLS = 2_000_000


def fingerprint(keys: Keys) -> NDArray[np.uint32]:
    return (keys >> np.uint64(32)).astype(np.uint32)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Scores a frame with a row for each candidate, so `sc.top(model)` is a policy.

    It holds a fit for each fold of the users. A request that it was trained on gets the fit that
    never saw its user, and any other request gets their mean.
    """

    basis: Basis
    #: The user's name for each column of the basis, and for "request".
    names: dict[str, str]
    #: By [fold, item term, context term].
    coefficients: NDArray[np.float32]
    #: A sorted 32-bit hash of each training request, and its fold.
    requests: NDArray[np.uint32]
    folds: NDArray[np.uint8]

    def __call__(self, candidates: Any) -> Floats:
        frame = candidates if isinstance(candidates, pl.DataFrame) else pl.DataFrame(candidates)
        given = {fold(name): frame[name] for name in frame.columns}
        columns = {SLOT: pl.repeat(None, frame.height, dtype=pl.String, eager=True)}
        for column, numeric in self.columns.items():
            columns[column] = self._read(given, column, numeric)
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
        scores, step = np.zeros(frame.height), _CHUNK_CELLS // self.basis.shape[1]
        for number, w in enumerate([*self.coefficients, self.coefficients.mean(axis=0)]):
            own = np.flatnonzero(folds == number)
            for start in range(0, len(own), step):
                rows = frame[some := own[start : start + step]]
                by_context = self.basis.item.matrix(rows) @ w
                scores[some] = (by_context * self.basis.contexts(rows)).sum(axis=1)
        return scores

    def save(self, path: str | os.PathLike[str], inputs: Iterable[str] = ()) -> None:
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
    basis, w = model.basis, model.coefficients
    return bool(
        w.shape == (FOLDS, len(basis.item.groups), len(basis.centre)) == (FOLDS, *basis.shape)
        and np.isfinite(w).all()
        and 0 < len(model.requests) == len(model.folds)
        and {"request", *model.columns} <= set(model.names)
    )


#: Format 1 had the same fields, with each array as a member of its name.
ARCHIVE = Archive("model", Model, "Train it again with `slatecast learn`.", operator.or_, _is_whole)
