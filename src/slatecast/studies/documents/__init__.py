"""Multi-label data sets for the slate study."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from slatecast.arrays import Floats
from slatecast.errors import InputError
from slatecast.options import Progress
from slatecast.simulate.documents import DIMENSIONS, Documents
from slatecast.simulate.slate_world import FREQUENT_LABELS
from slatecast.studies.documents.embedding import MODEL, embed
from slatecast.studies.documents.formats import read_arff, read_extreme, read_texts
from slatecast.studies.documents.lines import kind

__all__ = ["MODEL", "data_files", "load_documents"]

Source = str | os.PathLike[str]

_KINDS = ".arff", ".xml", ".jsonl", ".txt"
_REMEDY = (
    "Give one data set: .arff files with their .xml label list, .jsonl files of text and labels, "
    "or the Extreme Classification Repository's .txt files. Data files may be gzipped."
)
#: Features stay sparse until they are reduced, if they have more columns or cells than this.
_DENSE_COLUMNS, _DENSE_CELLS = 1_000, 20_000_000


def load_documents(
    data: Source | Sequence[Source], model: str = MODEL, progress: Progress | None = None
) -> Documents:
    """The documents in a folder or in files, with the 1,000 most frequent of their labels.

    Training and test files are joined. Raw text is embedded by the Sentence-Transformer `model`.
    """
    files = data_files(data)
    if kind(files[0]) == ".jsonl":
        texts, labels = read_texts(files)
    elif kind(files[0]) == ".arff":
        features, labels = read_arff(files[:-1], files[-1])
    else:
        features, labels = read_extreme(files)
    if labels.shape[0] < 2 or not labels.nnz:
        raise InputError(f"{str(files[0])!r} needs at least two documents, and some labels.")
    used, counts = np.unique(labels.indices[labels.data != 0], return_counts=True)
    frequent = np.sort(used[np.argsort(-counts, kind="stable")[:FREQUENT_LABELS]])
    return Documents(
        embed(texts, model, progress) if kind(files[0]) == ".jsonl" else _dense(features),
        labels[:, frequent].astype(np.float32).toarray(),
    )


def data_files(data: Source | Sequence[Source]) -> list[Path]:
    """The data set's files in a fixed order, with any label list last."""
    files: list[Path] = []
    for path in map(Path, [data] if isinstance(data, str | os.PathLike) else data):
        if not path.exists():
            raise InputError(f"{str(path)!r} does not exist.\n{_REMEDY}")
        files += _in_folder(path) if path.is_dir() else [path]
    files = list({file.resolve(): file for file in files}.values())
    if files and {kind(file) for file in files} == {".arff"}:
        files += files[0].parent.glob("*.xml")
    files.sort(key=lambda file: (kind(file) == ".xml", file.name))
    kinds = [kind(file) for file in files]
    mulan = kinds[-1:] == [".xml"] and set(kinds[:-1]) == {".arff"}
    if not mulan and set(kinds) not in ({".jsonl"}, {".txt"}):
        found = ", ".join(repr(file.name) for file in files[:10]) or "no data files"
        raise InputError(f"Found {found}.\n{_REMEDY}")
    return files


def _in_folder(folder: Path) -> list[Path]:
    files = [file for file in folder.glob("[!.]*") if kind(file) in _KINDS]
    if any(kind(file) != ".txt" for file in files):
        return [file for file in files if kind(file) != ".txt"]
    return [file for file in files if not file.name.lower().startswith(("readme", "licen"))]


def _dense(features: csr_array) -> Floats:
    rows, columns = features.shape
    small = columns <= _DENSE_COLUMNS and rows * columns <= _DENSE_CELLS
    if small or min(rows, columns) <= DIMENSIONS:
        return np.asarray(features.toarray(), dtype=np.float64)
    from sklearn.decomposition import PCA

    # This solver centres the matrix without filling it in.
    return np.asarray(PCA(DIMENSIONS, svd_solver="arpack", random_state=0).fit_transform(features))
