"""Keeps the last values of the objects that this peer despawns, for the next host."""

from __future__ import annotations

from collections.abc import Container

from replicast.kernel.tables.entity import Entity
from replicast.mesh.links.protocol import FinalValues
from replicast.objects.class_layout import ClassLayout
from replicast.storage.snapshots import snapshot_of


class OwnDespawns:
    """Lists this peer's own despawns, which a new host does not undo, with their final values."""

    def __init__(self) -> None:
        self._finals: dict[int, FinalValues] = {}

    def add(self, entity: Entity) -> None:
        """Record an object that this peer owns, and is about to despawn."""
        fields = written_by(entity.class_layout, entity.rights, snapshot_of(entity).fields)
        self._finals[entity.id] = FinalValues(entity.id, entity.epoch, tuple(fields.items()))

    def discard(self, id: int) -> None:
        """Forget a despawn that has been undone."""
        self._finals.pop(id, None)

    def keep(self, ids: Container[int]) -> None:
        """Forget the despawns of all but these objects."""
        self._finals = {id: final for id, final in self._finals.items() if id in ids}

    def among(self, ids: Container[int]) -> tuple[FinalValues, ...]:
        """Return the final values of those of these objects that this peer has despawned."""
        return tuple(final for id, final in self._finals.items() if id in ids)


def written_by(
    class_layout: ClassLayout, rights: int, fields: dict[str, bytes]
) -> dict[str, bytes]:
    """Return those of an object's packed fields that `rights` allow writing."""
    groups, columns = class_layout.groups, class_layout.columns
    return {
        name: data
        for name, data in fields.items()
        if name in columns and groups[columns[name].group].group_options.right & rights
    }
