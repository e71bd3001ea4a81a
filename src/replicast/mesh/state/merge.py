"""Tracks how new a peer's copy of each field is, and merges several peers' copies into the newest.

A field's *stamp* is the tick at which its writer sent it. Ticks keep rising from one host to the
next, so hosts' stamps can be compared across terms. An owner stamps with its own ticks, which can
be compared only within an epoch. A copy of an owner's field that came by way of the host has the
host's tick, and ranks below every owner's stamp. Owners' stamps count half ticks, because the
values in an owner's nomination lie between two of its state packets.

After a crash, the merge starts from a backup's whole tick. That settles each object's owner and
every field that the host wrote, so the peers' copies compete only for the fields of owners.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field, replace
from typing import Final

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.mesh.links.protocol import HeldObjects
from replicast.mesh.state.backup_store import WholeTick
from replicast.mesh.state.final_values import written_by
from replicast.mesh.state.visibility_log import newer
from replicast.objects.class_layout import ClassLayout
from replicast.objects.schema_comparison import OurNames
from replicast.replication.receiver import Receiver
from replicast.replication.world_state import delegable
from replicast.schema.roles import ALL_RIGHTS, EVERYONE, HOST_RIGHT
from replicast.storage.snapshots import (
    ObjectSnapshot,
    pack_snapshots,
    rename_snapshot,
    snapshot_of,
    unpack_snapshots,
)

FROM_OWNER: Final = 1 << 48  # added to a stamp that is in the owner's ticks
WEAKEST: Final = 1  # the stamp of a value that is out of view, or was computed for this viewer
BACKUP: Final = 0  # stands for the backup among the holders, whose ids are players'
MOST_EPOCHS: Final = 1 << 48
PIECE_BYTES: Final = 8 << 20  # keeps each value within the size limit of any message

Stamp = Callable[[Entity, int], int]
"""Returns the stamp of one group of an object's fields, or 0 if this peer does not hold it."""


def held_objects(entities: Iterable[Entity], stamp: Stamp) -> HeldObjects:
    """Pack this peer's copies of some objects, with the stamp of each group of fields."""
    snapshots, stamps, visibility = [], [], []
    for entity in entities:
        whole = replace(snapshot_of(entity), groups=frozenset(), tie=0)  # `visibility` has those
        by_stamp: dict[int, dict[str, bytes]] = {}
        for index, group in enumerate(entity.class_layout.groups):
            for column in group.columns if (tick := stamp(entity, index)) else ():
                by_stamp.setdefault(tick, {})[column.name] = whole.fields[column.name]
        for tick, fields in by_stamp.items() or [(0, {})]:
            snapshots.append(replace(whole, fields=fields))
            stamps.append(tick)
            visibility.append(entity.visibility)
    packed = pack_snapshots(snapshots)
    pieces = (packed[at : at + PIECE_BYTES] for at in range(0, len(packed), PIECE_BYTES))
    return HeldObjects(tuple(pieces), tuple(stamps), tuple(visibility))


def _snapshots_in(held: HeldObjects) -> list[ObjectSnapshot]:
    snapshots = unpack_snapshots(b"".join(held.snapshots))
    if not len(snapshots) == len(held.stamps) == len(held.visibility):
        raise Malformed("the parts of a peer's held objects do not match")
    return snapshots


@dataclass(slots=True)
class MergedObject:
    """One object, with the newest value of each field among all the peers that hold it."""

    snapshot: ObjectSnapshot  # from the peer with the newest knowledge of the owner
    visibility: bytes
    rank: tuple[int, int]
    holders: dict[int, int] = field(default_factory=dict)  # each holder's epoch for it
    values: dict[str, tuple[tuple[int, int], int, bytes]] = field(default_factory=dict)
    reports: list[tuple[int, dict[str, bytes]]] = field(default_factory=list)  # and their holders
    saved_epoch: int | None = None  # in the backup, if that has the object
    settled: Container[str] = ()  # the fields whose values in the backup stand

    def witnesses(self, name: str) -> set[int]:
        """Return the peers that hold a field's newest value."""
        data = self.values[name][2]
        return {holder for holder, fields in self.reports if fields.get(name) == data}

    def fields_beyond(self, holder: int) -> dict[str, bytes]:
        """Return the packed fields whose newest value came from a peer other than `holder`."""
        return {name: data for name, (_, whose, data) in self.values.items() if whose != holder}


