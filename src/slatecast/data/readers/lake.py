"""Delta and Iceberg tables, whose folders also hold files that are no longer part of them."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from slatecast.data.readers.files import File, Listing, Partition, canonical, named_format, path_of
from slatecast.data.readers.source import Source, first_line, scanned
from slatecast.data.readers.stores import Remote
from slatecast.errors import InputError, listed, printable

#: The folder that makes its parent a table, and what a file in that folder is called.
_MARKERS = {
    "Delta": ("_delta_log", r".*\.(json|parquet)"),
    "Hudi": (".hoodie", r".*"),
    "Iceberg": ("metadata", r".*(\.metadata\.json|-m\d+\.avro)"),
}
_PACKAGES = {"Delta": "deltalake", "Iceberg": "pyiceberg"}
_METADATA = re.compile(r"v?(\d+)(?:[-.].*)?\.metadata\.json")
_USE_SPARK = "read it with Spark and pass the DataFrame"


@dataclass(frozen=True)
class Snapshot:
    """One version of a table, which a later commit does not change."""

    folder: File
    rows: pl.LazyFrame
    #: Its data files, from the table's folder.
    paths: frozenset[str]
    #: Whether those hold just its rows: no row is marked as deleted, and no column renamed.
    is_plain: bool

    def source(self, keys: Partition) -> Source:
        table = replace(scanned(printable(str(self.folder)), self.rows, keys), seekable=True)
        if isinstance(self.folder, Remote):  # each slice would fetch the earlier files' footers
            return table
        # Left to stream, Polars reads several row groups ahead, in three times the memory.
        return replace(table, stream=lambda places: table.chunks(places, range(table.height)))


def current(listings: Sequence[Listing], file_format: str | None) -> list[File | Snapshot]:
    """The listings' files, where those in a table give way to what is current of them."""
    typed = {canonical(listing.top) for listing in listings if not listing.is_glob}
    found: dict[File, File | Snapshot] = {}

    def add(key: File, rows: File | Snapshot) -> None:
        if key in found:
            raise given_twice(str(key if isinstance(rows, Snapshot) else rows))
        found[key] = rows

    def is_parquet(file: File) -> bool:
        return (named_format(file) or file_format or "parquet") == "parquet"

    suspects = []
    for file in (file for listing in listings for file in listing.files):
        if (key := canonical(file)) in typed and _METADATA.fullmatch(path_of(key).name):
            add(key.parents[1], _snapshot("Iceberg", key.parents[1], key))
        else:
            add(key, file)
            suspects += [key] * (key not in typed or is_parquet(key))
    for kind, folder in _tables(listings, suspects) if any(map(is_parquet, suspects)) else ():
        start = str(folder / "_")[:-1]
        inside = {
            str(file).removeprefix(start): file
            for file in suspects
            if str(file).startswith(start) and file in found
        }
        if not inside:
            continue
        snapshot = _snapshot(kind, folder)
        if not typed.isdisjoint([folder, *folder.parents]) or snapshot.paths <= inside.keys():
            add(folder, snapshot)
            kept = set()
        elif not (kept := inside.keys() & snapshot.paths) or not snapshot.is_plain:
            why = (
                "may hide rows or has changed its columns"
                if kept
                else "does not list it as current"
            )
            raise InputError(
                f"{printable(start + min(inside))} lies in the {kind} table "
                f"{printable(str(folder))}, which {why}.\n"
                "Give the table's folder, and choose rows with --where."
            )
        for path in inside.keys() - kept:
            del found[inside[path]]
    return [*found.values()]


def given_twice(name: str) -> InputError:
    return InputError(f"{name!r} is given twice, so its rows would count twice.")


def _tables(listings: Sequence[Listing], files: Sequence[File]) -> Iterator[tuple[str, File]]:
    """The tables above these files, outermost first."""
    near = {file.parent for file in files if isinstance(file, Path)}
    folders: set[File] = {*near, *(parent for folder in near for parent in folder.parents)}
    # In a store each look costs a request, so the listing says which folders below deserve one.
    marker = re.compile("(.*?)/(?:" + "|".join(re.escape(m) for m, _ in _MARKERS.values()) + ")/")
    for listing in listings:
        if isinstance(top := listing.top, Remote) and not top.is_web:
            marked = filter(None, (marker.match(file.url) for file in listing.seen))
            folders.update(top.parents, (Remote(each[1], top.options) for each in marked))
    for folder in sorted(folders, key=str):
        for kind, (name, pattern) in _MARKERS.items():
            if any(re.fullmatch(pattern, each) for each in islice(_names(folder / name), 1_000)):
                yield kind, folder
                break


