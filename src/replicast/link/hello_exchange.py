"""Exchanges the handshake's hello and verdict, encrypted and cut into parts that fit any path.

    counter (4) | sealed: parts held (11, a bitmap) | index (1) | count (1) | data

Each part says which of the other side's parts have come, so only missing ones are sent again.
A part with a count of 0 says nothing else.
"""

from struct import Struct

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from replicast.link.wire import MAX_HELLO

PART_BYTES = 392  # with a hello's header, this fits `MIN_DATAGRAM`
MAX_PARTS = 88
HELD_BYTES = MAX_PARTS // 8
COUNTER_BYTES = 4
PART = Struct(f"<{HELD_BYTES}sBB")
# The connection uses the same keys, with packet numbers for nonces. These have the top bit set.
NONCE = Struct("<4xI3xB")
GREETING_NONCE = 0x80


def check_hello_size(payload: bytes) -> None:
    """Raise ValueError if a hello or a welcome is larger than `MAX_HELLO`."""
    if len(payload) > MAX_HELLO:
        raise ValueError(
            f"a hello or welcome holds at most {MAX_HELLO:,} bytes, not {len(payload):,}"
        )


class HelloExchange:
    """Sends this side's handshake payload in parts, and reassembles the other side's."""

    def __init__(self, keys: tuple[bytes, bytes]) -> None:
        self._sending, self._receiving = map(ChaCha20Poly1305, keys)
        self._counter = 0
        self._newest = -1
        self._ours: list[bytes] = []
        self._ours_held = 0
        self._theirs: dict[int, bytes] = {}
        self._theirs_held = 0
        self._their_count = 0
        self.is_newest = False  # whether the last part read was later than all before it

    def set_payload(self, payload: bytes) -> None:
        """Set the payload that `write` will send to the other side."""
        starts = range(0, len(payload) or 1, PART_BYTES)
        self._ours = [payload[start : start + PART_BYTES] for start in starts]

    def take(self) -> bytes | None:
        """Return the other side's payload once, when all of it has arrived, and otherwise None."""
        if not self._theirs or len(self._theirs) < self._their_count:
            return None
        parts, self._theirs = self._theirs, {}
        return b"".join(parts[index] for index in range(self._their_count))

    def write(self, header: bytes) -> list[bytes]:
        """Return a datagram for each unacknowledged part, or one that only acknowledges."""
        held = self._theirs_held.to_bytes(HELD_BYTES, "little")
        bodies = [
            PART.pack(held, index, len(self._ours)) + data
            for index, data in enumerate(self._ours)
            if not self._ours_held >> index & 1
        ]
        return [self._seal(header, body) for body in bodies or [PART.pack(held, 0, 0)]]

    def read(self, datagram: bytes, header_size: int) -> bool:
        """Take in a part. Returns False if it is forged, malformed or brings nothing new."""
        start = header_size + COUNTER_BYTES
        counter = int.from_bytes(datagram[header_size:start], "little")
        nonce = NONCE.pack(counter, GREETING_NONCE)
        try:
            body = self._receiving.decrypt(nonce, datagram[start:], datagram[:header_size])
        except InvalidTag:
            return False
        if not PART.size <= len(body) <= PART.size + PART_BYTES:
            return False
        held, index, count = PART.unpack_from(body)
        self.is_newest = counter > self._newest
        is_new_part = count and not self._theirs_held >> index & 1
        if not self.is_newest and not is_new_part:
            return False
        if is_new_part:
            if not index < count <= MAX_PARTS or self._their_count not in (0, count):
                return False
            self._their_count = count
            self._theirs_held |= 1 << index
            self._theirs[index] = body[PART.size :]
        self._ours_held |= int.from_bytes(held, "little")
        self._newest = max(self._newest, counter)
        return True

    def _seal(self, header: bytes, body: bytes) -> bytes:
        self._counter += 1
        sealed = self._sending.encrypt(NONCE.pack(self._counter, GREETING_NONCE), body, header)
        return header + self._counter.to_bytes(COUNTER_BYTES, "little") + sealed
