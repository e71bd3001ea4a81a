"""Stores and encodes the values of a blob field: a string, record, reference or collection."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import accumulate
from typing import Any, Self

from replicast.kernel.bits import BitWriter
from replicast.kernel.delta.decoder import ReceivedChanges
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import ClassTables, Entity
from replicast.objects.class_layout import ClassLayout
from replicast.replication.edit_log import PATCH_FLOOR, EditLog
from replicast.replication.references import References
from replicast.replication.weights import (
    QuotaExceeded,
    WeightCharges,
    WeightMeter,
    check_weight,
    is_limited,
)
from replicast.replication.wrapping.compression import CompressionBudget
from replicast.replication.wrapping.packed_values import PackedValues
from replicast.schema.errors import AuthorityError
from replicast.schema.finite import require_finite
from replicast.schema.kinds.base import MAX_WEIGHT, Resolve, as_id, require_light
from replicast.schema.kinds.composites import Reference
from replicast.schema.tracked.base import Tracked, adopt, recorded
from replicast.schema.tracked.changes import ChangeFinder


class BlobValues(PackedValues):
    """Holds one blob field's value for each row, checks local writes, and encodes them.

    A value that contains references can have a *shadow*: a copy with ids in place of the objects.
    The shadow is what is sent, and the game's value is rebuilt from it as objects come and go. A
    row gets a shadow when its value is received, or when a target leaves view. While a target is
    absent, each edit is made in both the value and the shadow.
    """

    def __init__(
        self,
        class_layout: ClassLayout,
        store: ClassTables,
        column: Column,
        references: References[Any],
        meter: WeightMeter,
        budget: CompressionBudget,
        report: ReceivedChanges,
        guard: Callable[[], AbstractContextManager[object]],
        refusal_to_write: Callable[[Entity, str], AuthorityError],
    ) -> None:
        super().__init__(class_layout, column.name, store.tables[column.group], budget)
        self.references: References[Self] = references
        self.refusal_to_write = refusal_to_write
        self.name = column.name
        self.shadows: dict[int, tuple[Any]] = {}
        self.partial: set[int] = set()  # the rows whose shadows name objects that are absent
        self.large: list[int] = []  # the rows whose committed value needs its own message
        self.changes = ChangeFinder(self.kind, self.table.tracks_reads, guard)
        self.limited = is_limited(class_layout, column)
        self._column = column
        self._meter = meter
        self._report = report
        self._guard = guard
        self._weights: dict[int, int] = {}  # cached by row, for a field with a weight limit
        self.charges = WeightCharges(self.kind.label)
        self._store = store
        self._edit_logs: dict[int, EditLog] = {}
        self._last_good: dict[int, bytes] = {}  # sent if the codec refuses a later value
        self._final_bytes: dict[int, bytes] = {}  # the final values of despawned rows
        self._is_reference = isinstance(self.kind, Reference)

    def entity(self, row: int) -> Entity:
        """Return the entity that occupies a row."""
        entity = self._store.entities[row]
        assert entity is not None
        return entity

    def publishes(self, row: int) -> bool:
        """Return whether this node sends the row's value, as its writer or as the host."""
        return self.table.relayed or bool(self.entity(row).rights & self.table.right)

    # Reads and writes by the game

    def read(self, row: int) -> Any:
        """Return a row's value to the game. A reference to a despawned object reads as None."""
        value = self.values[row]
        if self.changes.needs_reads:
            self.changes.lent[row] = None
        elif self._is_reference and value is not None and self.references.is_gone(value):
            return None
        return value

    def assign(self, row: int, value: Any) -> None:
        """Check a value that the game has assigned, and store it in the row."""
        if value is not self.values[row] or not isinstance(value, Tracked):
            checked = self.kind.check(value)
            if self.kind.finite and not self.table.relayed:
                require_finite(self.kind, checked, self._as_sent(row))
            if self.limited:
                check_weight(self._column, checked)
            self.start(row, checked)

    def start(self, row: int, value: Any) -> None:
        """Store a value that has already been checked, and that no other field holds."""
        if self.kind.editable:
            self.changes.start(row, value)
        self._put(row, value)
        self.charges.cancel(row)
        self.drop_shadow(row)
        self.watch(row)
        self.rewrite(row)
        if self.kind.polled and value is not None:
            self.encode(row)

    def watch(self: Self, row: int) -> None:
        """Tell `References` all the objects that the row now refers to."""
        if self.kind.has_references:
            value = recorded(self._as_sent(row))
            referents = [] if value is None else self.kind.references(value)
            self.references.watch(self, row, referents)

    def drop_shadow(self, row: int) -> None:
        """Discard the row's shadow, and with it the ids of absent objects."""
        if row in self.shadows:
            adopt(self.shadows.pop(row)[0], None)
            self.partial.discard(row)
            self._weights.pop(row, None)

    def weight(self, row: int) -> int:
        """Return the weight (decoding cost) of the row's value. The result is cached."""
        if row not in self._weights:
            value = self._as_sent(row)
            self._weights[row] = 0 if value is None else self.kind.weigh(recorded(value))
        return self._weights[row]

    def grow(self, row: int, growth: int) -> None:
        """Add the weight of an edit that is about to be made, or raise if it is too much."""
        weight = self.weight(row) + growth
        if growth > 0:
            require_light(self.kind.label, weight)
        self._charge(row, weight - growth, weight)
        self._weights[row] = weight

    def check_growth(self, row: int, growths: Iterable[int]) -> None:
        """Raise if these changes of weight, made in turn, would ever make the row too heavy."""
        require_light(self.kind.label, max(accumulate(growths, initial=self.weight(row))))

    def _charge(self, row: int, before: int, after: int) -> None:
        if after != before:
            try:
                self.charges.change(row, before, after, self._meter.account)
            except QuotaExceeded:  # have the object sent again, to undo the owner's write
                self._report.unplaced.append(self.entity(row))
                raise

    def rewrite(self, row: int) -> None:
        """Discard the row's recorded edits, so that the next commit takes its whole value."""
        self._weights.pop(row, None)
        if log := self._edit_logs.get(row):
            log.edits = None
        if self.publishes(row):
            self.table.touch_blob(row, self.offset)

    def release(self, row: int) -> None:
        """Clear everything that is kept for a row, so that another object can use it."""
        self._copy_former_value(row)
        adopt(self.values[row], None)
        self.values[row] = None
        self.forget(row)
        self.drop_shadow(row)
        self.changes.lent.pop(row, None)
        for table in (self._edit_logs, self._last_good, self._weights, self._final_bytes):
            table.pop(row, None)
        self.charges.cancel(row)
        self.watch(row)

    def seal(self, row: int) -> None:
        """Encode a despawned row's final value now, so that later changes are not sent."""
        self.catch_up(row)
        if self.publishes(row) and self.values[row] is not None:
            self._final_bytes[row] = self.encode(row)

    def take_collection(self, row: int) -> Any:
        """Remove a sealed row's collection and return it. Its edits are no longer recorded."""
        value = self.values[row]
        self._put(row, None)
        self.changes.lent.pop(row, None)
        return value

    def _put(self, row: int, value: Any) -> None:
        if self.kind.editable:
            self._copy_former_value(row)
            adopt(self.values[row], None)
            adopt(value, self._edit_logs.setdefault(row, EditLog(self, row)))
        self.values[row] = value

    def _copy_former_value(self, row: int) -> None:
        if log := self._edit_logs.get(row):
            log.copy_former_value()

    def inspect(self) -> None:
        """Find the changes that were made in place and not recorded. Call it before a commit."""
        self.changes.reconcile_held(self.values)
        self.changes.sweep(self.values)
        if self.kind.polled:
            for row, entity in enumerate(self._store.entities):
                if entity is not None and entity.rights & self.table.right:
                    self.rewrite(row)

    def reconcile_held(self) -> None:
        """Record the changes that were made in place to the values that the game has read."""
        self.changes.reconcile_held(self.values)

    def catch_up(self, row: int, only_lists: bool = False) -> None:
        """Record changes that bypassed the collections' methods, such as those of `heapq`.

        A change that is not allowed is undone and reported.
        """
        self.changes.catch_up(row, self.values[row], only_lists)

    # Encoding

    def commit(self, row: int) -> bool:
        """Encode the row's changes as a patch or a whole value. Return whether it changed."""
        if self.values[row] is None and not self.publishes(row):
            return False  # this node wrote it, then lost authority, and the object has since gone
        kind, log = self.kind, self._edit_logs.get(row)
        self._recount_references(row)
        if self.limited and log and log.edits and log.edits.weight > MAX_WEIGHT:
            log.edits = None
        if log is not None and log.edits is not None:
            log.edits.flag(False)
            self.patches[row] = log.edits.take()
            self.forget(row)
            return True
        changed = self.commit_packed(row, data := self.encode(row))
        if log is not None:
            log.limit = max(PATCH_FLOOR, len(data))
            log.edits = None if kind.polled else BitWriter()
        if changed and row in self.versions and self.needs_own_message(row):
            self.large.append(row)
        return changed

    def _recount_references(self: Self, row: int) -> None:
        if self.kind.has_references and self.references.needs_count(self, row):
            self.watch(row)

    def pack(self, row: int) -> bytes:
        """Return the row's whole committed value. It is encoded now if no commit has done so."""
        if row not in self.versions:
            self.commit_packed(row, data := self.encode(row))
            if log := self._edit_logs.get(row):
                log.limit = max(PATCH_FLOOR, len(data))
        return super().pack(row)

    def encode(self, row: int) -> bytes:
        """Return the row's current value as bytes, whether or not it has been committed."""
        if row in self._final_bytes:
            return self._final_bytes[row]
        kind, value = self.kind, self._as_sent(row)
        if kind.editable:
            value = recorded(value)
        if not kind.polled:
            return kind.pack(value)
        with self._guard():  # the value is changed in place, so it has not been checked yet
            if self.limited:
                check_weight(self._column, value)
            if not self.table.relayed and self.publishes(row) and kind.non_finite(value):
                require_finite(kind, value, kind.unpack(self._last_good[row]))
            if (data := kind.pack(value)) != self._last_good.get(row, data):
                kind.unpack(data)  # or it could be neither received nor restored
            self._last_good[row] = data
        return self._last_good.get(row, b"")

    def _as_sent(self, row: int) -> Any:
        return self.shadows[row][0] if row in self.shadows else self.values[row]

    # References

    def relink(self, row: int, old: dict[str, Any] | None) -> None:
        """Point the row's references at the objects that this node has now.

        If that changes the value of a row with a shadow, the former value is put in `old`.
        """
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
            self._replace_value(row, linked, old)

    def relink_targets(
        self, row: int, targets: Collection[Entity], old: dict[str, Any] | None
    ) -> None:
        """Relink the references to these objects, by relinking all of the row's."""
        self.relink(row, old)

    def drop_ids(self, row: int, ids: Collection[int], old: dict[str, Any] | None) -> None:
        """Remove objects that will never be back from the row's shadow, and send that."""
        self.keep_ids(row, lambda target, _: None if target in ids else target)
        self.relink(row, old)

    def _replace_value(self, row: int, value: Any, old: dict[str, Any] | None) -> None:
        """Set a row's value. A collection is refilled in place, since the game may hold it."""
        present = self.values[row]
        if value is not present:
            self._record_old_value(row, old)
        if isinstance(present, Tracked) and value is not None:
            self._copy_former_value(row)
            present.__become__(value)
        else:
            self._put(row, value)

    def keep_ids(self, row: int, resolve: Resolve = as_id) -> None:
        """Give the row a new shadow, by applying `resolve` to its old shadow or its value."""
        self.catch_up(row)
        self._set_shadow(row, self.kind.link(self._as_sent(row), resolve))
        self.partial.add(row)  # assume absent targets until the next `relink`
        self.rewrite(row)

    def _set_shadow(self, row: int, value: Any) -> None:
        self.drop_shadow(row)
        self.shadows[row] = (value,)
        adopt(value, self._edit_logs.get(row))
        self.watch(row)

    def forget_target(self, row: int, obj: object) -> None:
        """Drop the row's references to `obj`, which is being spawned again as a new object."""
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

    def _record_old_value(self, row: int, old: dict[str, Any] | None) -> None:
        if old is not None and self.name not in old:
            value = self.values[row]
            old[self.name] = value if value is None else self.kind.link(value, lambda it, _: it)

    @contextmanager
    def _trusted(self, row: int, from_player: bool = False) -> Iterator[None]:
        """Skip the authority check for the edits that the library makes inside the block."""
        log = self._edit_logs[row]
        log.trusted, log.from_player = True, from_player
        try:
            yield
        finally:
            log.trusted = False
