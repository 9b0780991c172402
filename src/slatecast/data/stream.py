"""Moved."""

from slatecast.data.grouping.stream import Progress

__all__ = ["Progress"]
