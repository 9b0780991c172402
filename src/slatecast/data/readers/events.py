"""JSON: an object a line, or one array of objects."""

import codecs
import glob
import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from slatecast.data.readers.text import LONGEST_LINE, opened, too_long
from slatecast.data.source import Source, reading, scanned
from slatecast.errors import InputError

#: Polars takes minutes to type a value that is nested a thousand deep.
DEEPEST = 64
_OTHER_BYTES = bytes(set(range(256)) - set(b"[]{}\n"))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


def read(name: str, path: Path, keys: Mapping[str, str | None]) -> Source:
    check_limits(name, path)
    with opened(path) as file:
        head = file.read(4_096)
        is_array = head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
        # Polars takes no byte-order mark, and scan_ndjson always expands globs.
        held = is_array or head.startswith(codecs.BOM_UTF8)
        content = (head + file.read()).removeprefix(codecs.BOM_UTF8) if held else None
    if content and is_array:
        return scanned(name, pl.read_json(content, infer_schema_length=None).lazy(), keys)
    scan = partial(pl.scan_ndjson, content or glob.escape(str(path)))
    with reading(name, explain := partial(find_bad_line, name, path)):
        schema = scan(infer_schema_length=None).collect_schema()
    if {"_label_cost", "_outcomes"} & set(schema):
        raise InputError(f"{name} has the keys of Vowpal Wabbit's logs.\nPass --format dsjson.")
    return replace(scanned(name, scan(schema=schema), keys), explain=explain)


def check_limits(name: str, path: Path) -> None:
    with opened(path) as file:
        while block := file.read(1 << 20):
            if len(rest := file.readline(LONGEST_LINE + 1)) > LONGEST_LINE:
                raise too_long(name)
            marks = np.frombuffer(b"\n" + (block + rest).translate(None, _OTHER_BYTES), np.uint8)
            depths, starts = _STEPS[marks].cumsum(), np.flatnonzero(marks == ord("\n"))
            if (np.maximum.reduceat(depths, starts) - depths[starts]).max() > DEEPEST:
                raise InputError(
                    f"{name} has a value nested more than {DEEPEST} deep, the most allowed.\n"
                    "Export only the keys that the job needs."
                )


def find_bad_line(name: str, path: Path) -> None:
    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON, where a blank is null")

    with opened(path, "rt") as file:
        for number, line in enumerate(file, 1):
            try:
                json.loads(line.strip() or "{}", parse_constant=refuse)
            except ValueError as error:
                raise InputError(
                    f"{name}, line {number} is not one JSON object: {getattr(error, 'msg', error)}."
                    "\nWrite each object on one line. If the file is truncated, export it again."
                ) from None
