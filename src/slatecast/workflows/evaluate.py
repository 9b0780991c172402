"""The main job: how would each policy do online?"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial

from slatecast import engines
from slatecast.data.fields import Field
from slatecast.data.inputs import Inputs
from slatecast.data.log import Progress
from slatecast.data.readers import obp
from slatecast.data.roles import DEFAULTS
from slatecast.data.sources import Data
from slatecast.errors import InputError
from slatecast.estimators.plan import Plan
from slatecast.inference.guardrails import Guardrails, resolve_guardrails
from slatecast.inference.tally import Tally
from slatecast.policies.resolve import MEANINGS, Policies, resolve_logger, resolve_policies
from slatecast.specs import Spec, confidence, number, one_of
from slatecast.workflows.concluding import conclude
from slatecast.workflows.fitting import fit
from slatecast.workflows.opening import LogOptions, several
from slatecast.workflows.result import Result
from slatecast.workflows.thinning import tally_thinned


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
    engine: str = "local",
    progress: Progress | None = None,
) -> Result:
    """Estimate each policy's mean reward from a log, and rank them against production.

    `log`, `candidates` and `rewards` are paths, folders, globs, or Polars, pandas or Arrow frames.
    `log` may also be Open Bandit Pipeline's feedback, with arrays for policies.
    `policies` maps names to specs, or lists columns. The other keywords are the flags of
    `slatecast evaluate`; `guardrails` may also map metrics to rules, as in
    `{"skips": "lower(margin=2%)"}`. `progress` is called with a stage, the work done and its total.

    Raises `InputError` for bad input, with the cause and the remedy.
    """
    meaning = None if propensities is None else one_of(propensities, "--propensities", MEANINGS)
    if isinstance(log, dict) and "n_rounds" in log:
        converted = obp.convert(log, policies, meaning)
        log, policies, context = converted.log, converted.policies, context or converted.context
        candidates = converted.candidates if candidates is None else candidates
    is_estimated = str(logger).strip().lower() == "estimated"
    options = LogOptions(
        request=request,
        slot=slot,
        item=item,
        user=user,
        propensity="none" if is_estimated else propensity,
        reward=reward,
        slate_reward=slate_reward,
        combine=combine,
        reward_range=reward_range,
        context=context,
        features=features,
        format=format,
        where=where,
    )
    level = confidence(level)
    seed = int(
        number(seed, "--seed", "a whole number from 0", lambda n: 0 <= n < 2**53 and n % 1 == 0)
    )
    per_item = one_of(per, "--per", {"request": False, "item": True})
    given = [estimators] if isinstance(estimators, str | Spec) else estimators
    specs = list({str(spec): spec for spec in given or ["auto"]}.values())

    inputs = options.open(log, candidates, rewards, engine)
    if meaning is None and (implied := inputs.table.sources[0].meaning):
        meaning = MEANINGS[implied]
    if inputs.weight:
        inputs.weight = inputs.logged(inputs.weight.text, inputs.weight.kind, "pdrop")
    estimated = None
    if is_estimated:
        from slatecast.workflows.estimating import EstimatedLogger

        estimated = EstimatedLogger(inputs)
    rules = resolve_guardrails(guardrails or (), [metric.name for metric in inputs.roles.metrics])
    plan = Plan.of(
        inputs,
        estimated.policy if estimated else resolve_logger(inputs, logger, meaning, propensity),
        resolve_policies(inputs, policies, meaning),
        specs,
        list({(found := _segments(inputs, column)).key: found for column in several(by)}.values()),
        bool(by_slot),
    )
    with closing(inputs.open(progress)) as opened:
        if estimated:
            estimated.fit(opened, seed)
        most_rows = fit(plan, opened, seed)
        if inputs.weight:
            tally = tally_thinned(plan, opened, inputs.weight, most_rows)
        else:
            tally = engines.run(opened, partial(Tally.of, plan), "Evaluating", most_rows)
    plan.check(tally.profile)
    options.check_whole(inputs, tally.profile)

    recorded = asdict(options) | {
        "policies": {name: policy.spec for name, policy in plan.policies.items()},
        "logger": plan.logger.spec,
        "estimators": [str(spec) for spec in specs],
        "propensities": meaning,
        "per": "item" if per_item else "request",
        "guardrails": {metric: str(rule) for metric, rule in rules.items()},
        "by": [column.text for column in plan.segments],
        "by_slot": bool(by_slot),
        "level": level,
    }
    result = conclude(plan, tally, recorded, seed, rules)
    return estimated.mark(result) if estimated else result


def _segments(inputs: Inputs, column: str) -> Field:
    found, roles = inputs.group(column, "--by"), inputs.roles
    ids = [name for role in (roles.user, roles.request) if role for name in role.columns]
    if set(found.columns) & {*ids, *DEFAULTS["user"], *DEFAULTS["request"]}:
        raise InputError(
            f"--by {column!r} holds the ids of users or requests, and a result never does.\n"
            "Choose a column with a few values, such as a country or a device."
        )
    return found
