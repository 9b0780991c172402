"""Open Bandit Pipeline's feedback dictionaries and action distributions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slatecast.errors import InputError, listed

_PSCORES = {
    "joint": "pscore",
    "prefix": "pscore_cascade",
    "marginal": "pscore_item_position",
    "independent": "pscore_item_position",
}


@dataclass(frozen=True)
class Converted:
    log: pl.DataFrame
    candidates: pl.LazyFrame | None
    policies: Any
    context: list[str]


def convert(feedback: Mapping[str, Any], policies: Any, meaning: str | None) -> Converted:
    """`policies` may map names to arrays: action distributions, or the logged rows' chances."""
    if missing := [key for key in ("action", "reward") if feedback.get(key) is None]:
        raise InputError(f"The feedback has no {missing[0]!r}. Its keys are {listed(feedback)}.")
    rows = np.size(feedback["action"])

    def array(key: str, dimensions: int = 1, given: Any = None) -> NDArray[Any]:
        values = np.asarray(feedback[key] if given is None else given)
        if values.ndim != dimensions or len(values) != rows or values.dtype.kind not in "biuf":
            raise InputError(
                f"{key!r} is {values.dtype} of shape {values.shape}. It must be a {dimensions}-D "
                f"array of numbers, with an entry for each of the {rows:,} logged actions."
            )
        return values

    def first(*keys: str) -> str | None:
        return next((key for key in keys if feedback.get(key) is not None), None)

    named = dict(policies) if isinstance(policies, Mapping) else {}
    arrays = {str(k): v for k, v in named.items() if isinstance(v, np.ndarray | list)}
    if isinstance(policies, np.ndarray):
        named = arrays = {"policy": policies}
    columns = {name: f"policy {number}" for number, name in enumerate(arrays, 1)}
    log = {"item": array("action"), "reward": array("reward")}
    positions = array("position") if first("position") else np.zeros(rows, dtype=np.int64)
    offered = {}
    if first("slate_id"):
        if meaning not in _PSCORES:
            choices = ", ".join(f"{kind!r} for {key}" for kind, key in _PSCORES.items())
            raise InputError(f"Say which propensities the policies' arrays match: {choices}.")
        log |= {"request": array("slate_id"), "slot": positions}
        # The context has a row for each slate.
        owners, pscore = np.unique(log["request"], return_inverse=True)[1], first(_PSCORES[meaning])
        if not pscore and (others := [kind for kind, key in _PSCORES.items() if first(key)]):
            raise InputError(
                f"The feedback has no {_PSCORES[meaning]!r}, which {meaning!r} propensities need.\n"
                f"Add it, or pass one of {listed(others)}, with policies' arrays to match."
            )
    else:
        # Each round stands alone, so its position is only a feature. A pooled log has `_avg`.
        log |= {"request": (owners := np.arange(rows)), "place": positions}
        pscore = first("pscore_avg", "pscore")
        if logger := first("pi_b_avg", "pi_b"):
            offered["propensity"] = array(logger, 3)
    log |= {"propensity": array(pscore)} if pscore else {}
    for name, values in arrays.items():
        if np.ndim(values) == 1 or "slot" in log:
            log[columns[name]] = array(name, 1, values)
        else:
            offered[columns[name]] = array(name, 3, values)
    if first("context"):
        context = np.asarray(feedback["context"])
        if context.ndim != 2 or len(context) != owners.max(initial=-1) + 1:
            raise InputError(f"'context' has shape {context.shape}. It needs a row for each round.")
        log |= {f"x_{number}": values[owners] for number, values in enumerate(context.T)}
    candidates = (
        _candidates(offered, positions, feedback.get("action_context")) if offered else None
    )
    given = {name: columns.get(str(name), spec) for name, spec in named.items()}
    return Converted(
        pl.DataFrame(log), candidates, given or policies, [c for c in log if c[:2] == "x_"]
    )


def _candidates(
    chances: Mapping[str, NDArray[Any]], positions: NDArray[Any], features: Any
) -> pl.LazyFrame:
    """Each round's actions, and their chances at its position, from [round, action, slot]."""
    shapes = {values.shape[1] for values in chances.values()}
    depth = min(values.shape[2] for values in chances.values())
    if len(shapes) > 1 or not np.isin(positions, np.arange(depth)).all():
        raise InputError(
            "The action distributions must all have shape (n_rounds, n_actions, len_list), and "
            "each position must be from 0 to len_list - 1."
        )
    rounds, actions = np.arange(len(positions)), shapes.pop()
    table = pl.LazyFrame(
        {"request": rounds.repeat(actions), "item": np.tile(np.arange(actions), len(rounds))}
        | {name: p[rounds, :, positions.astype(np.int64)].ravel() for name, p in chances.items()}
    )
    if np.ndim(features) != 2 or len(features) != actions:
        return table
    return table.with_columns(
        pl.lit(pl.Series(values)).gather(pl.col("item")).alias(f"a_{number}")
        for number, values in enumerate(np.asarray(features).T)
        # A feature that one action alone has, as in obp's identity matrix, only repeats its id.
        if np.count_nonzero(values) > 1
    )
