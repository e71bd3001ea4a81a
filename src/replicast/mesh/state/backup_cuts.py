"""Finds what has changed in the host's world, and encodes it as the cuts of one standby's backup.

What the standby may see goes in a cut's open part, and all else in its sealed part. No cut copies
the whole world. Instead a *pass* adds some unchanged objects to each cut, until every object has
been written. The cuts from the start of a finished pass onwards are a whole backup.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Final, NamedTuple

from replicast.kernel.delta.view import View
from replicast.kernel.tables.entity import Entity
from replicast.kernel.tables.table import Table
from replicast.mesh.links.protocol import PlayerInterest
from replicast.mesh.state import backup_format as layout
from replicast.mesh.state.offline_accounts import RecordChanges
from replicast.objects.class_layout import FieldGroup
from replicast.replication.world_state import WorldState, store_of
from replicast.replication.wrapping.packed_values import PackedValues, Version, escaped
from replicast.schema.kinds.composites import SERIAL_BITS
from replicast.storage.account_records import AccountRecords

PASS_OBJECTS: Final = 512  # unchanged objects that a pass adds to each cut


class Cut(NamedTuple):
    """Holds both parts of a cut. The sealed part is not yet encrypted, and may be empty."""

    open_part: bytes
    sealed_part: bytes
    open_text: bytes  # the end of each part: its blocks that can hold text
    sealed_text: bytes
    begins_pass: bool
    ends_pass: bool


class _Placement(NamedTuple):
    """Says which of an object's values are in the open part."""

    seen: bool
    owned: bool

    def shows(self, table: Table) -> bool:
        """Return whether the object's row of this table is in the open part."""
        return self.seen and not table.personal and (self.owned or not table.owner_only)


_UNSEEN, _SEEN, _OWNED = _Placement(False, False), _Placement(True, False), _Placement(True, True)


