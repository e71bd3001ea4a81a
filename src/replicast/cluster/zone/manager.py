"""A zone's object manager. Its world has its own objects, and read-only *ghosts* of other zones'.

To the layers below, a ghost is an ordinary object to which this node has no rights: it can be seen,
sent on and referred to. The game meets a ghost only if it asks for one: ghosts are not in
`world.all`, and no hook runs for them. So code that was written for a server works unchanged.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, TypeVar

from replicast.cluster.persistence.setup_objects import SetupObjects
from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.manager import HostManager
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.rpc import Invocation, Respond, destination
from replicast.objects.message import Message
from replicast.objects.node import Node
from replicast.objects.player import Player
from replicast.objects.replica import Component, DespawnReason, Replica
from replicast.objects.schema import Schema
from replicast.objects.world import World
from replicast.replication.sender import Sender
from replicast.replication.world_state import WorldState
from replicast.schema.errors import AuthorityError
from replicast.schema.roles import EVERYONE
from replicast.storage.groups import pack_groups
from replicast.system import NetworkBackend

_R = TypeVar("_R", bound=Replica)


def is_ghost(entity: Entity) -> bool:
    """Return whether an object is a read-only copy of another zone's.

    A host has some right to each of its own objects, or has delegated it to the owner.
    """
    return not entity.rights and not entity.delegated


def _ghost_error(entity: Entity, what: str) -> AuthorityError:
    advice = "a call to it runs in the zone that has it"
    return AuthorityError(f"this {entity.class_layout.name} is another zone's, so {what}; {advice}")


class ZoneWorld(World):
    """A zone's `World`, which leaves ghosts out of `all`, `len` and `in`."""

    def all(self, cls: type[_R]) -> list[_R]:
        """Return this zone's own objects of a class, without the ghosts."""
        return [obj for obj in super().all(cls) if (e := obj.__entity__).rights or e.delegated]

    def __len__(self) -> int:
        return len(self.all(Replica))

    def __contains__(self, obj: object) -> bool:
        return (
            isinstance(obj, Replica) and super().__contains__(obj) and not is_ghost(obj.__entity__)
        )


class ZoneWorldState(WorldState):
    """A zone's world state, which explains why a ghost cannot be written."""

    world: ZoneWorld

    def refusal_to_write(self, entity: Entity, name: str) -> AuthorityError:
        """Return the error for a forbidden write, which for a ghost advises a call instead."""
        if is_ghost(entity):
            return _ghost_error(entity, f"its {name} cannot be written here")
        return super().refusal_to_write(entity, name)


class ZoneHooks(NamedTuple):
    """The callbacks through which a zone's manager reaches the rest of the cluster."""

    senders: Callable[[], list[Sender]]  # of the sessions with other zones
    committed: Callable[[float], None]  # the tick's writes can be sent
    resend: Callable[[Entity], None]
    changed: Callable[[Entity], None]  # its epoch, its priority or its zone, which are stored
    send_farewell: Callable[[Entity, Message], None]
    call_source: Callable[[Invocation], None]
    broadcast: Callable[[Invocation], None]
    remember_pin: Callable[[Player, int, bool | None], None]
    rejoin: Callable[[HostedPlayer, str, Respond], None]  # a player asks to join another zone


