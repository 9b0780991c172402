"""Vowpal Wabbit's dsjson as a log: single actions, conditional slots and slates."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from slatecast.data.readers.dsjson_events import (
    ROW,
    NumberedEvents,
    event_blocks,
    feature_columns,
    shared_features,
    slot_rows,
)
from slatecast.data.readers.files import File, Partition
from slatecast.data.readers.limits import MemoryBudget
from slatecast.data.readers.source import Source, streamed
from slatecast.errors import InputError

_CONTEXT_EVENTS = 200
_WEIGHT = "event_weight"


@dataclass
class _Survey:
    """What one pass over a file finds."""

    events: int = 0
    kept: int = 0
    #: The first line of each kind of event: conditional, independent, apprentice or invalid.
    first: dict[str, int] = field(default_factory=dict)
    height: int = 0
    #: Some of the events' drop rates: more than one if they differ.
    rates: set[float] = field(default_factory=set)
    #: Each block's rows, if they are few enough to keep. Otherwise they are decoded again.
    rows: list[pl.DataFrame] | None = field(default_factory=list)
    #: The type of each shared feature.
    context: dict[str, Any] = field(default_factory=dict)


def read(name: str, file: File, keys: Partition, budget: MemoryBudget) -> Source:
    survey = _survey(name, file, budget)
    columns = _columns(name, survey)
    blanks = {key: pl.lit(None, dtype) for key, dtype in survey.context.items()}
    schema = pl.LazyFrame(schema=ROW).select(**columns, **blanks).collect_schema()

    def decoded(needs_events: bool = False) -> Iterator[tuple[pl.DataFrame, NumberedEvents]]:
        if not needs_events and survey.rows is not None:
            return ((rows, []) for rows in survey.rows)
        return ((slot_rows(events), events) for events, _ in event_blocks(name, file))

    def parts(wanted: list[str]) -> Iterator[pl.LazyFrame]:
        context = {key: survey.context[key] for key in wanted if key in survey.context}
        for rows, events in decoded(bool(context)):
            owners = rows["line"].rle_id()
            features = (each[owners] for each in feature_columns(name, events, context))
            yield (
                rows.lazy()
                .with_columns(**columns, **blanks)
                .with_columns(features)
                .select(schema.names())
            )

    def locate(row: int) -> str:
        for rows, _ in decoded():
            if row < rows.height:
                break
            row -= rows.height
        return f"line {rows.item(row, 'line')}"

    source = streamed(name, schema, keys, parts)
    return replace(
        source,
        columns=[*columns],
        inner=source.names[len(columns) :],
        count=lambda: survey.height,
        locate=locate,
        notes=_notes(name, survey),
        meaning=min(survey.first.keys() & {"conditional", "independent"}, default=None),
        weight=_WEIGHT,
        weights=frozenset(1 / (1 - rate) for rate in survey.rates),
        outcomes={"original_reward": "a reward", "baseline": "a probability"},
    )


def _survey(name: str, file: File, budget: MemoryBudget) -> _Survey:
    found = _Survey()
    cost = pl.coalesce("slot_cost", "cost")
    is_slot, is_altered = pl.col("slot").is_not_null(), cost != pl.col("original")
    # An apprentice has one default cost for every action but the baseline's, whatever users did.
    is_other = (pl.col("item") != pl.col("baseline")) & pl.col("original").is_not_null()
    others: dict[float, int] = {}
    kinds = {
        "conditional": pl.col("slot_cost").is_not_null(),
        "independent": is_slot & pl.col("slot_cost").is_null().all().over("line"),
        "apprentice": is_altered,
        "invalid": ~pl.col("pdrop").is_between(0, 1),
    }
    for events, count in event_blocks(name, file):
        for _, event in events[: max(_CONTEXT_EVENTS - found.kept, 0)]:
            for key, value in shared_features(event).items():
                is_number = type(value) is float or (type(value) is int and abs(value) < 2**53)
                found.context[key] = found.context.get(key, pl.Float64) if is_number else pl.String
        rows = slot_rows(events)
        lines = rows.select(**{k: pl.col("line").filter(is_).min() for k, is_ in kinds.items()})
        found.first = {k: n for k, n in lines.row(0, named=True).items() if n} | found.first
        costs = rows.filter(is_other).group_by(cost, maintain_order=True).agg(pl.min("line"))
        others = dict(costs.head(2).rows()) | others if len(others) < 2 else others
        found.events, found.kept = found.events + count, found.kept + len(events)
        found.rates.update(rows["pdrop"].unique().head(2))
        found.height += rows.height
        has_room = found.rows is not None and budget.has_room(int(rows.estimated_size()))
        found.rows = [*(found.rows or ()), rows] if has_room else None
    if "apprentice" in found.first and len(others) > 1:
        one, other, *_ = sorted(others.values())
        raise InputError(
            f"{name}: line {found.first['apprentice']} is in apprentice mode, where all actions "
            f"but the baseline's cost the same. On lines {one} and {other} they do not, so the "
            "mode changes.\nPut the events of each mode in a file of their own."
        )
    _check(name, found)
    return found


def _check(name: str, found: _Survey) -> None:
    first = found.first
    if not found.kept:
        raise InputError(
            f"{name} has no dsjson event to learn from, in {found.events:,} lines.\n"
            "An event has actions, in 'a' or '_outcomes', and is not marked _skipLearn."
        )
    if "invalid" in first:
        raise InputError(f"{name}, line {first['invalid']}: pdrop must be from 0 to 1.")
    if "conditional" in first and "independent" in first:
        raise InputError(
            f"{name}: line {first['conditional']} has a cost for each slot, and line "
            f"{first['independent']} one for the slate.\nPut each kind in a file of its own."
        )


def _columns(name: str, survey: _Survey) -> dict[str, pl.Expr]:
    """The log's columns, from those of `ROW`."""
    is_slate = "independent" in survey.first
    has_slots = is_slate or "conditional" in survey.first
    # Beside events with slots, a single action is a slate of one, and its items count from 0 too.
    shift = pl.col("slot").is_null().cast(pl.Int64) * has_slots
    item, baseline, chance = pl.col("item") - shift, pl.col("baseline") - shift, pl.col("chance")
    cost = pl.when(pl.col("slot").is_null() | is_slate).then("cost").otherwise("slot_cost")
    original = pl.coalesce("original", cost)
    if "apprentice" in survey.first:  # the logged action was never shown: the baseline was
        item, chance, cost = baseline, pl.lit(1.0), original
    return {
        "request": pl.coalesce("request", pl.format("{}:{}", pl.lit(name), "line")),
        **({"slot": pl.col("slot").fill_null(0)} if has_slots else {}),
        "item": item,
        "slate_reward" if is_slate else "reward": 0 - cost,
        "original_reward": 0 - original,
        "propensity": chance,
        "uniform": 1 / pl.col("options"),
        "baseline": (item == baseline).cast(pl.Float64),
        "timestamp": pl.col("timestamp"),
        _WEIGHT: 1 / (1 - pl.col("pdrop")),
    }


def _notes(name: str, survey: _Survey) -> dict[str, str]:
    notes = {}
    if skipped := survey.events - survey.kept:
        notes["skipped-events"] = (
            f"{name}: {skipped:,} of {survey.events:,} events are left out, as in Vowpal Wabbit. "
            "They have no action, _skipLearn or a pdrop of 1, or were deferred and never shown."
        )
    if line := survey.first.get("apprentice"):
        notes["altered-rewards"] = (
            f"{name} is in apprentice mode: _label_cost differs from _original_label_cost, first "
            f"on line {line}. Users were always shown the baseline, so it is read as the logger, "
            "with what users did as its reward. Only the baseline can be evaluated."
        )
    return notes
