"""The files that a job reads, which its result names and its outputs must not replace."""

from slatecast.data.columns.table import Table
from slatecast.data.inputs import Inputs


def files_of(table: Table | None) -> list[str]:
    """Its own, and then those of any rewards that are joined to it."""
    if table is None:
        return []
    joined = table.joined.table if table.joined else None
    return [source.name for source in table.sources] + files_of(joined)


def candidate_files(inputs: Inputs) -> list[str]:
    """With those of any lists."""
    return [name for table in inputs.other_tables for name in files_of(table)]


def files_read(inputs: Inputs) -> list[str]:
    return files_of(inputs.table) + candidate_files(inputs)
