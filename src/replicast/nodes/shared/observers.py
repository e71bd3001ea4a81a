"""The hooks by which tools watch a node. They cost next to nothing while no tool is attached."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from replicast.kernel.tables.entity import Entity
from replicast.objects.message import Message
from replicast.objects.node import Node
from replicast.objects.player import Player
from replicast.replication.world_state import WorldState
from replicast.schema.calls import Signature

Phase = Literal["idle", "receive", "game", "interest", "commit", "send"]
Tap = Callable[[bool, Literal["frame", "state", "aside", "note"], bytes], None]
"""A function that is shown a session's traffic. Its first argument is True for what is sent."""

for_every_node: list[Callable[[Node], None]] = []
"""Functions to call with each new node. The command uses them to inspect a program's nodes."""


class Observer:
    """Is told what its node does, on the node's thread. It must change nothing, and never raise.

    The hooks have underscores because public tools inherit them. `Observers` calls them.
    """

    def _lap(self, phase: Phase) -> None:
        """Note that the time since the last lap was spent in `phase`."""

    def _followed_worlds(self) -> Sequence[WorldState]:
        """On a host: return the worlds that must be committed even while they have no players."""
        return ()

    def _committed(self) -> None:
        """On a host: note that the tick's writes are in the tables, ready for a sender."""

    def _broadcast(self, message: Message) -> None:
        """On a host: note that a message was sent to everyone."""

    def _called(
        self, entity: Entity, signature: Signature, arguments: dict[str, Any], caller: Player | None
    ) -> None:
        """Note that a call is about to run on this node."""

    def _updated(self) -> None:
        """Note that an update is over, so the world is in a consistent state."""

    def close(self) -> None:
        """Stop watching. The node calls this when it has closed."""


class Observers(list[Observer]):
    """The observers of one node. Each method notifies all of them.

    The methods go through a copy of the list, because an observer may detach when it is notified.
    """

    def lap(self, phase: Phase) -> None:
        """Report that the time since the last lap was spent in `phase`."""
        for observer in self[:]:
            observer._lap(phase)

    def followed_worlds(self) -> list[WorldState]:
        """Return the worlds whose every tick some observer needs."""
        return [world_state for observer in self for world_state in observer._followed_worlds()]

    def committed(self) -> None:
        """Report that the host has committed the tick's writes to its tables."""
        for observer in self[:]:
            observer._committed()

    def broadcast(self, message: Message) -> None:
        """Report that the host has sent a message to everyone."""
        for observer in self[:]:
            observer._broadcast(message)

    def called(
        self, entity: Entity, signature: Signature, arguments: dict[str, Any], caller: Player | None
    ) -> None:
        """Report that a call is about to run on this node."""
        for observer in self[:]:
            observer._called(entity, signature, arguments, caller)

    def updated(self) -> None:
        """Report that an update is over. The time since the last lap counts as sending."""
        for observer in self[:]:
            observer._lap("send")
            observer._updated()

    def close(self) -> None:
        """Report that the node has closed."""
        for observer in self[:]:
            observer.close()
