"""A saved model or tally: one .npz file of arrays and a JSON description, with no pickle."""

import json
import os
import zipfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from slatecast.errors import InputError
from slatecast.output import writing

T = TypeVar("T")

_MOST_BYTES = 2**31


@dataclass(frozen=True)
class Archive:
    """One kind of saved file."""

    #: What it holds, and how to make another, for messages.
    holds: str
    remedy: str
    format: int

    def save(
        self,
        path: str | os.PathLike[str],
        described: Mapping[str, Any],
        arrays: Mapping[str, Any],
        inputs: Iterable[str],
    ) -> None:
        text = json.dumps({"format": self.format, **described}).encode()
        if (size := len(text) + sum(each.nbytes for each in arrays.values())) > _MOST_BYTES * 0.999:
            raise InputError(
                f"{os.fspath(path)!r} would take {size / 2**30:.1f} GiB, and {self.holds} may take "
                f"{_MOST_BYTES >> 30}.\nSplit the job into several."
            )
        with writing(path, inputs) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, description=np.frombuffer(text, np.uint8), **arrays)
            # It may replace a tally whose logs are gone, so it must be on the disk first.
            file.flush()
            os.fsync(file.fileno())

    def load(self, path: str | os.PathLike[str], build: Callable[[Any, Mapping[str, Any]], T]) -> T:
        """`build` gets the description and the arrays, and may raise anything if they are bad."""
        name = repr(os.fspath(path))
        try:
            with zipfile.ZipFile(path) as archive:
                require(sum(member.file_size for member in archive.infolist()) <= _MOST_BYTES)
            with np.load(path, allow_pickle=False) as arrays:
                described = json.loads(arrays["description"].tobytes())
                require(described["format"] == self.format)
                return build(described, arrays)
        except Exception as error:  # zipfile, zlib and NumPy's header parser raise a dozen kinds
            if isinstance(error, OSError) and error.filename:
                raise InputError(f"{name} cannot be read: {error.strerror}.") from None
            problem = f"is not {self.holds} in format {self.format}, or is damaged"
            raise InputError(f"{name} {problem}.\n{self.remedy}") from None


def require(whole: object) -> None:
    if not whole:
        raise ValueError
