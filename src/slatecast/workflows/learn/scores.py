"""A candidates table with a model's score for each row."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from slatecast.arrays import Ints
from slatecast.data.batch import Batch
from slatecast.data.candidates import as_query
from slatecast.data.columns.parsing import parse_labels
from slatecast.data.columns.table import ORIGIN, ROW_BITS, Table
from slatecast.data.fields import Field, Kind
from slatecast.data.grouping.join import Index, gathered, in_parts
from slatecast.data.grouping.row_values import RowValues
from slatecast.data.grouping.runs import Runs, offsets_of
from slatecast.data.grouping.spill import Dealt
from slatecast.data.readers.formats import open_sources
from slatecast.data.readers.source import Source, scanned
from slatecast.data.roles import Roles, find
from slatecast.errors import InputError
from slatecast.models.features import SLOT
from slatecast.models.folds import FOLDS, user_folds
from slatecast.models.ranker.model import QUERY, Model
from slatecast.options import ScoreOptions, keywords
from slatecast.output import writing
from slatecast.paths import paths_among
from slatecast.workflows.extended_table import Column, format_of, table_with, whole, write

_REQUEST, _FOLD = "request", "fold"
#: What joins the parts of an id that is in several columns.
_BETWEEN = "\x1f"
_MOST_COPIED = 500_000_000
_COPIED_CELLS, _SCORED_ROWS = 2_000_000, 65_536


@keywords(ScoreOptions)
def score(options: ScoreOptions) -> None:
    """Write the candidates with the model's score. `requests`, such as a log, gives the context."""
    model, candidates, requests = options.model, options.candidates, options.requests
    output, column = options.output, options.column
    format_of(output)
    read = paths_among(candidates, requests)
    if not isinstance(model, Model):
        if Path(model).is_file():  # a model's folder may take the output
            read.append(os.fspath(model))
        model = Model.load(model)
    table = Table(open_sources(candidates, "the candidates table"))
    log = None if requests is None else Table(open_sources(requests, "the requests"))
    read += table.files + (log.files if log else [])
    with writing(output, read, table_with(column)) as draft:
        known = query = None
        if log:
            request = _request(model, log)
            request = request or log.missing("no request column to join candidates by.")
            asked = _query(model, log)
            query = asked and _query(model, table)
            known = contexts(model, log, Roles(request, None, None, None, None, (), asked))
        ids = {name for c in (_REQUEST, "item") for name in table.reads(model.names[c])}
        write_scores(model, table, query, known, column, draft, ids, logged_only=True)


def contexts(model: Model, log: Table, roles: Roles) -> RowValues:
    """Each request's id, query, context and fold, in the order in which the log first has them."""
    assert roles.request is not None
    key, count, log = roles.request.key, 0, replace(log, condition=None)
    fields = {_REQUEST: roles.request, **_fields(model, log, context=True)}
    fields |= {QUERY: roles.query} if roles.query else {}

    def firsts() -> Iterator[pl.DataFrame]:
        nonlocal count
        for rows in log.chunks([*fields.values(), *([roles.user] if roles.user else [])]):
            rows = rows.filter(pl.col(key).is_first_distinct())
            clusters = Batch(log, roles, rows, np.arange(rows.height)[:, None]).clusters
            named = {name: rows[field.key] for name, field in fields.items()}
            numbers = np.arange(count, count := count + rows.height)
            yield pl.DataFrame({**named, _FOLD: user_folds(clusters), ORIGIN: numbers})

    first = next(chunks := firsts())
    with closing(Dealt([chain([first], chunks)], [_REQUEST])) as dealt:
        parts = (rows for (part,) in dealt for rows in islice(part, 1))
        distinct = (rows.filter(pl.col(_REQUEST).is_first_distinct()) for rows in parts)
        return RowValues(first.schema, distinct)


