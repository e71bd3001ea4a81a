"""Validates the objects that a client spawns, and asks the game whether to accept each one."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import Any

from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.hosted_player import HostedPlayer, owner_of
from replicast.nodes.server.manager import HostManager
from replicast.nodes.shared.ownership import host_fields, missing_default
from replicast.objects.class_layout import layout_of
from replicast.objects.hierarchy import container_of, contents_of
from replicast.objects.replica import DespawnReason
from replicast.objects.requests import SpawnRequested
from replicast.replication import notes
from replicast.replication.containment.index import WITHHELD
from replicast.replication.receiver import SpawnRecord
from replicast.replication.world_state import store_of, world_state_of
from replicast.schema.kinds.composites import SERIAL_BITS

log = logging.getLogger(__name__)

_UNPLACED = "it could not be put in its container"


class SpawnValidator:
    """Builds the objects that one client proposes in a batch, then accepts or refuses each one."""

    def __init__(self, host: HostManager, hosted: HostedPlayer) -> None:
        self.pending: dict[Entity, int] = {}  # in this batch, with how many rows each still lacks
        self._host = host
        self._hosted = hosted
        self._undecided: set[int] = set()  # ids that were proposed to an earlier host
        self._withheld: dict[Entity, None] = {}  # spawned by earlier parts of an unfinished frame
        self._inherited: dict[int, Entity] = {}  # by id, those that an earlier host withheld
        self._unplaced: set[int] = set()  # ids that this frame has failed to put in a container

    def resume(self, last_made: int, undecided: set[int]) -> None:
        """Continue after an earlier host, which saw the ids up to `last_made`.

        Of those ids, the client may propose only the `undecided` ones again.
        """
        hosted = self._hosted
        hosted.last_made = max(hosted.last_made, last_made)
        self._undecided = {id for id in undecided if id >> SERIAL_BITS == hosted.player.id}

    def inherit_withheld(self, entities: list[Entity]) -> None:
        """Withhold what an earlier host did, until the end of the frame that sends it again."""
        self._inherited = {entity.id: entity for entity in entities}
        self._hosted.world_state.containment.withhold(entities)

    def take_id(self, id: int) -> bool:
        """Return whether the client may spawn an object with this id, and if so mark it as used."""
        if id in self._inherited:
            self._withheld[self._inherited.pop(id)] = None
        if id in self._undecided:
            self._undecided.remove(id)
        elif id >> SERIAL_BITS == self._hosted.player.id and id > self._hosted.last_made:
            self._hosted.last_made = id
        else:
            return False
        return True

    def begin(self, entry: SpawnRecord) -> Entity | None:
        """Install an object that the client proposes, unpublished, or refuse it and return None."""
        hosted, class_layout = self._hosted, entry.agreed.class_layout
        if self._hosted.unconfirmed_moves:
            return None  # the client drops it too, when it learns of its move
        if (
            not self._host.owner_spawns(class_layout)
            or not hosted.joined
            or not hosted.hello.replicate
        ):
            refusal = f"this player may not spawn a {class_layout.name}"
        elif len(hosted.owned) >= (most := hosted.limits.max_owned):
            refusal = f"a player who owns {most:,} objects may spawn no more"
        elif hosted.quota.objects >= most:
            refusal = f"a player who has made {most:,} objects that still exist may spawn no more"
        elif not (refusal := missing_default(class_layout) or ""):
            index = entry.agreed.index
            entity = self._host.adopt(self._host.make(index), hosted.world_state, index, entry.id)
            self._host.assign(entity, hosted)
            self._host.charge(entity, hosted.quota)
            self.pending[entity] = len(entry.agreed.layouts)
            return entity
        hosted.refuse(refusal)
        hosted.session.sender.post(notes.Denied(entry.id, refusal))
        return None

    def refuse_unplaced(self, ids: Iterable[int]) -> None:
        """Refuse those of the frame's spawns that it meant for a container, and that are in none.

        Outside it, they would be seen by players who may not see into it.
        """
        for id in ids:
            entity = self._hosted.world_state.entities.get(id)
            if entity is None or (entity in self.pending and container_of(entity) is None):
                self._unplaced.add(id)
            elif entity in self._withheld and container_of(entity) is None:
                self._hosted.session.sender.post(notes.Denied(id, _UNPLACED))
                self._host.despawn(entity, DespawnReason.DESTROYED)

    def conclude(self, faults: dict[Entity, str], more: bool) -> None:
        """Decide on each object of the batch. `faults` has those with values that were refused.

        With `more`, the frame has further steps, which may yet put the objects in containers.
        """
        if self._unplaced:
            faults |= {entity: _UNPLACED for entity in self.pending if entity.id in self._unplaced}
        if self._hosted.unconfirmed_moves:
            self.despawn_withheld()
        elif more:
            self._withhold_pending()
        elif self._withheld:
            self._release()
        if not more:
            self._unplaced.clear()
        faults |= {entity: "it lacks fields" for entity, lacking in self.pending.items() if lacking}
        # All are reset first, because the handler for one may follow a reference to another.
        proposals = {e: self._take_proposals(e) for e in self.pending if e not in faults}
        for entity in list(self.pending):
            del self.pending[entity]
            self._decide(entity, proposals.get(entity), faults.get(entity))

    def _withhold_pending(self) -> None:
        containment = self._hosted.world_state.containment
        if containable := [e for e in self.pending if isinstance(e.body, containment.classes)]:
            self._withheld |= dict.fromkeys(containable)
            containment.withhold([e for e in containable if container_of(e) is None])

    def _release(self) -> None:
        withheld, self._withheld = self._withheld, {}
        if withheld:
            world_state_of(next(iter(withheld))).containment.release(withheld)

    def despawn_withheld(self) -> None:
        """Despawn what a frame that is cut short has spawned, and not yet put in a container."""
        self._withheld |= dict.fromkeys(self._inherited.values())
        self._inherited.clear()
        for entity in list(self._withheld):
            if entity.alive and entity.inside is WITHHELD and entity not in self.pending:
                self._host.despawn(entity, DespawnReason.DESTROYED)
        self._release()

    def abandon(self) -> None:
        """Discard the objects of a batch that has turned out to be malformed."""
        for entity in self.pending:
            self._discard(entity)
        self.pending.clear()

    def _decide(self, entity: Entity, proposed: dict[str, Any] | None, fault: str | None) -> None:
        """Ask the game, unless there is a `fault`, then publish or discard the object."""
        self._host.report.changes.pop(entity, None)
        if self._hosted.gone or self._hosted.unconfirmed_moves:
            fault = "its maker has left"  # an earlier spawn's handler kicked or moved the player
        request = SpawnRequested(entity.body, self._hosted.player, proposed or {})
        if fault is not None or proposed is None:
            request.refuse(fault or "its defaults could not be made")
        else:
            self._host.dispatcher.ask(request)
        refusal = request.refusal
        if refusal is None and entity.alive:
            self._host.welcome(entity, owner_of(entity))
            self._host.accepted[entity] = self._hosted, self._host.node.tick
            return
        self._hosted.session.sender.post(notes.Denied(entity.id, refusal or "it was despawned"))
        self._discard(entity)

    def _take_proposals(self, entity: Entity) -> dict[str, Any] | None:
        """Reset the host's fields to their defaults, and return the values that the client gave."""
        class_layout, proposed = layout_of(entity), {}
        with self._host.guard():  # a default's factory is the game's code
            for name in host_fields(class_layout):
                proposed[name] = getattr(entity.body, name)
                setattr(entity.body, name, class_layout.defaults[name]())
            if proposed and not self._host.dispatcher.handlers(SpawnRequested):
                self._warn_of_ignored(entity, proposed)
            return proposed
        return None

    def _warn_of_ignored(self, entity: Entity, proposed: dict[str, Any]) -> None:
        """Warn once for each field, because the game may have meant the client's value to count."""
        for name, value in proposed.items():
            kind = layout_of(entity).columns[name].kind
            if kind not in self._host.warned_of and not kind.same(
                value, getattr(entity.body, name)
            ):
                self._host.warned_of.add(kind)
                advice = "declare authority=rc.OWNER, or copy it from SpawnRequested.proposed"
                log.warning("a player's spawn cannot set the host's %s; %s", kind.label, advice)

    def _discard(self, entity: Entity) -> None:
        self._host.report.changes.pop(entity, None)
        self._hosted.disown(entity)
        for table in store_of(entity).tables:  # it was written, but never published
            table.close(entity.row)
        if entity.alive:
            contents = contents_of(entity) if entity.contents else []
            unseen = [each for each in contents if not each.born or each in self._withheld]
            self._host.remove(entity, DespawnReason.REFUSED)
            self._host.despawn_contents(
                [e for e in unseen if e not in self.pending], DespawnReason.DESTROYED
            )
