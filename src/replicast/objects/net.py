"""`obj.net`: the one attribute that replicast adds to a replica."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from replicast.kernel.tables.entity import Entity
from replicast.objects.respawn import parts_of, renew

if TYPE_CHECKING:
    from replicast.nodes.shared.base import Node
    from replicast.objects.player import Player
    from replicast.objects.replica import Component, Replica
    from replicast.objects.world import World

_C = TypeVar("_C", bound="Component")


class Net:
    """What replicast knows about one object: `obj.net`."""

    __slots__ = ("_entity",)

    def __init__(self, entity: Entity) -> None:
        self._entity = entity

    @property
    def id(self) -> int:
        """The same on every node, and never reused. 0 until the object is spawned."""
        return self._entity.id

    @property
    def alive(self) -> bool:
        """Whether it is spawned on this node."""
        return self._entity.alive

    @property
    def in_view(self) -> bool:
        """False for an object whose class has `keep`, while it holds only its last known state."""
        return self._entity.alive and not self._entity.kept

    @property
    def owner(self) -> Player | None:
        """The player that it belongs to, if any."""
        owner: Player | None = self._entity.player
        return owner

    @property
    def mine(self) -> bool:
        """Whether this node's player owns it; on a host, also whether no player does."""
        entity = self._entity
        return entity.alive and bool(entity.world_state.manager.is_mine(entity))

    @property
    def world(self) -> World:
        """Where it is spawned. Raises RuntimeError before its first spawn."""
        if self._entity.world_state is None:
            raise RuntimeError(f"this {self._entity.class_layout.name} has not been spawned")
        world: World = self._entity.world_state.world
        return world

    @property
    def node(self) -> Node:
        """The node that holds this copy."""
        return self.world.node

    @property
    def caller(self) -> Player | None:
        """Inside one of its calls, the player who made it; None for the host."""
        world_state = self._entity.world_state
        return None if world_state is None else world_state.manager.caller

    @property
    def predicting(self) -> bool:
        """Whether a movement method is running ahead of the host, and so only guessing."""
        world_state = self._entity.world_state
        return world_state is not None and world_state.manager.predicting

    @property
    def replaying(self) -> bool:
        """Whether a movement method is running a step again. Sounds and effects check this."""
        world_state = self._entity.world_state
        return world_state is not None and world_state.manager.replaying

    def teleport(self) -> None:
        """Have this tick's change to its smooth fields, and its components', drawn as a jump."""
        if self._entity.alive:
            self._entity.world_state.manager.teleport(self._entity)

    def latest(self, name: str) -> Any:
        """A field's newest value from its authority, where the attribute is drawn or predicted."""
        entity = self._entity
        if name not in entity.class_layout.columns:
            raise AttributeError(f"{entity.class_layout.name} has no replicated field {name!r}")
        newest = entity.world_state.manager.newest(entity, name) if entity.alive else None
        return getattr(entity.body, name) if newest is None else newest

    @property
    def parent(self) -> Replica | None:
        """The object that a component is part of."""
        parent = self._entity.parent
        return parent.body if parent and self._entity in (parent.parts or ()) else None

    @property
    def components(self) -> list[Component]:
        """Its components, in the order they were added."""
        return [part.body for part in parts_of(self._entity)]

    def get(self, cls: type[_C]) -> _C | None:
        """Its component of that class or a subclass, or None."""
        return next((part for part in self.components if isinstance(part, cls)), None)

    def add(self, component: _C) -> _C:
        """Give it a component, before or after it is spawned. It has at most one of each class."""
        entity = self._entity
        if not getattr(type(component), "__component__", False):
            raise TypeError(f"add takes a Component, not {component!r}")
        if entity.class_layout.is_component:
            raise TypeError(
                f"{entity.class_layout.name} is a component, and cannot have one of its own"
            )
        part = component.__entity__
        if part.alive or (part.parent is not None and not part.id):
            raise ValueError(f"this {part.class_layout.name} is already part of an object")
        if self.get(type(component)) is not None:
            raise ValueError(
                f"this {entity.class_layout.name} already has a {part.class_layout.name}"
            )
        if entity.alive:
            entity.world_state.manager.attach(entity, component)
        else:
            part = renew(component)
            part.parent, part.fate_shared = entity, True
            entity.parts = [*(entity.parts or ()), part]
        return component

    def remove(self, cls: type[_C]) -> _C:
        """Take away its component of that class, and return it."""
        entity, component = self._entity, self.get(cls)
        if component is None:
            raise LookupError(f"this {entity.class_layout.name} has no {cls.__name__}")
        if entity.alive:
            self.node.despawn(component)
        else:
            entity.parts = [part for part in entity.parts or () if part.body is not component]
            if component.__entity__.store is None:  # else it still decides who sees its end
                component.__entity__.parent = None
        return component

    @property
    def groups(self) -> frozenset[Hashable]:
        """On the host: if there are any, only players in one of them see it."""
        return self._entity.groups or frozenset()

    @groups.setter
    def groups(self, groups: Iterable[Hashable]) -> None:
        entity = self._entity
        if entity.alive:
            entity.world_state.manager.require_host("set an object's groups")
            entity.world_state.scene.touched.append(entity)
        entity.groups = as_groups(groups) or None

    @property
    def priority(self) -> float:
        """Its weight when not everything fits, on top of its class's. 1 unless the game sets it."""
        return float(self._entity.weight / self._entity.class_layout.options.priority)

    @priority.setter
    def priority(self, weight: float) -> None:
        if not 0 < weight < math.inf:
            raise ValueError(f"a priority must be positive and finite, not {weight!r}")
        self._entity.weight = weight * self._entity.class_layout.options.priority

    def __repr__(self) -> str:
        return f"Net(id={self.id}, owner={self.owner!r}, alive={self.alive})"


def as_groups(groups: Iterable[Hashable]) -> frozenset[Hashable]:
    if isinstance(groups, str | bytes):
        raise TypeError(f"groups is a collection of names, as in {{{groups!r}}}")
    return frozenset(groups)
