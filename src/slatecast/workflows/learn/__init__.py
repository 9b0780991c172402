"""Train a scoring policy on a log, and value it on users that it never saw."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from slatecast.errors import InputError
from slatecast.models.folds import FOLDS
from slatecast.models.ranker.model import FILE, Model
from slatecast.models.ranker.own_model import is_lightgbm
from slatecast.options import EvaluateOptions, LearnOptions, TrainOptions, keywords
from slatecast.output import FileKind, Output, check_outputs, local, make_folder, writing_all
from slatecast.paths import paths_among
from slatecast.scratch import private_folder, room
from slatecast.specs import Spec
from slatecast.workflows.evaluate import evaluated
from slatecast.workflows.extended_table import check_new, id_columns
from slatecast.workflows.learn.method_choice import trained
from slatecast.workflows.learn.numbered_log import called, number_rows
from slatecast.workflows.learn.scores import contexts, write_scores
from slatecast.workflows.log_inputs import open_inputs
from slatecast.workflows.logging_policy import meaning_in
from slatecast.workflows.result import Caveat, Result

CANDIDATES, LOG, RESULT = "candidates.parquet", "log.parquet", "result.json"
_MODEL = FileKind("a model", Model.load)


@dataclass(frozen=True)
class Learned:
    model: Model
    #: Its value, from scoring each user by the fit that never saw them.
    result: Result


@keywords(TrainOptions)
def train(options: TrainOptions) -> Model:
    """Only the training of `learn`: it writes nothing, and does not value the model."""
    return trained(options)


@keywords(LearnOptions)
def learn(options: LearnOptions) -> Learned:
    """Train a scoring policy, and estimate its value on held-out users.

    The folder `output` gets the model, the result, and the candidates with an out-of-fold score.
    `policy` is how those scores are served, by default `top(learned)`. `model` may be any
    scikit-learn or LightGBM model, of which a copy is trained for each fold. The other keywords
    are the flags of `slatecast learn`, and describe the log as they do for `evaluate`.
    """
    inputs, column = open_inputs(options), options.column
    check_new(column, inputs.need_candidates("Learning a policy").table)
    # A numbered copy of the log is Parquet, which does not say what its propensities mean.
    options = replace(options, propensities=meaning_in(inputs, options))
    with ExitStack() as stack:
        folder, read = _folder(options.output, stack), inputs.files
        numbered = inputs.roles.request is None
        given = [*read, *paths_among(options.log, options.candidates, options.rewards)]
        kinds = {LOG: FileKind("a numbered copy of a log", _is_numbered_copy)} if numbered else {}
        kinds |= {CANDIDATES: FileKind("a model's scores", _is_scored), RESULT: Result.KIND}
        kinds |= {FILE: _MODEL} if _can_be_saved(options.model) else {}
        outputs: list[Output] = [(folder / name, kind) for name, kind in kinds.items()]
        unsaved: list[Output] = [] if FILE in kinds else [(folder / FILE, _MODEL)]
        check_outputs(outputs + unsaved + Result.outputs(options.json, options.report), given)
        stale = not numbered and _is_stale(folder / LOG, read)
        drafts = dict(zip(kinds, stack.enter_context(writing_all(outputs, given)), strict=True))
        if numbered:
            log = drafts[LOG]
            name = number_rows(inputs, log, options.progress)
            stack.enter_context(called(log, inputs.table.name))
            options = replace(options, log=log, request=name, format=None)
            inputs = open_inputs(options)
        assert inputs.candidates is not None
        # The score must not become a feature of the model with which `evaluate` checks it.
        features = [field.text for field in inputs.read_features()]
        options = replace(options, features=features or "none")
        model = trained(options)
        if FILE in drafts:
            model.save(drafts[FILE])
        known, scored = contexts(model, inputs.table, inputs.roles), drafts[CANDIDATES]
        offered = inputs.candidates
        write_scores(model, offered.table, offered.query, known, column, scored, id_columns(inputs))
        served = options.policy or Spec(
            "top", (column if column.isidentifier() else f'"{column}"',)
        )
        changed = {"candidates": scored, "policies": {column: served}, "json": None, "report": None}
        result = evaluated(EvaluateOptions.of(options, **changed))
        kept: dict[str, Any] = {"candidates": [str(folder / CANDIDATES)], "trained": True}
        kept |= {"log": [str(folder / LOG)], "numbered": True} if numbered else {}
        outcomes = [Caveat(code, None, None, said) for code, said in inputs.outcome_notes()]
        caveats = [*_caveats(model, column), *outcomes, *result.warnings]
        result = replace(result, inputs=result.inputs | kept, warnings=caveats)
        result = result.resting_on(*read, folder / FILE)
        result.save(drafts[RESULT])
        result.publish(options.json, options.report)
    if stale:
        (folder / LOG).unlink(missing_ok=True)
    if unsaved:  # an earlier model would not be the one behind these scores
        (folder / FILE).unlink(missing_ok=True)
    return Learned(model, result)


def _can_be_saved(model: object) -> bool:
    return isinstance(model, str) or is_lightgbm(model)


def _is_scored(path: Path) -> bool:
    """An earlier run's result vouches for its scores, or else its model does."""
    try:
        return bool(Model.load(path.parent))
    except InputError:
        return "trained" in Result.load(path.with_name(RESULT)).inputs


def _is_numbered_copy(path: Path) -> bool:
    try:
        return "numbered" in Result.load(path.with_name(RESULT)).inputs
    except InputError:
        return False


def _is_stale(path: Path, read: Sequence[str]) -> bool:
    """Whether an earlier run wrote this log, and this one has no use for it."""
    is_read = path.resolve() in (Path(name).resolve() for name in read)
    return path.is_file() and not is_read and _is_numbered_copy(path)


def _folder(output: str | os.PathLike[str] | None, stack: ExitStack) -> Path:
    """A folder that is made here is removed again if the job fails."""
    if output is None:
        with room():
            return stack.enter_context(private_folder())
    folder = local(output)
    if not folder.is_dir():
        make_folder(folder)
        stack.callback(lambda: None if any(folder.iterdir()) else folder.rmdir())
    return folder


def _caveats(model: Model, policy: str) -> list[Caveat]:
    if not (flat := model.flat_folds):
        return []
    message = (
        f"In {flat} of {FOLDS} folds the rewards gave no clear sign that the item matters, so "
        "those fits score all items alike. Log for longer, or add --context and --features."
    )
    return [Caveat("no-signal", policy, None, message)]
