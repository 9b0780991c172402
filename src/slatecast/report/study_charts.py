"""The studies' figures, from their tables."""

from collections.abc import Mapping
from typing import Any

import altair as alt
import polars as pl
from polars import col

from slatecast.report import charts, theme
from slatecast.report.blocks import Forest, Row

_BARS = "Bars: one standard error over worlds."
_PAIRS_NOTE = "Lower is better. Bars: one standard error."
_SWEPT = {"slots": "Slots in a slate, L", "requests": "Requests in the log, n"}
_PARTS = {"mse": "MSE", "squared_bias": "squared bias", "variance": "variance"}
_DECADES = [10.0**power for power in range(-12, 13)]


def slate_figures(tables: Mapping[str, pl.DataFrame]) -> dict[str, alt.TopLevelMixin]:
    figures = {"errors": errors(tables["cells"]), "bias-variance": split(tables["cells"])}
    if "sweeps" in tables:
        for (name,), table in tables["sweeps"].group_by("sweep", maintain_order=True):
            figures[f"sweep-{name}"] = sweep(table, name)
    drawn = {"beta": beta, "weights": weights}
    return figures | {name: draw(tables[name]) for name, draw in drawn.items() if name in tables}


def playlist_figures(tables: Mapping[str, pl.DataFrame]) -> dict[str, alt.TopLevelMixin]:
    rows = tables["methods"].select(pl.lit(""), "method", "wrong_pairs", "wrong_pairs_error")
    measure = "Pairs of recommenders in the wrong order"
    methods = _forest(rows, measure, "Ranking by method", _PAIRS_NOTE)
    return {"methods": methods, "caps": caps(tables["caps"])}


def search_figures(tables: Mapping[str, pl.DataFrame]) -> dict[str, alt.TopLevelMixin]:
    rows = tables["summary"].select("log", "estimator", col("rmse") / col("ab_error"), pl.lit(0))
    measure = "Error of the lift, beside an A/B test's"
    return {"errors": _forest(rows, measure, "Error by log and estimator", "Lower is better.", 1)}


def training_figures(tables: Mapping[str, pl.DataFrame]) -> dict[str, alt.TopLevelMixin]:
    context = pl.format("context: {}", "context")
    rows = tables["training"].select(context, "data", "gain_over_raw", "gain_error")
    measure, note = "True value, less that of training on the raw log", f"Higher is better. {_BARS}"
    return {"training": _forest(rows, measure, "Gain by training data", note)}


def _forest(
    table: pl.DataFrame, measure: str, title: str, note: str, at: float = 0
) -> alt.TopLevelMixin:
    """The columns are a group, a label, a value and its error."""
    rows = [Row(label, x, x - e, x + e, group=group) for group, label, x, e in table.rows()]
    chart = charts.intervals(Forest("", measure, rows, at=at))
    return chart.properties(title=alt.Title(title, subtitle=note))


def caps(table: pl.DataFrame) -> alt.TopLevelMixin:
    mean, error = col("wrong_pairs"), col("wrong_pairs_error")
    table = table.with_columns(low=mean - error, high=mean + error)
    x = alt.X("cap:Q", title="Cap").scale(type="log", nice=False, padding=12)
    y = alt.Y("wrong_pairs:Q", title="Pairs in the wrong order")
    layers = _lines(x.axis(values=_DECADES), y, "method", sorted(set(table["method"])))
    title = alt.Title("Ranking at each cap", subtitle=_PAIRS_NOTE)
    chart = alt.layer(*layers, data=alt.InlineData(table.fill_nan(None).to_dicts()))
    return chart.properties(width=400, height=240, title=title)


def errors(cells: pl.DataFrame) -> alt.TopLevelMixin:
    own = alt.when(alt.datum.method == "auto")
    base = alt.Chart().encode(_methods(cells))
    bars = base.mark_rule(color=theme.MUTED).encode(_logarithmic(alt.X, "low"), x2="high:Q")
    points = base.mark_point(filled=True, size=60, opacity=1).encode(
        _logarithmic(alt.X, "mse"),
        color=own.then(alt.value(theme.ACCENT)).otherwise(alt.value(theme.INK)),
        shape=own.then(alt.value("square")).otherwise(alt.value("circle")),
    )
    return _panels(
        [bars, points], _barred(cells), "Error by estimator", f"Lower is better. {_BARS}"
    )


def split(cells: pl.DataFrame) -> alt.TopLevelMixin:
    shares = cells.with_columns(col("squared_bias", "variance") / col("mse"))
    names = list(_PARTS.values())[1:]
    bars = (
        alt.Chart()
        .mark_bar(stroke=theme.INK, strokeWidth=0.5)
        .encode(
            alt.X("amount:Q", title="Share of the MSE").axis(format="%").scale(domain=[0, 1]),
            _methods(cells),
            alt.Color("part:N").scale(domain=names, range=[theme.ACCENT, theme.FAINT]),
            alt.Order("part:N"),
        )
    )
    table = _parts(shares).filter(col("part").is_in(names))
    note = "Within worlds. Large weights that no log happened to draw show as bias."
    return _panels([bars], table, "Bias and variance", note)


