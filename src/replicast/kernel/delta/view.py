"""The objects that one viewer holds, and the steps of the reliable frame that change them.

    ENTER     id, class, reason:2, owner, epoch, extra, terms; for each table present:1, a whole row
    LEAVE     id, despawn reason:2
    OWNER     id, owner
    UPDATE    table, alias, an update
    ADD_ROW   id, table, a whole row
    DROP_ROW  id, table
    TELEPORT  as UPDATE, for a change that is drawn as a jump

Each begins with its three-bit tag, and an id is its difference from one past the id before it.
ENTER for an object that the viewer holds replaces its rows: that is how an object is resent.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from replicast.kernel.arrays import ints
from replicast.kernel.bits import BitWriter
from replicast.kernel.containers import IntList, IntMap
from replicast.kernel.delta.baselines import AckHorizon, TableBaselines
from replicast.kernel.delta.encoder import DeltaEncoder
from replicast.kernel.delta.viewlog import ViewLog
from replicast.kernel.delta.waitlist import Waitlist
from replicast.kernel.interest.filter import InterestFilter
from replicast.kernel.interest.proximity import SpatialIndex
from replicast.kernel.tables.entity import Contents, Entity

END: Final = 0
ENTER: Final = 1
LEAVE: Final = 2
OWNER: Final = 3
UPDATE: Final = 4
ADD_ROW: Final = 5
DROP_ROW: Final = 6
TELEPORT: Final = 7
STEPS: Final = ("end", "enter", "leave", "owner", "update", "add_row", "drop_row", "teleport")
CREATED: Final = 0
DOWNLOADED: Final = 1
CAME_INTO_VIEW: Final = 2
OUT_OF_VIEW: Final = 1
HELD: Final = 0
STALE: Final = 1  # held, and to be sent afresh
GUESSED_ENTRY_BITS: Final = 256


class ClassEncoding:
    """Holds one class's wire code and an encoder for each of its tables, for one shared schema."""

    def __init__(self, code: int, first_table: int, encoders: list[DeltaEncoder]) -> None:
        self.code = code
        self.first_table = first_table
        self.encoders = encoders


