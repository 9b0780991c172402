"""Moved."""

from slatecast.data.grouping.ordering import HELD_CELLS

__all__ = ["HELD_CELLS"]
