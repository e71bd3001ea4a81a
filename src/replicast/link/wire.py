"""The datagrams of the handshake, and the sizes that all datagrams keep to.

    client                                                   server
    KNOCK    magic, version, client id, no cookie, e    ->
                                                        <-   COOKIE   (stateless)
    KNOCK    the same, with the cookie                  ->
                                                        <-   OFFER    server id, e, ee, s, es
    HELLO    cookie, s, se, a sealed part of the hello  ->
                                                        <-   VERDICT  a sealed part of the answer

Every datagram but a knock has the id that its receiver chose in bytes 1 to 3. The first byte is
never below 0x40, so STUN can share the socket. From 0x80 up it marks a connection's packet.
"""

import enum
from struct import Struct

MAGIC = b"rcst"
PROTOCOL_VERSION = 2

RELAY_HEADROOM = 16
MAX_DATAGRAM = 1200 - RELAY_HEADROOM
MIN_DATAGRAM = 512
"""What a path must carry. With the relays' and IPv6's headers, it fits an MTU of 576."""
DATAGRAM_SIZES = (MIN_DATAGRAM, 736, 936, 1136, MAX_DATAGRAM)
"""The sizes that a connection chooses from. They fit MTUs of 576, 800, 1,000, 1,200 and 1,248."""
PACKET_OVERHEAD = 22  # a header and a tag
MAX_STATE = MAX_DATAGRAM - 28
"""The largest state: what is left beside a header, a tag and a short ack."""
CARRIED_SIZES = tuple(size - PACKET_OVERHEAD for size in DATAGRAM_SIZES)
"""A tunnel's datagram is a whole body. Having no tag, it still holds any state."""
MAX_HELLO = 32 * 1024
"""The largest payload of a hello or a welcome."""

ID_BYTES = 3
ID = slice(1, 1 + ID_BYTES)
KEY_BYTES = 32
COOKIE_BYTES = 16
ECHO_BYTES = 8  # of a knock's key, repeated in unsealed replies so that they cannot be guessed
SEALED = 0x80


class HandshakeKind(enum.IntEnum):
    """Identifies a handshake datagram by its first byte."""

    KNOCK = 0x40
    COOKIE = 0x41
    OFFER = 0x42
    HELLO = 0x43
    VERDICT = 0x44
    MISMATCH = 0x45


# These two keep their layout in every version, so that any two versions can tell each other apart.
KNOCK_PREFIX = Struct("<B4sH3s8s")  # kind, magic, version, client id, echo
MISMATCH = Struct("<B3s8sH")  # kind, client id, echo, the server's version

KNOCK = Struct("<B4sH3s32s16s")  # kind, magic, version, client id, Noise message 1, cookie
COOKIE = Struct("<B3s8s16s")  # kind, client id, echo, cookie
OFFER = Struct("<B3s99s")  # kind, client id, Noise message 2 with the server id as its payload
HELLO = Struct("<B3s16s64s")  # kind, server id, cookie, Noise message 3; a sealed part follows
VERDICT = Struct("<B3s")  # kind, client id; a sealed part follows

TOO_LARGE = Struct("<B3sH")  # 0, a tunnel's id, a size. From a carrier to its own end of the tunnel

# A verdict's first byte.
WELCOMED = b"\x01"
REFUSED = b"\x00"
