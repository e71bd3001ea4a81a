"""The records that pass between zones and that a zone's log holds.

A transfer is a manifest, object snapshots and, from version 2 on, its players' accounts as JSON.
One that sends an unreadable transfer back is empty, and has that transfer as a fourth section.
`versioning.VERSION` covers all of these records.

Objects are stored by name, so a transfer survives a change to the game's classes.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Final, NamedTuple, Self

from replicast.kernel.bits import Malformed
from replicast.link import Channel
from replicast.nodes.shared.session import SavedSession
from replicast.objects.player import Account
from replicast.objects.requests import checked_account
from replicast.schema.records import TaggedUnion, pack, unpack
from replicast.storage.framing import join, split
from replicast.storage.snapshots import ObjectSnapshot, pack_snapshots, unpack_snapshots

MOST_COUNTED: Final = 1 << 52  # no true count of ticks, epochs, messages or bytes comes near it

# The spaces of a zone's records, apart from those of its objects
SETUP: Final = "/setup"  # one `Setup`
PROGRESS: Final = "/progress"  # one `Progress`
PLAYERS: Final = "/players"  # by id, a transfer that holds only that player
OUTBOX: Final = "/outbox"  # each `ZoneDelivery` that has not been acknowledged, in order
INBOX: Final = "/inbox"  # each `ZoneDelivery` whose effects are not stored yet, in order
DEPARTED: Final = "/departed"  # by id, the name of the zone that an object was handed to
RETURNS: Final = "/returns"  # the objects of players who have left, by player id
SHARED: Final = b"s"  # the remark on an object that every zone holds


class GatewayRoute(NamedTuple):
    """The gateway and slot through which a player's client was last connected."""

    gateway: bytes
    slot: int
    address: str
    attempt: int


class SavedConnection(NamedTuple):
    """A player's saved session. It can be resumed only once, as the client then moves on."""

    id: bytes
    build: int  # a checksum of the zone's schema, in whose terms its messages are
    saved: SavedSession
    unconfirmed_moves: int
    last_input: int
    rtt: float
    silence: float  # seconds since the client was heard

    def is_plausible(self) -> bool:
        """Return whether all its numbers are in range. The client can choose some of them."""
        whole = len(self.saved.channels.serials) == len(Channel)
        return whole and all(0 <= number < MOST_COUNTED for number in _numbers_in(self))


def _numbers_in(record: tuple[object, ...]) -> Iterator[float]:
    for part in record:
        if isinstance(part, tuple):
            yield from _numbers_in(part)
        elif isinstance(part, int | float):
            yield part


class SavedPlayer(NamedTuple):
    """The state of a player, as a handoff or a checkpoint stores it."""

    id: int
    hello: bytes
    ticket: bytes
    route: GatewayRoute
    joined: bool
    held: bool
    loading: bool
    budget: float | None
    groups: bytes
    viewpoints: tuple[tuple[int, float, float], ...] | None  # an id, a radius and a margin
    pins: tuple[tuple[int, bool], ...]
    last_made: int
    connection: SavedConnection | None

    def without_implausible(self) -> SavedPlayer:
        """Return this player without their saved session if its numbers are out of range.

        A session can be started afresh, as after a crash, so a bad one is no reason to refuse a
        player.
        """
        sound = self.connection is None or self.connection.is_plausible()
        return self if sound else self._replace(connection=None)


class _Manifest(NamedTuple):
    """The first section of a packed `Transfer`, which lists its players and shared objects."""

    tick: int
    players: tuple[SavedPlayer, ...]
    owners: tuple[tuple[int, str], ...]
    shared: tuple[int, ...]


