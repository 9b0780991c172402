"""What is needed to repeat a result."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import PurePath

from slatecast.report.blocks import Facts, Plain, Section

_MOST_LISTED, _MOST_FILES = 100, 4
_FILES = ("log", "candidates", "other_files", "inputs")


def provenance(document: Plain, *more: str) -> Section:
    return settings({key: document[key] for key in ("version", "inputs", *more, "level")})


def settings(made: Plain) -> Section:
    made = {k: list(_files(v)) if k in _FILES and v else v for k, v in made.items()}
    given = [(name, text) for name, value in made.items() if (text := _written(value))]
    lead = "Options that were left empty are not shown. The page holds no row of the log."
    return Section("repeat", "To repeat it", lead, [Facts(given, is_code=True)])


def _files(names: Sequence[str]) -> Iterator[str]:
    """A long run of files of one kind goes by its ends. The result file has them all."""
    for _, alike in groupby(names, lambda name: PurePath(name).suffix):
        run = list(alike)
        ends = f"{len(run):,} files, from {run[0]} to {run[-1]}"
        yield from run if len(run) <= _MOST_FILES else [ends]


def _written(value: object) -> str:
    if isinstance(value, Mapping):
        value = [f"{name} = {each}" for name, each in value.items()]
    if isinstance(value, Sequence) and not isinstance(value, str):
        more = f"; and {len(value) - _MOST_LISTED:,} more" if len(value) > _MOST_LISTED else ""
        return "; ".join(map(str, value[:_MOST_LISTED])) + more
    return "" if value is None or value is False else str(value)
