"""From the slate study's estimates to its tables."""

import polars as pl
from polars import col

from slatecast.studies.slates_trial import AT_BETA, AUTO, GROUPS, LOGGED

HINDSIGHT = "LIPS (best β)"
_ORDER = [LOGGED, *(name for group in GROUPS.values() for name in group if name != AUTO)]
_ORDER += [HINDSIGHT, AUTO]
CELL = ["sweep", "data", "spread", "reward", "slots", "requests"]


def tables(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Only the tables that the chosen methods and sweeps can fill."""
    estimates = rows.filter(col("method").is_not_null()).select(
        *CELL,
        *("world", "log", "method", "computed"),
        col("beta", "value", "low", "high", "truth", "cpu_seconds").cast(pl.Float64),
    )
    scored = errors(estimates)
    path = scored.filter(method=AT_BETA)
    best = path.filter(col("mse").rank("ordinal").over(CELL) == 1)
    scored = pl.concat([scored.filter(col("method") != AT_BETA), best]).with_columns(
        col("method").replace(AT_BETA, HINDSIGHT)
    )
    scored = scored.sort(*CELL, col("method").cast(pl.Enum(_ORDER)))
    cells = scored.filter(sweep="default").drop("sweep")
    pooled = cells.with_columns(over=col("data"))
    if cells["data"].n_unique() > 1:
        pooled = pl.concat([cells.with_columns(over=pl.lit("all")), pooled])
    found = {
        "summary": _summary(pooled),
        "auto": _auto(pooled),
        "errors": _by_cell(cells),
        "cells": cells,
        "sweeps": scored.filter(col("sweep") != "default"),
        "beta": path.filter(sweep="default").drop("sweep", "method", "cpu_seconds"),
        "weights": _weights(rows.filter(sweep="default")),
        "estimates": estimates,
    }
    return {name: table for name, table in found.items() if table.height}


def errors(estimates: pl.DataFrame) -> pl.DataFrame:
    """Each method's ΣMSE / ΣV² over a cell's worlds, and its split within worlds.

    A missing estimate counts as 0 and as not covered; a missing bound is infinite.
    """
    method, truth = [*CELL, "method", "beta"], col("truth")
    low, high = col("low").fill_null(-float("inf")), col("high").fill_null(float("inf"))
    error = col("value").fill_null(0) - truth
    worlds = estimates.group_by(*method, "world", maintain_order=True).agg(
        logs=pl.len(),
        mse=error.pow(2).mean(),
        variance=error.var(),
        square=truth.first().pow(2),
        covered=(truth.is_between(low, high) & col("value").is_not_null()).sum(),
        unanswered=col("value").null_count(),
    )
    square = col("square").mean()
    mse = col("mse").mean() / square
    # Both are unbiased, so by chance the variance can come out above the whole.
    variance = pl.min_horizontal(col("variance").mean() / square, mse)
    scored = worlds.group_by(method, maintain_order=True).agg(
        logs=col("logs").sum(),
        worlds=pl.len(),
        mse=mse,
        # The standard error of a ratio of means, with the world as the unit.
        mse_error=(col("mse") - mse * col("square")).std() / pl.len().sqrt() / square,
        squared_bias=mse - variance,
        variance=variance,
        coverage=col("covered").sum() / col("logs").sum(),
        rmse=col("mse").mean().sqrt(),
        unanswered=col("unanswered").sum(),
    )
    medians = estimates.group_by(method).agg(
        half_width=((high - low) / 2).median(), cpu_seconds=col("cpu_seconds").median()
    )
    return scored.join(medians, on=method, nulls_equal=True, maintain_order="left")


def _by_cell(cells: pl.DataFrame) -> pl.DataFrame:
    name = pl.format("{}, spread {}, reward {}", "data", "spread", "reward").alias("cell")
    return cells.with_columns(name).pivot("method", index="cell", values="mse")


def _geometric_mean(name: str) -> pl.Expr:
    return col(name).log().mean().exp()


def _summary(cells: pl.DataFrame) -> pl.DataFrame:
    width = col("half_width") / col("rmse")
    return cells.group_by(col("over").alias("data"), "method", maintain_order=True).agg(
        mse=_geometric_mean("mse"),
        coverage=col("coverage").mean(),
        least_coverage=col("coverage").min(),
        half_width_in_rmse=width.median(),
        most_half_width_in_rmse=width.max(),
        cpu_seconds=col("cpu_seconds").median(),
    )


def _auto(cells: pl.DataFrame) -> pl.DataFrame:
    """`auto`'s error over the best rival's: one rival for all cells, then each cell's own."""
    own = cells.filter(method=AUTO).select("over", *CELL[1:], own="mse")
    rivals = cells.filter(~col("method").is_in([AUTO, LOGGED])).join(own, on=["over", *CELL[1:]])
    rivals = rivals.with_columns(ratio=col("own") / col("mse"))
    overall = rivals.group_by("over", "method").agg(_geometric_mean("ratio"))
    worst = rivals.select(
        "over",
        worst_ratio="ratio",
        worst_cell=pl.format("{}, spread {}, reward {}", "data", "spread", "reward"),
        worst_rival="method",
    )
    return (
        overall.sort("ratio", "method")
        .unique("over", keep="last")
        .join(worst.sort(worst.columns[1:]).unique("over", keep="last"), on="over")
        .rename({"over": "data", "method": "best_rival"})
        .sort("data")
    )


def _weights(rows: pl.DataFrame) -> pl.DataFrame:
    """The share of requests whose slate weight lies from each edge to the next."""
    if "weight_from" not in rows.columns:
        return pl.DataFrame()
    return (
        rows.filter(col("weight_from").is_not_null())
        .group_by("data", "spread", "weight_from")
        .agg(col("share").sum())
        .with_columns(col("share") / col("share").sum().over("data", "spread"))
        .sort("data", "spread", "weight_from")
    )
