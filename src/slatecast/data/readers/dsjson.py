"""Vowpal Wabbit's dsjson: single actions, conditional slots and slates.

The rules follow `parse_example_json.cc` in Vowpal Wabbit, and the converter that writes these logs:
`log_converter.cc` and `joined_event.h` in VowpalWabbit/reinforcement_learning.
"""

import json
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, islice
from typing import Any

import msgspec
import polars as pl

from slatecast.data.readers.blocks import blocks
from slatecast.data.readers.files import File, Partition
from slatecast.data.readers.json_lines import bad_line, mended
from slatecast.data.readers.limits import MemoryBudget
from slatecast.data.readers.parts import streaming
from slatecast.data.readers.source import Source, scanned, selector
from slatecast.errors import InputError

_CONTEXT_EVENTS = 200
_WEIGHT = "event_weight"
_NULL = msgspec.Raw(b"null")
#: What `_rows` gives for each slot. A single action has no `slot`, and a slate no `slot_cost`.
_ROW = pl.Schema(
    {
        **dict.fromkeys(["line", "slot", "item", "baseline", "options"], pl.Int64),
        **dict.fromkeys(["cost", "slot_cost", "original", "chance", "pdrop"], pl.Float64),
        **dict.fromkeys(["request", "timestamp"], pl.String),
    }
)


class _Slot(msgspec.Struct, gc=False):
    _label_cost: float | None = None
    _original_label_cost: float | None = None
    _a: tuple[int, ...] | int = ()
    _p: tuple[float | None, ...] | float = ()
    _o: msgspec.Raw = _NULL


class _Event(msgspec.Struct, gc=False):
    EventId: str | int | None = None
    Timestamp: str | int | float | None = None
    DeferredAction: bool | None = None
    pdrop: float | None = None
    a: tuple[int, ...] | None = None
    p: tuple[float | None, ...] | None = None
    o: msgspec.Raw = _NULL
    c: msgspec.Raw = _NULL
    _label_cost: float | None = None
    _original_label_cost: float | None = None
    _label_probability: float | None = None
    _label_Action: int | None = None
    _labelIndex: int | None = None
    _label_ca: object = None
    _skipLearn: bool | None = None
    _outcomes: tuple[_Slot, ...] | None = None
    _ba: tuple[int, ...] | None = None


#: Not strict, as Vowpal Wabbit writes NaN in quotes.
_decode = msgspec.json.Decoder(_Event, strict=False).decode
_members = msgspec.json.Decoder(dict[str, msgspec.Raw] | None).decode
_Events = list[tuple[int, _Event]]


@dataclass
class _Survey:
    """What one pass over a file finds."""

    events: int = 0
    kept: int = 0
    #: The first line of each kind of event: conditional, independent, apprentice or invalid.
    first: dict[str, int] = field(default_factory=dict)
    #: How many rows each block has.
    heights: list[int] = field(default_factory=list)
    #: Some of the events' drop rates: more than one if they differ.
    rates: set[float] = field(default_factory=set)
    #: The rows of the first blocks. Later ones are decoded again.
    rows: list[pl.DataFrame] = field(default_factory=list)
    #: Whether each shared feature is a number.
    context: dict[str, bool] = field(default_factory=dict)


def read(name: str, file: File, keys: Partition, budget: MemoryBudget) -> Source:
    survey = _survey(name, file, budget)
    columns, context = _columns(name, survey), survey.context
    known = scanned(name, pl.LazyFrame(schema=_ROW).select(**columns), keys)
    own = range(len(known.names))

    def decoded(needs_events: bool) -> Iterator[tuple[pl.DataFrame, _Events]]:
        if not needs_events and len(survey.rows) == len(survey.heights):
            return ((rows, []) for rows in survey.rows)
        return ((_rows(events), events) for events, _ in _blocks(name, file))

    def stream(places: Sequence[int]) -> Iterator[pl.DataFrame]:
        names = [[*known.names, *context][place] for place in places]
        if names == [_WEIGHT] and len(survey.rates) == 1:  # every job asks, so spare it a pass
            weight = 1 / (1 - min(survey.rates))
            yield from (pl.select(pl.repeat(weight, n).alias(_WEIGHT)) for n in survey.heights)
            return
        wanted = {key: context[key] for key in names if key in context}
        for rows, events in decoded(bool(wanted)):
            wide = scanned(name, rows.lazy().select(**columns), keys).select(own).collect()
            if wanted:
                wide = wide.hstack(_features(name, events, wanted)[rows["line"].rle_id()])
            yield wide.select(pl.selectors.by_name(names))

    def locate(row: int) -> str:
        number = bisect_right([*accumulate(survey.heights)], row)
        rows, _ = next(islice(decoded(False), number, None))
        return f"line {rows.item(row - sum(survey.heights[:number]), 'line')}"

    types = {key: pl.Float64 if is_number else pl.String for key, is_number in context.items()}
    empty = pl.LazyFrame(schema={**known.select(own).collect_schema(), **types})
    return replace(
        streaming(replace(known, select=selector(empty), inner=[*known.inner, *context]), stream),
        count=lambda: sum(survey.heights),
        locate=locate,
        notes=_notes(name, survey),
        meaning=next(
            (kind for kind in ("conditional", "independent") if kind in survey.first), None
        ),
        weight=_WEIGHT,
        outcomes={"original_reward": "a reward", "baseline": "a probability"},
    )


