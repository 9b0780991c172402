"""Moved."""

from slatecast.data.grouping.passes import M, count, total

__all__ = ["M", "count", "total"]