def _names(folder: File) -> Iterator[str]:
    """Of the files in a folder, if it exists and may be listed."""
    with suppress(OSError, InputError):
        files = folder.iterdir() if isinstance(folder, Path) else folder.below()
        yield from (path_of(file).name for file in files)


def _snapshot(kind: str, folder: File, metadata: File | None = None) -> Snapshot:
    what = f"{printable(str(folder))} is a table in {kind} format"
    if kind not in _PACKAGES:
        raise InputError(
            f"{what}, whose folder keeps old versions of its rows.\nExport it, or {_USE_SPARK}."
        )
    if not find_spec(_PACKAGES[kind]):
        raise InputError(
            f"{what}, and finding its current rows needs {_PACKAGES[kind]}.\n"
            "Install Slatecast with its lake extra: in a clone, pip install '.[lake]'."
        )
    try:
        snapshot = _delta(folder) if kind == "Delta" else _iceberg(folder, metadata)
        snapshot.rows.head(1).collect()
    except InputError:
        raise
    except Exception as error:  # the libraries' errors share no base class
        raise InputError(
            f"{what}, which cannot be read here: {first_line(error)}.\n"
            f"Check that it lies where it was written, or {_USE_SPARK}."
        ) from None
    return snapshot


def _delta(folder: File) -> Snapshot:
    from deltalake import DeltaTable

    options = {**folder.options, "allow_http": "true"} if isinstance(folder, Remote) else None
    table = DeltaTable(str(folder), storage_options=options)
    paths = pl.DataFrame(table.get_add_actions()).get_column("path")
    protocol = table.protocol()
    features = {*(protocol.reader_features or ())} - {"timestampNtz"}
    return Snapshot(
        folder,
        pl.scan_delta(str(folder), version=table.version(), storage_options=options),
        frozenset(map(unquote, paths)),
        is_plain=protocol.min_reader_version != 2 and not features,
    )


def _iceberg(folder: File, metadata: File | None) -> Snapshot:
    from pyiceberg.table import StaticTable

    # Otherwise Polars warns on each scan that a plugin of its own is missing.
    os.environ.setdefault("POLARS_ICEBERG_PLANNER", "pyiceberg")
    given = folder.options if isinstance(folder, Remote) else {}
    settings = {
        "s3.endpoint": os.environ.get("AWS_ENDPOINT_URL"),
        "s3.region": os.environ.get("AWS_REGION"),
        "s3.access-key-id": given.get("aws_access_key_id"),
        "s3.secret-access-key": given.get("aws_secret_access_key"),
        "adls.sas-token": given.get("azure_storage_sas_token"),
    }
    options = {key: value for key, value in settings.items() if value}
    location = str(metadata or _latest(folder / "metadata"))
    table = StaticTable.from_metadata(location, options)
    tasks = table.scan().plan_files()
    return Snapshot(
        folder,
        pl.scan_iceberg(location, storage_options=options or None),
        frozenset(task.file.file_path.removeprefix(f"{table.location()}/") for task in tasks),
        is_plain=len(table.schemas()) == 1 and not any(task.delete_files for task in tasks),
    )


def _latest(folder: File) -> File:
    """Only a catalogue knows which metadata is current. Without one, it is the highest version."""
    found = {name: int(m[1]) for name in _names(folder) if (m := _METADATA.fullmatch(name))}
    copies, last = Counter(found.values()), max(found.values(), default=0)
    # Two of the last version mean a failed commit, and two of the first a table made anew.
    if copies[last] != 1 or copies[0] > 1:
        raise InputError(
            f"{printable(str(folder))}: only the catalogue knows which of these is current: "
            f"{listed(sorted(found, reverse=True), 3)}.\n"
            "Give that .metadata.json file in place of the table's folder."
        )
    return folder / max(found, key=found.__getitem__)
