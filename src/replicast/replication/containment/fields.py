"""Stores a field with `contains=True`: checks what enters it, and counts what it names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from replicast.kernel.bits import BitWriter
from replicast.kernel.tables.entity import Entity
from replicast.objects.class_layout import layout_of
from replicast.replication.containment.index import Containment, Place
from replicast.replication.containment.rules import EntryCheck, doubled, goes_with_container
from replicast.replication.referring_fields import Old, Record, ReferringBlobField
from replicast.schema.kinds.base import Id, as_id
from replicast.schema.roles import EVERYONE, HOST_RIGHT, OWNER, OWNER_RIGHT
from replicast.schema.tracked.base import Edit, Tracked, recorded
from replicast.schema.tracked.former import FormerValue


class ContainerField(ReferringBlobField):
    """Holds the values of a field whose targets are its object's contents."""

    def contain(self, containment: Containment, targets: list[tuple[str, type]]) -> None:
        """Start to report to the world's index. `targets` has the classes that it may hold."""
        self.classes = tuple(cls for _, cls in targets)
        containment.classes = tuple(dict.fromkeys(containment.classes + self.classes))
        self._containment = containment
        self._places: dict[int, Place] = {}
        self._prechecked: set[Entity] = set()  # what the steps of one larger edit may repeat

    def _place(self, row: int) -> Place:
        if (place := self._places.get(row)) is None:
            entity = self.entity(row)
            place = self._places[row] = Place(entity, self.kind.label, self)
            entity.contents = [*(entity.contents or ()), place]
            self._describe(place)
        return place

    def _describe(self, place: Place) -> None:
        """Set who sees a place. For a component, that depends on a parent that is set later."""
        entity = place.entity
        options = layout_of(entity).groups[self._column.group].group_options
        place.group = self._column.group
        place.shared, place.ruled = options.visible is EVERYONE, callable(options.visible)
        place.owner_only = options.visible is OWNER
        owners = options.right == OWNER_RIGHT or (
            options.right != HOST_RIGHT
            and entity.parent is not None
            and layout_of(entity.parent).options.authority is OWNER
        )
        place.conceals = not (place.shared or place.owner_only or (place.ruled and owners))

    def _referents(self, row: int) -> list[Any]:
        value = recorded(self._as_sent(row))
        return [] if value is None else self.kind.references(value)

    # Counting

    def watch(self, row: int) -> None:
        """Tell `References` and `Containment` all the objects that the row now refers to."""
        super().watch(row)
        if self.entity(row).alive:
            place = self._place(row)
            changes = Counter(map(_id_of, self._referents(row)))
            changes.subtract(place.counts)
            self._count(place, changes)

    def _count(self, place: Place, changes: Counter[int]) -> None:
        for id, change in changes.items():
            if id and change:
                self._containment.count(place, id, change)

    def seal(self, row: int) -> None:
        """Fix a despawned row's final value, and let go of its contents."""
        super().seal(row)
        entity = self.entity(row)
        if not self.kind.editable:  # so that the contents can be spawned again with the object
            entity.loose[self._column.index] = self.values[row]
        if (place := self._places.pop(row, None)) is not None:
            self._count(place, Counter({id: -count for id, count in place.counts.items()}))
        entity.contents = None

    def relink(self, row: int, old: Old) -> None:
        """Point the row's references at the objects that this node has now."""
        super().relink(row, old)
        self._containment.review(self._place(row).counts)

    def relink_targets(self, row: int, targets: Collection[Entity], old: Old) -> None:
        """Relink the references to objects that came or went, unless they had been taken out."""
        place = self._place(row)
        named = [each for each in targets if each.id in place.counts]
        if named or row in self.shadows:
            super().relink_targets(row, targets, old)
        else:
            self._forget_ids(row, self.references.absent(targets))
        self._containment.review(each.id for each in named)

    def _forget_ids(self, row: int, ids: list[int]) -> None:
        super()._forget_ids(row, ids)
        place = self._place(row)
        self._count(place, Counter({id: -place.counts.get(id, 0) for id in ids}))

    def _still_named(self, row: int, ids: Iterable[int]) -> set[int]:
        return set(filter(self._place(row).counts.__contains__, ids))

    # Writes by the game

    def check_value(self, row: int, value: Any, check: EntryCheck) -> None:
        """Raise if the row may not have this value, which its kind has already checked."""
        referents = [] if value is None else self.kind.references(value)
        self._check(row, referents, self._referents(row), False, check)

    def assign(self, row: int, value: Any) -> None:
        """Check a value that the game has assigned, store it, and take in what it refers to."""
        if value is not self.values[row] or not isinstance(value, Tracked):
            checked = self.kind.check(value)
            self.check_value(row, checked, EntryCheck(self._containment.manager))
            super().assign(row, checked)
            self.fill(row)

    def fill(self, row: int) -> None:
        """Spawn what the row's new value refers to, unless it is in this world, and link it."""
        self._describe(self._place(row))
        absent = self._absent(row, self._referents(row))
        for obj in absent:
            if obj.__entity__.alive:
                self._containment.manager.withdraw_content(obj.__entity__)
        if absent:
            self.watch(row)  # so that the row waits for them, and does not take them for gone
            for obj in absent:
                self._containment.manager.spawn_content(obj, self.entity(row))
            self.watch(row)
        self._containment.relink()

    def _absent(self, row: int, objects: list[Any]) -> list[Any]:
        """Return the objects that must be spawned here, in an order that no hash decides."""
        absent = [obj for obj in objects if self._is_absent(row, obj)]
        if self.kind.has_keys:
            absent.sort(key=lambda obj: (obj.__entity__.id, obj.__entity__.order))
        return absent

    def _is_absent(self, row: int, obj: Any) -> bool:
        entity: Entity = obj.__entity__
        if entity.alive:
            return entity.world_state is not self.entity(row).world_state
        return goes_with_container(entity)

    def _check(
        self, row: int, added: list[Any], removed: list[Any], swaps: bool, check: EntryCheck
    ) -> list[Any]:
        """Raise if a change is not allowed, and return the objects that it brings in.

        With `swaps`, it may be the first half of a swap, and so may repeat what the row has.
        """
        place, leaving = self._place(row), Counter(map(_id_of, removed))
        entering = []
        for obj in added:
            entity: Entity = obj.__entity__
            ours = entity.world_state is place.entity.world_state
            if ours and leaving[entity.id] > 0:
                leaving[entity.id] -= 1
            elif ours and entity.id in place.counts:
                if not swaps and entity not in self._prechecked:
                    raise doubled(place.label, entity, place.label)
            elif not (swaps and not entity.alive and entity.inside is place):
                entering.append(obj)  # unless it was despawned just before the swap
        check.entering(entering, place.entity, place.label)
        return entering

    def _precheck(self, row: int, edits: list[Edit]) -> None:
        added = [obj for edit in edits for obj in edit.kind.references(edit.added)]
        removed = [obj for edit in edits for obj in _removed_by(edit)]
        self._prechecked.clear()
        if not self._edit_logs[row].trusted and not any(isinstance(it, Id) for it in added):
            self._check(row, added, removed, False, EntryCheck(self._containment.manager))
            self._prechecked = {obj.__entity__ for obj in added}

    def _edited(self, row: int, child: Tracked, edit: Edit, record: Record) -> BitWriter | None:
        log, place = self._edit_logs[row], self._place(row)
        added, removed = edit.kind.references(edit.added), _removed_by(edit)
        if not log.trusted and child is self.values[row] and place.entity.rights & self.table.right:
            self._admit(row, edit, added, removed)
        out = super()._edited(row, child, edit, record)
        if (former := self._containment.proposed.get(place)) is not None:
            former.note(edit)
        if child is self._as_sent(row) and (row in self.shadows or not log.trusted):
            changes = Counter(map(_id_of, added))
            changes.subtract(map(_id_of, removed))
            self._count(place, changes)
            if not log.trusted:
                self._containment.relink()
        return out

    def _admit(self, row: int, edit: Edit, added: list[Any], removed: list[Any]) -> None:
        """Check an edit of the game's, and spawn what it adds so that the patch can name it."""
        manager = self._containment.manager
        swaps = len(edit.added) == len(edit.removed) == 1 and not isinstance(edit.target, set)
        entering = self._check(row, added, removed, swaps, EntryCheck(manager))
        self._prechecked.difference_update(obj.__entity__ for obj in added)
        if absent := self._absent(row, entering):
            self._log(row).check_values([edit])
            for obj in absent:
                if obj.__entity__.alive:
                    manager.withdraw_content(obj.__entity__)
                manager.spawn_content(obj, self.entity(row))

    # Writes by others

    def receive(self, row: int, parsed: Any, old: Old) -> None:
        """Apply a received value or patch. A player's is kept apart until it has been judged."""
        place, proposed = self._place(row), self._containment.proposed
        if parsed[-1] and self.table.relayed and place not in proposed:
            value = self._as_sent(row)
            if row not in self.shadows and value is not None:
                value = self.kind.link(value, as_id)
            proposed[place] = FormerValue(value)
            self._containment.unfinished = True
        super().receive(row, parsed, old)

    def evict(self, row: int, id: int, keep_first: bool) -> None:
        """Remove an object from the row's value, except perhaps from the first slot that has it."""
        if row in self.shadows and not keep_first:
            self.drop_ids(row, {id}, None)
            return
        spared = [id] if keep_first else []

        def keep(target: Any, classes: tuple[type, ...]) -> Any:
            return target if _id_of(target) != id or (spared and spared.pop()) else None

        self.overwrite(row, self.kind.link(self._as_sent(row), keep))

    def overwrite(self, row: int, value: Any) -> None:
        """Replace the row's value, or its shadow if it has one, whoever has authority."""
        if row in self.shadows:
            self._set_shadow(row, value)
            self.relink(row, None)
        else:
            self._replace_value(row, value, None)
            self.watch(row)
        self.rewrite(row)
        self._report.changes.get(self.entity(row), {}).pop(self.name, None)


def _id_of(target: Any) -> int:
    id: int = target if isinstance(target, Id) else target.__entity__.id
    return id


def _removed_by(edit: Edit) -> list[Any]:
    return edit.kind.references(edit.target.__recorded__(edit.removed)) if edit.removed else []
