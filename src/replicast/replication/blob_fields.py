"""The values of a field that is not made of numbers: strings, records, references, collections."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import accumulate
from typing import Any

from replicast.kernel.bits import NO_LIMIT, BitReader, BitWriter, Malformed
from replicast.kernel.delta.decoder import ReceivedChanges
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import ClassTables, Entity
from replicast.kernel.tables.table import Blobs, Table
from replicast.objects.class_layout import ClassLayout
from replicast.objects.negotiation import LARGEST_INLINE
from replicast.replication.references import References
from replicast.replication.weights import (
    QuotaExceeded,
    WeightCharges,
    WeightMeter,
    check_weight,
    is_limited,
)
from replicast.schema.errors import AuthorityError
from replicast.schema.finite import require_finite
from replicast.schema.kinds.base import MAX_WEIGHT, Kind, Resolve, as_id, require_light
from replicast.schema.kinds.composites import Reference
from replicast.schema.tracked.base import EDIT_WEIGHT, Edit, Tracked, adopt, recorded, replay
from replicast.schema.tracked.changes import ChangeFinder

PATCH_FLOOR = 4096  # bytes; edits beyond this, and beyond the whole's size, are sent as the whole


def travels_apart(table: Table, data: bytes) -> bool:
    """Return whether a changed value is too large for a state packet, and needs its own message."""
    return len(data) > LARGEST_INLINE and not table.reliable and not table.once


class EditLog:
    """The parent of a field's outermost collection: it checks the right to edit, and records."""

    def __init__(self, field: BlobField, row: int) -> None:
        self.edits: BitWriter | None = None  # None while the whole value is to be sent
        self.limit = PATCH_FLOOR
        self.trusted = False
        self.from_player = False  # whether the edits that are being replayed are a player's
        self._field = field
        self._row = row

    def __descend__(self, child: Tracked, edit: Edit) -> BitWriter | None:
        field, row = self._field, self._row
        if not self.trusted:
            entity = field.entity(row)
            if not entity.rights & field.table.right:
                raise field.refusal_to_write(entity, field.name)
        if field.kind.finite and self._by_player():
            require_finite(edit.kind, edit.added, edit.removed)
        if row in field.shadows and child is field.values[row]:
            if (shadow := edit.target.__shadow__()) is not None:
                with suppress(ValueError):  # absent objects give way if there is no room
                    shadow.__repeat__(edit)
                    field.references.add(field, row, edit.kind.references(edit.added))
                    return None
            field.drop_shadow(row)
            field.watch(row)
            self.edits = None
        if field.limited:
            field.grow(row, edit.growth)
        if named := edit.kind.references(edit.added):
            field.references.add(field, row, named)
        if not field.publishes(row):
            return None
        field.table.touch_blob(row, field.offset)
        if self.edits is not None and self.edits.size > 8 * self.limit:
            self.edits = None
        if (field, row) in field.references.awaiting:  # such keys all look alike on the wire
            self.edits = None
        if self.edits is not None:
            self.edits.flag(True)
            self.edits.weight += EDIT_WEIGHT
        return self.edits

    def __precheck__(self, edits: Iterable[Edit]) -> None:
        if (field := self._field).kind.finite and self._by_player():
            for edit in (edits := list(edits)):
                require_finite(edit.kind, edit.added, edit.removed)
        if field.limited:
            weights = accumulate((edit.growth for edit in edits), initial=field.weight(self._row))
            require_light(field.kind.label, max(weights))

    def __shadow_of__(self, child: Tracked) -> Any:
        field, row = self._field, self._row
        return (
            field.shadows[row][0] if row in field.partial and child is field.values[row] else None
        )

    def _by_player(self) -> bool:
        return self.from_player if self.trusted else not self._field.table.relayed