@dataclass(slots=True)
class Transfer:
    """Exact snapshots of some objects, together with the players who own them."""

    tick: int = 0
    snapshots: dict[int, ObjectSnapshot] = field(default_factory=dict)
    players: dict[int, SavedPlayer] = field(default_factory=dict)
    owners: dict[int, str] = field(default_factory=dict)  # each owner's name, by player id
    shared: set[int] = field(default_factory=set)  # the objects that every zone holds
    accounts: dict[int, Account] = field(default_factory=dict)  # of the players that have one
    returned: bytes = b""  # a packed transfer that the receiving zone sent, and is to take back
    supplied: set[int] = field(default_factory=set)  # players who have their accounts' objects

    def add(self, other: Transfer) -> None:
        """Add another transfer's objects and players to this one."""
        self.tick = max(self.tick, other.tick)
        self.snapshots |= other.snapshots
        self.players |= other.players
        self.owners |= other.owners
        self.accounts |= other.accounts
        self.shared |= other.shared
        self.supplied |= other.supplied

    def drop_sessions(self) -> None:
        """Forget the players' sessions, which a zone that crashed may have resumed already."""
        self.players = {id: each._replace(connection=None) for id, each in self.players.items()}

    def pack(self) -> bytes:
        """Encode the transfer for a handoff or a checkpoint."""
        players, owners = tuple(self.players.values()), tuple(self.owners.items())
        manifest = _Manifest(self.tick, players, owners, tuple(sorted(self.shared)))
        rows = [[id, it, *[True][: id in self.supplied]] for id, it in self.accounts.items()]
        accounts = json.dumps(rows).encode()
        sections = [pack(manifest), pack_snapshots(self.snapshots.values()), accounts]
        return join([*sections, self.returned] if self.returned else sections)

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        """Decode a transfer, or raise Malformed."""
        if len(sections := split(data)) not in (2, 3, 4):
            raise Malformed("a transfer is not a manifest and snapshots")
        tick, players, owners, shared = unpack(_Manifest, sections[0])
        players = tuple(each.without_implausible() for each in players)
        snapshots = {snapshot.id: snapshot for snapshot in unpack_snapshots(sections[1])}
        accounts, supplied = _unpack_accounts(sections[2] if sections[2:] else b"[]")
        by_id, returned = {each.id: each for each in players}, b"".join(sections[3:])
        return cls(tick, snapshots, by_id, dict(owners), set(shared), accounts, returned, supplied)


def accounts_in(transfer: bytes) -> list[Account]:
    """Return the accounts of a packed transfer's players, without decoding the rest of it."""
    sections = split(transfer)
    if sections[3:]:
        return accounts_in(sections[3])
    return list(_unpack_accounts(sections[2])[0].values()) if sections[2:] else []


def _unpack_accounts(data: bytes) -> tuple[dict[int, Account], set[int]]:
    try:
        rows = json.loads(data)
        accounts = {id: checked_account(account) for id, account, *_ in rows}
        return accounts, {id for id, _, *supplied in rows if supplied}
    except (ValueError, TypeError, RecursionError):
        raise Malformed("a transfer's accounts cannot be read") from None


class ZoneCall(NamedTuple):
    """A call on an object in another zone. `question` is 0 unless `origin` awaits a reply."""

    target: int
    name: str
    origin: str
    question: int
    caller: int
    arguments: bytes


class ZoneAnswer(NamedTuple):
    """The result or the error of the `ZoneCall` that had the same `question`."""

    question: int
    error: str | None
    result: bytes


class ZonePost(NamedTuple):
    """A game's message for a player who is thought to be in the receiving zone."""

    player: int
    cls: str
    fields: tuple[tuple[str, bytes], ...]
    hops: int


CALLS: Final = TaggedUnion(ZoneCall, ZoneAnswer, ZonePost)


class ZoneDelivery(NamedTuple):
    """A packed `Transfer` or one of `CALLS`, for a zone. Those to each zone are numbered from 1."""

    zone: str  # its destination, or in an inbox its origin
    number: int
    transfer: bytes
    call: bytes


class Setup(NamedTuple):
    """What a zone stores once, when it starts."""

    schema: bytes
    ids: tuple[tuple[str, int], ...]  # of the objects that `setup` spawns


class Progress(NamedTuple):
    """What a zone stores in every checkpoint."""

    tick: int
    sent: tuple[tuple[str, int], ...]  # by zone, the number of the last delivery
    received: tuple[tuple[str, int], ...]
    sources: tuple[str, ...]  # the zones that it holds ghosts from


@dataclass(slots=True)
class RecoveredState:
    """The state that a worker reads from a zone's log when it takes the zone over."""

    contents: Transfer = field(default_factory=Transfer)
    sent: dict[str, int] = field(default_factory=dict)
    received: dict[str, int] = field(default_factory=dict)
    outbox: list[ZoneDelivery] = field(default_factory=list)
    inbox: list[ZoneDelivery] = field(default_factory=list)
    departed: dict[int, str] = field(default_factory=dict)
    setup_ids: dict[str, int] = field(default_factory=dict)
    destroyed: tuple[str, ...] = ()
    returns: dict[int, bytes] = field(default_factory=dict)
    sources: tuple[str, ...] = ()
    base: int = 0  # the number of the first entry that it was read from
    intact: bool = False  # whether the last holder stopped right there, so that nothing is lost
