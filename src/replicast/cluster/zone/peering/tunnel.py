"""The tunnel between two zones, and how each learns that the other has started again.

Each side has an *incarnation*: its epoch, and a count that rises whenever it gives a session up. A
session belongs to one pair of incarnations. Every message names the pair. A zone that sees a later
incarnation on the other side starts a new session, so nothing from an earlier one is read in it.
"""

from __future__ import annotations

import logging
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import Final, NamedTuple

from replicast.cluster.bus import protocol
from replicast.cluster.bus.base import ClusterError
from replicast.cluster.persistence.config import agree
from replicast.cluster.zone.services import ZoneBus
from replicast.link import Cause, Channels, Tunnel
from replicast.link.wire import ID_BYTES
from replicast.objects.schema import Schema
from replicast.objects.schema_comparison import Counterpart, SharedSchema
from replicast.system import NetworkBackend

log = logging.getLogger(__name__)

UNKNOWN: Final = (0, 0)
GREETING_INTERVAL: Final = 0.2  # seconds
BUS_RTT: Final = 0.03  # acks wait for a tick
BACKLOG: Final = 256 << 20  # bytes


class LocalEnd(NamedTuple):
    """What all of one zone's tunnels to other zones have in common."""

    bus: ZoneBus
    network: NetworkBackend
    schema: Schema
    packed_schema: bytes
    timeout: float  # seconds of silence that end a session
    incarnations: Iterator[tuple[int, int]]


class ZoneTunnel(ABC):
    """Keeps a tunnel to the zone called `name` open over the bus. A subclass runs the session."""

    def __init__(self, name: str, local: LocalEnd) -> None:
        self.name = name
        self.tunnel: Tunnel | None = None
        self.fault: str | None = None  # why the two cannot talk, if they have found that out
        self._local = local
        self._subject = protocol.zone_subject(name)
        self._ours = next(local.incarnations)
        self._theirs = UNKNOWN
        self._known = False  # whether they have shown that they know our incarnation
        self._owes_greeting = False  # whether either side still needs the other's incarnation
        self._greet_at = -math.inf
        self._head = b""  # the encoded ZoneMessage, until it changes
        self._datagrams: protocol.Datagrams = []
        self._held: deque[protocol.Datagrams] = deque()  # what has followed each `hold`

    @abstractmethod
    def _began(self, tunnel: Tunnel, agreement: SharedSchema) -> None:
        """Start a session over a new tunnel."""

    @abstractmethod
    def _ended(self, for_good: bool) -> None:
        """Clean up after a session. Unless `for_good`, the next session begins at once."""

    def hear(
        self, message: protocol.ZoneMessage, datagrams: protocol.Datagrams, now: float
    ) -> None:
        """Take a bus message from the other zone. Datagrams of other sessions are dropped."""
        if message.incarnation < self._theirs:
            return
        if message.incarnation > self._theirs and message.schema:
            self._restart(message)
        known = message.incarnation == self._theirs and message.your_incarnation == self._ours
        if known != self._known:
            self._known, self._head = known, b""
        self._owes_greeting = not known or bool(message.schema)
        if known and self.tunnel is not None:
            for _, datagram in datagrams:
                self.tunnel.take(datagram, now)

    def _restart(self, message: protocol.ZoneMessage) -> None:
        local = self._local
        if self.tunnel is not None:
            self.tunnel = None
            self._ended(for_good=False)
        self._theirs, self._greet_at, self._head = message.incarnation, -math.inf, b""
        self._discard()
        try:
            agreement = agree(
                local.schema, message.schema, f"in the zone {self.name!r}", Counterpart.ZONE
            )
        except ClusterError as error:
            self.fault = str(error)
            log.error("%r cannot work with %r: %s", local.bus.zone, self.name, error)
            return
        self.fault = None
        self.tunnel = Tunnel(
            local.network,
            Channels(backlog=BACKLOG, max_incoming=BACKLOG),
            bytes(ID_BYTES),
            self._carry,
            timeout=local.timeout,
            rtt=BUS_RTT,
        )
        self._began(self.tunnel, agreement)

    def _carry(self, datagram: bytes) -> None:
        (self._held[-1] if self._held else self._datagrams).append((0, datagram))

    def _discard(self) -> None:
        for datagrams in (self._datagrams, *self._held):
            datagrams.clear()

    def hold(self) -> None:
        """Keep back all that is sent from now on, in any session, until the matching `release`."""
        self._held.append([])

    def release(self) -> None:
        """End the oldest `hold`, so that what was sent before the next one is published."""
        self._datagrams += self._held.popleft()

    def run_timers(self, now: float) -> None:
        """Run the tunnel's timers, and give the session up if the tunnel has ended."""
        if self.tunnel is not None:
            self.tunnel.handle_time(now, True)
            if ending := self.tunnel.ending:
                level = logging.INFO if ending.reason is Cause.TIMED_OUT else logging.ERROR
                log.log(level, "%r has lost %r: %s", self._local.bus.zone, self.name, ending.detail)
                self.reset()

    def reset(self) -> None:
        """Give the session up and take a new incarnation, so that the other zone starts afresh."""
        self._ours, self._theirs = next(self._local.incarnations), UNKNOWN
        self.tunnel, self._known, self._head = None, False, b""
        self._discard()
        self._ended(for_good=True)

    def flush(self, now: float, wanted: bool) -> None:
        """Publish the waiting datagrams, or a greeting. It greets first only if `wanted`."""
        greeting = now >= self._greet_at and (self._owes_greeting or (wanted and not self._known))
        if not self._datagrams and not greeting:
            return
        if not self._head:
            schema = b"" if self._known else self._local.packed_schema
            self._head = protocol.encode(
                protocol.ZoneMessage(self._local.bus.zone, self._ours, self._theirs, schema)
            )
        self._greet_at, self._owes_greeting = now + GREETING_INTERVAL, False
        self._local.bus.post(self._subject, self._head, self._datagrams)
        self._datagrams.clear()