class BlobField(Blobs):
    """A value with references has a *shadow*, with their ids, to be linked from and sent.

    It gets one when it is received, or when a target leaves view. While a target is absent, edits
    are made in both.
    """

    def __init__(
        self,
        class_layout: ClassLayout,
        store: ClassTables,
        column: Column,
        references: References[BlobField],
        meter: WeightMeter,
        report: ReceivedChanges,
        guard: Callable[[], AbstractContextManager[object]],
        refusal_to_write: Callable[[Entity, str], AuthorityError],
    ) -> None:
        super().__init__()
        self.references = references
        self.refusal_to_write = refusal_to_write
        self.table = store.tables[column.group]
        self.name = column.name
        self.offset = column.offset
        self.kind: Kind = column.kind
        self.shadows: dict[int, tuple[Any]] = {}
        self.partial: set[int] = set()  # the rows whose shadows name objects that are absent
        self.large: list[int] = []  # the rows whose committed value must travel apart
        self.changes = ChangeFinder(self.kind, self.table.tracks_reads, guard)
        self.limited = is_limited(class_layout, column)
        self._column = column
        self._meter = meter
        self._report = report
        self._guard = guard
        self._weights: dict[int, int] = {}  # of limited values, once they have been counted
        self._charges = WeightCharges(self.kind.label)
        self._store = store
        self._edit_logs: dict[int, EditLog] = {}
        self._last_good: dict[int, bytes] = {}  # of values that their codec may come to refuse
        self._sealed: dict[int, bytes] = {}  # the final values of despawned rows
        self._is_reference = isinstance(self.kind, Reference)

    def entity(self, row: int) -> Entity:
        entity = self._store.entities[row]
        assert entity is not None
        return entity

    def publishes(self, row: int) -> bool:
        return self.table.relayed or bool(self.entity(row).rights & self.table.right)

    # The game's side

    def read(self, row: int) -> Any:
        value = self.values[row]
        if self.changes.needs_reads:
            self.changes.lent[row] = None
        elif self._is_reference and value is not None and self.references.is_gone(value):
            return None
        return value

    def assign(self, row: int, value: Any) -> None:
        if value is not self.values[row] or not isinstance(value, Tracked):
            checked = self.kind.check(value)
            if self.kind.finite and not self.table.relayed:
                require_finite(self.kind, checked, self._as_sent(row))
            if self.limited:
                check_weight(self._column, checked)
            self.start(row, checked)

    def start(self, row: int, value: Any) -> None:
        """Hold a value that is checked, and that nothing else holds."""
        if self.kind.editable:
            self.changes.start(row, value)
        self._put(row, value)
        self._charges.cancel(row)
        self.drop_shadow(row)
        self.watch(row)
        self.rewrite(row)
        if self.kind.polled and value is not None:
            self.encode(row)

    def watch(self, row: int) -> None:
        if self.kind.has_references:
            value = recorded(self._as_sent(row))
            referents = [] if value is None else self.kind.references(value)
            self.references.watch(self, row, referents)

    def drop_shadow(self, row: int) -> None:
        if row in self.shadows:
            adopt(self.shadows.pop(row)[0], None)
            self.partial.discard(row)
            self._weights.pop(row, None)

    def weight(self, row: int) -> int:
        if row not in self._weights:
            value = self._as_sent(row)
            self._weights[row] = 0 if value is None else self.kind.weigh(recorded(value))
        return self._weights[row]

    def grow(self, row: int, growth: int) -> None:
        """Allow for an edit that is about to be made, or raise."""
        weight = self.weight(row) + growth
        if growth > 0:
            require_light(self.kind.label, weight)
        self._charge(row, weight - growth, weight)
        self._weights[row] = weight

    def _charge(self, row: int, before: int, after: int) -> None:
        if after != before:
            try:
                self._charges.change(row, before, after, self._meter.account)
            except QuotaExceeded:  # the owner must start again from what is here
                self._report.unplaced.append(self.entity(row))
                raise

    def rewrite(self, row: int) -> None:
        self._weights.pop(row, None)
        if log := self._edit_logs.get(row):
            log.edits = None
        if self.publishes(row):
            self.table.touch_blob(row, self.offset)

    def release(self, row: int) -> None:
        adopt(self.values[row], None)
        self.values[row] = self.packed[row] = None
        self.drop_shadow(row)
        self.changes.lent.pop(row, None)
        for table in (self._edit_logs, self._last_good, self._weights, self._sealed):
            table.pop(row, None)
        self._charges.cancel(row)
        self.watch(row)

    def seal(self, row: int) -> None:
        """Fix the bytes that a despawned row is sent as, whatever then becomes of its value."""
        self.catch_up(row)
        if self.publishes(row) and self.values[row] is not None:
            self._sealed[row] = self.encode(row)

    def take_collection(self, row: int) -> Any:
        """Give up a sealed row's collection, whose edits are recorded no more."""
        value = self.values[row]
        self._put(row, None)
        self.changes.lent.pop(row, None)
        return value

    def _put(self, row: int, value: Any) -> None:
        if self.kind.editable:
            adopt(self.values[row], None)
            adopt(value, self._edit_logs.setdefault(row, EditLog(self, row)))
        self.values[row] = value

    def inspect(self) -> None:
        """Look for the changes that nothing announces, before a commit."""
        self.changes.reconcile_held(self.values)
        self.changes.sweep(self.values)
        if self.kind.polled:
            for row, entity in enumerate(self._store.entities):
                if entity is not None and entity.rights & self.table.right:
                    self.rewrite(row)

    def catch_up(self, row: int, only_lists: bool = False) -> None:
        """Record what was done past the collections' methods, or undo and report it."""
        self.changes.catch_up(row, self.values[row], only_lists)

    # The sender's side

    def commit(self, row: int) -> bool:
        if self.values[row] is None and not self.publishes(row):
            return False  # this node wrote it, then lost the right to, and then the object
        kind, log = self.kind, self._edit_logs.get(row)
        self._tidy(row)
        if self.limited and log and log.edits and log.edits.weight > MAX_WEIGHT:
            log.edits = None
        if log is not None and log.edits is not None:
            log.edits.flag(False)
            self.patches[row] = log.edits.take()
            self.packed[row] = None
            return True
        before, data = self.packed[row], self.pack(row)
        if log is not None and not kind.polled:
            log.edits = BitWriter()
        if data != before and travels_apart(self.table, data):
            self.large.append(row)
        return data != before

    def _tidy(self, row: int) -> None:
        if self.kind.has_references and self.references.needs_count(self, row):
            self.watch(row)

    def pack(self, row: int) -> bytes:
        data = self.packed[row] = self.encode(row)
        if log := self._edit_logs.get(row):
            log.limit = max(PATCH_FLOOR, len(data))
        return data

    def encode(self, row: int) -> bytes:
        if row in self._sealed:
            return self._sealed[row]
        kind, value = self.kind, self._as_sent(row)
        if kind.editable:
            value = recorded(value)
        if not kind.polled:
            return kind.pack(value)
        with self._guard():  # changed in place, so never checked
            if self.limited:
                check_weight(self._column, value)
            if not self.table.relayed and self.publishes(row) and kind.non_finite(value):
                require_finite(kind, value, kind.unpack(self._last_good[row]))
            self._last_good[row] = kind.pack(value)
        return self._last_good.get(row, b"")

    def _as_sent(self, row: int) -> Any:
        return self.shadows[row][0] if row in self.shadows else self.values[row]

    # The receiver's side

    def parse(self, data: bytes, patch: bool) -> Any:
        if patch and not self.kind.editable:
            raise self.kind.malformed("is not a collection, and cannot be edited")
        allowance = MAX_WEIGHT if self.limited or self._meter.wary else NO_LIMIT
        if patch:
            return True, BitReader(data, allowance), 0, False
        value, weight = self.kind.load(data, allowance)
        self._meter.read += weight
        return False, value, weight, False

    def parse_from_player(self, row: int, data: bytes, patch: bool) -> Any:
        _, value, weight, _ = self.parse(data, patch)
        if self.kind.finite and not patch:
            require_finite(self.kind, value, recorded(self._as_sent(row)), Malformed)
        return patch, value, weight, True

    def receive(self, row: int, parsed: Any, old: dict[str, Any] | None) -> None:
        patch, value, weight, from_player = parsed
        goes_through_all = not patch or old is not None or self.kind.has_references
        if self.kind.editable:
            self.catch_up(row, only_lists=not goes_through_all)
        if self.limited and self._meter.wary and goes_through_all:
            self._meter.revisited += self.weight(row)
        if not patch and self.kind.varies and self._meter.account is not None:
            try:
                self._charge(row, self.weight(row) if self.limited else 0, weight)
            except QuotaExceeded as error:
                raise Malformed(str(error)) from None
        if patch:
            self._patch(row, value, old, from_player)
        elif self.kind.has_references:
            self._set_shadow(row, value)
            self.relink(row, old)
            self.rewrite(row)
        elif self.values[row] is None or not self.kind.same(value, self.values[row]):
            self._show(row, value, old)
            self.rewrite(row)
        if self.limited and not patch:
            self._weights[row] = weight
            if self.kind.polled:
                self._last_good[row] = self.kind.pack(value)
        if not self.table.relayed:
            self.packed[row] = None

    def _patch(
        self, row: int, patch: BitReader, old: dict[str, Any] | None, from_player: bool
    ) -> None:
        """Edits are recorded as they are replayed, so a host passes them on as edits."""
        shadowed, allowance = self.kind.has_references, patch.allowance
        try:
            if not shadowed:
                self._note_former(row, old)
            elif row not in self.shadows:
                raise ValueError("edits came before the whole")
            with self._trusted(row, from_player):
                replay(self._as_sent(row), patch)
        except ValueError as error:
            self.rewrite(row)
            raise Malformed(f"an edit of {self.kind.label} does not fit: {error}") from None
        finally:
            self._meter.read += allowance - patch.allowance
            if row in self.shadows:
                self._tidy(row)
                self.relink(row, old)

    def _show(self, row: int, value: Any, old: dict[str, Any] | None) -> None:
        """A collection takes the new contents in place, since the game may have it in hand."""
        present = self.values[row]
        if value is not present:
            self._note_former(row, old)
        if isinstance(present, Tracked) and value is not None:
            present.__become__(value)
        else:
            self._put(row, value)

    # References

    def relink(self, row: int, old: dict[str, Any] | None) -> None:
        """Bring the row's references in line with the objects that are here now."""
        kind, references = self.kind, self.references
        if row not in self.shadows:
            self._drop_references(row, references.unless_gone)
            self.watch(row)
            if not self.table.relayed:
                self.rewrite(row)
            return
        self.catch_up(row)
        (linked, complete), value = references.link(kind, self.shadows[row][0]), self.values[row]
        (self.partial.discard if complete else self.partial.add)(row)
        if value is None or kind.plain(linked, id) != kind.plain(value, id):
            self._show(row, linked, old)

    def keep_ids(self, row: int, resolve: Resolve = as_id) -> None:
        """Give the row a new shadow, made by `resolve` from the last one or from its value."""
        self.catch_up(row)
        self._set_shadow(row, self.kind.link(self._as_sent(row), resolve))
        self.partial.add(row)  # until it is next linked
        self.rewrite(row)

    def _set_shadow(self, row: int, value: Any) -> None:
        self.drop_shadow(row)
        self.shadows[row] = (value,)
        adopt(value, self._edit_logs.get(row))
        self.watch(row)

    def forget_target(self, row: int, obj: object) -> None:
        """`obj` is starting a new life, which a reference to its last one must not follow."""
        if row not in self.shadows and self.entity(row).alive:
            self._drop_references(row, lambda target, _: None if target is obj else target)
            self.rewrite(row)

    def _drop_references(self, row: int, keep: Resolve) -> None:
        self.catch_up(row)
        value = self.values[row]
        if isinstance(value, Tracked):
            with self._trusted(row):
                value.__relink__(keep)
        elif value is not None:
            self.values[row] = self.kind.link(value, keep)

    def _note_former(self, row: int, old: dict[str, Any] | None) -> None:
        if old is not None and self.name not in old:
            value = self.values[row]
            old[self.name] = value if value is None else self.kind.link(value, lambda it, _: it)

    @contextmanager
    def _trusted(self, row: int, from_player: bool = False) -> Iterator[None]:
        log = self._edit_logs[row]
        log.trusted, log.from_player = True, from_player
        try:
            yield
        finally:
            log.trusted = False
