"""Output files that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from slatecast.errors import InputError


@contextmanager
def writing(path: str | os.PathLike[str], inputs: Iterable[str] = ()) -> Iterator[Path]:
    """A draft to write, which then takes the place of `path`. `inputs` are never replaced."""
    name = repr(os.fspath(path))
    try:
        target = Path(path).resolve()
        if target.exists():
            if not target.is_file():
                raise InputError(f"{name} is a folder or a device.\nName a file to write.")
            if any(Path(read).exists() and target.samefile(read) for read in inputs):
                raise InputError(f"{name} is one of the inputs.\nWrite to another file.")
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".slatecast-") as folder:
            draft = Path(folder, target.name)
            yield draft
            draft.replace(target)
    except OSError as error:
        raise InputError(f"{name} cannot be written: {error.strerror or error}.") from None
