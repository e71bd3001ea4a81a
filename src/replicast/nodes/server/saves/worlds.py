"""Finds what has changed in all of a host's worlds, as one set of changes."""

from __future__ import annotations

from collections.abc import Iterable

from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.hosted_player import owner_of
from replicast.nodes.shared import spawn_info
from replicast.replication.world_state import WorldState
from replicast.storage.changes import Changes
from replicast.storage.save_file import pack_remark, world_space
from replicast.storage.stored_fields import StoredFields
from replicast.storage.world_changes import WorldChanges


class SavedWorlds:
    """Keeps a `WorldChanges` for each saved world, and the number that it is saved under."""

    def __init__(self, fields: StoredFields) -> None:
        self._fields = fields
        self._worlds: dict[WorldState, tuple[int, WorldChanges]] = {}
        self._next_number = 0
        self._dropped: dict[str, list[int]] = {}  # the keys of the worlds that have been removed

    @property
    def numbers(self) -> dict[str, int]:
        """The number of each world, by name."""
        return {each.name: number for each, (number, _) in self._worlds.items()}

    def add(self, world_state: WorldState, number: int | None = None) -> None:
        """Start to save a world, all of which is in the next `take`."""
        number = self._next_number if number is None else number
        self._next_number = max(self._next_number, number + 1)
        changes = WorldChanges(world_state, self._fields, _remark_on, spawn_info.key_in)
        self._worlds[world_state] = number, changes
        world_state.before_commit = changes.before_commit

    def remove(self, world_state: WorldState) -> None:
        """Stop saving a world, and have the next `take` delete its records."""
        number, changes = self._worlds.pop(world_state)
        world_state.before_commit = None
        for values in (values for some in changes.copy() for values in some if not values.name):
            self._dropped.setdefault(world_space(number, values.space), []).extend(values.keys)

    def note(self, entity: Entity) -> None:
        """Note a change to an object that is neither to a field nor listed in `scene.touched`."""
        if (world := self._worlds.get(entity.world_state)) is not None:
            world[1].note(entity)

    def after_commit(self, committed: Iterable[WorldState]) -> None:
        """Note the tick's edits and touched objects, just before the worlds forget them."""
        for world in filter(None, map(self._worlds.get, committed)):
            world[1].after_commit()

    def prepare(self, committed: Iterable[WorldState], wanted: bool, ticks_left: float) -> bool:
        """Do one tick's share of the work. Return whether `take` is wanted, and would be quick."""
        worlds = filter(None, map(self._worlds.get, committed))
        ready = [changes.prepare(wanted, ticks_left) for _, changes in worlds]
        return all(ready)

    def take(self, committed: Iterable[WorldState] = ()) -> Changes:
        """Return all that has changed up to this moment. `committed` worlds need no inspection."""
        result, self._dropped = Changes(deleted=self._dropped), {}
        inspected = set(committed)
        for world_state, (number, world) in self._worlds.items():
            if world_state not in inspected:
                world_state.inspect()
            changes = world.take()
            for space, keys in changes.deleted.items():
                result.deleted.setdefault(world_space(number, space), []).extend(keys)
            result.written += (
                values._replace(space=world_space(number, values.space))
                for values in changes.written
            )
        return result

    def catch_up(self) -> None:
        """Find every edit that bypassed a collection's methods, where a tick finds only some."""
        for world_state in self._worlds:
            for entity in world_state.entities.values():
                world_state.catch_up(entity)


def _remark_on(entity: Entity) -> bytes:
    if entity.player is None or (hosted := owner_of(entity)) is None or hosted.account is None:
        return b""
    return pack_remark(hosted.account, hosted.world_state is entity.world_state)
