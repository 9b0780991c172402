"""Vowpal Wabbit's dsjson: single actions, conditional slots and slates.

The rules follow `parse_example_json.cc` and `parse_example_slates_json.cc` in Vowpal Wabbit.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import polars as pl

from slatecast.data.readers.events import check_depth, find_bad_line
from slatecast.data.readers.files import File
from slatecast.data.readers.parts import streaming
from slatecast.data.readers.text import blocks
from slatecast.data.source import Source, reading, scanned, selector
from slatecast.errors import InputError

_CONTEXT_EVENTS = 200
_SINGLE, _CONDITIONAL, _SLATE = "a single action", "conditional slots", "a slate"
_SLOTTED = pl.col("_outcomes").list.len().fill_null(0) > 0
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


def read(name: str, file: File, keys: Mapping[str, str | None]) -> Source:
    """One pass checks and counts the events. Later ones read them again."""
    counts, top = Counter[str](), list[str]()
    kind, reward, schema = "", "", pl.Schema()
    with reading(name, explain := partial(find_bad_line, name, file)):
        for lines in _lines(name, file, check=True):
            top.extend(lines.get_column("line").head(_CONTEXT_EVENTS - len(top)))
            counts["events"] += lines.height
            if (kept := _kept(name, lines)).is_empty():
                continue
            kind = _one_kind(name, kept, kind)
            rows, reward = _rows(name, kept, kind), _reward(kind)
            altered = int((rows.get_column(reward) != rows.get_column("original_reward")).sum())
            counts.update(kept=kept.height, rows=rows.height, altered=altered)
            schema = rows.drop("number").schema
        context = _context(top)
    if not kind:
        raise InputError(
            f"{name} has no dsjson event to learn from, in {counts['events']:,} lines.\n"
            "An event has actions, in 'a' or '_outcomes', and is not marked _skipLearn."
        )
    known = scanned(name, pl.LazyFrame(schema=schema), keys)

    def parts() -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        return ((lines, _rows(name, _kept(name, lines), kind)) for lines in _lines(name, file))

    def chosen(lines: pl.DataFrame, rows: pl.DataFrame, places: Sequence[int]) -> pl.DataFrame:
        names = [[*known.names, *context][place] for place in places]
        owners = lines.get_column("number").search_sorted(rows.get_column("number"))
        features = (_feature(lines, key, *context[key])[owners] for key in names if key in context)
        wide = scanned(name, rows.drop("number").lazy(), keys).select(range(len(known.names)))
        return wide.collect().with_columns(features).select(pl.selectors.by_name(names))

    def locate(row: int) -> str:
        for _, rows in parts():
            if row < rows.height:
                break
            row -= rows.height
        return f"line {rows.item(row, 'number')}"

    types = {**known.select(range(len(known.names))).collect_schema()}
    empty = pl.LazyFrame(schema=types | {key: dtype for key, (_, dtype) in context.items()})
    source = replace(known, select=selector(empty), inner=[*known.inner, *context])
    return replace(
        streaming(source, lambda places: (chosen(*part, places) for part in parts())),
        count=lambda: counts["rows"],
        locate=locate,
        explain=explain,
        notes=_notes(name, counts, reward),
        meaning={_CONDITIONAL: "conditional", _SLATE: "independent"}.get(kind),
        weight="event_weight",
        outcomes={"original_reward": "a reward", "baseline": "a probability"},
    )


def _lines(name: str, file: File, check: bool = False) -> Iterator[pl.DataFrame]:
    """Each event's `line`, and its `number` in the file."""
    number = 1
    for block in blocks(name, file):
        if check:
            check_depth(name, block)
        lines = pl.read_lines(block).select(
            pl.col("line").str.strip_chars_start("\ufeff "),
            number=pl.int_range(number, number + pl.len().cast(pl.Int64)),
        )
        number += lines.height
        # Checkpoint lines, which start with a bracket, lie between the events.
        yield lines.filter(~pl.col("line").str.contains(r"^(\[|\s*$)"))


