"""Counts a gateway's clients against its limits, with spare slots for logins when it is full."""

from __future__ import annotations

from typing import Final

from replicast.link import Refusal
from replicast.nodes.server.limits import PlayerSlots

SPARE_SLOTS: Final = 256
SPARE_PER_ADDRESS: Final = 8


class GatewayCapacity:
    """Gives each client an ordinary slot, or a spare one until an ordinary one is free.

    Only a zone can tell whether a login takes over an account's player, which works even in a full
    game. So a full gateway lets the login ask from a spare slot, and the zone refuses a new player.
    """

    def __init__(self, most: int, most_per_address: int | None) -> None:
        self._ordinary = PlayerSlots("the gateway", most, most_per_address)
        self._spare = PlayerSlots("the gateway", SPARE_SLOTS, SPARE_PER_ADDRESS)
        self._hosts: dict[int, str] = {}  # each client's IP address, by its number
        self._in_spare: dict[int, None] = {}

    def refusal_for(self, host: str) -> Refusal | None:
        """Return why there is no room for a new player from this IP address, or None."""
        return self._ordinary.refusal_for(host)

    def has_spare_for(self, host: str) -> bool:
        """Return whether a login from this IP address can have a spare slot."""
        return self._spare.refusal_for(host) is None

    def take(self, number: int, host: str) -> None:
        """Count a client that has connected."""
        self._hosts[number] = host
        if self.refusal_for(host):
            self._in_spare[number] = None
        (self._spare if number in self._in_spare else self._ordinary).take(host)

    def free(self, number: int) -> None:
        """Stop counting a client, and give its slot to one that has a spare."""
        host = self._hosts.pop(number)
        if number in self._in_spare:
            del self._in_spare[number]
            self._spare.free(host)
            return
        self._ordinary.free(host)
        for other in self._in_spare:
            if not self.refusal_for(host := self._hosts[other]):
                self.free(other)
                self.take(other, host)
                return
