"""The limits on how many players a host or a gateway takes, in all and from one address."""

from __future__ import annotations

from collections import Counter

from replicast.link import Cause, Refusal
from replicast.system.validation import setting
from replicast.transport.addresses import is_this_machine, origin_of, share_of

LOCAL = "local"  # in place of an IP address, for a player in the host's own process


class PlayerSlots:
    """Counts players, in total and by the IP address that they joined from.

    `place` is the name in "the server is full".
    """

    def __init__(self, place: str, most: int, most_per_address: int | None) -> None:
        self.taken = 0
        self._place = place
        self._most = most
        self._most_per_address = share_of(most) if most_per_address is None else most_per_address
        self._by_origin = Counter[str]()

    def refusal_for(self, host: str, promised: int = 0) -> Refusal | None:
        """Return the refusal for one more player from `host`, or None if there is a free slot.

        `promised` is how many slots are reserved for players who are on their way.
        """
        if (present := self.taken + promised) >= self._most:
            return Refusal(Cause.FULL, f"{self._place} is full, with {present} players")
        count = self._by_origin[origin_of(host)]
        if count >= self._most_per_address and host != LOCAL and not is_this_machine(host):
            detail = f"{self._place} has {count} players from this address, and takes no more"
            return Refusal(Cause.FULL, detail)
        return None

    def take(self, host: str) -> None:
        """Count a player who joins from the IP address `host`."""
        self.taken += 1
        self._by_origin[origin_of(host)] += 1

    def free(self, host: str) -> None:
        """Stop counting a player who joined from the IP address `host`."""
        self.taken -= 1
        self._by_origin[origin := origin_of(host)] -= 1
        if not self._by_origin[origin]:
            del self._by_origin[origin]


def check_per_address(max_per_address: int | None) -> int | None:
    """Return `max_per_address`, or raise an error unless it is None or at least 1."""
    return None if max_per_address is None else setting("max_per_address", max_per_address, 1)
