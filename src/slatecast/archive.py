"""A saved model or tally: one .npz file of arrays and a JSON description, with no pickle."""

import json
import os
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from slatecast.codec import Pools, convert, flatten, with_arrays
from slatecast.errors import InputError
from slatecast.options import File
from slatecast.output import FileKind, writing

T = TypeVar("T")

FORMAT = 2
_MOST_BYTES = 2**31


@dataclass(frozen=True)
class Archive(Generic[T]):
    """One kind of saved file."""

    #: The key under which the description holds it.
    name: str
    kind: type[T]
    #: How to make another, for messages.
    remedy: str
    #: From the description and the arrays of format 1 to the plain data of format 2.
    migrate: Callable[[Any, Pools], Any]
    #: Whether the parts of what was read fit together. It may raise anything if they do not.
    is_whole: Callable[[T], object]

    @property
    def file_kind(self) -> FileKind:
        return FileKind(f"a saved {self.name}", self.load)

    def save(self, value: T, path: File, inputs: Iterable[str]) -> None:
        with writing(path, inputs, self.file_kind) as draft:
            self.write(value, draft)

    def write(self, value: T, draft: Path) -> None:
        flat, pools = flatten(value)
        text = json.dumps({"format": FORMAT, self.name: flat}).encode()
        if (size := len(text) + sum(each.nbytes for each in pools.values())) > _MOST_BYTES * 0.999:
            raise InputError(
                f"{draft.name!r} would take {size / 2**30:.1f} GiB, and the limit is "
                f"{_MOST_BYTES >> 30}.\nSplit the job into several."
            )
        with draft.open("wb") as file:
            np.savez(file, allow_pickle=False, description=np.frombuffer(text, np.uint8), **pools)

    def load(self, path: File) -> T:
        name = repr(os.fspath(path))
        try:
            with zipfile.ZipFile(path) as archive:
                require(sum(member.file_size for member in archive.infolist()) <= _MOST_BYTES)
            with np.load(path, allow_pickle=False) as members:
                arrays = dict(members)
            described = json.loads(arrays["description"].tobytes())
            if (found := described["format"]) <= FORMAT:
                plain = (
                    self.migrate(described, arrays)
                    if found == 1
                    else with_arrays(described[self.name], arrays)
                )
                require(self.is_whole(value := convert(plain, self.kind)))
                return value
        except Exception as error:  # zipfile, zlib and NumPy's header parser raise a dozen kinds
            if isinstance(error, OSError) and error.filename:
                raise InputError(f"{name} cannot be read: {error.strerror}.") from None
            problem = f"is not a saved {self.name}, or is damaged"
            raise InputError(f"{name} {problem}.\n{self.remedy}") from None
        raise InputError(
            f"{name} is in format {found}, and this release reads up to {FORMAT}.\n"
            "Upgrade Slatecast."
        )


def require(whole: object) -> None:
    if not whole:
        raise ValueError
