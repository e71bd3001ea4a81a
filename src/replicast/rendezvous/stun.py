"""Answers to STUN binding requests (RFC 8489), which tell a client its public address.

The shortest request has 20 bytes and the shortest answer 32, so a plain STUN server amplifies
towards whoever a forged request names. This one counts bytes instead, and answers once an address
has sent as much as the answer takes: at once for a request that is padded to that, and otherwise on
a retransmission. A loopback address cannot be forged, and need not wait.
"""

import zlib
from collections.abc import Iterator
from struct import Struct

from replicast.rendezvous.limits import remember
from replicast.system import Address
from replicast.transport.addresses import numeric

FIRST_BYTES = range(0x40)
MAGIC_COOKIE = bytes.fromhex("2112a442")
MAX_ACCOUNTS = 16_384  # senders whose bytes are counted; the least recent is forgotten
HEADER = Struct("!HH16s")  # its type, the length of the rest, and the cookie and transaction id
ATTRIBUTE = Struct("!HH")  # its type, and the length of its value
BINDING_REQUEST, BINDING_SUCCESS, BINDING_ERROR = 0x0001, 0x0101, 0x0111
CHANGE_REQUEST, ERROR_CODE, UNKNOWN_ATTRIBUTES, XOR_MAPPED_ADDRESS = 0x0003, 0x0009, 0x000A, 0x0020
FIRST_OPTIONAL, FINGERPRINT = 0x8000, 0x8028
INTEGRITY = (0x0008, 0x001C)  # what follows either is ignored
# These ask for nothing: RFC 8489's others, ICE's PRIORITY and USE-CANDIDATE, and PADDING.
KNOWN = frozenset([0x01, 0x06, 0x09, 0x0A, 0x14, 0x15, 0x1D, 0x1E, 0x20, 0x24, 0x25, 0x26])
ERROR_420 = bytes([0, 0, 4, 20]) + b"Unknown Attribute"
FAMILIES = {4: 1, 6: 2}  # by IP version


class StunResponder:
    """Answers STUN binding requests, and never sends an address more than it received."""

    def __init__(self) -> None:
        self._received: dict[Address, int] = {}

    def answer(self, datagram: bytes, source: Address) -> bytes | None:
        """Return the answer, or None if the sender has not yet sent as many bytes as that takes.

        Raises ValueError if the datagram is not a binding request.
        """
        ip = numeric(source[0])
        if ip is None or len(datagram) < HEADER.size or datagram[4:8] != MAGIC_COOKIE:
            raise ValueError("not a STUN message from an IP address")
        kind, length, transaction = HEADER.unpack_from(datagram)
        if (kind, length) != (BINDING_REQUEST, len(datagram) - HEADER.size):
            raise ValueError("not a whole binding request")
        if unknown := dict.fromkeys(_not_understood(datagram)):
            listed = b"".join(each.to_bytes(2) for each in unknown)
            kind = BINDING_ERROR
            body = _attribute(ERROR_CODE, ERROR_420) + _attribute(UNKNOWN_ATTRIBUTES, listed)
        else:
            masked = _xor(source[1].to_bytes(2), transaction) + _xor(ip.packed, transaction)
            kind = BINDING_SUCCESS
            body = _attribute(XOR_MAPPED_ADDRESS, FAMILIES[ip.version].to_bytes(2) + masked)
        answer = HEADER.pack(kind, len(body), transaction) + body
        received = self._received.pop(source, 0) + len(datagram)
        if received >= len(answer) or ip.is_loopback:
            return answer
        remember(self._received, source, received, MAX_ACCOUNTS)
        return None


def _attribute(kind: int, value: bytes) -> bytes:
    return ATTRIBUTE.pack(kind, len(value)) + value + bytes(-len(value) % 4)


def _xor(value: bytes, mask: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(value, mask, strict=False))


def _not_understood(request: bytes) -> Iterator[int]:
    """Yield the request's unsupported mandatory attributes. Raise ValueError if it is damaged.

    A request for an answer from another address is among them, because an answer from this address
    would wrongly tell the client that its router is open.
    """
    at, signed = HEADER.size, False
    while at < len(request):
        start = at + ATTRIBUTE.size
        kind, length = ATTRIBUTE.unpack(request[at:start].ljust(ATTRIBUTE.size))
        if (end := start + length + -length % 4) > len(request):
            raise ValueError("an attribute runs past the end")
        if kind == FINGERPRINT and request[start:] != _fingerprint(request[:at]):
            raise ValueError("the fingerprint does not match, or is not last")
        signed = signed or kind in INTEGRITY
        idle = kind == CHANGE_REQUEST and not any(request[start:end])
        if kind < FIRST_OPTIONAL and kind not in KNOWN and not signed and not idle:
            yield kind
        at = end


def _fingerprint(message: bytes) -> bytes:
    return _xor(zlib.crc32(message).to_bytes(4), b"STUN")