def write_scores(
    model: Model,
    table: Table,
    query: Field | None,
    known: RowValues | None,
    name: str,
    draft: Path,
    ids: Collection[str],
    logged_only: bool = False,
) -> None:
    """`known` is from `contexts`. Without it the table must hold the context itself.

    `query` is the table's key, if it has no request.

    A request that it lacks is scored with a blank context, or refused if `logged_only`. In
    that case the folds are those that the model remembers.
    """
    if known is not None and not _request(model, table):
        table = _for_each(known, model.names[_REQUEST], table, query, ids)
    fields = _fields(model, table, context=False)
    fields |= _fields(model, table, context=True) if known is None else {}
    fields |= {_REQUEST: request} if (request := _request(model, table)) else {}
    if known is None and QUERY in model.names and (query := _query(model, table)):
        fields[QUERY] = query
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
        write([scores], draft, ids)


def _joined(
    frames: Iterator[pl.DataFrame], known: RowValues, as_text: bool
) -> Iterator[pl.DataFrame]:
    """The frames' rows with their contexts. Past a size they meet on disk, and lose their order."""

    def keyed(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.drop(ORIGIN, strict=False)
        return rows.with_columns(parse_labels(rows[_REQUEST], padded=False)) if as_text else rows

    cells = len(known) * len(known.schema)
    for theirs, ours in in_parts(map(keyed, known), frames, _REQUEST, cells):
        held = pl.concat([keyed(known.schema.to_frame()), *theirs], rechunk=True)
        index = Index(held.drop_in_place(_REQUEST))
        yield from (rows.hstack(gathered(held, index.find(rows[_REQUEST]))) for rows in ours)


def _request(model: Model, table: Table) -> Field | None:
    name = model.names[_REQUEST]
    named = name in table or all(part in table for part in name.split(","))
    return find(table, "request", name if named else None)


def _query(model: Model, table: Table) -> Field | None:
    name = model.names.get(QUERY, QUERY)
    return find(table, "query", name if name in table else None)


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
        column: replace(
            table.field(model.names[column], kind, needs), optional=kind is Kind.MEASURE
        )
        for column, kind in (kinds | {"item": Kind.ID}).items()
        if column.startswith("context:") == context
    }


def _for_each(
    known: RowValues, name: str, table: Table, query: Field | None, ids: Collection[str]
) -> Table:
    """Candidates that requests share, with a copy for each."""
    schema, parts = whole(table, ids)
    shared = pl.concat([schema.to_frame(), *(rows for _, rows in parts)], rechunk=True)
    rows = pl.concat(table.chunks([query] if query else []))
    starts = offsets_of(np.array([source.height for source in table.sources]))
    source, row = np.divmod(rows[ORIGIN].to_numpy(), 1 << ROW_BITS)
    places = starts[source] + row

    def asked(rows: pl.DataFrame, key: str | None) -> pl.Series:
        return as_query(rows[key]) if key else pl.repeat("", rows.height, eager=True)

    lists = Runs.gathered(asked(rows, query.key if query else None).to_frame(QUERY), QUERY)
    index, sizes = Index(lists.ids(QUERY)), np.r_[lists.sizes, 0]

    def runs_of(requests: pl.DataFrame) -> Ints:
        return index.find(asked(requests, QUERY if query else None))

    if (height := sum(int(sizes[runs_of(rows)].sum()) for rows in known)) > _MOST_COPIED:
        raise InputError(
            f"A score for each of {len(known):,} requests and its candidates is past the limit "
            f"of {_MOST_COPIED:,} rows.\nUse fewer of either."
        )
    is_split = known.schema[_REQUEST] == pl.String and all(
        rows[_REQUEST].str.contains(_BETWEEN).all() for rows in known
    )

    def copied(requests: pl.DataFrame) -> Source:
        runs = runs_of(requests)
        keys = requests[_REQUEST].gather(np.arange(len(runs)).repeat(sizes[runs])).to_frame(name)
        if is_split:
            names = [part.strip() for part in name.split(",")]
            parts = keys[name].str.splitn(_BETWEEN, len(names))
            keys = parts.struct.rename_fields(names).struct.unnest()
        own = shared[places[lists.members(runs[runs >= 0])[0]]]
        return scanned(table.name, keys.hstack(own).lazy())

    def stream(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        for rows in known:
            for some in rows.iter_slices(_COPIED_CELLS // (int(sizes.max()) * shared.width) + 1):
                yield copied(some).select(wanted).collect()

    return Table([replace(copied(known.schema.to_frame()), stream=stream, count=lambda: height)])
