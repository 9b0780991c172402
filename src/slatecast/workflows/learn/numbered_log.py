"""A copy of a log that has no request column, with an id for each row."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from slatecast import engines
from slatecast.data.batch import Batch
from slatecast.data.inputs import Inputs
from slatecast.data.names import DEFAULTS
from slatecast.errors import InputError
from slatecast.options import Progress
from slatecast.workflows.extended_table import Column, Nothing, id_columns, write


@contextmanager
def called(draft: Path, name: str) -> Iterator[None]:
    """Errors name the user's file, not the copy of it, which is gone when they are read."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace(str(draft), name)) from None


def number_rows(inputs: Inputs, draft: Path, progress: Progress | None) -> str:
    """Write the log with an id for each row, by which candidates can join it. Returns its name."""
    taken = any(name in inputs.table for name in DEFAULTS["request"])
    with closing(Column("row_id" if taken else "request", inputs.table, np.int64)) as ids:

        def put(batch: Batch) -> Nothing:
            ids.put_batch(batch, (batch.keys >> np.uint64(1)).astype(np.int64))
            return Nothing()

        inputs.read_context()  # a row's key is a hash of the fields that are read
        with closing(inputs.open(progress)) as opened:
            engines.run(opened, put, "Numbering rows")
        write([ids], draft, id_columns(inputs))
    return ids.name
