"""The main job: how would each policy do online?"""

from dataclasses import replace

from slatecast.data.readers import obp
from slatecast.options import EvaluateOptions, keywords
from slatecast.output import check_outputs
from slatecast.policies.stated import Meaning
from slatecast.workflows.log_inputs import open_inputs
from slatecast.workflows.logging_policy import is_estimated
from slatecast.workflows.pipeline import Evaluation
from slatecast.workflows.result import Result


@keywords(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> Result:
    """Estimate each policy's mean reward from a log, and rank them against production.

    `log`, `candidates` and `rewards` are paths, folders, globs, URLs, or Polars, pandas, Arrow or
    Spark frames. `log` may also be Open Bandit Pipeline's feedback, with arrays for policies.
    `policies` maps names to specs, or lists columns. The other keywords are the flags of
    `slatecast evaluate`; `guardrails` may also map metrics to rules, as in
    `{"skips": "lower(margin=2%)"}`. `progress` is called with a stage, the work done and its total.

    `save_tally` names a file for the log's sums and fitted models. `add_to` names such a file to
    add the log to, and the result is then for all its logs. `models_from` names one whose models
    to use on this log alone, so that `merge` can add the two later.

    Raises `InputError` for bad input, with the cause and the remedy.
    """
    return evaluated(options)


def evaluated(options: EvaluateOptions) -> Result:
    if isinstance(options.log, dict) and "n_rounds" in options.log:
        options = _from_obp(options)
    if is_estimated(options.logger):
        options = replace(options, propensity="none")
    check_outputs(Result.outputs(options.json, options.report))

    if not (options.save_tally is options.add_to is options.models_from is None):
        from slatecast.workflows.tallies.daily_job import evaluate_and_save

        return evaluate_and_save(options)
    inputs = open_inputs(options)
    evaluation = Evaluation.planned(inputs, options)
    check_outputs(evaluation.outputs, inputs.files)
    result = evaluation.conclude(evaluation.tally().tally)
    result.publish(options.json, options.report)
    return result


def _from_obp(options: EvaluateOptions) -> EvaluateOptions:
    meaning = Meaning(options.propensities) if options.propensities else None
    converted = obp.convert(options.log, options.policies, meaning)
    return replace(
        options,
        log=converted.log,
        policies=converted.policies,
        context=options.context or converted.context,
        candidates=converted.candidates if options.candidates is None else options.candidates,
    )
