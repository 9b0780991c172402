"""The events of Vowpal Wabbit's dsjson: which were shown, and what each slot held.

The rules follow `parse_example_json.cc` in Vowpal Wabbit, and the converter that writes these logs:
`log_converter.cc` and `joined_event.h` in VowpalWabbit/reinforcement_learning.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import polars as pl

from slatecast.data.readers.blocks import blocks
from slatecast.data.readers.files import File
from slatecast.data.readers.json_lines import bad_line, mended
from slatecast.errors import InputError

_NULL = msgspec.Raw(b"null")
#: What `slot_rows` gives for each slot. A single action has no `slot`, and a slate no `slot_cost`.
ROW = pl.Schema(
    {
        **dict.fromkeys(["line", "slot", "item", "baseline", "options"], pl.Int64),
        **dict.fromkeys(["cost", "slot_cost", "original", "chance", "pdrop"], pl.Float64),
        **dict.fromkeys(["request", "timestamp"], pl.String),
    }
)


class _LoggedSlot(msgspec.Struct, gc=False):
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
    _outcomes: tuple[_LoggedSlot, ...] | None = None
    _ba: tuple[int, ...] | None = None


#: Not strict, as Vowpal Wabbit writes NaN in quotes.
_decode = msgspec.json.Decoder(_Event, strict=False).decode
_members = msgspec.json.Decoder(dict[str, msgspec.Raw] | None).decode
NumberedEvents = list[tuple[int, _Event]]


def event_blocks(name: str, file: File) -> Iterator[tuple[NumberedEvents, int]]:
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
            f"{name}, line {number} is not a dsjson event: {error}.\nFix or remove that line."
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


def slot_rows(events: NumberedEvents) -> pl.DataFrame:
    """A row for each slot, with the columns of `ROW`."""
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
    columns = zip(*rows, strict=True) if rows else [()] * len(ROW)
    return pl.DataFrame(dict(zip(ROW, columns, strict=True)), ROW, strict=False)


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


def shared_features(event: _Event) -> dict[str, Any]:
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


def feature_columns(
    name: str, events: NumberedEvents, types: Mapping[str, Any]
) -> Iterator[pl.Series]:
    """These shared features, with a value for each event."""
    contexts = [shared_features(event) for _, event in events] if types else []
    for key, dtype in types.items():
        values = (context.get(key) for context in contexts)
        texts = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
        text = pl.Series(key, texts, pl.String)
        column = text.cast(dtype, strict=False)
        if (wrong := (column.is_null() & text.is_not_null()).arg_true()).len():
            raise InputError(
                f"{name}, line {events[wrong[0]][0]}: {key} is {text[wrong[0]]!r}, but a number "
                "in the first events.\nWrite it as text in all of them, or as a number."
            )
        yield column
