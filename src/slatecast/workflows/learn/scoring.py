"""A candidates table with a model's score for each row."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from slatecast.data.batch import Batch
from slatecast.data.column import Column
from slatecast.data.fields import Field, Kind
from slatecast.data.ordering import HELD_CELLS
from slatecast.data.parsing import parse_labels
from slatecast.data.readers.formats import Data, open_sources
from slatecast.data.readers.source import Source, scanned
from slatecast.data.roles import Roles, find
from slatecast.data.spill import WINDOW_ROWS, Dealt, RowValues
from slatecast.data.table import ORIGIN, Table
from slatecast.errors import InputError
from slatecast.models.features import SLOT
from slatecast.models.folds import FOLDS, user_folds
from slatecast.models.ranker.model import Model
from slatecast.output import writing
from slatecast.paths import paths_among
from slatecast.workflows.files import files_of
from slatecast.workflows.rewriting import format_of, table_with, whole, write

_REQUEST, _FOLD, _NUMBER = "request", "fold", "number"
#: What joins the parts of an id that is in several columns.
_BETWEEN = "\x1f"
_MOST_COPIED = 500_000_000
_COPIED_CELLS, _SCORED_ROWS = 2_000_000, 65_536


def score(
    model: Model | str | os.PathLike[str],
    candidates: Data,
    output: str | os.PathLike[str],
    *,
    requests: Data | None = None,
    column: str = "learned",
) -> None:
    """Write the candidates with the model's score. `requests`, such as a log, gives the context."""
    format_of(output)
    read = paths_among(candidates, requests)
    if not isinstance(model, Model):
        if Path(model).is_file():  # a model's folder may take the output
            read.append(os.fspath(model))
        model = Model.load(model)
    table = Table(open_sources(candidates, "the candidates table"))
    log = None if requests is None else Table(open_sources(requests, "the requests"))
    read += files_of(table) + files_of(log)
    with writing(output, read, table_with(column)) as draft:
        known = None
        if log:
            request = _request(model, log)
            request = request or log.missing("no request column to join candidates by.")
            known = contexts(model, log, Roles(request, None, None, None, None, ()))
        ids = {name for c in (_REQUEST, "item") for name in table.reads(model.names[c])}
        write_scores(model, table, known, column, draft, ids, logged_only=True)


def contexts(model: Model, log: Table, roles: Roles) -> RowValues:
    """Each request's id, context and fold, in the order in which the log first has them."""
    assert roles.request is not None
    key, count = roles.request.key, 0
    fields = {_REQUEST: roles.request, **_fields(model, log, context=True)}

    def firsts() -> Iterator[pl.DataFrame]:
        nonlocal count
        for rows in log.chunks([*fields.values(), *([roles.user] if roles.user else [])]):
            rows = rows.filter(pl.col(key).is_first_distinct())
            clusters = Batch(log, roles, rows, np.arange(rows.height)[:, None]).clusters
            named = {name: rows[field.key] for name, field in fields.items()}
            numbers = np.arange(count, count := count + rows.height)
            yield pl.DataFrame({**named, _FOLD: user_folds(clusters), _NUMBER: numbers})

    first = next(chunks := firsts())
    with closing(Dealt([chain([first], chunks)], [_REQUEST])) as dealt:
        parts = (rows for (part,) in dealt for rows in islice(part, 1))
        distinct = (rows.filter(pl.col(_REQUEST).is_first_distinct()) for rows in parts)
        return RowValues(distinct, first.schema, _NUMBER, range(0, count, WINDOW_ROWS))


def write_scores(
    model: Model,
    table: Table,
    known: RowValues | None,
    name: str,
    draft: Path,
    ids: Collection[str],
    logged_only: bool = False,
) -> None:
    """`known` is from `contexts`. Without it the table must hold the context itself.

    A request that it lacks is scored with a blank context, or refused if `logged_only`. In
    that case the folds are those that the model remembers.
    """
    if known is not None and not _request(model, table):
        table = _for_each(known, model.names[_REQUEST], table, ids)
    fields = _fields(model, table, context=False)
    fields |= _fields(model, table, context=True) if known is None else {}
    fields |= {_REQUEST: request} if (request := _request(model, table)) else {}
    if request and known is not None and not known.schema[_REQUEST].is_integer():
        fields[_REQUEST] = replace(request, whole=False)
    frames: Iterator[pl.DataFrame] = (
        pl.DataFrame({column: rows[field.key] for column, field in fields.items()}).hstack(
            [rows[ORIGIN]]
        )
        for rows in table.chunks(fields.values())
    )
    if known is not None:
        frames = _joined(frames, known, as_text=not fields[_REQUEST].whole)
    with closing(Column(name, table)) as scores:
        for frame in (some for rows in frames for some in rows.iter_slices(_SCORED_ROWS)):
            if known is not None and logged_only and (new := frame[_FOLD].is_null()).any():
                problem = "this request is missing from --requests"
                table.reject(frame[ORIGIN].filter(new)[0], request, problem, "Add it there.")
            if known is not None and not logged_only:
                folds = frame[_FOLD].fill_null(FOLDS).to_numpy()
            else:
                folds = model.fold_of(frame[_REQUEST]) if request else np.full(len(frame), FOLDS)
            frame = frame if SLOT in frame else frame.with_columns(pl.lit(None).alias(SLOT))
            scores.put(frame[ORIGIN].to_numpy(), model.score(frame, folds))
        write(scores, draft, ids)


