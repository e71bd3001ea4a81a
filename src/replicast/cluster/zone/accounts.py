"""Makes sure that an account has at most one player in the whole cluster.

Each account has a log on the bus, whose last entry lists the zones that may have its player. A zone
writes that entry before it makes the player, and again before each handoff of the player.

To make a player, a zone reads the entry and asks the listed zones, one after another in the order
in which the player travels. If each says that the player is absent, the zone appends its own entry
after the one that it read. That append fails if another login or a handoff has come in between.

A zone that has stopped for good never answers, so one whose log has long stood still is passed
over. If it does run again, it checks its players' entries, and dismisses those who were replaced.
"""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Final, NamedTuple

from replicast.cluster.bus import protocol
from replicast.cluster.bus.base import BusTimeout, ClusterError, Task, amend, answer, insist, pause
from replicast.cluster.persistence.records import accounts_in
from replicast.cluster.persistence.versioning import stamped, unstamped
from replicast.cluster.zone.handoff_state import ZoneOutbox
from replicast.cluster.zone.players import ZonePlayer
from replicast.cluster.zone.services import ZoneBus, ZoneServices, ZoneSettings
from replicast.kernel.bits import Malformed
from replicast.objects.player import Account
from replicast.schema.records import pack, unpack

log = logging.getLogger(__name__)

LOOK_INTERVAL: Final = 0.5  # seconds between reads of the log of a zone that does not answer
MARGIN: Final = 2.0  # seconds beyond its lease after which a silent zone has surely stopped ticking


class AccountEntry(NamedTuple):
    """The stored record of where an account's player may be."""

    player: int
    zones: tuple[str, ...]  # empty once the player has left the game
    nonce: bytes  # makes each write unique, so that a stale read is never taken for it


def _read(data: bytes) -> AccountEntry:
    return unpack(AccountEntry, unstamped(data, "an account's entry"))


def _names_another(data: bytes | None, hosted: ZonePlayer) -> bool:
    with suppress(Malformed, ClusterError):
        return data is not None and _read(data).player != hosted.player.id
    return False


class _Outdated(Exception):
    """Raised to give up a write that is no longer wanted."""


@dataclass(slots=True, eq=False)
class AccountClaim:
    """One login's attempt to get the right to make its account's player."""

    account: Account
    player: int  # the id that the player would have
    obstacle: str = "the cluster's storage does not answer"  # why it has not been won yet
    won: bool = False
    holder: int = 0  # the id of the player that the account may still have
    asking: bytes = b""  # the nonce of the `AccountQuery` that has not been answered


