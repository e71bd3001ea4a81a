"""Carries offline accounts' records from one host to the next, in nominations and backups."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress

from replicast.objects.player import Account
from replicast.objects.requests import checked_account
from replicast.storage.account_records import AccountRecords

PackedRecords = tuple[tuple[str, bytes], ...]  # each account as JSON, and its record


class MeshAccountRecords(AccountRecords):
    """Keeps every record in memory, for the next host, and a copy of each in any store."""

    def __init__(self) -> None:
        super().__init__()
        self._saved: AccountRecords | None = None

    def put(self, account: Account, record: bytes) -> None:
        """Replace an account's record, here and in the store."""
        super().put(account, record)
        if self._saved is not None:
            self._saved.put(account, record)

    def replace(self, records: Mapping[Account, bytes]) -> None:
        """Take these records in place of all that are held. The store keeps its own for now."""
        self._records, self._saved = dict(records), None

    def copy_to(self, saved: AccountRecords) -> None:
        """Make a store's records the same as these, now and from now on."""
        self._saved, former = saved, saved.all()
        for account in {**former, **self._records}:
            if former.get(account) != self._records.get(account):
                saved.put(account, self.get(account))


class RecordChanges:
    """Finds the records that one standby's backup does not have yet."""

    def __init__(self) -> None:
        self._told: dict[Account, bytes | None] = {}

    def begin_pass(self) -> None:
        """Have every record sent again."""
        self._told = dict.fromkeys(self._told)

    def take(self, records: Mapping[Account, bytes]) -> PackedRecords:
        """Return the records that have changed, with an empty one for each that has gone."""
        if records == self._told:
            return ()
        changed = {it: data for it, data in records.items() if self._told.get(it) != data}
        gone = {account: b"" for account in self._told if account not in records}
        self._told = dict(records)
        return pack_records(changed | gone)


def pack_records(records: Mapping[Account, bytes]) -> PackedRecords:
    """Return records in the form that messages hold."""
    return tuple((json.dumps(account), record) for account, record in records.items())


def unpack_records(packed: Iterable[tuple[str, bytes]]) -> dict[Account, bytes]:
    """Undo `pack_records`, leaving out the empty records and any that names no account."""
    records = {}
    for name, record in packed:
        with suppress(ValueError, TypeError, RecursionError):
            records[checked_account(json.loads(name))] = record
    return {account: record for account, record in records.items() if record}
