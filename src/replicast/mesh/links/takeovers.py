"""Holds a login back from an account's player, until the login has shown that it hears the host."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from replicast.link import Cause, Connection
from replicast.mesh.links.members import Member, PeerTable


class _Takeover(NamedTuple):
    """A login's link, the peer that it is to replace, and the function that lets it in."""

    link: Connection
    former: Member
    enter: Callable[[], None]


class PendingTakeovers:
    """Keeps the links of the logins that would replace a peer, outside the table of peers.

    The welcome may never arrive, as when this host is cut off and is about to be replaced. The
    former peer then plays on as if there had been no login.
    """

    def __init__(self, peers: PeerTable, timeout: float) -> None:
        self._peers = peers
        self._timeout = timeout
        self._pending: dict[int, _Takeover] = {}  # by the former peer's id

    def __bool__(self) -> bool:
        return bool(self._pending)

    def add(self, link: Connection, former: Member, enter: Callable[[], None], now: float) -> None:
        """Hold a link that has just been welcomed, in place of any earlier one of that account."""
        if (earlier := self._pending.get(former.id)) is not None:
            earlier.link.close(now, Cause.REPLACED)
        self._pending[former.id] = _Takeover(link, former, enter)

    def update(self, now: float) -> None:
        """Let in each login that has answered, or whose former peer has gone by itself."""
        for id, (link, former, enter) in list(self._pending.items()):
            if now - link.last_heard > self._timeout and not self._peers.is_excused(now):
                link.close(now, Cause.TIMED_OUT, f"nothing was heard for {self._timeout:g} s")
            if link.ending is not None:
                del self._pending[id]
            elif link.inbox or not former.reachable or former not in self._peers:
                del self._pending[id]
                enter()
            else:
                link.send(now)

    def close(self, now: float, detail: str) -> None:
        """Close every link, so that its peer starts its join again."""
        while self._pending:
            self._pending.popitem()[1].link.close(now, Cause.CLOSED, detail)
