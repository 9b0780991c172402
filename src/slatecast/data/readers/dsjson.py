"""Vowpal Wabbit's dsjson: single actions, conditional slots and slates.

The rules follow `parse_example_json.cc` and `parse_example_slates_json.cc` in Vowpal Wabbit.
"""

import json
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import accumulate, islice
from typing import Any

import polars as pl

from slatecast.data.readers.events import check_depth, find_bad_line
from slatecast.data.readers.files import File
from slatecast.data.readers.held import Held
from slatecast.data.readers.parts import streaming
from slatecast.data.readers.source import Source, reading, scanned, selector
from slatecast.data.readers.text import blocks
from slatecast.errors import InputError

_CONTEXT_EVENTS = 200
_WEIGHT = "event_weight"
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


@dataclass
class _Survey:
    """What one pass over a file finds."""

    kind: str = ""
    events: int = 0
    kept: int = 0
    altered: int = 0
    #: How many rows each block has.
    heights: list[int] = field(default_factory=list)
    #: Some of the events' weights: more than one if they differ.
    weights: set[float] = field(default_factory=set)
    #: The rows of the first blocks. Later ones are decoded again.
    rows: list[pl.DataFrame] = field(default_factory=list)
    schema: pl.Schema = field(default_factory=pl.Schema)
    top: list[str] = field(default_factory=list)


def read(name: str, file: File, keys: Mapping[str, str | None], held: Held) -> Source:
    with reading(name, explain := partial(find_bad_line, name, file)):
        survey = _survey(name, file, held)
        context = _context(survey.top)
    survey.top.clear()
    known = scanned(name, pl.LazyFrame(schema=survey.schema).drop("number"), keys)
    own = range(len(known.names))

    def decoded(number: int, lines: pl.DataFrame) -> pl.DataFrame:
        if number < len(survey.rows):
            return survey.rows[number]
        return _rows(name, _kept(name, lines), survey.kind)

    def stream(places: Sequence[int]) -> Iterator[pl.DataFrame]:
        names = [[*known.names, *context][place] for place in places]
        if names == [_WEIGHT] and len(survey.weights) == 1:  # every job asks, so spare it a pass
            weight = min(survey.weights)
            yield from (pl.select(pl.repeat(weight, n).alias(_WEIGHT)) for n in survey.heights)
            return
        wanted = [key for key in names if key in context]
        is_kept = not wanted and len(survey.rows) == len(survey.heights)
        for number, lines in enumerate(survey.rows if is_kept else _lines(name, file)):
            if survey.heights[number]:
                rows = decoded(number, lines)
                owners = lines.get_column("number").search_sorted(rows.get_column("number"))
                wide = scanned(name, rows.drop("number").lazy(), keys).select(own).collect()
                features = (_feature(lines, key, *context[key])[owners] for key in wanted)
                yield wide.with_columns(features).select(pl.selectors.by_name(names))

    def locate(row: int) -> str:
        number = bisect_right([*accumulate(survey.heights)], row)
        rows = decoded(number, next(islice(_lines(name, file), number, None)))
        return f"line {rows.item(row - sum(survey.heights[:number]), 'number')}"

    features = {key: dtype for key, (_, dtype) in context.items()}
    empty = pl.LazyFrame(schema={**known.select(own).collect_schema(), **features})
    return replace(
        streaming(replace(known, select=selector(empty), inner=[*known.inner, *context]), stream),
        count=lambda: sum(survey.heights),
        locate=locate,
        explain=explain,
        notes=_notes(name, survey),
        meaning={_CONDITIONAL: "conditional", _SLATE: "independent"}.get(survey.kind),
        weight=_WEIGHT,
        outcomes={"original_reward": "a reward", "baseline": "a probability"},
    )


def _survey(name: str, file: File, held: Held) -> _Survey:
    found = _Survey()
    for lines in _lines(name, file, check=True):
        found.top.extend(lines.get_column("line").head(_CONTEXT_EVENTS - len(found.top)))
        rows = kept = _kept(name, lines)
        if kept.height:
            found.kind = _one_kind(name, kept, found.kind)
            rows = _rows(name, kept, found.kind)
            found.altered += int((rows[_reward(found.kind)] != rows["original_reward"]).sum())
            found.weights.update(rows.get_column(_WEIGHT).unique().head(2))
            found.schema = rows.schema
        found.events += lines.height
        found.kept += kept.height
        found.heights.append(rows.height)
        if held.has_room(int(rows.estimated_size())):
            found.rows.append(rows)
    if not found.kind:
        raise InputError(
            f"{name} has no dsjson event to learn from, in {found.events:,} lines.\n"
            "An event has actions, in 'a' or '_outcomes', and is not marked _skipLearn."
        )
    return found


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


def _notes(name: str, survey: _Survey) -> dict[str, str]:
    notes = {}
    if skipped := survey.events - survey.kept:
        notes["skipped-events"] = (
            f"{name}: {skipped:,} of {survey.events:,} events are left out, as in Vowpal "
            "Wabbit. They have no action, are marked _skipLearn, or were deferred and never shown."
        )
    if altered := survey.altered:
        notes["altered-rewards"] = (
            f"{name}: _label_cost differs from _original_label_cost on {altered:,} rows, as in "
            "apprentice mode, which rewards copying the baseline. For what users did, pass "
            f"--{_reward(survey.kind).replace('_', '-')} original_reward."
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
