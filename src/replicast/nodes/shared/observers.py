"""The seam at which tools attach to a node. With none attached, each point costs one test."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from replicast.kernel.tables.entity import Entity
from replicast.objects.message import Message
from replicast.schema.calls import Signature

if TYPE_CHECKING:
    from replicast.nodes.shared.base import Node
    from replicast.objects.player import Player

Phase = Literal["idle", "receive", "game", "interest", "commit", "send"]
Tap = Callable[[bool, Literal["frame", "state", "aside", "note"], bytes], None]
"""Is shown what a session sends, with True, and what it receives."""

for_every_node: list[Callable[[Node], None]] = []
"""How the command line reaches the nodes of a program that it runs."""


class Observer:
    """Is told what its node does, on the node's thread. It changes nothing, and never raises."""

    def _lap(self, phase: Phase) -> None:
        """The time since the last lap went to this phase."""

    def _committed(self) -> None:
        """On a host: the tick's writes are in the tables, for a sender to take."""

    def _broadcast(self, message: Message) -> None:
        """On a host: a message was sent to everyone."""

    def _called(
        self, entity: Entity, signature: Signature, arguments: dict[str, Any], caller: Player | None
    ) -> None:
        """A call is about to run on this node."""

    def _updated(self) -> None:
        """An update is over, and the world is whole."""

    def close(self) -> None:
        """The node has closed."""