def _blocks(name: str, file: File) -> Iterator[tuple[_Events, int]]:
    """For each block, the events that were shown, by line, and how many it has in all."""
    number = 0
    for block in blocks(name, file):
        kept, count = [], 0
        for line in block.splitlines():
            number += 1
            try:
                event = _decode(line)
            except msgspec.DecodeError:
                # Checkpoint lines, which start with a bracket, lie between the events.
                if (line := line.lstrip(b"\xef\xbb\xbf \t"))[:1] in b"[":
                    continue
                event = _decode_leniently(name, number, line)
            count += 1
            if event._label_ca is not None:
                raise InputError(f"{name}, line {number}: continuous actions are not supported.")
            if _was_shown(event):
                kept.append((number, event))
        yield kept, count


def _decode_leniently(name: str, number: int, line: bytes) -> _Event:
    try:
        whole = msgspec.json.decode(line := mended(line))
        is_skipped = isinstance(whole, dict) and whole.get("_skipLearn") is True
        return _Event(_skipLearn=True) if is_skipped else _decode(line)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{name}, line {number} is not a dsjson event: {error}.\nMend or remove that line."
        ) from None
    except msgspec.DecodeError as error:
        raise bad_line(name, number, line, error) from None


def _was_shown(event: _Event) -> bool:
    """Vowpal Wabbit learns from the same events."""
    has_action = event._outcomes or event.a or event._label_Action is not None
    if not has_action or event._skipLearn or event.pdrop == 1:
        return False
    if not event.DeferredAction:
        return True
    lists = map(msgspec.json.decode, [event.o, *(slot._o for slot in event._outcomes or ())])
    return any(
        each.get("ActionTaken") is True or each.get("DeferredAction") is False
        for each in chain.from_iterable(o if isinstance(o, list) else [o] for o in lists)
        if isinstance(each, dict)
    )


def _rows(events: _Events) -> pl.DataFrame:
    """A row for each slot, with the columns of `_ROW`."""
    rows: list[tuple[Any, ...]] = []
    for line, event in events:
        cost, original = event._label_cost, event._original_label_cost
        shared = event.pdrop or 0.0, event.EventId, event.Timestamp
        if not event._outcomes:
            item, chance = _action(event)
            options = len(event.a) if event.a else None
            rows.append((line, None, item, 1, options, cost, None, original, chance, *shared))
        for place, slot in enumerate(event._outcomes or ()):
            baseline = event._ba[place] if event._ba and place < len(event._ba) else None
            options = len(slot._a) if isinstance(slot._a, tuple) else None
            own = slot._label_cost, slot._original_label_cost
            costs = (cost, None, original) if own[0] is None else (None, *own)
            rows.append(
                (line, place, _first(slot._a), baseline, options, *costs, _first(slot._p), *shared)
            )
    columns = zip(*rows, strict=True) if rows else [()] * len(_ROW)
    return pl.DataFrame(dict(zip(_ROW, columns, strict=True)), _ROW, strict=False)


def _first(values: Any) -> Any:
    return (values[0] if values else None) if isinstance(values, tuple) else values


def _action(event: _Event) -> tuple[int, float | None]:
    """A single action, counted from 1, and the chance that the logger chose it."""
    actions, chances, label = event.a or (), event.p or (), event._label_probability
    item = event._label_Action
    if item is None:
        item = actions[0] if event._labelIndex is None else event._labelIndex + 1
    place = actions.index(item) if item in actions else len(chances)
    chance = chances[place] if place < len(chances) else None
    # The converter multiplies the label by the chance of not being dropped, so `p` decides.
    # Where they agree to the six decimals of `p`, the label has more digits.
    if chance is None or (label is not None and abs(label - chance) < 1e-6):
        return item, label
    return item, chance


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
    for events, count in _blocks(name, file):
        for _, event in events[: max(_CONTEXT_EVENTS - found.kept, 0)]:
            for key, value in _context(event).items():
                is_number = type(value) is float or (type(value) is int and abs(value) < 2**53)
                found.context[key] = is_number and found.context.get(key, True)
        rows = _rows(events)
        lines = rows.select(**{k: pl.col("line").filter(is_).min() for k, is_ in kinds.items()})
        found.first = {k: n for k, n in lines.row(0, named=True).items() if n} | found.first
        costs = rows.filter(is_other).group_by(cost, maintain_order=True).agg(pl.min("line"))
        others = dict(costs.head(2).rows()) | others if len(others) < 2 else others
        found.events, found.kept = found.events + count, found.kept + len(events)
        found.rates.update(rows["pdrop"].unique().head(2))
        found.heights.append(rows.height)
        if budget.has_room(int(rows.estimated_size())):
            found.rows.append(rows)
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
    """The log's columns, from those of `_ROW`."""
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
            "with what users did as its reward. Only the baseline can be valued."
        )
    return notes


def _context(event: _Event) -> dict[str, Any]:
    """An event's shared features, as `c.namespace.feature`."""

    def leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from () if key.startswith("_") else leaves(f"{path}.{key}", inner)
        elif isinstance(value, str | int | float):
            yield path, value

    with suppress(msgspec.ValidationError):  # `c` is no object
        members = (_members(event.c) or {}).items()
        shared = {key: msgspec.json.decode(raw) for key, raw in members if not key.startswith("_")}
        return dict(leaves("c", shared))
    return {}


def _features(name: str, events: _Events, wanted: Mapping[str, bool]) -> pl.DataFrame:
    """A row for each event. `wanted` says whether each feature is a number."""
    contexts, columns = [_context(event) for _, event in events], []
    for key, is_number in wanted.items():
        values = [context.get(key) for context in contexts]
        texts = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
        text = pl.Series(key, texts, pl.String)
        column = text.cast(pl.Float64, strict=False) if is_number else text
        if (wrong := (column.is_null() & text.is_not_null()).arg_true()).len():
            raise InputError(
                f"{name}, line {events[wrong[0]][0]}: {key} is {text[wrong[0]]!r}, but a number "
                "in the first events.\nWrite it as text in all of them, or as a number."
            )
        columns.append(column)
    return pl.DataFrame(columns)
