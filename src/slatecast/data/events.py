"""Rewards in a table of their own: events, joined to the log by key."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np
import polars as pl

from slatecast.arrays import Ints, Keys
from slatecast.data.columns.table import ORIGIN, Table
from slatecast.data.event_columns import EventColumns
from slatecast.data.fields import Field, Kind
from slatecast.data.grouping.spill import WINDOW_ROWS, Dealt, RowValues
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


@dataclass(frozen=True)
class _Hashing:
    """Takes the place of `Events` in a log, and gives the hash of each row's keys as its field."""

    keys: list[Field]
    fields: dict[str, Field]
    hashes: Callable[[pl.DataFrame], Keys]

    def join(self, keys: pl.DataFrame, origins: pl.Series) -> dict[str, Keys]:
        return dict.fromkeys(self.fields, self.hashes(keys))


class Events:
    """Each key's rewards, summed. It fills the log's `Table.joined`."""

    def __init__(self, table: Table, log: Table, columns: EventColumns) -> None:
        self.table, self._log, self._columns = table, log, columns
        self.keys, self.fields = columns.ours, columns.fields
        #: The lowest and highest slots that were seen in each table.
        self._slots: dict[str, set[float]] = {"events": set(), "log": set()}
        #: The rewards by the log's rows, where the events are too many to hold.
        self._ahead: RowValues | None = None
        #: How many events there are, and how many that are no longer held matched nothing.
        self._total = self._passed = 0
        self._read()

    def _read(self) -> None:
        def keyed(rows: pl.DataFrame) -> pl.DataFrame:
            ids = self._hashes(rows, self._columns.theirs, "events")
            return pl.DataFrame({_ID: ids}).with_columns(
                rows.get_column(ORIGIN),
                pl.lit(1, pl.Int64).alias(_COUNT),
                *(rows.get_column(own.key).alias(key) for key, own in self.fields.items()),
            )

        chunks = map(keyed, self.table.chunks([*self._columns.theirs, *self.fields.values()]))
        height = self.table.height
        if self._log.cluster and height > _MOST_SHIPPED:
            raise InputError(
                f"{self.table.name} has {height:,} rows, and Spark's tasks each get a copy of at "
                f"most {_MOST_SHIPPED:,}.\nJoin the rewards to the log in Spark first."
            )
        if self._log.cluster or height <= HELD_EVENTS:
            self._hold(self._summed(pl.concat(chunks)))
        else:
            self._join_ahead(chunks)

    def _summed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A row for each key, in order. Such rows can be summed again."""
        rows = rows.sort(_ID, *self.fields)  # in one order, so sums round alike
        ids, origins = rows[_ID].to_numpy(), rows[ORIGIN].to_numpy()
        repeated = self._columns.repeated
        starts = np.flatnonzero(np.r_[True, ids[1:] != ids[:-1]])
        sums = {
            key: (np.fmax if key in repeated else np.add).reduceat(rows[key].to_numpy(), starts)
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
        """Make these the keys that are matched."""
        self._ids, self._counts = summed[_ID].to_numpy(), summed[_COUNT].to_numpy()
        self._total += int(self._counts.sum())
        self._sums = {key: np.nan_to_num(summed[key].to_numpy()) for key in self.fields}
        if self._columns.any_only:
            self._sums = {key: (sums > 0) * 1.0 for key, sums in self._sums.items()}
        vars(self).pop("_owners", None)

    def _join_ahead(self, events: Iterator[pl.DataFrame]) -> None:
        """Join too many events to hold a part at a time, and keep the rewards by the log's rows."""
        marks: list[int] = []

        def logged() -> Iterator[pl.DataFrame]:
            # The keys as `join` gets them: unchecked, as a condition may leave their rows out.
            log, field = copy(self._log), replace(self.keys[0], text=_ID, is_expression=True)
            hashes = partial(self._hashes, keys=self.keys, side="log")
            log.joined = cast(Events, _Hashing(self.keys, {field.key: field}, hashes))
            done = 0
            for rows in log.chunks([field]):
                marks.extend(rows[ORIGIN][-done % WINDOW_ROWS :: WINDOW_ROWS])
                done += rows.height
                yield rows.rename({field.key: _ID})

        def matched(dealt: Dealt) -> Iterator[pl.DataFrame]:
            for theirs, ours in dealt:
                if parts := [*map(self._summed, theirs)]:
                    self._hold(self._summed(pl.concat(parts)) if parts[1:] else parts[0])
                    for rows in ours:
                        found = self._matched(rows[_ID].to_numpy(), rows[ORIGIN])
                        rewarded = pl.any_horizontal(pl.exclude(_ID, ORIGIN) != 0)
                        yield rows.with_columns(**found).filter(rewarded)
                    self._passed += self._unclaimed
            self._counts, self._owners = self._counts[:0], self._owners[:0]

        with closing(Dealt([events, logged()], [_ID, _ID], sieve=True)) as dealt:
            schema = {_ID: pl.UInt64, ORIGIN: pl.Int64, **dict.fromkeys(self.fields, pl.Float64)}
            self._ahead = RowValues(matched(dealt), pl.Schema(schema), ORIGIN, marks)

    @cached_property
    def _owners(self) -> Ints:
        """The origin of the log's row that each key was matched to."""
        return np.full(len(self._ids), -1)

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

    def join(self, keys: pl.DataFrame, origins: pl.Series) -> dict[str, pl.Series]:
        """The rewards of the log's rows that have these keys. No event means 0."""
        if self._ahead is None:
            return self._matched(self._hashes(keys, self.keys, "log"), origins)
        ours = origins.to_numpy()
        found = self._ahead.between(ours[0], ours[-1])
        places, rewards = np.searchsorted(ours, found[ORIGIN].to_numpy()), {}
        if (keys[places].hash_rows() != found[_ID]).any():
            raise InputError(
                f"{self._log.name} gave its rows in another order when it was read again.\n"
                "Sort it, or write it to a file first."
            )
        for key in self.fields:
            rewards[key] = np.zeros(len(ours))
            rewards[key][places] = found[key].to_numpy()
        return {key: pl.Series(values) for key, values in rewards.items()}

    def _matched(self, ids: Keys, origins: pl.Series) -> dict[str, pl.Series]:
        places = np.searchsorted(self._ids, ids).clip(max=len(self._ids) - 1)
        found = self._ids[places] == ids
        self._claim(places[found], origins.to_numpy()[found])
        return {
            key: pl.Series(np.where(found, sums[places], 0)) for key, sums in self._sums.items()
        }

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
                    "Number them alike, or drop the events' slot column and join by item."
                )
        if self._lost == self._total:
            raise InputError(
                f"All {self._unmatched}.\nCheck that both tables write their ids alike."
            )

    def notes(self) -> dict[str, str]:
        """Call this once the log has been read."""
        lost = self._lost
        return (
            {"unmatched-rewards": f"{lost:,} {self._unmatched}, and are left out."} if lost else {}
        )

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

    def _hashes(self, rows: pl.DataFrame, keys: Sequence[Field], side: str) -> Keys:
        for slots in (rows.get_column(key.key).to_numpy() for key in keys if key.kind is Kind.SLOT):
            self._slots[side] |= {float(slots.min()), float(slots.max())}
        return pl.DataFrame([rows.get_column(key.key) for key in keys]).hash_rows().to_numpy()
