"""Columns of the candidates that came of the slate, and so cannot predict its reward."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from slatecast.arrays import Mask
from slatecast.data.candidates import CandidateTable, as_query
from slatecast.data.columns.table import Table
from slatecast.data.fields import Field
from slatecast.data.grouping.passes import filtered
from slatecast.data.grouping.runs import Runs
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
    if spec.is_shared or not (features and roles.metrics):
        return {}
    rows = _sample(log, roles, spec, [replace(each, optional=True) for each in features])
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
) -> pl.DataFrame:
    """Some lists of candidates, beside the rewards of each item and of its slate."""
    pairs = [(spec.request, roles.request), (spec.query, roles.query), (spec.slot, roles.slot)]
    keys = {a.key: b for a, b in [*pairs, (spec.item, roles.item)] if a and b}
    first, ours = next(iter(keys.items()))
    share = _MOST_ROWS / max(log.height, spec.table.height if log.cluster else 1)

    def sampled(rows: pl.DataFrame) -> pl.Series:
        runs = Runs.of(rows, ours.key)
        draws = uniforms(stable_hash(runs.ids(ours.key)), 0, 1)[:, 0]
        return pl.Series((draws < share).repeat(runs.sizes))

    def keyed(rows: pl.DataFrame) -> pl.DataFrame:
        whole = bool(spec.query and spec.query.whole and ours.whole)
        return rows.with_columns(as_query(rows[first], whole)) if spec.query else rows

    metrics = [metric.field for metric in roles.metrics]
    rows = pl.concat(filtered(log, [*keys.values(), *metrics], sampled if share < 1 else None))
    own = {f"reward {n}": rows[field.key].fill_nan(None) for n, field in enumerate(metrics)}
    logged = keyed(pl.DataFrame({key: rows[field.key] for key, field in keys.items()} | own))
    slates = pl.col(*own).sum().name.suffix(" sum"), pl.col(*own).max().name.suffix(" max")
    lists = logged[first].unique().implode()
    found, rewarded = [], np.zeros(2, np.int64)
    for rows in filtered(
        spec.table, [*spec.keys, *features], lambda r: keyed(r)[first].is_in(lists)
    ):
        shown = logged.filter(pl.col(first).is_in(keyed(rows)[first].unique().implode()))
        shown = shown.group_by(*keys, maintain_order=True).max() if spec.query else shown
        shown = shown.with_columns(*(each.over(first) for each in slates), **{_SHOWN: True})
        found.append(keyed(rows).join(shown, on=[*keys], how="left"))
        rewarded += np.bincount(found[-1]["reward 0"].drop_nulls().to_numpy() > 0, minlength=2)
        if rewarded.min() >= _ENOUGH or sum(map(len, found)) > _MOST_ROWS:
            break
    return pl.concat(found)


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
