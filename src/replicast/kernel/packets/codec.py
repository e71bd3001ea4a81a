"""One connection's packets: numbering, sealing and opening them, and when to send the next.

    1 0 0 P C S F A | connection id (3) | number (2) | body, encrypted | tag (16)

    body:  ack, if A | size of the frames (2), if F and S | frames, if F | state, if S
           or, if C, a control message alone

The header is authenticated. The nonce is the whole packet number, which never wraps; the receiver
works out its high bits. A packet with frames or a state asks for an ack. Others are reported
whenever an ack is sent anyway, so they measure the path too.

An ack costs the one who reads it nearly as much as the packet cost to send. So while a path is
clear, only the first state of each `ACK_PERIOD` asks for one at once, and the rest are *patient*
(P). Periods are by the sender's clock, so all its viewers acknowledge the same ticks, and share
their baselines. A gap is still reported at once, and any loss or queue ends the patience.

A side that sends data steadily, as a player does with inputs, lets an ack wait for that data.

Without keys, as in a tunnel, the body is in the clear and there is no tag.
"""

from array import array
from collections.abc import Callable, Sequence
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from replicast.kernel.packets.acks import Ack, ReceiveWindow
from replicast.kernel.packets.loss_detection import SentPackets
from replicast.kernel.packets.mtu import PathMtu
from replicast.kernel.packets.pacing import Pacer

SEALED = 0x80
HAS_ACK = 0x01
HAS_FRAMES = 0x02
HAS_STATE = 0x04
IS_CONTROL = 0x08
IS_PATIENT = 0x10
PADDING = b"\x03"  # the first byte of a control message that is ignored

ID_BYTES = 3
HEADER_BYTES = 6
TAG_BYTES = 16
SPLIT_BYTES = 2
NONCE_BYTES = 12
MAX_ACK_BYTES = 176  # a whole window of bitmap blocks
USUAL_OVERHEAD = 26

ACK_INTERVAL = 0.015  # seconds between packets that hold only an ack
ACK_BATCH = 16  # unless this many packets are waiting for it
STEADY_GAP = 0.06  # seconds between packets of data, up to which they are a steady stream
STEADY_RUN = 4  # such gaps in a row, after which the next packet is expected
ACK_RIDE = 0.03  # seconds that an ack waits to go with that packet
ACK_RIDERS = 2  # unless more packets than this are waiting for it
ACK_PERIOD = 0.1  # seconds; also the longest that a patient packet's ack is held
KEEP_ALIVE = 0.19  # just under two updates of a game that runs at 10 Hz
KEEP_ALIVE_AFTER_STATE = 0.24  # so that none goes just before an idle game's next state
PROBE_INTERVAL = 0.25  # a silent peer is sent one packet of data this often
MAX_UNANSWERED = 30_000  # packets; beyond 32,768 the peer could not work out their numbers


def copy_of(memory: bytearray, count: int) -> bytes:
    """Return the start of a buffer, as `bits.first_bytes` does."""
    start: Any = memory
    data: bytes = start[:count]
    return data if type(data) is bytes else bytes(data)


