"""Answers to STUN binding requests (RFC 8489), which tell a client its public address.

The shortest request has 20 bytes and the shortest answer 32, so a plain STUN server amplifies
towards whoever a forged request names. This one counts bytes instead, and answers once an address
has sent as much as the answer takes: at once for a request that is padded to that, and otherwise on
a retransmission. A loopback address cannot be forged, and need not wait.
"""

from collections.abc import Iterator
from struct import Struct

from replicast.rendezvous.limits import remember
from replicast.system import Address
from replicast.transport.addresses import numeric

FIRST_BYTES = range(0x40)
MAGIC_COOKIE = bytes.fromhex("2112a442")
MAX_ACCOUNTS = 16_384  # senders whose bytes are counted; the least recent is forgotten
HEADER_BYTES = 20
ATTRIBUTE = Struct("!HH")  # its type, and the length of its value
CHANGE_REQUEST, UNKNOWN_ATTRIBUTES, FIRST_OPTIONAL = 0x0003, 0x000A, 0x8000
INTEGRITY = (0x0008, 0x001C)  # what follows either is ignored
# These ask for nothing: RFC 8489's others, ICE's PRIORITY and USE-CANDIDATE, and PADDING.
KNOWN = frozenset([0x01, 0x06, 0x09, 0x0A, 0x14, 0x15, 0x1D, 0x1E, 0x20, 0x24, 0x25, 0x26])


class StunResponder:
    """Answers STUN binding requests, and never sends an address more than it received."""

    def __init__(self) -> None:
        from aioice import stun  # slow to import, and no game needs it

        self._codec = stun
        self._received: dict[Address, int] = {}

    def answer(self, datagram: bytes, source: Address) -> bytes | None:
        """Return the answer, or None if the sender has not yet sent as many bytes as that takes.

        Raises ValueError if the datagram is not a binding request.
        """
        stun, ip = self._codec, numeric(source[0])
        if ip is None or datagram[4:8] != MAGIC_COOKIE:
            raise ValueError("not a STUN message from an IP address")
        request = stun.parse_message(datagram)
        binding = stun.Method.BINDING
        if (request.message_method, request.message_class) != (binding, stun.Class.REQUEST):
            raise ValueError("not a binding request")
        if unknown := dict.fromkeys(_not_understood(datagram)):
            error = {"ERROR-CODE": (420, "Unknown Attribute")}
            answer = bytes(stun.Message(binding, stun.Class.ERROR, request.transaction_id, error))
            listed = b"".join(kind.to_bytes(2) for kind in unknown)  # which aioice cannot write
            answer += ATTRIBUTE.pack(UNKNOWN_ATTRIBUTES, len(listed)) + listed
            answer += bytes(-len(listed) % 4)
            answer = stun.set_body_length(answer, len(answer) - HEADER_BYTES)
        else:
            seen = {"XOR-MAPPED-ADDRESS": source}
            answer = bytes(stun.Message(binding, stun.Class.RESPONSE, request.transaction_id, seen))
        received = self._received.pop(source, 0) + len(datagram)
        if received >= len(answer) or ip.is_loopback:
            return answer
        remember(self._received, source, received, MAX_ACCOUNTS)
        return None


def _not_understood(request: bytes) -> Iterator[int]:
    """Yield the request's mandatory attributes that this server does not support.

    aioice skips them silently. A request for an answer from another address is among them, because
    an answer from this address would wrongly tell the client that its router is open.
    """
    at, signed = HEADER_BYTES, False
    while at < len(request):
        start = at + ATTRIBUTE.size
        kind, length = ATTRIBUTE.unpack(request[at:start].ljust(ATTRIBUTE.size))
        if (at := start + length + -length % 4) > len(request):
            raise ValueError("an attribute runs past the end")
        signed = signed or kind in INTEGRITY
        idle = kind == CHANGE_REQUEST and not any(request[start:at])
        if kind < FIRST_OPTIONAL and kind not in KNOWN and not signed and not idle:
            yield kind