def _joined(
    frames: Iterator[pl.DataFrame], known: RowValues, as_text: bool
) -> Iterator[pl.DataFrame]:
    """The frames' rows with their contexts. Past a size they meet on disk, and lose their order."""

    def keyed(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.drop(_NUMBER)
        return rows.with_columns(parse_labels(rows[_REQUEST], padded=False)) if as_text else rows

    def join(
        ours: Iterable[pl.DataFrame], theirs: Iterable[pl.DataFrame]
    ) -> Iterator[pl.DataFrame]:
        none = keyed(known.schema.to_frame())
        held = pl.concat([*theirs] or [none.clear(1)], rechunk=True).sort(_REQUEST)
        return (_with_context(rows, held) for rows in ours)

    if len(known) * len(known.schema) <= HELD_CELLS:
        yield from join(frames, map(keyed, known))
        return
    with closing(Dealt([map(keyed, known), frames], [_REQUEST] * 2)) as dealt:
        for theirs, ours in dealt:
            yield from join(ours, theirs)


def _with_context(frame: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """A left join, by search: a hash join would build its table anew for every chunk."""
    ours, theirs = frame[_REQUEST], known[_REQUEST]
    places = theirs.search_sorted(ours).clip(upper_bound=len(theirs) - 1)
    places = places.set(theirs.gather(places).ne_missing(ours), None)
    return frame.hstack([values.gather(places) for values in known.drop(_REQUEST)])


def _request(model: Model, table: Table) -> Field | None:
    name = model.names[_REQUEST]
    named = name in table or all(part in table for part in name.split(","))
    return find(table, "request", name if named else None)


def _fields(model: Model, table: Table, context: bool) -> dict[str, Field]:
    kinds = {
        column: Kind.MEASURE if numeric else Kind.LABEL for column, numeric in model.columns.items()
    }
    needs = (
        "the model, as context. Name a table that has it with --requests"
        if context
        else "the model"
    )
    return {
        column: table.field(model.names[column], kind, needs)
        for column, kind in (kinds | {"item": Kind.ID}).items()
        if column.startswith("context:") == context
    }


def _for_each(known: RowValues, name: str, table: Table, ids: Collection[str]) -> Table:
    """Candidates that all requests share, with a copy for each."""
    if len(known) * table.height > _MOST_COPIED:
        raise InputError(
            f"A score for each of {len(known):,} requests and {table.height:,} candidates is "
            f"past the limit of {_MOST_COPIED:,} rows.\nUse fewer of either."
        )
    shared = whole(table, ids)[1].filter(~pl.all_horizontal(pl.all().is_null())).collect()
    is_split = known.schema[_REQUEST] == pl.String and all(
        rows[_REQUEST].str.contains(_BETWEEN).all() for rows in known
    )

    def copied(requests: pl.Series) -> Source:
        keys = requests.to_frame(name)
        if is_split:
            names = [part.strip() for part in name.split(",")]
            parts = requests.str.splitn(_BETWEEN, len(names))
            keys = parts.struct.rename_fields(names).struct.unnest()
        rows = keys.lazy().join(shared.lazy(), how="cross", maintain_order="left_right")
        return scanned(table.name, rows)

    def stream(places: Sequence[int]) -> Iterator[pl.DataFrame]:
        for rows in known:
            for some in rows.iter_slices(_COPIED_CELLS // (shared.height * shared.width) + 1):
                yield copied(some[_REQUEST]).select(places).collect()

    empty = copied(known.schema.to_frame()[_REQUEST])
    return Table([replace(empty, stream=stream, count=lambda: len(known) * shared.height)])
