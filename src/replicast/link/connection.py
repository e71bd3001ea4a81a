"""One encrypted connection, from the end of its handshake to its close."""

import logging
import math

from replicast.kernel.channels.frames import ProtocolError
from replicast.kernel.packets.codec import PADDING, PacketCodec
from replicast.kernel.packets.connection import ConnectionCore
from replicast.link.channels import Channels
from replicast.link.disconnect import (
    Cause,
    CloseReason,
    decode_ending,
    encode_ending,
)
from replicast.link.frames import STATE, Inbox
from replicast.link.socket_context import DatagramSink
from replicast.link.wire import CARRIED_SIZES, DATAGRAM_SIZES, ID, MAX_STATE, SEALED, TOO_LARGE
from replicast.system import Address, format_address

log = logging.getLogger(__name__)

# A control message's first byte. From `SEALED` up, it is a tunnel's datagram.
CLOSE = b"\x00"  # then the count of ORDERED messages sent, the reason and the detail
CHALLENGE = b"\x01"  # then a secret
RESPONSE = b"\x02"  # then the same secret

COUNT_BYTES = 8
CHALLENGE_BYTES = 8
CONTROL_INTERVAL = 0.05  # seconds between challenges, and between repeats of a close
CLOSE_COPIES = 5
CLOSE_FLUSH = 64  # packets of waiting messages that a close still sends
CLOSE_PATIENCE = 0.1  # seconds that a close waits for messages that it overtook
FINISH_PATIENCE = 5.0  # seconds that `finish` waits for acks
FINISH_SILENCE = 2.0  # seconds of silence after which it waits no longer
LINGER = 3.0  # seconds that a closed connection still tells a peer who missed the close
SHORT_CLOSE = 400  # bytes, which fit the narrowest path
SHORTEN_AFTER = 1.0  # seconds after which a repeated close is cut to that, in case it is too large
STALL_SECONDS = 30  # for which a peer that is heard may acknowledge no reliable data
MAX_INITIAL_RTT = 1.0


