"""Saved tallies, and the result of several taken together."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from slatecast import __version__
from slatecast.errors import InputError
from slatecast.inference.guardrails import Guardrails
from slatecast.options import EvaluateOptions
from slatecast.paths import matching
from slatecast.specs import confidence
from slatecast.workflows.result import Result
from slatecast.workflows.tallies import storage
from slatecast.workflows.tallies.keeping import File, file_name
from slatecast.workflows.tallies.record import Record, merged


def merge(
    tallies: File | Iterable[File],
    *,
    save_tally: File | None = None,
    per: str | None = None,
    guardrails: Guardrails | None = None,
    level: float | None = None,
) -> Result:
    """The result for all the logs in some saved tallies. It reads none of those logs.

    `tallies` are paths or globs. `save_tally` writes their sum as one tally. `per`, `guardrails`
    and `level` are as for `evaluate`, and are the tallies' own unless given.

    Raises `InputError` if the tallies differ in settings or models, or hold a log twice.
    """
    given = tallies if isinstance(tallies, Iterable) and not isinstance(tallies, str) else [tallies]
    patterns = [str(file_name(each)) for each in given]
    # A pattern that matches nothing stays, to be named as missing.
    names = [name for pattern in patterns for name in matching(pattern) or [pattern]]
    if not names:
        raise InputError("There is no tally to merge.\nSave one with --save-tally FILE.")
    per = None if per is None else str(EvaluateOptions.flags()["per"].checked("per", per))
    level, target = None if level is None else confidence(level), file_name(save_tally)

    def records() -> Iterator[tuple[str, Record]]:
        for name in names:
            record = storage.load(name)
            settings = record.settings.read_as(guardrails, per=per, level=level)
            yield repr(name), replace(record, settings=settings)

    whole = merged(records())
    result = whole.conclude().resting_on(*names)
    if target is None:
        return result
    logs = (name for part in whole.parts for name in (*part.read.log, *part.read.candidates))
    storage.save(replace(whole, version=__version__), target, [*names, *logs])
    return result.resting_on(target)
