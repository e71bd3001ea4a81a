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
from replicast.objects.schema_comparison import SharedSchema

MAX_FRAME: Final = 1 << 30  # bytes; the host's backlog limit comes first


class HostSession:
    """Connects the `Session` with the host to the applier that handles what arrives on it."""

    def __init__(self, manager: ClientManager, applier: FrameApplier, channels: Channels) -> None:
        self.session = Session(channels, manager.sender, MAX_FRAME)
        self._manager = manager
        self._applier = applier

    def open(self, agreement: SharedSchema, tick_rate: float, input: Input | None) -> None:
        """Start replicating once the host has answered. `input` is the player's current input."""
        manager, applier = self._manager, self._applier
        manager.agreement = agreement
        presentation = None
        if manager.schema._has_motion or manager.schema._has_inputs:
            presentation = Presentation(manager, applier, tick_rate)
            if input is not None:
                presentation.sample(input)
        applier.start(presentation)
        applier.open_view()

    def receive(self) -> None:
        """Apply what has arrived or, with a presentation, queue it there until it is due."""
        session, presentation = self.session, self._applier.presentation
        session.collect()
        if session.inbox and presentation is not None:
            session.deliver(presentation.playout, presentation.playout, math.inf)
        elif session.inbox:
            session.deliver(self._applier.receiver, self._applier, math.inf)

    def stamp(self) -> None:
        """Tell the host which tick the player saw. Call it once before queued notes are sent."""
        if (presentation := self._applier.presentation) is not None:
            presentation.stamp(self.session.sender.queued_notes)


def publish(
    manager: ClientManager,
    sessions: Sequence[Session],
    now: float,
    tick: int,
    dt: float,
    *,
    everything: bool = False,
) -> None:
    """Commit the player's writes and send them on each session.

    With `everything`, this includes the writes that a field's rate would hold back.
    """
    world_state = manager.world_state
    if manager.mirrors.all:
        manager.mirrors.pull()
    world_state.commit(tick, everything)
    for values, row in world_state.large_values():
        for session in sessions:
            session.sender.owe_large(values, row)
    for session in sessions:
        session.publish(now, tick, dt)
    world_state.finish_tick()
