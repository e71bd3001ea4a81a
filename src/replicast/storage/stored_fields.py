"""Names each stored value by its field and its type, and keeps those that this build lacks.

A value is stored under a name such as "gold: int". A number is stored as its 64-bit cells, and
anything else as it would be sent. A build therefore never misreads a value as another type, even if
a field was removed and its name was used again later.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from functools import lru_cache

from replicast.kernel.bits import BitReader, BitWriter, Malformed
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.objects.class_layout import ClassLayout, layout_of
from replicast.replication.world_state import store_of
from replicast.storage.snapshots import ObjectSnapshot, snapshot_of
from replicast.storage.stored_names import (
    Recode,
    class_stored_as,
    fields_stored_as,
    stored_class_name,
    stored_name,
)

CACHED_FORMS = 1024  # combinations of a stored class's name and those of its values


class StoredFields:
    """Converts snapshots to and from their stored form, for the classes of one build."""

    def __init__(self, class_layouts: Iterable[ClassLayout]) -> None:
        self.unknown: dict[Entity, dict[str, bytes]] = {}  # stored values that have no field here
        self._layouts = list(class_layouts)
        self._columns = {
            layout: {stored_name(column, layout): column for column in layout.columns.values()}
            for layout in self._layouts
        }
        self._match = lru_cache(CACHED_FORMS)(self._find_match)

    def _find_match(
        self, cls: str, names: tuple[str, ...]
    ) -> tuple[str, dict[str, tuple[Column, Recode]]]:
        layout = class_stored_as(cls, self._layouts)
        return (cls, {}) if layout is None else (layout.name, fields_stored_as(names, layout))

    def snapshot_of(self, entity: Entity) -> ObjectSnapshot:
        """Return an object's snapshot in its stored form, with the values that were kept for it."""
        snapshot, fields = snapshot_of(entity), dict(self.unknown.get(entity, ()))
        layout = self._layouts[store_of(entity).index]  # its own may be a registered subclass's
        for name, column in self._columns[layout].items():
            data = snapshot.fields[column.name]
            if column.kind.form != "blob":
                source = BitReader(data)
                words = [source.sized() for _ in range(column.width)]
                data = struct.pack(f"<{column.width}Q", *words)
            fields[name] = data
        snapshot.cls, snapshot.fields = stored_class_name(layout), fields
        return snapshot

    def convert(self, snapshot: ObjectSnapshot) -> None:
        """Change what this build knows to its own names, and to what `apply_snapshot` reads."""
        fields, out = snapshot.fields, BitWriter()
        snapshot.cls, matched = self._match(snapshot.cls, tuple(fields))
        for name, (column, recode) in matched.items():
            data = recode(fields.pop(name))
            if column.kind.form != "blob" and ": " in name:
                if len(data) != 8 * column.width:
                    raise Malformed(f"{column.kind.label} is stored in {len(data)} bytes")
                for word in struct.unpack(f"<{column.width}Q", data):
                    out.sized(word)
                data = out.take()
            fields[column.name] = data

    def keep_unknown(self, entity: Entity, snapshot: ObjectSnapshot) -> None:
        """Keep the values of a converted snapshot that the object has no field for."""
        columns = layout_of(entity).columns
        if unknown := {name: data for name, data in snapshot.fields.items() if name not in columns}:
            self.unknown[entity] = unknown
        else:
            self.unknown.pop(entity, None)
