"""One log of the slate study, and one group of estimators on it."""

import time
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

import slatecast as sc
from slatecast.errors import InputError
from slatecast.simulate import Documents, slates
from slatecast.simulate.documents import generated_documents
from slatecast.studies.runner import Row
from slatecast.workflows.result import Estimate, Interval

GENERATED = "generated"
LOGGED, AUTO, AT_BETA = "logged mean", "auto", "LIPS at a β"
#: The estimators of a group share one evaluation, and so one fit.
GROUPS = {
    "weighting": {"IPS": "ips", "PI": "pi", "MIPS": "mips(slots={counted})"},
    # As published, the network sees the context and the items' ids. All the others see the scores.
    "mlp": {"DM (MLP, no scores)": "dm(model=mlp)"},
    "dm": {"dm": "dm"},
    "lips": {"LIPS (SLOPE)": "lips", "LIPS (PAS-IF)": "lips(select=pas-if)"},
    "auto": {AUTO: "auto"},
}


@cache
def stored_documents(folder: Path, key: str) -> Documents:
    """Loaded once in each process."""
    if key == GENERATED:
        return generated_documents()
    path = folder / "documents" / f"{key}.npz"
    try:
        with np.load(path) as arrays:
            return Documents(arrays["features"], arrays["labels"])
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        raise InputError(f"{str(path)!r} is damaged.\nDelete it, and run again.") from None


def trial(
    folder: Path,
    data: str,
    spread: float,
    reward: int,
    slots: int,
    requests: int,
    world: int,
    log: int,
    group: str,
) -> list[Row]:
    """A row for each estimate, and for each bin of the slate weights."""
    drawn = slates(
        documents=stored_documents(folder, data),
        spread=spread,
        reward=reward,
        slots=slots,
        requests=requests,
        world_seed=world,
        seed=log,
    )
    specs = {name: spec.format(counted=slots // 2) for name, spec in GROUPS[group].items()}
    start = time.process_time()
    result = sc.evaluate(
        drawn.log,
        drawn.policies,
        candidates=drawn.candidates,
        logger=drawn.logger,
        context=drawn.context,
        estimators=list(specs.values()),
        seed=1_000 * world + log,
    )
    shared = {"truth": drawn.truth["target"], "cpu_seconds": time.process_time() - start}
    return [row | shared for row in _estimates(result, specs, group)] + [
        {"weight_from": edge, "share": share}
        for weights in result.weights
        if weights.estimator == "ips"
        for edge, share in zip(weights.edges, weights.requests, strict=True)
    ]


def _estimates(result: "sc.Result", specs: dict[str, str], group: str) -> Iterator[Row]:
    def row(method: str, of: Estimate | Interval, beta: float | None = None) -> Row:
        found = asdict(of)
        numbers = {name: found[name] for name in ("value", "low", "high")}
        return {"method": method, "beta": beta, "computed": found.get("method"), **numbers}

    if group == "weighting":
        yield row(LOGGED, result.logged)
    by_spec = {estimate.estimator: estimate for estimate in result.estimates}
    yield from (row(method, by_spec[spec]) for method, spec in specs.items())
    for path in result.paths:
        if (path.estimator, path.knob) == ("lips", "beta"):
            yield from (row(AT_BETA, point.estimate, point.at) for point in path.points)
