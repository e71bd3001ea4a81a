"""The objects that one viewer holds, and the steps of the reliable frame that change them.

    ENTER     id, class, reason:2, owner, epoch, extra, terms; for each table present:1, a whole row
    LEAVE     id, fate:2
    OWNER     id, owner
    UPDATE    table, alias, an update
    ADD_ROW   id, table, a whole row
    DROP_ROW  id, table
    TELEPORT  as UPDATE, for a change that is drawn as a jump

Each begins with its three-bit tag, and an id is its difference from one past the id before it.
ENTER for an object that the viewer holds replaces its rows: that is how one is sent afresh.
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
from replicast.kernel.tables.entity import Entity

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
    """How one class goes to the builds that share a schema: its code, and a coder per table."""

    def __init__(self, code: int, first_table: int, encoders: list[DeltaEncoder]) -> None:
        self.code = code
        self.first_table = first_table
        self.encoders = encoders


class View:
    def __init__(
        self,
        scene: SpatialIndex,
        interest: InterestFilter,
        routes: list[ClassEncoding | None],
        log: ViewLog,
    ) -> None:
        self.scene = scene
        self.log = log
        self.interest = interest
        self.routes = routes  # by store; None for a class that the viewer lacks
        self.feeds: list[TableBaselines] = []
        self.touched: list[Entity] = []
        self.personal: dict[Entity, None] = {}  # held, with tables that the game fills itself
        self.ghosts: dict[Entity, None] = {}  # out of view, but kept by the viewer
        self.waiting = Waitlist(scene, interest)
        # Which objects may not wait to enter. While it is None, those are the viewer's own.
        self.is_urgent: Callable[[Entity], bool] | None = None
        # Of objects despawned in this tick: the lanes whose large values may not have arrived.
        self.final_lanes: dict[tuple[Entity, TableBaselines], set[int]] = {}
        self.out = BitWriter()
        self.horizon = AckHorizon()
        self.tick = 0
        self.frame = 0  # the number of the frame being written
        self.last_rows = 0  # the number of the last frame that carried a row
        self._feeds_by_code: dict[int, TableBaselines] = {}
        self._reviewed: set[int] = set()  # the ties that this review has been through
        self._rulings: dict[tuple[int, bool], bool] = {}
        self._held = IntMap()
        self._aliases = IntList()
        self._last_id = 0
        self._entry_bits = GUESSED_ENTRY_BITS

    def holds(self, entity: Entity) -> bool:
        if entity.seat < 0 or self._held.get(entity.seat) < 0:
            return False
        return self.scene.seats[entity.seat] is entity

    def held(self) -> list[Entity | None]:
        return [self.scene.seats[seat] for seat in self._held.members()]

    def refresh(self, entity: Entity) -> None:
        if self.holds(entity):
            self._held.put(entity.seat, STALE)
        self.touched.append(entity)

    def feed(self, code: int) -> TableBaselines | None:
        return self._feeds_by_code.get(code)

    def feeds_of(self, entity: Entity) -> list[TableBaselines]:
        """Those that may have a row of an object that the viewer holds."""
        route, feeds = self._route(entity), []
        for index in range(len(route.encoders)):
            feed = self._feeds_by_code.get(route.first_table + index)
            if feed is not None:
                feeds.append(feed)
        return feeds

    def add_feed(self, feed: TableBaselines) -> None:
        self._feeds_by_code[feed.code] = feed
        self.feeds.append(feed)

    def begin(self, tick: int, frame: int) -> None:
        """Begin a tick. From here on `interest` knows what is near."""
        self.tick = tick
        self.frame = frame
        if self.interest.sight is not None:
            self.interest.sight.look(self.touched)

    def download(self, entities: list[Entity]) -> None:
        """Enter all that is wanted of a whole world, in its order, with no waiting list between."""
        wanted = []
        counts = ints(len(self.routes))  # by store
        for entity in entities:
            if entity.store is not None and self._wanted(entity):
                wanted.append(entity)
                counts[entity.store.index] += 1
        self._held.expect(len(wanted), len(self.scene.seats))
        for entity in wanted:
            if entity.store is not None and counts[entity.store.index]:
                self._expect_rows(entity, counts[entity.store.index])
                counts[entity.store.index] = 0
            self._enter(entity, True)

    def pass_log_on(self) -> ViewLog:
        """Log that all it holds leaves in the next tick, when a new view's download begins."""
        for entity in self.scene.seats if self.log.opened_at else ():
            if entity is not None and self.holds(entity):
                self.log.record(entity.seat, self.tick + 1, True)
        return self.log

    def _expect_rows(self, entity: Entity, count: int) -> None:
        """That many objects of its class are about to enter."""
        route = self._route(entity)
        for index in range(len(route.encoders)):
            encoder = route.encoders[index]
            if not (encoder.table.personal or encoder.table.owner_only):
                self.feed_for(entity, route.first_table + index, encoder).expect(count)

    def review(self) -> bool:
        """Drop what the viewer is no longer to hold, and say whether anything waits to enter."""
        self.interest.rulings = self._rulings
        for entity in self.scene.touched:
            self._review_tied(entity)
            if entity.given and self._held.get(entity.seat) == HELD:
                self._begin(OWNER, entity)
                self.out.small(entity.owner, 0)
        for entity in self.touched:
            self._review_tied(entity)
        self.touched.clear()
        self.interest.rulings = None
        if self._reviewed:
            self._reviewed.clear()
        self._rulings.clear()
        if self.final_lanes:
            self.final_lanes.clear()
        for entity in self.scene.touched:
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
        seat = entity.seat
        if seat < 0 or entity.store is None or self.scene.seats[seat] is not entity:
            return
        if entity.parts is not None:
            for part in entity.parts:
                self._review(part)
        state = self._held.get(seat)
        wanted = self._wanted(entity)
        if wanted and entity.alive:
            if state != HELD:
                self.waiting.add(entity, self.tick, state == STALE or self._is_urgent(entity))
            return
        self.waiting.discard(entity)
        if state == STALE and wanted and self._overrules_owner(entity):
            self._enter(entity, False)
            self._leave(entity, False)
        elif state >= 0:
            self._leave(entity, wanted)

    def _overrules_owner(self, entity: Entity) -> bool:
        """Whether its final values may be in rows that the viewer otherwise has from the owner."""
        return entity.delegated != 0 and not entity.given and not self.interest.upward

    def _is_urgent(self, entity: Entity) -> bool:
        if self.is_urgent is None:
            return entity.owner == self.interest.player
        return self.is_urgent(entity)

    def _wanted(self, entity: Entity) -> bool:
        parent = entity.parent
        if (
            parent is not None
            and parent.store is not None
            and self.routes[parent.store.index] is None
        ):
            return False
        known = entity.store is not None and self.routes[entity.store.index] is not None
        return known and self.interest.wants(entity)

    def admit(self, room: int, download: bool, whole_ticks: bool) -> int:
        """Enter what is waiting: all of it if `room` is negative, else about that many bytes.

        Returns how many bytes that took.
        """
        most = -1 if room < 0 else (8 * room + self._entry_bits - 1) // self._entry_bits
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
        route = self._route(entity)
        if self._held.get(entity.seat) >= 0:
            self._drop_rows(entity, route)
        elif not (download and self.tick == self.log.opened_at) and entity.born != self.tick:
            self.log.record(entity.seat, self.tick, False)
        self._held.put(entity.seat, HELD)
        if self.ghosts:
            self.ghosts.pop(entity, None)
        out = self.out
        self._begin(ENTER, entity)
        out.small(route.code, 0)
        created = entity.born == self.tick or entity.born == 0
        out.bits(DOWNLOADED if download else CREATED if created else CAME_INTO_VIEW, 2)
        out.small(entity.owner, 0)
        out.small(entity.epoch, 0)
        terms = entity.terms if self.interest.meshed else b""
        out.flag(len(entity.extra) + len(terms) > 0)
        if entity.extra or terms:
            out.blob(entity.extra)
            out.blob(terms)
        for index in range(len(route.encoders)):
            encoder = route.encoders[index]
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
                self._add(entity, self.feed_for(entity, route.first_table + index, encoder))
        plain = self.interest.upward or self.interest.sees_all
        if entity.store is not None and entity.store.personal and not plain:
            self.personal[entity] = None

    def feed_for(self, entity: Entity, code: int, encoder: DeltaEncoder) -> TableBaselines:
        feed = self._feeds_by_code.get(code)
        if feed is None:
            assert entity.store is not None
            feed = TableBaselines(code, encoder, entity.store, self.horizon, False)
            self.add_feed(feed)
        return feed

    def _add(self, entity: Entity, feed: TableBaselines) -> None:
        delegated = (entity.delegated & feed.table.right) != 0
        if self.interest.upward:
            muted = not delegated
        else:
            straight = self.interest.meshed and feed.table.goes_straight()
            muted = delegated and (straight or entity.owner == self.interest.player)
        feed.add(self.out, entity, self.tick, self.frame, muted)
        self.last_rows = self.frame

    def add_row(self, entity: Entity, feed: TableBaselines) -> None:
        self._begin(ADD_ROW, entity)
        self.out.small(feed.code, 1)
        self._add(entity, feed)

    def drop_row(self, entity: Entity, feed: TableBaselines) -> None:
        self._begin(DROP_ROW, entity)
        self.out.small(feed.code, 1)
        feed.remove(entity)

    def _leave(self, entity: Entity, last_words: bool) -> None:
        """With `last_words`, first send the values that the object was despawned with."""
        route = self._route(entity)
        for index in range(len(route.encoders) if last_words else 0):
            feed = self._feeds_by_code.get(route.first_table + index)
            if feed is None:
                continue
            alias = feed.alias_of(entity)
            secret = feed.table.owner_only and entity.owner != self.interest.player
            secret = (secret or feed.table.personal) and not self.interest.sees_all
            if alias >= 0 and not secret:
                self.send_final(entity, feed, alias)
        self._drop_rows(entity, route)
        self._held.discard(entity.seat)
        self._begin(LEAVE, entity)
        self.out.bits(OUT_OF_VIEW if entity.alive else entity.fate, 2)
        if self.personal:
            self.personal.pop(entity, None)
        if entity.alive:
            self.log.record(entity.seat, self.tick, True)
        if entity.alive and entity.store is not None and entity.store.kept:
            self.ghosts[entity] = None

    def _drop_rows(self, entity: Entity, route: ClassEncoding) -> None:
        for index in range(len(route.encoders)):
            feed = self._feeds_by_code.get(route.first_table + index)
            if feed is not None:
                feed.remove(entity)

    def notice(self) -> None:
        """Put this tick's changes to reliable fields in the frame."""
        for feed in self.feeds:
            if feed.table.reliable and feed.table.changed.size:
                feed.list_changed(self.tick, self._aliases)
                for index in range(self._aliases.size):
                    if feed.behind(self._aliases.items[index]):
                        self.update(feed, self._aliases.items[index])

    def send_final(self, entity: Entity, feed: TableBaselines, alias: int) -> None:
        """Write what the viewer may lack of a despawned object's row, large values included."""
        lanes = self.final_lanes.get((entity, feed)) if self.final_lanes else None
        if lanes is not None or feed.behind(alias):
            self._update(feed, alias, lanes)

    def update(self, feed: TableBaselines, alias: int) -> None:
        self._update(feed, alias, None)

    def _update(self, feed: TableBaselines, alias: int, large_lanes: set[int] | None) -> None:
        jumped = feed.table.jumped_at[feed.rows[alias]]
        self.out.bits(TELEPORT if jumped > min(feed.acked(alias), self.tick - 1) else UPDATE, 3)
        feed.update(self.out, alias, self.tick, self.frame, large_lanes)
        if not feed.table.reliable:
            self.last_rows = self.frame

    def finish(self) -> bytes:
        """This tick's steps; empty if there are none."""
        if self.out.size == 0:
            return b""
        self.out.bits(END, 3)
        self._last_id = 0
        return self.out.take()

    def _begin(self, step: int, entity: Entity) -> None:
        self.out.bits(step, 3)
        self.out.difference(entity.id, self._last_id + 1, 0)
        self._last_id = entity.id

    def _route(self, entity: Entity) -> ClassEncoding:
        assert entity.store is not None
        route = self.routes[entity.store.index]
        assert route is not None
        return route
