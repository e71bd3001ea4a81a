"""`World`, the objects that a node holds, and `Past`, those objects at an earlier tick."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from replicast.kernel.tables.entity import Entity
from replicast.objects.class_layout import ClassLayout
from replicast.objects.columns import Columns, ColumnSource
from replicast.objects.net import NetSource
from replicast.objects.replica import Component, Replica

if TYPE_CHECKING:
    from replicast.objects.node import Node
    from replicast.objects.player import Player

_R = TypeVar("_R", bound=Replica)


class WorldSource(NetSource, Protocol):
    """What a `World` reads from the state behind it, which is a `WorldState`."""

    name: str
    class_layouts: list[ClassLayout]
    entities: dict[int, Entity]  # by id
    members: list[dict[Entity, Any]]  # for each class, its entities and their objects

    def column_index(self, cls: type[Replica]) -> ColumnSource:
        """Return what copies the fields of a class's objects to and from NumPy arrays."""


class World:
    """The objects that a node holds. It supports `len`, iteration and `in`."""

    def __init__(self, world_state: WorldSource) -> None:
        self._world_state = world_state
        self._stores: dict[type, list[int]] = {}  # a cache, since a world's classes never change

    @property
    def name(self) -> str:
        """The world's name, which tells a server's worlds apart."""
        return self._world_state.name

    @property
    def node(self) -> Node:
        """The node that holds this world."""
        return self._world_state.manager.node

    @property
    def players(self) -> list[Player]:
        """The players who are in this world, in the order they joined."""
        return [player for player in self.node.players if player._world_state is self._world_state]

    def all(self, cls: type[_R]) -> list[_R]:
        """Return a new list of the objects of a class and its subclasses, in order of appearance.

        Components are included only when `cls` is a component class.
        """
        world_state = self._world_state
        indices = self._stores_of(cls)
        if len(indices) == 1 and issubclass(world_state.class_layouts[indices[0]].cls, cls):
            return list(world_state.members[indices[0]].values())
        found = [e for i in indices for e in world_state.members[i] if isinstance(e.body, cls)]
        return [entity.body for entity in sorted(found, key=attrgetter("order"))]

    def having(self, component: type[Component], *others: type[Component]) -> list[Replica]:
        """Return the objects that have a component of each of these classes."""
        parents = dict.fromkeys(part.__entity__.parent for part in self.all(component))
        ordered = sorted(filter(None, parents), key=lambda entity: entity.order)
        return [e.body for e in ordered if all(e.body.net.get(c) is not None for c in others)]

    def get(self, id: int) -> Any:
        """Return the object with this `net.id`, or None if this world does not hold it."""
        entity = self._world_state.entities.get(id)
        return None if entity is None else entity.body

    def columns(self, cls: type[_R]) -> Columns[_R]:
        """Return a class's fields as NumPy arrays, in the order of `all(cls)`.

        The arrays are writable inside a `with` block.
        """
        return Columns(self._world_state.column_index(cls))

    def _stores_of(self, cls: type[Any]) -> list[int]:
        if not isinstance(cls, type):
            raise TypeError(f"expected a class, as in world.all(Ship), not {cls!r}")
        if cls not in self._stores:
            self._stores[cls] = _may_hold(self._world_state.class_layouts, cls)
        return self._stores[cls]

    def __len__(self) -> int:
        """Return how many objects the world holds, not counting components."""
        return sum(len(self._world_state.members[index]) for index in self._stores_of(Replica))

    def __bool__(self) -> bool:
        return True  # `world or server.world` must not mistake an empty world for none

    def __iter__(self) -> Iterator[Replica]:
        return iter(self.all(Replica))

    def __contains__(self, obj: object) -> bool:
        return (
            isinstance(obj, Replica)
            and obj.net.alive
            and obj.__entity__.world_state is self._world_state
        )

    def __repr__(self) -> str:
        return f"<World {self.name!r} with {len(self)} objects>"


class Past:
    """The world as a player saw it earlier. `with node.rewind(player) as past` gives you one.

    Inside the block, smooth fields read as they were drawn at `past.tick`.
    """

    def __init__(self, world: World, tick: float, saw: Callable[[Entity], bool]) -> None:
        self.tick = tick
        self._world = world
        self._saw = saw

    def all(self, cls: type[_R]) -> list[_R]:
        """Return the objects of a class that the player could see then, and that still exist."""
        return [obj for obj in self._world.all(cls) if self._saw(obj.__entity__)]


def _may_hold(class_layouts: list[ClassLayout], cls: type[Any]) -> list[int]:
    """Return the indices of the classes whose objects may be instances of `cls`.

    `cls` may be a node's own subclass or a mixin, which the schema does not list.
    """
    if not issubclass(cls, Replica):
        return list(range(len(class_layouts)))
    listed = any(layout.cls is cls for layout in class_layouts)
    return [
        index
        for index, layout in enumerate(class_layouts)
        if issubclass(layout.cls, Component) == issubclass(cls, Component)
        and (issubclass(layout.cls, cls) or not listed)
    ]
