"""`obj.net`, the one attribute that replicast adds to a replica."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from replicast.kernel.interest.proximity import SpatialIndex
from replicast.kernel.tables.entity import Entity
from replicast.objects.class_layout import layout_of
from replicast.objects.hierarchy import container_of
from replicast.objects.message import MaybeNone
from replicast.objects.respawn import add_part, parts_of, renew

if TYPE_CHECKING:
    from replicast.objects.node import Node
    from replicast.objects.player import Player
    from replicast.objects.replica import Component, Replica
    from replicast.objects.world import World

_C = TypeVar("_C", bound="Component")


class NetManager(Protocol):
    """What `Net` asks of the object manager of the node that holds the object."""

    node: Node
    hosting: bool

    @property
    def caller(self) -> Player | None:
        """The player whose call is running now, if any."""

    @property
    def predicting(self) -> bool:
        """Whether a movement method is running ahead of the host."""

    @property
    def replaying(self) -> bool:
        """Whether a step that has run before is running again."""

    def is_mine(self, entity: Entity) -> bool:
        """Return whether this node's player owns the object, or the host holds it unowned."""

    def teleport(self, entity: Entity) -> None:
        """Mark this tick's change to the object's smooth fields as a jump."""

    def newest(self, entity: Entity, name: str) -> Any:
        """Return a field's value that has arrived and is not shown yet, or None."""

    def attach(self, entity: Entity, component: Component) -> None:
        """Spawn a component as part of a spawned object."""

    def check_groups(self, groups: frozenset[Hashable]) -> None:
        """Raise TypeError for a group that this node would have to store, and cannot."""

    def note_priority(self, entity: Entity) -> None:
        """Note that the game has set a spawned object's priority."""

    def require_host(self, what: str) -> None:
        """Raise AuthorityError, naming the action `what`, unless this node is the host."""


class NetSource(Protocol):
    """What `Net` reads from `Entity.world_state`, which is a `WorldState`."""

    scene: SpatialIndex

    @property
    def world(self) -> World:
        """The view of this state that the game is given."""

    @property
    def manager(self) -> NetManager:
        """The node's object manager, which changes when a peer becomes the host."""