class AccountDirectory:
    """Keeps the entries of a zone's accounts, and answers other zones' queries about them.

    `is_listed` says whether an account's subject has a player here, or one who is just leaving.
    `holds_lease` says whether no other worker can be running the zone.
    `is_returning` says whether it has objects of an account that the account's next login needs.
    """

    def __init__(
        self,
        bus: ZoneBus,
        settings: ZoneSettings,
        services: ZoneServices,
        outbox: ZoneOutbox,
        is_listed: Callable[[str], bool],
        holds_lease: Callable[[], bool],
        is_returning: Callable[[str], bool],
    ) -> None:
        self._is_returning = is_returning
        self._bus = bus
        self._settings = settings
        self._logs = services.connection
        self._network = services.network
        self._outbox = outbox
        self._is_listed = is_listed
        self._holds_lease = holds_lease
        self._claims: dict[AccountClaim, Task[None]] = {}
        self._appending: dict[AccountClaim, str] = {}  # those that may have been won, by subject
        self._queries: dict[bytes, AccountClaim] = {}
        self._leaving = Counter[str]()  # subjects whose player a crash would still bring back
        self._destinations: dict[ZonePlayer, str | None] = {}  # None while it is being written
        self._writes: list[Task[None]] = []
        self._heads: dict[str, tuple[int, float]] = {}  # silent zones' last entries, and since when
        self._checked: set[ZonePlayer] = set()
        self._checked_at = -math.inf
        self._replaced: list[ZonePlayer] = []

    def poll(self) -> None:
        """Advance the writes for handoffs and for players who have left."""
        self._writes = [task for task in self._writes if next(task, True) is None]
        for hosted in [hosted for hosted in self._destinations if hosted.gone]:
            del self._destinations[hosted]

    # Logins

    def claim(self, account: Account, player: int) -> AccountClaim:
        """Start a claim. The caller must `advance` it, and `end` it whatever the outcome."""
        claim = AccountClaim(account, player)
        self._claims[claim] = self._claim(claim)
        return claim

    def advance(self, claim: AccountClaim) -> bool:
        """Continue a claim, and return whether the zone may now make the player."""
        next(self._claims[claim], None)
        return claim.won

    def end(self, claim: AccountClaim) -> None:
        """Forget a claim, because its player has been made or is not going to be."""
        del self._claims[claim]
        if (subject := self._appending.pop(claim, None)) and not self._is_listed(subject):
            self._writes.append(self._clear(subject, claim.player))
        self._queries.pop(claim.asking, None)

    def hear(self, message: protocol.AccountQuery | protocol.AccountAbsent) -> None:
        """Answer another zone's query if the player is absent, or take such an answer."""
        if isinstance(message, protocol.AccountAbsent):
            self._queries.pop(message.nonce, None)
        elif self._is_absent(message.subject):
            absent = protocol.encode(protocol.AccountAbsent(message.nonce))
            self._bus.post(protocol.zone_subject(message.zone), absent)

    def _is_absent(self, subject: str) -> bool:
        """Return whether the player is not here, not on the way out, and not about to be made."""
        sent = (
            protocol.account_subject(account)
            for queue in self._outbox.pending.values()
            for handoff in queue
            for account in accounts_in(handoff.transfer)
        )
        here = self._is_listed(subject) or subject in self._leaving or self._is_returning(subject)
        return not (here or subject in self._appending.values() or subject in sent)

    def _claim(self, claim: AccountClaim) -> Task[None]:
        subject, logs = protocol.account_subject(claim.account), self._logs
        while True:
            last = yield from insist(self._network, lambda: logs.last(subject))
            try:
                player, zones, _ = _read(last.data) if last else (0, (), b"")
            except (Malformed, ClusterError) as error:
                log.error("the log %s cannot be read: %s", subject, error)
                claim.obstacle = "the cluster cannot read its record of the account"
                return
            claim.holder = player if zones else 0
            for zone in zones:
                claim.obstacle = f"the account's player may be in {zone!r}, which does not answer"
                yield from self._await_absence(claim, subject, zone)
            while not self._is_absent(subject):
                yield
            self._appending[claim] = subject
            entry, after = self._entry(claim.player, self._bus.zone), last.number if last else 0
            with suppress(BusTimeout):
                if number := (yield from answer(logs.append(subject, entry, after))):
                    logs.trim(subject, number)
                    claim.won = True
                    return
            del self._appending[claim]
            yield

    def _await_absence(self, claim: AccountClaim, subject: str, zone: str) -> Task[None]:
        nonce = claim.asking = self._network.entropy(8)
        query = protocol.AccountQuery(self._bus.zone, subject, nonce)
        self._queries[nonce] = claim
        stop = self._await_stop(zone)
        while nonce in self._queries and next(stop, True) is None:
            self._bus.post(protocol.zone_subject(zone), protocol.encode(query))
            yield
        self._queries.pop(nonce, None)

    def _await_stop(self, zone: str) -> Task[None]:
        """Return once a zone has stood still for too long to keep a player from logging in.

        That is until its clients have given up, or only for its lease if the atlas has dropped it.
        """
        settings, network, subject = self._settings, self._network, protocol.zone_subject(zone)
        patience = settings.lease + MARGIN
        if zone in settings.zones:
            patience += settings.limits.timeout + settings.limits.grace
        while True:
            yield from pause(network, LOOK_INTERVAL)
            asked_at = network.now
            last = yield from insist(network, lambda: self._logs.last(subject))
            head = last.number if last else 0
            if zone not in self._heads or self._heads[zone][0] != head:
                self._heads[zone] = head, network.now
            elif asked_at - self._heads[zone][1] > patience:
                log.warning("%r has stopped, so an account that it may have had starts anew", zone)
                return

    def _entry(self, player: int, *zones: str) -> bytes:
        return stamped(pack(AccountEntry(player, zones, self._network.entropy(8))))

    # Handoffs

    def prepare_handoff(self, hosted: ZonePlayer, zone: str) -> bool:
        """Return whether a player's entry lets them go to a zone. If not, start to write it."""
        if hosted.account is None:
            return True
        if self._destinations.get(hosted, "") not in (zone, None):
            self._destinations[hosted] = None
            self._writes.append(self._write_destination(hosted, hosted.account, zone))
        return self._destinations[hosted] == zone

    def _write_destination(self, hosted: ZonePlayer, account: Account, zone: str) -> Task[None]:
        here = self._bus.zone
        entry = self._entry(hosted.player.id, here, zone, here)  # the handoff may be sent back

        def change(data: bytes | None) -> bytes:
            if hosted.gone or not self._holds_lease() or _names_another(data, hosted):
                raise _Outdated
            return entry

        try:
            yield from amend(self._logs, self._network, protocol.account_subject(account), change)
            self._destinations[hosted] = zone
        except _Outdated:
            self._destinations.pop(hosted, None)

    # Players whose accounts went on without them

    def find_replaced(self, present: Iterable[ZonePlayer]) -> list[ZonePlayer]:
        """Return the players whose accounts have been given new ones. Call it in every tick.

        It checks each player once, and again whenever the zone has stopped ticking for a while.
        """
        now, subject_of = self._network.now, protocol.account_subject
        if now - self._checked_at >= LOOK_INTERVAL:
            resumed = now - self._checked_at > MARGIN
            players = list(present)
            for hosted in players:
                if hosted.account is not None and (resumed or hosted not in self._checked):
                    self._writes.append(self._check(hosted, subject_of(hosted.account), resumed))
            self._checked, self._checked_at = set(players), now
        replaced, self._replaced = self._replaced, []
        return replaced

    def _check(self, hosted: ZonePlayer, subject: str, resumed: bool) -> Task[None]:
        """Read a player's entry, and if it matters write it back.

        The write proves that the read was not stale, and fails a claim that passed this zone over.
        """
        logs = self._logs
        while not hosted.gone:
            last = yield from insist(self._network, lambda: logs.last(subject))
            if last is None or not ((replaced := _names_another(last.data, hosted)) or resumed):
                return
            with suppress(BusTimeout):
                if number := (yield from answer(logs.append(subject, last.data, last.number))):
                    logs.trim(subject, number)
                    self._replaced += [hosted] if replaced else []
                    return
            yield

    # Players who leave the game

    def note_leaving(self, hosted: ZonePlayer) -> None:
        """Keep a departed player's account in use until `release` is called."""
        if hosted.account is not None:
            self._leaving[protocol.account_subject(hosted.account)] += 1

    def release(self, hosted: ZonePlayer) -> None:
        """Free the account of a player whose departure is now in the zone's log."""
        if hosted.account is not None:
            subject = protocol.account_subject(hosted.account)
            self._leaving[subject] -= 1
            if not self._leaving[subject]:
                del self._leaving[subject]
            self._writes.append(self._clear(subject, hosted.player.id))

    def _clear(self, subject: str, player: int) -> Task[None]:
        """Empty the entry, so that the account's next login depends on no zone."""
        entry = self._entry(player)

        def change(data: bytes | None) -> bytes:
            if data is None or _read(data).player != player:
                raise _Outdated
            return entry

        while self._is_returning(subject):
            yield
        with suppress(_Outdated, Malformed, ClusterError):
            yield from amend(self._logs, self._network, subject, change)