class Connection(ConnectionCore):
    """Carries a player's channels and states to one peer. An `Endpoint` or `Dial` makes it."""

    channels: Channels
    address: Address
    ending: CloseReason | None
    _port: DatagramSink["Connection"]

    def __init__(
        self,
        port: DatagramSink["Connection"],
        now: float,
        address: Address,
        channels: Channels,
        *,
        keys: tuple[bytes, bytes] | None,
        local_id: bytes,
        remote_id: bytes,
        rtt: float,
    ) -> None:
        rtt, sizes = min(rtt, MAX_INITIAL_RTT), DATAGRAM_SIZES if keys else CARRIED_SIZES
        packets = PacketCodec(now, keys, remote_id, sizes, rtt, channels.settle)
        if keys:  # a tunnel learns the path's MTU from its carrier
            packets.mtu.verify(now)
        super().__init__(port, now, address, channels, packets, MAX_STATE)
        self.inbox = channels.attach(self._evict)
        self.carried: list[bytes] | None = None
        """The datagrams of tunnels, to be drained. While it is None, they are dropped."""

        self._id = local_id
        self._candidate: tuple[Address, bytes] | None = None  # a new address and its challenge
        self._control_at = -math.inf
        self._finishing: tuple[Cause, str] | None = None
        self._close_message: bytes | None = None  # kept so that it can be repeated
        # The peer's close, its count of ORDERED messages, and how long to wait for them.
        self._remote_close: tuple[CloseReason, int, float] | None = None
        self._deadline = math.inf  # when finishing, or lingering, is over
        self._lingering = True  # whether, once it has ended, it still answers
        self._acknowledged = channels.acknowledged
        self._stalled_checks = 0

        port.connections[local_id] = self
        if self.inbox:
            port.news[self] = None

    @property
    def rtt(self) -> float:
        """The smoothed round trip in seconds, less the time that the peer held its acks."""
        return self._packets.flight.rtt

    @property
    def loss(self) -> float:
        """The share of our last 200 or so packets that did not arrive."""
        return self._packets.flight.loss()

    @property
    def rate(self) -> float:
        """The congestion limit, in bytes a second."""
        return self._packets.pacer.rate

    @property
    def datagram_size(self) -> int:
        """The largest datagram that is sent at present, in bytes."""
        return self._packets.mtu.size

    def carry(self, now: float, datagram: bytes) -> None:
        """Send a tunnel's datagram, once. Acks and pacing are the tunnel's own.

        Each change of zone makes a new tunnel. If the path is known to be too narrow for the
        datagram, the tunnel is told through `carried`, so that it need not find that out again.
        """
        if self.ending is None:
            self._send_control(now, datagram)
            limit = self._packets.body_limit()
            if len(datagram) > limit and self.carried is not None:
                self.carried.append(TOO_LARGE.pack(0, datagram[ID], limit))
                self._port.news[self] = None

    # Ending

    def close(self, now: float, reason: Cause = Cause.CLOSED, detail: str = "") -> None:
        """End the connection now. Waiting messages are sent once, and may be lost."""
        if self.ending is not None:
            return
        self._flush_channels(now, CLOSE_FLUSH)
        self._abort(now, reason, detail)

    def finish(self, now: float, reason: Cause = Cause.CLOSED, detail: str = "") -> None:
        """Close once the reliable messages are acknowledged. The endpoint sends from here on."""
        if self.ending is None and self._finishing is None:
            self._finishing, self.quota = (reason, detail), math.inf
            self._winding_up, self._deadline = True, now + FINISH_PATIENCE
            self._keep_finishing(now, reason, detail)

    def _keep_finishing(self, now: float, reason: Cause, detail: str) -> None:
        silence = now - max(self.last_heard, self._deadline - FINISH_PATIENCE)
        if self.channels.queued and now < self._deadline and silence < FINISH_SILENCE:
            self.send(now)
        else:
            self.close(now, reason, detail)

    def _abort(self, now: float, reason: Cause, detail: str) -> None:
        """End the connection, sending only the close message, which acknowledges nothing."""
        count = self.channels.ordered_sent.to_bytes(COUNT_BYTES, "little")
        message = CLOSE + count + encode_ending(reason, detail)
        self._close_message = message[: self._packets.body_limit()]
        for _ in range(CLOSE_COPIES):
            self._send_control(now, self._close_message)
        self._end(now, CloseReason(reason, detail, remote=False))

    def _end(self, now: float, ending: CloseReason) -> None:
        log.debug("connection to %s ended: %s", format_address(self.address), ending.detail)
        self.ending = ending
        self._deadline = now + LINGER
        self._packets.flight.abandon()  # hands what was in flight back to the channels
        self._port.news[self] = None

    def _evict(self) -> Inbox:
        """End silently because a newer connection has the channels. Return the unread messages."""
        if self.ending is None:
            detail = "a newer connection took this one's place"
            self._end(self.last_heard, CloseReason(Cause.CLOSED, detail, remote=False))
            del self._port.news[self]
        unread = [entry for entry in self.inbox if entry[0] != STATE]
        self.inbox = []
        return unread

    # The hooks that `ConnectionCore` calls

    def _check_progress(self, now: float, heard: bool) -> None:
        """End a connection that is alive but delivers nothing. This is called once a second.

        Only seconds in which the peer was `heard` count, so neither side's pause does. The reasons
        are short, because they must cross a path that loses large packets.
        """
        channels, mtu = self.channels, self._packets.mtu
        if not channels.queued or channels.acknowledged != self._acknowledged:
            self._acknowledged, self._stalled_checks = channels.acknowledged, 0
        elif heard:
            self._stalled_checks += 1
        # A peer that hears nothing from us ends the connection itself, in a way that can resume.
        timeout = self._port.timeout
        patience = STALL_SECONDS + (timeout if timeout < math.inf else 0)
        if mtu.impassable:
            detail = f"the path's MTU is too small: packets of {mtu.impassable} bytes are lost"
            self._abort(now, Cause.STALLED, detail)
        elif self._stalled_checks >= patience:
            self._abort(now, Cause.STALLED, f"no message got through for {patience:g} s")

    def _handle_overflow(self, now: float) -> None:
        backlog = f"{self.channels.backlog:,} bytes"
        detail = f"more than {backlog} of reliable messages were waiting to be delivered"
        self._abort(now, Cause.OVERFLOW, detail)

    def _handle_violation(self, violation: ValueError, now: float) -> None:
        self._abort(now, Cause.PROTOCOL, f"the protocol was broken: {violation}")

    def _handle_decline(self, now: float, silent: bool) -> bool:
        """Run the timers of a failing, closing or closed connection.

        Returns False once the endpoint can forget the connection.
        """
        if self.ending is not None:
            if self._lingering and now >= self._deadline:
                self._lingering = False
                self._packets.release()  # free the buffers, as a game may keep a departed player
            return self._lingering
        if self._remote_close is not None:
            ending, count, deadline = self._remote_close
            # A tunnel's last datagrams, its own close among them, are not in the count.
            uncounted = self.carried is not None and ending.reason is Cause.CLOSED
            if (self.channels.ordered_received >= count and not uncounted) or now >= deadline:
                self._end(now, ending)
            return True
        if silent and self._finishing is not None:  # or the peer would try to come back
            self.close(now, *self._finishing)
        elif self._packets.is_exhausted():
            self._abort(now, Cause.TIMED_OUT, "packets have long gone unacknowledged")
        elif silent:
            self._abort(now, Cause.TIMED_OUT, f"nothing was heard for {self._port.timeout:g} s")
        if self._finishing is not None:
            self._keep_finishing(now, *self._finishing)
        return True

    def _handle_control(self, message: bytes, now: float) -> None:
        if message and message[0] >= SEALED:
            if self.carried is not None:
                self.carried.append(message)
                self._port.news[self] = None
            return
        kind, content = message[:1], message[1:]
        if kind == CLOSE:
            count = int.from_bytes(content[:COUNT_BYTES], "little")
            ending = decode_ending(content[COUNT_BYTES:])
            self._remote_close = self._remote_close or (ending, count, now + CLOSE_PATIENCE)
            self._winding_up = True
        elif kind == CHALLENGE and len(content) == CHALLENGE_BYTES:
            self._send_control(now, RESPONSE + content)
        elif kind == PADDING:
            pass
        elif kind != RESPONSE:
            raise ProtocolError("a control message is malformed")
        elif self._candidate is not None and content == self._candidate[1]:
            self.address, self._candidate = self._candidate[0], None
            self._port.counters.address_changes += 1

    def _challenge(self, source: Address, now: float) -> None:
        """Validate a peer's new address, which could be forged, by sending a secret to it."""
        if now - self._control_at >= CONTROL_INTERVAL:
            self._control_at = now
            if self._candidate is None or self._candidate[0] != source:
                self._candidate = source, self._port.entropy(CHALLENGE_BYTES)
            self._send_control(now, CHALLENGE + self._candidate[1], source)

    def _handle_straggler(self, datagram: bytes, source: Address, now: float) -> bool:
        """Handle a packet that arrives after the end, by repeating our close if needed.

        Nothing is in flight any more, so the packet's acks have no effect.
        """
        try:
            if not self._lingering or not self._packets.open(datagram, now):
                return False
        except ValueError:
            return False
        unaware = self._packets.control is None and source == self.address
        if self._close_message and unaware and now - self._control_at >= CONTROL_INTERVAL:
            self._control_at = now
            if now >= self._deadline - LINGER + SHORTEN_AFTER:
                self._close_message = self._close_message[:SHORT_CLOSE]
            self._send_control(now, self._close_message)
        return True
