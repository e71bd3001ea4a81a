"""A player's session with the host, on a client and on a peer alike."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final

from replicast.link import Channels
from replicast.nodes.client.applier import FrameApplier
from replicast.nodes.client.manager import ClientManager
from replicast.nodes.client.presentation import Presentation
from replicast.nodes.shared.session import Session
from replicast.objects.input import Input
from replicast.objects.negotiation import SharedSchema

MAX_FRAME: Final = 1 << 30  # bytes; the host's backlog limit comes first


class HostSession:
    def __init__(self, visitor: ClientManager, follower: FrameApplier, channels: Channels) -> None:
        self.session = Session(channels, visitor.sender, MAX_FRAME)
        self._visitor = visitor
        self._follower = follower

    def open(self, agreement: SharedSchema, tick_rate: float, input: Input | None) -> None:
        """The host has answered. `input` is what the player is doing already."""
        visitor, follower = self._visitor, self._follower
        visitor.agreement = agreement
        if visitor.schema._has_motion or visitor.schema._has_inputs:
            visitor.cinema = Presentation(visitor, follower, tick_rate)
            if input is not None:
                visitor.cinema.sample(input)
        follower.start()
        follower.open_view()

    def receive(self) -> None:
        """Apply what has arrived or, with a cinema, leave it there until its time."""
        session, cinema = self.session, self._visitor.cinema
        session.collect()
        if session.inbox and cinema is not None:
            session.deliver(cinema.playout, cinema.playout, math.inf)
        elif session.inbox:
            session.deliver(self._follower.receiver, self._follower, math.inf)

    def stamp(self) -> None:
        """Once, before the letters that have been posted are sent."""
        if (cinema := self._visitor.cinema) is not None:
            cinema.stamp(self.session.sender.letters)


def publish(
    visitor: ClientManager,
    sessions: Sequence[Session],
    now: float,
    tick: int,
    dt: float,
    *,
    everything: bool = False,
) -> None:
    """Send a player's writes: with `everything`, also those that a field's rate would hold back."""
    home = visitor.home
    if visitor.mirrors.all:
        visitor.mirrors.pull()
    home.commit(tick, everything)
    for values, row in home.large_values():
        for session in sessions:
            session.sender.owe_large(values, row)
    for session in sessions:
        session.publish(now, tick, dt)
    home.finish_tick()
