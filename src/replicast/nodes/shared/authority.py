"""What a host and a lockstep simulation do alike, since each decides about all of its objects."""

from __future__ import annotations

from abc import abstractmethod
from typing import Generic, TypeVar

from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.manager import ObjectManager, family
from replicast.objects.class_layout import layout_of
from replicast.objects.events import OwnerChanged
from replicast.objects.hierarchy import container_of, contents_of, require_outside
from replicast.objects.replica import DespawnReason

_Owner = TypeVar("_Owner")


class AuthorityManager(ObjectManager, Generic[_Owner]):
    """An object manager that decides who owns each object. `_Owner` is its record of a player."""

    hosting = True

    def spawn_parts(self, entity: Entity) -> None:
        """Spawn the components that were added to an object before it was spawned."""
        parts, entity.parts = entity.parts, None
        for part in parts or ():
            self.attach(entity, part.body)

    def entity_to_give(self, obj: object) -> Entity:
        """Return the entity of an object that the game gives away. It must stand alone."""
        entity = self.entity_of(obj)
        if entity.parent is not None:
            name = layout_of(entity).name
            raise ValueError(f"{name} is a component; give the object that has it")
        require_outside(entity, "given")
        return entity

    def give(self, entity: Entity, owner: _Owner | None) -> None:
        """Change the owner of an object's whole hierarchy, and dispatch `OwnerChanged`."""
        former = entity.player
        for each in family(entity):
            self.reassign(each, owner)
            self.dispatcher.dispatch(OwnerChanged(each.body, former))
        for each in contents_of(entity) if entity.contents or entity.parts else ():
            self.give(each, owner)

    def follow_container(self, entity: Entity) -> None:
        """Give an object that has entered a container to that container's owner."""
        if (container := container_of(entity)) is not None:
            if entity.tie is not None:
                entity.world_state.untie(entity)
            self.give(entity, self.owner_of(container))

    def despawn_contents(self, contents: list[Entity], reason: DespawnReason) -> None:
        """Despawn what was in an object that has just been despawned."""
        for each in contents:
            self.despawn(each, reason)
            each.reason_shared = True

    def withdraw_content(self, entity: Entity) -> None:
        """Despawn an object that is about to be spawned in its container's world."""
        self.despawn(entity, DespawnReason.DESTROYED)
        entity.reason_shared = True

    def apply_orphan_policy(self, entity: Entity) -> bool:
        """Take or despawn an object whose owner has left, or return False if it stays theirs.

        A level object is never despawned by its own policy, and contents follow their container's.
        """
        policy = entity.class_layout.options.orphans
        if policy == "stay" or container_of(entity) is not None:
            return False
        if policy == "host" or spawn_info.key_in(entity.extra) is not None:
            self.give(entity, None)
        else:
            self.despawn(entity, DespawnReason.OWNER_LEFT)
        return True

    @abstractmethod
    def owner_of(self, entity: Entity) -> _Owner | None:
        """Return this manager's record of the player who owns an object, or None."""

    @abstractmethod
    def reassign(self, entity: Entity, owner: _Owner | None) -> None:
        """Change the owner of a single object or component, without dispatching an event."""

    @abstractmethod
    def despawn(self, entity: Entity, reason: DespawnReason) -> None:
        """Remove an object, its components and its contents from the game."""
