"""Saved tallies, and the result of several taken together."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from slatecast.errors import InputError
from slatecast.options import MergeOptions, keywords
from slatecast.output import check_outputs
from slatecast.paths import matching
from slatecast.workflows.result import Result
from slatecast.workflows.tallies import tally_file
from slatecast.workflows.tallies.record import Record, merged


@keywords(MergeOptions)
def merge(options: MergeOptions) -> Result:
    """The result for all the logs in some saved tallies. It reads none of those logs.

    `tallies` are paths or globs. `save_tally` writes their sum as one tally. The other keywords
    are as for `evaluate`; `per`, `guardrails` and `level` are the tallies' own unless given.
    Verdicts on several logs are sequential.

    Raises `InputError` if the tallies differ in settings or models, or share requests.
    """
    tallies, json, report = options.tallies, options.json, options.report
    given = tallies if isinstance(tallies, Iterable) and not isinstance(tallies, str) else [tallies]
    patterns = [tally_file.file_name(each) for each in given]
    # A pattern that matches nothing stays, to be named as missing.
    names = [name for pattern in patterns for name in matching(pattern) or [pattern]]
    if not names:
        raise InputError("There is no tally to merge.\nSave one with --save-tally FILE.")
    changes = {name: new for name, new in options.recorded().items() if new is not None}
    target = None if options.save_tally is None else tally_file.file_name(options.save_tally)
    saved = [(target, tally_file.ARCHIVE.file_kind)] if target else []
    check_outputs([*Result.outputs(json, report), *saved], names)

    def records() -> Iterator[tuple[str, Record]]:
        for name in names:
            record = tally_file.load(name)
            yield repr(name), replace(record, settings=record.settings.with_options(**changes))

    whole = merged(records())
    with tally_file.locked(target):
        return tally_file.commit(whole, target, names, names, json, report)
