"""Columns of the candidates that came of the slate, and so cannot predict its reward."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from slatecast.arrays import Mask
from slatecast.data.candidates import CandidateTable
from slatecast.data.columns.table import Table
from slatecast.data.fields import Field
from slatecast.data.grouping.passes import filtered
from slatecast.data.keys import stable_hash, uniforms
from slatecast.data.roles import Roles

#: The most rows of a table to look at, and how many shown rows of the rarer outcome are enough.
_MOST_ROWS, _ENOUGH = 1_000_000, 200
#: How many exceptions chance would have to make for their absence to count.
_EXPECTED = 5
#: The share of those that a copy of the reward may have, as when some clicks came late.
_TOLERATED = 0.05
_SHOWN = "shown"


def find_outcomes(
    log: Table, roles: Roles, spec: CandidateTable, features: Sequence[Field]
) -> dict[str, str]:
    """The names of the features that are outcomes, each with the sign of it."""
    if not (features and spec.request and roles.request and roles.metrics):
        return {}
    rows = _sample(log, roles, spec, [replace(each, optional=True) for each in features])
    if rows is None:
        return {}
    shown = rows[_SHOWN].is_not_null()
    rewards = [each for each in rows.filter(shown) if each.name.startswith("reward ")]
    found = {}
    for field in features:
        values = rows[field.key].fill_nan(None) if field.is_numeric else rows[field.key]
        if any(_repeats(values.filter(shown), reward) for reward in rewards):
            found[field.text] = "it repeats a reward"
        elif _is_confined(values, shown.to_numpy(), 0):
            found[field.text] = "only the rows that were shown fill it"
    return found


def _sample(
    log: Table, roles: Roles, spec: CandidateTable, features: Sequence[Field]
) -> pl.DataFrame | None:
    """The candidates of some requests, beside the rewards of each item and of its slate."""
    assert roles.request is not None
    assert roles.item is not None
    ours = [roles.request, *filter(None, [spec.slot and roles.slot]), roles.item]
    keys, request = [key.key for key in spec.keys], spec.keys[0].key
    share = _MOST_ROWS / max(log.height, spec.table.height if log.cluster else 1)

    def sampled(rows: pl.DataFrame) -> pl.Series:
        return pl.Series(uniforms(stable_hash(rows[ours[0].key]), 0, 1)[:, 0] < share)

    metrics = [metric.field for metric in roles.metrics]
    if not (parts := [*filtered(log, [*ours, *metrics], sampled if share < 1 else None)]):
        return None
    rows = pl.concat(parts)
    logged = pl.DataFrame({key: rows[own.key] for key, own in zip(keys, ours, strict=True)})
    own = {f"reward {n}": rows[field.key].fill_nan(None) for n, field in enumerate(metrics)}
    slates = [
        total.over(request).alias(f"{name} {n}")
        for name in own
        for n, total in enumerate([pl.col(name).sum(), pl.col(name).max()])
    ]
    logged = logged.with_columns(**own).with_columns(*slates, pl.lit(True).alias(_SHOWN))
    requests = logged[request].unique().implode()
    found, rewarded = [], np.zeros(2, np.int64)
    for rows in filtered(spec.table, [*spec.keys, *features], lambda r: r[request].is_in(requests)):
        found.append(rows.join(logged, on=keys, how="left"))
        rewarded += np.bincount(found[-1]["reward 0"].drop_nulls().to_numpy() > 0, minlength=2)
        if rewarded.min() >= _ENOUGH or sum(map(len, found)) > _MOST_ROWS:
            break
    return pl.concat(found) if found else None


def _repeats(values: pl.Series, reward: pl.Series) -> bool:
    if reward.n_unique() < 2:
        return False
    if values.dtype.is_float() and values.is_close(reward, rel_tol=1e-6).fill_null(False).all():
        return True
    usual = reward.mode().sort()[:1]
    return _is_confined(values, reward.ne_missing(usual).to_numpy(), _TOLERATED)


def _is_confined(values: pl.Series, inside: Mask, tolerated: float) -> bool:
    """Whether rows outside hold one value, such as a blank or 0, and only those inside differ."""
    if inside.all() or not inside.any():
        return False
    differs = values.ne_missing(values.filter(~inside).mode().sort()[:1]).to_numpy()
    expected = differs.sum() * (1 - inside.mean())
    return bool(expected >= _EXPECTED and differs[~inside].sum() <= tolerated * expected)
