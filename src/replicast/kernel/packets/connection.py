"""What a connection does for every packet and in every tick. `link.Connection` adds the rest."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from replicast.kernel.channels.channels import ChannelsCore
from replicast.kernel.channels.send_stream import FrameWriter
from replicast.kernel.packets.codec import PacketCodec

STATE = 3  # as in `link.frames`
MIN_FRAME_BYTES = 200  # bytes of channel data that a packet may take, however little quota is left
STALL_CHECK = 1.0  # seconds between looks at whether reliable data is getting through


class ConnectionCore:
    """The compiled base class of `link.Connection`, which sends and receives its packets.

    `port` is an object of the link layer. The kernel cannot import its type.
    """

    def __init__(
        self,
        port: Any,
        now: float,
        address: Any,
        channels: ChannelsCore,
        packets: PacketCodec,
        max_state: int,
    ) -> None:
        self._packets = packets
        self.channels = channels
        self.address = address
        self.bytes_sent = 0
        self.bytes_received = 0
        self.ending: Any = None
        self.last_heard = now
        self.owner: Any = None  # free for the caller's use
        self.quota = math.inf  # channel data waits once `bytes_sent` reaches it; a budget sets it
        # The caller empties both lists. `inbox` has each message's channel (or STATE) and data, in
        # order of arrival. `outcomes` has `n` if our state `n` arrived, and `~n` if it was lost.
        self.inbox: list[tuple[int, bytes]] = []
        self.outcomes: list[int] = self._packets.flight.outcomes
        self._port = port
        self._max_state = max_state
        self._state_margin = packets.body_limit() - max_state
        self._winding_up = False  # whether either side has begun to close
        self._checked_at = now

    # Sending

    @property
    def max_state(self) -> int:
        """The size in bytes of the largest state that the path now carries."""
        return self._packets.body_limit() - self._state_margin

    def allowance(self, now: float) -> int:
        """Return how many bytes of state congestion control allows now."""
        if self.ending is not None:
            return 0
        return self._packets.allowance(now, self.channels.sendable() if self.channels.busy else 0)

    def send(self, now: float, states: Sequence[bytes] = ()) -> None:
        """Send the channel data that is due, then `states`, then an ack or keep-alive if owed."""
        if self.ending is not None:
            return
        packets, count, sent = self._packets, len(states), 0
        for index in range(count):
            size = len(states[index])
            if size > self._max_state:
                raise ValueError(f"a state holds at most {self._max_state} bytes, not {size}")
        if self.channels.busy:
            if self.channels.overflowed:
                self._handle_overflow(now)
                return
            sent += self._send_channels(now, states[0] if count else None)
        for index in range(sent, count):
            self._transmit(packets.seal(now, None, None, states[index]))
        probe = packets.mtu.take_probe(now, packets.flight.next_number)
        if probe:  # the small packet shows whether the path is up, and asks for an ack of both
            self._transmit(packets.seal_probe(now, probe))
            self._transmit(packets.seal(now, b"", None, None))
        if packets.owes_packet(now):
            self._transmit(packets.seal(now, None, None, None))

    def _send_channels(self, now: float, state: bytes | None) -> bool:
        """Send the channel data that is allowed, and return whether `state` went along with it."""
        packets, channels = self._packets, self.channels
        while channels.busy and packets.may_send(now):
            space, quota = packets.free_space(now), self.quota - self.bytes_sent
            if quota <= 0:
                break
            if quota < space:
                writer = FrameWriter(min(space, max(int(quota), MIN_FRAME_BYTES)))
            else:
                writer = FrameWriter(space)
            contents = channels.write_frames(now, writer)
            frames = writer.data
            if not frames:
                break
            shared = state is not None and len(frames) + len(state) <= space
            shared = shared and (not channels.busy or quota <= space)
            self._transmit(packets.seal(now, frames, contents or None, state if shared else None))
            if shared:
                return True
        channels.defer(now)
        return False

    def _transmit(self, datagram: bytes) -> None:
        self.bytes_sent += len(datagram)
        self._port.send(datagram, self.address)

    def _send_control(self, now: float, message: bytes, to: Any = None) -> None:
        datagram = self._packets.seal_control(now, message)
        self.bytes_sent += len(datagram)
        self._port.send(datagram, to or self.address)

    def _flush_channels(self, now: float, most: int) -> None:
        """Send up to `most` packets of channel data, ignoring the pacer, and at least an ack."""
        packets, channels = self._packets, self.channels
        for _ in range(most):
            frames, contents = channels.fill(now, packets.free_space(now))
            self._transmit(packets.seal(now, frames or None, contents or None, None))
            if not frames or not channels.busy:
                break

    # For the endpoint

    def handle_packet(self, datagram: bytes, source: Any, now: float) -> bool:
        """Process a datagram with our connection id. Return False if it is forged or invalid."""
        packets = self._packets
        if self.ending is not None:
            return self._handle_straggler(datagram, source, now)
        try:
            if not packets.open(datagram, now):
                return False
            self.last_heard = now
            self.bytes_received += len(datagram)
            if packets.frames is not None:
                self.channels.reassembly.read(packets.frames, self.inbox)
            if packets.state is not None:
                self.inbox.append((STATE, packets.state))
            elif packets.control is not None:
                self._handle_control(packets.control, now)
        except ValueError as violation:
            self._handle_violation(violation, now)
            return False
        if packets.is_newest and source != self.address:
            self._challenge(source, now)
        if self.inbox:
            self._port.news[self] = None
        return True

    def handle_time(self, now: float, drained: bool) -> bool:
        """Run the timers, and return False once the endpoint can forget this connection.

        A timeout counts only when the socket is `drained`, because this process may be the one that
        fell behind.
        """
        if self.ending is None and self._packets.expire(now):
            self._port.news[self] = None
        if now - self._checked_at >= STALL_CHECK and self.ending is None:
            self._check_progress(now, self.last_heard > self._checked_at)
            self._checked_at = now
        silent = drained and now > self.last_heard and now - self.last_heard > self._port.timeout
        if silent or self._winding_up or self.ending is not None or self._packets.is_exhausted():
            return self._handle_decline(now, silent)
        return True

    # For the subclass

    def _check_progress(self, now: float, heard: bool) -> None:
        raise NotImplementedError

    def _handle_overflow(self, now: float) -> None:
        raise NotImplementedError

    def _handle_control(self, message: bytes, now: float) -> None:
        raise NotImplementedError

    def _handle_violation(self, violation: ValueError, now: float) -> None:
        raise NotImplementedError

    def _handle_straggler(self, datagram: bytes, source: Any, now: float) -> bool:
        raise NotImplementedError

    def _handle_decline(self, now: float, silent: bool) -> bool:
        raise NotImplementedError

    def _challenge(self, source: Any, now: float) -> None:
        raise NotImplementedError
