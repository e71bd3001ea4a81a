"""The objects that a node holds, as a game sees them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from replicast.objects.class_layout import ClassLayout
from replicast.objects.columns import Columns
from replicast.objects.replica import Component, Replica

if TYPE_CHECKING:
    from replicast.nodes.shared.base import Node
    from replicast.objects.player import Player
    from replicast.replication.numpy_columns import ColumnIndex
    from replicast.replication.world_state import WorldState

_R = TypeVar("_R", bound=Replica)


class World:
    """The objects that a node holds. It has a length, and can be iterated and asked `in`."""

    def __init__(self, world_state: WorldState) -> None:
        self._world_state = world_state
        self._gatherings: dict[type, ColumnIndex] = {}
        self._stores: dict[type, list[int]] = {}  # a home's classes never change

    @property
    def name(self) -> str:
        return self._world_state.name

    @property
    def node(self) -> Node:
        return self._world_state.manager.node

    @property
    def players(self) -> list[Player]:
        """The players who are in this world, in the order they joined."""
        return [player for player in self.node.players if player._world_state is self._world_state]

    def all(self, cls: type[_R]) -> list[_R]:
        """A snapshot of the objects of a class and its subclasses, in the order they appeared.

        Components are included only when `cls` is a component's class.
        """
        world_state = self._world_state
        indices = self._stores_of(cls)
        if len(indices) == 1 and issubclass(world_state.class_layouts[indices[0]].cls, cls):
            return list(world_state.members[indices[0]].values())
        found = [e for i in indices for e in world_state.members[i] if isinstance(e.body, cls)]
        return [entity.body for entity in sorted(found, key=lambda entity: entity.order)]

    def having(self, component: type[Component], *others: type[Component]) -> list[Replica]:
        """The objects that have a component of each of these classes."""
        parents = dict.fromkeys(part.__entity__.parent for part in self.all(component))
        ordered = sorted(filter(None, parents), key=lambda entity: entity.order)
        return [e.body for e in ordered if all(e.body.net.get(c) is not None for c in others)]

    def get(self, id: int) -> Any:
        """The object with this `net.id`, if this node holds it."""
        entity = self._world_state.entities.get(id)
        return None if entity is None else entity.body

    def columns(self, cls: type[_R]) -> Columns[_R]:
        """NumPy arrays of a class's fields, in the order of `all(cls)`. Writable inside `with`."""
        try:
            from replicast.replication.numpy_columns import ColumnIndex
        except ImportError as error:
            raise ImportError("columns() needs NumPy: pip install numpy") from error
        gathering = self._gatherings.get(cls)
        if gathering is None or gathering.changes != self._world_state.changes:
            gathering = self._gatherings[cls] = ColumnIndex(self._world_state, cls, self.all(cls))
        return Columns(gathering)

    def _stores_of(self, cls: type[Any]) -> list[int]:
        if not isinstance(cls, type):
            raise TypeError(f"expected a class, as in world.all(Ship), not {cls!r}")
        if cls not in self._stores:
            self._stores[cls] = _may_hold(self._world_state.class_layouts, cls)
        return self._stores[cls]

    def __len__(self) -> int:
        """How many objects it holds, not counting components."""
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


def _may_hold(class_layouts: list[ClassLayout], cls: type[Any]) -> list[int]:
    """The stores that may hold instances of `cls`, which may be a node's own subclass or mixin."""
    if not issubclass(cls, Replica):
        return list(range(len(class_layouts)))
    listed = any(class_layout.cls is cls for class_layout in class_layouts)
    return [
        index
        for index, class_layout in enumerate(class_layouts)
        if issubclass(class_layout.cls, Component) == issubclass(cls, Component)
        and (issubclass(class_layout.cls, cls) or not listed)
    ]