class CutWriter:
    """Writes the cuts of the backup for the player whose view it is given."""

    def __init__(
        self, world_state: WorldState, view: View, host: int, sealed: bool, records: AccountRecords
    ) -> None:
        """Without `sealed`, the backup leaves out whatever that player may not see."""
        self.view = view
        self.sealed = sealed
        self._world_state = world_state
        self._host = host
        self._records, self._record_changes = records, RecordChanges()
        self._standby = view.interest.player
        self._tick = self._noticed = 0  # of the last cut, and of the last call of `notice`
        self._touched: set[Entity] = set()
        self._written: dict[Entity, _Placement] = {}
        self._uncommitted: dict[Table, set[int]] = {}  # rows that a rate held back at the last cut
        self._pass: list[Entity] = []
        self._wants_pass = True
        self._last_made: dict[int, int] = {}  # by player id
        self._told: tuple[dict[int, int], dict[int, PlayerInterest], object] = {}, {}, None
        self._told_proofs: Mapping[int, bytes] = {}
        self._blocks: dict[bool, list[bytes]] = {}  # of the cut being written, by whether open
        self._texts: dict[bool, list[bytes]] = {}  # likewise, the blocks that can hold text
        self._versions: dict[Entity, dict[int, Version]] = {}  # last written, by column index

    @property
    def in_pass(self) -> bool:
        """Whether a pass is under way, or is about to begin."""
        return self._wants_pass or bool(self._pass)

    def request_pass(self) -> None:
        """Have every object written again, after any pass that is under way."""
        self._wants_pass = True

    def notice(self, touched: Iterable[Entity], tick: int) -> None:
        """Note the objects that changed in more than their fields. Call it after every tick."""
        if self._tick:  # or else the first pass is yet to list the world
            self._touched.update(touched)
            entities = self._world_state.scene.entities
            crossed = self.view.log.held_at(self._noticed)
            self._touched.update(filter(None, map(entities.__getitem__, crossed)))
        self._noticed = tick

    def cut(
        self, tick: int, interests: Mapping[int, PlayerInterest], proofs: Mapping[int, bytes]
    ) -> Cut | None:
        """Encode the changes up to `tick`, which was just published, or return None if none."""
        self._blocks, self._texts = {True: [], False: []}, {True: [], False: []}
        begins = self._wants_pass and not self._pass
        if begins:
            self._begin_pass()
        passing = begins or bool(self._pass)
        whole = self._write_objects()
        self._write_fields(whole)
        self._tick = tick
        parts = self._parts(tick, interests, proofs if self.sealed else {}, passing)
        texts = b"".join(self._texts[True]), b"".join(self._texts[False])
        return parts and Cut(*parts, *texts, begins, passing and not self._pass)

    def _begin_pass(self) -> None:
        self._wants_pass, self._told, self._told_proofs = False, ({}, {}, None), {}
        self._record_changes.begin_pass()
        self._pass = list(reversed(self._world_state.entities.values()))

    def _write_objects(self) -> dict[int, list[Entity]]:
        """Write the objects that came, went or changed hands, and the next ones of the pass.

        Return those whose fields must all be written, by the index of their class.
        """
        in_pass = set(self._pass[-PASS_OBJECTS:])
        del self._pass[-PASS_OBJECTS:]
        entities = sorted(self._touched | in_pass, key=lambda entity: entity.id)
        self._touched = set()
        removed: dict[bool, list[int]] = {True: [], False: []}
        listed: dict[tuple[str, bool], list[Entity]] = defaultdict(list)
        whole: dict[int, list[Entity]] = defaultdict(list)
        for entity in entities:
            self._versions.pop(entity, None)
            if entity.born and entity.id > self._last_made.get(entity.id >> SERIAL_BITS, 0):
                self._last_made[entity.id >> SERIAL_BITS] = entity.id
            former, placement = self._written.pop(entity, None), self._placement(entity)
            if former is not None and former is not placement and (former.seen or not placement):
                removed[former.seen].append(entity.id)
            if placement is not None:
                self._written[entity] = placement
                listed[entity.class_layout.name, placement.seen].append(entity)
                if former is not placement or entity in in_pass:
                    whole[store_of(entity).index].append(entity)
        for is_open, ids in removed.items():
            self._add(is_open, "", ids, ())
        for (cls, is_open), members in listed.items():
            standing = [word for e in members for word in (e.owner, e.epoch, e.delegated)]
            columns = (
                layout.BackupColumn(layout.STANDING, 3, layout.pack_words(standing)),
                layout.bytes_column(layout.EXTRA, [e.extra for e in members]),
                layout.bytes_column(layout.VISIBILITY, [e.visibility for e in members]),
            )
            self._add(is_open, cls, [e.id for e in members], columns)
        return whole

    def _placement(self, entity: Entity) -> _Placement | None:
        if not (entity.alive and entity.born):
            return None
        if self.view.holds(entity):
            return _OWNED if entity.owner == self._standby else _SEEN
        return _UNSEEN if self.sealed else None

    def _write_fields(self, whole: Mapping[int, list[Entity]]) -> None:
        world_state, written = self._world_state, self._written
        for class_layout, store in zip(world_state.class_layouts, world_state.stores, strict=True):
            entities, fresh = store.entities, {e.row for e in whole.get(store.index, ())}
            for group, table in zip(class_layout.groups, store.tables, strict=True):
                changed = table.written_since(self._tick) if self._tick else []
                # A write that was never committed has no tick, and may since have been undone.
                doubtful = fresh | self._uncommitted.pop(table, set())
                if table.period > 1:
                    self._uncommitted[table] = set(filter(table.is_touched, {*changed, *fresh}))
                    doubtful |= self._uncommitted[table]
                if not (changed or doubtful):
                    continue
                rows = sorted(doubtful.union(changed)) if doubtful else changed
                members = [e for e in filter(None, map(entities.__getitem__, rows)) if e in written]
                shown = {each for each in (_SEEN, _OWNED) if each.shows(table)}
                for is_open in (True, False) if self.sealed else (True,):
                    if part := [e for e in members if (written[e] in shown) is is_open]:
                        self._write_rows(is_open, class_layout.name, group, table, part, doubtful)

    def _write_rows(
        self,
        is_open: bool,
        cls: str,
        group: FieldGroup,
        table: Table,
        entities: list[Entity],
        doubtful: set[int],
    ) -> None:
        """Write the numbers of some rows, and those of their other values that may have changed."""
        cells, starts, numbers = table.cells, [e.row * table.width for e in entities], []
        for column in group.columns:
            offset, blobs = column.offset, table.blobs[column.offset]
            if blobs is None:
                offsets = range(offset, offset + column.width)
                words = layout.pack_words([cells[start + at] for start in starts for at in offsets])
                numbers.append(layout.BackupColumn(column.name, column.width, words))
                continue
            changed = [
                e for e in entities if e.row in doubtful or table.stamp(e.row, offset) > self._tick
            ]
            assert isinstance(blobs, PackedValues)
            values = [
                (not table.is_touched(e.row) and e not in self._versions and blobs.packed[e.row])
                or self._wrapped(e, column.index, blobs)
                for e in changed
            ]
            ids, columns = [e.id for e in changed], [layout.bytes_column(column.name, values)]
            if ids and column.kind.has_text:
                self._texts[is_open].append(layout.pack_block(cls, ids, columns))
            else:
                self._add(is_open, cls, ids, columns)
        if numbers:
            self._add(is_open, cls, [e.id for e in entities], numbers)

    def _wrapped(self, entity: Entity, index: int, blobs: PackedValues) -> bytes:
        """Return a field's value, as a patch if it is long and the backup has an earlier one."""
        base = self._versions.get(entity, {}).pop(index, None)
        version = None if blobs.table.is_touched(entity.row) else blobs.versions.get(entity.row)
        if version is None:
            return escaped(blobs.encode(entity.row))
        self._versions.setdefault(entity, {})[index] = version
        return version.since(base).wrapped()

    def _add(
        self, is_open: bool, cls: str, ids: list[int], columns: Sequence[layout.BackupColumn]
    ) -> None:
        if ids:
            self._blocks[is_open].append(layout.pack_block(cls, ids, columns))

    def _parts(
        self,
        tick: int,
        interests: Mapping[int, PlayerInterest],
        proofs: Mapping[int, bytes],
        passing: bool,
    ) -> tuple[bytes, bytes] | None:
        made_before, interests_before, facts_before = self._told
        facts = self._host, tuple(interests), self._withholds(), self.sealed
        made = tuple(id for by, id in self._last_made.items() if made_before.get(by) != id)
        changed = [each for each in interests.items() if interests_before.get(each[0]) != each[1]]
        own = tuple(each for each in changed if each[0] == self._standby)
        others = tuple(each for each in changed if each[0] != self._standby and self.sealed)
        has_blocks = any(self._blocks.values()) or any(self._texts.values())
        accounts = tuple(sorted(proofs.items() - self._told_proofs.items()))
        offline = self._record_changes.take(self._records.all()) if self.sealed else ()
        secrets = others or accounts or offline
        if not (passing or own or secrets or facts != facts_before or has_blocks):
            return None
        self._told = dict(self._last_made), dict(interests), facts
        self._told_proofs = proofs
        open_part = layout.pack_part(layout.CutSummary(tick, *facts, made, own), self._blocks[True])
        if not (secrets or self._blocks[False] or self._texts[False]):
            return open_part, b""
        summary = layout.CutSummary(tick, *facts, (), others, accounts, offline)
        return open_part, layout.pack_part(summary, self._blocks[False])

    def _withholds(self) -> bool:
        """Return whether the world has an object or a field that the standby may not see."""
        world_state = self._world_state
        if self.view.held_count() < len(world_state.entities) or self._records.all():
            return True
        return any(
            table.personal or entity.owner != self._standby
            for store, members in zip(world_state.stores, world_state.members, strict=True)
            for table in store.tables
            if table.personal or table.owner_only
            for entity in members
        )
