"""An evaluation that saves its tally, or builds on an earlier one."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from slatecast.codec import pack
from slatecast.data.fields import Kind
from slatecast.data.inputs import Inputs
from slatecast.errors import InputError
from slatecast.options import EvaluateOptions
from slatecast.output import check_outputs
from slatecast.specs import Spec
from slatecast.version import __version__
from slatecast.workflows.log_inputs import open_inputs
from slatecast.workflows.pipeline import Evaluation, id_columns
from slatecast.workflows.result import Result
from slatecast.workflows.summary.caveats import Read
from slatecast.workflows.tallies import tally_file
from slatecast.workflows.tallies.ids import refuse_ids
from slatecast.workflows.tallies.record import Record, TalliedLog, merged
from slatecast.workflows.tallies.settings import Settings

_THIS = "this run"


def evaluate_and_save(options: EvaluateOptions) -> Result:
    """It refuses what it can before the log is read."""
    source, target = _tallies(options)
    adds, earlier = options.add_to is not None, tally_file.load(source) if source else None
    models = dict(earlier.models) if earlier else {}
    evaluation = Evaluation.planned(_inputs(options, earlier), options, models)
    settings = Settings.of(evaluation).with_options()
    if earlier:
        earlier.settings.check_same(settings, repr(source), _THIS)
    _refuse_ids(evaluation.plan.inputs, settings)
    read = evaluation.plan.inputs.files
    sources = [source] if source else []
    outputs = evaluation.outputs
    check_outputs(outputs, sources)
    read += [] if adds else sources
    outputs += [(target, tally_file.ARCHIVE.file_kind)] if target else []
    check_outputs(outputs, read)

    record = _tallied(evaluation, settings, earlier)
    with tally_file.locked(target):
        if source and adds:  # as it is now: another job may have added to it meanwhile
            record = merged([(repr(source), tally_file.load(source)), (_THIS, record)])
        return tally_file.commit(record, target, sources, read, options.json, options.report)


def _tallies(options: EvaluateOptions) -> tuple[str | None, str | None]:
    """The one to read, and the one to write."""
    add_to, models_from, save_tally = (
        None if given is None else tally_file.file_name(given)
        for given in (options.add_to, options.models_from, options.save_tally)
    )
    if add_to and models_from:
        raise InputError("--add-to uses its own tally's models.\nLeave out --models-from.")
    if add_to and not Path(add_to).exists():
        raise InputError(
            f"--add-to {add_to!r}: there is no such file.\n"
            "Start a tally with --save-tally, on the first log."
        )
    specs = [options.policies, options.logger, options.baseline, options.estimators]
    if found := [*_objects(specs)]:
        raise InputError(
            f"A tally cannot hold this {type(found[0]).__name__}: only pickle could save it, "
            "or show that a later run has the same one.\nAdd what it computes to the "
            "candidates table, and name that column, as in softmax(COLUMN) or "
            "dr(predictions=COLUMN)."
        )
    return add_to or models_from, save_tally or add_to


def _objects(given: object) -> Iterator[object]:
    """The functions and models in some specs."""
    if isinstance(given, Spec):
        given = [given.args, given.options]
    if isinstance(given, Mapping | list | tuple):
        for each in given.values() if isinstance(given, Mapping) else given:
            yield from _objects(each)
    elif callable(given) or hasattr(given, "fit"):
        yield given


def _inputs(options: EvaluateOptions, earlier: Record | None) -> Inputs:
    inputs = open_inputs(options)
    # A log with one pdrop needs no weights of its own, but the next may have another.
    if column := inputs.table.sources[0].weight:
        inputs.weight = inputs.table.field(column, Kind.REWARD, "pdrop")
    if earlier and earlier.models:  # they get the columns that they were fitted to
        inputs.context, inputs.features = earlier.settings.context, earlier.settings.features
    return inputs


def _refuse_ids(inputs: Inputs, settings: Settings) -> None:
    """Groups are saved by their labels, and models with the values that they know."""
    labels = [each for each in inputs.shown_fields if not each.is_numeric]
    kept = [*inputs.constants, *settings.features, *labels]
    refuse_ids(kept, [*inputs.roles.fields, *inputs.shown_fields], id_columns(inputs.roles))


def _tallied(evaluation: Evaluation, settings: Settings, earlier: Record | None) -> Record:
    tallied, models = evaluation.tally(), evaluation.kept
    assert tallied.fingerprint is not None
    assert models is not None
    lineage = earlier.lineage if earlier else ""
    if models and not lineage:
        lineage = hashlib.sha256(pack([each.model for each in models.values()])).hexdigest()
    inputs, where = evaluation.plan.inputs, settings.options["where"]
    part = TalliedLog(Read.of(inputs), where, tallied.fingerprint, len(inputs.table.sources))
    return Record(__version__, settings, models, lineage, [part], tallied.tally)
