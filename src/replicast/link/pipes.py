"""The `Link` interface, and an in-process link for a listen server's own player."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

from replicast.kernel.channels.frames import ProtocolError
from replicast.link.channels import Channels
from replicast.link.disconnect import Cause, CloseReason
from replicast.link.frames import STATE, Inbox
from replicast.link.wire import MAX_STATE
from replicast.system import Address

UNLIMITED = 1 << 30
MAX_UNREAD = 4 << 20  # bytes in the other inbox; more waits in the channels, up to their limit
ENTRY_COST = 100


class Link(Protocol):
    """A link carries channels and states to one peer. `Connection` and `Pipe` implement it."""

    channels: Channels
    address: Address
    bytes_sent: int
    bytes_received: int
    ending: CloseReason | None
    last_heard: float
    owner: Any
    inbox: Inbox
    outcomes: list[int]
    quota: float

    @property
    def rtt(self) -> float:
        """The smoothed round-trip time, in seconds."""

    @property
    def loss(self) -> float:
        """The fraction of recent packets that were lost."""

    @property
    def max_state(self) -> int:
        """The size in bytes of the largest state that can be sent."""

    def allowance(self, now: float) -> int:
        """Return how many bytes can be sent now."""

    def send(self, now: float, states: Sequence[bytes] = ()) -> None:
        """Send the waiting messages, and each of `states` once."""

    def close(self, now: float, reason: Cause = ..., detail: str = ...) -> None:
        """End the link now. Waiting messages may be lost."""

    def finish(self, now: float, reason: Cause = ..., detail: str = ...) -> None:
        """End the link once its reliable messages have been delivered."""


class Pipe:
    """One end of a `pipe`. What it sends is in the other end's inbox when `send` returns."""

    rtt = 0.0
    loss = 0.0
    max_state = MAX_STATE

    def __init__(self, channels: Channels) -> None:
        self.channels = channels
        self.address: Address = ("local", 0)
        self.quota = math.inf  # unused, but part of `Link`
        self.bytes_sent = 0
        self.bytes_received = 0
        self.ending: CloseReason | None = None
        self.last_heard = 0.0
        self.owner: Any = None
        self.inbox: Inbox = []
        self.outcomes: list[int] = []
        self.peer = self
        self._states_sent = 0
        self._unread = 0

    def allowance(self, now: float) -> int:
        """Return a huge byte count, or 0 if the pipe has ended or the other inbox is full."""
        return UNLIMITED if self.ending is None and self._has_space() else 0

    def _has_space(self) -> bool:
        if not self.peer.inbox:
            self._unread = 0
        return self._unread < MAX_UNREAD

    def send(self, now: float, states: Sequence[bytes] = ()) -> None:
        """Move waiting messages and `states` to the other inbox. If it is full, states are lost."""
        if self.ending is not None:
            return
        if self.channels.overflowed:
            self._end(Cause.OVERFLOW, "")
            return
        if not self._has_space():
            self.outcomes += (~(self._states_sent + index) for index in range(len(states)))
            self._states_sent += len(states)
            return
        other = self.peer
        before = len(other.inbox)
        if self.channels.busy:
            try:
                self.channels.deliver_locally(other.channels, other.inbox)
            except ProtocolError as violation:
                other._end(Cause.PROTOCOL, f"the protocol was broken: {violation}")
                return
        for state in states:
            other.inbox.append((STATE, state))
            self.outcomes.append(self._states_sent)
            self._states_sent += 1
        size = sum(len(data) for _, data in other.inbox[before:])
        self._unread += size + ENTRY_COST * (len(other.inbox) - before)
        self.bytes_sent += size
        other.bytes_received += size
        other.last_heard = now

    def close(self, now: float, reason: Cause = Cause.CLOSED, detail: str = "") -> None:
        """Deliver the waiting messages, and end both ends of the pipe."""
        self._unread = 0  # the last messages still go
        self.send(now)
        if self.ending is None:
            self._end(reason, detail)

    def finish(self, now: float, reason: Cause = Cause.CLOSED, detail: str = "") -> None:
        """Close the pipe at once, because it has no acknowledgements to wait for."""
        self.close(now, reason, detail)  # there are no acks to wait for

    def _end(self, reason: Cause, detail: str) -> None:
        self.ending = CloseReason(reason, detail, remote=False)
        self.peer.ending = CloseReason(reason, detail, remote=True)


def pipe(a: Channels, b: Channels) -> tuple[Pipe, Pipe]:
    """Join two channels in one process, without loss or delay."""
    one, other = Pipe(a), Pipe(b)
    one.peer, other.peer = other, one
    return one, other