class StateMerger:
    """Merges several peers' copies of objects. On a tie, the copy that was added first wins."""

    def __init__(self, class_layouts: Iterable[ClassLayout]) -> None:
        self.objects: dict[int, MergedObject] = {}
        self._class_layouts = {class_layout.name: class_layout for class_layout in class_layouts}

    def start_from(self, whole: WholeTick, survivors: Container[int]) -> None:
        """Take a backup's objects, before any peer's are added."""
        for id, saved in whole.objects.items():
            snapshot, class_layout = saved.snapshot, self._class_layouts.get(saved.snapshot.cls)
            if class_layout is None or snapshot.epoch >= MOST_EPOCHS:
                continue
            handed_over = snapshot.owner == whole.host and whole.host in survivors
            owners = ~HOST_RIGHT if handed_over else saved.delegated
            rank = snapshot.epoch, whole.tick
            fields = written_by(class_layout, ALL_RIGHTS, snapshot.fields)  # those of this build
            merged = self.objects[id] = MergedObject(snapshot, saved.visibility, rank)
            merged.values = {name: (rank, BACKUP, data) for name, data in fields.items()}
            merged.reports.append((BACKUP, fields))
            merged.saved_epoch = snapshot.epoch
            merged.settled = fields.keys() - written_by(class_layout, owners, fields).keys()

    def add(self, holder: int, frame_tick: int, held: HeldObjects, names: OurNames) -> None:
        """Merge one peer's objects. Raise `Malformed`, and add nothing, if they are unreadable."""
        for snapshot, stamp, visibility in zip(_snapshots_in(held), *held[1:], strict=True):
            rename_snapshot(snapshot, names)
            class_layout = self._class_layouts.get(snapshot.cls)
            if class_layout is None or snapshot.epoch >= MOST_EPOCHS:
                continue
            rank = snapshot.epoch, frame_tick
            merged = self.objects.setdefault(snapshot.id, MergedObject(snapshot, visibility, rank))
            if merged.snapshot.cls != snapshot.cls:
                continue
            settled = merged.settled
            if merged.saved_epoch is None:
                if rank > merged.rank:
                    merged.snapshot, merged.rank = snapshot, rank
            elif snapshot.epoch > merged.saved_epoch:  # a gift or a correction that is undone
                merged.snapshot.epoch = max(merged.snapshot.epoch, snapshot.epoch + 1)
                settled = merged.snapshot.fields
            merged.visibility = newer(merged.visibility, visibility)
            merged.holders[holder] = snapshot.epoch
            for name in snapshot.fields.keys() & class_layout.columns.keys():
                owners = (
                    class_layout.groups[class_layout.columns[name].group].group_options.right
                    & ~HOST_RIGHT
                )
                age = snapshot.epoch if owners else 0, stamp
                if name not in merged.values or (
                    name not in settled and age > merged.values[name][0]
                ):
                    merged.values[name] = age, holder, snapshot.fields[name]
            merged.reports.append((holder, snapshot.fields))


class FieldVersions:
    """Keeps the stamps of rows whose session has ended, for use in the next merge."""

    def __init__(self) -> None:
        self.frame_tick = 0
        self._host = 0  # the player id of the host that sent the frame of `frame_tick`
        self._stamps: dict[tuple[Entity, int], int] = {}  # from the last host to send a world
        self._closed_rows: dict[tuple[Entity, int], tuple[int, int]] = {}  # an epoch and a stamp

    def close_row(self, entity: Entity, group: int, stamp: int) -> None:
        """Keep the stamp of a row that its owner has stopped sending.

        The higher stamp is kept, because a new host may have taken a later value from a nomination
        than its direct session brought.
        """
        self._closed_rows[entity, group] = (
            entity.epoch,
            max(stamp, self.closed_stamp(entity, group)),
        )

    def close_session(self, receiver: Receiver) -> None:
        """Keep the stamps of all the rows of a direct session that is ending."""
        for entity, group, tick in receiver.row_ticks():
            self.close_row(entity, group, owners_stamp(tick))

    def prune(self) -> None:
        """Forget the owners' stamps for objects that have been despawned."""
        self._closed_rows = {key: at for key, at in self._closed_rows.items() if key[0].alive}

    def closed_stamp(self, entity: Entity, group: int) -> int:
        """Return the kept stamp of a row that came from its owner in this epoch, or 0."""
        epoch, stamp = self._closed_rows.get((entity, group), (-1, 0))
        return stamp if epoch == entity.epoch else 0

    def supersede(self, entity: Entity, group: int) -> None:
        """Forget a row's stamps, because the current host's copy is replacing it."""
        self._closed_rows.pop((entity, group), None)
        self._stamps.pop((entity, group), None)

    def close_term(self, receiver: Receiver, host: int) -> None:
        """Keep the stamps of the rows that came from a host whose term has ended.

        That host's copy of its predecessor's own fields outranks all that the predecessor sent. A
        row whose copy was not applied keeps its earlier stamp.
        """
        former, self._host = self._host, host
        standing, self._stamps, self.frame_tick = self._stamps, {}, receiver.frame_tick
        for entity, group, tick in receiver.row_ticks():
            if (
                entity.class_layout.groups[group].group_options.computed
                and not entity.body.net.mine
            ):
                tick = WEAKEST
            sender = former if former and entity.owner == former else host
            stamp = standing.get((entity, group)) or stamp_for(entity, group, tick, sender)
            self._stamps[entity, group] = stamp

    def close_own_term(self, entities: Iterable[Entity], tick: int, stamp: Stamp) -> None:
        """Keep the stamps of every row, when this peer hands over after hosting."""
        self.frame_tick = tick
        self._stamps = {
            (entity, group): stamp(entity, group)
            for entity in entities
            for group in range(len(entity.class_layout.groups))
        }

    def clear(self) -> None:
        """Forget the stamps from earlier hosts, when this peer becomes the host."""
        self._stamps = {}

    def reset(self) -> None:
        """Forget every stamp, because the game has gone on without this peer."""
        self._stamps, self._closed_rows, self._host = {}, {}, 0

    def stamp(self, entity: Entity, group: int) -> int:
        """Return a row's stamp from the previous host, or 0 if this peer lacks the row.

        The last known value of an object that is out of view has the stamp `WEAKEST`.
        """
        group_options = entity.class_layout.groups[group].group_options
        last_known = entity.kept and group_options.visible is EVERYONE
        return self._stamps.get((entity, group), WEAKEST if last_known else 0)


def stamp_for(entity: Entity, group: int, tick: int, sender: int) -> int:
    """Return the stamp of a row that the player `sender` sent, or holds, at its own `tick`."""
    owners = entity.class_layout.groups[group].group_options.right & delegable(entity)
    return owners_stamp(tick) if owners and entity.owner == sender else tick


def owners_stamp(tick: int) -> int:
    """Return the stamp of a row that its owner sent at `tick`. 0 means no row, and stays 0."""
    return tick and FROM_OWNER + 2 * tick
