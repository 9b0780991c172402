"""The main job: how would each policy do online?"""

import os
from collections.abc import Iterator, Sequence

from slatecast.data.readers import obp
from slatecast.data.readers.formats import Data
from slatecast.data.stream import Progress
from slatecast.inference.guardrails import Guardrails
from slatecast.policies.resolve import Policies
from slatecast.specs import Spec, confidence, one_of, random_seed
from slatecast.workflows.evaluation import PER, Asked, Evaluation
from slatecast.workflows.loggers import is_estimated, named_meaning
from slatecast.workflows.opening import LogOptions, several
from slatecast.workflows.result import Result


def evaluate(
    log: Data,
    policies: Policies,
    *,
    candidates: Data | None = None,
    rewards: Data | None = None,
    where: str | None = None,
    logger: str | Spec | None = None,
    estimators: str | Spec | Sequence[str | Spec] = "auto",
    propensities: str | None = None,
    request: str | Sequence[str] | None = None,
    slot: str | None = None,
    item: str | None = None,
    user: str | None = None,
    propensity: str | None = None,
    reward: str | Sequence[str] = (),
    slate_reward: str | Sequence[str] = (),
    decides: str | None = None,
    combine: str | None = None,
    per: str = "request",
    reward_range: tuple[float, float] | None = None,
    context: str | Sequence[str] = (),
    features: str | Sequence[str] = (),
    guardrails: Guardrails = (),
    by: str | Sequence[str] = (),
    by_slot: bool = False,
    level: float = 0.95,
    seed: int = 0,
    format: str | None = None,
    engine: str | None = None,
    save_tally: str | os.PathLike[str] | None = None,
    add_to: str | os.PathLike[str] | None = None,
    models_from: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Result:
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
    meaning = named_meaning(propensities)
    if isinstance(log, dict) and "n_rounds" in log:
        converted = obp.convert(log, policies, meaning)
        log, policies, context = converted.log, converted.policies, context or converted.context
        candidates = converted.candidates if candidates is None else candidates
    reading = LogOptions(
        request=request,
        slot=slot,
        item=item,
        user=user,
        propensity="none" if is_estimated(logger) else propensity,
        reward=reward,
        slate_reward=slate_reward,
        decides=decides,
        combine=combine,
        reward_range=reward_range,
        context=context,
        features=features,
        format=format,
        where=where,
    )
    given = [estimators] if isinstance(estimators, str | Spec) else estimators
    asked = Asked(
        policies=[*policies] if isinstance(policies, Iterator) else policies,
        logger=logger,
        estimators=[*{str(spec): spec for spec in given or ["auto"]}.values()],
        meaning=meaning,
        per=one_of(per, "--per", PER),
        guardrails=guardrails or (),
        by=several(by),
        by_slot=bool(by_slot),
        level=confidence(level),
        seed=random_seed(seed),
    )
    if save_tally is add_to is models_from is None:
        inputs = reading.open(log, candidates, rewards, engine)
        evaluation = Evaluation.planned(inputs, reading, asked)
        return evaluation.conclude(evaluation.tally(progress).tally)

    from slatecast.workflows.tallies.keeping import Keeper

    keeper = Keeper(asked, save_tally, add_to, models_from)
    inputs = keeper.prepare(reading.open(log, candidates, rewards, engine))
    return keeper.evaluate(Evaluation.planned(inputs, reading, asked), progress)
