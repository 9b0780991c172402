"""From the league's estimates to its tables."""

import polars as pl
from polars import col

LOGGED, AUTO = "logged mean", "auto"
FIGURES = "value", "low", "high", "lift_low", "lift_high"
_CELL = "set", "family", "estimator"
#: A true lift below this share of production's value is rounding error.
_ROUNDING = 1e-9


def tables(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    estimates = rows.filter(col("refusal").is_null()).drop("refusal")
    scored = _scored(estimates)
    # A cell that could not run keeps its row, with the reason.
    planned = rows.group_by(_CELL, maintain_order=True).agg(col("refusal").drop_nulls().first())
    cells = planned.join(_cells(scored), on=_CELL, how="left", maintain_order="left")
    errors = cells.with_columns(col("mse") * 1_000).pivot("family", index="estimator", values="mse")
    found = {
        "summary": _summary(cells),
        "auto": _auto(cells),
        "errors": errors,
        "cells": cells,
        "estimates": estimates,
    }
    return {name: table for name, table in found.items() if table.height}


def _scored(estimates: pl.DataFrame) -> pl.DataFrame:
    """In units of production's value. A missing estimate is 0, and a missing bound is infinite."""
    far, unit = float("inf"), col("production")
    value, low, high, lift_low, lift_high = (
        col(name).cast(pl.Float64).fill_null(missing) / unit
        for name, missing in zip(FIGURES, (0, -far, far, -far, far), strict=True)
    )
    truth, answered = col("truth") / unit, col("value").is_not_null()
    lift = truth - 1
    scored = estimates.with_columns(
        square=(value - truth) ** 2,
        half_width=(high - low) / 2,
        covered=answered & truth.is_between(low, high),
        lift_covered=answered & lift.is_between(lift_low - _ROUNDING, lift_high + _ROUNDING),
        gains=lift > _ROUNDING,
        called=col("verdict") == "better",
    )
    own = scored.filter(estimator=AUTO).select("family", "world", "policy", auto_square="square")
    return scored.join(own, on=["family", "world", "policy"], how="left", maintain_order="left")


def _cells(scored: pl.DataFrame) -> pl.DataFrame:
    logs, mse = col("world").n_unique(), col("square").mean()
    return scored.group_by(_CELL).agg(
        logs=logs,
        mse=mse,
        # On the logs that both ran on.
        auto_over_this=col("auto_square").mean() / mse,
        coverage=col("covered").mean(),
        lift_coverage=col("lift_covered").mean(),
        half_width_over_rmse=col("half_width").median() / mse.sqrt(),
        gains_found=col("called").filter("gains").mean(),
        false_winners=col("world").filter(col("called") & ~col("gains")).n_unique() / logs,
        unsupported=(col("verdict") == "unsupported").mean(),
        cpu_seconds=col("cpu_seconds").median(),
    )


def _summary(cells: pl.DataFrame) -> pl.DataFrame:
    """Each estimator over the families that it ran in, with `auto`'s nearest rivals first."""
    summary = cells.group_by("set", "estimator", maintain_order=True).agg(
        families=col("logs").count(),
        logs=col("logs").sum(),
        auto_over_this=col("auto_over_this").log().mean().exp(),
        coverage=col("coverage").mean(),
        least_coverage=col("coverage").min(),
        half_width_over_rmse=col("half_width_over_rmse").median(),
        gains_found=col("gains_found").mean(),
        most_false_winners=col("false_winners").max(),
    )
    return summary.sort("set", -col("auto_over_this"), nulls_last=True, maintain_order=True)


def _auto(cells: pl.DataFrame) -> pl.DataFrame:
    """Each family's figures for `auto`, beside the rival that does best against it there."""
    rivals = cells.filter(col("estimator") != AUTO).drop_nulls("auto_over_this")
    best = rivals.sort("auto_over_this", "estimator").unique("family", keep="last")
    best = best.select("family", best_rival="estimator", auto_over_best="auto_over_this")
    shown = "coverage", "lift_coverage", "half_width_over_rmse", "gains_found", "false_winners"
    own = cells.filter(estimator=AUTO).select("family", "logs", *shown)
    return own.join(best, on="family", how="left", maintain_order="left")
