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
    def __init__(
        self, client_manager: ClientManager, follower: FrameApplier, channels: Channels
    ) -> None:
        self.session = Session(channels, client_manager.sender, MAX_FRAME)
        self._client_manager = client_manager
        self._follower = follower

    def open(self, agreement: SharedSchema, tick_rate: float, input: Input | None) -> None:
        """The host has answered. `input` is what the player is doing already."""
        client_manager, follower = self._client_manager, self._follower
        client_manager.agreement = agreement
        if client_manager.schema._has_motion or client_manager.schema._has_inputs:
            client_manager.presentation = Presentation(client_manager, follower, tick_rate)
            if input is not None:
                client_manager.presentation.sample(input)
        follower.start()
        follower.open_view()

    def receive(self) -> None:
        """Apply what has arrived or, with a cinema, leave it there until its time."""
        session, presentation = self.session, self._client_manager.presentation
        session.collect()
        if session.inbox and presentation is not None:
            session.deliver(presentation.playout, presentation.playout, math.inf)
        elif session.inbox:
            session.deliver(self._follower.receiver, self._follower, math.inf)

    def stamp(self) -> None:
        """Once, before the letters that have been posted are sent."""
        if (presentation := self._client_manager.presentation) is not None:
            presentation.stamp(self.session.sender.queued_notes)


def publish(
    client_manager: ClientManager,
    sessions: Sequence[Session],
    now: float,
    tick: int,
    dt: float,
    *,
    everything: bool = False,
) -> None:
    """Send a player's writes: with `everything`, also those that a field's rate would hold back."""
    world_state = client_manager.world_state
    if client_manager.mirrors.all:
        client_manager.mirrors.pull()
    world_state.commit(tick, everything)
    for values, row in world_state.large_values():
        for session in sessions:
            session.sender.owe_large(values, row)
    for session in sessions:
        session.publish(now, tick, dt)
    world_state.finish_tick()
