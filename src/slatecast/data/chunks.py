"""A table as a series of frames: joining them, and sharing them among threads."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import repeat
from typing import TypeVar

import polars as pl

T = TypeVar("T")
R = TypeVar("R")


def coalesce(
    chunks: Iterable[pl.DataFrame], rows: float = math.inf, cells: float = math.inf
) -> Iterator[pl.DataFrame]:
    """Join chunks until each has at least so many rows, or cells."""
    held: list[pl.DataFrame] = []
    height = 0
    for chunk in chunks:
        held.append(chunk)
        height += chunk.height
        if height >= rows or height * chunk.width >= cells:
            held, height = [pl.concat(held, rechunk=True)], 0
            yield held.pop()
    if held:
        yield pl.concat(held, rechunk=True)


def in_parallel(work: Callable[[T], R], parts: Iterable[T], threads: int) -> Iterator[R]:
    """Like `Executor.map`, which would read all of the parts ahead."""
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for part in parts:
            pending.append(pool.submit(work, part))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def ahead(chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Reads the next chunk while the last is in use."""
    for chunk in in_parallel(partial(next, chunks), repeat(None), 1):
        if chunk is None:
            return
        yield from [chunk] if chunk.height else ()
