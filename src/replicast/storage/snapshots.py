"""Encodes whole objects for a node that takes them over, including what viewers are not sent.

    snapshots  count of classes; each one's name and field names; count of snapshots; each snapshot
    snapshot   class, id, owner, epoch, extra, groups, tie, priority; each field: present:1, value

Classes and fields are stored by name. A numeric field is stored exactly, whatever its precision,
and any other field as it would be sent. The reader skips the fields that its build lacks, and
fields that the snapshot lacks keep their defaults. Types are not stored, so the caller must first
check that the two builds' schemas agree.
"""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Final

from replicast.kernel.bits import BitReader, BitWriter, Malformed
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.objects.class_layout import ClassLayout
from replicast.objects.schema_comparison import OurNames
from replicast.replication.blob_fields import BlobField
from replicast.replication.receiver import MOST_PLAYERS
from replicast.replication.world_state import store_of
from replicast.schema.finite import require_finite
from replicast.storage.groups import pack_groups, unpack_groups

_PRIORITY: Final = struct.Struct("<d")


@dataclass(slots=True)
class ObjectSnapshot:
    """Holds one object's identity, interest settings and encoded field values, by field name."""

    cls: str
    id: int
    owner: int
    epoch: int
    extra: bytes  # a level object's key, or the id of a component's parent
    groups: frozenset[Hashable]
    tie: int  # the id of the first object of its tie, or 0
    priority: float
    fields: dict[str, bytes]


def snapshot_of(entity: Entity) -> ObjectSnapshot:
    """Return a snapshot of an object that is in a world. References are stored as ids."""
    layout: ClassLayout = entity.class_layout
    tables, columns = store_of(entity).tables, layout.columns
    fields = {name: _value_of(column, tables, entity.row) for name, column in columns.items()}
    return ObjectSnapshot(
        layout.name,
        entity.id,
        entity.owner,
        entity.epoch,
        entity.extra,
        entity.groups or frozenset(),
        entity.tie[0].id if entity.tie else 0,
        entity.weight / layout.options.priority,
        fields,
    )


def rename_snapshot(snapshot: ObjectSnapshot, names: OurNames) -> None:
    """Change another build's names in a snapshot to those of this build."""
    if snapshot.cls in names:
        snapshot.cls, fields = names[snapshot.cls]
        snapshot.fields = {fields.get(name, name): data for name, data in snapshot.fields.items()}


def _value_of(column: Column, tables: list[Any], row: int) -> bytes:
    table = tables[column.group]
    if isinstance(values := table.blobs[column.offset], BlobField):
        values.catch_up(row)
        return values.encode(row)
    out, at = BitWriter(), row * table.width + column.offset
    for offset in range(at, at + column.width):
        out.sized(table.cells[offset])
    return out.take()


def apply_snapshot(
    entity: Entity, fields: Mapping[str, bytes], old: dict[str, Any] | None, by_player: bool = False
) -> None:
    """Write a snapshot's values to an object, even if this node has no authority over them.

    If any value is bad, this raises `Malformed` and writes none. With `by_player`, that includes a
    NaN or infinity that a player may not add. Former values are put in `old`. References are
    resolved at the world's next `relink`.
    """
    tables, row = store_of(entity).tables, entity.row
    layout: ClassLayout = entity.class_layout
    columns = [column for name, column in layout.columns.items() if name in fields]
    values = [_parse(column, tables[column.group], fields[column.name]) for column in columns]
    for column in columns if by_player else ():
        _require_finite(column, tables[column.group], row, fields[column.name])
    for column, value in zip(columns, values, strict=True):
        table = tables[column.group]
        if isinstance(blobs := table.blobs[column.offset], BlobField):
            blobs.receive(row, value, old)
            continue
        former = column.load(table, row)
        column.store(table, row, value)
        if table.relayed or entity.rights & table.right:
            table.touch(row)
        if old is not None and former != value:
            old.setdefault(column.name, former)


def check_fields(class_layout: ClassLayout, tables: list[Any], fields: Mapping[str, bytes]) -> None:
    """Raise `Malformed` if any of a snapshot's values cannot be decoded, and write nothing."""
    for name, column in class_layout.columns.items():
        if name in fields:
            _parse(column, tables[column.group], fields[name])


