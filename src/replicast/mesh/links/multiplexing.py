"""Carries several sessions on one link. Each message and state packet starts with a tag byte.

The tag names a *sublink*. Sublinks share the link's channels, so reliable data stays in order
across them. Each session with a host has its own sublink, so that data from an earlier one can
never be mistaken for its own.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, Final, cast

from replicast.kernel.bits import Malformed
from replicast.link import MAX_STATE, STATE, Cause, Channel, Channels, CloseReason, Connection
from replicast.link.frames import Inbox
from replicast.replication.receiver import ENTRY_COST, MAX_WAITING_BYTES

CONTROL: Final = 0  # control messages
MESSAGES: Final = 1  # the game's messages between followers
EXTENSION: Final = 2  # the bytes of a `MeshExtension`
DIRECT: Final = 3  # object state between followers
FIRST_TERM: Final = 16
MAX_SUBLINK_STATE: Final = MAX_STATE - 1


class MultiplexedLink:
    """Splits one link into sublinks, by the tag byte that starts everything sent on it.

    The tags below `DIRECT` have no `Sublink`. The caller of `sort` reads those messages itself.
    """

    def __init__(self, link: Connection) -> None:
        self.link = link
        self._sublinks: dict[int, Sublink] = {}
        self._states: dict[int, tuple[Sublink, int]] = {}  # by the link's packet number
        self._states_sent = 0
        self._terms = 0
        self._early: Inbox = []  # unordered messages that arrived before their sublink was opened
        self._early_bytes = 0

    def open(self, tag: int) -> Sublink:
        """Open the sublink with this tag, and give it the messages that arrived early for it."""
        sublink = self._sublinks[tag] = Sublink(self, tag)
        sublink.inbox += [(kind, data[1:]) for kind, data in self._early if data[0] == tag]
        self._early, self._early_bytes = [], 0
        return sublink

    def open_term(self, senior: bool) -> Sublink:
        """Open a sublink for a session in which this end is the host.

        Either end may host, so the `senior` one takes the even tags, and the other the odd ones.
        """
        tag = FIRST_TERM + (2 * self._terms + (not senior)) % (256 - FIRST_TERM)
        self._terms += 1
        return self.open(tag)

    def shut(self, sublink: Sublink) -> None:
        """Close a sublink, and lift any bandwidth quota that its session put on the link."""
        del self._sublinks[sublink.tag]
        self.link.quota = math.inf

    def post(self, tag: int, data: bytes, channel: Channel = Channel.ORDERED) -> int:
        """Queue a message under a tag, and return its number on the channel."""
        return self.link.channels.send(channel, bytes((tag,)) + data)

    def send_states(self, sublink: Sublink, now: float, states: Sequence[bytes]) -> None:
        """Send a sublink's state packets now, and remember whose they are for the acks."""
        if self.link.ending is None:
            for _ in states:
                self._states[self._states_sent] = sublink, sublink.states_sent
                self._states_sent += 1
                sublink.states_sent += 1
            self.link.send(now, [bytes((sublink.tag,)) + state for state in states])

    def sort(self) -> Iterator[tuple[int, int, bytes]]:
        """Pass the link's acks, losses and arrivals to the sublinks that they belong to.

        Yields the tag, channel and data of each message whose tag is below `DIRECT`.
        """
        link = self.link
        for outcome in link.outcomes:
            sublink, number = self._states.pop(outcome if outcome >= 0 else ~outcome)
            sublink.outcomes.append(number if outcome >= 0 else ~number)
        link.outcomes.clear()
        for each in self._sublinks.values() if link.channels.unordered_done else ():
            each.channels.unordered_done += link.channels.unordered_done
        link.channels.unordered_done.clear()
        arrived = deque(link.inbox)
        link.inbox.clear()
        while arrived:
            kind, data = arrived.popleft()
            if not data:
                raise Malformed("a message names no sublink")
            if data[0] in self._sublinks:
                self._sublinks[data[0]].inbox.append((kind, data[1:]))
            elif data[0] < DIRECT and kind != STATE:
                yield data[0], kind, data[1:]
            elif kind == Channel.UNORDERED:
                self._keep_early(data)

    def _keep_early(self, data: bytes) -> None:
        self._early.append((Channel.UNORDERED, data))
        self._early_bytes += len(data) + ENTRY_COST
        if self._early_bytes > MAX_WAITING_BYTES:
            raise Malformed("too many messages wait for a term that does not come")


class _SublinkChannels:
    """Stands in for the link's `Channels`, and adds a sublink's tag to each message."""

    def __init__(self, mux: MultiplexedLink, tag: int) -> None:
        self.unordered_done: list[int] = []
        self._mux = mux
        self._tag = tag

    def send(self, channel: Channel, data: bytes) -> int:
        """Queue a message under the sublink's tag, and return its number on the channel."""
        return self._mux.post(self._tag, data, channel)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._mux.link.channels, name)


class Sublink:
    """The share of a link that one session uses, with the interface of a `Link`.

    Its `ending` stays None when the real link ends, because the mesh has to collect a departed
    player's state before the player is dismissed.
    """

    def __init__(self, mux: MultiplexedLink, tag: int) -> None:
        self.tag = tag
        self.channels = cast(Channels, _SublinkChannels(mux, tag))
        self.inbox: Inbox = []
        self.outcomes: list[int] = []
        self.ending: CloseReason | None = None
        self.owner: Any = None
        self.states_sent = 0
        self._mux = mux

    @property
    def max_state(self) -> int:
        """The largest state packet that fits at present, in bytes, after the tag byte."""
        return self._mux.link.max_state - 1

    @property
    def quota(self) -> float:
        """The bandwidth quota of the whole link, which all its sublinks share."""
        return self._mux.link.quota

    @quota.setter
    def quota(self, quota: float) -> None:
        self._mux.link.quota = quota

    def send(self, now: float, states: Sequence[bytes] = ()) -> None:
        """Send state packets now. Messages wait for the update's end, to share packets."""
        if states:
            self._mux.send_states(self, now, states)

    def close(self, now: float, reason: Cause = Cause.CLOSED, detail: str = "") -> None:
        """Close the whole link at once."""
        self._mux.link.close(now, reason, detail)

    def finish(self, now: float, reason: Cause = Cause.CLOSED, detail: str = "") -> None:
        """Close the whole link once its reliable data has arrived."""
        self._mux.link.finish(now, reason, detail)

    def __getattr__(self, name: str) -> Any:
        """Read the address, the totals and the estimates from the real link."""
        return getattr(self._mux.link, name)
