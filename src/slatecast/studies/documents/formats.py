"""The three formats of multi-label data. Each gives features and labels, a row per document."""

import json
import re
from array import array
from collections.abc import Iterator, Sequence
from math import isfinite
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy.sparse import csr_array

from slatecast.errors import InputError, listed
from slatecast.studies.documents.lines import damaged, lines

_ATTRIBUTE = re.compile(r"""@attribute\s+('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\S+)\s+(.+)""", re.I)
#: A sparse row leaves out a nominal attribute's first value, so that has to be 0.
_NUMERIC = re.compile(r"numeric|real|integer|\{\s*0\s*(,\s*\d+\s*)*\}", re.I)


class _GrowingMatrix:
    """A sparse matrix that grows by rows, at 16 bytes an entry."""

    def __init__(self) -> None:
        self.columns, self.values, self.ends = array("q"), array("d"), array("q", [0])

    def add(self, pairs: Sequence[Sequence[str | int]], width: int) -> None:
        row = {int(column): float(value) for column, value in pairs}
        if len(row) < len(pairs) or not all(0 <= c < width and isfinite(row[c]) for c in row):
            raise ValueError
        self.columns.extend(row)
        self.values.extend(row.values())
        self.ends.append(len(self.columns))

    def matrix(self, width: int) -> csr_array:
        parts = np.asarray(self.values), np.asarray(self.columns), np.asarray(self.ends)
        return csr_array(parts, shape=(len(self.ends) - 1, width))


def read_arff(paths: Sequence[Path], label_list: Path) -> tuple[csr_array, csr_array]:
    """Mulan's layout: the XML file says which attributes are labels."""
    rows, names = _GrowingMatrix(), list[str]()
    for path in paths:
        rest = ((number, line) for number, line in lines(path) if line and line[0] != "%")
        found = _attributes(path, rest)
        if names and found != names:
            raise InputError(f"{str(path)!r} and {str(paths[0])!r} have different attributes.")
        names = found
        for number, line in rest:
            try:
                rows.add(_arff_pairs(line, len(names)), len(names))
            except ValueError:
                wanted = f"{{INDEX NUMBER, …}} with indices below {len(names)}, or as many numbers"
                raise damaged(path, number, line, wanted) from None
    labels = _label_names(label_list)
    if absent := labels - set(names):
        raise InputError(
            f"{str(label_list)!r} lists labels that {str(paths[0])!r} lacks: "
            f"{listed(sorted(absent), 5)}.\nGive the XML file of the same data set."
        )
    table, is_label = rows.matrix(len(names)), np.isin(names, list(labels))
    return table[:, np.flatnonzero(~is_label)], table[:, np.flatnonzero(is_label)]


def _attributes(path: Path, rest: Iterator[tuple[int, str]]) -> list[str]:
    names: list[str] = []
    for number, line in rest:
        if line.lower() == "@data":
            return names
        if (found := _ATTRIBUTE.fullmatch(line)) and _NUMERIC.fullmatch(found[2]):
            name = found[1]
            names.append(re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] in "'\"" else name)
        elif not line.lower().startswith("@relation"):
            raise damaged(path, number, line, "@attribute NAME numeric, or NAME {0,1}, or @data")
    raise InputError(f"{str(path)!r} has no @data line: it is cut short, or not ARFF.")


def _arff_pairs(line: str, width: int) -> Sequence[Sequence[str | int]]:
    if line[0] == "{" and line[-1] == "}":
        return [entry.split() for entry in line[1:-1].split(",")] if line[1:-1].strip() else []
    return list(zip(range(width), line.split(","), strict=True))


def _label_names(path: Path) -> set[str]:
    try:
        labels = ElementTree.parse(path).iterfind(".//{*}label")
    except (OSError, ElementTree.ParseError) as error:
        raise InputError(f"{str(path)!r} cannot be read as a label list: {error}.") from None
    return {label.get("name", "") for label in labels}


def read_extreme(paths: Sequence[Path]) -> tuple[csr_array, csr_array]:
    """The Extreme Classification Repository's layout. Indices start at 0; labels may be absent."""
    features, labels, widths = _GrowingMatrix(), _GrowingMatrix(), list[int]()
    for path in paths:
        rest = lines(path)
        _, header = next(rest, (1, ""))
        if not re.fullmatch(r"\d{1,9}\s+\d{1,9}\s+\d{1,9}", header):
            raise damaged(path, 1, header, "the counts of documents, features and labels")
        promised, *found = map(int, header.split())
        if widths and found != widths:
            raise InputError(f"{str(path)!r} and {str(paths[0])!r} have different columns.")
        widths, count = found, 0
        for number, line in rest:
            if not line and count >= promised:
                continue
            words, count = line.split(), count + 1
            marks = set(words.pop(0).split(",")) if words and ":" not in words[0] else set()
            try:
                labels.add([(mark, 1) for mark in marks], widths[1])
                features.add([word.split(":") for word in words], widths[0])
            except ValueError:
                wanted = (
                    f"LABEL,… FEATURE:NUMBER …, with {widths[1]} labels and {widths[0]} features"
                )
                raise damaged(path, number, line, f"{wanted}, counted from 0") from None
        if count != promised:
            raise InputError(
                f"{str(path)!r} promises {promised:,} documents and has {count:,}.\nFetch it again."
            )
    return features.matrix(widths[0]), labels.matrix(widths[1])


def read_texts(paths: Sequence[Path]) -> tuple[list[str], csr_array]:
    """JSON lines. Labels are numbered as they first appear."""
    texts, labels, columns = [], _GrowingMatrix(), dict[str | int, int]()
    for path in paths:
        for number, line in lines(path):
            if not line:
                continue
            try:
                row = json.loads(line)
                text, names = row["text"].encode().decode(), row["labels"]
                if not isinstance(names, list):
                    raise TypeError
                marks = {columns.setdefault(name, len(columns)) for name in names}
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                raise damaged(path, number, line, '{"text": "…", "labels": ["…"]}') from None
            texts.append(text)
            labels.add([(mark, 1) for mark in marks], len(columns))
    return texts, labels.matrix(len(columns))