def _parse(column: Column, table: Any, data: bytes) -> Any:
    kind, source = column.kind, BitReader(data)
    if kind.form == "blob":
        return table.blobs[column.offset].parse(data, False)
    words = [source.sized() for _ in range(column.width)]
    return value_in(kind, struct.pack(f"<{column.width}Q", *words))


def _require_finite(column: Column, table: Any, row: int, data: bytes) -> None:
    if column.kind.form == "blob":
        table.blobs[column.offset].parse_from_player(row, data, False)
    else:
        require_finite(column.kind, _parse(column, table, data), column.load(table, row), Malformed)


def value_in(kind: Any, cells: bytes) -> Any:
    """Decode and check a numeric field's value from another machine's copy of its cells."""
    try:
        if kind.form in ("real", "vector"):
            reals = struct.unpack(f"<{len(kind.quantizers)}d", cells)
            return kind.check(reals if kind.form == "vector" else reals[0])
        number = kind.quantizers[0].check_int(int.from_bytes(cells, "little", signed=True))
    except ValueError as error:
        raise Malformed(str(error)) from None
    return kind.members[number] if kind.form == "choice" else number


def pack_snapshots(snapshots: Iterable[ObjectSnapshot]) -> bytes:
    """Encode snapshots as bytes, with each class's field names written only once."""
    snapshots = list(snapshots)
    classes: dict[str, dict[str, None]] = {}
    for snapshot in snapshots:
        classes.setdefault(snapshot.cls, {}).update(dict.fromkeys(snapshot.fields))
    out, codes, last = BitWriter(), {name: code for code, name in enumerate(classes)}, 0
    out.small(len(classes), 2)
    for name, fields in classes.items():
        out.blob(json.dumps([name, *fields]).encode())
    out.sized(len(snapshots))
    for snapshot in snapshots:
        out.small(codes[snapshot.cls], 0)
        out.difference(snapshot.id, last, 0)
        out.small(snapshot.owner, 0)
        out.small(snapshot.epoch, 0)
        out.blob(snapshot.extra)
        out.blob(pack_groups(snapshot.groups))
        out.sized(snapshot.tie)
        out.blob(b"" if snapshot.priority == 1 else _PRIORITY.pack(snapshot.priority))
        for name in classes[snapshot.cls]:
            out.flag(name in snapshot.fields)
            if name in snapshot.fields:
                out.blob(snapshot.fields[name])
        last = snapshot.id
    return out.take()


def unpack_snapshots(data: bytes) -> list[ObjectSnapshot]:
    """Decode what `pack_snapshots` wrote, or raise `Malformed`."""
    source, last = BitReader(data), 0
    classes = [_names(source.blob()) for _ in range(source.below(len(data) + 1, 2))]
    snapshots = []
    for _ in range(source.sized()):
        cls, *names = classes[source.below(len(classes), 0)]
        last = source.difference(last, 0)
        owner, epoch = source.below(MOST_PLAYERS, 0), source.below(1 << 60, 0)
        extra, groups, tie = source.blob(), unpack_groups(source.blob()), source.sized()
        priority = _priority(source.blob())
        fields = {name: source.blob() for name in names if source.flag()}
        snapshots.append(
            ObjectSnapshot(cls, last, owner, epoch, extra, groups, tie, priority, fields)
        )
    return snapshots


def _priority(data: bytes) -> float:
    priority: float = _PRIORITY.unpack(data)[0] if len(data) == _PRIORITY.size else 1.0
    if not 0 < priority < math.inf:
        raise Malformed("a snapshot's priority is out of range")
    return priority


def _names(data: bytes) -> list[str]:
    names = _json(data)
    if not names or not all(type(name) is str for name in names):
        raise Malformed("a snapshot's class cannot be read")
    return names


def _json(data: bytes) -> list[Any]:
    try:
        if type(parsed := json.loads(data)) is list:
            return parsed
    except (ValueError, RecursionError):
        pass
    raise Malformed("a list of names cannot be read")
