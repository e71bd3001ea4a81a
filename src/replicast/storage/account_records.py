"""Holds the objects of offline accounts, as one record for each account.

A record is a series of sections: a world's name as JSON, and then snapshots in their stored form.
The first world is the one that the player was in. Two records can be joined end to end.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping

from replicast.kernel.bits import Malformed
from replicast.objects.player import Account
from replicast.storage.changes import Changes, Values
from replicast.storage.framing import join, split
from replicast.storage.save_file import SaveFile, account_space
from replicast.storage.snapshots import ObjectSnapshot, pack_snapshots, unpack_snapshots

Section = tuple[str, list[ObjectSnapshot]]  # a world's name, and the objects that were in it


def pack_record(sections: Iterable[Section]) -> bytes:
    """Encode an account's objects. If there are none, the record is empty."""
    sections = list(sections)
    if not any(snapshots for _, snapshots in sections):
        return b""
    return join(
        part
        for world, snapshots in sections
        for part in (json.dumps(world).encode(), pack_snapshots(snapshots))
    )


def unpack_record(record: bytes) -> list[Section]:
    """Decode what `pack_record` wrote, or raise `Malformed`."""
    parts = split(record)
    if len(parts) % 2:
        raise Malformed("an account's record is cut short")
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [(_world_in(name), unpack_snapshots(data)) for name, data in pairs]


def first_world_in(record: bytes) -> str | None:
    """Return the world that an account's player was in, or None if its record is empty."""
    return _world_in(split(record)[0]) if record else None


def _world_in(data: bytes) -> str:
    try:
        if type(name := json.loads(data)) is str:
            return name
    except (ValueError, RecursionError):
        pass
    raise Malformed("the name of a world cannot be read")


class AccountRecords:
    """Keeps accounts' records in memory. A subclass keeps them somewhere that lasts."""

    def __init__(self) -> None:
        self._records: dict[Account, bytes] = {}

    def is_ready(self, player: int, account: Account) -> bool:
        """Return whether the record can be read now for this player, who is about to join."""
        return True

    def get(self, account: Account) -> bytes:
        """Return an account's record, which is empty if it has none."""
        return self._records.get(account, b"")

    def all(self) -> Mapping[Account, bytes]:
        """Return every record, by account."""
        return self._records

    def put(self, account: Account, record: bytes) -> None:
        """Replace an account's record."""
        if record:
            self._records[account] = record
        else:
            self._records.pop(account, None)

    def check_in(self, player: int, account: Account, record: bytes, had_objects: bool) -> None:
        """Add what a leaver had to their record. `had_objects` says that they were given it."""
        if record:
            self.put(account, record + self.get(account))


class SavedAccountRecords(AccountRecords):
    """Keeps accounts' records in a saved game, and in memory only until they are durable."""

    def __init__(self, file: SaveFile) -> None:
        super().__init__()
        self._file = file
        self._taken: dict[Account, bytes] = {}

    def get(self, account: Account) -> bytes:
        """Return an account's newest record, which is empty if it has none."""
        record = self._records.get(account, self._taken.get(account))
        return self._file.record_of(account) if record is None else record

    def all(self) -> Mapping[Account, bytes]:
        """Read every record, and return them by account."""
        accounts = [*self._file.accounts(), *self._taken, *self._records]
        return {account: record for account in accounts if (record := self.get(account))}

    def put(self, account: Account, record: bytes) -> None:
        """Replace an account's record, as part of the next `take`."""
        self._records[account] = record

    def take(self, changes: Changes) -> None:
        """Add the changed records to `changes`."""
        for account, record in self._records.items():
            if record:
                changes.written.append(Values(account_space(account), "", [0], [record]))
            else:
                changes.deleted[account_space(account)] = [0]
        self._taken, self._records = self._taken | self._records, {}

    def forget_taken(self) -> None:
        """Drop the copies of the records that have been taken, now that they are durable."""
        self._taken = {}
