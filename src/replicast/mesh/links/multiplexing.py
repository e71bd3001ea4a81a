"""Several sessions on one link. Every message and state begins with the byte of its lane.

The lanes share the link's channels, so what is reliable stays in order across them. A term has a
lane of its own, which is why nothing that a deposed host has sent can be taken for its successor's.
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

WORDS: Final = 0
MAIL: Final = 1
RIDERS: Final = 2
SIDELINE: Final = 3
FIRST_TERM: Final = 16
LANE_STATE: Final = MAX_STATE - 1


def term_lane(term: int) -> int:
    return FIRST_TERM + term % (256 - FIRST_TERM)


class MultiplexedLink:
    """A link, with its lanes. What arrives for the first three is the caller's to read."""

    def __init__(self, link: Connection) -> None:
        self.link = link
        self._lanes: dict[int, Sublink] = {}
        self._states: dict[int, tuple[Sublink, int]] = {}  # by the link's number: the lane's own
        self._states_sent = 0
        self._early: Inbox = []  # unordered messages that overtook the word that opens their lane
        self._early_bytes = 0

    def open(self, tag: int) -> Sublink:
        lane = self._lanes[tag] = Sublink(self, tag)
        lane.inbox += [(kind, data[1:]) for kind, data in self._early if data[0] == tag]
        self._early, self._early_bytes = [], 0
        return lane

    def shut(self, lane: Sublink) -> None:
        del self._lanes[lane.tag]
        self.link.quota = math.inf

    def post(self, tag: int, data: bytes, channel: Channel = Channel.ORDERED) -> int:
        return self.link.channels.send(channel, bytes((tag,)) + data)

    def send_states(self, lane: Sublink, now: float, states: Sequence[bytes]) -> None:
        if self.link.ending is None:
            for _ in states:
                self._states[self._states_sent] = lane, lane.states_sent
                self._states_sent += 1
                lane.states_sent += 1
            self.link.send(now, [bytes((lane.tag,)) + state for state in states])

    def sort(self) -> Iterator[tuple[int, int, bytes]]:
        """Hand the link's news to the lanes, and yield the tag, channel and data of the rest."""
        link = self.link
        for fate in link.fates:
            lane, number = self._states.pop(fate if fate >= 0 else ~fate)
            lane.fates.append(number if fate >= 0 else ~number)
        link.fates.clear()
        for each in self._lanes.values() if link.channels.unordered_done else ():
            each.channels.unordered_done += link.channels.unordered_done
        link.channels.unordered_done.clear()
        arrived = deque(link.inbox)
        link.inbox.clear()
        while arrived:
            kind, data = arrived.popleft()
            if not data:
                raise Malformed("a message names no lane")
            if data[0] in self._lanes:
                self._lanes[data[0]].inbox.append((kind, data[1:]))
            elif data[0] < SIDELINE and kind != STATE:
                yield data[0], kind, data[1:]
            elif kind == Channel.UNORDERED:
                self._keep_early(data)

    def _keep_early(self, data: bytes) -> None:
        self._early.append((Channel.UNORDERED, data))
        self._early_bytes += len(data) + ENTRY_COST
        if self._early_bytes > MAX_WAITING_BYTES:
            raise Malformed("too many messages wait for a term that does not come")


class _LaneChannels:
    """The link's `Channels`, as one lane's session uses them."""

    def __init__(self, trunk: MultiplexedLink, tag: int) -> None:
        self.unordered_done: list[int] = []
        self._trunk = trunk
        self._tag = tag

    def send(self, channel: Channel, data: bytes) -> int:
        return self._trunk.post(self._tag, data, channel)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._trunk.link.channels, name)


class Sublink:
    """A `Link` that never ends by itself: the mesh has work to do before a player is dismissed."""

    def __init__(self, trunk: MultiplexedLink, tag: int) -> None:
        self.tag = tag
        self.channels = cast(Channels, _LaneChannels(trunk, tag))
        self.inbox: Inbox = []
        self.fates: list[int] = []
        self.ending: CloseReason | None = None
        self.owner: Any = None
        self.states_sent = 0
        self._trunk = trunk

    @property
    def max_state(self) -> int:
        """The largest state that the link carries at present, beside the lane's byte."""
        return self._trunk.link.max_state - 1

    @property
    def quota(self) -> float:
        return self._trunk.link.quota

    @quota.setter
    def quota(self, quota: float) -> None:
        self._trunk.link.quota = quota

    def send(self, now: float, states: Sequence[bytes] = ()) -> None:
        """Messages alone wait for the end of the update, when all lanes' share their packets."""
        if states:
            self._trunk.send_states(self, now, states)

    def close(self, now: float, reason: Cause = Cause.CLOSED, detail: str = "") -> None:
        self._trunk.link.close(now, reason, detail)

    def finish(self, now: float, reason: Cause = Cause.CLOSED, detail: str = "") -> None:
        self._trunk.link.finish(now, reason, detail)

    def __getattr__(self, name: str) -> Any:
        """The address, the totals and the estimates are the link's."""
        return getattr(self._trunk.link, name)
