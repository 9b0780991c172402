"""Bringing the rows of each key together, in bounded memory."""

from slatecast.data.grouping.runs import Runs, offsets_of, spans

__all__ = ["Runs", "offsets_of", "spans"]
