"""Columns, typed and checked once: from the chunks of readers to those of a table."""
