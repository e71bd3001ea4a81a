"""Limits the packets that an idle player sends, so that a large match fits a narrow uplink."""

from __future__ import annotations

import math
from typing import Final

IDLE_RATE: Final = 80.0  # extra packets a second, shared among the other players
LEAST_RATE: Final = 10.0  # for each of them, however many there are
BURST: Final = 2.0


class PacketPacer:
    """Decides at which steps one other player is sent an `InputPacket`.

    A new record always goes at once, and a command or a change of input goes again at every step.
    Other packets take credit, and repeats of idle records have the first claim on it.
    """

    def __init__(self) -> None:
        self._sent = 0  # the first turn whose record has not been sent
        self._credit = BURST
        self._checked_at = -math.inf

    def allows(self, now: float, others: int, head: int, acked: int, active_until: int) -> bool:
        """Return whether to send a packet now, and if so count it as sent.

        This peer's records end before turn `head`, the player has those before `acked`, and those
        from `active_until` on are idle. `others` is the number of other players.
        """
        rate = max(IDLE_RATE / others, LEAST_RATE)
        self._credit = min(self._credit + (now - self._checked_at) * rate, BURST)
        is_new, self._sent, self._checked_at = head > self._sent, head, now
        if is_new or acked < active_until:
            return True
        allowed = self._credit >= (1 if acked < head else BURST)
        self._credit -= allowed
        return allowed
