"""The datagrams of the rendezvous. Their first bytes, 0x50 to 0x5F, are used by nothing else.

    member                                             rendezvous
    ENTER    token, role, code, local addresses   ->
                                                  <-   COOKIE     (stateless, and smaller)
    ENTER    the same, with the cookie            ->
                                                  <-   SEATED     code, number, whom to dial
    ENTER    every few seconds, to stay a member  ->
    ASK      another member's number              ->
                                                  <-   INTRO      to both: addresses, a shared key
    RELAYED  the receiver's number, a datagram    ->   RELAYED    the sender's number, the datagram

    member                                             member
    PROBE    three times, to and fro              <->
    DIRECT   the sender's number, a datagram      <->

A token is a secret that a member makes up. It identifies the member even if its address changes,
and the rendezvous repeats it, so that neither side can be imitated from off the path.
"""

import enum
from collections.abc import Iterable
from struct import Struct

from replicast.system import Address, format_address, parse_address

MAGIC = b"rcrv"
VERSION = 2

TOKEN_BYTES = 16
COOKIE_BYTES = 16
TAG_BYTES = 3  # of a token or a pair's key, on each carried datagram
KEY_BYTES = 11  # a pair's key: the tag, then the rest of a probe's password
NONCE_BYTES = 8
KEY_HINT_BYTES = 8  # of a peer's public key: its own, or for a joiner the one in its invite
MAX_NUMBER = 0xFFFF
MAX_DATAGRAM = 1200
MAX_ENTER = 400  # bytes, which bounds what an introduction repeats
MAX_LOCAL_ADDRESSES = 6
MAX_CONTACTS = 8

FIRST_BYTES = range(0x50, 0x60)


class RendezvousKind(enum.IntEnum):
    """Identifies a rendezvous datagram by its first byte."""

    ENTER = 0x50
    COOKIE = 0x51
    SEATED = 0x52
    REFUSED = 0x53
    ASK = 0x54
    INTRO = 0x55
    LEAVE = 0x56
    STRANGER = 0x57
    RELAYED = 0x58
    DIRECT = 0x59
    PROBE = 0x5A
    BEACON = 0x5B


class MemberRole(enum.IntEnum):
    """Says what kind of node a member is. Newcomers are sent to servers and peers."""

    SERVER = 0
    CLIENT = 1
    PEER = 2
    JOINER = 3  # a peer that the mesh has not admitted yet

    @property
    def in_mesh(self) -> bool:
        """Whether a member with this role belongs to a mesh, and not to a server's room."""
        return self in (MemberRole.PEER, MemberRole.JOINER)

    @property
    def answers(self) -> bool:
        """Whether newcomers may be sent to a member with this role."""
        return self in (MemberRole.SERVER, MemberRole.PEER)


class RefusalCode(enum.IntEnum):
    """Says why the rendezvous refused an ENTER."""

    VERSION = 0
    NO_ROOM = 1
    EXPIRED = 2
    WRONG_KIND = 3
    ROOM_FULL = 4
    TOO_MANY_ROOMS = 5
    TOO_OFTEN = 6


# These two keep their layout in every version, so that any two versions can tell each other apart.
ENTER_PREFIX = Struct("<B4sH16s")  # kind, magic, version, token
REFUSED = Struct("<B16sB")  # kind, token, refusal

# The prefix, cookie, role, code, number, key hint. Local addresses follow.
ENTER = Struct("<B4sH16s16sB6sH8s")
COOKIE = Struct("<B16s16s")  # kind, token, cookie
SEATED = Struct("<B16s6sH")  # kind, token, code, number; the numbers of its contacts follow
ASK = Struct("<B16sH")  # kind, token, number
INTRO = Struct("<B16sH11s")  # kind, token, number, key; the public, then local addresses follow
LEAVE = Struct("<B16s")  # kind, token
STRANGER = Struct("<B3s")  # kind, tag: "I do not know you at this address; enter again"
CARRIED = Struct("<BH3s")  # RELAYED or DIRECT, number, tag; the game's datagram follows
PROBE = Struct("<BH11sB8s8s")  # kind, the sender's number, key, step, challenge, echo
NUMBER = Struct("<H")

NO_CODE = bytes(6)
NO_NUMBER = 0
NO_HINT = bytes(KEY_HINT_BYTES)


def pack_addresses(addresses: Iterable[Address]) -> bytes:
    """Encode addresses as "host:port" text, separated by spaces."""
    return " ".join(map(format_address, addresses)).encode()


def unpack_addresses(data: bytes, most: int) -> list[Address]:
    """Decode up to `most` addresses, or raise ValueError if one is malformed."""
    return [parse_address(text) for text in data.decode().split()[:most]]
