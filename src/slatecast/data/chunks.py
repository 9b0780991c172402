"""A table as a series of frames."""

from collections.abc import Iterable, Iterator

import polars as pl


def coalesce(chunks: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    """Join chunks until each has at least `rows` rows."""
    held: list[pl.DataFrame] = []
    height = 0
    for chunk in chunks:
        held.append(chunk)
        height += chunk.height
        if height >= rows:
            held, height = [pl.concat(held, rechunk=True)], 0
            yield held.pop()
    if held:
        yield pl.concat(held, rechunk=True)
