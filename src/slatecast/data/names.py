"""The names that columns go by."""

from collections.abc import Collection, Sequence
from functools import lru_cache

DEFAULTS = {
    "request": ("request", "request_id"),
    "slot": ("slot", "position", "rank"),
    "item": ("item", "item_id", "action"),
    "reward": ("reward",),
    "slate-reward": ("slate_reward",),
    "propensity": ("propensity", "propensity_score", "pscore"),
    "user": ("user", "user_id"),
    "query": ("query",),
}
#: These count only for columns of lists. A plain `items` is more likely a count.
PLURALS = {
    "slot": ("slots", "positions", "ranks"),
    "item": ("items", "item_ids", "actions"),
    "reward": ("rewards",),
    "propensity": ("propensities", "propensity_scores", "pscores"),
}
KNOWN = frozenset({"policy", "value"}.union(*DEFAULTS.values()))
#: How far down a file its header may be.
TOP_ROWS = 30


@lru_cache(maxsize=4_096)  # a folder's files repeat their names
def fold(name: str) -> str:
    """A column's name, without regard to letter case or spacing."""
    return "_".join(name.casefold().split())


def header_row(rows: Sequence[Sequence[str]], names: Collection[str]) -> tuple[int, int]:
    """The row that names most of the job's columns, and how many. Rows above it are a title."""
    cells = [[fold(cell) for cell in row if cell.strip()] for row in rows]
    named = [len(set(row).intersection(names)) for row in cells]
    if not any(cells):
        return 0, 0
    best = named.index(max(named))
    # A row that is as full as the header is no title.
    if not named[best] or any(len(row) >= len(cells[best]) for row in cells[:best]):
        best = next(number for number, row in enumerate(cells) if row)
    return best, named[best]
