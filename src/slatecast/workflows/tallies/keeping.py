"""An evaluation that saves its tally, or builds on an earlier one."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from slatecast import __version__
from slatecast.data.fields import Kind
from slatecast.data.inputs import Inputs
from slatecast.errors import InputError
from slatecast.options import EvaluateOptions
from slatecast.output import check_writable
from slatecast.urls import is_url
from slatecast.workflows.concluding import Read
from slatecast.workflows.evaluation import Evaluation, holds_ids
from slatecast.workflows.files import files_read
from slatecast.workflows.fitted import Fitted
from slatecast.workflows.result import Result
from slatecast.workflows.tallies import storage
from slatecast.workflows.tallies.record import Part, Record, merged
from slatecast.workflows.tallies.settings import Settings, objects

File = str | os.PathLike[str]
_THIS = "this run"


class Keeper:
    """It refuses what it can before the log is read."""

    def __init__(self, options: EvaluateOptions) -> None:
        save_tally, add_to, models_from = options.save_tally, options.add_to, options.models_from
        if add_to is not None and models_from is not None:
            raise InputError("--add-to uses its own tally's models.\nLeave out --models-from.")
        if found := [*objects([options.policies, options.logger, options.estimators])]:
            raise InputError(
                f"A tally cannot hold this {type(found[0]).__name__}: only pickle could save it, "
                "or show that a later run has the same one.\nAdd what it computes to the "
                "candidates table, and name that column, as in softmax(COLUMN) or "
                "dr(predictions=COLUMN)."
            )
        self._adds = add_to is not None
        self._source = file_name(add_to if self._adds else models_from)
        self._target = file_name(add_to if save_tally is None else save_tally)
        if self._adds and not Path(str(self._source)).exists():
            raise InputError(
                f"--add-to {self._source!r}: there is no such file.\n"
                "Start a tally with --save-tally, on the first log."
            )
        self._stamp = _stamp(self._source)
        self._earlier = None if self._source is None else storage.load(self._source)

    def prepare(self, inputs: Inputs) -> Inputs:
        # A log with one pdrop needs no weights of its own, but the next may have another.
        if column := inputs.table.sources[0].weight:
            inputs.weight = inputs.table.field(column, Kind.REWARD, "pdrop")
        earlier = self._earlier
        return earlier.settings.reusing(inputs, earlier.fitted.models) if earlier else inputs

    def evaluate(self, evaluation: Evaluation, publish: Callable[[Result], None]) -> Result:
        """`publish` writes the other outputs, before the tally changes."""
        settings, earlier, inputs = Settings.of(evaluation), self._earlier, evaluation.plan.inputs
        if earlier:
            earlier.settings.check_same(settings, repr(self._source), _THIS)
        _check_no_ids(evaluation, settings)
        protected = [*files_read(inputs), *_abstractions(evaluation)]
        protected += [self._source] if self._source and not self._adds else []
        if self._target is not None:
            check_writable(self._target, protected)

        tallied = evaluation.tally(earlier.fitted if earlier else None, fingerprint=True)
        assert tallied.fingerprint is not None
        if earlier:
            fitted, digest = earlier.fitted, earlier.models_digest
        else:
            logger = evaluation.estimated.fitted if evaluation.estimated else None
            models = {str(learner): each for learner, each in evaluation.plan.fitted.items()}
            fitted = Fitted(models, logger, tallied.tally.profile)
            digest = storage.digest([models, logger])
        part = Part(Read.of(inputs), settings.options["where"], tallied.fingerprint)
        record = Record(settings, fitted, digest, [part], tallied.tally, __version__)
        if earlier and self._adds:
            record = merged([(repr(self._source), earlier), (_THIS, record)])

        result = record.conclude()
        if self._adds and _stamp(self._source) != self._stamp:
            raise InputError(
                f"{self._source!r} changed while this log was read, so nothing was added.\n"
                "Run again, one job at a time, or give each log a tally with --models-from."
            )
        result = result.resting_on(*filter(None, [self._source, self._target]))
        publish(result)
        if self._target is not None:
            storage.save(replace(record, version=__version__), self._target, protected)
        return result


def file_name(given: File | None) -> str | None:
    if given is None:
        return None
    if not isinstance(given, str | os.PathLike) or (name := os.fspath(given)) in ("", "-"):
        raise InputError(f"A tally is a file, and {str(given)[:40]!r} names none.")
    if is_url(name):
        raise InputError(f"{name!r}: a tally is a local file.\nCopy it to and from the store.")
    return name


def _check_no_ids(evaluation: Evaluation, settings: Settings) -> None:
    """Groups are saved by their labels, and models with the values that they know."""
    plan = evaluation.plan
    options = (option for question in plan.questions for option in question.choice.options)
    groups = {term.group for option in options for term in option.all_terms if term.group}
    for field in (*groups, *settings.context, *settings.features):
        if holds_ids(plan.inputs, field):
            raise InputError(
                f"The column {field.text!r} holds the ids of users or requests, and a saved tally "
                "never does.\nLeave it out of --context, --features and ncis(by=…)."
            )


def _abstractions(evaluation: Evaluation) -> list[str]:
    """The files that lips loads or saves."""
    learners = evaluation.plan.learners
    return [name for each in learners for key in ("load", "save") if (name := vars(each).get(key))]


def _stamp(path: str | None) -> tuple[int, int] | None:
    with suppress(OSError):
        found = Path(path or "").stat()
        return found.st_ino, found.st_mtime_ns
    return None
