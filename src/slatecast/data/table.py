"""Moved."""

from slatecast.data.columns.table import ORIGIN, Table

__all__ = ["ORIGIN", "Table"]