class PacketCodec:
    """Numbers, encrypts and decrypts one connection's packets, and decides when one may be sent."""

    def __init__(
        self,
        now: float,
        keys: tuple[bytes, bytes] | None,
        remote_id: bytes,
        sizes: Sequence[int],
        rtt: float,
        settle: Callable[[Any, bool], None],
    ) -> None:
        self.encrypt: Any = None if keys is None else ChaCha20Poly1305(keys[0]).encrypt
        self.decrypt: Any = None if keys is None else ChaCha20Poly1305(keys[1]).decrypt
        self.tag_bytes = 0 if keys is None else TAG_BYTES
        self.mtu = PathMtu(sizes)
        self.max_body = self.body_limit()  # the peer's own limit may be as large at any time
        self.pacer = Pacer(now)
        self.flight = SentPackets(self.pacer, self.mtu, rtt, settle)
        self.arrivals = ReceiveWindow()
        self.ack = Ack()

        self.header = bytearray(b"\0" + remote_id + b"\0\0")
        self.nonce = bytearray(NONCE_BYTES)
        self.scratch = bytearray(MAX_ACK_BYTES + SPLIT_BYTES)

        self.unreported = 0  # packets that asked for an ack since we last sent one
        self.acked_at = now - ACK_INTERVAL
        self.ack_held_until = now
        self.steady_run = 0
        self.keep_alive_at = now
        self.data_sent_at = now
        self.period, self.period_opened_at = -1, now

        # What `open` found in the last packet.
        self.frames: bytes | None = None
        self.state: bytes | None = None
        self.control: bytes | None = None
        self.is_newest = False

    def body_limit(self) -> int:
        """Return the size in bytes of the largest packet body that the path now carries."""
        return self.mtu.size - HEADER_BYTES - self.tag_bytes

    # When to send

    def allowance(self, now: float, waiting: int) -> int:
        """Return how many bytes of state may be sent now, if `waiting` channel bytes are queued."""
        self.pacer.refill(now)
        budget = max(self.pacer.tokens - waiting, self.pacer.state_tokens, 0.0)
        body = self.body_limit()
        budget -= budget * USUAL_OVERHEAD / body
        whole_bytes = min(int(budget), self.flight.window.state_space())
        return min(whole_bytes, self.packets_allowed(now) * (body - USUAL_OVERHEAD))

    def may_send(self, now: float) -> bool:
        """Return whether the pacer and the congestion window allow a packet of channel data now."""
        self.pacer.refill(now)
        return (
            self.pacer.tokens > 0.0
            and self.flight.window.admits_frames()
            and self.packets_allowed(now) > 0
        )

    def packets_allowed(self, now: float) -> int:
        """Return how many data packets may be sent now. A silent peer gets only occasional ones."""
        if self.flight.is_stalled(now):
            return 1 if now - self.data_sent_at >= PROBE_INTERVAL else 0
        return max(0, self.flight.free_slots())

    def owes_packet(self, now: float) -> bool:
        """Return whether an ack or a keep-alive is due."""
        if self.unreported >= ACK_BATCH or now >= self.keep_alive_at:
            return True
        if not self.unreported or now - self.acked_at < ACK_INTERVAL:
            return False
        steady = self.steady_run >= STEADY_RUN and now - self.data_sent_at < STEADY_GAP
        return not (steady and self.unreported <= ACK_RIDERS and now < self.ack_held_until)

    def expire(self, now: float) -> bool:
        """Declare overdue packets lost, and return whether any ack or loss awaits the caller."""
        self.flight.find_overdue(now)
        settled, self.flight.settled = self.flight.settled, False
        return settled or len(self.flight.outcomes) > 0

    def is_exhausted(self) -> bool:
        """Return whether so many packets are unacknowledged that their numbers become ambiguous."""
        return self.flight.next_number - self.flight.newest_acked > MAX_UNANSWERED

    def release(self) -> None:
        """Free the keys and the windows, once no packet will be sealed or opened again."""
        self.encrypt = self.decrypt = None
        self.arrivals.reporters = self.ack.numbers = array("q")
        self.flight.release()

    # Sending

    def free_space(self, now: float) -> int:
        """Return how many bytes the next packet has for frames and a state together."""
        return self.body_limit() - self.arrivals.write(self.scratch, now) - SPLIT_BYTES

    def seal(
        self, now: float, frames: bytes | None, contents: object, state: bytes | None
    ) -> bytes:
        """Build, encrypt and return the next datagram, with an ack if one fits.

        `contents` identifies the frames, and is passed to `settle` when the packet arrives or is
        lost.
        """
        flags = 0
        body = b""
        state_size = split_size = 0
        if state is not None:
            flags |= HAS_STATE
            body = state
            state_size = len(state) + USUAL_OVERHEAD
        if frames is not None:
            flags |= HAS_FRAMES
            body = frames + body
            split_size = 0 if state is None else SPLIT_BYTES
        size = split_size + len(body) + USUAL_OVERHEAD if flags else 0
        patient = flags == HAS_STATE and self.may_wait(now)
        flags |= IS_PATIENT if patient else 0

        # An ack that does not fit stays owed, and then goes in a packet of its own.
        ack_size = self.arrivals.write(self.scratch, now)
        reports = ack_size > 0 and ack_size + split_size + len(body) <= self.body_limit()
        if reports:
            flags |= HAS_ACK
            # The loss of an ack for many packets would have them all sent again, so repeat it.
            self.unreported = 1 if self.unreported >= ACK_BATCH else 0
            self.acked_at = now
        split_at = ack_size if reports else 0
        if frames is not None:
            self.scratch[split_at] = len(frames) & 0xFF
            self.scratch[split_at + 1] = len(frames) >> 8
        body = copy_of(self.scratch, split_at + split_size) + body

        datagram = self.wrap(flags, body)
        has_frames, has_state = frames is not None, state is not None
        self.flight.record_sent(now, len(datagram), size, reports, has_frames, has_state, contents)
        if patient:
            self.flight.allow_ack_delay(ACK_PERIOD)
        # A keep-alive also follows packets that are too full for an ack, or may be too large.
        if (reports or not ack_size) and not (size and self.flight.is_unanswered(now)):
            self.keep_alive_at = now + (KEEP_ALIVE_AFTER_STATE if has_state else KEEP_ALIVE)
        if size:
            self.pacer.refill(now)
            self.pacer.spend(size, state_size)
            if now > self.data_sent_at:
                steady = now - self.data_sent_at <= STEADY_GAP
                self.steady_run = self.steady_run + 1 if steady else 0
            self.data_sent_at = now
        return datagram

    def may_wait(self, now: float) -> bool:
        """Return whether the peer may delay its ack of a state packet that is sent now."""
        period = int(now / ACK_PERIOD)
        if period != self.period:
            self.period, self.period_opened_at = period, now
        return now > self.period_opened_at and self.flight.is_clear()

    def seal_control(self, now: float, message: bytes) -> bytes:
        """Return a datagram that holds only a control message, and asks for no ack."""
        datagram = self.wrap(IS_CONTROL, message)
        self.flight.record_sent(now, len(datagram), 0, False, False, False, None)
        return datagram

    def seal_probe(self, now: float, size: int) -> bytes:
        """Return an MTU probe: a datagram of `size` bytes that holds only padding."""
        return self.seal_control(now, PADDING + bytes(size - HEADER_BYTES - self.tag_bytes - 1))

    def wrap(self, flags: int, body: bytes) -> bytes:
        """Put the next packet's header before `body`, and encrypt the body if there are keys."""
        number = self.flight.next_number
        self.header[0] = SEALED | flags
        self.header[1 + ID_BYTES] = number & 0xFF
        self.header[2 + ID_BYTES] = (number >> 8) & 0xFF
        header = copy_of(self.header, HEADER_BYTES)
        if self.tag_bytes:
            self.set_nonce(number)
            body = self.encrypt(self.nonce, body, header)
        return header + body

    def set_nonce(self, number: int) -> None:
        """Write a whole packet number into the nonce buffer."""
        for index in range(8):
            self.nonce[NONCE_BYTES - 8 + index] = (number >> (8 * index)) & 0xFF

    # Receiving

    def open(self, datagram: bytes, now: float) -> bool:
        """Decrypt a datagram, process its ack, and set `frames`, `state` and `control` from it.

        Return False, and change nothing, if it is forged or replayed. Raise ValueError if it is
        authentic but malformed.
        """
        if not 0 <= len(datagram) - HEADER_BYTES - self.tag_bytes <= self.max_body:
            return False
        number = self.arrivals.expand(datagram[1 + ID_BYTES] | datagram[2 + ID_BYTES] << 8)
        if not self.arrivals.is_fresh(number):
            return False
        body = datagram[HEADER_BYTES:]
        if self.tag_bytes:
            self.set_nonce(number)
            try:
                body = self.decrypt(self.nonce, body, datagram[:HEADER_BYTES])
            except InvalidTag:
                return False

        flags = datagram[0]
        start = 0
        if flags & HAS_ACK:
            start = self.ack.read(body, self.flight.next_number - 1)
            if start < 0:
                raise ValueError("an ack is malformed")
        self.unpack(flags, body, start)
        self.is_newest = number > self.arrivals.newest
        in_turn = number == self.arrivals.newest + 1
        self.arrivals.record(number, now, self.flight.next_number)
        if flags & IS_PATIENT and in_turn:
            self.keep_alive_at = min(self.keep_alive_at, now + ACK_PERIOD)
        elif flags & (HAS_FRAMES | HAS_STATE):
            if not self.unreported or not in_turn:
                self.ack_held_until = now + ACK_RIDE if in_turn else now
            self.unreported += 1
        if flags & HAS_ACK:
            self.flight.on_ack(self.ack, now)
            self.arrivals.confirm(self.flight.newest_reporter)
        return True

    def unpack(self, flags: int, body: bytes, start: int) -> None:
        """Split a decrypted body, from byte `start`, into `frames`, `state` and `control`."""
        self.frames = self.state = self.control = None
        if flags & IS_CONTROL:
            self.control = body[start:]
        elif flags & HAS_FRAMES and flags & HAS_STATE:
            if start + SPLIT_BYTES > len(body):
                raise ValueError("a packet ends before its frames begin")
            end = start + SPLIT_BYTES + (body[start] | body[start + 1] << 8)
            if end > len(body):
                raise ValueError("a packet ends before its frames do")
            self.frames = body[start + SPLIT_BYTES : end]
            self.state = body[end:]
        elif flags & HAS_FRAMES:
            self.frames = body[start:]
        elif flags & HAS_STATE:
            self.state = body[start:]
