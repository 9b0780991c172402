"""Rewards in a table of their own: events, joined to the log by key."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from slatecast.arrays import Ints
from slatecast.data.columns.cells import Cells
from slatecast.data.columns.table import ORIGIN, Table
from slatecast.data.fields import Field, Kind
from slatecast.data.grouping.join import Index, in_parts
from slatecast.data.grouping.row_values import RowValues
from slatecast.data.rewards.event_columns import EventColumns
from slatecast.errors import InputError

#: So many events, with none in the log's slot 0, are taken to count slots from 1.
_TELLING = 20
#: The most events that are held in memory, and that are sent to each task of a cluster.
HELD_EVENTS, _MOST_SHIPPED = 2_000_000, 20_000_000
_ID, _COUNT = "id", "count"


@dataclass
class Matches:
    """What `Events.join` has found in one process."""

    #: Keys, by their places among the events' keys, and the origin of a log row that has each.
    places: Ints
    origins: Ints
    #: The lowest and highest of the log's slots.
    slots: list[float]


class Events:
    """Each key's rewards. Matches are noted as the log is read, which spares a pass over it."""

    def __init__(self, table: Table, log: Table, columns: EventColumns) -> None:
        self.table, self._log, self._columns = table, log, columns
        self.keys, self.fields = columns.ours, columns.fields
        #: The lowest and highest slots that were seen in each table.
        self._slots: dict[str, set[float]] = {"events": set(), "log": set()}
        #: How many events there are, and how many of those that are not held matched nothing.
        self._total = self._passed = 0
        #: The rewards by the log's rows, where the events are too many to hold.
        self._ahead: RowValues | None = None
        if log.cluster and table.height > _MOST_SHIPPED:
            raise InputError(
                f"{table.name} has {table.height:,} rows, and Spark's tasks each get a copy of at "
                f"most {_MOST_SHIPPED:,}.\nJoin the rewards to the log in Spark first."
            )
        if log.cluster or log.sources[0].traced or table.height <= HELD_EVENTS:
            self._hold(self._summed(pl.concat(self._keyed())))
        else:
            schema = {_ID: pl.UInt64, ORIGIN: pl.Int64, **dict.fromkeys(self.fields, pl.Float64)}
            self._ahead = RowValues(pl.Schema(schema), self._rewarded())

    def _keyed(self) -> Iterator[pl.DataFrame]:
        theirs = self._columns.theirs
        for rows in self.table.chunks([*theirs, *self.fields.values()]):
            keyed = rows.fill_nan(None).drop_nulls([key.key for key in theirs])
            self._total += rows.height
            self._passed += rows.height - keyed.height
            yield keyed.select(
                self._hashes([keyed[key.key] for key in theirs], theirs, "events"),
                ORIGIN,
                pl.repeat(1, keyed.height, dtype=pl.Int64).alias(_COUNT),
                *(keyed[own.key].alias(key) for key, own in self.fields.items()),
            )

    def _summed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A row for each key, in order. Such rows can be summed again."""
        rows = rows.sort(_ID, *self.fields)  # in one order, so sums round alike
        ids, origins = rows[_ID].to_numpy(), rows[ORIGIN].to_numpy()
        repeated = self._columns.repeated
        once = self.fields if self._columns.once else repeated
        starts = np.flatnonzero(np.r_[len(ids) > 0, ids[1:] != ids[:-1]])
        sums = {
            key: (np.fmax if key in once else np.add).reduceat(rows[key].to_numpy(), starts)
            for key in (_COUNT, *self.fields)
        }
        for key in repeated:
            highest = sums[key].repeat(np.diff(starts, append=len(ids)))
            if (lower := rows[key].to_numpy() < highest).any():
                self.table.reject(
                    origins[lower].min(),
                    self.fields[key],
                    "the slate's reward differs between the rows of this request",
                    "Give a request one value. To add up its rows, use --reward.",
                )
        return pl.DataFrame({_ID: ids[starts], ORIGIN: origins[starts], **sums})

    def _hold(self, summed: pl.DataFrame) -> None:
        """Make these the keys that are matched. A last sum of 0 is for a row without events."""
        self._index, self._counts = Index(summed[_ID]), summed[_COUNT].to_numpy()
        self._sums = {key: np.r_[np.nan_to_num(summed[key].to_numpy()), 0] for key in self.fields}
        if self._columns.any_only:
            self._sums = {key: (sums > 0) * 1.0 for key, sums in self._sums.items()}
        vars(self).pop("_owners", None)

    def _rewarded(self) -> Iterator[pl.DataFrame]:
        """The log's rows that have a reward, found a part at a time."""
        logged = (
            pl.DataFrame({_ID: self._logged(cells), ORIGIN: cells.origins})
            for cells in self._log.cells(self.keys)
        )
        for theirs, ours in in_parts(self._keyed(), logged, _ID, cells=None):
            if parts := [*map(self._summed, theirs)]:
                self._hold(self._summed(pl.concat(parts)) if parts[1:] else parts[0])
                for rows in ours:
                    rows = rows.with_columns(**self._matched(rows[_ID], rows[ORIGIN]))
                    yield rows.filter(pl.any_horizontal(pl.exclude(_ID, ORIGIN) != 0))
                self._passed += self._unclaimed
        self._counts = self._owners = np.zeros(0, np.int64)

    @cached_property
    def _owners(self) -> Ints:
        """The origin of the log's row that each key was matched to."""
        return np.full(len(self._counts), -1)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_owners"}

    def reset_matches(self) -> None:
        """Forget all matches, before a pass whose origins may be numbered differently."""
        vars(self).pop("_owners", None)
        self._slots["log"] = set()

    def take_matches(self) -> Matches:
        """Hand over, and forget, what this process has matched."""
        places = np.flatnonzero(self._owners >= 0)
        taken = Matches(places, self._owners[places], sorted(self._slots["log"]))
        self.reset_matches()
        return taken

    def absorb(self, matches: Matches) -> None:
        """Add what another process matched. Adding it again changes nothing."""
        self._slots["log"].update(matches.slots)
        self._claim(matches.places, matches.origins)

    def join(self, cells: Cells) -> dict[str, pl.Series]:
        """The rewards of these rows of the log. No event means 0."""
        if self._ahead is None:
            return self._matched(self._logged(cells), cells.origins)
        found = self._ahead.at(cells.origins.to_numpy())
        rewarded = found[_ID].is_not_null()
        if (self._logged(cells.filter(rewarded)) != found[_ID].filter(rewarded)).any():
            raise InputError(
                f"{self._log.name} gave its rows in another order when it was read again.\n"
                "Sort it, or write it to a file first."
            )
        return {key: found[key].fill_null(0) for key in self.fields}

    def _matched(self, ids: pl.Series, origins: pl.Series) -> dict[str, pl.Series]:
        found = (places := self._index.find(ids)) >= 0
        self._claim(places[found], origins.to_numpy()[found])
        return {key: pl.Series(sums[places]) for key, sums in self._sums.items()}

    def _claim(self, hit: Ints, rows: Ints) -> None:
        self._owners[hit] = np.where(self._owners[hit] < 0, rows, self._owners[hit])
        if not self._columns.per_slate and (twice := self._owners[hit] != rows).any():
            self._log.reject(
                int(rows[twice][0]),
                self.keys[-1],
                f"another row has the same {self._named}, so an event would count twice",
                f"Give {self.table.name} a slot column too.",
            )

    def check(self) -> None:
        """Call this once the log has been read."""
        events, log = self._slots["events"], self._slots["log"]
        if events and log and (0 in events) != (0 in log):
            # Events may miss slot 0 by chance, and items that match show that they did.
            unconfirmed = len(self.keys) == 2 or self._lost > self._total / 2
            if 0 in events or max(events) > max(log) or (unconfirmed and self._total >= _TELLING):
                raise InputError(
                    f"{self.table.name} counts slots from {min(events):g}, but {self._log.name} "
                    f"from {min(log):g}.\n"
                    "Number them alike, or join by item alone, with --rewards-column slot=none."
                )
        if self._lost == self._total:
            raise InputError(
                f"All {self._unmatched}.\nCheck that both tables write their ids alike."
            )

    def notes(self) -> dict[str, str]:
        """Call this once the log has been read."""
        said = f"{self._lost:,} {self._unmatched}, and are left out."
        return {"unmatched-rewards": said} if self._lost else {}

    @property
    def _lost(self) -> int:
        return self._passed + self._unclaimed

    @property
    def _unclaimed(self) -> int:
        return int(self._counts[self._owners < 0].sum())

    @property
    def _unmatched(self) -> str:
        return f"of the {self._total:,} events in {self.table.name} match no logged {self._named}"

    @property
    def _named(self) -> str:
        return " and ".join(field.text for field in self.keys)

    def _logged(self, cells: Cells) -> pl.Series:
        return self._hashes([cells.values(key) for key in self.keys], self.keys, "log")

    def _hashes(self, values: Sequence[pl.Series], keys: Sequence[Field], side: str) -> pl.Series:
        for key, slots in zip(keys, values, strict=True):
            if key.kind is Kind.SLOT and len(slots):
                self._slots[side] |= {float(slots.to_numpy().min()), float(slots.to_numpy().max())}
        named = {key.key: each for key, each in zip(keys, values, strict=True)}
        return pl.DataFrame(named).hash_rows().alias(_ID)
