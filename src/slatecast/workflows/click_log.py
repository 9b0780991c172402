"""Whether training corrects a log by a click model, or by its propensities."""

from slatecast.data.inputs import Inputs
from slatecast.data.profile import Profile
from slatecast.data.roles import Level
from slatecast.errors import InputError
from slatecast.estimators.needs import MOST_RANKED_SLOTS
from slatecast.models.clicks.curves import KnownCurve
from slatecast.models.clicks.learner import ClickLearner
from slatecast.options import LogOptions
from slatecast.policies.policy import UNKNOWN_LOGGER, Gives, Policy


def needs_clicks(options: LogOptions, logger: Policy) -> bool:
    return logger.spec == UNKNOWN_LOGGER or options.position_bias is not None


def click_learner(
    inputs: Inputs, options: LogOptions, logger: Policy, is_forced: bool = False
) -> ClickLearner | None:
    """For rankings with item rewards, if something says where else an item could have been."""
    is_forced |= needs_clicks(options, logger)
    metrics, offered = inputs.roles.metrics, inputs.candidates
    has_clicks = metrics and metrics[0].level is Level.SUM and inputs.roles.slot
    if not has_clicks or (offered and offered.slot):
        if is_forced:
            raise not_clicks(inputs)
        return None
    is_ranking = Gives.INDEPENDENT not in logger.gives and not logger.unexplained
    if not (is_forced or (is_ranking and inputs.roles.item)):
        return None
    inputs.read_query()
    if not (is_forced or Gives.FULL in logger.gives or inputs.roles.query):
        return None
    inputs.places = True
    given = options.position_bias
    known = None if given is None else KnownCurve.of(str(given), inputs)
    return ClickLearner.of(inputs, metrics[0], known, logger, {})


def reads_as_clicks(profile: Profile, logger: Policy) -> bool:
    """Propensities serve better where there is one slot, or where no reward is 0."""
    rewards = profile.rewards[0]
    if profile.longest > MOST_RANKED_SLOTS or rewards.low < 0:
        return False
    return not logger.gives or (profile.longest > 1 and rewards.low == 0)


def not_clicks(inputs: Inputs) -> InputError:
    return InputError(
        f"{inputs.table.name}: a click model needs rankings of at most {MOST_RANKED_SLOTS} slots, "
        "with a reward for each item that is 0 without a click and above 0 with one.\n"
        "Name them with --slot and --reward, and give any --candidates no slot column. "
        "Or else give the logger's propensities."
    )
