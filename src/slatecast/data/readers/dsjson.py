"""Vowpal Wabbit's dsjson: single actions, conditional slots and slates.

The rules follow `parse_example_json.cc` and `parse_example_slates_json.cc` in Vowpal Wabbit.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from pathlib import Path
from typing import Any

import polars as pl

from slatecast.data.readers.events import check_limits, find_bad_line
from slatecast.data.source import Source, reading, scanned
from slatecast.errors import InputError

_CONTEXT_EVENTS = 200
_TAKEN = pl.List(pl.Struct({"ActionTaken": pl.Boolean}))
_COSTS = {"_label_cost": pl.Float64, "_original_label_cost": pl.Float64}
_SLOT = pl.Struct({**_COSTS, "_a": pl.List(pl.Int64), "_p": pl.List(pl.Float64), "_o": _TAKEN})
_EVENT = pl.Struct(
    {
        **_COSTS,
        **dict.fromkeys(["EventId", "Timestamp"], pl.String),
        **dict.fromkeys(["_skipLearn", "DeferredAction"], pl.Boolean),
        **dict.fromkeys(["_label_probability", "pdrop"], pl.Float64),
        **dict.fromkeys(["_label_Action", "_labelIndex"], pl.Int64),
        **dict.fromkeys(["a", "_ba"], pl.List(pl.Int64)),
        "p": pl.List(pl.Float64),
        "o": _TAKEN,
        "_outcomes": pl.List(_SLOT),
        "_label_ca": pl.Struct({"cost": pl.Float64}),
    }
)


def read(name: str, path: Path, keys: Mapping[str, str | None]) -> Source:
    check_limits(name, path)
    text = pl.col("line").str.strip_chars_start("\ufeff ")
    # Checkpoint lines, which start with a bracket, lie between the events.
    lines = pl.scan_lines(path, glob=False).with_row_index("number", 1)
    lines = lines.with_columns(text).filter(~pl.col("line").str.contains(r"^(\[|\s*$)"))
    with reading(name, partial(find_bad_line, name, path)):
        events = lines.select("number", pl.col("line").str.json_decode(_EVENT).struct.unnest())
        rows, notes, meaning = _rows(name, events.collect(engine="streaming"))
        context = _context(lines.head(_CONTEXT_EVENTS).collect().get_column("line"))
    numbers = rows.drop_in_place("number")
    source = scanned(name, rows.lazy(), keys)
    known = source.names

    @cache
    def feature(key: str) -> pl.Series:
        steps, leaf = context[key]
        dtype = reduce(lambda inner, step: pl.Struct({step: inner}), reversed(steps), leaf)
        value = pl.col("line").str.json_decode(dtype)
        for _ in steps:
            value = value.struct[0]
        found = lines.select("number", value.alias(key)).collect(engine="streaming")
        return found.get_column(key).gather(found.get_column("number").search_sorted(numbers))

    def select(places: Sequence[int]) -> pl.LazyFrame:
        chosen = [[*known, *context][place] for place in places]
        wide = source.select(range(len(known)))
        return wide.with_columns(feature(key) for key in chosen if key in context).select(
            pl.selectors.by_name(chosen)
        )

    return replace(
        source,
        select=select,
        inner=[*source.inner, *context],
        locate=lambda row: f"line {numbers[row]}",
        notes=notes,
        meaning=meaning,
        weight="event_weight",
        outcomes={"original_reward": "a reward", "baseline": "a probability"},
    )


def _rows(name: str, events: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, str], str | None]:
    """A row for each slot, what to say of them, and what their propensities mean."""

    def refuse(rows: pl.DataFrame, where: pl.Expr, problem: str) -> None:
        if (found := rows.filter(where)).height:
            raise InputError(f"{name}, line {found.item(0, 'number')}: {problem}.")

    def taken(outcomes: pl.Expr) -> pl.Expr:
        return outcomes.list.eval(pl.element().struct[0]).list.any().fill_null(False)

    refuse(events, pl.col("_label_ca").is_not_null(), "continuous actions are not supported")
    slotted = pl.col("_outcomes").list.len().fill_null(0) > 0
    acted = slotted | pl.coalesce(pl.col("a").list.first(), "_label_Action").is_not_null()
    in_a_slot = pl.col("_outcomes").list.eval(taken(pl.element().struct["_o"])).list.any()
    never_shown = pl.col("DeferredAction") & ~taken(pl.col("o")) & ~in_a_slot.fill_null(False)
    kept = events.filter(acted & ~(pl.col("_skipLearn") | never_shown).fill_null(False))
    if kept.is_empty():
        raise InputError(
            f"{name} has no dsjson event to learn from, in {events.height:,} lines.\n"
            "An event has actions, in 'a' or '_outcomes', and is not marked _skipLearn."
        )
    notes = {}
    if skipped := events.height - kept.height:
        notes["skipped-events"] = (
            f"{name}: {skipped:,} of {events.height:,} events are left out, as in Vowpal Wabbit. "
            "They have no action, are marked _skipLearn, or were deferred and never shown."
        )
    refuse(kept, ~pl.col("pdrop").is_between(0, 1, "left"), "pdrop must be from 0 to below 1")
    slot_costs = pl.col("_outcomes").list.eval(pl.element().struct["_label_cost"].is_not_null())
    kind = pl.when(~slotted).then(pl.lit("a single action")).when(slot_costs.list.any())
    kinds = kept.select(kind.then(pl.lit("conditional slots")).otherwise(pl.lit("a slate")))
    first = kinds.item(0, 0)
    refuse(kept, pl.lit(kinds.to_series()) != first, f"unlike the first event, this is not {first}")

    cost, original = pl.col("_label_cost"), pl.col("_original_label_cost")
    if first == "a single action":
        # `a` is in the order shown and counts from 1. `_labelIndex` counts from 0.
        options, baseline = pl.col("a"), pl.lit(1)
        item = pl.coalesce("_label_Action", pl.col("_labelIndex") + 1, options.list.first())
        chance = pl.coalesce("_label_probability", pl.col("p").list.first())
        kept = kept.with_columns(slot=0)
    else:
        slots = pl.int_ranges(pl.col("_outcomes").list.len())
        kept = kept.with_columns(slot=slots).explode("slot", "_outcomes")
        own = pl.col("_outcomes").struct
        options, baseline = own["_a"], pl.col("_ba").list.get(pl.col("slot"), null_on_oob=True)
        item, chance = options.list.first(), own["_p"].list.first()
        if first == "conditional slots":
            cost, original = own["_label_cost"], own["_original_label_cost"]
    reward = "slate_reward" if first == "a slate" else "reward"
    rows = kept.select(
        "number",
        request=pl.coalesce("EventId", pl.format("{}:{}", pl.lit(name), "number")),
        slot="slot",
        item=item,
        **{reward: 0 - cost, "original_reward": 0 - pl.coalesce(original, cost)},
        propensity=chance,
        uniform=1 / options.list.len(),
        baseline=(item == baseline).cast(pl.Float64),
        timestamp="Timestamp",
        event_weight=1 / (1 - pl.col("pdrop").fill_null(0)),
    )
    if changed := (rows.get_column(reward) != rows.get_column("original_reward")).sum():
        notes["altered-rewards"] = (
            f"{name}: _label_cost differs from _original_label_cost on {changed:,} rows, as in "
            "apprentice mode, which rewards copying the baseline. For what users did, pass "
            f"--{reward.replace('_', '-')} original_reward."
        )
    rows = rows.drop("slot") if first == "a single action" else rows
    return rows, notes, {"conditional slots": "conditional", "a slate": "independent"}.get(first)


def _context(lines: pl.Series) -> dict[str, tuple[tuple[str, ...], Any]]:
    """The shared features of these events, as `c.namespace.feature`: each one's path and type."""

    def leaves(value: Any, steps: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from () if key.startswith("_") else leaves(inner, (*steps, key))
        elif isinstance(value, str | int | float):
            is_number = type(value) is float or (type(value) is int and abs(value) < 2**53)
            yield steps, pl.Float64 if is_number else pl.String

    found = (leaf for line in lines for leaf in leaves(json.loads(line).get("c"), ("c",)))
    # Text comes last, so it wins for a feature that has both.
    ordered = sorted(found, key=lambda leaf: leaf[1] == pl.String)
    return {".".join(steps): (steps, dtype) for steps, dtype in ordered}
