"""The tunnel between two zones, and how each learns that the other has started again.

Each side has a *life*: its epoch, and a count that rises whenever it gives a session up. A session
belongs to one pair of lives. Every message names the pair, so whoever sees a later life on the
other side starts a new session, and nothing of an earlier one is ever read in it.
"""

from __future__ import annotations

import logging
import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Final

from replicast.cluster.bus import protocol
from replicast.cluster.bus.base import ClusterError
from replicast.cluster.persistence.config import agree
from replicast.link import Cause, Channels, Tunnel
from replicast.link.wire import ID_BYTES
from replicast.objects.negotiation import SharedSchema

if TYPE_CHECKING:
    from replicast.cluster.zone.zone import Zone

log = logging.getLogger(__name__)

UNKNOWN: Final = (0, 0)
HAIL_INTERVAL: Final = 0.2  # seconds
BUS_RTT: Final = 0.03  # acks wait for a tick
BACKLOG: Final = 256 << 20  # bytes


class ZoneTunnel(ABC):
    def __init__(self, zone: Zone, name: str) -> None:
        self.name = name
        self.tunnel: Tunnel | None = None
        self.fault: str | None = None  # why the two cannot talk, if they have found that out
        self._zone = zone
        self._subject = protocol.zone_subject(name)
        self._life = zone.epoch, next(zone._lives)
        self._theirs = UNKNOWN
        self._known = False  # whether they have shown that they know our life
        self._owes_word = False  # whether they, or we, still need the other's life
        self._hail_at = -math.inf
        self._head = b""
        self._cargo: protocol.Cargo = []

    @abstractmethod
    def _began(self, tunnel: Tunnel, agreement: SharedSchema) -> None: ...

    @abstractmethod
    def _ended(self, for_good: bool) -> None:
        """Unless `for_good`, the next session begins at once."""

    def hear(self, across: protocol.ZoneMessage, cargo: protocol.Cargo, now: float) -> None:
        if across.life < self._theirs:
            return
        if across.life > self._theirs and across.schema:
            self._meet(across)
        known = across.life == self._theirs and across.your_life == self._life
        if known != self._known:
            self._known, self._head = known, b""
        self._owes_word = not known or bool(across.schema)
        if known and self.tunnel is not None:
            for _, datagram in cargo:
                self.tunnel.take(datagram, now)

    def _meet(self, across: protocol.ZoneMessage) -> None:
        zone = self._zone
        if self.tunnel is not None:
            self.tunnel = None
            self._ended(for_good=False)
        self._theirs, self._hail_at, self._head = across.life, -math.inf, b""
        self._cargo.clear()
        try:
            agreement = agree(zone._manager.schema, across.schema, f"in the zone {self.name!r}")
        except ClusterError as error:
            self.fault = str(error)
            log.error("%r cannot work with %r: %s", zone.name, self.name, error)
            return
        limits, self.fault = zone._roster.limits, None
        self.tunnel = Tunnel(
            zone._network,
            Channels(backlog=BACKLOG, max_incoming=BACKLOG),
            bytes(ID_BYTES),
            lambda datagram: self._cargo.append((0, datagram)),
            timeout=limits.timeout + limits.grace,
            rtt=BUS_RTT,
        )
        self._began(self.tunnel, agreement)

    def run_timers(self, now: float) -> None:
        if self.tunnel is not None:
            self.tunnel.handle_time(now, True)
            if ending := self.tunnel.ending:
                level = logging.INFO if ending.reason is Cause.TIMED_OUT else logging.ERROR
                log.log(level, "%r has lost %r: %s", self._zone.name, self.name, ending.detail)
                self.give_up()

    def give_up(self) -> None:
        self._life, self._theirs = (self._life[0], next(self._zone._lives)), UNKNOWN
        self.tunnel, self._known, self._head = None, False, b""
        self._cargo.clear()
        self._ended(for_good=True)

    def flush(self, now: float, wanted: bool) -> None:
        """A trunk that is not `wanted` only answers."""
        hailing = now >= self._hail_at and (self._owes_word or (wanted and not self._known))
        if not self._cargo and not hailing:
            return
        if not self._head:
            schema = b"" if self._known else self._zone._people.negotiator.ours
            self._head = protocol.encode(
                protocol.ZoneMessage(self._zone.name, self._life, self._theirs, schema)
            )
        self._hail_at, self._owes_word = now + HAIL_INTERVAL, False
        self._zone._post(self._subject, self._head, self._cargo)
        self._cargo.clear()