def sweep(cells: pl.DataFrame, name: str) -> alt.TopLevelMixin:
    methods = sorted(cells["method"].unique(maintain_order=True), key=lambda m: m != "auto")
    scale = alt.Scale(
        type="log" if name == "requests" else "linear", nice=False, zero=False, padding=12
    )
    x = alt.X(f"{name}:Q", title=_SWEPT[name], scale=scale).axis(values=sorted(set(cells[name])))
    layers = _lines(x, _logarithmic(alt.Y, "mse"), "method", methods)
    return _panels(layers, _barred(cells), f"Error by the number of {name}", _BARS, height=260)


def beta(path: pl.DataFrame) -> alt.TopLevelMixin:
    x = (
        alt.X("beta:Q", title="β")
        .scale(type="log", nice=False, padding=12)
        .axis(values=sorted(set(path["beta"])))
    )
    table = _parts(_barred(path)).filter(col("amount") > 0)
    table = table.with_columns(pl.when(part=_PARTS["mse"]).then(col("low", "high")))
    y = _logarithmic(alt.Y, "amount", "Normalised error")
    layers = _lines(x, y, "part", list(_PARTS.values()))
    return _panels(layers, table, "LIPS at each β", f"{_BARS} A bias of 0 is not drawn.")


def weights(bins: pl.DataFrame) -> alt.TopLevelMixin:
    start = col("weight_from").clip(theme.LEAST_WEIGHT)
    table = bins.filter(col("share") > 0).with_columns(start=start, end=2 * start)
    table = table.with_columns(floor=10 ** (col("share").min().log10().ceil() - 1))
    bars = (
        alt.Chart()
        .mark_rect(color=theme.ACCENT, stroke="white", strokeWidth=0.5)
        .encode(
            _logarithmic(alt.X, "start", "Slate weight"),
            _logarithmic(alt.Y, "share", "Share of requests"),
            x2="end:Q",
            y2="floor:Q",
        )
    )
    note = "Both axes are logarithmic. The bar below 0.002 holds all smaller weights."
    return _panels([bars], table, "Slate weights", note)


def _methods(cells: pl.DataFrame) -> alt.Y:
    return alt.Y("method:N", title=None, sort=cells["method"].unique(maintain_order=True).to_list())


def _logarithmic(channel: Any, field: str, title: str = "Normalised MSE") -> Any:
    axis = alt.Axis(format=",~r", values=_DECADES, labelOverlap="parity", labelSeparation=6)
    return channel(f"{field}:Q", title=title, scale=alt.Scale(type="log"), axis=axis)


def _barred(cells: pl.DataFrame) -> pl.DataFrame:
    """Bars are even on the logarithmic scale, where they cannot reach 0."""
    factor = (col("mse_error") / col("mse")).exp()
    return cells.with_columns(low=col("mse") / factor, high=col("mse") * factor)


def _parts(cells: pl.DataFrame) -> pl.DataFrame:
    rest = [name for name in cells.columns if name not in _PARTS]
    long = cells.unpivot(list(_PARTS), index=rest, variable_name="part", value_name="amount")
    return long.with_columns(col("part").replace(_PARTS))


def _lines(x: alt.X, y: alt.Y, field: str, names: list[str]) -> list[alt.Chart]:
    colour, shape, dash = theme.series(field, names)
    base = alt.Chart().encode(x, y, colour)
    return [
        base.mark_rule(strokeWidth=0.6).encode(y="low:Q", y2="high:Q"),
        base.mark_line(strokeWidth=1.5).encode(dash),
        base.mark_point(filled=True, size=55, opacity=1).encode(shape),
    ]


def _panels(
    layers: list[alt.Chart], table: pl.DataFrame, title: str, note: str, height: int = 180
) -> alt.TopLevelMixin:
    """A column for each reward, and a row for each data set and spread."""
    spread = pl.format("spread {}", col("spread").cast(pl.String).str.strip_suffix(".0"))
    if "reward" in table.columns:
        row, column = pl.format("{}, {}", "data", spread), pl.format("Reward {}", "reward")
    else:
        row, column = col("data"), spread
    table = table.with_columns(row=row, column=column).drop("half_width", strict=False)
    chart = alt.layer(*layers, data=alt.InlineData(table.fill_nan(None).to_dicts()))
    faceted = chart.properties(width=240, height=height).facet(row="row:N", column="column:N")
    return faceted.properties(title=alt.Title(title, subtitle=note))
