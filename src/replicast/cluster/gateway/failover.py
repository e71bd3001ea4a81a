"""Tracks the other gateways, to which a gateway's players can go when it fails."""

from __future__ import annotations

import logging
import math
from typing import Final

from replicast.cluster.bus.protocol import GatewayHeartbeat
from replicast.system import Address, format_address

log = logging.getLogger(__name__)

INTERVAL: Final = 1.0  # seconds between a gateway's messages to the others
PATIENCE: Final = 60.0  # seconds that a silent one is still offered, since it may be restarting
MOST_OFFERED: Final = 8
EVERY_INTERFACE: Final = ("0.0.0.0", "::")


class FailoverList:
    """Lists the other gateways that share this one's key, from their heartbeats."""

    def __init__(self, id: bytes, address: Address) -> None:
        self._id = id
        self._address = "" if address[0] in EVERY_INTERFACE else format_address(address)
        self._should_warn = not self._address  # once, if it has no address to advertise
        self._key = b""
        self._heard: dict[str, tuple[bytes, float]] = {}  # by address: which gateway, and when
        self._offered: list[str] = []
        self._heartbeat_at = -math.inf

    def heartbeat(self, now: float, key: bytes, draining: bool) -> GatewayHeartbeat | None:
        """Return the heartbeat to publish if one is due, and otherwise None."""
        if now < self._heartbeat_at:
            return None
        self._key, self._heartbeat_at = key, now + INTERVAL
        return GatewayHeartbeat(self._id, "" if draining else self._address, key)

    def hear(self, heartbeat: GatewayHeartbeat, now: float) -> None:
        """Record another gateway's heartbeat. One with no address removes that gateway."""
        if heartbeat.gateway == self._id or heartbeat.key != self._key:
            return
        if self._should_warn:
            self._should_warn = False
            log.warning(
                "this gateway listens on every interface and advertises no address, "
                "so other gateways' players cannot turn to it"
            )
        if not heartbeat.address:
            self._heard = {at: it for at, it in self._heard.items() if it[0] != heartbeat.gateway}
            return
        if self._heard.get(heartbeat.address, (b"",))[0] != heartbeat.gateway:
            self._heartbeat_at = now  # a newcomer need not wait to learn of us
        self._heard[heartbeat.address] = heartbeat.gateway, now

    def review(self, now: float) -> bool:
        """Drop gateways that have long been silent, and return whether the list has changed."""
        self._heard = {at: it for at, it in self._heard.items() if now - it[1] < PATIENCE}
        before, self._offered = self._offered, sorted(self._heard)
        return before != self._offered

    def addresses(self, slot: int) -> tuple[str, ...]:
        """Return the gateways to offer to the client in `slot`.

        Each slot's list starts at a different one, so a failed gateway's players are spread out.
        """
        start = slot % (len(self._offered) or 1)
        return tuple((self._offered[start:] + self._offered[:start])[:MOST_OFFERED])
