"""Says what may be put in a container, and who owns and writes it there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Final, Protocol

from replicast.kernel.tables.entity import Entity
from replicast.objects.class_layout import layout_of
from replicast.objects.hierarchy import (
    container_of,
    depth_of,
    height_of,
    outermost,
)
from replicast.objects.respawn import parts_of

MAX_NESTING: Final = 16  # containers around one object
_ONE_PLACE: Final = "an object is in one place at most"


class ContentsManager(Protocol):
    """What containment needs from the object manager of its node."""

    hosting: bool

    def check_content(self, entity: Entity, label: str) -> None:
        """Raise if this node may not put the object in the field `label`, or spawn it there."""

    def spawn_content(self, obj: Any, container: Entity) -> None:
        """Spawn an object in the world of a container, with the same owner."""

    def withdraw_content(self, entity: Entity) -> None:
        """Despawn an object that is about to be spawned in its container's world."""

    def follow_container(self, entity: Entity) -> None:
        """Update the owner and rights of an object that has entered or left a container."""

    def revoke(self, entity: Entity) -> None:
        """Discard the owner's writes that are in flight, and send the owner the host's values."""


class EntryCheck:
    """Checks the objects that one operation would put in containers, before it changes anything."""

    def __init__(self, manager: ContentsManager) -> None:
        self._manager = manager
        self._placed: dict[Entity, str] = {}  # the field that each object is going into
        self._around: list[Entity] = []  # the unspawned containers that are being looked into

    def entering(self, objects: Iterable[Any], container: Entity, label: str) -> None:
        """Raise unless all the objects may be put in the field `label` of a spawned container."""
        self._around = [outermost(container)]
        for obj in objects:
            entity = obj.__entity__
            if entity.id and not entity.alive:
                advice = "spawn it again first"
                raise ValueError(f"{label} cannot take a despawned {_name(entity)}; {advice}")
            self._check(entity, label, depth_of(container) + 1)

    def spawning(self, entity: Entity, parent: Entity | None = None) -> None:
        """Raise unless an object, or a component of `parent`, may be spawned with its contents."""
        self._around = [outermost(parent)] if parent else []
        self._look_into(entity, depth_of(parent) if parent else 0)

    def _look_into(self, entity: Entity, depth: int) -> None:
        self._around.append(entity)
        for label, obj in unspawned_contents(entity):
            self._check(obj.__entity__, label, depth + 1)
        self._around.pop()

    def _check(self, entity: Entity, label: str, depth: int) -> None:
        name = _name(entity)
        if layout_of(entity).is_component:
            raise TypeError(f"{label} cannot contain a {name}, which is a component")
        if entity in self._around:
            raise ValueError(f"{label} cannot take this {name}, which would then contain itself")
        if entity in self._placed:
            also = "twice" if self._placed[entity] == label else f"as {self._placed[entity]} does"
            raise ValueError(f"{label} cannot take the same {name} {also}; {_ONE_PLACE}")
        self._placed[entity] = label
        self._manager.check_content(entity, label)
        if entity.inside is not None and container_of(entity) is not None:
            raise doubled(label, entity, entity.inside.label)
        if depth + (height_of(entity) if entity.alive else 0) > MAX_NESTING:
            limit = f"containers nest at most {MAX_NESTING} deep"
            raise ValueError(f"{label} cannot take this {name}: {limit}")
        if not entity.alive:
            self._look_into(entity, depth)


def doubled(label: str, entity: Entity, where: str) -> ValueError:
    """Return the error for an object that would be in the field `label` as well as in `where`."""
    advice = f"{_ONE_PLACE}, so take it out first"
    return ValueError(f"{label} cannot take a {_name(entity)} that is in {where}; {advice}")


def unspawned_contents(entity: Entity) -> Iterator[tuple[str, Any]]:
    """Yield what an unspawned object and its components contain, each with its field's label."""
    for each in (entity, *parts_of(entity)):
        for column in layout_of(each).containing:
            for obj in column.kind.references(getattr(each.body, column.name)):
                if obj.__entity__.alive or goes_with_container(obj.__entity__):
                    yield column.kind.label, obj


def goes_with_container(entity: Entity) -> bool:
    """Return whether an unspawned object is new, or was despawned only with its container."""
    return not entity.alive and (not entity.id or entity.reason_shared)


def _name(entity: Entity) -> str:
    return layout_of(entity).name
