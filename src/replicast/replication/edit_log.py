"""Checks each edit of a field's list, set or dictionary, and records it in a patch."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Protocol, Self
from weakref import ref

from replicast.kernel.bits import BitWriter
from replicast.kernel.tables.entity import Entity
from replicast.replication.references import References, ReferringField
from replicast.schema.errors import AuthorityError
from replicast.schema.finite import require_finite
from replicast.schema.kinds.base import Kind
from replicast.schema.tracked.base import EDIT_WEIGHT, Edit, Tracked
from replicast.schema.tracked.former import FormerValue

# Edits are replaced by the whole value once they exceed both this many bytes and the value's size.
PATCH_FLOOR = 4096


class EditedField(ReferringField, Protocol):
    """What an `EditLog` needs from the field that holds its collection."""

    name: str
    offset: int
    kind: Kind
    limited: bool
    values: list[Any]
    references: References[Self]
    refusal_to_write: Callable[[Entity, str], AuthorityError]

    def publishes(self, row: int) -> bool:
        """Return whether this node sends the row's value to other nodes."""

    def watch(self, row: int) -> None:
        """Tell `References` all the objects that the row now refers to."""

    def drop_shadow(self, row: int) -> None:
        """Discard the row's shadow, and with it the ids of absent objects."""

    def grow(self, row: int, growth: int) -> None:
        """Add the weight of an edit that is about to be made, or raise if it is too much."""

    def check_growth(self, row: int, growths: Iterable[int]) -> None:
        """Raise if these changes of weight, made in turn, would ever make the row too heavy."""


class EditLog:
    """Checks and records the edits of the collection in one row of one field.

    It is the `Parent` of the outermost collection, so edits of nested collections reach it too.
    """

    def __init__(self, field: EditedField, row: int) -> None:
        self.edits: BitWriter | None = None  # None while the whole value is to be sent
        self.limit = PATCH_FLOOR
        self.trusted = False  # whether the library is making the edits, and not the game
        self.from_player = False  # whether the edits that are being replayed are a player's
        self._field = field
        self._row = row
        self._former: ref[FormerValue] | None = None  # which lasts as long as its change's `old`

    def former_value(self, collection: Tracked) -> FormerValue:
        """Return what stands for the row's present contents, after the edits that are to come."""
        self.copy_former_value()
        self._former = ref(former := FormerValue(collection))
        return former

    def copy_former_value(self) -> None:
        """Make the copy for an `old` that is still in use, because the collection will change."""
        if self._former is not None and (former := self._former()) is not None:
            former.read()
        self._former = None

    def __descend__(self, child: Tracked, edit: Edit) -> BitWriter | None:
        """Check an edit, and return the patch to write it to, or None if it needs no entry."""
        field, row = self._field, self._row
        if not self.trusted:
            entity = field.entity(row)
            if not entity.rights & field.table.right:
                raise field.refusal_to_write(entity, field.name)
        if field.kind.finite and self._by_player():
            require_finite(edit.kind, edit.added, edit.removed)
        if row in field.shadows and child is field.values[row]:
            if (shadow := edit.target.__shadow__()) is not None:
                with suppress(ValueError):  # if the shadow is full, the absent ids are dropped
                    shadow.__repeat__(edit)
                    field.references.add(field, row, edit.kind.references(edit.added))
                    return None
            field.drop_shadow(row)
            field.watch(row)
            self.edits = None
        if field.limited:
            field.grow(row, edit.growth)
        if self._former is not None:
            if self.trusted and (former := self._former()) is not None:
                former.note(edit)
            else:
                self.copy_former_value()
        if named := edit.kind.references(edit.added):
            field.references.add(field, row, named)
        if not field.publishes(row):
            return None
        field.table.touch_blob(row, field.offset)
        if self.edits is not None and self.edits.size > 8 * self.limit:
            self.edits = None
        if (field, row) in field.references.awaiting:  # unspawned keys have no ids to patch by
            self.edits = None
        if self.edits is not None:
            self.edits.flag(True)
            self.edits.weight += EDIT_WEIGHT
        return self.edits

    def __precheck__(self, edits: Iterable[Edit]) -> None:
        """Raise if any of these edits, in turn, would be too heavy or add a NaN or infinity."""
        if (field := self._field).kind.finite and self._by_player():
            for edit in (edits := list(edits)):
                require_finite(edit.kind, edit.added, edit.removed)
        if field.limited:
            field.check_growth(self._row, (edit.growth for edit in edits))

    def __shadow_of__(self, child: Tracked) -> Any:
        """Return the row's shadow if it names absent objects, and otherwise None."""
        field, row = self._field, self._row
        return (
            field.shadows[row][0] if row in field.partial and child is field.values[row] else None
        )

    def _by_player(self) -> bool:
        return self.from_player if self.trusted else not self._field.table.relayed
