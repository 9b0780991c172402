"""A candidates table with a model's score for each row."""

import os
from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from slatecast.data.batch import Batch
from slatecast.data.fields import Field, Kind
from slatecast.data.parsing import parse_labels
from slatecast.data.roles import Roles, find
from slatecast.data.sources import Data, open_sources
from slatecast.data.table import ORIGIN, Table
from slatecast.errors import InputError
from slatecast.models.features import SLOT
from slatecast.models.ranker.model import FOLDS, Model
from slatecast.output import writing
from slatecast.workflows.learn.training import folds_of
from slatecast.workflows.rewriting import Column, format_of, whole, write

_REQUEST, _FOLD = "request", "fold"
#: What joins the parts of an id that is in several columns.
_BETWEEN = "\x1f"
_MOST_COPIED = 500_000_000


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
    read = [] if isinstance(model, Model) else [os.fspath(model)]
    model = model if isinstance(model, Model) else Model.load(model)
    table = Table(open_sources(candidates, "the candidates table"))
    log = None if requests is None else Table(open_sources(requests, "the requests"))
    read += [source.name for each in (table, log) if each for source in each.sources]
    known = None
    if log:
        request = _request(model, log) or log.missing("no request column to join candidates by.")
        known = contexts(model, log, Roles(request, None, None, None, None, ()))
        known = known.with_columns(pl.Series(_FOLD, model.fold_of(known[_REQUEST])))
    with writing(output, read) as draft:
        ids = {name for c in (_REQUEST, "item") for name in table.reads(model.names[c])}
        write_scores(model, table, known, column, draft, ids, logged_only=True)


def contexts(model: Model, log: Table, roles: Roles) -> pl.DataFrame:
    """Each request's id, context and fold."""
    assert roles.request is not None
    fields = {_REQUEST: roles.request, **_fields(model, log, context=True)}
    parts = []
    for rows in log.chunks([*fields.values(), *([roles.user] if roles.user else [])]):
        rows = rows.unique(roles.request.key, maintain_order=True)
        clusters = Batch(log, roles, rows, np.arange(rows.height)[:, None]).clusters
        named = {name: rows[field.key] for name, field in fields.items()}
        parts.append(pl.DataFrame({**named, _FOLD: folds_of(clusters)}))
    return pl.concat(parts).unique(_REQUEST, maintain_order=True)


def write_scores(
    model: Model,
    table: Table,
    known: pl.DataFrame | None,
    name: str,
    draft: Path,
    ids: Collection[str],
    logged_only: bool = False,
) -> None:
    """`known` is from `contexts`. Without it the table must hold the context itself.

    A request that it lacks is scored with a blank context, or refused if `logged_only`.
    """
    if known is not None and not _request(model, table):
        table = _for_each(known[_REQUEST], model.names[_REQUEST], table, ids)
    fields = _fields(model, table, context=False)
    fields |= _fields(model, table, context=True) if known is None else {}
    fields |= {_REQUEST: request} if (request := _request(model, table)) else {}
    if known is not None:
        if not (request and request.whole and known[_REQUEST].dtype.is_integer()):
            known = known.with_columns(parse_labels(known[_REQUEST], padded=False))
            fields[_REQUEST] = replace(fields[_REQUEST], whole=False)
        known = known.sort(_REQUEST)
    with closing(Column(name, table)) as scores:
        for chunk in table.chunks(fields.values()):
            for rows in chunk.iter_slices():
                frame = pl.DataFrame({column: rows[field.key] for column, field in fields.items()})
                if known is not None:
                    frame = _with_context(frame, known)
                    if logged_only and (new := frame[_FOLD].is_null()).any():
                        problem = "this request is missing from --requests"
                        table.reject(rows[ORIGIN].filter(new)[0], request, problem, "Add it there.")
                    folds = frame[_FOLD].fill_null(FOLDS).to_numpy()
                else:
                    folds = model.fold_of(frame[_REQUEST]) if request else np.full(len(rows), FOLDS)
                frame = frame if SLOT in frame else frame.with_columns(pl.lit(None).alias(SLOT))
                scores.put(rows[ORIGIN].to_numpy(), model.score(frame, folds))
        write(scores, draft, ids)


def _with_context(frame: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """A left join, by search: a hash join would build its table anew for every chunk."""
    ours, theirs = frame[_REQUEST], known[_REQUEST]
    places = theirs.search_sorted(ours).clip(upper_bound=len(theirs) - 1)
    places = places.set(theirs.gather(places) != ours, None)
    return frame.hstack([values.gather(places) for values in known.drop(_REQUEST)])


def _request(model: Model, table: Table) -> Field | None:
    name = model.names[_REQUEST]
    named = name in table or all(part in table for part in name.split(","))
    return find(table, "request", name if named else None)


def _fields(model: Model, table: Table, context: bool) -> dict[str, Field]:
    kinds = {
        column: Kind.MEASURE if numeric else Kind.LABEL for column, numeric in model.columns.items()
    }
    return {
        column: table.field(model.names[column], kind, "the model")
        for column, kind in (kinds | {"item": Kind.ID}).items()
        if column.startswith("context:") == context
    }


def _for_each(requests: pl.Series, name: str, table: Table, ids: Collection[str]) -> Table:
    """Candidates that all requests share, with a copy for each."""
    if len(requests) * table.height > _MOST_COPIED:
        raise InputError(
            f"A score for each of {len(requests):,} requests and {table.height:,} candidates is "
            f"past the limit of {_MOST_COPIED:,} rows.\nUse fewer of either."
        )
    shared = whole(table, ids)[1].filter(~pl.all_horizontal(pl.all().is_null())).collect()
    keys = requests.to_frame(name)
    if requests.dtype == pl.String and requests.str.contains(_BETWEEN).all():
        names = [part.strip() for part in name.split(",")]
        keys = requests.str.splitn(_BETWEEN, len(names)).struct.rename_fields(names).struct.unnest()
    copies = keys.lazy().join(shared.lazy(), how="cross", maintain_order="left_right")
    return Table(open_sources(copies, table.name))
