"""Turns what has changed in a world into `Changes`, and reads the stored objects back.

An object is one record. Its space is its class's name, and its key is its id. It has a value for
each field, and one with an empty name:

    order of spawn:64, owner:64, epoch:64, tie:64, priority:64; and unless all four are empty,
    these sections: extra, groups, the owner's name, remark

Fields are compared and copied by the kernel, all at one moment. Python's share of the work is the
objects that came, went or changed hands, and the edited collections. That is done ahead of time, a
little in each tick, and done again for whatever changes again. New objects' fields are copied
ahead of time too.
"""

from __future__ import annotations

import hashlib
import math
import struct
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Final, NamedTuple

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.kernel.tables.saved_rows import MANY
from replicast.objects.hierarchy import hierarchy, holders_of
from replicast.replication.receiver import MOST_PLAYERS
from replicast.replication.world_state import WorldState, store_of
from replicast.storage.changes import Changes, Contents, Records, Values, records_in
from replicast.storage.class_changes import ClassChanges
from replicast.storage.framing import join, split
from replicast.storage.groups import pack_groups, unpack_groups
from replicast.storage.snapshots import ObjectSnapshot
from replicast.storage.stored_fields import StoredFields

STEPS_PER_TICK: Final = 256  # a step, such as a new object, takes a few microseconds
CROWD: Final = 8192  # objects in one tick; the next tick does its share even if it has as many
NOT_A_CLASS: Final = "/"  # begins the name of every space that does not hold objects
DESTROYED: Final = "/destroyed"  # the keys of level objects, each under its hash
_IDENTITY: Final = struct.Struct("<QQQQd")
_NO_GROUPS: Final = frozenset[str]()


class StoredObject(NamedTuple):
    """One object as it is read back. Its snapshot is in the form of `StoredFields`."""

    order: int
    snapshot: ObjectSnapshot
    owner_name: str
    remark: bytes


class WorldChanges:
    """Tracks how a world differs from what was last stored of it.

    `remark_on` returns None for a live object that is not to be stored, and otherwise any bytes to
    store with it. `key_in` returns the level key, if any, in an object's `extra`.

    The node calls `before_commit` and `after_commit` in every tick, and `prepare` at its end.
    """

    def __init__(
        self,
        world_state: WorldState,
        fields: StoredFields,
        remark_on: Callable[[Entity], bytes | None],
        key_in: Callable[[bytes], str | None],
    ) -> None:
        self.records = Records()  # the node may add its own, in spaces that are `NOT_A_CLASS`
        self._world_state = world_state
        self._unknown = fields.unknown
        self._remark_on = remark_on
        self._key_in = key_in
        self._classes = {
            store: ClassChanges(layout, store, world_state.manager.guard)
            for layout, store in zip(world_state.class_layouts, world_state.stores, strict=True)
            if layout.options.saved
        }
        self._has_unsaved = len(self._classes) < len(world_state.stores)
        self._rows: dict[Entity, tuple[ClassChanges, int]] = {}  # of the objects that have a record
        self._unreviewed: dict[Entity, None] = {}  # in order, so rows are freed before reuse
        self._touches_noted = 0
        self._awaited: int | None = None  # the backlog after the last tick, if a `take` was wanted
        self._pace = 0  # steps that are added to each tick while a `take` is wanted
        self._is_crowded = False  # whether noting this tick's objects has been work enough
        self._whole = True

    def note(self, entity: Entity) -> None:
        """Note a change to an object that is neither to a field nor listed in `scene.touched`."""
        self._unreviewed[entity] = None

    def before_commit(self) -> None:
        """Note the rows that the world is about to commit."""
        for each in self._classes.values():
            each.note_writes()

    def after_commit(self) -> None:
        """Note the tick's edits and touched objects, just before the world forgets them."""
        for each in self._classes.values():
            each.note_edits()
        self._note_touches()
        self._is_crowded = self._touches_noted > CROWD and not self._is_crowded
        self._touches_noted = 0

    def _note_touches(self) -> None:
        scene = self._world_state.scene
        touched = dict.fromkeys(scene.touched[self._touches_noted :])
        self._touches_noted = len(scene.touched)
        for entity in list(touched) if self._has_unsaved else ():
            if entity.alive and (entity.contents or entity.parts):  # they are saved only with it
                touched |= dict.fromkeys(hierarchy(entity))
        ties = [it.tie for it in touched if it.tie and it.tie[0] is it] if scene.ties else []
        if self._unreviewed:
            self._unreviewed |= touched
        else:
            self._unreviewed = touched
        for tie in ties:  # a new tie touches only its first member
            self._unreviewed |= dict.fromkeys(tie)

    def prepare(self, wanted: bool, ticks_left: float = math.inf) -> bool:
        """Do one tick's share of the work. Return whether `take` is wanted, and would be quick.

        While it is wanted, the share doubles until it outpaces the world's changes. So one burst of
        them is spread over many ticks, and a steady stream cannot put `take` off for ever. If
        `take` cannot wait more than `ticks_left` ticks, the share is enough to be done by then.
        """
        if self._is_crowded:
            return False
        self._note_touches()
        backlog = self._backlog()
        if not wanted and backlog <= STEPS_PER_TICK:
            self._awaited = None
            self._make_room()
            return False
        steps, at_least = STEPS_PER_TICK, 0
        if wanted and self._awaited is not None:
            growth = min(backlog - self._awaited, 2 * self._pace + STEPS_PER_TICK // 2)
            self._pace = max(self._pace, growth)
            at_least = self._pace + STEPS_PER_TICK // 2
        else:
            self._pace = 0
        at_least = max(at_least, math.ceil(backlog / max(ticks_left, 1)))
        done = self._review(max(steps, at_least))
        steps, at_least = steps - done, at_least - done
        for each in self._classes.values():
            steps, at_least = each.encode_some(steps, at_least)
        rested = backlog <= STEPS_PER_TICK // 2 or self._awaited == 0  # else `take` gets a new tick
        left = self._backlog()
        ready = wanted and rested and not left
        self._awaited = left if wanted and not ready else None
        if not ready:
            self._make_room()
            most = 2 * max(done, STEPS_PER_TICK)
            for each in self._classes.values():
                most -= each.take_new(most)
        return ready

    def _make_room(self) -> None:
        if len(self._rows) > MANY:
            any(each.make_room() for each in self._classes.values())  # one step in all

    def _backlog(self) -> int:
        return len(self._unreviewed) + sum(each.backlog for each in self._classes.values())

    def take(self) -> Changes:
        """Return all that has changed up to this moment. The first result is the whole world."""
        changes = Changes(whole=self._whole)
        if self._whole:
            self._whole = False
            self._unreviewed |= dict.fromkeys(self._world_state.entities.values())
            for key in self._world_state.keys:
                self._review_key(key)
        self.before_commit()
        self._note_touches()
        self._review(len(self._unreviewed))
        self._unreviewed = {}  # as an emptied dictionary is slow to iterate
        for each in self._classes.values():
            each.take(changes)
        self.records.take(changes)
        return changes

    def copy(self) -> Iterator[list[Values]]:
        """Yield every stored record, a few at a time, as the latest `take` has left it."""
        for each in self._classes.values():
            yield from each.copy()
        yield from self.records.copy()

    def _review(self, most: int) -> int:
        """Bring the records of some of the noted objects up to date, and return how many."""
        entities = list(islice(self._unreviewed, most))
        for entity in entities:
            del self._unreviewed[entity]
            self._review_object(entity)
        return len(entities)

    def _review_object(self, entity: Entity) -> None:
        if entity.extra and (key := self._key_in(entity.extra)) is not None:
            self._review_key(key)
        saved = entity.alive and (not self._has_unsaved or is_saved(entity))
        if (remark := self._remark_on(entity) if saved else None) is None:
            self._unknown.pop(entity, None)
            if (place := self._rows.pop(entity, None)) is not None:
                place[0].remove(place[1], entity.id)
            return
        changes, row = self._classes[store_of(entity)], entity.row
        if entity not in self._rows:
            self._rows[entity] = changes, row
            changes.add(row, entity.id)
        changes.set_others(row, _identity(entity, remark), self._unknown.get(entity))

    def _review_key(self, key: str) -> None:
        digest = int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest()) >> 1
        destroyed = self._world_state.keys.get(key, True) is None
        self.records.put(DESTROYED, digest, key.encode() if destroyed else None)


