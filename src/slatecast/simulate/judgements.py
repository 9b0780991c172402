"""Queries with graded documents: generated, or read from a LETOR file."""

import gzip
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from slatecast.arrays import Floats, Ints
from slatecast.errors import InputError

_MOST_FEATURES = 1_000
#: The features of generated documents, and the principal components that are kept of a file's.
_GENERATED, _COMPONENTS = 6, 20


@dataclass(frozen=True)
class Collection:
    """Arrays are by [query, document]. A query's documents come first, and padding after them."""

    #: From 0 to 4.
    relevance: Floats
    #: By [query, document, feature], standardised.
    features: Floats
    sizes: Ints


def generated(rng: Generator, queries: int, documents: int) -> Collection:
    """Features explain about half of the relevance, and not all of that linearly."""
    x = rng.normal(size=(queries, documents, _GENERATED))
    weights = rng.normal(size=_GENERATED)
    known = x @ weights / np.linalg.norm(weights) + 0.4 * x[..., 0] * x[..., 1]
    latent = 0.65 * known + 0.4 * rng.normal(size=(queries, 1)) + 0.6 * rng.normal(size=known.shape)
    sizes = rng.integers(documents * 2 // 3, documents + 1, queries)
    return Collection((1.3 + latent).clip(0, 4), x, sizes)


def letor(path: str | os.PathLike[str], documents: int) -> Collection:
    """SVMlight rows with `qid:`, or with each query's length in a `.query` file beside them.

    It keeps each query's first `documents`, and the principal components of the features.
    """
    from sklearn.datasets import load_svmlight_file

    name = os.fspath(path)
    stem = name.removesuffix(".gz")
    try:
        x, grades, ids = load_svmlight_file(name, query_id=True)
        if len(ids):
            lengths = np.diff(np.flatnonzero(np.diff(ids, prepend=ids[0] - 1)), append=len(ids))
        else:
            beside = Path(f"{stem}.query{name.removeprefix(stem)}")
            with (gzip.open if name != stem else open)(beside, "rt") as file:
                lengths = np.array(file.read().split(), dtype=np.int64)
        if lengths.sum() != len(grades) or grades.max() <= 0 or x.shape[1] > _MOST_FEATURES:
            raise ValueError(
                f"it needs a query for every row, a grade above 0, and at most {_MOST_FEATURES:,} "
                "features"
            )
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"{name!r} cannot be read as a LETOR file: {error}.\n"
            "Give rows such as '2 qid:7 1:0.4 2:0.1', or the queries' lengths in NAME.query."
        ) from None
    sizes = np.minimum(lengths, documents)
    rows = (lengths.cumsum() - lengths)[:, None] + np.minimum(
        np.arange(documents), sizes[:, None] - 1
    )
    dense = x[rows.ravel()].toarray()
    dense = (dense - dense.mean(axis=0)) / np.maximum(dense.std(axis=0), 1e-12)
    components = dense @ np.linalg.eigh(dense.T @ dense)[1][:, ::-1][:, :_COMPONENTS]
    components /= np.maximum(components.std(axis=0), 1e-12)
    relevance = 4 * grades[rows].clip(min=0) / grades.max()
    return Collection(relevance, components.reshape(*rows.shape, -1), sizes)
