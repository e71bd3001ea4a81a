"""The other gateways, to which a gateway's players can go when it fails."""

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
    def __init__(self, id: bytes, address: Address) -> None:
        self._id = id
        self._address = "" if address[0] in EVERY_INTERFACE else format_address(address)
        self._unnoticed = not self._address  # that it is of no use to the others
        self._key = b""
        self._heard: dict[str, tuple[bytes, float]] = {}  # by address: which gateway, and when
        self._offered: list[str] = []
        self._speak_at = -math.inf

    def presence(self, now: float, key: bytes, draining: bool) -> GatewayHeartbeat | None:
        """What to tell the others now, if anything."""
        if now < self._speak_at:
            return None
        self._key, self._speak_at = key, now + INTERVAL
        return GatewayHeartbeat(self._id, "" if draining else self._address, key)

    def hear(self, presence: GatewayHeartbeat, now: float) -> None:
        if presence.gateway == self._id or presence.key != self._key:
            return
        if self._unnoticed:
            self._unnoticed = False
            log.warning(
                "this gateway listens on every interface and advertises no address, "
                "so other gateways' players cannot turn to it"
            )
        if not presence.address:
            self._heard = {at: it for at, it in self._heard.items() if it[0] != presence.gateway}
            return
        if self._heard.get(presence.address, (b"",))[0] != presence.gateway:
            self._speak_at = now  # a newcomer need not wait to learn of us
        self._heard[presence.address] = presence.gateway, now

    def review(self, now: float) -> bool:
        """Whether the players' lists are out of date."""
        self._heard = {at: it for at, it in self._heard.items() if now - it[1] < PATIENCE}
        before, self._offered = self._offered, sorted(self._heard)
        return before != self._offered

    def addresses(self, seat: int) -> tuple[str, ...]:
        """Each seat's list starts elsewhere, so that a failed gateway's players are shared out."""
        start = seat % (len(self._offered) or 1)
        return tuple((self._offered[start:] + self._offered[:start])[:MOST_OFFERED])