class Net:
    """Gives an object's id, owner, world and components. It is the object's `net` attribute."""

    __slots__ = ("_body", "_entity")

    def __init__(self, entity: Entity) -> None:
        self._entity = entity
        self._body = entity.body  # which a despawned entity does not keep alive

    @property
    def id(self) -> int:
        """The object's id, which is the same on every node and never reused.

        It is 0 until spawned.
        """
        return self._entity.id

    @property
    def alive(self) -> bool:
        """Whether the object is spawned on this node."""
        return self._entity.alive

    @property
    def in_view(self) -> bool:
        """Whether the object is spawned and being updated.

        With `keep=True`, an object that is out of view stays alive with its last known state, and
        this is False.
        """
        return self._entity.alive and not self._entity.kept

    @property
    def owner(self) -> Player | None:
        """The player who owns the object, or None."""
        owner: Player | None = self._entity.player
        return owner

    @property
    def mine(self) -> bool:
        """Whether this node's player owns the object.

        On a host, it is also True if no player does.
        """
        entity = self._entity
        source: NetSource = entity.world_state
        return entity.alive and source.manager.is_mine(entity)

    @property
    def world(self) -> World:
        """The world that the object is spawned in. Raises RuntimeError before its first spawn."""
        source: NetSource | None = self._entity.world_state
        if source is None:
            raise RuntimeError(f"this {layout_of(self._entity).name} has not been spawned")
        return source.world

    @property
    def node(self) -> Node:
        """The node that holds this copy of the object."""
        return self.world.node

    @property
    def caller(self) -> Player | MaybeNone:
        """The player who made the call that is running.

        None if the host made it, or if no call is running.
        """
        source: NetSource | None = self._entity.world_state
        return None if source is None else source.manager.caller

    @property
    def predicting(self) -> bool:
        """Whether a movement method is running ahead of the host, so its result is only a guess."""
        source: NetSource | None = self._entity.world_state
        return source is not None and source.manager.predicting

    @property
    def replaying(self) -> bool:
        """Whether a movement method is running a step again. Check it before playing a sound."""
        source: NetSource | None = self._entity.world_state
        return source is not None and source.manager.replaying

    def teleport(self) -> None:
        """Have this tick's change to the object's smooth fields drawn as a jump.

        This applies to its components too.
        """
        if self._entity.alive:
            self._source.manager.teleport(self._entity)

    def latest(self, name: str) -> Any:
        """Return the newest value of a field that has arrived from its authority.

        It differs from the attribute when the field is interpolated or predicted.
        """
        entity = self._entity
        if name not in layout_of(entity).columns:
            raise AttributeError(f"{layout_of(entity).name} has no replicated field {name!r}")
        newest = self._source.manager.newest(entity, name) if entity.alive else None
        return getattr(self._body, name) if newest is None else newest

    @property
    def parent(self) -> Replica | None:
        """The object that this component is part of, or None."""
        parent = self._entity.parent
        return parent.body if parent and self._entity in (parent.parts or ()) else None

    @property
    def container(self) -> Replica | None:
        """The object or component that has this object in a `contains=True` field, or None."""
        container = container_of(self._entity)
        return None if container is None else container.body

    @property
    def components(self) -> list[Component]:
        """The object's components, in the order that they were added."""
        return [part.body for part in parts_of(self._entity)]

    def get(self, cls: type[_C]) -> _C | None:
        """Return the object's component of class `cls` or of a subclass, or None."""
        return next((part for part in self.components if isinstance(part, cls)), None)

    def add(self, component: _C) -> _C:
        """Add a component, before or after the object is spawned, and return it.

        An object has at most one component of each class.
        """
        entity = self._entity
        if not getattr(type(component), "__component__", False):
            raise TypeError(f"add takes a Component, not {component!r}")
        if layout_of(entity).is_component:
            raise TypeError(
                f"{layout_of(entity).name} is a component, and cannot have one of its own"
            )
        part = component.__entity__
        if part.alive or (part.parent is not None and not part.id):
            raise ValueError(f"this {layout_of(part).name} is already part of an object")
        if self.get(type(component)) is not None:
            raise ValueError(f"this {layout_of(entity).name} already has a {layout_of(part).name}")
        if entity.alive:
            self._source.manager.attach(entity, component)
        else:
            part = renew(component)
            part.reason_shared = True
            add_part(entity, part)
        return component

    def remove(self, cls: type[_C]) -> _C:
        """Remove the object's component of class `cls`, and return it."""
        entity, component = self._entity, self.get(cls)
        if component is None:
            raise LookupError(f"this {layout_of(entity).name} has no {cls.__name__}")
        if entity.alive:
            self.node.despawn(component)
        else:
            entity.parts = [part for part in entity.parts or () if part.body is not component]
            if component.__entity__.store is None:  # else the parent decides who sees it go
                component.__entity__.parent = None
        return component

    @property
    def groups(self) -> frozenset[Hashable]:
        """The object's groups, set on the host.

        If it has any, only players in one of them see it.
        """
        return self._entity.groups or frozenset()

    @groups.setter
    def groups(self, groups: Iterable[Hashable]) -> None:
        entity, groups = self._entity, as_groups(groups)
        if entity.alive:
            self._source.manager.require_host("set an object's groups")
            self._source.manager.check_groups(groups)
            self._source.scene.touched.append(entity)
        entity.groups = groups or None

    @property
    def priority(self) -> float:
        """How urgently the object is sent when not everything fits.

        It multiplies the class's `priority`, and is 1 unless you set it.
        """
        return self._entity.weight / layout_of(self._entity).options.priority

    @priority.setter
    def priority(self, weight: float) -> None:
        if not 0 < weight < math.inf:
            raise ValueError(f"a priority must be positive and finite, not {weight!r}")
        self._entity.weight = weight * layout_of(self._entity).options.priority
        if self._entity.alive:
            self._source.manager.note_priority(self._entity)

    @property
    def _source(self) -> NetSource:
        """The state of the object's world. Use it only while the object is spawned."""
        source: NetSource = self._entity.world_state
        return source

    def __repr__(self) -> str:
        return f"Net(id={self.id}, owner={self.owner!r}, alive={self.alive})"


def as_groups(groups: Iterable[Hashable]) -> frozenset[Hashable]:
    """Return `groups` as a frozenset. Raise TypeError for a bare string, which is a common slip."""
    if isinstance(groups, str | bytes):
        raise TypeError(f"groups is a collection of names, as in {{{groups!r}}}")
    return frozenset(groups)
