"""What gateways and zones say to each other on the bus, and under which subjects.

    message   version, its kind's place in `MESSAGES`, its fields' size:32, its fields, cargo
    cargo     for each datagram of a tunnel: a seat:32, its size:16, the datagram

Any of it may be lost. Whoever wants something says it again until it has had its effect, and the
tunnels make good what their datagrams held.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator
from struct import Struct
from typing import Any, Final, NamedTuple

from replicast.cluster.bus.base import BusConnection, token
from replicast.cluster.shared.stats import BusStats
from replicast.kernel.bits import Malformed
from replicast.objects.player import Account
from replicast.schema.records import TaggedUnion
from replicast.system import AddressError, parse_address

VERSION: Final = 2
HEAD: Final = Struct("<BI")
ITEM: Final = Struct("<IH")
GATEWAYS: Final = "gateways"
TICKET_ID_BYTES: Final = 5  # a ticket begins with its player's id, which is all that routes it

Cargo = list[tuple[int, bytes]]


def zone_subject(name: str) -> str:
    """Also the name of its log."""
    return f"zone.{token(name)}"


def gateway_subject(gateway: bytes) -> str:
    return f"gateway.{gateway.hex()}"


def player_in(ticket: bytes) -> int:
    return int.from_bytes(ticket[:TICKET_ID_BYTES], "little")


def player_subject(ticket: bytes) -> str:
    """Whichever zone has the player listens to it."""
    return f"player.{player_in(ticket)}"


def account_subject(account: Account) -> str:
    """Whichever zone has the account's player listens to it."""
    return f"account.{hashlib.blake2s(json.dumps(account).encode()).hexdigest()}"


class GatewayHeartbeat(NamedTuple):
    """From each gateway to the others, so that their players know where else to go."""

    gateway: bytes
    address: str  # empty once it takes no more players
    key: bytes


class AttachRequest(NamedTuple):
    """From a gateway, for a seat that no zone is talking to: a new player, or one with a ticket."""

    gateway: bytes
    seat: int
    address: str
    ticket: bytes
    attempt: int  # the client's count of its connections: the highest has the player
    hello: bytes


class AttachAccepted(NamedTuple):
    """To a gateway: this zone has the seat's player, at the end of a new tunnel."""

    seat: int
    zone: str
    tick: int  # rises from one zone to the next, so that a late copy is known
    tunnel: bytes
    ticket: bytes
    notice: bytes  # for the client


class Deferred(NamedTuple):
    """To a gateway: the seat's zone is running, and has yet to decide."""

    seat: int


class AccountSought(NamedTuple):
    """From a zone that has admitted a login, to any other in which that account has a player."""

    zone: str
    subject: str
    knock: AttachRequest


class AccountFound(NamedTuple):
    """The answer: the login has taken that player over."""

    gateway: bytes
    seat: int


class AttachRefused(NamedTuple):
    seat: int
    cause: str
    detail: str


class TunnelBatch(NamedTuple):
    """A tick's datagrams between a gateway and a zone, in either direction."""

    gateway: bytes


class ZoneMessage(NamedTuple):
    """Between two zones. A side's life is its epoch and how often it has started afresh."""

    zone: str
    life: tuple[int, int]
    your_life: tuple[int, int]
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
)


def encode(message: tuple[Any, ...]) -> bytes:
    fields = MESSAGES.pack(message)
    return HEAD.pack(VERSION, len(fields)) + fields


def decode(data: bytes) -> tuple[Any, Cargo]:
    if len(data) < HEAD.size or data[0] != VERSION:
        raise Malformed(f"a message on the bus is not of version {VERSION}")
    end = HEAD.size + HEAD.unpack_from(data)[1]
    message, cargo, item = MESSAGES.unpack(data[HEAD.size : end]), [], ITEM.size
    if isinstance(knock := getattr(message, "knock", message), AttachRequest):
        check_seat(knock.seat, knock.address)
    while end + item <= len(data):
        seat, size = ITEM.unpack_from(data, end)
        end += item + size
        cargo.append((seat, data[end - size : end]))
    return message, cargo


def check_seat(seat: int, address: str) -> None:
    if not 0 <= seat < 1 << 32:
        raise Malformed("a seat's number is out of range")
    try:
        parse_address(address)
    except AddressError as error:
        raise Malformed(str(error)) from None


def loaded(head: bytes, cargo: Iterable[tuple[int, bytes]], limit: int) -> Iterator[bytes]:
    """An encoded message with its cargo: once, unless it takes several to keep to the limit."""
    pieces, size = [head], len(head)
    for seat, datagram in cargo:
        piece = ITEM.pack(seat, len(datagram)) + datagram
        if size + len(piece) > limit:
            yield b"".join(pieces)
            pieces, size = [head], len(head)
        pieces.append(piece)
        size += len(piece)
    yield b"".join(pieces)


def post(
    line: BusConnection, stats: BusStats, subject: str, head: bytes, cargo: Cargo | None = None
) -> None:
    """Publish an encoded message, and count it."""
    for data in loaded(head, cargo or (), line.max_payload):
        line.publish(subject, data)
        stats.bus_messages_sent += 1
        stats.bus_bytes_sent += len(data)
