"""Takes an account's objects out of the world when its player leaves, and brings them back."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.saves.restoring import DecodedObject, Restorer
from replicast.nodes.shared import spawn_info
from replicast.objects.hierarchy import container_of, hierarchy
from replicast.objects.player import Account
from replicast.objects.replica import DespawnReason, Replica, SpawnReason
from replicast.objects.world import World
from replicast.replication.world_state import WorldState
from replicast.storage.account_records import (
    Section,
    first_world_in,
    pack_record,
    unpack_record,
)
from replicast.storage.snapshots import ObjectSnapshot
from replicast.storage.world_changes import is_saved
from replicast.system.stores import StoreError

log = logging.getLogger(__name__)


def stored_objects_of(hosted: HostedPlayer) -> list[Entity]:
    """Return the objects that leave with a player, apart from their components and contents."""
    return [
        entity
        for entity in hosted.owned
        if entity.class_layout.options.orphans == "store"
        and container_of(entity) is None
        and spawn_info.key_in(entity.extra) is None
    ]


class StoredAccounts:
    """Moves objects with `orphans="store"` between a host's worlds and its accounts' records."""

    def __init__(self, host: HostManager) -> None:
        self.editing: set[Account] = set()  # those whose objects the game has open
        self._host = host
        self._restorer = Restorer(host)
        self._in_use = host.schema._stores_orphans
        self._leavers: dict[Account, HostedPlayer] = {}  # whose `Left` handlers have yet to run
        self._left_at: dict[Account, int] = {}  # the tick, for those who have just left
        self._spare_worlds: list[WorldState] = []  # for `edit`, since a world is slow to make

    # Joining

    def world_of(self, account: Account | None) -> WorldState | None:
        """Return the world that an account's player was last in, if that is known and exists."""
        if not self._in_use or account is None or len(self._host.world_states) == 1:
            return None
        try:
            return self._world_named(first_world_in(self._host.account_records.get(account)))
        except (Malformed, StoreError):  # which the join will report
            return None

    def _world_named(self, name: str | None) -> WorldState | None:
        return next((each for each in self._host.world_states if each.name == name), None)

    def may_join(self, hosted: HostedPlayer) -> bool:
        """Return whether a player's objects can be brought back in this tick."""
        account, host = hosted.account, self._host
        if not self._in_use or account is None or hosted.has_stored_objects:
            return True
        if account in self.editing or account in self._leavers:
            return False
        if host.node.tick <= self._left_at.get(account, -2) + 1:  # the despawns go out first
            return False
        return host.account_records.is_ready(hosted.player.id, account)

    def bring_back(self, hosted: HostedPlayer) -> None:
        """Give a joining player their account's objects, or raise `StoreError` and lose none."""
        if self._in_use and hosted.account is not None and not hosted.has_stored_objects:
            sections, unknown = self._decode(hosted.account)
            if sections:
                self._host.account_records.put(hosted.account, pack_record(unknown))
            for world, objects in sections:
                own = None if world == sections[0][0] else self._world_named(world)
                self._install(objects, own or hosted.world_state, hosted, {})
        hosted.has_stored_objects = True

    def bring_back_all(self, players: Iterable[HostedPlayer]) -> None:
        """Give a new host's players any objects that its backup still has as offline."""
        for hosted in players:
            try:
                self.bring_back(hosted)
            except StoreError as error:
                log.error("%r goes on without their objects: %s", hosted.player, error)

    def _decode(
        self, account: Account
    ) -> tuple[list[tuple[str, list[DecodedObject]]], list[Section]]:
        """Return an account's objects by world: those of this build's classes, and the rest."""
        worlds: dict[str, list[ObjectSnapshot]] = {}
        try:
            for world, snapshots in unpack_record(self._host.account_records.get(account)):
                worlds.setdefault(world, []).extend(snapshots)
            for snapshots in worlds.values():  # a kept component may be ahead of its object
                snapshots.sort(key=lambda each: spawn_info.parent_in(each.extra) != 0)
            decoded = {world: self._restorer.decode(each) for world, each in worlds.items()}
        except Malformed as error:
            raise StoreError(f"the objects of {account!r} cannot be read: {error}") from None
        return (
            [(world, known) for world, (known, _) in decoded.items()],
            [(world, unknown) for world, (_, unknown) in decoded.items()],
        )

    def _install(
        self,
        objects: list[DecodedObject],
        world_state: WorldState,
        hosted: HostedPlayer,
        bodies: dict[int, Replica],
    ) -> None:
        present = world_state.entities  # which a mesh's or a zone's crash may have brought back
        objects = [each for each in objects if each.snapshot.id not in present]
        for entity in self._restorer.install(objects, world_state, lambda _: hosted, bodies):
            self._host.dispatcher.spawned(entity, SpawnReason.DOWNLOADED)

    # Leaving

    def note_leaving(self, hosted: HostedPlayer) -> None:
        """Note a player who has gone, and still has their objects until `leave`."""
        if self._in_use and hosted.account is not None:
            self._settle(hosted.account)
            self._leavers[hosted.account] = hosted

    def leave(self, hosted: HostedPlayer) -> None:
        """Move the objects of a player who has gone to their account's record."""
        account, host = hosted.account, self._host
        if not self._in_use or account is None:
            return
        if self._leavers.get(account) is hosted:
            del self._leavers[account]
        had_objects, hosted.has_stored_objects = hosted.has_stored_objects, False
        roots: dict[WorldState, list[Entity]] = {hosted.world_state: []}
        for entity in (leaving := stored_objects_of(hosted)):
            roots.setdefault(entity.world_state, []).append(entity)
        record = pack_record((it.name, self._snapshots(each)) for it, each in roots.items())
        host.account_records.check_in(hosted.player.id, account, record, had_objects)
        self._take_out(leaving)
        tick = host.node.tick
        if self._left_at and next(iter(self._left_at.values())) + 1 < tick:
            self._left_at = {each: at for each, at in self._left_at.items() if at + 1 >= tick}
        self._left_at[account] = tick

    def _settle(self, account: Account) -> None:
        if (hosted := self._leavers.get(account)) is not None:
            self.leave(hosted)

    def settle_all(self) -> None:
        """Take out the objects of each player who has gone, without waiting for `Left`."""
        for hosted in list(self._leavers.values()):
            self.leave(hosted)

    def _snapshots(self, roots: Iterable[Entity]) -> list[ObjectSnapshot]:
        host, snapshots = self._host, []
        entities = [each for root in roots for each in hierarchy(root) if is_saved(each)]
        for entity in sorted(entities, key=lambda each: each.order):
            host.mirrors.flush(entity)
            snapshots.append(snapshot := host.stored_fields.snapshot_of(entity))
            if entity.parent is None:
                snapshot.extra = b""  # a level object that is carried off is gone from the level
        return snapshots

    def _take_out(self, roots: list[Entity]) -> None:
        host = self._host
        host.will_return = True
        try:
            for entity in roots:
                host.despawn(entity, DespawnReason.OWNER_LEFT)
        finally:
            host.will_return = False

    def follow(self, hosted: HostedPlayer, former: WorldState) -> None:
        """Take along the stored objects of a player who has moved from another world."""
        if not self._in_use:
            return
        roots = [entity for entity in stored_objects_of(hosted) if entity.world_state is former]
        bodies = {each.id: each.body for root in roots for each in hierarchy(root)}
        objects, _ = self._restorer.decode(self._snapshots(roots))
        self._take_out(roots)
        self._install(objects, hosted.world_state, hosted, bodies)

    # Offline accounts

    @contextmanager
    def edit(self, account: Account) -> Iterator[World]:
        """Return a block in which an offline account's objects are in a world of their own."""
        if account in self.editing:
            raise ValueError(f"the objects of {account!r} are open already")
        self._settle(account)
        host, (sections, unknown) = self._host, self._decode(account)
        first, scratch = host.world_states[0], self._scratch_world(f"offline {account!r}")
        self._restorer.install([it for _, each in sections for it in each], scratch, lambda _: None)
        worlds = {it.snapshot.id: world for world, each in sections for it in each}
        home = sections[0][0] if sections else first.name
        self.editing.add(account)
        try:
            yield scratch.world
        finally:
            self.editing.discard(account)
            try:
                self._write_back(account, scratch, worlds, home, unknown)
            finally:
                self._discard(scratch)

    def _scratch_world(self, name: str) -> WorldState:
        host = self._host
        if self._spare_worlds:
            host.world_states.append(scratch := self._spare_worlds.pop())
            scratch.removed = False
            scratch.name = name
        else:
            scratch = host.add_world_state(name, host.world_states[0].tick_rate)
        host.dispatcher.muted.add(scratch)
        return scratch

    def _write_back(
        self,
        account: Account,
        scratch: WorldState,
        worlds: dict[int, str],
        home: str,
        unknown: list[Section],
    ) -> None:
        roots: dict[str, list[Entity]] = {home: []}
        for entity in scratch.entities.values():
            if entity.parent is None and container_of(entity) is None:
                roots.setdefault(worlds.get(entity.id, home), []).append(entity)
        sections = [(world, self._snapshots(each)) for world, each in roots.items()]
        record, records = pack_record(sections) + pack_record(unknown), self._host.account_records
        if record != records.get(account):
            records.put(account, record)

    def _discard(self, scratch: WorldState) -> None:
        host = self._host
        for entity in list(scratch.entities.values()):
            host.stored_fields.unknown.pop(entity, None)
            if entity.alive:
                host.remove(entity, DespawnReason.OUT_OF_VIEW)
        scratch.settle()
        scratch.commit(host.node.tick + 1, True)
        scratch.finish_tick()
        self._spare_worlds.append(scratch)
        host.dispatcher.muted.discard(scratch)
        host.remove_world_state(scratch)
        host.changed_worlds.pop(scratch, None)

    def delete(self, account: Account, hosted: HostedPlayer | None) -> None:
        """Destroy an account's objects, wherever they are, and kick `hosted`, its player."""
        if account in self.editing:
            raise ValueError(f"the objects of {account!r} are open; delete it after that block")
        for each in filter(None, (hosted, self._leavers.get(account))):
            for entity in stored_objects_of(each):
                self._host.despawn(entity, DespawnReason.DESTROYED)
        self._host.account_records.put(account, b"")
        if hosted is not None:
            hosted.player.kick("the account was deleted")