def _kept(name: str, lines: pl.DataFrame) -> pl.DataFrame:
    """The events that Vowpal Wabbit would learn from."""

    def taken(outcomes: pl.Expr) -> pl.Expr:
        return outcomes.list.eval(pl.element().struct[0]).list.any().fill_null(False)

    events = lines.select("number", pl.col("line").str.json_decode(_EVENT)).unnest("line")
    _refuse(name, events, pl.col("_label_ca").is_not_null(), "continuous actions are not supported")
    acted = _SLOTTED | pl.coalesce(pl.col("a").list.first(), "_label_Action").is_not_null()
    in_a_slot = pl.col("_outcomes").list.eval(taken(pl.element().struct["_o"])).list.any()
    never_shown = pl.col("DeferredAction") & ~taken(pl.col("o")) & ~in_a_slot.fill_null(False)
    kept = events.filter(acted & ~(pl.col("_skipLearn") | never_shown).fill_null(False))
    in_range = pl.col("pdrop").is_between(0, 1, "left")
    _refuse(name, kept, ~in_range, "pdrop must be from 0 to below 1")
    return kept


def _one_kind(name: str, kept: pl.DataFrame, earlier: str) -> str:
    slot_costs = pl.col("_outcomes").list.eval(pl.element().struct["_label_cost"].is_not_null())
    kind = pl.when(~_SLOTTED).then(pl.lit(_SINGLE)).when(slot_costs.list.any())
    kinds = kept.select(kind.then(pl.lit(_CONDITIONAL)).otherwise(pl.lit(_SLATE))).to_series()
    first: str = earlier or kinds[0]
    _refuse(name, kept, pl.lit(kinds) != first, f"unlike the first event, this is not {first}")
    return first


def _refuse(name: str, events: pl.DataFrame, where: pl.Expr, problem: str) -> None:
    if (found := events.filter(where)).height:
        raise InputError(f"{name}, line {found.item(0, 'number')}: {problem}.")


def _reward(kind: str) -> str:
    return "slate_reward" if kind == _SLATE else "reward"


def _rows(name: str, kept: pl.DataFrame, kind: str) -> pl.DataFrame:
    """A row for each slot."""
    cost, original = pl.col("_label_cost"), pl.col("_original_label_cost")
    if kind == _SINGLE:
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
        if kind == _CONDITIONAL:
            cost, original = own["_label_cost"], own["_original_label_cost"]
    rows = kept.select(
        "number",
        request=pl.coalesce("EventId", pl.format("{}:{}", pl.lit(name), "number")),
        slot="slot",
        item=item,
        **{_reward(kind): 0 - cost, "original_reward": 0 - pl.coalesce(original, cost)},
        propensity=chance,
        uniform=1 / options.list.len(),
        baseline=(item == baseline).cast(pl.Float64),
        timestamp="Timestamp",
        event_weight=1 / (1 - pl.col("pdrop").fill_null(0)),
    )
    return rows.drop("slot") if kind == _SINGLE else rows


def _notes(name: str, counts: Mapping[str, int], reward: str) -> dict[str, str]:
    notes = {}
    if skipped := counts["events"] - counts["kept"]:
        notes["skipped-events"] = (
            f"{name}: {skipped:,} of {counts['events']:,} events are left out, as in Vowpal "
            "Wabbit. They have no action, are marked _skipLearn, or were deferred and never shown."
        )
    if altered := counts["altered"]:
        notes["altered-rewards"] = (
            f"{name}: _label_cost differs from _original_label_cost on {altered:,} rows, as in "
            "apprentice mode, which rewards copying the baseline. For what users did, pass "
            f"--{reward.replace('_', '-')} original_reward."
        )
    return notes


def _feature(lines: pl.DataFrame, key: str, steps: Sequence[str], leaf: Any) -> pl.Series:
    dtype = reduce(lambda inner, step: pl.Struct({step: inner}), reversed(steps), leaf)
    value = pl.col("line").str.json_decode(dtype)
    for _ in steps:
        value = value.struct[0]
    return lines.select(value.alias(key)).to_series()


def _context(lines: Sequence[str]) -> dict[str, tuple[tuple[str, ...], Any]]:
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
