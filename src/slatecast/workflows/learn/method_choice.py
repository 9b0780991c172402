"""From a log to a model with a fit for each fold of its users."""

from contextlib import closing
from dataclasses import replace

from slatecast.errors import InputError
from slatecast.models.ranker.model import Model
from slatecast.options import TrainOptions
from slatecast.policies.policy import UNKNOWN_LOGGER
from slatecast.specs import one_of
from slatecast.workflows.click_log import click_learner, needs_clicks, not_clicks
from slatecast.workflows.learn.click_trainer import ClickTrainer
from slatecast.workflows.learn.policy_gradient import CLIMBS
from slatecast.workflows.learn.weighted_trainer import WeightedTrainer
from slatecast.workflows.log_inputs import open_inputs
from slatecast.workflows.logging_policy import is_estimated, training_logger
from slatecast.workflows.sampling_pass import fit

_METHODS = "auto", "clicks", "regression", "unweighted", *CLIMBS


def trained(options: TrainOptions) -> Model:
    method = one_of(options.method, "--method", {name: name for name in _METHODS})
    if method in CLIMBS and options.model not in ("auto", "linear"):
        raise InputError(f"--method {method!r} trains only a linear model.\nLeave out --model.")
    options, estimated = replace(options, method=method), None
    if is_estimated(options.logger) and method == "clicks":
        options = replace(options, logger=UNKNOWN_LOGGER)
    if is_estimated(options.logger):
        from slatecast.models.estimated_logger import EstimatedLogger

        inputs = open_inputs(replace(options, propensity="none"))
        inputs.need_candidates("Learning a policy")
        logger = (estimated := EstimatedLogger(inputs)).policy
    else:
        logger, _ = training_logger(inputs := open_inputs(options), options)
        inputs.need_candidates("Learning a policy")
        is_forced = method == "clicks" or (method == "auto" and needs_clicks(options, logger))
        # Without queries there are no effects to share, and propensities do as well for less work.
        is_wanted = is_forced or (method == "auto" and inputs.roles.query is not None)
        if is_wanted and (clicks := click_learner(inputs, options, logger, is_forced)):
            by_clicks = ClickTrainer(inputs, options, clicks)
            with closing(inputs.open(options.progress)) as log:
                model: Model | None = fit(log, [by_clicks], options.seed, lambda _: None)[by_clicks]
            if model:
                return model
            if is_forced:
                raise not_clicks(inputs)
    trainer = WeightedTrainer.of(inputs, options, logger)
    with closing(inputs.open(options.progress)) as log:
        if estimated:  # the trainer's weights need it
            fit(log, [estimated], options.seed, trainer.check)
        weighted: Model = fit(log, [trainer], options.seed, trainer.check)[trainer]
    return weighted
