"""Moved."""

from slatecast.data.columns.parsing import parse_ids, parse_labels, parse_numbers

__all__ = ["parse_ids", "parse_labels", "parse_numbers"]
