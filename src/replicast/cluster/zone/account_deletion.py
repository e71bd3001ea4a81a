"""Deletes an account's objects from a cluster, wherever its player is.

A deletion claims the account as a login does, and asks the zone that has its player to kick them.
Once the claim is won the account has no player, and cannot get one while its objects are erased.
"""

from __future__ import annotations

from typing import Final

from replicast.cluster.bus import protocol
from replicast.cluster.bus.base import ClusterError, Task
from replicast.cluster.zone.account_objects import ClusterAccountRecords
from replicast.cluster.zone.accounts import AccountClaim, AccountDirectory
from replicast.cluster.zone.services import ZoneBus, ZoneServices
from replicast.kernel.bits import Malformed
from replicast.nodes.server.roster import Roster
from replicast.objects.player import Account
from replicast.schema.calls import Reply

PATIENCE: Final = 60.0  # seconds that a deletion waits for its claim


class AccountDeletions:
    """Runs the deletions that this zone was asked for, and does its share of other zones'."""

    def __init__(
        self,
        bus: ZoneBus,
        services: ZoneServices,
        roster: Roster,
        directory: AccountDirectory,
        records: ClusterAccountRecords,
    ) -> None:
        self._bus = bus
        self._ids = services.ids
        self._network = services.network
        self._roster = roster
        self._directory = directory
        self._records = records
        self._tasks: dict[Reply[None], Task[None]] = {}

    def start(self, account: Account) -> Reply[None]:
        """Start a deletion, and return a reply that is done once it is durable."""
        self._tasks[reply := Reply[None]()] = self._delete(account)
        return reply

    def advance(self) -> None:
        """Continue each deletion. Call it in every tick."""
        for reply, task in list(self._tasks.items()):
            try:
                if next(task, True) is not None:
                    self._finish(reply, None)
            except (Malformed, ClusterError) as error:
                self._finish(reply, f"the account was not deleted: {error}")

    def abandon(self) -> None:
        """Fail the deletions that are under way, because the zone is closing."""
        for reply in list(self._tasks):
            self._finish(reply, "the zone closed before the account was known to be deleted")

    def _finish(self, reply: Reply[None], error: str | None) -> None:
        del self._tasks[reply]
        reply._settle(None, error)

    def hear(self, message: protocol.AccountDeleted) -> None:
        """Destroy a deleted account's objects and kick its player, if that player is here."""
        hosted = self._roster.hosted_players.get(message.player)
        if hosted is not None and hosted.account is not None and not hosted.gone:
            self._roster.stored_accounts.delete(hosted.account, hosted)

    def _delete(self, account: Account) -> Task[None]:
        until = self._network.now + PATIENCE
        while not self._ids.free:
            if self._network.now > until:
                raise ClusterError("the cluster has no player id free")
            yield
        claim = self._directory.claim(account, self._ids.free.popleft())
        try:
            yield from self._win(claim, until)
            yield from self._records.erase(account)
        except (Malformed, ClusterError):
            self._directory.end(claim)
            raise
        self._directory.end(claim)

    def _win(self, claim: AccountClaim, until: float) -> Task[None]:
        while not self._directory.advance(claim):
            if self._network.now > until:
                raise ClusterError(claim.obstacle)
            if claim.holder:
                self.hear(message := protocol.AccountDeleted(claim.holder))
                self._bus.post(protocol.account_subject(claim.account), protocol.encode(message))
            yield