class View:
    """Tracks the objects that one viewer holds, and writes the frame steps that change them."""

    def __init__(
        self,
        spatial_index: SpatialIndex,
        interest: InterestFilter,
        encodings: list[ClassEncoding | None],
        log: ViewLog,
    ) -> None:
        self.scene = spatial_index
        self.log = log
        self.interest = interest
        self.encodings = encodings  # by class index; None for a class that the viewer lacks
        self.feeds: list[TableBaselines] = []
        self.touched: list[Entity] = []
        self.personal: dict[Entity, None] = {}  # held, with tables that the game fills itself
        self.ghosts: dict[Entity, None] = {}  # out of view, but kept by the viewer
        self.waiting = Waitlist(spatial_index, interest)
        # Says which objects must enter at once. If it is None, the viewer's own objects must.
        self.is_urgent: Callable[[Entity], bool] | None = None
        # Of objects despawned in this tick: the offsets whose large values may not have arrived.
        self.final_offsets: dict[tuple[Entity, TableBaselines], set[int]] = {}
        self.out = BitWriter()
        self.horizon = AckHorizon()
        self.tick = 0
        self.frame = 0  # the number of the frame being written
        self.last_rows = 0  # the number of the last frame that carried a row
        self._baselines_by_code: dict[int, TableBaselines] = {}
        self._reviewed: set[int] = set()  # the ties that this review has been through
        self._tie_results: dict[tuple[int, bool], bool] = {}
        self._held = IntMap()
        self._aliases = IntList()
        self._last_id = 0
        self._entry_bits = GUESSED_ENTRY_BITS

    def holds(self, entity: Entity) -> bool:
        """Return whether the object has been sent to the viewer and has not left its view since."""
        if entity.scene_index < 0 or self._held.get(entity.scene_index) < 0:
            return False
        return self.scene.entities[entity.scene_index] is entity

    def held(self) -> list[Entity | None]:
        """Return all the objects that the viewer holds."""
        return [self.scene.entities[entity_index] for entity_index in self._held.members()]

    def held_count(self) -> int:
        """Return how many objects the viewer holds."""
        return self._held.size

    def refresh(self, entity: Entity) -> None:
        """Make the next review look at an object, and resend it whole if the viewer holds it."""
        if self.holds(entity):
            self._held.put(entity.scene_index, STALE)
        self.touched.append(entity)

    def feed(self, code: int) -> TableBaselines | None:
        """Return the viewer's baselines for the table with this wire code, if it has any."""
        return self._baselines_by_code.get(code)

    def baselines_of(self, entity: Entity) -> list[TableBaselines]:
        """Return the baselines of each table that may have a row of this held object."""
        encoding, found = self._encoding_of(entity), []
        for index in range(len(encoding.encoders)):
            baselines = self._baselines_by_code.get(encoding.first_table + index)
            if baselines is not None:
                found.append(baselines)
        return found

    def add_baselines(self, baselines: TableBaselines) -> None:
        """Register the viewer's baselines for one more table."""
        self._baselines_by_code[baselines.code] = baselines
        self.feeds.append(baselines)

    def begin(self, tick: int, frame: int) -> None:
        """Begin a tick, and update which objects are near the viewer's viewpoints."""
        self.tick = tick
        self.frame = frame
        if self.interest.sight is not None:
            self.interest.sight.look(self.touched)

    def download(self, entities: list[Entity]) -> None:
        """Write every wanted object of a world to the frame, in order, bypassing the queue."""
        wanted = []
        counts = ints(len(self.encodings))  # by class index
        for entity in entities:
            if entity.store is not None and self._wanted(entity):
                wanted.append(entity)
                counts[entity.store.index] += 1
        self._held.expect(len(wanted), len(self.scene.entities))
        for entity in wanted:
            if entity.store is not None and counts[entity.store.index]:
                self._expect_rows(entity, counts[entity.store.index])
                counts[entity.store.index] = 0
            self._enter(entity, True)

    def pass_log_on(self) -> ViewLog:
        """Return the log for a replacement view, noting that all held objects leave next tick."""
        for entity in self.scene.entities if self.log.opened_at else ():
            if entity is not None and self.holds(entity):
                self.log.record(entity.scene_index, self.tick + 1, True)
        return self.log

    def _expect_rows(self, entity: Entity, count: int) -> None:
        """Allocate space for `count` objects of this object's class that are about to enter."""
        encoding = self._encoding_of(entity)
        for index in range(len(encoding.encoders)):
            encoder = encoding.encoders[index]
            if not (encoder.table.personal or encoder.table.owner_only):
                self.baselines_for(entity, encoding.first_table + index, encoder).expect(count)

    def review(self) -> bool:
        """Remove or queue objects whose visibility changed. Return whether any wait to enter."""
        if self.interest.access is not None:
            self.interest.access.refresh()
        self.interest.registered = self._tie_results
        touched = self.interest.concerning(self.scene, self._held, self.waiting.since)
        for entity in touched:
            self._review_tied(entity)
            if entity.given and self._held.get(entity.scene_index) == HELD:
                self._begin(OWNER, entity)
                self.out.small(entity.owner, 0)
        for entity in self.touched:
            self._review_tied(entity)
        self.touched.clear()
        self.interest.registered = None
        if self._reviewed:
            self._reviewed.clear()
        self._tie_results.clear()
        if self.final_offsets:
            self.final_offsets.clear()
        for entity in touched:
            if not entity.alive:
                self.interest.forget(entity)
        return self.waiting.since.size > 0

    def _review_tied(self, entity: Entity) -> None:
        if entity.tie is None:
            self._review(entity)
        elif id(entity.tie) not in self._reviewed:
            self._reviewed.add(id(entity.tie))
            for member in entity.tie:
                self._review(member)

    def _review(self, entity: Entity) -> None:
        entity_index = entity.scene_index
        if (
            entity_index < 0
            or entity.store is None
            or self.scene.entities[entity_index] is not entity
        ):
            return
        if entity.parts is not None:
            for part in entity.parts:
                self._review(part)
        state = self._held.get(entity_index)
        wanted = self._wanted(entity)
        if entity.contents is not None and (wanted or state >= 0 or self.waiting.has(entity)):
            for contents in entity.contents:
                self._review_contents(contents)
        if wanted and entity.alive:
            if state != HELD:
                self.waiting.add(entity, self.tick, state == STALE or self._is_urgent(entity))
            if entity.inside is not None:
                self._keep_together(entity, entity.inside.container)
            return
        self.waiting.discard(entity)
        if state == STALE and wanted and self._overrules_owner(entity):
            self._enter(entity, False)
            self._leave(entity, False)
        elif state >= 0:
            self._leave(entity, wanted)

    def _review_contents(self, contents: Contents) -> None:
        for member in contents.members:
            self._review(member)

    def _keep_together(self, entity: Entity, container: Entity | None) -> None:
        """If the viewer holds only one of an object and its container, send the other at once."""
        if container is None or self.holds(entity) == self.holds(container):
            return
        if self.holds(container):
            self.waiting.hurry(entity)
        elif container.alive and self._wanted(container):
            self.waiting.add(container, self.tick, True)

    def _overrules_owner(self, entity: Entity) -> bool:
        """Return whether its final values may be in rows that the viewer gets from the owner."""
        return entity.delegated != 0 and not entity.given and not self.interest.upward

    def _is_urgent(self, entity: Entity) -> bool:
        if self.is_urgent is None:
            return entity.owner == self.interest.player
        return self.is_urgent(entity)

    def _wanted(self, entity: Entity) -> bool:
        holder = entity.holder()
        while holder is not None:
            if holder.store is not None and self.encodings[holder.store.index] is None:
                return False
            holder = holder.holder()
        known = entity.store is not None and self.encodings[entity.store.index] is not None
        return known and self.interest.wants(entity)

    def admit(self, budget: int, download: bool, whole_ticks: bool) -> int:
        """Write about `budget` bytes of waiting objects to the frame, and return the bytes used.

        A negative `budget` writes all of them.
        """
        most = -1 if budget < 0 else (8 * budget + self._entry_bits - 1) // self._entry_bits
        entering = self.waiting.take(self.tick, most, whole_ticks)
        start = self.out.size
        for entity in entering:
            self._enter(entity, download)
        if entering:
            self._entry_bits = (self.out.size - start) // len(entering)
        return (self.out.size - start) // 8

    def admit_despawned(self, entities: list[Entity]) -> None:
        """Enter waiting objects that were despawned in this tick. The review then removes them."""
        for entity in self.waiting.take_these(entities):
            if self._wanted(entity):
                self._enter(entity, False)

    def _enter(self, entity: Entity, download: bool) -> None:
        encoding = self._encoding_of(entity)
        if self._held.get(entity.scene_index) >= 0:
            self._drop_rows(entity, encoding)
        elif not (download and self.tick == self.log.opened_at) and entity.born != self.tick:
            self.log.record(entity.scene_index, self.tick, False)
        self._held.put(entity.scene_index, HELD)
        if self.ghosts:
            self.ghosts.pop(entity, None)
        out = self.out
        self._begin(ENTER, entity)
        out.small(encoding.code, 0)
        created = entity.born == self.tick or entity.born == 0
        out.bits(DOWNLOADED if download else CREATED if created else CAME_INTO_VIEW, 2)
        out.small(entity.owner, 0)
        out.small(entity.epoch, 0)
        visibility = entity.visibility if self.interest.meshed else b""
        out.flag(len(entity.extra) + len(visibility) > 0)
        if entity.extra or visibility:
            out.blob(entity.extra)
            out.blob(visibility)
        for index in range(len(encoding.encoders)):
            encoder = encoding.encoders[index]
            table = encoder.table
            if self.interest.permits is not None:
                present = (entity.rights & table.right) != 0 and table.goes_straight()
            elif self.interest.upward:
                present = entity.proposed or (entity.rights & table.right) != 0
            else:
                mine = entity.owner == self.interest.player
                present = not table.personal and (mine or not table.owner_only)
                present = present or self.interest.sees_all
            out.flag(present)
            if present:
                self._add(entity, self.baselines_for(entity, encoding.first_table + index, encoder))
        plain = self.interest.upward or self.interest.sees_all
        if entity.store is not None and entity.store.personal and not plain:
            self.personal[entity] = None

    def baselines_for(self, entity: Entity, code: int, encoder: DeltaEncoder) -> TableBaselines:
        """Return the viewer's baselines for one of an object's tables, creating them if need be."""
        baselines = self._baselines_by_code.get(code)
        if baselines is None:
            assert entity.store is not None
            baselines = TableBaselines(code, encoder, entity.store, self.horizon, False)
            self.add_baselines(baselines)
        return baselines

    def _add(self, entity: Entity, baselines: TableBaselines) -> None:
        delegated = (entity.delegated & baselines.table.right) != 0
        if self.interest.upward:
            muted = not delegated
        else:
            straight = self.interest.meshed and baselines.table.goes_straight()
            muted = delegated and (straight or entity.owner == self.interest.player)
        baselines.add(self.out, entity, self.tick, self.frame, muted)
        self.last_rows = self.frame

    def add_row(self, entity: Entity, baselines: TableBaselines) -> None:
        """Write a step that gives the viewer one more row of an object that it holds."""
        self._begin(ADD_ROW, entity)
        self.out.small(baselines.code, 1)
        self._add(entity, baselines)

    def drop_row(self, entity: Entity, baselines: TableBaselines) -> None:
        """Write a step that takes one row of an object away from the viewer."""
        self._begin(DROP_ROW, entity)
        self.out.small(baselines.code, 1)
        baselines.remove(entity)

    def _leave(self, entity: Entity, send_final_values: bool) -> None:
        """Write a step that removes an object, after its final values if `send_final_values`."""
        encoding = self._encoding_of(entity)
        for index in range(len(encoding.encoders) if send_final_values else 0):
            baselines = self._baselines_by_code.get(encoding.first_table + index)
            if baselines is None:
                continue
            alias = baselines.alias_of(entity)
            secret = baselines.table.owner_only and entity.owner != self.interest.player
            secret = (secret or baselines.table.personal) and not self.interest.sees_all
            if alias >= 0 and not secret:
                self.send_final(entity, baselines, alias)
        self._drop_rows(entity, encoding)
        self._held.discard(entity.scene_index)
        self._begin(LEAVE, entity)
        self.out.bits(OUT_OF_VIEW if entity.alive else entity.despawn_reason, 2)
        if self.personal:
            self.personal.pop(entity, None)
        if entity.alive:
            self.log.record(entity.scene_index, self.tick, True)
        if entity.alive and entity.store is not None and entity.store.kept:
            self.ghosts[entity] = None

    def _drop_rows(self, entity: Entity, encoding: ClassEncoding) -> None:
        for index in range(len(encoding.encoders)):
            baselines = self._baselines_by_code.get(encoding.first_table + index)
            if baselines is not None:
                baselines.remove(entity)

    def notice(self) -> None:
        """Write this tick's changes to reliable fields to the frame."""
        for baselines in self.feeds:
            if baselines.table.reliable and baselines.table.changed.size:
                baselines.list_changed(self.tick, self._aliases)
                for index in range(self._aliases.size):
                    if baselines.behind(self._aliases.items[index]):
                        self.update(baselines, self._aliases.items[index])

    def send_final(self, entity: Entity, baselines: TableBaselines, alias: int) -> None:
        """Write what the viewer may lack of a despawned object's row, large values included."""
        offsets = self.final_offsets.get((entity, baselines)) if self.final_offsets else None
        if offsets is not None or baselines.behind(alias):
            self._update(baselines, alias, offsets)

    def update(self, baselines: TableBaselines, alias: int) -> None:
        """Write a row's changes to the reliable frame, marked as a teleport if they include one."""
        self._update(baselines, alias, None)

    def _update(
        self, baselines: TableBaselines, alias: int, large_offsets: set[int] | None
    ) -> None:
        jumped = baselines.table.jumped_at[baselines.rows[alias]]
        self.out.bits(
            TELEPORT if jumped > min(baselines.acked(alias), self.tick - 1) else UPDATE, 3
        )
        baselines.update(self.out, alias, self.tick, self.frame, large_offsets)
        if not baselines.table.reliable:
            self.last_rows = self.frame

    def finish(self) -> bytes:
        """Return this tick's frame steps as bytes, which are empty if there are no steps."""
        if self.out.size == 0:
            return b""
        self.out.bits(END, 3)
        self._last_id = 0
        return self.out.take()

    def _begin(self, step: int, entity: Entity) -> None:
        self.out.bits(step, 3)
        self.out.difference(entity.id, self._last_id + 1, 0)
        self._last_id = entity.id

    def _encoding_of(self, entity: Entity) -> ClassEncoding:
        assert entity.store is not None
        encoding = self.encodings[entity.store.index]
        assert encoding is not None
        return encoding
