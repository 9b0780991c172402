"""What a file, a folder or a glob stands for on disk."""

import glob
import os
from fnmatch import fnmatch
from pathlib import Path


def paths_among(*given: object) -> list[str]:
    """The files, folders and globs among tables as users give them."""
    each = (one for data in given for one in (data if isinstance(data, list | tuple) else [data]))
    return [os.fspath(one) for one in each if isinstance(one, str | os.PathLike)]


def matching(pattern: str | Path) -> list[str]:
    """A name that exists stands for itself, and any other is a glob."""
    name = os.fspath(pattern)
    if os.path.exists(name):  # noqa: PTH110 (Path.exists raises on an overlong name)
        return [name]
    return sorted(glob.glob(name, recursive=True))  # noqa: PTH207


def is_hidden(name: str) -> bool:
    """Spark leaves _SUCCESS, _temporary and .crc beside the data, and Excel ~$ files.

    A partition such as _day=1 is data.
    """
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def would_take(pattern: Path, file: Path) -> bool:
    """Whether a folder or glob would stand for this file too, once it exists."""

    def resolved(path: Path) -> list[Path]:
        return [Path(each).resolve() for each in matching(path)]

    if os.path.isfile(pattern):  # noqa: PTH113
        return False
    below = [file.relative_to(top).parts for top in resolved(pattern) if top in file.parents]
    is_glob = glob.escape(str(pattern)) != str(pattern)
    if is_glob and file.parent in resolved(pattern.parent) and fnmatch(file.name, pattern.name):
        below.append((file.name,))
    return any(not any(map(is_hidden, parts)) for parts in below)