def is_saved(entity: Entity) -> bool:
    """Return whether neither an object's class nor that of any of its holders has `saved=False`."""
    return all(each.class_layout.options.saved for each in holders_of(entity))


def _identity(entity: Entity, remark: bytes) -> bytes:
    tie = entity.tie[0].id if entity.tie else 0
    priority = entity.weight / entity.class_layout.options.priority
    head = _IDENTITY.pack(entity.order, entity.owner, entity.epoch, tie, priority)
    if not (entity.extra or entity.groups or entity.player or remark):
        return head
    name = entity.player.name.encode() if entity.player else b""
    return head + join([entity.extra, pack_groups(entity.groups or _NO_GROUPS), name, remark])


def objects_in(contents: Contents) -> list[StoredObject]:
    """Return the stored objects in the order of their spawns, or raise `Malformed`."""
    found = []
    for cls, values in contents.items():
        fields = [(name, by_id) for name, by_id in values.items() if name]
        for id, identity in () if cls.startswith(NOT_A_CLASS) else values.get("", {}).items():
            own = {name: by_id[id] for name, by_id in fields if id in by_id}
            found.append(_read_object(cls, id, identity, own))
    return sorted(found, key=lambda each: each.order)


def _read_object(cls: str, id: int, identity: bytes, fields: dict[str, bytes]) -> StoredObject:
    try:
        order, owner, epoch, tie, priority = _IDENTITY.unpack_from(identity)
        extra, packed_groups, name, remark = split(identity[_IDENTITY.size :]) or [b""] * 4
        if owner >= MOST_PLAYERS or not 0 < priority < math.inf:
            raise ValueError("its owner or its priority is out of range")
        groups = unpack_groups(packed_groups) if packed_groups else _NO_GROUPS
        snapshot = ObjectSnapshot(cls, id, owner, epoch, extra, groups, tie, priority, fields)
        return StoredObject(order, snapshot, name.decode(), remark)
    except (struct.error, ValueError) as error:
        raise Malformed(f"a stored {cls:.80} cannot be read: {error}") from None


def destroyed_keys_in(contents: Contents) -> tuple[str, ...]:
    """Return the keys of the level objects that have been destroyed."""
    return tuple(key.decode("ascii", "replace") for key in records_in(contents, DESTROYED).values())
