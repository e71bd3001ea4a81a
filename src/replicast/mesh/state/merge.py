"""What a peer holds, with how new each part of it is; and the newest of what several hold.

A field's *stamp* is the tick at which its writer sent it. Ticks rise from one host to the next, so
a host's are comparable across terms. An owner's are its own, and are comparable within an epoch. A
copy of an owner's field that came by way of the host has the host's tick, and ranks below them.
An owner's count half ticks, since what it pledges lies between two of its states.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Final

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.mesh.links.protocol import HeldObjects
from replicast.objects.class_layout import ClassLayout
from replicast.replication.receiver import Receiver
from replicast.replication.world_state import delegable
from replicast.schema.roles import EVERYONE, HOST_RIGHT
from replicast.storage.snapshots import (
    ObjectSnapshot,
    pack_snapshots,
    snapshot_of,
    unpack_snapshots,
)

FROM_OWNER: Final = 1 << 48  # added to a stamp that is in the owner's ticks
HEARSAY: Final = 1  # the stamp of a value that is out of view, or was computed for this viewer
MOST_EPOCHS: Final = 1 << 48
PIECE_BYTES: Final = 8 << 20  # a word has the limits of any message on one value

Stamp = Callable[[Entity, int], int]
"""For an object and one of its groups of fields; 0 if this peer does not hold them."""


def draw_up(entities: Iterable[Entity], stamp: Stamp) -> HeldObjects:
    snapshots, stamps, terms = [], [], []
    for entity in entities:
        whole = replace(snapshot_of(entity), groups=frozenset(), tie=0)  # those are in its terms
        by_stamp: dict[int, dict[str, bytes]] = {}
        for index, group in enumerate(entity.class_layout.groups):
            for column in group.columns if (tick := stamp(entity, index)) else ():
                by_stamp.setdefault(tick, {})[column.name] = whole.fields[column.name]
        for tick, fields in by_stamp.items() or [(0, {})]:
            snapshots.append(replace(whole, fields=fields))
            stamps.append(tick)
            terms.append(entity.terms)
    packed = pack_snapshots(snapshots)
    pieces = (packed[at : at + PIECE_BYTES] for at in range(0, len(packed), PIECE_BYTES))
    return HeldObjects(tuple(pieces), tuple(stamps), tuple(terms))


def _snapshots_in(estate: HeldObjects) -> list[ObjectSnapshot]:
    snapshots = unpack_snapshots(b"".join(estate.snapshots))
    if not len(snapshots) == len(estate.stamps) == len(estate.terms):
        raise Malformed("an estate's parts do not match")
    return snapshots


@dataclass(slots=True)
class MergedObject:
    """One object, put together from all who hold it."""

    snapshot: ObjectSnapshot  # whoever has the latest word on its owner
    terms: bytes
    rank: tuple[int, int]
    holders: dict[int, int] = field(default_factory=dict)  # the epoch that each has it in
    values: dict[str, tuple[tuple[int, int], int, bytes]] = field(default_factory=dict)

    def fields_beyond(self, holder: int) -> dict[str, bytes]:
        return {name: data for name, (_, whose, data) in self.values.items() if whose != holder}


class StateMerger:
    """Of equals, the estate that was added first wins."""

    def __init__(self, class_layouts: Iterable[ClassLayout]) -> None:
        self.objects: dict[int, MergedObject] = {}
        self._class_layouts = {class_layout.name: class_layout for class_layout in class_layouts}

    def add(self, holder: int, frame_tick: int, estate: HeldObjects) -> None:
        """Raises Malformed, with nothing added, if the estate cannot be read."""
        for snapshot, stamp, terms in zip(_snapshots_in(estate), *estate[1:], strict=True):
            class_layout = self._class_layouts.get(snapshot.cls)
            if class_layout is None or snapshot.epoch >= MOST_EPOCHS:
                continue
            rank = snapshot.epoch, frame_tick
            newest = self.objects.setdefault(snapshot.id, MergedObject(snapshot, terms, rank))
            if newest.snapshot.cls != snapshot.cls:
                continue
            if rank > newest.rank:
                newest.snapshot, newest.terms, newest.rank = snapshot, terms, rank
            newest.holders[holder] = snapshot.epoch
            for name in snapshot.fields.keys() & class_layout.columns.keys():
                owners = (
                    class_layout.groups[class_layout.columns[name].group].group_options.right
                    & ~HOST_RIGHT
                )
                age = snapshot.epoch if owners else 0, stamp
                if name not in newest.values or age > newest.values[name][0]:
                    newest.values[name] = age, holder, snapshot.fields[name]


class FieldVersions:
    """The stamps of values whose senders are sending no more."""

    def __init__(self) -> None:
        self.frame_tick = 0
        self._host = 0  # whose frame that was
        self._stamps: dict[tuple[Entity, int], int] = {}  # from the last host whose world we had
        self._last_words: dict[tuple[Entity, int], tuple[int, int]] = {}  # an epoch and a stamp

    def close_row(self, entity: Entity, group: int, stamp: int) -> None:
        """A new host may have taken a later value from a pledge than its own line brought."""
        self._last_words[entity, group] = entity.epoch, max(stamp, self.last_word(entity, group))

    def close_line(self, receiver: Receiver) -> None:
        for entity, group, tick in receiver.row_ticks():
            self.close_row(entity, group, owners_stamp(tick))

    def tidy(self) -> None:
        self._last_words = {key: at for key, at in self._last_words.items() if key[0].alive}

    def last_word(self, entity: Entity, group: int) -> int:
        """The stamp of a row that came straight from its owner, and still stands; or 0."""
        epoch, stamp = self._last_words.get((entity, group), (-1, 0))
        return stamp if epoch == entity.epoch else 0

    def supersede(self, entity: Entity, group: int) -> None:
        """The present host's copy of a row is being applied."""
        self._last_words.pop((entity, group), None)
        self._stamps.pop((entity, group), None)

    def close_term(self, receiver: Receiver, host: int) -> None:
        """A host's copy of its predecessor's own fields outranks all that the predecessor sent.

        A row whose copy was not applied is still as old as it was.
        """
        former, self._host = self._host, host
        standing, self._stamps, self.frame_tick = self._stamps, {}, receiver.frame_tick
        for entity, group, tick in receiver.row_ticks():
            if (
                entity.class_layout.groups[group].group_options.computed
                and not entity.body.net.mine
            ):
                tick = HEARSAY
            sender = former if former and entity.owner == former else host
            stamp = standing.get((entity, group)) or stamp_for(entity, group, tick, sender)
            self._stamps[entity, group] = stamp

    def abdicate(self, entities: Iterable[Entity], tick: int, stamp: Stamp) -> None:
        self.frame_tick = tick
        self._stamps = {
            (entity, group): stamp(entity, group)
            for entity in entities
            for group in range(len(entity.class_layout.groups))
        }

    def clear(self) -> None:
        self._stamps = {}

    def stamp(self, entity: Entity, group: int) -> int:
        group_options = entity.class_layout.groups[group].group_options
        last_known = entity.kept and group_options.visible is EVERYONE
        return self._stamps.get((entity, group), HEARSAY if last_known else 0)


def stamp_for(entity: Entity, group: int, tick: int, sender: int) -> int:
    """The stamp of a row that `sender` sent, or holds, at its own `tick`."""
    owners = entity.class_layout.groups[group].group_options.right & delegable(entity)
    return owners_stamp(tick) if owners and entity.owner == sender else tick


def owners_stamp(tick: int) -> int:
    """Of a row that its owner sent at `tick`. 0, for no such row, stays 0."""
    return tick and FROM_OWNER + 2 * tick
