"""Rewards in a table of their own: events, joined to the log by key."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from slatecast.arrays import Ints, Keys
from slatecast.data.fields import Field, Kind
from slatecast.data.names import DEFAULTS
from slatecast.data.roles import Level, Metric, Roles, find_beside, find_metrics
from slatecast.data.table import Table
from slatecast.errors import InputError


class Events:
    """Each key's rewards, summed. It fills the log's `Table.joined`."""

    def __init__(self, table: Table, log: Table, roles: Roles, request: Field | None) -> None:
        self.table, self._log = table, log
        ours = {"request": request, "slot": roles.slot, "item": roles.item}
        theirs = {role: find_beside(table, role, field) for role, field in ours.items()}
        if not (ours["request"] and theirs["request"]):
            (table if request else log).missing(
                "no request column, by which --rewards are joined. Name it with --request."
            )
        self.keys: list[Field] = []
        self._theirs: list[Field] = []
        for role, own in ours.items():
            if own and (other := theirs[role]):
                whole = own.whole and other.whole
                self.keys.append(replace(own, whole=whole))
                self._theirs.append(replace(other, whole=whole))
        if len(self.keys) == 1 and (unused := theirs["item"] or theirs["slot"]):
            log.missing(f"no column to join {unused.text!r} of {table.name} to.")
        self._per_slate = len(self.keys) == 1 and roles.request is not None
        self.fields: dict[str, Field] = {}
        #: Which of the tables have a slot 0.
        self._from_zero: set[str] = set()

    def metrics(
        self,
        rewards: Sequence[str],
        slate_rewards: Sequence[str],
        combine: Level,
        bounds: tuple[float, float] | None,
    ) -> tuple[Metric, ...]:
        """As `find_metrics`. A reward whose columns the log alone has is read from the log."""
        table, log = self.table, self._log
        if slate_rewards and len(self.keys) > 1:
            self.keys, self._theirs, self._per_slate = self.keys[:1], self._theirs[:1], True
            if rewards:
                raise InputError(f"Give the rewards of {table.name} all by item or all by slate.")
        given = [*rewards, *slate_rewards]
        defaults = [c for c in DEFAULTS["reward"] + DEFAULTS["slate-reward"] if c in table]
        metrics: list[Metric] = []
        for text in given or defaults[:1] or [""]:
            columns = table.reads(text) if text else ()
            if text and any(c not in table for c in columns) and all(c in log for c in columns):
                both = ([], [text]) if text in slate_rewards else ([text], [])
                metrics += find_metrics(log, *both, combine, None)
                continue
            # In a table that has no reward column, each row is worth 1.
            own = table.field(text or "1", Kind.REWARD, "--reward")
            field = replace(own, text=own.text if text else "events", is_expression=True)
            self.fields[field.key] = own
            metrics.append(Metric(field, Level.SLATE if self._per_slate else combine))
        if not self.fields:
            raise InputError(f"No reward is read from {table.name}.\nName one of its columns.")
        self._read(any_only=self._per_slate and combine is Level.ANY)
        return (replace(metrics[0], bounds=bounds), *metrics[1:])

    def _read(self, any_only: bool) -> None:
        parts = [
            pl.DataFrame({"id": self._hashes(rows, self._theirs, "events")}).with_columns(
                rows.get_column(own.key).alias(key) for key, own in self.fields.items()
            )
            for rows in self.table.chunks([*self._theirs, *self.fields.values()])
        ]
        rows = pl.concat(parts).sort("id", *self.fields)  # in one order, so sums round alike
        ids = rows.get_column("id").to_numpy()
        starts = np.flatnonzero(np.r_[True, ids[1:] != ids[:-1]])
        self._ids, self._counts = ids[starts], np.diff(starts, append=len(ids))
        self._sums = {key: np.add.reduceat(rows[key].to_numpy(), starts) for key in self.fields}
        if any_only:
            self._sums = {key: (sums > 0) * 1.0 for key, sums in self._sums.items()}
        #: The origin of the log's row that each key was matched to.
        self._owners: Ints = np.full(len(starts), -1)

    def join(self, keys: pl.DataFrame, origins: pl.Series) -> dict[str, pl.Series]:
        """The rewards of the log's rows that have these keys. No event means 0."""
        ids = self._hashes(keys, self.keys, "log")
        places = np.searchsorted(self._ids, ids).clip(max=len(self._ids) - 1)
        found = self._ids[places] == ids
        hit, rows = places[found], origins.to_numpy()[found]
        self._owners[hit] = np.where(self._owners[hit] < 0, rows, self._owners[hit])
        if not self._per_slate and (twice := self._owners[hit] != rows).any():
            self._log.reject(
                int(rows[twice][0]),
                self.keys[-1],
                f"another row has the same {self._named}, so an event would count twice",
                f"Give {self.table.name} a slot column too.",
            )
        return {
            key: pl.Series(np.where(found, sums[places], 0)) for key, sums in self._sums.items()
        }

    def notes(self) -> dict[str, str]:
        """Call this once the log has been read."""
        if self._from_zero == {"events"}:
            raise InputError(
                f"{self.table.name} counts slots from 0, but {self._log.name} from 1.\n"
                "Number them alike, or drop the events' slot column and join by item."
            )
        lost, total = int(self._counts[self._owners < 0].sum()), int(self._counts.sum())
        said = f"of the {total:,} events in {self.table.name} match no logged {self._named}"
        if lost == total:
            raise InputError(f"All {said}.\nCheck that both tables write their ids alike.")
        return {"unmatched-rewards": f"{lost:,} {said}, and are left out."} if lost else {}

    @property
    def _named(self) -> str:
        return " and ".join(field.text for field in self.keys)

    def _hashes(self, rows: pl.DataFrame, keys: Sequence[Field], side: str) -> Keys:
        if any(key.kind is Kind.SLOT and (rows.get_column(key.key) == 0).any() for key in keys):
            self._from_zero.add(side)
        return pl.DataFrame([rows.get_column(key.key) for key in keys]).hash_rows().to_numpy()
