"""Keeps offline accounts' objects on the bus, so that they come back in whichever zone is joined.

    the player joins    the account's entry is read, and marked as lent to that player
    the player leaves   the objects become a *return*, in the checkpoint that removes them
    that is durable     the return replaces the entry's objects, if still lent to that player
    that is done        the account is free, and the zone forgets the return

An entry keeps its objects while they are lent. So a crash that undoes a join loses nothing, and one
that repeats a return changes nothing.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import NamedTuple

from replicast.cluster.bus import protocol
from replicast.cluster.bus.base import BusConnection, ClusterError, Task, insist, pause
from replicast.cluster.persistence.multipart import MultipartValue
from replicast.cluster.persistence.records import RETURNS
from replicast.cluster.persistence.versioning import unstamped
from replicast.cluster.zone.accounts import LOOK_INTERVAL, AccountEntry
from replicast.kernel.bits import Malformed
from replicast.objects.player import Account
from replicast.schema.records import pack, unpack
from replicast.storage.account_records import AccountRecords, unpack_record
from replicast.storage.changes import Records
from replicast.system import NetworkBackend
from replicast.system.stores import StoreError

log = logging.getLogger(__name__)


class _Entry(NamedTuple):
    """The stored objects of one account."""

    lent_to: int = 0  # a player's id
    returned_by: int = 0
    record: bytes = b""


class _Return(NamedTuple):
    """The objects of a player who has left, on their way to the account's entry."""

    subject: str
    had_objects: bool  # if not, they never joined, and these objects are to be added
    record: bytes


class ClusterAccountRecords(AccountRecords):
    """Fetches the records of a zone's joiners, and returns those of its leavers.

    `after_checkpoint` calls a function once all that has happened is durable. `players` has the ids
    of the zone's players, and `has_ghost` says whether it holds a ghost with some id.
    """

    def __init__(
        self,
        logs: BusConnection,
        network: NetworkBackend,
        records: Records,
        after_checkpoint: Callable[[Callable[[], None]], None],
        players: Container[int],
        has_ghost: Callable[[int], bool],
    ) -> None:
        super().__init__()
        self._logs = logs
        self._network = network
        self._stored = records
        self._after_checkpoint = after_checkpoint
        self._players = players
        self._has_ghost = has_ghost
        self._fetches: dict[int, Task[None]] = {}
        self._unreadable: dict[Account, str] = {}
        self._returns: dict[int, _Return] = {}
        self._writes: list[Task[None]] = []

    def restore(self, returns: Mapping[int, bytes]) -> None:
        """Carry on with the returns that were in the zone's checkpoint."""
        for player, data in returns.items():
            self._returns[player] = unpack(_Return, data)
            self._stored.put(RETURNS, player, data)
            self._start_return(player)

    def poll(self) -> None:
        """Advance the returns, and give up the fetches of players who have gone."""
        self._writes = [task for task in self._writes if next(task, True) is None]
        for player in [player for player in self._fetches if player not in self._players]:
            del self._fetches[player]

    def is_returning(self, subject: str) -> bool:
        """Return whether this zone has objects of an account that its entry lacks."""
        return any(each.subject == subject for each in self._returns.values())

    def _amend(self, subject: str, change: Callable[[_Entry], _Entry]) -> Task[_Entry]:
        def change_packed(data: bytes | None) -> bytes:
            return pack(change(_Entry() if data is None else unpack(_Entry, data)))

        value = MultipartValue(self._logs, self._network, f"objects.{subject}")
        return unpack(_Entry, (yield from value.amend(change_packed)))

    def erase(self, account: Account) -> Task[None]:
        """Empty an account's entry, so that no return from an earlier player fills it again."""
        subject = protocol.account_subject(account)
        yield from self._amend(subject, lambda entry: _Entry(returned_by=entry.returned_by))

    # Joining

    def is_ready(self, player: int, account: Account) -> bool:
        """Advance the fetch of a joiner's record, and return whether `get` now has it."""
        if player not in self._fetches:
            self._fetches[player] = self._fetch(player, account)
        if next(self._fetches[player], True) is None:
            return False
        del self._fetches[player]
        return True

    def _fetch(self, player: int, account: Account) -> Task[None]:
        subject, logs, network = protocol.account_subject(account), self._logs, self._network
        try:
            while True:  # a zone that was passed over may have a player who has been replaced
                last = yield from insist(network, lambda: logs.last(subject))
                if last and unpack(AccountEntry, unstamped(last.data, "an entry")).player == player:
                    break
                yield from pause(network, LOOK_INTERVAL)
            record = (
                yield from self._amend(subject, lambda it: it._replace(lent_to=player))
            ).record
            ids = [each.id for _, snapshots in unpack_record(record) for each in snapshots]
        except (Malformed, ClusterError) as error:
            self._unreadable[account] = str(error)
            return
        while any(map(self._has_ghost, ids)):  # word of the account's last logout is still to come
            yield
        super().put(account, record)

    def get(self, account: Account) -> bytes:
        """Hand over the record that has just been fetched, or raise `StoreError`."""
        if (cause := self._unreadable.pop(account, None)) is not None:
            raise StoreError(f"the objects of {account!r} cannot be read: {cause}")
        return self._records.pop(account, b"")

    def put(self, account: Account, record: bytes) -> None:
        """Refuse to leave part of a record behind, since the player's return would replace it."""
        if record:
            raise StoreError(f"{account!r} has objects of a class that this zone's build lacks")

    # Leaving

    def check_in(self, player: int, account: Account, record: bytes, had_objects: bool) -> None:
        """Have a leaver's objects stored by the next checkpoint, and then returned."""
        if had_objects or record:
            self._returns[player] = _Return(protocol.account_subject(account), had_objects, record)
            self._stored.put(RETURNS, player, pack(self._returns[player]))
            self._after_checkpoint(partial(self._start_return, player))

    def _start_return(self, player: int) -> None:
        self._writes.append(self._return(player, self._returns[player]))

    def _return(self, player: int, objects: _Return) -> Task[None]:
        def change(entry: _Entry) -> _Entry:
            if objects.had_objects and entry.lent_to == player:
                return _Entry(0, player, objects.record)
            if not objects.had_objects and entry.returned_by != player:
                return _Entry(entry.lent_to, player, objects.record + entry.record)
            return entry

        try:
            yield from self._amend(objects.subject, change)
        except (Malformed, ClusterError) as error:
            what = f"the objects of {objects.subject}"
            log.error("%s stay in this zone, and it cannot log in: %s", what, error)
            return
        del self._returns[player]
        self._stored.put(RETURNS, player, None)