class ZoneManager(HostManager):
    """A host's object manager that refuses to change ghosts, and keeps other zones informed."""

    hooks: ZoneHooks  # the zone sets these once it has built its other parts on this manager

    def __init__(
        self, node: Node, schema: Schema, network: NetworkBackend, world: str, tick_rate: float
    ) -> None:
        super().__init__(node, schema, network)
        self.world_state = ZoneWorldState(schema, world, self, tick_rate)
        self.world_state.world = ZoneWorld(self.world_state)
        self.world_states.append(self.world_state)
        self.setup_objects: SetupObjects | None = None  # while `setup` runs
        self._key: str | None = None

    def require_own(self, entity: Entity, what: str) -> Entity:
        """Return the object, or raise AuthorityError for a ghost. `what` is as in "despawned"."""
        if is_ghost(entity):
            raise _ghost_error(entity, f"it cannot be {what} here")
        return entity

    def check_groups(self, groups: frozenset[Hashable]) -> None:
        """Raise TypeError for a group that cannot be stored, or sent to another zone."""
        pack_groups(groups)

    # Objects that `setup` spawns

    def spawn(
        self,
        obj: Replica,
        world_state: WorldState,
        owner: HostedPlayer | None,
        key: str | None = None,
    ) -> None:
        """Spawn an object, and note its level key for `install`."""
        self._key = key
        super().spawn(obj, world_state, owner, key)

    def install(
        self, entity: Entity, world_state: WorldState, index: int, former_id: int = 0
    ) -> None:
        """Add an object to the world. One that `setup` spawns gets the id that it first had."""
        if self.setup_objects is not None:
            key, self._key = self._key, None
            entity.id = self.setup_objects.id_for(entity, world_state.class_layouts[index], key)
        super().install(entity, world_state, index, former_id)

    # What only an object's own zone may do

    def attach(self, entity: Entity, component: Component) -> None:
        """Add a component to an object, which must not be a ghost."""
        super().attach(self.require_own(entity, "given a component"), component)

    def check_content(self, entity: Entity, label: str) -> None:
        """Raise if the object may not be put in the field `label`, as a ghost may not."""
        super().check_content(entity, label)
        if entity.alive:
            self.require_own(entity, f"put in {label}")

    def give(self, entity: Entity, owner: HostedPlayer | None) -> None:
        """Change the owner of an object, which must not be a ghost."""
        super().give(self.require_own(entity, "given away"), owner)

    def correct(self, entity: Entity, values: Mapping[str, Any]) -> None:
        """Overwrite fields of an object, which must not be a ghost."""
        super().correct(self.require_own(entity, "corrected"), values)

    def tie(self, entities: list[Entity]) -> None:
        """Tie objects together, none of which may be a ghost."""
        super().tie([self.require_own(entity, "tied") for entity in entities])

    def despawn(
        self, entity: Entity, reason: DespawnReason, message: Message | None = None
    ) -> None:
        """Despawn one of this zone's objects, and send any message to the zones that hold it."""
        super().despawn(self.require_own(entity, "despawned"), reason, message)
        if message is not None:
            self.hooks.send_farewell(entity, message)

    def revoke(self, entity: Entity) -> None:
        """Void the owner's writes in flight, and send other zones the object's new epoch."""
        super().revoke(entity)
        self.hooks.resend(entity)
        self.hooks.changed(entity)

    def note_priority(self, entity: Entity) -> None:
        """Have an object's new priority stored."""
        self.hooks.changed(entity)

    def pin(self, entity: Entity, hosted_player: HostedPlayer, shown: bool | None) -> None:
        """Hide or show an object to a player, and remember that for when either changes zone."""
        super().pin(entity, hosted_player, shown)
        self.hooks.remember_pin(hosted_player.player, entity.id, shown)

    # Ghosts

    def relinquish(self, entity: Entity) -> None:
        """Drop what only an object's own zone keeps about it, because it is being handed off."""
        self._former_owners.pop(entity, None)
        self.mirrors.discard(entity)
        entity.epoch += 1
        self.hooks.changed(entity)

    def tie_ghosts(self, entities: list[Entity]) -> None:
        """Tie ghosts as their source has tied them. A tie that names a component is ignored."""
        if not any(entity.parent for entity in entities):
            super().tie(entities)

    def remove_ghost(
        self, ghost: Entity, reason: DespawnReason, message: Message | None
    ) -> list[Entity]:
        """Remove a ghost and its components, and return them. Only its viewers are told."""
        key = spawn_info.key_in(ghost.extra)
        if key is not None and self.world_state.keys.get(key) is ghost:
            del self.world_state.keys[key]
        if reason is not DespawnReason.OUT_OF_VIEW:
            for hosted_player in self.hosted_players_in(self.world_state):
                self._tell_of_despawn(hosted_player, ghost, key, message)
        return self.remove(ghost, reason)

    def dispatch_changes(self) -> None:
        """Dispatch the changes that have been received, except those of ghosts."""
        changes = self.report.changes
        for entity in [entity for entity in changes if is_ghost(entity)]:
            del changes[entity]
        super().dispatch_changes()

    # The rest of the cluster

    def senders_in(self, world_state: WorldState) -> list[Sender]:
        """Return the senders to this zone's players, and those to other zones."""
        return [*super().senders_in(world_state), *self.hooks.senders()]

    def committed(self, now: float) -> None:
        """Send the tick's writes to other zones, now that they are in the tables."""
        self.hooks.committed(now)

    def move_to_zone(self, hosted_player: HostedPlayer, zone: str, respond: Respond) -> None:
        """Start the handoff of a player who has asked to join another zone."""
        self.hooks.rejoin(hosted_player, zone, respond)

    def route(self, call: Invocation) -> None:
        """Deliver a call. One to a ghost goes to its source, and a broadcast to other zones too."""
        if is_ghost(call.entity):
            self.hooks.call_source(call)
            return
        if destination(call.entity, call.signature) is EVERYONE:
            self.hooks.broadcast(call)
        super().route(call)
