"""The interface through which a host's tick reaches the part that saves its game."""

from __future__ import annotations

from collections.abc import Collection
from typing import Protocol

from replicast.kernel.tables.entity import Entity
from replicast.replication.world_state import WorldState


class Saver(Protocol):
    """What a host tells the part that saves its game."""

    def note(self, entity: Entity) -> None:
        """Note a change to an object that is neither to a field nor listed in `scene.touched`."""

    def after_commit(self, committed: Collection[WorldState]) -> None:
        """Note the tick's edits and touched objects, just before the worlds forget them."""

    def after_tick(self, committed: Collection[WorldState], tick: int) -> None:
        """Do one tick's share of the work, and start a save if one is due."""
