"""Moved."""

from slatecast.data.grouping.spill import WINDOW_ROWS, Dealt, RowValues

__all__ = ["WINDOW_ROWS", "Dealt", "RowValues"]
