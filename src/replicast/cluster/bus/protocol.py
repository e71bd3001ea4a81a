"""The messages that gateways and zones exchange on the bus, and their subjects.

    message   version, its kind's place in `MESSAGES`, its fields' size:32, its fields, cargo
    cargo     for each datagram of a tunnel: a slot:32, its size:16, the datagram

Any message may be lost. A sender repeats its request until it takes effect, and tunnels retransmit
their own data. A slot is a gateway's number for one client connection.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator
from struct import Struct
from typing import Any, Final, NamedTuple

from replicast.cluster.bus.base import BusConnection, BusStats, token
from replicast.kernel.bits import Malformed
from replicast.objects.player import Account
from replicast.schema.records import TaggedUnion
from replicast.system import AddressError, parse_address

VERSION: Final = 2
HEAD: Final = Struct("<BI")
ITEM: Final = Struct("<IH")
GATEWAYS: Final = "gateways"
TICKET_ID_BYTES: Final = 5  # a ticket begins with its player's id, which is all that routes it

Datagrams = list[tuple[int, bytes]]


def zone_subject(name: str) -> str:
    """Return the subject that a zone listens to, which is also the name of its log."""
    return f"zone.{token(name)}"


def gateway_subject(gateway: bytes) -> str:
    """Return the subject that the gateway with this id listens to."""
    return f"gateway.{gateway.hex()}"


def player_in(ticket: bytes) -> int:
    """Return the player id that a reconnection ticket begins with."""
    return int.from_bytes(ticket[:TICKET_ID_BYTES], "little")


def player_subject(ticket: bytes) -> str:
    """Return the subject of a ticket's player. The zone that has the player listens to it."""
    return f"player.{player_in(ticket)}"


def account_subject(account: Account) -> str:
    """Return the name of an account's log, and the subject that its player's zone listens to."""
    return f"account.{hashlib.blake2s(json.dumps(account).encode()).hexdigest()}"


class GatewayHeartbeat(NamedTuple):
    """Tells the other gateways that this one is running, so their players can fail over."""

    gateway: bytes
    address: str  # empty once it takes no more players
    key: bytes


class AttachRequest(NamedTuple):
    """Asks a zone to take a gateway's client: a new player, or one who has a ticket."""

    gateway: bytes
    slot: int
    address: str
    ticket: bytes
    attempt: int  # the client's count of its connections: the highest has the player
    hello: bytes
    gateway_full: str = ""  # why the gateway takes the client only if it takes a player over


class AttachAccepted(NamedTuple):
    """Tells a gateway that a zone has a client's player, at the end of a new tunnel."""

    slot: int
    zone: str
    tick: int  # rises from one zone to the next, so that a late copy is known
    tunnel: bytes
    ticket: bytes
    notice: bytes  # for the client


class Deferred(NamedTuple):
    """Tells a gateway that the zone is running, but has not yet decided about a client."""

    slot: int


class AccountSought(NamedTuple):
    """Asks whether another zone has a player for an account that has just logged in."""

    zone: str
    subject: str
    request: AttachRequest


class AccountFound(NamedTuple):
    """Answers `AccountSought`: the new login has taken over the existing player."""

    gateway: bytes
    slot: int


class AccountQuery(NamedTuple):
    """Asks one zone to confirm that it does not have an account's player."""

    zone: str
    subject: str
    nonce: bytes


class AccountAbsent(NamedTuple):
    """Answers `AccountQuery`. A zone that has the player, or may get them back, is silent."""

    nonce: bytes


class AccountDeleted(NamedTuple):
    """Asks the zone that has a player to kick them, and to destroy their account's objects."""

    player: int


class AttachRefused(NamedTuple):
    """Tells a gateway that a zone has refused a client, and why."""

    slot: int
    cause: str
    detail: str


class Goodbye(NamedTuple):
    """Tells a player's zone that the client which made this request has quit."""

    request: AttachRequest


class PlayerGone(NamedTuple):
    """Tells a gateway that a client's player has left for good, so that it needs no `Goodbye`."""

    slot: int


class TunnelBatch(NamedTuple):
    """Carries one tick's tunnel datagrams between a gateway and a zone, in either direction."""

    gateway: bytes


class ZoneMessage(NamedTuple):
    """Carries the tunnel datagrams between two zones.

    An incarnation is one run of a side: its epoch, and how often it has restarted the tunnel.
    """

    zone: str
    incarnation: tuple[int, int]
    your_incarnation: tuple[int, int]
    schema: bytes  # until the other has shown that it knows this life


MESSAGES: Final = TaggedUnion(
    GatewayHeartbeat,
    AttachRequest,
    AttachAccepted,
    AttachRefused,
    TunnelBatch,
    ZoneMessage,
    Deferred,
    AccountSought,
    AccountFound,
    AccountQuery,
    AccountAbsent,
    Goodbye,
    PlayerGone,
    AccountDeleted,
)


def encode(message: tuple[Any, ...]) -> bytes:
    """Encode a message with its header. `loaded` can append datagrams to the result."""
    fields = MESSAGES.pack(message)
    return HEAD.pack(VERSION, len(fields)) + fields


def decode(data: bytes) -> tuple[Any, Datagrams]:
    """Return a message and the datagrams that follow it, or raise Malformed."""
    if len(data) < HEAD.size or data[0] != VERSION:
        raise Malformed(f"a message on the bus is not of version {VERSION}")
    end = HEAD.size + HEAD.unpack_from(data)[1]
    message, datagrams, item = MESSAGES.unpack(data[HEAD.size : end]), [], ITEM.size
    if isinstance(request := getattr(message, "request", message), AttachRequest):
        check_slot(request.slot, request.address)
    while end + item <= len(data):
        slot, size = ITEM.unpack_from(data, end)
        end += item + size
        datagrams.append((slot, data[end - size : end]))
    return message, datagrams


def check_slot(slot: int, address: str) -> None:
    """Raise Malformed unless a client's slot number and address are both valid."""
    if not 0 <= slot < 1 << 32:
        raise Malformed("a slot's number is out of range")
    try:
        parse_address(address)
    except AddressError as error:
        raise Malformed(str(error)) from None


def loaded(head: bytes, datagrams: Iterable[tuple[int, bytes]], limit: int) -> Iterator[bytes]:
    """Yield `head` followed by the datagrams, split into messages of at most `limit` bytes."""
    pieces, size = [head], len(head)
    for slot, datagram in datagrams:
        piece = ITEM.pack(slot, len(datagram)) + datagram
        if size + len(piece) > limit:
            yield b"".join(pieces)
            pieces, size = [head], len(head)
        pieces.append(piece)
        size += len(piece)
    yield b"".join(pieces)


def post(
    bus: BusConnection,
    stats: BusStats,
    subject: str,
    head: bytes,
    datagrams: Datagrams | None = None,
) -> None:
    """Publish an encoded message with any datagrams, and count the traffic in `stats`."""
    for data in loaded(head, datagrams or (), bus.max_payload):
        bus.publish(subject, data)
        stats.bus_messages_sent += 1
        stats.bus_bytes_sent += len(data)
